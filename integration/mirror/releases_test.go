//go:build interop

package mirror_test

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"lifeboat/integration/cases"
	"lifeboat/integration/harness"
)

func TestKafka28(t *testing.T) {
	t.Parallel()
	onEachSide(t, harness.StartOldKafka(t))
}

func TestKafka39(t *testing.T) {
	t.Parallel()
	old := harness.StartKafka(t, harness.KafkaOptions{Release: "kafka-3.9"})
	onEachSide(t, old)
	t.Run("loses the tail of its log", func(t *testing.T) { truncateSource(t, old) })
}

// onEachSide runs mirror, failover, failback, backup and restore into and out of an older release.
func onEachSide(t *testing.T, old *harness.Cluster) {
	t.Run("as a mirror's target", func(t *testing.T) {
		copyCases(newPair(t, harness.Source(t), old))
		rounds := 2 // a kill and a freeze
		if harness.Long() {
			rounds = 20
		}
		abuse(newPair(t, harness.Source(t), old), rounds)
	})
	t.Run("as a restore's target", func(t *testing.T) {
		all, store, prefix := cases.Records(t), harness.NewFolder(t), harness.Name("restored")+"."
		harness.Run(t, "backup", "--from", harness.Source(t).Addr, "--to", store.URL, "--topics", cases.Pattern)
		harness.Run(t, "restore", "--from", store.URL, "--to", old.Addr, "--prefix", prefix)
		for _, c := range all {
			c.Check(t, old, prefix+c.Topic)
		}
	})
	t.Run("as a source", func(t *testing.T) {
		p, group := newPair(t, old, harness.Target(t)), harness.Name("g")
		p.fill(2, "retention.ms=999999999")
		old.BeginTransaction(t).Produce(t, p.topic, 0, harness.Numbered(100, 4)...).Abort(t)
		old.BeginTransaction(t).Produce(t, p.topic, 0, harness.Numbered(200, 10)...).Commit(t)
		old.DeleteRecords(t, p.topic, 1, 25)
		old.Commit(t, group, p.topic, 0, 108)
		old.Commit(t, group, p.topic, 1, 33)
		harness.Eventually(t, "the markers", func() error { return grown(old, t, p.topic, 215) })

		store, restored := harness.NewFolder(t), *p
		restored.target = harness.Bundled(t)
		harness.Run(t, "backup", "--from", old.Addr, "--to", store.URL, "--topics", p.topic)
		harness.Run(t, "restore", "--from", store.URL, "--to", restored.target.Addr)
		harness.Mentions(t, p.once(0), "185 records")
		harness.Mentions(t, p.failover(0, "--from", p.from), "nothing is left")
		for _, side := range []*pair{p, &restored} {
			side.same()
			harness.Check(t, side.sameGroup(group))
			equal(t, "retention.ms", side.target.Config(t, p.topic)["retention.ms"], "999999999")
		}

		p.target.Fill(t, p.topic, 1, 6)
		p.target.Commit(t, group, p.topic, 0, p.target.Ends(t, p.topic)[0]-2)
		p.reversed().once(0, "--failback")
		p.same()
		harness.Check(t, p.sameGroup(group))
	})
}

// truncateSource has the source lose what two partitions had not synced. One of them then grows
// past the mirrors' position, so that only its leader epoch tells.
func truncateSource(t *testing.T, source *harness.Cluster) {
	running, node := newPair(t, source, harness.Target(t)), source.Nodes[0]
	later, topic := newPair(t, source, harness.Bundled(t)), running.topic
	later.topic = topic
	running.fill(3)
	segment := func(partition int) string {
		return filepath.Join(node.Dir, fmt.Sprint(topic, "-", partition), "00000000000000000000.log")
	}
	var synced [2][]byte
	for partition := range synced {
		var err error
		synced[partition], err = os.ReadFile(segment(partition))
		harness.Check(t, err)
	}
	source.Fill(t, topic, 2, 10)
	link := source.Proxy(t)
	running.from = link.Addr
	mirror := running.start()
	running.catchUp(mirror, topic)
	later.once(0)
	before := source.Read(t, topic)

	link.SetDown(true)
	node.Stop(t)
	for partition, data := range synced {
		harness.Check(t, os.WriteFile(segment(partition), data, 0o600))
	}
	for _, proofOfSync := range []string{".kafka_cleanshutdown", "recovery-point-offset-checkpoint"} {
		harness.Check(t, os.Remove(filepath.Join(node.Dir, proofOfSync)))
	}
	node.Start(t)
	equal(t, "the ends", fmt.Sprint(source.Ends(t, topic)), "[100 100 120]")
	restarted := harness.Connect(t, source.Addr) // with no connection from before
	for _, partition := range []int32{1, 2} {
		restarted.Produce(t, topic, partition, harness.None, harness.Numbered(5000, 50)...)
	}
	link.SetDown(false)

	want := harness.Log{before[0], before[1], source.Read(t, topic)[2]}
	mirror.Await(t, "two partitions to stop and the third to go on", func() error {
		if problems := running.status().Problems; len(problems) != 2 || slices.ContainsFunc(problems, func(s string) bool { return !strings.Contains(s, "truncated") }) {
			return fmt.Errorf("the problems are %q", problems)
		}
		return harness.Differ(want, running.target.Read(t, topic), false)
	})
	equal(t, "exit status", mirror.Stop(t).Code, 1)
	for _, p := range []*pair{running, later} {
		harness.Mentions(t, p.once(1), topic+"/0 has stopped", topic+"/1 has stopped", "truncated", "--resync")
		p.target.Holds(t, topic, want)
		p.once(0, "--resync", topic)
		harness.Check(t, harness.Differ(source.Read(t, topic), p.target.Read(t, topic), false))
	}
}
