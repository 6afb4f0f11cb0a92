package backup

import (
	"cmp"
	"maps"
	"slices"
	"time"

	"lifeboat/backup/catalog"
)

const (
	// silentRun is how long a run may go without a commit before prune takes it
	// for dead. Fencing one that is not only makes it start again.
	silentRun = 2 * time.Hour
	// unfinishedLife is how long data that no snapshot has ever held waits for a backup to go on from it.
	unfinishedLife = 7 * 24 * time.Hour
)

// A use is what the snapshots make of one chain.
type use struct {
	needed []catalog.Range // by those that stay
	// start and end are the highest in any snapshot. A later one cannot start lower.
	start, end int64
	seen       bool
}

// planPrune decides what goes once the given snapshots do. The sizes are of a
// listing from before the history was read.
func planPrune(h *catalog.History, snapshots []string, sizes map[string]int64, now time.Time) *catalog.Prune {
	p := &catalog.Prune{Snapshots: snapshots}
	fenced := map[int64]bool{}
	for _, name := range slices.Sorted(maps.Keys(h.Runs)) {
		if run := h.Runs[name]; !run.Ended && now.Sub(run.Seen) > silentRun {
			p.Fence, fenced[run.Epoch] = append(p.Fence, name), true
		}
	}
	uses, named := chainUses(h, snapshots), namedObjects(h)
	for _, id := range slices.Sorted(maps.Keys(h.Chains)) {
		chain := h.Chains[id]
		if cut := planCut(chain, h.Tip(chain.Key(), id), cmp.Or(uses[id], new(use)), now); cut.Whole || len(cut.Objects) > 0 {
			p.Cuts = append(p.Cuts, cut)
		}
	}
	for key := range sizes {
		if epoch, ours := epochOf(key); ours && !named[key] && (fenced[epoch] || !h.Live(epoch)) {
			p.Orphans = append(p.Orphans, key)
		}
	}
	slices.Sort(p.Orphans)
	return p
}

// chainUses follows each pipeline's changes, so that a part that stays the same over many snapshots is looked at once.
func chainUses(h *catalog.History, dropping []string) map[string]*use {
	dropped := map[string]bool{}
	for _, id := range dropping {
		dropped[id] = true
	}
	uses, changed := map[string]*use{}, map[string]catalog.Table[catalog.Part]{} // since the pipeline's last kept snapshot
	for _, s := range h.Snapshots {
		if changed[s.Pipeline] == nil {
			changed[s.Pipeline] = catalog.Table[catalog.Part]{}
		}
		for key, part := range s.Parts {
			if changed[s.Pipeline][key] = part; part != nil {
				u := cmp.Or(uses[part.Chain], &use{seen: true})
				u.start, u.end, uses[part.Chain] = max(u.start, part.Start), max(u.end, part.End), u
			}
		}
		if dropped[s.ID] {
			continue
		}
		for _, part := range changed[s.Pipeline] {
			if part != nil {
				uses[part.Chain].needed = append(uses[part.Chain].needed, part.Range())
			}
		}
		delete(changed, s.Pipeline)
	}
	for _, share := range h.Shares { // which a snapshot may yet be made of
		for _, part := range share.Parts {
			u := cmp.Or(uses[part.Chain], new(use))
			u.needed, uses[part.Chain] = append(u.needed, part.Range()), u
		}
	}
	return uses
}

// planCut decides what goes from one chain. Its tip is nil if it can no longer grow.
func planCut(chain *catalog.Chain, tip *catalog.Tip, u *use, now time.Time) catalog.Cut {
	cut := catalog.Cut{Stream: chain.Key(), Chain: chain.ID}
	unfinished := tip != nil && (!u.seen || tip.Next.Offset > u.end) && now.Sub(tip.Touched) < unfinishedLife
	cut.Whole = len(u.needed) == 0 && !unfinished
	needed := u.needed
	if tip != nil && !cut.Whole {
		needed = append(needed, catalog.Range{From: u.start, To: tip.DataEnd})
	}
	needed = slices.DeleteFunc(needed, func(r catalog.Range) bool { return r.From >= r.To })
	slices.SortFunc(needed, func(a, b catalog.Range) int { return cmp.Compare(a.From, b.From) })
	for i := range chain.Extents {
		e := &chain.Extents[i]
		for len(needed) > 0 && needed[0].To <= e.From() {
			needed = needed[1:]
		}
		if len(needed) == 0 || needed[0].From > e.Last {
			cut.Objects, cut.Floor = append(cut.Objects, e.Key), e.Last+1
		}
	}
	return cut
}
