package state

import (
	"strings"
	"testing"

	"pgregory.net/rapid"

	"lifeboat/internal/batch"
)

// record returns a batch that sets one run record. Producer -1 writes outside any transaction.
func record(producer int64, name, id string) batch.Batch {
	var c Changes
	if id == "" {
		Delete(&c, RunKey(name))
	} else {
		Set(&c, RunKey(name), Run{ID: id})
	}
	b := c.Batches()[0]
	if producer >= 0 {
		b.SetProducer(producer, 0, 0)
		b.SetAttributes(b.Attributes() | batch.Transactional)
	}
	return b
}

func TestStoreShowsTheLatestCommittedRecords(t *testing.T) {
	type write struct {
		name, id  string
		producer  int64
		committed bool
	}
	rapid.Check(t, func(t *rapid.T) {
		s, open := New(nil), map[int64][]*write{}
		var log []*write
		for offset := range rapid.Int64Range(0, 60).Draw(t, "batches") {
			producer := rapid.Int64Range(-1, 2).Draw(t, "producer")
			var b batch.Batch
			if producer >= 0 && rapid.IntRange(0, 2).Draw(t, "ends") == 0 {
				commit := rapid.Bool().Draw(t, "commit")
				for _, w := range open[producer] {
					w.committed = commit
				}
				b, open[producer] = batch.NewMarker(producer, 0, commit, 0, 0), nil
			} else {
				w := &write{rapid.SampledFrom([]string{"a", "b/c", "%d"}).Draw(t, "name"), rapid.StringMatching("[a-z]{0,2}").Draw(t, "id"), producer, producer < 0}
				b, log, open[producer] = record(producer, w.name, w.id), append(log, w), append(open[producer], w)
			}
			b.SetBaseOffset(offset)
			if err := s.consume(b); err != nil {
				t.Fatal(err)
			}
			if want := producer < 0 || b.Has(batch.Control); s.Decided(offset) != want || s.Awaits(producer) == want {
				t.Fatalf("offset %d is not decided: %v", offset, want)
			}
		}
		want := map[string]string{}
		for _, w := range log {
			if w.committed {
				want[w.name] = w.id
			}
		}
		runs, err := s.Runs()
		for name, id := range want {
			if _, ok := runs[name]; err != nil || runs[name].ID != id || ok != (id != "") {
				t.Fatalf("%s is %+v, %v; want %q", name, runs[name], err, id)
			}
			delete(runs, name)
		}
		if len(runs) > 0 {
			t.Fatalf("uncommitted records show: %v", runs)
		}
	})
}

func TestUnknownKeysAreRefused(t *testing.T) {
	for key, want := range map[string]string{"v2/topic/orders": "format version 2, from a newer Lifeboat", "orders": "not Lifeboat's"} {
		var w batch.Builder
		w.Add(&batch.Record{Key: []byte(key), Value: []byte("{}")})
		if err := New(nil).consume(w.Batch()); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v", key, err)
		}
	}
}
