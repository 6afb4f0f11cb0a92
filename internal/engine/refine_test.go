package engine

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"lifeboat/connectors"
	"lifeboat/connectors/generate"
	"lifeboat/internal/batch"
)

type processorFunc func(*connectors.Record) (bool, error)

func (f processorFunc) Process(_ context.Context, r *connectors.Record) (bool, error) { return f(r) }

// A recordSink keeps whole records, and rejects at Flush those that refuses picks.
type recordSink struct {
	env       *connectors.Env
	refuses   func(*connectors.Record) bool
	stateless bool

	pending, stored []*connectors.RecordError // a handy copy of a record
	moved, at       connectors.Positions
	largest         int
	topics          []string
}

func (*recordSink) Close() error { return nil }

func (s *recordSink) Open(context.Context) (connectors.Positions, error) {
	if s.pending, s.moved = nil, (connectors.Positions{}); s.at == nil {
		s.at = connectors.Positions{}
	}
	if s.stateless {
		return nil, nil
	}
	return s.at, nil
}

func (s *recordSink) Write(_ context.Context, c *connectors.Chunk) error {
	defer c.Release()
	s.moved[c.Partition], s.largest = c.Next, max(s.largest, len(c.Data))
	return new(connectors.Reader).Each(c, func(r *connectors.Record) error {
		s.topics = append(s.topics, r.Topic)
		if s.pending = append(s.pending, connectors.NewRecordError(r, nil)); s.refuses != nil && s.refuses(r) {
			s.pending[len(s.pending)-1].Err = errors.New("too long for its column")
		}
		return nil
	})
}

func (s *recordSink) Flush(ctx context.Context) error {
	isGood := func(e *connectors.RecordError) bool { return e.Err == nil }
	if err := s.env.Reject(ctx, slices.DeleteFunc(slices.Clone(s.pending), isGood)...); err != nil {
		return err
	}
	s.stored, s.pending = append(s.stored, slices.DeleteFunc(s.pending, func(e *connectors.RecordError) bool { return !isGood(e) })...), nil
	for p, at := range s.moved {
		s.at[p] = at
	}
	return nil
}

func recording(count int64, processors ...connectors.Processor) (*Pipeline, *recordSink) {
	sink := new(recordSink)
	p := newPipeline(generate.Config{Count: count}, sink)
	sink.env, p.Processors = p.Env, processors
	return p, sink
}

func isPoison(r *connectors.Record) bool { return r.Partition.Index == 1 && r.Offset == 700 }

var failOnPoison = processorFunc(func(r *connectors.Record) (bool, error) {
	if r.Value = []byte("changed"); isPoison(r) {
		return false, errors.New("too long for its column")
	}
	return true, nil
})

var change = processorFunc(func(r *connectors.Record) (bool, error) {
	r.Value = []byte("changed")
	return true, nil
})

// poisoned returns a pipeline in which either a processor or the sink refuses one record.
func poisoned(bySink bool) (*Pipeline, *recordSink) {
	if !bySink {
		return recording(6000, failOnPoison)
	}
	p, sink := recording(6000, change)
	sink.refuses = isPoison
	return p, sink
}

func TestABadRecordStopsOnlyItsPartition(t *testing.T) {
	for _, bySink := range []bool{false, true} {
		p, sink := poisoned(bySink)
		err := p.Run(t.Context())
		findings := p.Env.Report.Findings()
		if err != nil || len(findings) != 1 || findings[0].Severity != connectors.Failed || !strings.Contains(findings[0].Text, "orders/1 offset 700: too long") {
			t.Fatalf("error %v, findings %v", err, findings)
		}
		if at := sink.at[connectors.Partition{Topic: "orders", Index: 1}]; len(sink.stored) != 4700 || at.Offset != 700 || p.Env.Memory.Used() != 0 {
			t.Errorf("%d records are stored, the partition is at %d, and %d bytes are held", len(sink.stored), at.Offset, p.Env.Memory.Used())
		}
	}
}

func TestADeadLetterIsTheOriginalWithTheReason(t *testing.T) {
	for _, bySink := range []bool{false, true} {
		p, sink := poisoned(bySink)
		letters := &recordSink{env: new(connectors.Env)}
		p.SetDeadLetter(letters)
		if err := p.Run(t.Context()); err != nil || len(sink.stored) != 5999 || len(letters.stored) != 1 || p.Counts().DeadLetters != 1 || p.Env.Memory.Used() != 0 {
			t.Fatalf("error %v with %d stored, %d dead letters and %d bytes held", err, len(sink.stored), len(letters.stored), p.Env.Memory.Used())
		}
		m := letters.stored[0].Message
		if headers := fmt.Sprintf("%s", m.Headers); !bytes.HasPrefix(m.Value, []byte(`{"id":2101,`)) || !strings.Contains(headers, "{lifeboat.error too long for its column}") {
			t.Errorf("the dead letter is %s with %s", m.Value, headers)
		}
	}
}

func TestNoPositionPassesADeadLetterThatWasNotStored(t *testing.T) {
	p, sink := poisoned(false)
	p.SetDeadLetter(&memorySink{fault: func(call string) error { return map[string]error{"flush": errors.New("disk full")}[call] }})
	err := p.Run(t.Context())
	if at := sink.at[connectors.Partition{Topic: "orders", Index: 1}]; err == nil || !strings.Contains(err.Error(), "dead-letter sink: disk full") || at.Offset > 700 {
		t.Errorf("error %v, with the partition at %d", err, at.Offset)
	}
}

func TestAChunkThatInflatesIsCutIntoPiecesAndRouted(t *testing.T) {
	p, sink := recording(0, processorFunc(func(r *connectors.Record) (bool, error) {
		if r.Offset%2 == 1 {
			r.Topic = "odd"
		}
		return r.Offset != 2, nil
	}))
	p.Source = sourceFunc(func(ctx context.Context, out connectors.Output) error {
		var data []byte
		var builder batch.Builder
		for offset := range int64(100) {
			builder.Add(&batch.Record{Offset: offset, Value: make([]byte, 100_000)})
			data = builder.Finish(data, batch.Zstd)
		}
		return out.Write(ctx, &connectors.Chunk{Partition: connectors.Partition{Topic: "in"}, Data: data, Next: connectors.Position{Started: true, Offset: 100}})
	})
	if err := p.Run(t.Context()); err != nil || len(sink.stored) != 99 || sink.largest > 2*pieceSize || !slices.Equal(sink.topics[:4], []string{"in", "odd", "odd", "in"}) {
		t.Errorf("error %v, %d records in pieces of up to %d bytes, bound for %v", err, len(sink.stored), sink.largest, sink.topics[:4])
	}
}

func TestASinkWithoutPositionsResumesFromTheCheckpoint(t *testing.T) {
	checkpoint := filepath.Join(t.TempDir(), "state", "test.json")
	for _, c := range []struct{ count, want int }{{30, 30}, {30, 0}, {45, 15}} {
		p, sink := recording(int64(c.count))
		p.Checkpoint, sink.stateless = checkpoint, true
		if err := p.Run(t.Context()); err != nil || len(sink.stored) != c.want {
			t.Fatalf("error %v with %d records, want %d", err, len(sink.stored), c.want)
		}
	}
}
