package backup

import (
	"crypto/rand"
	"fmt"
	"maps"
	"os"
	"runtime"
	"testing"
	"time"

	"lifeboat/backup/catalog"
	"lifeboat/backup/object"
	"lifeboat/connectors"
)

// A largeCatalog is a continuous backup of many topics of ten partitions, each
// read by five groups. In each interval one topic gets records and its groups move.
type largeCatalog struct {
	*fakeBucket
	inventory *connectors.Inventory
}

func newLargeCatalog(t testing.TB, topics, snapshots int) *largeCatalog {
	c := &largeCatalog{newBucket(t), &connectors.Inventory{ClusterID: "cluster", Time: time.Now()}}
	settings := map[string]string{}
	for i := range 35 {
		settings[fmt.Sprint("some.broker.setting.", i)] = "9223372036854775807"
	}
	for i := range topics {
		topic := connectors.Topic{Name: fmt.Sprintf("topic-%05d", i), Inherited: settings, Partitions: make([]connectors.Span, 10)}
		copy(topic.ID[:], rand.Text())
		c.inventory.Topics = append(c.inventory.Topics, topic)
		for g := range 5 {
			group := connectors.Group{Name: fmt.Sprintf("service-%05d-%d", i, g), Commits: map[connectors.Partition]connectors.Commit{}}
			for index := range int32(10) {
				group.Commits[connectors.Partition{Topic: topic.Name, Index: index}] = connectors.Commit{}
			}
			c.inventory.Groups = append(c.inventory.Groups, group)
		}
	}
	log := c.tick(t).run.log
	for n := range snapshots - 1 {
		check(t, log.Commit(t.Context(), func() (*catalog.Entry, error) { return c.interval(log, n%topics), nil }))
	}
	// The checkpoint is as far back as a backup leaves it.
	all, seq := maps.Clone(c.objects), log.Seq
	for ; !catalog.CheckpointDue(seq); seq-- {
		delete(c.objects, catalog.Key(catalog.Folder, seq))
	}
	history, err := catalog.LoadHistory(t.Context(), c)
	check(t, err)
	check(t, history.Checkpoint(t.Context()))
	maps.Copy(c.objects, all)
	return c
}

// tick starts a backup that finds nothing new, and does one interval.
func (c *largeCatalog) tick(t testing.TB) *job {
	j := newJob(t, c.url, "p", continuous).open()
	_, err := j.Prepare(t.Context(), c.inventory)
	check(t, err)
	check(t, j.Flush(t.Context()))
	return j
}

// interval stands in for the sink, whose every interval surveys the whole cluster. Its objects hold no records.
func (c *largeCatalog) interval(log *catalog.Log, busy int) *catalog.Entry {
	topic, now := &c.inventory.Topics[busy], time.Now().UTC()
	e := &catalog.Entry{Snapshot: &catalog.Snapshot{ID: newSnapshotID(now), Pipeline: "p", Cluster: "cluster", Time: now}}
	e.Snapshot.Apply(new(catalog.Contents))
	for index := range topic.Partitions {
		id, span := connectors.Partition{Topic: topic.Name, Index: int32(index)}, &topic.Partitions[index]
		tip := log.Tips[catalog.Stream{Cluster: "cluster", Partition: id}.Key()]
		stats := object.Stats{First: span.End, Last: span.End + 999, Records: 1000, Bytes: 100_000, MinTime: now.UnixMilli(), MaxTime: now.UnixMilli()}
		key := fmt.Sprintf("%s%020d.%020d.1-%s.log.gz", (&partition{origin: tip.Origin}).folder(), stats.First, stats.Last, rand.Text()[:10])
		next := tip.Next
		span.End, next.Offset, c.objects[key] = stats.Last+1, stats.Last+1, []byte{0}
		e.Advances = append(e.Advances, catalog.Advance{Origin: tip.Origin, Next: next, Full: true, Extents: []catalog.Extent{{Ref: object.Ref{Key: key, Stats: stats, Size: 1}}}})
		e.Snapshot.Parts[catalog.PartKey(id)] = &catalog.Part{Chain: tip.ID, End: span.End}
		for _, g := range c.inventory.Groups[5*busy:][:5] {
			g.Commits[id] = connectors.Commit{Offset: span.End}
			e.Snapshot.Commits[catalog.CommitKey(g.Name, id)] = &catalog.Commit{Offset: span.End}
		}
	}
	return e
}

// allocated returns how many bytes do allocates, which follows its work without depending on the machine's load.
func allocated(do func()) uint64 {
	var before, after runtime.MemStats
	runtime.ReadMemStats(&before)
	do()
	runtime.ReadMemStats(&after)
	return after.TotalAlloc - before.TotalAlloc
}

func (c *largeCatalog) costs(t *testing.T) map[string]uint64 {
	costs := map[string]uint64{}
	step := func(name string, do func()) {
		began := time.Now()
		costs[name] = allocated(do)
		t.Logf("%d topics: %s took %s and allocated %d MiB", len(c.inventory.Topics), name, time.Since(began).Round(time.Millisecond), costs[name]>>20)
	}
	view := func(sel Selection) {
		v, err := open(t, c.url).View(t.Context(), sel)
		if check(t, err); len(v.Inventory.Groups) != len(c.inventory.Groups) {
			t.Fatalf("the view has %d groups", len(v.Inventory.Groups))
		}
	}
	var j *job
	var infos []SnapshotInfo
	step("starting a backup", func() { j = c.tick(t) })
	step("a commit", func() { check(t, j.Flush(t.Context())) })
	step("listing snapshots", func() { infos = snapshots(t, c.url) })
	step("viewing an old snapshot", func() { view(Selection{Snapshot: infos[len(infos)/2].ID}) })
	step("verify", func() {
		if v, err := open(t, c.url).Verify(t.Context(), VerifyOptions{}); err != nil || len(v.Faults) > 0 {
			t.Fatal(v, err)
		}
	})
	step("prune", func() { prune(t, c.url, PruneOptions{Keep: Keep{Last: len(infos) / 2}}) })
	return costs
}

func TestWorkGrowsNoFasterThanTheRepository(t *testing.T) {
	topics, factor := 25, 4
	if os.Getenv("LIFEBOAT_LONG") != "" {
		topics, factor = 200, 10
	}
	small := newLargeCatalog(t, topics, 5*topics).costs(t)
	for name, large := range newLargeCatalog(t, factor*topics, 5*factor*topics).costs(t) {
		if large > 2*uint64(factor)*small[name] {
			t.Errorf("at %d times the size, %s allocates %d bytes for %d", factor, name, large, small[name])
		}
	}
}
