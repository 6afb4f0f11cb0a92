package harness

import (
	"bytes"
	"encoding/json"
	"fmt"
	"os/exec"
	"reflect"
	"slices"
	"strings"
)

// Log is what a consumer sees of a topic: each partition's records, in order.
type Log [][]Record

// Count is the number of records.
func (l Log) Count() int {
	n := 0
	for _, records := range l {
		n += len(records)
	}
	return n
}

// Kcat prepares kcat against the cluster.
func (c *Cluster) Kcat(t T, args ...string) *exec.Cmd {
	t.Helper()
	return exec.Command(Tool(t, "kcat"), append([]string{"-b", c.Addr, "-m", "30"}, args...)...)
}

// Read reads a whole topic as a read_committed consumer, with CRCs checked. The reader is kcat,
// which shares no code with Lifeboat. A topic that does not exist has no partitions.
func (c *Cluster) Read(t T, topic string) Log {
	t.Helper()
	return c.read(t, topic, "read_committed")
}

// ReadUncommitted is Read for a consumer that also sees aborted and open transactions.
func (c *Cluster) ReadUncommitted(t T, topic string) Log {
	t.Helper()
	return c.read(t, topic, "read_uncommitted")
}

func (c *Cluster) read(t T, topic, isolation string) Log {
	t.Helper()
	log := make(Log, c.Partitions(t, topic))
	if len(log) == 0 {
		return nil
	}
	out := Spawn(t, c.Kcat(t, "-C", "-t", topic, "-o", "beginning", "-e", "-q", "-J",
		"-X", "isolation.level="+isolation, "-X", "check.crcs=true", "-X", "fetch.wait.max.ms=5",
		"-X", "fetch.error.backoff.ms=20", "-X", "queued.min.messages=10000000")).Expect(t, 0)
	for line := range strings.Lines(out.Stdout) {
		var m struct {
			Partition    int
			Offset, TS   int64
			Key, Payload *string
			Headers      []*string // names and values, alternating
		}
		Check(t, json.Unmarshal(widen(line), &m))
		r := Record{Offset: m.Offset, Timestamp: m.TS, Key: narrow(m.Key), Value: narrow(m.Payload)}
		for pair := range slices.Chunk(m.Headers, 2) {
			r.Headers = append(r.Headers, Header{string(narrow(pair[0])), narrow(pair[1])})
		}
		log[m.Partition] = append(log[m.Partition], r)
	}
	return log
}

// widen makes a character of each byte. kcat puts raw bytes in its JSON strings, which a JSON
// decoder would replace wherever they are not UTF-8.
func widen(line string) []byte {
	var wide bytes.Buffer
	wide.Grow(len(line))
	for i := range len(line) {
		wide.WriteRune(rune(line[i]))
	}
	return wide.Bytes()
}

func narrow(text *string) []byte {
	if text == nil {
		return nil
	}
	data := make([]byte, 0, len(*text))
	for _, r := range *text {
		data = append(data, byte(r))
	}
	return data
}

// Differ names the first way in which two logs are not the same, or returns nil. The same means
// the same partitions, order, keys, values, headers and timestamps; offsets count if asked for.
func Differ(want, got Log, offsets bool) error {
	if len(want) != len(got) {
		return fmt.Errorf("%d partitions, want %d", len(got), len(want))
	}
	for p := range want {
		for i := range min(len(want[p]), len(got[p])) {
			w, g := want[p][i], got[p][i]
			if !offsets {
				w.Offset = g.Offset
			}
			if !reflect.DeepEqual(w, g) {
				return fmt.Errorf("partition %d, record %d:\n got %v\nwant %v", p, i, g, want[p][i])
			}
		}
		if len(want[p]) != len(got[p]) {
			return fmt.Errorf("partition %d has %d records, want %d", p, len(got[p]), len(want[p]))
		}
	}
	return nil
}

func (r Record) String() string {
	show := func(data []byte) string {
		if data == nil {
			return "null"
		}
		return fmt.Sprintf("%.60q(%d)", data, len(data))
	}
	text := fmt.Sprintf("offset %d time %d key %s value %s", r.Offset, r.Timestamp, show(r.Key), show(r.Value))
	for _, h := range r.Headers {
		text += fmt.Sprintf(" %q=%s", h.Key, show(h.Value))
	}
	return text
}

// Holds fails the test unless the topic is the same as want, and returns what it read. In the
// bundled broker the offsets must be identical too.
func (c *Cluster) Holds(t T, topic string, want Log) Log {
	t.Helper()
	got := c.Read(t, topic)
	if err := Differ(want, got, c.Bundled); err != nil {
		t.Fatalf("topic %s: %v", topic, err)
	}
	return got
}

// Resume says where a group would go on: for each partition with a commit, how many of the log's
// records it has passed. Two groups resume at the same record of the same logs if these are equal.
// A commit past the end of its partition, which would make a consumer reset, fails the test.
func (c *Cluster) Resume(t T, group, topic string, log Log) map[int32]int {
	t.Helper()
	passed := map[int32]int{}
	ends := c.Ends(t, topic)
	for p, offset := range c.Commits(t, group, topic) {
		if offset > ends[p] {
			t.Fatalf("group %s is at %d in %s/%d, past its end %d", group, offset, topic, p, ends[p])
		}
		passed[p], _ = slices.BinarySearchFunc(log[p], offset, func(r Record, at int64) int { return int(r.Offset - at) })
	}
	return passed
}
