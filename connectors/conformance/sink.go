package conformance

import (
	"bytes"
	"slices"
	"strconv"
	"testing"
	"time"
)

// Sink is the suite for one kind of sink. Its records come from the topic
// "conformance", and each has a key such as {"id":7}.
type Sink struct {
	// New returns an empty target.
	New func(t *testing.T) Target
	// ExactlyOnce says that no record is repeated after a crash.
	ExactlyOnce bool
	// Table says that the target keeps a row for each key, in no order, and that a tombstone deletes it.
	Table bool
}

// A Target is somewhere for a sink to write.
type Target struct {
	// Settings are the sink's, "type" included, and Clusters the config's, if it needs any.
	Settings, Clusters Settings
	// Read returns the values stored, keeping the order of each source partition. A tombstone is nil or null.
	Read func() [][]byte
}

// Run runs the suite as subtests.
func (s Sink) Run(t *testing.T) {
	for _, c := range []struct {
		name string
		run  func(sinkCase)
	}{
		{"order", sinkCase.order}, {"kill", sinkCase.kill}, {"slow sink", sinkCase.slow},
		{"tombstone", sinkCase.tombstone}, {"clean stop", sinkCase.cleanStop},
	} {
		t.Run(c.name, func(t *testing.T) {
			target := s.New(t)
			c.run(sinkCase{s, target, newRig(t, target.Clusters)})
		})
	}
}

type sinkCase struct {
	Sink
	Target
	*rig
}

func (c sinkCase) feed(source Settings) *child {
	source["type"] = "conformance"
	return c.start(source, c.Settings)
}

func (c sinkCase) holds(values [][]byte, count int, once bool) {
	c.t.Helper()
	rows := make([]row, len(values))
	for i, v := range values {
		id := idOf(c.t, v)
		want := value(id)
		if text := want[bytes.LastIndexByte(want, ':')+2 : len(want)-2]; !bytes.Contains(v, text) {
			c.t.Fatalf("the text of record %d has changed: %.200q", id, v)
		}
		rows[i] = row{strconv.Itoa(id % partitions), v}
	}
	promise{once: once, ordered: !c.Table}.check(c.t, rows, count)
}

// order also shows that a second run takes up where the first ended.
func (c sinkCase) order() {
	for _, count := range []int{1000, 1000, 1500} {
		c.feed(Settings{"count": count}).finish()
		c.holds(c.Read(), count, true)
	}
}

func (c sinkCase) kill() {
	const count, kills = 6000, 6
	for i := range kills {
		run := c.feed(Settings{"count": count, "flush_every": 2})
		run.await("chunk", 3+i, nil)
		time.Sleep(time.Duration(i) * 400 * time.Microsecond) // to land at another point of a flush each time
		run.kill()
	}
	c.feed(Settings{"count": count}).finish()
	c.holds(c.Read(), count, c.ExactlyOnce)
}

// slow offers more than the memory budget, faster than any sink can take it.
func (c sinkCase) slow() {
	const count = 20_000
	c.feed(Settings{"count": count}).finish()
	c.holds(c.Read(), count, true)
}

func (c sinkCase) tombstone() {
	const count = 10 * partitions // so that the tombstone follows record 0 in its partition
	c.feed(Settings{"count": count, "tombstone": true}).finish()
	values := c.Read()
	isNull := func(v []byte) bool { return v == nil || string(v) == "null" }
	null := slices.IndexFunc(values, isNull)
	first := slices.IndexFunc(values, func(v []byte) bool { return !isNull(v) && idOf(c.t, v) == 0 })
	switch {
	case c.Table && (null >= 0 || first >= 0):
		c.t.Fatal("the tombstone has not deleted its row")
	case c.Table:
		values = append(values, value(0))
	case null < first:
		c.t.Fatal("no null follows the record that the tombstone deletes")
	default:
		values = slices.Delete(values, null, null+1)
	}
	c.holds(values, count, true)
}

func (c sinkCase) cleanStop() {
	run := c.feed(Settings{"count": 600, "linger": true})
	run.await("all", 1, nil)
	run.stop()
	c.holds(c.Read(), 600, true)

	run = c.feed(Settings{"count": 3000, "linger": true})
	run.await("chunk", 2, nil)
	run.stop()
	c.feed(Settings{"count": 3000}).finish()
	c.holds(c.Read(), 3000, true)
}
