package catalog

import (
	"errors"
	"fmt"
	"slices"
	"time"

	"lifeboat/connectors"
)

// ErrConflict means that another writer changed a chain in a way that a commit
// cannot be fitted to. Reading again from the catalog's positions resolves it.
var ErrConflict = errors.New("another backup or a prune changed the repository")

// A Head is the present state of a repository.
type Head struct {
	// Seq is the last entry applied.
	Seq int64 `json:"seq"`
	// Base is the entry that history starts at after a rebuild, or 0.
	Base int64 `json:"base,omitempty"`
	// Tips holds each stream's newest chain, the only one that can grow.
	Tips Table[Tip] `json:"tips,omitempty"`
	// Latest holds each pipeline's last snapshot, whole.
	Latest Table[Snapshot] `json:"latest,omitempty"`
	Runs   Table[Run]      `json:"runs,omitempty"`
	// Shares holds the last share of each shard, whole, by the name of its run.
	Shares Table[Share] `json:"shares,omitempty"`
}

// A Tip is what it takes to continue a chain.
type Tip struct {
	Origin
	Next connectors.Position `json:"next"`
	// DataEnd is the offset after the chain's last object.
	DataEnd int64   `json:"data_end,omitempty"`
	Gaps    []Range `json:"gaps,omitempty"`
	// Full is set once the chain has reached the end of its partition.
	Full bool `json:"full,omitempty"`
	// Behind is that of the advance that reached Next.
	Behind bool `json:"behind,omitempty"`
	// Bytes is the length of the batches added so far, and FirstBytes that of those added until it was full.
	Bytes      int64 `json:"bytes,omitempty"`
	FirstBytes int64 `json:"first_bytes,omitempty"`
	// Floor is the offset below which objects may have been pruned.
	Floor int64 `json:"floor,omitempty"`
	// DamagedBelow is the offset below which objects were found damaged.
	DamagedBelow int64     `json:"damaged_below,omitempty"`
	Touched      time.Time `json:"touched"`
}

// maxGaps bounds how many gaps a tip and its snapshots carry along.
const maxGaps = 100

// AddGaps returns the latest of old and added, in a slice of its own.
func AddGaps(old, added []Range) []Range {
	all := slices.Concat(old, added)
	return all[max(0, len(all)-maxGaps):]
}

// Tip returns the chain's tip, or nil if it is not its stream's newest.
func (h *Head) Tip(stream, chain string) *Tip {
	if tip := h.Tips[stream]; tip != nil && tip.ID == chain {
		return tip
	}
	return nil
}

func (h *Head) apply(e *Entry) {
	h.Seq = e.Seq
	if e.Run != nil {
		h.Runs.then(Table[Run]{e.Run.Name: e.Run})
	}
	for i := range e.Advances {
		h.advance(&e.Advances[i], e.Time)
	}
	if e.Share != nil {
		h.share(e.Run.Name, e.Share)
	}
	if e.Snapshot != nil {
		h.record(e.Snapshot)
		h.spendShares(e.Snapshot.Pipeline, e.Share != nil)
	}
	for _, d := range e.Damage {
		if tip := h.Tip(d.Stream, d.Chain); tip != nil {
			tip.DamagedBelow = max(tip.DamagedBelow, d.Below)
		}
	}
	if e.Prune != nil {
		h.prune(e.Prune)
	}
}

func (h *Head) advance(a *Advance, now time.Time) {
	stream := a.Key()
	tip := h.Tip(stream, a.ID)
	if tip == nil {
		tip = &Tip{Origin: a.Origin}
		h.Tips.then(Table[Tip]{stream: tip})
	}
	for i := range a.Extents {
		tip.Bytes += a.Extents[i].Bytes
		tip.DataEnd = a.Extents[i].Last + 1
	}
	if !tip.Full {
		tip.Full, tip.FirstBytes = a.Full, tip.Bytes
	}
	tip.Next, tip.Behind, tip.Gaps, tip.Touched = a.Next, a.Behind, AddGaps(tip.Gaps, a.Gaps), now
}

func (h *Head) record(changes *Snapshot) {
	whole := *changes
	whole.Contents = Contents{}
	if previous := h.Latest[changes.Pipeline]; previous != nil {
		whole.Contents = previous.Contents
	}
	whole.Apply(&changes.Contents)
	h.Latest.then(Table[Snapshot]{whole.Pipeline: &whole})
}

func (h *Head) prune(p *Prune) {
	for pipeline, s := range h.Latest {
		if slices.Contains(p.Snapshots, s.ID) { // which happens only along with all before it
			delete(h.Latest, pipeline)
			h.spendShares(pipeline, false)
		}
	}
	for _, c := range p.Cuts {
		if tip := h.Tip(c.Stream, c.Chain); tip != nil && c.Whole {
			delete(h.Tips, c.Stream)
		} else if tip != nil {
			tip.Floor = max(tip.Floor, c.Floor)
		}
	}
	for _, name := range p.Fence {
		if run := h.Runs[name]; run != nil {
			run.Ended = true
		}
	}
}

// Fit trims an advance of an existing chain, by a writer who last left it at
// from, so that it adds only what no other writer has added since. It refuses
// where the other's reading may lack records that this one had.
func (h *Head) Fit(a Advance, from int64, compacted bool) (Advance, error) {
	tip := h.Tip(a.Key(), a.ID)
	switch {
	case tip == nil || tip.Next.Offset < from:
		return a, fmt.Errorf("%s: %w", a.Partition, ErrConflict)
	case tip.Next.Offset == from:
		return a, nil
	case tip.Next.LeaderEpoch != a.Next.LeaderEpoch:
		// Only under one leader are two readings of a log sure to agree.
		return a, fmt.Errorf("%s: %w", a.Partition, ErrConflict)
	case slices.ContainsFunc(tip.Gaps, Range{from, a.Next.Offset}.Overlaps):
		return a, fmt.Errorf("%s: %w", a.Partition, ErrConflict)
	case compacted && (tip.Behind || tip.Next.Offset > a.Next.Offset):
		// Records that this writer has not reached may have replaced some that it read.
		return a, fmt.Errorf("%s: %w", a.Partition, ErrConflict)
	}
	fitted, held := Advance{Origin: a.Origin, Next: a.Next, Full: a.Full, Behind: a.Behind}, tip.Next.Offset
	if held > a.Next.Offset {
		fitted.Next, fitted.Behind = tip.Next, tip.Behind
	}
	for _, e := range a.Extents {
		if e.First < held {
			e.Skip = held
		}
		if e.Last >= held {
			fitted.Extents = append(fitted.Extents, e)
		}
	}
	for _, gap := range a.Gaps {
		if gap.To > held {
			fitted.Gaps = append(fitted.Gaps, Range{max(gap.From, held), gap.To})
		}
	}
	return fitted, nil
}

// Resume returns where reading a tip's stream goes on. An idle partition has no
// advances, so when it was last read to its end comes from the snapshots.
func (h *Head) Resume(tip *Tip) connectors.Position {
	next, key := tip.Next, PartKey(tip.Partition)
	for _, s := range h.Latest {
		if p := s.Parts[key]; p != nil && p.Chain == tip.ID && !p.Behind && s.Time.After(next.CaughtUp) {
			next.CaughtUp = s.Time
		}
	}
	return next
}

// Live reports whether the run of an epoch may still commit.
func (h *Head) Live(epoch int64) bool {
	for _, run := range h.Runs {
		if run.Epoch == epoch {
			return !run.Ended
		}
	}
	return epoch > h.Seq
}
