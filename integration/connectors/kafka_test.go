//go:build interop

package connectors

import (
	"bytes"
	"errors"
	"fmt"
	"maps"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"

	"lifeboat/connectors/conformance"
	"lifeboat/integration/harness"
)

func TestTheSinkConformsOnApacheKafka(t *testing.T) {
	c := harness.Source(t)
	conformance.Sink{ExactlyOnce: true, New: func(t *testing.T) conformance.Target {
		topic := harness.Name("conformance")
		return conformance.Target{
			Clusters: conformance.Settings{"c": conformance.Settings{"brokers": c.Addr}},
			Settings: conformance.Settings{"type": "kafka", "cluster": "c", "topic": topic, "partitions": 3, "partitioner": "source"},
			Read: func() (values [][]byte) {
				for _, r := range slices.Concat(settled(t, c, topic)...) {
					values = append(values, r.Value)
				}
				return values
			},
		}
	}}.Run(t)
}

// settled reads a topic once the markers of its last transaction have arrived.
func settled(t *testing.T, c *harness.Cluster, topic string) harness.Log {
	harness.Eventually(t, "the last transaction's markers", func() error {
		stable, err := c.Admin.ListCommittedOffsets(harness.Context(t), topic)
		for p, end := range c.Ends(t, topic) {
			if stable[topic][int32(p)].Offset != end {
				err = errors.New("a transaction is open")
			}
		}
		return err
	})
	return c.Read(t, topic)
}

func partitionsByKey(log harness.Log) map[string]int {
	placed := map[string]int{}
	for p, records := range log {
		for _, r := range records {
			placed[string(r.Key)] = p
		}
	}
	return placed
}

func TestKeysLandWhereTheJavaClientPutsThem(t *testing.T) {
	c := harness.Source(t)
	java, ours := c.CreateTopic(t, harness.Name("java"), 7), c.CreateTopic(t, harness.Name("ours"), 7)
	var lines strings.Builder
	for i := range 300 {
		fmt.Fprintf(&lines, "%s%d:value\n", strings.Repeat("é", i%5), i)
	}
	producer := harness.KafkaTool(t, "org.apache.kafka.tools.ConsoleProducer", "--bootstrap-server", c.Addr, "--topic", java,
		"--property", "parse.key=true", "--property", "key.separator=:")
	producer.Stdin = strings.NewReader(lines.String())
	harness.Spawn(t, producer).Expect(t, 0)
	harness.Run(t, "run", "--once", pipeline(t, fmt.Sprintf("source: {type: kafka, cluster: c0, topics: %s}, sink: {type: kafka, cluster: c0, topic: %s}", java, ours), c))
	if want, got := partitionsByKey(c.Read(t, java)), partitionsByKey(settled(t, c, ours)); len(want) != 300 || !maps.Equal(got, want) {
		t.Errorf("the keys are in partitions\n%v\nwant\n%v", got, want)
	}
}

func TestOtherWaysToChooseAPartition(t *testing.T) {
	c := harness.Source(t)
	for setting, want := range map[string][]int{"partitioner: round_robin": {10, 10, 10}, "partition: 'value.id < 5 ? 2 : 0'": {25, 0, 5}} {
		topic := harness.Name("placed")
		harness.Run(t, "run", "--once", pipeline(t, fmt.Sprintf("source: {type: generate, count: 30}, sink: {type: kafka, cluster: c0, topic: %s, %s}", topic, setting), c))
		if log := settled(t, c, topic); len(log) != 3 || !slices.Equal([]int{len(log[0]), len(log[1]), len(log[2])}, want) {
			t.Errorf("with %s the records are %v", setting, log)
		}
	}
}

func TestRecordsThatATopicRefusesAreDeadLetters(t *testing.T) {
	c := harness.Source(t)
	from, letters := c.CreateTopic(t, harness.Name("from"), 1), harness.Name("letters")
	to := c.CreateTopic(t, harness.Name("to"), 1, "cleanup.policy=compact", "max.message.bytes=2000")
	records := harness.Numbered(0, 100)
	for i := range records {
		records[i].Key = fmt.Append(nil, i)
	}
	records[10].Key, records[20].Value = nil, bytes.Repeat([]byte("x"), 3000)
	c.Produce(t, from, 0, harness.LZ4, records...)
	stopped := c.CreateTopic(t, harness.Name("stopped"), 1, "cleanup.policy=compact")
	harness.Mentions(t, harness.RunExit(t, 1, "run", "--once", pipeline(t, fmt.Sprintf(`source: {type: kafka, cluster: c0, topics: %s},
    sink: {type: kafka, cluster: c0, topic: %s, delivery: at_least_once}`, from, stopped), c)).Stdout, from+"/0 offset 10: it has no key")
	c.Holds(t, stopped, harness.Log{records[:10]})

	harness.Run(t, "run", "--once", pipeline(t, fmt.Sprintf(`source: {type: kafka, cluster: c0, topics: %s},
    sink: {type: kafka, cluster: c0, topic: %s}, dead_letter: {type: kafka, cluster: c0, topic: %s}`, from, to, letters), c))
	harness.Check(t, harness.Differ(harness.Log{slices.Concat(records[:10], records[11:20], records[21:])}, settled(t, c, to), false))
	got := settled(t, c, letters)
	if got.Count() != 2 || !bytes.Equal(got[0][1].Value, records[20].Value) {
		t.Fatalf("the dead letters are %v", got)
	}
	harness.Mentions(t, fmt.Sprintf("%s %s", got[0][0].Headers, got[0][1].Headers), "is compacted", "max.message.bytes")
}

func TestAFrozenSinkGivesWayToItsSuccessor(t *testing.T) {
	c, topic := harness.Source(t), harness.Name("frozen")
	config := pipeline(t, "source: {type: generate, count: 3000, rate: 2000}, sink: {type: kafka, cluster: c0, commit_interval: 100ms, topic: "+topic+"}", c)
	stale := harness.Start(t, "run", "--once", config)
	stale.Await(t, "its first records", func() error {
		if c.Total(t, topic) == 0 {
			return errors.New("none yet")
		}
		return nil
	})
	stale.Signal(syscall.SIGSTOP)
	harness.Run(t, "run", "--once", config)
	stale.Signal(syscall.SIGCONT)
	if r := stale.Wait(t); r.Code != 0 { // on a slow machine it may have finished before it was frozen
		harness.Mentions(t, r.Stderr, "another process has taken over")
	}
	if n := settled(t, c, topic).Count(); n != 3000 {
		t.Errorf("the topic holds %d records", n)
	}
}

// TestProcessorsKeepGroupsExact leaves one customer out of each kind of copy, and masks a field.
func TestProcessorsKeepGroupsExact(t *testing.T) {
	const processors = `processors: [{type: filter, when: 'key != "gone"'}, {type: mask, fields: [email]}]`
	c := harness.Source(t)
	topic, group := c.CreateTopic(t, harness.Name("people"), 1), harness.Name("group")
	var kept []harness.Record
	for codec := range harness.Codecs {
		records := harness.Numbered(int(codec)*10, 10)
		for i := range records {
			r := &records[i]
			r.Offset = int64(codec)*10 + int64(i)
			r.Key, r.Value = []byte("gone"), fmt.Appendf(nil, `{"n":%d,"email":"a@b.c"}`, r.Offset)
			if r.Offset%3 != 0 && codec != harness.Snappy && r.Offset < 57 { // a whole batch goes, and the tail
				r.Key = []byte("stays")
				kept = append(kept, *r)
				kept[len(kept)-1].Value = bytes.Replace(r.Value, []byte("a@b.c"), []byte("***"), 1)
			}
		}
		c.Produce(t, topic, 0, codec, records...)
	}
	c.Commit(t, group, topic, 0, 24)
	passed := slices.IndexFunc(kept, func(r harness.Record) bool { return r.Offset >= 24 })

	from := fmt.Sprintf("source: {type: kafka, cluster: c0, topics: %s, groups: %s}", topic, group)
	whole, masked := filepath.Join(t.TempDir(), "whole"), filepath.Join(t.TempDir(), "masked")
	harness.Run(t, "run", "--once", pipeline(t, fmt.Sprintf("%s, sink: {type: backup, url: %q}", from, whole), c))
	harness.Run(t, "run", "--once", pipeline(t, fmt.Sprintf("%s, %s, sink: {type: backup, url: %q}", from, processors, masked), c))
	for name, settings := range map[string]string{
		"backup":  fmt.Sprintf("source: {type: backup, url: %q}, sink: {type: restore", masked),
		"restore": fmt.Sprintf("source: {type: backup, url: %q}, %s, sink: {type: restore", whole, processors),
		"mirror":  fmt.Sprintf("%s, %s, sink: {type: mirror", from, processors),
	} {
		for _, target := range []*harness.Cluster{harness.Target(t), harness.Bundled(t)} {
			t.Run(fmt.Sprint(name, "/bundled=", target.Bundled), func(t *testing.T) {
				renamed := harness.Name(name)
				config := pipeline(t, fmt.Sprintf("%s, cluster: c1, rename: {%s: %s}}", settings, topic, renamed), c, target)
				for range 2 {
					harness.Run(t, "run", "--once", config)
					settled(t, target, renamed)
					log := target.Holds(t, renamed, harness.Log{kept})
					if got := target.Resume(t, group, renamed, log); got[0] != passed {
						t.Errorf("the group has passed %v records, want %d", got, passed)
					}
				}
			})
		}
	}
}
