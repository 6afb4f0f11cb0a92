package backup

import (
	"fmt"
	"maps"
	"slices"
	"testing"
	"time"

	"pgregory.net/rapid"

	"lifeboat/backup/catalog"
	"lifeboat/connectors"
	"lifeboat/internal/batch"
)

// A moment is what the source held when a backup read it.
type moment struct {
	records   contents
	compacted map[string]bool
	commits   map[connectors.Partition]int64
}

// A world is a cluster, its repository, and what each snapshot has to give back.
type world struct {
	cluster *cluster
	bucket  *fakeBucket
	moments map[string]moment
	// pending is a backup that has read the cluster and not yet committed.
	pending   *job
	inventory *connectors.Inventory
	read      moment
}

func (w *world) now() moment {
	m := moment{w.cluster.contents(), map[string]bool{}, maps.Clone(w.cluster.commits)}
	for name, t := range w.cluster.topics {
		m.compacted[name] = t.compacted
	}
	return m
}

func (w *world) anyLog(t *rapid.T) (connectors.Partition, *partitionLog) {
	if len(w.cluster.topics) == 0 {
		t.Skip("there is no topic")
	}
	name := rapid.SampledFrom(slices.Sorted(maps.Keys(w.cluster.topics))).Draw(t, "topic")
	index := rapid.IntRange(0, len(w.cluster.topics[name].logs)-1).Draw(t, "partition")
	return connectors.Partition{Topic: name, Index: int32(index)}, w.cluster.topics[name].logs[index]
}

func (w *world) produce(t *rapid.T) {
	_, l := w.anyLog(t)
	for range rapid.IntRange(1, 30).Draw(t, "records") {
		w.cluster.written++
		value := fmt.Sprint("v", w.cluster.written)
		if w.cluster.written%5 == 0 {
			value = ""
		}
		l.add(int64(w.cluster.written*37%100), fmt.Sprint("k", w.cluster.written*7%11), value)
	}
}

func (w *world) job(t *rapid.T) *job {
	w.cluster.codec = batch.Codec(rapid.SampledFrom([]int{0, 2, 4}).Draw(t, "codec"))
	j := newJob(t, w.bucket.url, rapid.SampledFrom([]string{"a", "b"}).Draw(t, "pipeline"), func(s *sink) {
		s.config.Compression = rapid.SampledFrom([]string{"gzip", "zstd", "none"}).Draw(t, "compression")
		s.config.Recompress = s.config.Compression != "none" && rapid.Bool().Draw(t, "recompress")
	})
	j.flushEvery = rapid.IntRange(0, 3).Draw(t, "flushEvery")
	return j
}

// learn ties the snapshots that have appeared, even unbeknown to their writers, to a moment.
func (w *world) learn(t *rapid.T, m moment) {
	w.bucket.setFault(nil)
	log, err := catalog.LoadHistory(t.Context(), w.bucket)
	check(t, err)
	for _, s := range log.Snapshots {
		if _, known := w.moments[s.ID]; !known {
			w.moments[s.ID] = m
		}
	}
}

func (w *world) mayCrash(t *rapid.T) {
	if rapid.Bool().Draw(t, "crash") {
		w.bucket.dieAfter(rapid.IntRange(0, 25).Draw(t, "requests"), rapid.Bool().Draw(t, "lastActs"))
	}
}

func (w *world) survives(t *rapid.T, err error) {
	if err != nil && (w.bucket.fault == nil || !connectors.IsRetriable(classify(err))) {
		t.Fatal(err)
	}
}

func (w *world) actions() map[string]func(*rapid.T) {
	names := rapid.SampledFrom([]string{"orders", "users"})
	return map[string]func(*rapid.T){
		"produce": w.produce, "produce more": w.produce,
		"create": func(t *rapid.T) {
			w.cluster.create(names.Draw(t, "name"), rapid.IntRange(1, 2).Draw(t, "partitions"), rapid.Bool().Draw(t, "compacted"))
		},
		"delete": func(t *rapid.T) {
			name := names.Draw(t, "name")
			delete(w.cluster.create(name, 0, false).topics, name)
		},
		"clean": func(t *rapid.T) {
			if p, l := w.anyLog(t); w.cluster.topics[p.Topic].compacted && rapid.Bool().Draw(t, "compact") {
				l.compact()
			} else {
				l.deleteBefore(rapid.Int64Range(l.start, l.end).Draw(t, "before"))
			}
		},
		"commit": func(t *rapid.T) {
			p, l := w.anyLog(t)
			w.cluster.commits[p] = rapid.Int64Range(0, l.end).Draw(t, "offset")
		},
		"back up": func(t *rapid.T) {
			j := w.job(t)
			w.mayCrash(t)
			_, err := j.try(w.cluster)
			w.survives(t, err)
			w.learn(t, w.now())
		},
		"overlap": func(t *rapid.T) {
			if w.pending == nil {
				w.pending, w.read = w.job(t).open(), w.now()
				var err error
				w.inventory, err = w.pending.copy(w.cluster)
				check(t, err)
				return
			}
			if _, err := w.pending.finish(w.inventory); err != nil && !connectors.IsRetriable(err) && !connectors.IsSuperseded(err) {
				t.Fatal(err)
			}
			w.pending = nil
			w.learn(t, w.read)
		},
		"prune": func(t *rapid.T) {
			if len(w.moments) == 0 || len(snapshots(t, w.bucket.url)) == 0 {
				t.Skip("there is no snapshot")
			}
			repo, s := open(t, w.bucket.url), rapid.SampledFrom(snapshots(t, w.bucket.url)).Draw(t, "snapshot")
			w.mayCrash(t)
			_, err := repo.Prune(t.Context(), PruneOptions{Pipeline: s.Pipeline, Keep: Keep{Last: rapid.IntRange(0, 2).Draw(t, "last")}})
			w.survives(t, err)
			w.bucket.setFault(nil)
		},
		"drop any": func(t *rapid.T) { // as keep rules do over months
			log, err := catalog.LoadHistory(t.Context(), w.bucket)
			if check(t, err); len(log.Snapshots) == 0 {
				t.Skip("there is no snapshot")
			}
			if s := rapid.SampledFrom(log.Snapshots).Draw(t, "snapshot"); log.Latest[s.Pipeline].ID != s.ID {
				plan := planPrune(&log.History, []string{s.ID}, nil, time.Now())
				check(t, log.Commit(t.Context(), func() (*catalog.Entry, error) { return &catalog.Entry{Prune: plan}, nil }))
				prune(t, w.bucket.url, PruneOptions{})
			}
		},
	}
}

// state is what a reader of a compacted partition ends up with.
func state(records []record) map[string]string {
	values := map[string]string{}
	for _, r := range records {
		if values[r.key] = r.value; r.value == "" {
			delete(values, r.key)
		}
	}
	return values
}

func (w *world) checkSnapshot(t *rapid.T, id string) {
	m, got := w.moments[id], restore(t, w.bucket.url, Selection{Snapshot: id})
	want := maps.Clone(m.records)
	for _, topic := range got.inventory.Topics {
		for i, span := range topic.Partitions {
			p := connectors.Partition{Topic: topic.Name, Index: int32(i)}
			if m.compacted[p.Topic] { // a backup may still have values that were replaced
				if !maps.Equal(state(got.records[p]), state(want[p])) {
					t.Fatalf("%s of %s holds %v, want %v", p, id, got.records[p], want[p])
				}
				got.records[p] = slices.DeleteFunc(got.records[p], func(r record) bool { return !slices.Contains(want[p], r) })
			}
			if offset, ok := m.commits[p]; ok && got.inventory.Groups[0].Commits[p].Offset != max(offset, span.Start) {
				t.Fatalf("%s of %s: the group is at %v, want %d", p, id, got.inventory.Groups[0].Commits[p], offset)
			}
		}
	}
	got.holds(t, want)
}

func TestEverySnapshotRestoresWhatTheSourceHeld(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		w := &world{cluster: newCluster().create("orders", 2, false).create("users", 1, true), bucket: newBucket(t), moments: map[string]moment{}}
		t.Repeat(w.actions())
		newJob(t, w.bucket.url, "a").backUp(w.cluster)
		w.learn(t, w.now())
		prune(t, w.bucket.url, PruneOptions{})
		for _, s := range snapshots(t, w.bucket.url) {
			if s.Topics > 0 || len(w.moments[s.ID].records) > 0 {
				w.checkSnapshot(t, s.ID)
			}
		}
		if v := verify(t, w.bucket.url); len(v.Faults) > 0 {
			t.Fatal(v.Faults)
		}
	})
}

func TestAWindowSelectsByEachRecordsOwnTime(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		w := &world{cluster: newCluster().create("orders", 1, false), bucket: newBucket(t)}
		var last string
		for range 3 {
			w.produce(t)
			last = w.job(t).backUp(w.cluster)
		}
		since := rapid.Int64Range(1, 100).Draw(t, "since")
		until := rapid.Int64Range(since, 100).Draw(t, "until")
		first := rapid.Int64Range(0, 40).Draw(t, "first")
		sel := Selection{Snapshot: last, Since: time.UnixMilli(since), Until: time.UnixMilli(until), Offsets: fmt.Sprintf("%d-%d", first, first+30)}
		want := slices.DeleteFunc(w.cluster.contents()[orders0], func(r record) bool {
			return r.time < since || r.time > until || r.offset < first || r.offset > first+30
		})
		restore(t, w.bucket.url, sel).holds(t, contents{orders0: want})

		view, err := open(t, w.bucket.url).View(t.Context(), Selection{Snapshot: last})
		check(t, err)
		all := w.cluster.contents()[orders0]
		offset, _, err := view.OffsetAt(t.Context(), orders0, since)
		if want := slices.IndexFunc(all, func(r record) bool { return r.time >= since }); err != nil || offset != int64(want) {
			t.Fatalf("the offset at %d is %d (%v), want %d", since, offset, err, want)
		}
	})
}
