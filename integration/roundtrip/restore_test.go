//go:build interop

package roundtrip_test

import (
	"fmt"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	h "lifeboat/integration/harness"
)

// backedUp is a small topic with a group, in a repository on files.
func backedUp(t *testing.T) (j job, group string, want h.Log) {
	j, group = newJob(t, h.NewFolder(t), 3), h.Name("group")
	j.source.Fill(t, j.topic, 12, 10)
	j.source.Commit(t, group, j.topic, 1, 35)
	return j, group, j.backUp(t)
}

func monthOld(first, n int) []h.Record {
	records := h.Numbered(first, n)
	for i := range records {
		records[i].Timestamp -= (31 * 24 * time.Hour).Milliseconds()
	}
	return records
}

func TestRestoreTwiceThenIntoAWipedCluster(t *testing.T) {
	t.Parallel()
	j, group, want := backedUp(t)
	eachTarget(t, func(t *testing.T, target *h.Cluster) {
		as := h.Name("copy")
		h.Run(t, j.restoreArgs(target.Addr, as)...)
		target.Commit(t, group, as, 1, 60) // its consumers have moved on
		if n := moved(t, h.Run(t, j.restoreArgs(target.Addr, as)...)); n != 0 {
			t.Errorf("the second restore moved %d records", n)
		}
		target.Holds(t, as, want)
		if at := target.Commits(t, group, as)[1]; at != 60 {
			t.Errorf("the second restore moved a group from 60 to %d", at)
		}

		target.DeleteTopics(t, as)
		wiped := h.StartBundled
		if !target.Bundled {
			wiped = func(t h.T, _ ...string) *h.Cluster { return h.StartKafka(t, h.KafkaOptions{}) }
		}
		for _, empty := range []*h.Cluster{target, wiped(t)} {
			h.Run(t, j.restoreArgs(empty.Addr, as)...)
			j.resumes(t, group, want, empty, as, empty.Holds(t, as, want))
		}
	})
}

func TestSomeoneElsesRecordsAreRefusedBeforeAnyWrite(t *testing.T) {
	source, store, name := h.Source(t), h.NewFolder(t), h.Name("pair")
	free, taken := source.CreateTopic(t, name+"-free", 1), source.CreateTopic(t, name+"-taken", 2)
	source.Fill(t, free, 2, 10)
	source.Fill(t, taken, 2, 10)
	h.Run(t, "backup", "--from", source.Addr, "--to", store.URL, "--topics", name+"-*")
	eachTarget(t, func(t *testing.T, target *h.Cluster) {
		target.CreateTopic(t, taken, 2)
		target.Produce(t, taken, 1, h.None, h.Numbered(777, 3)...)
		before := target.Read(t, taken)
		h.Mentions(t, h.RunExit(t, 1, "restore", "--from", store.URL, "--to", target.Addr).Output(), taken, "--rename")
		target.Holds(t, taken, before)
		if target.Partitions(t, free) != 0 {
			t.Errorf("%s was created", free)
		}

		h.Run(t, "restore", "--from", store.URL, "--to", target.Addr, "--topics", "*-free")
		target.Holds(t, free, source.Read(t, free))
		target.Holds(t, taken, before)
	})
}

func TestDryRunWritesNothing(t *testing.T) {
	j, _, _ := backedUp(t)
	target := h.StartBundled(t)
	for _, target := range []*h.Cluster{h.Target(t), target} {
		as, before := h.Name("copy"), target.Topics(t)
		h.Mentions(t, h.Run(t, j.restoreArgs(target.Addr, as, "--dry-run")...).Output(), as)
		created := slices.DeleteFunc(target.Topics(t), func(topic string) bool {
			return slices.Contains(before, topic) || topic == "__consumer_offsets" // which looking at a group creates
		})
		if len(created) > 0 {
			t.Errorf("a dry run created %v", created)
		}
	}
}

func TestEmptyAutoCreatedTopicIsGrownAndConfigured(t *testing.T) {
	j := newJob(t, h.NewFolder(t), 3, "retention.bytes=123456789")
	j.source.Fill(t, j.topic, 3, 10)
	want := j.backUp(t)
	eachTarget(t, func(t *testing.T, target *h.Cluster) {
		as := target.CreateTopic(t, h.Name("copy"), 1)
		h.Run(t, j.restoreArgs(target.Addr, as)...)
		target.Holds(t, as, want)
		if got := target.Config(t, as)["retention.bytes"]; got != "123456789" {
			t.Errorf("retention.bytes is %s", got)
		}
	})
}

func TestActiveGroupIsRefusedAndSetLater(t *testing.T) {
	j, group, want := backedUp(t)
	eachTarget(t, func(t *testing.T, target *h.Cluster) {
		as := h.Name("copy")
		member := target.NewClient(t, kgo.ConsumerGroup(group), kgo.ConsumeTopics(target.CreateTopic(t, h.Name("other"), 1)))
		h.Eventually(t, "the member to join", func() error {
			if id, generation := member.GroupMetadata(); generation < 1 {
				return fmt.Errorf("member %q is at generation %d", id, generation)
			}
			return nil
		})
		h.Mentions(t, h.RunExit(t, 1, j.restoreArgs(target.Addr, as)...).Output(), group, "--groups none", "--groups-only")
		if target.Partitions(t, as) != 0 {
			t.Fatal("the refused restore created its topic")
		}
		h.Run(t, j.restoreArgs(target.Addr, as, "--groups", "none")...)
		member.Close()
		h.Run(t, j.restoreArgs(target.Addr, as, "--groups-only")...)
		j.resumes(t, group, want, target, as, target.Holds(t, as, want))
	})
}

func TestOldRecordsOutliveShortRetention(t *testing.T) {
	t.Parallel()
	const oneDay = "retention.ms=86400000"
	source := secured(t) // it never gets round to deleting anything
	j := job{source, source.CreateTopic(t, h.Name("old"), 1, oneDay), h.NewFolder(t)}
	source.Produce(t, j.topic, 0, h.None, monthOld(0, 20)...)
	want := j.backUp(t)
	eachTarget(t, func(t *testing.T, target *h.Cluster) {
		fresh, existing := h.Name("copy"), target.CreateTopic(t, h.Name("copy"), 1, oneDay)
		for _, as := range []string{fresh, existing} {
			h.Mentions(t, h.Run(t, j.restoreArgs(target.Addr, as)...).Output(), as, "retention.ms", "86400000")
		}
		canary := target.CreateTopic(t, h.Name("canary"), 1, oneDay)
		target.Produce(t, canary, 0, h.None, monthOld(0, 20)...)
		h.Eventually(t, "retention to delete records like those restored", func() error {
			return h.Differ(h.Log{nil}, target.Read(t, canary), false)
		})
		target.Holds(t, fresh, want)
		target.Holds(t, existing, want)
	})
}

// written reports whether the topic has any record yet. Unlike Total it may be called from a proxy.
func written(t *testing.T, c *h.Cluster, topic string) (found bool) {
	ends, _ := c.Admin.ListEndOffsets(t.Context(), topic)
	ends.Each(func(end kadm.ListedOffset) { found = found || end.Offset > 0 })
	return found
}

// isWrite is true of Produce and of the bundled broker's private request.
func isWrite(x *h.Exchange) bool { return x.Key == kmsg.Produce.Int16() || x.Key > kmsg.MaxKey }

func TestRerunFinishesTheFirstSnapshot(t *testing.T) {
	eachTarget(t, func(t *testing.T, target *h.Cluster) {
		j, group, first := backedUp(t)
		as := h.Name("copy")
		proxy, held := target.Proxy(t), make(chan struct{})
		hold := sync.OnceFunc(func() { close(held) })
		proxy.SetFilter(func(x *h.Exchange) bool {
			if isWrite(x) && written(t, target, as) {
				hold()
				<-t.Context().Done()
			}
			return true
		})
		run := h.Start(t, j.restoreArgs(proxy.Addr, as)...)
		reached(t, run, held)
		run.Kill()

		j.source.Fill(t, j.topic, 2, 10)
		j.backUp(t)
		h.Run(t, j.restoreArgs(target.Addr, as)...)
		j.resumes(t, group, first, target, as, target.Holds(t, as, first))
	})
}

// Kafka forgets a producer whose timestamps are old, so a blind retry would be written twice.
func TestLostAcknowledgementsWriteNothingTwice(t *testing.T) {
	t.Parallel()
	j := newJob(t, h.NewFolder(t), 2, "retention.ms=-1")
	for i := range 24 {
		j.source.Produce(t, j.topic, int32(i%2), h.Codec(i/2)%h.Codecs, monthOld(10*i, 10)...)
	}
	want := j.backUp(t)
	eachTarget(t, func(t *testing.T, target *h.Cluster) {
		as, proxy := h.Name("copy"), target.Proxy(t)
		var writes atomic.Int64
		proxy.SetFilter(func(x *h.Exchange) bool {
			return !isWrite(x) || !written(t, target, as) || !slices.Contains([]int64{1, 4}, writes.Add(1))
		})
		h.Run(t, j.restoreArgs(proxy.Addr, as)...)
		if writes.Load() == 0 {
			t.Fatal("no acknowledgement was lost")
		}
		target.Holds(t, as, want)
	})
}
