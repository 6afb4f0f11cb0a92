package state

import (
	"fmt"
	"log/slog"
	"runtime"
	"testing"

	"lifeboat/broker"
	"lifeboat/connectors"
	"lifeboat/internal/batch"
	"lifeboat/internal/kafkaclient"
	"lifeboat/mirror/offsetmap"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func startCluster(t *testing.T) *kafkaclient.Client {
	b, err := broker.Start(broker.Config{Data: t.TempDir(), Listen: "127.0.0.1:0", Fsync: new(false), Logger: slog.New(slog.DiscardHandler)})
	must(t, err)
	t.Cleanup(func() { must(t, b.Close()) })
	client, err := kafkaclient.New(kafkaclient.Config{Brokers: []string{b.Addr()}})
	must(t, err)
	t.Cleanup(client.Close)
	_, err = client.Admin.CreateTopic(t.Context(), 1, 1, nil, connectors.StateTopic)
	must(t, err)
	return client
}

func liveHeap() int64 {
	var stats runtime.MemStats
	runtime.GC()
	runtime.GC() // which empties the pools
	runtime.ReadMemStats(&stats)
	return int64(stats.HeapAlloc)
}

// A month of one-record transactions, each second in each of four partitions, is more than the cache holds.
func TestMapsStayInTheTopic(t *testing.T) {
	const partitions, records, perChunk = 4, 30 * 24 * 3600, 64
	ctx, client := t.Context(), startCluster(t)
	var head offsetmap.Map
	var changes Changes
	runs := make([]offsetmap.Run, perChunk)
	for n := int64(0); n < records; n += perChunk {
		for i := range int64(perChunk) {
			runs[i] = offsetmap.Run{Source: 2 * (n + i), Target: 3 * (n + i), Length: 1}
		}
		must(t, head.Append(runs, func(number int64, chunk []byte) {
			for index := range int32(partitions) {
				changes.SetChunk("orders", index, number, chunk)
			}
		}))
	}
	writer := New(client)
	defer writer.Close()
	must(t, writer.Put(ctx, &changes))
	changes = Changes{}

	s := NewWithMaps(client)
	defer s.Close()
	must(t, s.Refresh(ctx))
	for source := int64(1); source < 2*records-1; source += 300_007 {
		target, err := s.Translate(ctx, "orders", new(Topic), int32(source%partitions), &Partition{Map: head}, source)
		if want := (source + 1) / 2 * 3; err != nil || target != want {
			t.Fatalf("offset %d became %d, %v; want %d", source, target, err, want)
		}
	}
	var visited int64
	must(t, s.EachChunk(ctx, func(connectors.Partition, int64, []byte) error { visited++; return nil }))
	if visited != partitions*head.Next {
		t.Errorf("visited %d chunks of %d", visited, partitions*head.Next)
	}

	whole := liveHeap()
	s.maps.fresh, s.maps.stale = nil, nil
	cache := whole - liveHeap()
	s.maps.pages = nil
	index := whole - cache - liveHeap()
	t.Logf("%d kB a partition, beside a cache of %d kB", index/partitions/1000, cache/1000)
	if index > partitions*records/2 || cache > cachedBytes*11/10 || len(s.entries) > 0 {
		t.Errorf("the store holds %d bytes of places, %d of chunks and %d other kinds", index, cache, len(s.entries))
	}
}

func TestRemovedRecordsLeaveNothingBehind(t *testing.T) {
	s, orders := NewWithMaps(nil), connectors.Partition{Topic: "orders"}
	var changes Changes
	for i := range int64(100) {
		changes.SetChunk(orders.Topic, orders.Index, i, []byte{1, 1, 1})
		Set(&changes, CommitKey(orders, fmt.Sprint(i)), Commit{})
	}
	must(t, s.consume(changes.Batches()[0]))
	if strays := s.Strays(orders, &offsetmap.Map{First: 10, Next: 70}); len(strays) != 40 {
		t.Fatalf("the strays are %v", strays)
	}
	for i := range changes.entries {
		changes.entries[i].value = nil
	}
	removals := changes.Batches()[0]
	removals.SetBaseOffset(s.position())
	must(t, s.consume(removals))
	if n := len(s.maps.pages[orders]) + len(s.entries["commit"]); n > 0 {
		t.Fatalf("%d pages and entries are left", n)
	}
}

// FuzzRecord reads one record of any key and value in every way that a store is read.
func FuzzRecord(f *testing.F) {
	f.Add("v1/map/t/0/0", []byte{1, 2, 3})
	f.Add("v1/map/t/0/9223372036854775807", []byte{0x80})
	f.Add("v1/partition/t/0", []byte(`{"map":{"first":-5,"next":9223372036854775807,"tail":"AQID"}}`))
	f.Add("v1/commit/t/0/a%2Fb", []byte(`{"serial":1}`))
	f.Add("v1/topic/t", []byte(`{"floor":[1],"original":true}`))
	f.Add("v1/position/p/t/0", []byte(`[]`))
	f.Fuzz(func(t *testing.T, key string, value []byte) {
		var w batch.Builder
		w.Add(&batch.Record{Key: []byte(key), Value: value})
		s := NewWithMaps(nil)
		if s.consume(w.Batch()) != nil {
			return
		}
		if _, _, isChunk := parseChunkKey(key); s.position() != 1 || kindOf(key) != chunkKind && string(s.value(key)) != string(value) || isChunk && len(s.entries) > 0 {
			t.Fatalf("the record is kept as %v", s.entries)
		}
		// Errors are right here; panics and hangs are not.
		topics, _ := s.Topics()
		_, _ = s.Positions("p")
		_ = s.Commits(func(string, connectors.Partition, Commit) {})
		p, _ := s.Partition("t", new(topics["t"]), 0)
		if kindOf(key) == chunkKind {
			p.Map.Next = 1
		}
		_, _ = s.Translate(t.Context(), "t", new(topics["t"]), 0, &p, 2)
		_, _ = p.Map.FirstNeeded(2, s.Chunks(t.Context(), connectors.Partition{Topic: "t"}))
	})
}
