// Package conformance is the suite that every source and sink must pass: order,
// resuming after kill -9, a slow sink, tombstones, and a clean stop.
//
// The connector runs in the real engine in a child process, which is the test
// binary itself, so a package that uses the suite starts with:
//
//	func TestMain(m *testing.M) { conformance.Main(m) }
//
// Every value is a JSON object with a number "id" and a string "text".
package conformance

import (
	"bytes"
	"fmt"
	"strconv"
	"strings"
	"testing"
)

// Settings are a config's keys and values, as YAML would give them.
type Settings = map[string]any

// A row is a record as a sink holds it.
type row struct {
	stream string // order holds within one
	value  []byte
}

func value(id int) []byte {
	return fmt.Appendf(nil, `{"id":%d,"text":"%s"}`, id, strings.Repeat(fmt.Sprintf("%07d ", id), 120))
}

func idOf(t *testing.T, value []byte) int {
	t.Helper()
	_, rest, _ := bytes.Cut(value, []byte(`"id":`))
	rest = bytes.TrimLeft(rest, ` "`)
	id, err := strconv.Atoi(string(rest[:len(rest)-len(bytes.TrimLeft(rest, "0123456789"))]))
	if err != nil {
		t.Fatalf("a stored value has no id: %.200q", value)
	}
	return id
}

// A promise is what a run must have kept to.
type promise struct{ once, ordered bool }

// check fails the test unless rows hold every id below count, as promised.
func (p promise) check(t *testing.T, rows []row, count int) {
	t.Helper()
	seen, last := map[int]bool{}, map[string]int{}
	for _, r := range rows {
		id := idOf(t, r.value)
		switch before, begun := last[r.stream]; {
		case id >= count:
			t.Fatalf("record %d is stored, but only %d were written", id, count)
		case seen[id] && p.once:
			t.Fatalf("record %d is stored twice", id)
		case seen[id]:
			continue
		case p.ordered && begun && id < before:
			t.Fatalf("record %d is stored after record %d of the same partition", id, before)
		}
		seen[id], last[r.stream] = true, id
	}
	for id := range count {
		if !seen[id] {
			t.Fatalf("record %d is missing; %d of %d are stored", id, len(seen), count)
		}
	}
}
