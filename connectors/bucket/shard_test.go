package bucket

import (
	"fmt"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	"lifeboat/connectors"
	"lifeboat/connectors/bucket/columnar"
)

var second = connectors.Partition{Topic: "u"}

// At each step of one shard's commit in turn, the other commits, is started again and commits more.
func TestShardsDoNotDisturbEachOther(t *testing.T) {
	for step, reached := 0, true; reached; step++ {
		dir, calls := t.TempDir(), 0
		one, other := openShard(t, dir, connectors.Shard{Count: 2}, first), connectors.Shard{Index: 1, Count: 2}
		two := openShard(t, dir, other, second)
		one.log.store = &interrupted{Store: one.log.store, hook: func() error {
			if calls++; calls != step+1 {
				return nil
			}
			must(t, two.writeUpTo(1))
			return openShard(t, dir, other, second).writeUpTo(2)
		}}
		must(t, one.writeUpTo(1))
		reached = calls > step
		must(t, one.writeUpTo(3))
		must(t, openShard(t, dir, other, second).writeUpTo(3))
		if wantStored(t, dir, "0 1 2 0 1 2"); len(one.env.Report.Findings()) > 0 {
			t.Fatalf("step %d: %v", step, one.env.Report.Findings())
		}
	}
}

// At each step of a shard's commit in turn, its partition passes to a shard of another count.
func TestANewNumberOfShardsFencesAllOfTheOld(t *testing.T) {
	for step, reached := 0, true; reached; step++ {
		dir, calls := t.TempDir(), 0
		old, heir := openShard(t, dir, connectors.Shard{Index: 1, Count: 2}, first), connectors.Shard{Index: 2, Count: 3}
		old.log.store = &interrupted{Store: old.log.store, hook: func() error {
			if calls++; calls != step+1 {
				return nil
			}
			return openShard(t, dir, heir, first).writeUpTo(2)
		}}
		_ = old.writeUpTo(1)
		if reached = calls > step; reached {
			if _, err := old.Open(t.Context()); !connectors.IsSuperseded(err) {
				t.Fatalf("step %d: the old shard opened again: %v", step, err)
			}
		}
		must(t, openRun(t, dir).writeUpTo(3))
		wantStored(t, dir, "0 1 2")
		if left, _ := filepath.Glob(filepath.Join(dir, "_lifeboat/*/*/*")); len(left) != 1 {
			t.Fatalf("step %d leaves %v", step, left)
		}
	}
}

func TestManyShardsCommitAtOnce(t *testing.T) {
	const shards = 6
	dir := t.TempDir()
	var all sync.WaitGroup
	for i := range shards {
		r := openShard(t, dir, connectors.Shard{Index: i, Count: shards}, connectors.Partition{Topic: fmt.Sprint("t", i)})
		all.Go(func() {
			if err := r.writeUpTo(3); err != nil {
				t.Error(err)
			}
		})
	}
	all.Wait()
	wantStored(t, dir, strings.TrimSpace(strings.Repeat("0 1 2 ", shards)))
}

func TestShardsShareOneParquetSchema(t *testing.T) {
	dir, parquet := t.TempDir(), func(c *SinkConfig) { c.Format = parquetFormat }
	one := openShard(t, dir, connectors.Shard{Count: 2}, first, parquet)
	two := openShard(t, dir, connectors.Shard{Index: 1, Count: 2}, connectors.Partition{Topic: first.Topic, Index: 1}, parquet)
	must(t, one.write(`{"n":1.5,"a":"x","mixed":1,"list":[null]}`))
	must(t, two.write(`{"n":1,"b":true,"mixed":"x","list":["x"]}`))
	e, _, err := one.log.newest(t.Context())
	must(t, err)
	fields := e.Schemas[first.Topic].Fields
	if got := fmt.Sprint(fields, fields["list"].Item.Kind == columnar.String); got != "map[a:string b:boolean list:list mixed:json n:double] true" {
		t.Errorf("the schema is %s", got)
	}
}

func TestTheNewestEntryIsSeenWhileItIsBeingReplaced(t *testing.T) {
	dir := t.TempDir()
	writer, reader := openShard(t, dir, connectors.Shard{Count: 2}, first), openShard(t, dir, connectors.Shard{Index: 1, Count: 2}, second)
	done := make(chan error, 1)
	go func() { done <- writer.writeUpTo(20) }()
	for last := uint64(1); len(done) == 0; {
		number, err := reader.log.newestNumber(t.Context())
		if err != nil || number < last {
			t.Errorf("after entry %d the newest is %d, %v", last, number, err)
			break
		}
		last = number
	}
	must(t, <-done)
}
