package catalog

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"
	"github.com/klauspost/compress/gzip"
	"pgregory.net/rapid"

	"lifeboat/backup/object"
	"lifeboat/connectors"
	"lifeboat/internal/store"
)

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

// doubting reports each of its own creations as lost to another writer, as a retry after a lost reply does.
type doubting struct{ store.Store }

func (d doubting) Create(ctx context.Context, key string, data []byte) error {
	return errors.Join(d.Store.Create(ctx, key, data), store.ErrExists)
}

func TestRacingWritersEachCommitOnce(t *testing.T) {
	files := must(store.Open(t.Context(), t.TempDir(), ""))
	var wg sync.WaitGroup
	for writer, s := range []store.Store{files, files, doubting{files}} {
		wg.Go(func() {
			l := must(Load(t.Context(), s))
			for i := range 5 {
				must(0, l.Commit(t.Context(), func() (*Entry, error) {
					return &Entry{Snapshot: &Snapshot{ID: fmt.Sprint(i), Pipeline: fmt.Sprint(writer)}}, nil
				}))
			}
		})
	}
	wg.Wait()
	head, history := must(Load(t.Context(), files)), must(LoadHistory(t.Context(), files))
	if diff := cmp.Diff(head.Head, history.Head, cmpopts.EquateEmpty()); diff != "" || len(history.Snapshots) != 15 {
		t.Errorf("there are %d snapshots, and the head from a summary differs:\n%s", len(history.Snapshots), diff)
	}
}

func TestDroppingSnapshotsLeavesTheOthersAsTheyWere(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		h, want := new(History), map[string]Table[Commit]{}
		commits := rapid.MapOf(rapid.StringMatching("[a-d]"), rapid.Custom(func(t *rapid.T) *Commit { return &Commit{Offset: rapid.Int64Range(0, 2).Draw(t, "offset")} }))
		for i := range 8 {
			s := &Snapshot{ID: fmt.Sprint(i), Pipeline: rapid.StringMatching("[ab]").Draw(t, "pipeline"), Contents: Contents{Commits: commits.Draw(t, "commits")}}
			h.Add(s)
			want[s.ID] = s.Commits
		}
		dropped := rapid.SliceOf(rapid.StringMatching("[0-7]")).Draw(t, "dropped")
		h.apply(&Entry{Prune: &Prune{Snapshots: dropped}})
		for id := range want {
			if got := h.Whole(id); (got == nil) != slices.Contains(dropped, id) || got != nil && !cmp.Equal(got.Commits, want[id], cmpopts.EquateEmpty()) {
				t.Fatalf("snapshot %s is %+v, want %v", id, got, want[id])
			}
		}
	})
}

func TestFitTrimsWhatAnotherWriterAdded(t *testing.T) {
	at := func(offset int64, epoch int32) connectors.Position {
		return connectors.Position{Started: true, Offset: offset, LeaderEpoch: epoch}
	}
	extent := func(first, last int64) Extent {
		return Extent{Ref: object.Ref{Stats: object.Stats{First: first, Last: last}}}
	}
	h := new(Head)
	h.apply(&Entry{Advances: []Advance{{Origin: Origin{ID: "c"}, Next: at(25, 1)}}})
	a := Advance{Origin: Origin{ID: "c"}, Extents: []Extent{extent(10, 19), extent(20, 29), extent(30, 39)}, Next: at(40, 1)}
	if got := must(h.Fit(a, 10, false)); len(got.Extents) != 2 || got.Extents[0].From() != 25 || got.Extents[1].From() != 30 {
		t.Errorf("got %+v", got)
	}
	a.Next = at(40, 2)
	if _, err := h.Fit(a, 10, false); !errors.Is(err, ErrConflict) {
		t.Errorf("a reading under another leader gave %v", err)
	}
	a.Next = at(40, 1)
	for name, other := range map[string]Advance{
		"met a gap":            {Next: at(25, 1), Gaps: []Range{{12, 20}}},
		"read further":         {Next: at(50, 1)},
		"saw more than it has": {Next: at(25, 1), Behind: true},
	} {
		h, other.ID = new(Head), "c"
		h.apply(&Entry{Advances: []Advance{other}})
		for _, compacted := range []bool{false, true} {
			if _, err := h.Fit(a, 10, compacted); errors.Is(err, ErrConflict) != (compacted || other.Gaps != nil) {
				t.Errorf("after a writer that %s, compacted %v: %v", name, compacted, err)
			}
		}
	}
}

func TestANewerVersionIsRefusedAndNotTakenForDamage(t *testing.T) {
	_, err := decode("key", 1, must(encode(&Entry{Version: Version + 1, Seq: 1})))
	if errors.Is(err, ErrCorrupt) || !strings.Contains(fmt.Sprint(err), "newer Lifeboat") {
		t.Error(err)
	}
}

func FuzzEntry(f *testing.F) {
	f.Add(`{"seq":1,"run":{"name":"p"},"advances":[{"chain":"1.1","extents":[{"key":"k","last":9}]}],"snapshot":{"id":"s","parts":{"t/0":{"chain":"1.1","end":9},"t/1":null}}}`)
	f.Add(`{"seq":1,"run":{},"share":{"shards":2},"reset":{"chains":{"c":{"extents":[{"key":"k"}]}},"snapshots":[{"id":"s"}]},"prune":{"snapshots":["s"],"cuts":[{"chain":"c","objects":["k"]}]}}`)
	f.Fuzz(func(_ *testing.T, text string) {
		var out bytes.Buffer
		w := must(gzip.NewWriterLevel(&out, gzip.StatelessCompression))
		w.Comment = "00000000"
		must(w.Write([]byte(text)))
		must(0, w.Close())
		copy(out.Bytes(), header(out.Bytes()[headerSize:]))
		e, err := decode("key", 1, out.Bytes())
		if err != nil {
			return
		}
		l := &Log{full: true}
		l.apply(e)
		counter := Counter{History: &l.History}
		for _, whole := range l.Walk() {
			for _, part := range whole.Parts {
				counter.Count(part)
			}
		}
	})
}
