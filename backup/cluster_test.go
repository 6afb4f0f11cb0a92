package backup

import (
	"context"
	"crypto/rand"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"lifeboat/connectors"
	"lifeboat/internal/batch"
)

// tester is what both testing and rapid provide.
type tester interface {
	Helper()
	Fatalf(format string, args ...any)
	Context() context.Context
	Cleanup(func())
}

func check(t tester, err error) {
	t.Helper()
	if err != nil {
		t.Fatalf("%v", err)
	}
}

func mentions(t tester, got any, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if !strings.Contains(fmt.Sprint(got), part) {
			t.Fatalf("%q is not in: %v", part, got)
		}
	}
}

// A record's value is empty if it is a tombstone.
type record struct {
	offset, time int64
	key, value   string
}

// A cluster stands for Kafka and the kafka source.
type cluster struct {
	topics  map[string]*topic
	commits map[connectors.Partition]int64 // of the group "readers"
	acls    []connectors.ACL
	codec   batch.Codec
	written int
}

type topic struct {
	id        connectors.TopicID
	compacted bool
	logs      []*partitionLog
}

type partitionLog struct {
	start, end int64
	records    []record
	// cleaned is the offset after the last tombstone that compaction removed.
	cleaned int64
}

func newCluster() *cluster {
	return &cluster{topics: map[string]*topic{}, commits: map[connectors.Partition]int64{}}
}

func (c *cluster) create(name string, partitions int, compacted bool) *cluster {
	t := &topic{compacted: compacted}
	copy(t.id[:], rand.Text())
	for range partitions {
		t.logs = append(t.logs, new(partitionLog))
	}
	c.topics[name] = t
	maps.DeleteFunc(c.commits, func(p connectors.Partition, _ int64) bool { return p.Topic == name })
	return c
}

func (l *partitionLog) add(time int64, key, value string) {
	l.records = append(l.records, record{l.end, time, key, value})
	l.end++
}

// fill adds n records of about size bytes to each partition, a millisecond apart.
func (c *cluster) fill(name string, n, size int) *cluster {
	for _, l := range c.topics[name].logs {
		for range n {
			c.written++
			l.add(1000+l.end, fmt.Sprint("key", c.written), fmt.Sprint(c.written, rand.Text(), strings.Repeat(".", size)))
		}
	}
	return c
}

func (l *partitionLog) deleteBefore(offset int64) {
	l.start = max(l.start, offset)
	l.records = slices.DeleteFunc(slices.Clone(l.records), func(r record) bool { return r.offset < offset })
}

func (l *partitionLog) compact() {
	last := map[string]int64{}
	for _, r := range l.records {
		last[r.key] = r.offset
	}
	l.records = slices.DeleteFunc(slices.Clone(l.records), func(r record) bool {
		if r.value == "" {
			l.cleaned = max(l.cleaned, r.offset+1)
		}
		return r.value == "" || last[r.key] != r.offset
	})
}

type contents = map[connectors.Partition][]record

func (c *cluster) contents() contents {
	all := contents{}
	for name, t := range c.topics {
		for i, l := range t.logs {
			all[connectors.Partition{Topic: name, Index: int32(i)}] = slices.Clone(l.records)
		}
	}
	return all
}

func (c *cluster) inventory() *connectors.Inventory {
	inv := &connectors.Inventory{ClusterID: "cluster", Time: time.Now(), ACLs: c.acls}
	for _, name := range slices.Sorted(maps.Keys(c.topics)) {
		t := connectors.Topic{Name: name, ID: c.topics[name].id, ReplicationFactor: 3, Inherited: map[string]string{"cleanup.policy": "delete"}}
		if c.topics[name].compacted {
			t.Overrides = map[string]string{"cleanup.policy": "compact"}
		}
		for _, l := range c.topics[name].logs {
			t.Partitions = append(t.Partitions, connectors.Span{Start: l.start, End: l.end, HighWatermark: l.end})
		}
		inv.Topics = append(inv.Topics, t)
	}
	group := connectors.Group{Name: "readers", Commits: map[connectors.Partition]connectors.Commit{}}
	for p, offset := range c.commits {
		group.Commits[p] = connectors.Commit{Offset: offset}
	}
	inv.Groups = append(inv.Groups, group)
	return inv
}

// chunks returns what the kafka source would write for a partition.
func (c *cluster) chunks(p connectors.Partition, from connectors.Position) (chunks []*connectors.Chunk) {
	t := c.topics[p.Topic]
	l := t.logs[p.Index]
	next := connectors.Position{Started: true, Offset: l.start, TopicID: t.id}
	chunk := &connectors.Chunk{Partition: p}
	jump := func(kind connectors.BreakKind) {
		chunk.Break = &connectors.Break{Kind: kind, From: from.Offset, To: l.start}
	}
	switch {
	case !from.Started:
	case from.TopicID != t.id:
		jump(connectors.Recreated)
	case from.Offset > l.end:
		jump(connectors.Truncated)
	case from.Offset < l.cleaned:
		jump(connectors.MissedTombstones)
	case from.Offset < l.start:
		jump(connectors.Gap)
	case from.Offset == l.end:
		return nil
	default:
		next.Offset = from.Offset
	}
	var builder batch.Builder
	batches := 0
	for _, r := range l.records {
		if r.offset < next.Offset {
			continue
		}
		encoded := batch.Record{Offset: r.offset, Timestamp: r.time, Key: []byte(r.key)}
		if r.value != "" {
			encoded.Value = []byte(r.value)
		}
		if builder.Add(&encoded); builder.Count() < 5 {
			continue
		}
		chunk.Data = builder.Finish(chunk.Data, c.codec)
		if batches++; batches%3 == 0 {
			chunk.Next, chunk.Next.Offset = next, r.offset+1
			chunks, chunk = append(chunks, chunk), &connectors.Chunk{Partition: p}
		}
	}
	chunk.Data, chunk.Next = builder.Finish(chunk.Data, c.codec), next
	chunk.Next.Offset = l.end
	return append(chunks, chunk)
}
