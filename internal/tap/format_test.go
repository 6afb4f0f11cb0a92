package tap

import (
	"bufio"
	"bytes"
	"reflect"
	"strings"
	"testing"

	"lifeboat/connectors"
	"lifeboat/internal/batch"
)

func TestALineIsNeverGuessedAt(t *testing.T) {
	for line, want := range map[string]string{
		`{"key":"k"}`:          `no "value"`,
		`null`:                 `no "value"`,
		"{\"value\":\"\xe9\"}": "not UTF-8",
		`{"value":{"id":1}}`:   "must be a string",
		`{"vaule":"v"}`:        "unknown field",
		`{"value":"a"} {}`:     "more after",
	} {
		if _, err := readJSON([]byte(line)); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%q gives %v, want %q", line, err, want)
		}
	}
}

// Whatever is read, written and read again is the same record.
func FuzzJSONLine(f *testing.F) {
	f.Add([]byte(`{"timestamp":5,"key":{"base64":"/wA="},"value":null,"headers":[{"key":"a","value":""}]}`))
	f.Fuzz(func(t *testing.T, line []byte) {
		first, err := readJSON(line)
		if err != nil {
			return
		}
		record := batch.Record{Key: first.Key, Value: first.Value}
		for _, h := range first.Headers {
			record.Headers = append(record.Headers, batch.Header{Key: h.Key, Value: h.Value})
		}
		var written bytes.Buffer
		out := bufio.NewWriter(&written)
		if err := (Format{JSON: true}).write(out, connectors.Partition{}, &record); err != nil || out.Flush() != nil {
			t.Fatal(err)
		}
		again, err := readJSON(bytes.TrimSpace(written.Bytes()))
		if err != nil || !reflect.DeepEqual([]any{first.Key, first.Value, first.Headers}, []any{again.Key, again.Value, again.Headers}) {
			t.Fatalf("%q was written as %q, which gives %+v and %v", line, written.Bytes(), again, err)
		}
	})
}
