package conformance

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"testing"
	"time"
)

// Source is the suite for one kind of source. Its records go to an exactly-once sink.
type Source struct {
	// New returns an origin that holds the values, or will once they are pushed.
	// A nil value is a tombstone. What the source delivers must have each value's "id" in it.
	New func(t *testing.T, values [][]byte) Origin
	// ExactlyOnce says that no record is repeated after a crash.
	ExactlyOnce bool
	// NoTombstones says that the medium has no way to say that something was deleted.
	NoTombstones bool
}

// An Origin is somewhere for a source to read.
type Origin struct {
	// Settings are the source's, "type" included, and Clusters the config's, if it needs any.
	Settings, Clusters Settings
	// Push, if set, runs beside the pipeline and all its restarts, until it has sent the values or ctx is done.
	Push func(ctx context.Context)
}

// Run runs the suite as subtests.
func (s Source) Run(t *testing.T) {
	t.Run("order", func(t *testing.T) { s.begin(t, 1000, false).complete(false, true) })
	t.Run("kill", func(t *testing.T) {
		c := s.begin(t, 6000, false)
		for i := range 5 {
			run := c.record(false)
			run.await("chunk", 1+i%3, c.arrived)
			time.Sleep(time.Duration(i) * 2 * time.Millisecond) // to land at another point of a flush each time
			run.kill()
		}
		c.complete(false, s.ExactlyOnce)
	})
	t.Run("slow sink", func(t *testing.T) { s.begin(t, 20_000, false).complete(true, true) })
	t.Run("clean stop", func(t *testing.T) {
		c := s.begin(t, 4000, false)
		run := c.record(false)
		run.await("chunk", 1, nil)
		run.stop()
		c.complete(false, true)
	})
	if !s.NoTombstones {
		t.Run("tombstone", func(t *testing.T) { s.begin(t, 10, true).complete(false, true) })
	}
}

type sourceCase struct {
	Origin
	*rig
	count     int
	tombstone bool
	path      string

	looked int64 // the file's size when it was last read
	hasAll bool
}

func (s Source) begin(t *testing.T, count int, tombstone bool) *sourceCase {
	values := make([][]byte, count)
	for id := range values {
		values[id] = value(id)
	}
	if tombstone {
		values = append(values, nil)
	}
	origin := s.New(t, values)
	c := &sourceCase{Origin: origin, rig: newRig(t, origin.Clusters), count: count, tombstone: tombstone}
	c.path = filepath.Join(c.dir, "recorded.jsonl")
	if origin.Push != nil {
		var pushing sync.WaitGroup
		pushing.Go(func() { origin.Push(t.Context()) })
		t.Cleanup(pushing.Wait)
	}
	return c
}

func (c *sourceCase) record(hoard bool) *child {
	run := c.start(c.Settings, Settings{"type": "conformance", "path": c.path, "hoard": hoard})
	run.await("open", 1, nil) // until then the file may end in lines that a killed run never committed
	return run
}

func (c *sourceCase) lines() [][]byte {
	text, _ := os.ReadFile(c.path) // there may be no file yet
	return slices.Collect(bytes.Lines(text[:bytes.LastIndexByte(text, '\n')+1]))
}

// leastLine is less than any line of the records format.
const leastLine = 64

// arrived reports whether the file shows every record, committed or not.
func (c *sourceCase) arrived() bool {
	if info, err := os.Stat(c.path); err != nil || info.Size() == c.looked {
		return c.hasAll
	} else if c.looked, c.hasAll = info.Size(), false; c.looked < int64(c.count)*leastLine {
		return false
	}
	lines := c.lines()
	if len(lines) < c.count {
		return false
	}
	ids, tombstones := map[int]bool{}, 0
	for _, line := range lines {
		if bytes.Contains(line, []byte(`,"value":null`)) && !bytes.Contains(line, []byte(`"text"`)) {
			tombstones++
		} else {
			ids[idOf(c.t, line[bytes.Index(line, []byte(`,"value`)):])] = true
		}
	}
	c.hasAll = len(ids) >= c.count && (tombstones > 0) == c.tombstone
	return c.hasAll
}

// complete runs the pipeline until all has arrived, and checks what has.
func (c *sourceCase) complete(hoard, once bool) {
	c.t.Helper()
	run := c.record(hoard)
	run.await("no such line", 1, c.arrived)
	run.stop()
	var rows []row
	for _, line := range c.lines() {
		var r struct {
			Topic     string          `json:"topic"`
			Partition int             `json:"partition"`
			Value     json.RawMessage `json:"value"`
		}
		if c.must(json.Unmarshal(line, &r)); string(r.Value) != "null" {
			rows = append(rows, row{fmt.Sprint(r.Topic, "/", r.Partition), r.Value})
		}
	}
	if tombstones := len(c.lines()) - len(rows); (tombstones > 0) != c.tombstone {
		c.t.Fatalf("%d tombstones arrived", tombstones)
	}
	promise{once: once, ordered: true}.check(c.t, rows, c.count)
}
