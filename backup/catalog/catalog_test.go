package catalog

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"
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
	if diff := cmp.Diff(head.Head, history.Head, cmpopts.EquateEmpty(), cmpopts.IgnoreUnexported(Snapshot{})); diff != "" || len(history.Snapshots) != 15 {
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

// lagging lists none of the newest entries.
type lagging struct{ store.Store }

func (l lagging) List(ctx context.Context, folder string, _ int) ([]store.Entry, error) {
	entries, err := l.Store.List(ctx, folder, 0)
	return entries[min(2, len(entries)):], err
}

func TestAListingThatLagsHidesNoEntry(t *testing.T) {
	s := lagging{must(store.Open(t.Context(), t.TempDir(), ""))}
	l := must(Load(t.Context(), s))
	for range 4 {
		must(0, l.Commit(t.Context(), func() (*Entry, error) { return new(Entry), nil }))
		if head, history := must(Load(t.Context(), s)), must(LoadHistory(t.Context(), s)); head.Seq != l.Seq || history.Seq != l.Seq {
			t.Errorf("after entry %d, readers got to %d and %d", l.Seq, head.Seq, history.Seq)
		}
	}
}

func TestALongAndRepetitiveHistoryComesBackAsItWas(t *testing.T) {
	h, chain := &History{Trash: map[string]time.Time{}}, &Chain{Origin: Origin{ID: "c"}, Holes: []Hole{{MaxTime: 1}}}
	for i := range int64(2*pieceSize + 1) {
		chain.Extents = append(chain.Extents, Extent{Ref: object.Ref{Size: 1, Stats: object.Stats{First: i, Last: i, Bytes: 100}}})
		h.Trash[fmt.Sprint(i)] = time.Unix(i, 0)
	}
	h.Chains = Table[Chain]{"c": chain, "empty": {Origin: Origin{ID: "empty"}}}
	first := Contents{Commits: Table[Commit]{"t/0/a": {Offset: 1, Metadata: strings.Repeat(",", 1<<20)}, "t/0/b": {}}}
	h.Add(&Snapshot{ID: "1", Contents: first})
	h.Add(&Snapshot{ID: "2"})
	got := must(decode("key", 1, must(encode(&Entry{Version: Version, Seq: 1, Reset: h})), withHistory)).Reset
	if !cmp.Equal(got.Chains, h.Chains) || !cmp.Equal(got.Trash, h.Trash) || !cmp.Equal(got.Whole("1").Commits, first.Commits) || len(got.Whole("2").Commits) > 0 {
		t.Error("the history differs")
	}
}

func TestDroppedSnapshotsLeaveNoTraceOfShortLivedGroups(t *testing.T) {
	h := new(History)
	for i := range 10 {
		h.Add(&Snapshot{ID: fmt.Sprint(i), Contents: Contents{Commits: Table[Commit]{fmt.Sprint("t/0/console-", i): {}}}})
		h.apply(&Entry{Prune: &Prune{Snapshots: []string{fmt.Sprint(i - 1)}}})
	}
	if len(h.Snapshots) != 1 || len(h.Snapshots[0].commits) != 1 {
		t.Errorf("the last snapshot is %+v", h.Snapshots[0])
	}
}
