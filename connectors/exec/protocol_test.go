package exec

import (
	"errors"
	"fmt"
	"io"
	"strings"
	"sync/atomic"
	"testing"

	"lifeboat/connectors"
	"lifeboat/connectors/format"
)

// saying returns a program that has printed a text and ended well.
func saying(text string) *process {
	p := &process{name: "p", ended: make(chan struct{}), lines: format.NewDecoder(format.Config{Format: format.Lines}, strings.NewReader(text), format.Place{})}
	close(p.ended)
	return p
}

// answersTo returns what a sink that has given two records makes of a text.
func answersTo(text string) (all []answer) {
	answers, given := make(chan answer, strings.Count(text, "\n")+1), new(atomic.Int64)
	given.Store(2)
	listen(saying(text), given, answers)
	for a := range answers {
		all = append(all, a)
	}
	return all
}

func TestAProgramThatNeverStopsTalkingIsRefused(t *testing.T) {
	var rejects string
	for i := range 10 {
		rejects += fmt.Sprintf(`{"type":"reject","offset":%d}`+"\n", i)
	}
	for want, text := range map[string]string{"more records than it was given": rejects, "longer than the limit": strings.Repeat("x", 2*format.MaxLine)} {
		if got := answersTo(text); len(got) != 1 || !strings.Contains(fmt.Sprint(got[0].err), want) {
			t.Errorf("got %v, want %q", got, want)
		}
	}
}

func FuzzProtocol(f *testing.F) {
	f.Add(`{"key":"a","value":{"n":1},"timestamp":5,"headers":[{"key":"h","value_base64":"AP8="}],"cursor":"18"}` + "\r\n\n" + `{"value":null}`)
	f.Add(`{"type":"reject","topic":"t","partition":0,"offset":7,"error":"why"}` + "\n" + `{"type":"flushed"}` + "\n")
	f.Fuzz(func(t *testing.T, text string) {
		answers := answersTo(text)
		for i, a := range answers {
			if a.err != nil && i < len(answers)-1 {
				t.Fatalf("the sink listens on after %v", a.err)
			}
		}
		s, p, at := new(source), saying(text), connectors.Position{}
		var err error
		for p.lines.Growing = true; err == nil; {
			err = s.take(p, &at)
		}
		if !errors.Is(err, io.EOF) && !strings.Contains(err.Error(), "exec protocol") && !strings.Contains(err.Error(), "UTF-16") {
			t.Fatalf("the source ends with %v", err)
		}
		c, _ := s.batcher.Chunk(t.Context(), connectors.NewMemory(1<<30), s.partition, at)
		next := int64(0)
		err = new(connectors.Reader).Each(c, func(r *connectors.Record) error {
			if next++; r.Offset != next-1 {
				return fmt.Errorf("record %d has the offset %d", next, r.Offset)
			}
			return nil
		})
		if err != nil || next != at.Offset {
			t.Fatalf("%d records lead to the offset %d, %v", next, at.Offset, err)
		}
	})
}
