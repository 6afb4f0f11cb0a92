package backup

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"filippo.io/age"

	"lifeboat/backup/catalog"
	"lifeboat/backup/object"
	"lifeboat/connectors"
	"lifeboat/internal/batch"
)

func newKey(t *testing.T) (recipient, file string) {
	identity, err := age.GenerateX25519Identity() //nolint:staticcheck // classic keys must work too
	check(t, err)
	file = filepath.Join(t.TempDir(), "key.txt")
	check(t, os.WriteFile(file, []byte("\ufeff# as Notepad saves it\r\n"+identity.String()+"\r\n\r\n"), 0o600))
	return identity.Recipient().String(), file
}

func TestEveryFormatRoundTripsOnFiles(t *testing.T) {
	recipient, keyFile := newKey(t)
	for _, config := range []SinkConfig{
		{Compression: "gzip"}, {Compression: "zstd"}, {Compression: "none"},
		{Compression: "zstd", Recompress: true}, {Compression: "gzip", Recipients: []string{recipient}},
	} {
		for _, codec := range []batch.Codec{batch.None, batch.LZ4} {
			t.Run(fmt.Sprint(config.Compression, config.Recompress, len(config.Recipients), codec), func(t *testing.T) {
				c := newCluster().create("orders", 2, false).create("empty", 1, false).fill("orders", 100, 30_000)
				c.codec, config.URL = codec, t.TempDir()
				newJob(t, config.URL, "p", func(s *sink) { s.config = config }).backUp(c)
				c.topics["orders"].logs[0].deleteBefore(7)
				newJob(t, config.URL, "p", func(s *sink) { s.config = config }).backUp(c.fill("orders", 3, 1))

				got := new(target)
				check(t, got.try(t, SourceConfig{URL: config.URL, IdentityFile: keyFile}))
				if got.holds(t, c.contents()); len(got.codecs) != 1 || !got.codecs[codec] {
					t.Errorf("the batches came back with %v, want %s", got.codecs, codec)
				}
				if infos := snapshots(t, config.URL); infos[0].Records != 200 || infos[1].Records != 199 {
					t.Errorf("the listing is %+v", infos)
				}
			})
		}
	}
}

func TestEncryptionNeedsTheRightKeyOnlyToRead(t *testing.T) {
	recipient, keyFile := newKey(t)
	other, otherFile := newKey(t)
	b, c := newBucket(t), newCluster().create("orders", 1, false).fill("orders", 10, 10)
	to := func(keys ...string) func(*sink) {
		return func(s *sink) { s.config.Recipients, s.config.Compression = keys, "none" }
	}
	newJob(t, b.url, "p", to(recipient)).backUp(c)
	newJob(t, b.url, "p", to()).backUp(c.fill("orders", 10, 10))
	for key, data := range b.objects {
		if strings.Contains(string(data), "..........") {
			t.Errorf("%s holds a record in the clear", key)
		}
	}
	_, err := newJob(t, b.url, "p", to(other)).try(c)
	mentions(t, err, "encrypted to other recipients")
	for _, file := range []string{"", otherFile} {
		got := new(target)
		if err := got.try(t, SourceConfig{URL: b.url, IdentityFile: file}); !errors.Is(err, object.ErrNoKey) || got.inventory != nil {
			t.Errorf("with the key file %q: %v", file, err)
		}
	}
	got := new(target)
	check(t, got.try(t, SourceConfig{URL: b.url, IdentityFile: keyFile}))
	got.holds(t, c.contents())
}

func TestAGapIsReportedOnceAndStaysListed(t *testing.T) {
	b, c := newBucket(t), newCluster().create("orders", 1, false)
	newJob(t, b.url, "p").backUp(c)
	c.fill("orders", 20, 1).topics["orders"].logs[0].deleteBefore(8)

	dead := newJob(t, b.url, "p").open()
	dead.tick(c)
	for _, missing := range []bool{true, false} {
		j := newJob(t, b.url, "p")
		j.backUp(c)
		if findings := fmt.Sprint(j.env.Report.Findings()); strings.Contains(findings, "missing orders/0: offsets 0 to 7") != missing {
			t.Errorf("want a gap: %v; got %s", missing, findings)
		}
	}
	if gaps := snapshots(t, b.url)[1].Gaps; !slices.Equal(gaps, []Gap{{orders0, catalog.Range{To: 8}}}) {
		t.Errorf("the gaps are %v", gaps)
	}
}

func TestANewerRunFencesAnOlderForGood(t *testing.T) {
	b, c := newBucket(t), newCluster().create("orders", 1, false).fill("orders", 20, 1)
	old := newJob(t, b.url, "p").open()
	inv, err := old.copy(c)
	check(t, err)
	newJob(t, b.url, "p").backUp(c)
	if _, err := old.finish(inv); !connectors.IsSuperseded(err) {
		t.Errorf("the old run's commit gave %v", err)
	}
	if _, err := old.Open(t.Context()); !connectors.IsSuperseded(err) {
		t.Errorf("the old run's retry gave %v", err)
	}
	if result := prune(t, b.url, PruneOptions{}); result.Deleted != 1 {
		t.Errorf("prune did not clear the old run's object: %+v", result)
	}
	restore(t, b.url, Selection{}).holds(t, c.contents())
}

func TestPipelinesShareChains(t *testing.T) {
	b, c := newBucket(t), newCluster().create("orders", 1, false).fill("orders", 20, 1)
	newJob(t, b.url, "a").backUp(c)
	newJob(t, b.url, "b").backUp(c)
	if keys := b.keys(dataFolder); len(keys) != 1 {
		t.Errorf("the objects are %v", keys)
	}
	mentions(t, new(target).try(t, SourceConfig{URL: b.url}), "--name", "a (last at", "b (last at")
	newJob(t, b.url, "c", func(s *sink) { s.env.Transform = "mask" }).backUp(c)
	if keys := b.keys(dataFolder); len(keys) != 2 {
		t.Errorf("a pipeline with processors shares objects: %v", keys)
	}
}

func TestAStoreWithoutConditionalWritesIsRefused(t *testing.T) {
	b := newBucket(t)
	b.overwrites = true
	for range 2 {
		_, err := newJob(t, b.url, "p").try(newCluster())
		mentions(t, err, "If-None-Match")
	}
}

func TestAContinuousBackupKeepsADeletedTopicsLastRecords(t *testing.T) {
	for _, recreate := range []bool{false, true} {
		b, c := newBucket(t), newCluster().create("orders", 1, false).fill("orders", 5, 1)
		j := newJob(t, b.url, "p", continuous).open()
		j.tick(c)
		_, err := j.copy(c.fill("orders", 5, 1))
		check(t, err)
		old := c.contents()
		if delete(c.topics, "orders"); recreate {
			c.create("orders", 1, false).fill("orders", 2, 1)
		}
		j.tick(c)
		farewell := snapshots(t, b.url)[1].ID
		restore(t, b.url, Selection{Snapshot: farewell}).holds(t, old)
		latest := restore(t, b.url, Selection{Topics: connectors.Patterns{"orders"}})
		if mentions(t, latest.findings, farewell); recreate {
			old = c.contents()
		}
		latest.holds(t, old)
	}
}

func TestAChainBeingReadAfreshDoesNotReplaceAWholeOne(t *testing.T) {
	b, c := newBucket(t), newCluster().create("orders", 1, true).fill("orders", 50, 1)
	j := newJob(t, b.url, "p", continuous).open()
	j.tick(c)
	before, l := c.contents(), c.topics["orders"].logs[0]
	l.add(1, "key1", "")
	l.compact()
	j.flushEvery = 1
	j.tick(c)
	infos := snapshots(t, b.url)
	if infos[1].Behind != 1 {
		t.Errorf("the snapshot on the way is %+v", infos[1])
	}
	mentions(t, restore(t, b.url, Selection{Snapshot: infos[1].ID}).holds(t, before).findings, "missing orders/0: the backup had not yet reached the end")
	restore(t, b.url, Selection{}).holds(t, c.contents())
}

func TestABusyPartitionIsBehindOnlyIfItStaysSo(t *testing.T) {
	b, c := newBucket(t), newCluster().create("orders", 1, false).fill("orders", 5, 1)
	j := newJob(t, b.url, "p", continuous).open()
	_, err := j.copy(c)
	check(t, err)
	for behind := range 2 {
		_, err = j.Prepare(t.Context(), c.fill("orders", 1, 1).inventory())
		check(t, errors.Join(err, j.Flush(t.Context())))
		if s := snapshots(t, b.url)[behind]; s.Behind != behind || s.Records != 5 {
			t.Errorf("snapshot %d is %+v", behind, s)
		}
	}
}

func TestASnapshotOfAWipedClusterPointsToTheLastRealOne(t *testing.T) {
	b, _ := threeNights(t)
	newJob(t, b.url, "p").backUp(newCluster())
	mentions(t, new(target).try(t, SourceConfig{URL: b.url}), "holds no topics", "--snapshot "+snapshots(t, b.url)[2].ID)
}

func TestAContinuousBackupMendsWhatVerifyFinds(t *testing.T) {
	b, c := newBucket(t), newCluster().create("orders", 1, false).fill("orders", 5, 1)
	j := newJob(t, b.url, "p", continuous).open()
	j.tick(c)
	delete(b.objects, b.keys(dataFolder)[0])
	verify(t, b.url)
	if err := j.Flush(t.Context()); !connectors.IsRetriable(err) {
		t.Fatalf("the backup did not ask to start again: %v", err)
	}
	j.open().tick(c)
	j.tick(c)
	restore(t, b.url, Selection{}).holds(t, c.contents())
}

func TestAnIdlePartitionResumesWithItsLastSnapshotsTime(t *testing.T) {
	b, c := newBucket(t), newCluster().create("orders", 1, true).fill("orders", 5, 1)
	newJob(t, b.url, "p").backUp(c)
	newJob(t, b.url, "p").backUp(c)
	j := newJob(t, b.url, "p")
	last, err := j.LastSuccess(t.Context())
	check(t, err)
	starts, err := j.open().Prepare(t.Context(), c.inventory())
	check(t, err)
	if want := snapshots(t, b.url)[1].Time; !starts[orders0].CaughtUp.Equal(want) || !last.Equal(want) {
		t.Errorf("caught up at %v and last succeeded at %v, want %v", starts[orders0].CaughtUp, last, want)
	}
}

func TestMemoryStaysBoundedWithManyPartitions(t *testing.T) {
	b, c := newBucket(t), newCluster().create("orders", 100, false).fill("orders", 30, 10_000)
	j := newJob(t, b.url, "p", continuous, func(s *sink) { s.config.Compression = "none" }).open()
	var peak int64
	b.fault = func(string, string) (act, reply bool) {
		peak = max(peak, j.env.Memory.Used())
		return true, true
	}
	j.tick(c)
	if limit := j.env.Memory.Limit(); peak > limit/2 {
		t.Errorf("the sink held %d bytes of a budget of %d", peak, limit)
	}
	restore(t, b.url, Selection{}).holds(t, c.contents())
}

func TestCostDoesNotGrowWithHistory(t *testing.T) {
	b, c := newBucket(t), newCluster().create("orders", 12, false).fill("orders", 5, 1)
	var early, late int
	for i := range 300 {
		b.requests = 0
		newJob(t, b.url, "p").backUp(c)
		if i == 10 {
			early = b.requests
		}
		late = b.requests
	}
	if late > early {
		t.Errorf("a backup with nothing new takes %d requests, and took %d", late, early)
	}
	b.requests = 0
	if n := len(snapshots(t, b.url)); n != 300 || b.requests > 256 {
		t.Errorf("listing %d snapshots took %d requests", n, b.requests)
	}
}

func TestIdlePartitionsCostNoRequests(t *testing.T) {
	b, c := newBucket(t), newCluster().create("idle", 200, false).fill("idle", 1, 1).create("orders", 3, false)
	j := newJob(t, b.url, "p", continuous).open()
	j.tick(c)
	b.requests = 0
	if j.tick(c.fill("orders", 1, 1)); b.requests != 4 {
		t.Errorf("three active partitions took %d requests, want one each and a commit", b.requests)
	}
}

func TestShardsMakeOneSnapshot(t *testing.T) {
	b, c := newBucket(t), newCluster().create("orders", 7, false).create("users", 2, false)
	for round, count := range []int{3, 3, 2, 1, 3} {
		c.fill("orders", 4, 1)
		for index := range int32(7) {
			c.commits[connectors.Partition{Topic: "orders", Index: index}] = int64(round)
		}
		for index := range count {
			id := newJob(t, b.url, "p", func(s *sink) {
				s.env.Shard = connectors.Shard{Index: index, Count: count, Cut: time.Unix(int64(1+round), 0)}
			}).backUp(c)
			if prune(t, b.url, PruneOptions{}); (id != "") != (index == count-1) {
				t.Fatalf("shard %d of %d made the snapshot %q", index, count, id)
			}
		}
		got := restore(t, b.url, Selection{}).holds(t, c.contents())
		for p, want := range c.commits {
			if commit, ok := got.inventory.Groups[0].Commits[p]; !ok || commit.Offset != want {
				t.Errorf("%s: the group is at %v, want %d", p, commit, want)
			}
		}
	}
	if n := len(b.keys(dataFolder)); n != 5*7 {
		t.Errorf("there are %d objects, so something was copied twice", n)
	}
}

func TestContinuousShardsWaitForEachOther(t *testing.T) {
	b, c := newBucket(t), newCluster().create("orders", 4, false).fill("orders", 4, 1)
	var jobs []*job
	for index := range 2 {
		jobs = append(jobs, newJob(t, b.url, "p", continuous, func(s *sink) { s.env.Shard = connectors.Shard{Index: index, Count: 2} }).open())
	}
	for want, order := range [][]int{{0, 0}, {1, 1}, {0, 0}} {
		for _, index := range order {
			jobs[index].tick(c)
		}
		if n := len(snapshots(t, b.url)); n != want {
			t.Fatalf("there are %d snapshots, want %d", n, want)
		}
	}
	restore(t, b.url, Selection{}).holds(t, c.contents())
}
