//go:build bench

package main

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"sort"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"

	"lifeboat/integration/harness"
)

const (
	translatedGroups  = 1000
	translatedRecords = 60_000 // written to each topic
)

// A translation is three topics of one partition, and groups at random offsets of each.
type translation struct {
	source *harness.Cluster
	logs   map[string][]harness.Record
	groups []string
	passed map[string]map[string]int // records before each group's commit, by topic
}

func prepareTranslation(t harness.T) (ours, peer contender) {
	x := &translation{source: harness.StartKafka(t, harness.KafkaOptions{}), logs: map[string][]harness.Record{}, passed: map[string]map[string]int{}}
	x.fill(t)
	x.commit(t)
	return x.contender(startOurMirror), x.contender(startPeerMirror)
}

func (x *translation) fill(t harness.T) {
	const each = 200
	c := x.source
	c.CreateTopic(t, "x-plain", 1)
	c.CreateTopic(t, "x-transactional", 1)
	c.CreateTopic(t, "x-compacted", 1, "cleanup.policy=compact", "segment.ms=600000", "min.cleanable.dirty.ratio=0")
	random, keys := rand.New(rand.NewPCG(3, 4)), map[int]bool{}
	for first := 0; first < translatedRecords; first += each {
		records := harness.Numbered(first, each)
		c.Produce(t, "x-plain", 0, harness.None, records...)
		if txn := c.BeginTransaction(t).Produce(t, "x-transactional", 0, records...); first/each%5 == 2 {
			txn.Abort(t)
		} else {
			txn.Commit(t)
		}
		for i := range records {
			key := random.IntN(translatedRecords)
			keys[key], records[i].Key = true, fmt.Append(nil, "k", key)
			records[i].Timestamp -= time.Hour.Milliseconds()
		}
		c.Produce(t, "x-compacted", 0, harness.None, records...)
	}
	c.Produce(t, "x-compacted", 0, harness.None, harness.Numbered(0, 1)...) // an hour later, which closes the segment
	for topic, want := range map[string]int{"x-plain": translatedRecords, "x-transactional": translatedRecords / 5 * 4, "x-compacted": len(keys) + 1} {
		harness.Eventually(t, topic+" to settle", func() error {
			if x.logs[topic] = c.Read(t, topic)[0]; len(x.logs[topic]) != want {
				return fmt.Errorf("it has %d records, want %d", len(x.logs[topic]), want)
			}
			return nil
		})
	}
}

func recordsBefore(records []harness.Record, offset int64) int {
	return sort.Search(len(records), func(i int) bool { return records[i].Offset >= offset })
}

func (x *translation) commit(t harness.T) {
	random := rand.New(rand.NewPCG(5, 6))
	for i := range translatedGroups {
		group, offsets := fmt.Sprint("group-", i), kadm.Offsets{}
		x.groups, x.passed[group] = append(x.groups, group), map[string]int{}
		for _, topic := range []string{"x-plain", "x-compacted", "x-transactional"} {
			log := x.logs[topic]
			offset := random.Int64N(log[len(log)-1].Offset + 2)
			offsets.AddOffset(topic, 0, offset, -1)
			x.passed[group][topic] = recordsBefore(log, offset)
		}
		harness.Check(t, x.source.Admin.CommitAllOffsets(harness.Context(t), group, offsets))
	}
}

// contender runs a mirror until the groups' commits at the target have stood still for fifteen seconds.
func (x *translation) contender(start mirrorStarter) contender {
	return func(t harness.T, _ bool) sample {
		target := harness.StartKafka(t, harness.KafkaOptions{})
		mirror, copies := start(t, x.source, target, "x-*"), map[string][]harness.Record{}
		for topic, want := range x.logs {
			mirror.Await(t, "the copy of "+topic, func() error {
				got := target.Read(t, topic)
				if len(got) == 1 {
					copies[topic] = got[0]
				}
				return harness.Differ(harness.Log{want}, got, false)
			})
		}
		var last []int
		var since time.Time
		var made int
		mirror.Await(t, "the groups", func() error {
			var now []int
			if now, made = x.reread(t, target, copies); made == 0 || !slices.Equal(now, last) {
				last, since = now, time.Now()
			}
			if time.Since(since) < 15*time.Second {
				return fmt.Errorf("they were moving at %s", since)
			}
			return nil
		})
		return summarizeRereads(t, last, made)
	}
}

// reread returns how many records each commit makes its group read again, and how many commits have been made.
func (x *translation) reread(t harness.T, target *harness.Cluster, copies map[string][]harness.Record) (counts []int, made int) {
	fetched := target.Admin.FetchManyOffsets(harness.Context(t), x.groups...)
	for _, group := range x.groups {
		for _, topic := range []string{"x-plain", "x-compacted", "x-transactional"} {
			commit, ok := fetched[group].Fetched.Lookup(topic, 0) // without one, the group starts at the beginning
			if counts = append(counts, x.passed[group][topic]-recordsBefore(copies[topic], commit.At)); ok {
				made++
			}
		}
	}
	return counts, made
}

func summarizeRereads(t harness.T, counts []int, made int) sample {
	var total, exact int
	for _, n := range counts {
		if n < 0 {
			t.Fatalf("a group skips %d records", -n)
		}
		if total += n; n == 0 {
			exact++
		}
	}
	return sample{Figure: float64(total), Note: fmt.Sprintf("%d of %d commits made, %d exact, %d records read again", made, len(counts), exact, total)}
}
