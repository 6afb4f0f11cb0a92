package backup

import (
	"fmt"
	"maps"
	"slices"
	"testing"
	"time"

	"lifeboat/connectors"
	"lifeboat/internal/batch"
)

func TestResumesInsideABatchOfTheSnapshotThatWasBegun(t *testing.T) {
	b, c := newBucket(t), newCluster().create("orders", 1, false).fill("orders", 20, 1)
	first, want := newJob(t, b.url, "p").backUp(c), c.contents()[orders0][7:]
	second := newJob(t, b.url, "p").backUp(c.fill("orders", 5, 1))
	got := &target{want: first, starts: connectors.Positions{orders0: {Started: true, Offset: 7}}}
	check(t, got.try(t, SourceConfig{URL: b.url}))
	mentions(t, got.holds(t, contents{orders0: want}).findings, "not the latest", second)
	mentions(t, got.try(t, SourceConfig{URL: b.url, Selection: Selection{Snapshot: second}}), "unfinished restore")
}

func TestSelectionMistakesAreNamed(t *testing.T) {
	b, c := newBucket(t), newCluster().create("orders", 2, false).fill("orders", 2, 1)
	mentions(t, new(target).try(t, SourceConfig{URL: b.url}), "holds no Lifeboat backup")
	newJob(t, b.url, "p").backUp(c)
	for want, sel := range map[string]Selection{
		"matches odrers; it holds orders": {Topics: connectors.Patterns{"odrers"}},
		`no snapshot "2026-01-01"`:        {Snapshot: "2026-01-01"},
		"no snapshot up to 2001":          {Snapshot: "2001-01-01T00:00:00Z"},
		`no pipeline named "q"`:           {Pipeline: "q"},
		"has a partition 2":               {Partitions: []int32{2}},
		"give the first and last":         {Offsets: "9-3"},
		"until is before since":           {Since: time.UnixMilli(2), Until: time.UnixMilli(1)},
	} {
		mentions(t, new(target).try(t, SourceConfig{URL: b.url, Selection: sel}), want)
	}
	got := restore(t, b.url, Selection{Topics: connectors.Patterns{"orders", "pay*"}, Until: time.Now().Add(time.Hour)}).holds(t, c.contents())
	mentions(t, got.findings, "failed no topic", "pay*", "missing snapshot", "ends at")
}

// nextMillisecond returns a time that separates what came before the call from what comes after.
func nextMillisecond() time.Time {
	start := time.Now()
	for time.Since(start) < 3*time.Millisecond {
		time.Sleep(time.Millisecond)
	}
	return start.Add(time.Millisecond)
}

func TestUntilTakesGroupsAndCompactedValuesFromThen(t *testing.T) {
	b, c := newBucket(t), newCluster().create("orders", 1, true)
	l := c.topics["orders"].logs[0]
	l.add(1, "a", "old")
	l.add(2, "b", "kept")
	c.commits[orders0] = 1
	newJob(t, b.url, "p").backUp(c)
	then, want := nextMillisecond(), c.contents()

	c.commits[orders0] = 3
	l.add(time.Now().UnixMilli(), "a", "bad")
	newJob(t, b.url, "p").backUp(c)
	l.add(time.Now().UnixMilli(), "b", "")
	l.compact()
	newJob(t, b.url, "p").backUp(c)

	got := restore(t, b.url, Selection{Until: then}).holds(t, want)
	if offset := got.inventory.Groups[0].Commits[orders0].Offset; offset != 1 || len(got.findings) > 0 {
		t.Errorf("the group is at %d, with %v", offset, got.findings)
	}
	restore(t, b.url, Selection{Snapshot: then.Format(time.RFC3339Nano)}).holds(t, want)
}

func TestSinceReachesHistoryUntilItIsPruned(t *testing.T) {
	b, c := newBucket(t), newCluster().create("orders", 1, false).fill("orders", 10, 1)
	newJob(t, b.url, "p").backUp(c)
	all := c.fill("orders", 10, 1).contents()[orders0]
	c.topics["orders"].logs[0].deleteBefore(10)
	newJob(t, b.url, "p").backUp(c)
	since := Selection{Since: time.UnixMilli(1004)}
	restore(t, b.url, since).holds(t, contents{orders0: all[4:]})
	mentions(t, restore(t, b.url, Selection{Until: time.UnixMilli(1004)}).findings, "--since reaches them")
	prune(t, b.url, PruneOptions{Keep: Keep{Last: 1}})
	mentions(t, restore(t, b.url, since).holds(t, contents{orders0: all[10:]}).findings, "missing orders/0: offsets 0 to 9 are no longer")
}

func TestAWindowReadsOnlyItsMembers(t *testing.T) {
	recipient, keyFile := newKey(t)
	for _, recipients := range [][]string{nil, {recipient}} {
		b, c := newBucket(t), newCluster().create("orders", 1, false).fill("orders", 1000, 20_000)
		newJob(t, b.url, "p", func(s *sink) {
			s.config.Compression, s.config.Recipients, s.env.Memory = "none", recipients, connectors.NewMemory(1<<30)
		}).backUp(c)
		got := new(target)
		b.bytesRead = 0
		check(t, got.try(t, SourceConfig{URL: b.url, IdentityFile: keyFile, Selection: Selection{Since: time.UnixMilli(1500), Until: time.UnixMilli(1503)}}))
		if got.holds(t, contents{orders0: c.contents()[orders0][500:504]}); b.bytesRead > 1<<20 {
			t.Errorf("four records of 20 MB took %d bytes", b.bytesRead)
		}
	}
}

func TestChosenPartitionsGroupsAndACLs(t *testing.T) {
	b, c := newBucket(t), newCluster().create("orders", 2, false).fill("orders", 4, 1)
	orders1 := connectors.Partition{Topic: "orders", Index: 1}
	c.commits[orders0], c.commits[orders1] = 1, 99
	c.acls = []connectors.ACL{{ResourceType: "TOPIC", ResourceName: "orders", Principal: "User:a"}}
	newJob(t, b.url, "p").backUp(c)
	inv := restore(t, b.url, Selection{Partitions: []int32{1}, ACLs: true}).holds(t, contents{orders0: nil, orders1: c.contents()[orders1]}).inventory
	if got := fmt.Sprint(inv.Groups); got != "[{readers map[orders/1:{4 }]}]" || !slices.Equal(inv.ACLs, c.acls) {
		t.Errorf("the groups are %s and the ACLs %v", got, inv.ACLs)
	}
	if inv := restore(t, b.url, Selection{Groups: connectors.Patterns{"none"}}).inventory; len(inv.Groups)+len(inv.ACLs) > 0 {
		t.Errorf("got %v and %v unasked", inv.Groups, inv.ACLs)
	}
}

func TestBandwidthIsCapped(t *testing.T) {
	b, c := newBucket(t), newCluster().create("orders", 2, false).fill("orders", 10, 10_000)
	newJob(t, b.url, "p").backUp(c)
	got, began := new(target), time.Now()
	check(t, got.try(t, SourceConfig{URL: b.url, Bandwidth: 800_000}))
	if got.holds(t, c.contents()); time.Since(began) < 150*time.Millisecond {
		t.Errorf("200 kB at 800 kB/s, with 80 kB at once, took %s", time.Since(began))
	}
}

func TestDigestsMatchWhatIsReadAndNothingElse(t *testing.T) {
	for _, recompress := range []bool{false, true} {
		b, c := newBucket(t), newCluster().create("orders", 1, false).fill("orders", 30, 1)
		c.codec = batch.Snappy
		option := func(s *sink) { s.config.Recompress = recompress }
		newJob(t, b.url, "p", option).backUp(c)
		c.fill("orders", 30, 1).topics["orders"].logs[0].deleteBefore(3)
		newJob(t, b.url, "p", option).backUp(c)
		view, err := open(t, b.url).View(t.Context(), Selection{})
		check(t, err)
		digests, err := view.Digests(t.Context(), orders0)
		if check(t, err); len(digests) != 2 || digests[0].Records != 27 {
			t.Fatalf("the digests are %+v", digests)
		}
		for _, want := range digests {
			block, err := view.Locate(t.Context(), orders0, want.From, 0)
			check(t, err)
			chunk, err := block.Read(t.Context())
			check(t, err)
			same, moved := want.Blank(), want.Blank()
			for one := range batch.All(chunk.Data) {
				one.SetProducer(7, 1, 0)
				one.Seal()
				check(t, same.Add(one))
				one.SetBaseOffset(one.BaseOffset() + 1)
				check(t, moved.Add(one))
			}
			if chunk.Release(); same != want || moved == want {
				t.Errorf("want %+v; a copy has %+v, and one at other offsets %+v", want, same, moved)
			}
		}
	}
}

func TestDeletedTopicsEachComeFromTheirOwnLastSnapshot(t *testing.T) {
	b, c := newBucket(t), newCluster().create("old-a", 1, false).create("old-b", 2, false).create("orders", 1, false)
	want, commits := contents{}, map[connectors.Partition]connectors.Commit{}
	for night, name := range []string{"old-a", "old-b"} {
		id := connectors.Partition{Topic: name}
		c.commits[id], commits[id] = int64(night+1), connectors.Commit{Offset: int64(night + 1)}
		newJob(t, b.url, "p").backUp(c.fill("old-b", 3, 1).fill(name, 2, 1))
		maps.Copy(want, c.contents())
		delete(c.topics, name)
	}
	newJob(t, b.url, "p").backUp(c)
	got := restore(t, b.url, Selection{Topics: connectors.Patterns{"old-*", "orders"}}).holds(t, want)
	if !maps.Equal(got.inventory.Groups[0].Commits, commits) {
		t.Errorf("the groups are %v", got.inventory.Groups)
	}
}
