package backup

import (
	"fmt"
	"maps"
	"slices"
	"testing"
	"time"

	"lifeboat/backup/catalog"
	"lifeboat/connectors"
)

func TestKeepRules(t *testing.T) {
	var all []*catalog.Snapshot
	for _, at := range []string{
		"2024-06-01T00:00", "2024-12-31T23:59", "2025-01-01T00:00", "2025-01-05T23:00", "2025-01-06T01:00",
		"2025-02-03T09:00", "2025-02-04T10:10", "2025-02-04T10:50", "2025-02-04T11:00",
	} {
		when, err := time.Parse("2006-01-02T15:04", at)
		check(t, err)
		all = append(all, &catalog.Snapshot{ID: fmt.Sprint(len(all)), Time: when})
	}
	dropped := func(keep Keep, want string) {
		t.Helper()
		if got := fmt.Sprint(keep.drop(all)); got != want {
			t.Errorf("%+v drops %s, want %s", keep, got, want)
		}
	}
	dropped(Keep{}, "[]")
	dropped(Keep{Last: 2}, "[0 1 2 3 4 5 6]")
	dropped(Keep{Within: 50 * time.Minute}, "[0 1 2 3 4 5]")
	dropped(Keep{Hourly: 3}, "[0 1 2 3 4 6]")
	dropped(Keep{Daily: 3}, "[0 1 2 3 6 7]")
	dropped(Keep{Weekly: 4}, "[1 2 5 6 7]")
	dropped(Keep{Monthly: 2, Yearly: 5}, "[0 2 3 5 6 7]")

	all[0].Topics, all[7].Topics = catalog.Table[catalog.Topic]{"orders": {}}, catalog.Table[catalog.Topic]{"orders": nil}
	dropped(Keep{Daily: 2}, "[0 1 2 3 4 7]")
	dropped(Keep{Daily: 1}, "[0 1 2 3 4 5 6 7]")

	all[8].Cluster = "the replacement"
	dropped(Keep{Last: 1}, "[0 1 2 3 4 5 6]")
}

func TestPrunedObjectsOutliveARunningReader(t *testing.T) {
	b, c := threeNights(t)
	view, err := open(t, b.url).View(t.Context(), Selection{})
	check(t, err)
	newJob(t, b.url, "p").backUp(c.create("orders", 1, false))

	before := maps.Clone(b.objects)
	if result := prune(t, b.url, PruneOptions{Keep: Keep{Last: 1}, DryRun: true}); len(result.Dropped) != 3 || result.Deleted != 3 || len(b.objects) != len(before) {
		t.Errorf("a dry run gave %+v, and left %d of %d objects", result, len(b.objects), len(before))
	}
	newJob(t, b.url, "p", func(s *sink) { s.config.Keep.Last = 1 }).backUp(c)
	if damaged, err := view.Check(t.Context()); len(damaged) > 0 || err != nil || len(snapshots(t, b.url)) != 1 {
		t.Errorf("within the grace period: %v, %v, %v", damaged, err, snapshots(t, b.url))
	}
	if result := prune(t, b.url, PruneOptions{}); result.Deleted != 3 || len(b.keys(dataFolder)) != 0 {
		t.Errorf("after it: %+v, %v", result, b.keys(dataFolder))
	}
}

func TestPruneFencesASilentRunBeforeTakingItsObjects(t *testing.T) {
	b, c := threeNights(t)
	j := newJob(t, b.url, "p").open()
	inv, err := j.copy(c.fill("orders", 5, 1))
	check(t, err)
	check(t, j.run.packer.drain(t.Context(), j.run.all()))
	b.objects[dataFolder+"notes.txt"] = []byte("not ours")
	if result := prune(t, b.url, PruneOptions{}); result.Deleted != 0 {
		t.Fatalf("prune took a live run's objects: %+v", result)
	}

	repo := open(t, b.url)
	sizes, err := repo.sizes(t.Context(), dataFolder)
	check(t, err)
	log, err := repo.loadHistory(t.Context())
	check(t, err)
	plan := planPrune(&log.History, nil, sizes, time.Now().Add(silentRun+time.Minute))
	if !slices.Equal(plan.Fence, []string{"p"}) || len(plan.Orphans) != 1 {
		t.Fatalf("the plan is %+v", plan)
	}
	check(t, log.Commit(t.Context(), func() (*catalog.Entry, error) { return &catalog.Entry{Prune: plan}, nil }))
	if _, err := j.finish(inv); !connectors.IsRetriable(err) {
		t.Fatalf("the fenced run's commit gave %v", err)
	}
	j.backUp(c)
	prune(t, b.url, PruneOptions{})
	restore(t, b.url, Selection{}).holds(t, c.contents())
}

func TestAnOutgrownChainIsReplacedWithoutHidingAGap(t *testing.T) {
	b, c := newBucket(t), newCluster().create("orders", 1, true).fill("orders", 5, 1)
	newJob(t, b.url, "p").backUp(c)
	c.fill("orders", 5, 1).topics["orders"].logs[0].deleteBefore(7)
	j := newJob(t, b.url, "p").open()
	for _, tip := range j.run.log.Tips {
		tip.Bytes = 1 << 30
	}
	inv, err := j.copy(c)
	check(t, err)
	_, err = j.finish(inv)
	check(t, err)
	mentions(t, j.env.Report.Findings(), "missing orders/0: offsets 5 to 6")
	if result := prune(t, b.url, PruneOptions{Keep: Keep{Last: 1}}); result.Deleted != 1 {
		t.Errorf("the old chain was not freed: %+v", result)
	}
	restore(t, b.url, Selection{}).holds(t, c.contents())
}

func TestASlowBackupStartsAgainIfPruneTookWhatItSaw(t *testing.T) {
	b, c := threeNights(t)
	slow := newJob(t, b.url, "slow").open()
	inv, err := slow.copy(c)
	check(t, err)
	c.topics["orders"].logs[0].deleteBefore(20)
	newJob(t, b.url, "p", func(s *sink) { s.config.Keep.Last = 1 }).backUp(c)
	if _, err := slow.finish(inv); !connectors.IsRetriable(err) {
		t.Fatalf("a snapshot of pruned records gave %v", err)
	}
	restore(t, b.url, Selection{Snapshot: slow.backUp(c)}).holds(t, c.contents())
}

func TestARetiredPipelineLeavesTheOthersWhole(t *testing.T) {
	b, c := threeNights(t)
	newJob(t, b.url, "wider").backUp(c.create("users", 1, false).fill("users", 3, 1))
	_, err := open(t, b.url).Prune(t.Context(), PruneOptions{Keep: Keep{Last: 1}})
	mentions(t, err, "--name")
	if result := prune(t, b.url, PruneOptions{Pipeline: "wider", All: true}); result.Deleted != 1 || result.Kept != 3 {
		t.Errorf("got %+v", result)
	}
	delete(c.topics, "users")
	restore(t, b.url, Selection{}).holds(t, c.contents())
}
