//go:build interop

package mirror_test

import (
	"bytes"
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"

	"lifeboat/integration/harness"
)

func TestFollowsTheSource(t *testing.T) {
	intoEachTarget(t, func(t *testing.T, p *pair) {
		p.fill(1, "segment.ms=7200000")
		left := p.source.CreateTopic(t, p.topic+"-left-out", 1)
		mirror := p.start("--exclude", "*-left-out")
		p.catchUp(mirror, p.topic)

		added := p.source.CreateTopic(t, p.topic+"-added", 2, "retention.ms=999999999")
		p.source.Fill(t, added, 3, 5)
		_, err := p.source.Admin.UpdatePartitions(harness.Context(t), 3, p.topic)
		harness.Check(t, err)
		_, err = p.source.Admin.AlterTopicConfigs(harness.Context(t), []kadm.AlterConfig{
			{Op: kadm.DeleteConfig, Name: "segment.ms"}, {Name: "delete.retention.ms", Value: new("172800000")},
		}, p.topic)
		harness.Check(t, err)
		harness.Eventually(t, "the new partitions", func() error {
			_, err := p.source.Admin.ListEndOffsets(harness.Context(t), p.topic)
			if p.source.Partitions(t, p.topic) < 3 {
				return errors.New("not there yet")
			}
			return err
		})
		p.source.Fill(t, p.topic, 2, 5)
		p.source.DeleteRecords(t, p.topic, 0, 35)

		p.catchUp(mirror, added)
		equal(t, "the new topic's retention", p.target.Config(t, added)["retention.ms"], "999999999")
		p.catchUp(mirror, p.topic)
		config := p.target.Config(t, p.topic)
		equal(t, "a changed config", config["delete.retention.ms"], "172800000")
		equal(t, "a removed config", config["segment.ms"], "604800000")
		equal(t, "partitions of an excluded topic", p.target.Partitions(t, left), 0)

		want := p.target.Read(t, added)
		p.source.DeleteTopics(t, added)
		mirror.Await(t, "the deletion to be noticed", func() error {
			if !strings.Contains(mirror.Output(), "stays at the target") {
				return errors.New("it is not mentioned")
			}
			return nil
		})
		equal(t, "exit status", mirror.Stop(t).Code, 0)
		p.target.Holds(t, added, want)
	})
}

func TestAConfigThatTheTargetRefusesIsLeftOut(t *testing.T) {
	intoEachTarget(t, func(t *testing.T, p *pair) {
		p.fill(1, "segment.bytes=2000000", "segment.ms=7200000")
		existing := p.source.CreateTopic(t, p.topic+"-existing", 1, "segment.bytes=2000000")
		p.target.CreateTopic(t, existing, 1)
		proxy := p.source.Proxy(t)
		p.from = proxy.Addr
		// Kafka 3 allows a value that Kafka 4 does not.
		proxy.SetFilter(func(x *harness.Exchange) bool {
			x.Response = bytes.ReplaceAll(x.Response, []byte("\x082000000"), []byte("\x080100000"))
			return true
		})
		for range 2 {
			harness.Mentions(t, p.once(0), p.topic+": the target refuses segment.bytes", existing+": the target refuses")
		}
		p.failover(0)
		p.same()
		equal(t, "the other override", p.target.Config(t, p.topic)["segment.ms"], "7200000")
	})
}

func TestLagAndGap(t *testing.T) {
	intoEachTarget(t, func(t *testing.T, p *pair) {
		p.fill(1)
		p.once(0)
		p.source.Fill(t, p.topic, 5, 10)
		equal(t, "lag as last seen", p.status().LagRecords, 0)
		if s := p.status("--from", p.from); s.LagRecords != 50 || s.LagSeconds <= 0 {
			t.Fatalf("the lag against the source is %+v, want 50 records and some seconds", s)
		}
		kept := p.target.Read(t, p.topic)
		p.source.DeleteRecords(t, p.topic, 0, 120)
		harness.Mentions(t, p.once(3, "--keep-deleted"), "offsets 100 to 119")
		p.target.Holds(t, p.topic, harness.Log{slices.Concat(kept[0], p.source.Read(t, p.topic)[0])})
		p.once(0)
		p.same()
		s := p.status("--from", p.from)
		equal(t, "status", fmt.Sprint(s.LagRecords, s.LagSeconds, s.Partitions[0].Gaps), "0 0 [{100 120}]")
	})
}

func TestSourceTopicRecreated(t *testing.T) {
	for _, policy := range []string{"delete", "compact"} {
		t.Run(policy, func(t *testing.T) {
			intoEachTarget(t, func(t *testing.T, p *pair) {
				p.fill(2, "cleanup.policy="+policy)
				other := p.source.CreateTopic(t, p.topic+"-other", 1)
				p.once(0)
				old := p.same()
				p.source.DeleteTopics(t, p.topic)
				p.source.CreateTopic(t, p.topic, 2, "cleanup.policy="+policy)
				p.source.Fill(t, p.topic, 15, 9)
				p.source.Fill(t, other, 1, 5)
				group := harness.Name("g")
				p.source.Commit(t, group, p.topic, 1, 40)

				harness.Mentions(t, p.once(1), p.topic, "recreated", "--resync")
				p.target.Holds(t, p.topic, old)
				p.target.Holds(t, other, p.source.Read(t, other))
				harness.Mentions(t, strings.Join(p.status().Problems, ""), p.topic)

				for range 2 { // the second finds nothing to resync
					p.once(0, "--resync", p.topic)
					harness.Check(t, harness.Differ(p.source.Read(t, p.topic), p.target.Read(t, p.topic), false))
				}
				harness.Check(t, p.sameGroup(group))
				equal(t, "cleanup.policy", p.target.Config(t, p.topic)["cleanup.policy"], policy)
			})
		})
	}
}

func TestMissedTombstoneStopsThePartition(t *testing.T) {
	intoEachTarget(t, func(t *testing.T, p *pair) {
		p.source.CreateTopic(t, p.topic, 1, "cleanup.policy=compact", "delete.retention.ms=1", "segment.ms=1", "min.cleanable.dirty.ratio=0")
		records := harness.Numbered(0, 5)
		p.source.Produce(t, p.topic, 0, harness.None, records...)
		p.once(0)
		old := p.same()
		p.source.Produce(t, p.topic, 0, harness.None, harness.Record{Timestamp: records[2].Timestamp, Key: records[2].Key})
		filler := 0
		harness.Eventually(t, "the cleaner to remove the tombstone", func() error {
			if !slices.ContainsFunc(p.source.Read(t, p.topic)[0], func(r harness.Record) bool { return bytes.Equal(r.Key, records[2].Key) }) {
				return nil
			}
			filler++
			p.source.Produce(t, p.topic, 0, harness.None, harness.Numbered(1000*filler, 1)...) // closes a segment
			return errors.New("the key is still there")
		})
		for range 2 {
			harness.Mentions(t, p.once(1), p.topic+"/0", "tombstones", "--resync")
		}
		p.target.Holds(t, p.topic, old)
		p.once(0, "--resync", p.topic)
		harness.Check(t, harness.Differ(p.source.Read(t, p.topic), p.target.Read(t, p.topic), false))
	})
}

func TestTargetTopicDeleted(t *testing.T) {
	intoEachTarget(t, func(t *testing.T, p *pair) {
		p.fill(2)
		mirror := p.start()
		p.catchUp(mirror, p.topic)
		p.target.DeleteTopics(t, p.topic)
		p.source.Fill(t, p.topic, 1, 5)
		mirror.Await(t, "the deletion to be noticed", func() error {
			if !strings.Contains(mirror.Output(), "deleted at the target") {
				return errors.New("it is not mentioned")
			}
			return nil
		})
		equal(t, "exit status", mirror.Stop(t).Code, 1)
		equal(t, "partitions", p.target.Partitions(t, p.topic), 0)
		p.once(0, "--resync", p.topic)
		p.same()
	})
}

func TestForeignRecordsAreRefused(t *testing.T) {
	intoEachTarget(t, func(t *testing.T, p *pair) {
		p.fill(2)
		p.target.CreateTopic(t, p.topic, 1)
		p.target.Fill(t, p.topic, 1, 3)
		theirs := p.target.Read(t, p.topic)
		harness.Mentions(t, p.once(1, "--resync", p.topic), "3 records that are not from this mirror")
		p.target.Holds(t, p.topic, theirs)
	})
}

func TestSameClusterUnderTwoNames(t *testing.T) {
	t.Parallel()
	p := newPair(t, harness.Source(t), harness.Source(t))
	p.fill(1)
	p.to = p.source.Proxy(t).Addr
	harness.Mentions(t, p.once(1, "--prefix", "copy."), "same cluster")
	equal(t, "partitions", p.source.Partitions(t, "copy."+p.topic), 0)
}

func TestMirrorsThatPointAtEachOther(t *testing.T) {
	intoEachTarget(t, func(t *testing.T, p *pair) {
		p.source.CreateTopic(t, p.topic, 1) // empty, so that it is not its records that stop the second mirror
		p.once(0)
		harness.Mentions(t, p.reversed().once(1), "loop")
	})
}

func TestTwoWayWithPrefixes(t *testing.T) {
	intoEachTarget(t, func(t *testing.T, p *pair) {
		back := p.reversed()
		p.fill(1)
		back.fill(1)
		for range 2 {
			p.once(0, "--prefix", p.topic+"a.")
			back.once(0, "--prefix", p.topic+"b.")
		}
		for prefix, side := range map[string]*pair{p.topic + "a.": p, p.topic + "b.": back} {
			names := slices.DeleteFunc(side.target.Topics(t), func(name string) bool { return !strings.HasPrefix(name, p.topic) })
			equal(t, "topics", fmt.Sprint(names), fmt.Sprint([]string{p.topic, prefix + p.topic}))
			side.target.Holds(t, prefix+p.topic, side.source.Read(t, p.topic))
		}
	})
}

func TestSeveralMirrorsIntoOneTarget(t *testing.T) {
	t.Parallel()
	first, second := newPair(t, harness.Source(t), harness.Target(t)), newPair(t, harness.Bundled(t), harness.Target(t))
	first.fill(2)
	second.fill(2)
	first.once(0)
	// A mirror that dies in the middle of a commit leaves this behind.
	open := first.target.BeginTransaction(t).Produce(t, "_lifeboat_state", 0,
		harness.Record{Timestamp: time.Now().UnixMilli(), Key: []byte("v1/topic/" + second.topic), Value: []byte("never committed")})
	defer open.Abort(t)
	first.source.Fill(t, first.topic, 2, 5)
	second.once(0)
	second.same()

	clash := &pair{t, second.source, second.target, second.from, second.to, second.topic, harness.Name("clash")}
	harness.Mentions(t, clash.once(1), "belongs to the mirror "+second.name)
	first.once(0)
	first.same()
}

func TestANewerStateFormatIsRefused(t *testing.T) {
	t.Parallel()
	p := newPair(t, harness.Source(t), harness.StartBundled(t))
	p.fill(1)
	p.once(0)
	p.target.Produce(t, "_lifeboat_state", 0, harness.None, harness.Record{Timestamp: time.Now().UnixMilli(), Key: []byte("v2/topic/orders"), Value: []byte("{}")})
	p.source.Fill(t, p.topic, 1, 5)
	for _, said := range []string{p.once(1), p.failover(1)} {
		harness.Mentions(t, said, "_lifeboat_state", "format version 2", "upgrade Lifeboat")
	}
	equal(t, "offsets in the copy", p.target.Total(t, p.topic), 100)
}
