package catalog

import (
	"maps"
	"time"
)

// A Share is one shard's side of its pipeline's next snapshot: its own parts
// and their commits, and the ids of the topics. In an [Entry] its contents are
// the difference from the shard's previous share.
type Share struct {
	Snapshot
	Shard  int `json:"shard"`
	Shards int `json:"shards"`
	// Used is set once a snapshot has been made of the share.
	Used bool `json:"used,omitempty"`
}

// SharesOf returns a pipeline's shares by shard, if it was last cut into so many. Absent ones are nil.
func (h *Head) SharesOf(pipeline string, shards int) []*Share {
	shares := make([]*Share, shards)
	for _, s := range h.Shares {
		if s.Pipeline == pipeline && s.Shards == shards {
			shares[s.Shard] = s
		}
	}
	return shares
}

func (h *Head) share(run string, changes *Share) {
	maps.DeleteFunc(h.Shares, func(_ string, s *Share) bool { return s.Pipeline == changes.Pipeline && s.Shards != changes.Shards })
	whole := *changes
	whole.Contents = Contents{}
	if previous := h.Shares[run]; previous != nil {
		whole.Contents = previous.Contents
	}
	whole.Apply(&changes.Contents)
	h.Shares.then(Table[Share]{run: &whole})
}

// spendShares follows a snapshot of the pipeline. One that no shard made leaves them nothing to go on from.
func (h *Head) spendShares(pipeline string, sharded bool) {
	for run, s := range h.Shares {
		if s.Pipeline == pipeline && sharded {
			s.Used = true
		} else if s.Pipeline == pipeline {
			delete(h.Shares, run)
		}
	}
}

// Complete reports whether shares add up to a new snapshot after last, which
// may be nil, and returns the oldest time and cut among them.
func Complete(shares []*Share, last *Snapshot) (due bool, oldest, cut time.Time) {
	due, oldest, cut = true, shares[0].Time, shares[0].Cut
	for _, s := range shares {
		due = due && !s.Used
		if s.Time.Before(oldest) {
			oldest = s.Time
		}
		if s.Cut.Before(cut) {
			cut = s.Cut
		}
	}
	if !cut.IsZero() {
		due = last == nil || cut.After(last.Cut)
	}
	return due, oldest, cut
}
