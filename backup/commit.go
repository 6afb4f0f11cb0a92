package backup

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"time"

	"lifeboat/backup/catalog"
	"lifeboat/connectors"
)

// A commitKind says how much a flush commits.
type commitKind int

const (
	dataOnly commitKind = iota
	withSnapshot
	farewell // with a snapshot that no other shard is waited for
	final    // with a snapshot, and ending the run
)

// flush stores what was written and commits it. Neither write nor prepare overlaps it.
func (r *run) flush(ctx context.Context, kind commitKind) error {
	if err := r.packer.drain(ctx, r.all()); err != nil {
		return err
	}
	if err := r.repo.store.Sync(ctx); err != nil {
		return err
	}
	if r.inventory == nil {
		return nil
	}
	if r.before != nil {
		earlier := maps.Clone(r.partitions)
		for _, p := range slices.Backward(r.replaced) {
			earlier[p.origin.Partition] = p
		}
		if err := r.commit(ctx, earlier, r.before, r.farewellKind()); err != nil {
			return err
		}
		r.before, r.replaced, r.earlier = nil, nil, nil
	}
	// A busy partition is briefly behind every new inventory, which need not mark the snapshot.
	if kind == withSnapshot && r.earlier != nil && len(r.earlier.Topics) == len(r.inventory.Topics) && !r.reached(r.inventory) && r.reached(r.earlier) {
		return r.commit(ctx, r.partitions, r.earlier, kind)
	}
	r.earlier = nil
	return r.commit(ctx, r.partitions, r.inventory, kind)
}

// reached reports whether the run has read all that an inventory shows of its shard.
func (r *run) reached(inv *connectors.Inventory) bool {
	for i := range inv.Topics {
		for index, span := range inv.Topics[i].Partitions {
			id := connectors.Partition{Topic: inv.Topics[i].Name, Index: int32(index)}
			if p := r.partitions[id]; r.env.Shard.Owns(id) && (p == nil || span.Unavailable || p.position().Offset < span.End) {
				return false
			}
		}
	}
	return true
}

// farewellKind asks for a snapshot of the inventory before a break, unless that would hold nothing new.
func (r *run) farewellKind() commitKind {
	if !r.env.Once && (len(r.replaced) == 0 || slices.ContainsFunc(r.replaced, func(p *partition) bool { return len(p.sealed) > 0 })) {
		return farewell
	}
	return dataOnly
}

func (r *run) commit(ctx context.Context, partitions map[connectors.Partition]*partition, inv *connectors.Inventory, kind commitKind) error {
	var moved []*partition
	for _, p := range partitions {
		if _, changed := p.advance(); changed {
			moved = append(moved, p)
		}
	}
	if len(moved) == 0 && kind == dataOnly {
		return nil
	}
	var e *catalog.Entry
	var c *capture
	err := r.append(ctx, func() (_ *catalog.Entry, err error) {
		if e, err = r.entry(moved, kind == final); err != nil || kind == dataOnly {
			return e, err
		}
		if c, err = r.capture(partitions, inv); err != nil {
			return nil, err
		}
		if r.env.Shard.Whole() {
			e.Snapshot = c.snapshot()
		} else {
			e.Share, e.Snapshot = c.share(kind == farewell)
		}
		return e, nil
	})
	if err != nil {
		return err
	}
	for _, p := range moved {
		p.settle()
	}
	if r.madeSnapshot = e.Snapshot != nil; c == nil {
		return nil
	}
	for _, gap := range c.newGaps { // a run that met these may have died before it could say so
		r.reportGap(gap.Partition, gap.Range)
	}
	if kind == final && r.madeSnapshot {
		r.env.Report.Addf(connectors.Note, "made snapshot %s in %s", e.Snapshot.ID, r.repo.name)
	}
	return nil
}

// append commits an entry, and writes a checkpoint if one falls to this run.
func (r *run) append(ctx context.Context, build func() (*catalog.Entry, error)) error {
	if err := r.log.Commit(ctx, build); err != nil {
		return r.repo.advise(err)
	}
	if catalog.CheckpointDue(r.log.Seq) {
		history, err := r.repo.loadHistory(ctx)
		if err == nil {
			err = history.Checkpoint(ctx)
		}
		if err != nil {
			r.env.Report.Addf(connectors.Note, "the catalog's checkpoint was not written: %v", err)
		}
	}
	return nil
}

func (r *run) fenced() error {
	return connectors.Superseded(fmt.Errorf("a newer backup named %q has taken over %s; run one at a time, or give each its own --name", r.env.Pipeline, r.repo.name))
}

// entry fits the partitions' advances to what the catalog holds now.
func (r *run) entry(moved []*partition, last bool) (*catalog.Entry, error) {
	switch current := r.log.Runs[r.claim.Name]; {
	case current != nil && current.Owner != r.claim.Owner:
		return nil, r.fenced()
	case !r.log.Live(r.claim.Epoch):
		return nil, catalog.ErrConflict
	}
	state := r.claim
	state.Seen, state.Ended = time.Now().UTC(), last
	e := &catalog.Entry{Run: &state}
	for _, p := range moved {
		a, _ := p.advance()
		if p.begun {
			var err error
			if a, err = r.log.Fit(a, p.committed, p.compacted()); err != nil {
				return nil, err
			}
		}
		e.Advances = append(e.Advances, a)
	}
	return e, nil
}
