package backup

import (
	"cmp"
	"context"
	"crypto/rand"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"lifeboat/backup/catalog"
	"lifeboat/connectors"
)

// A commitKind says how much a flush commits.
type commitKind int

const (
	dataOnly commitKind = iota
	withSnapshot
	final // with a snapshot, and ending the run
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
		r.before, r.replaced = nil, nil
	}
	return r.commit(ctx, r.partitions, r.inventory, kind)
}

// farewellKind asks for a snapshot of the inventory before a break, unless that would hold nothing new.
func (r *run) farewellKind() commitKind {
	if !r.env.Once && (len(r.replaced) == 0 || slices.ContainsFunc(r.replaced, func(p *partition) bool { return len(p.sealed) > 0 })) {
		return withSnapshot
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
	var newGaps map[connectors.Partition][]catalog.Range
	err := r.append(ctx, func() (_ *catalog.Entry, err error) {
		if e, err = r.entry(moved, kind == final); err == nil && kind != dataOnly {
			e.Snapshot, newGaps, err = r.snapshot(partitions, inv)
		}
		return e, err
	})
	if err != nil {
		return err
	}
	for _, p := range moved {
		p.settle()
	}
	// A run that met these may have died before it could say so.
	for id, gaps := range newGaps {
		for _, gap := range gaps {
			r.reportGap(id, gap)
		}
	}
	if kind == final {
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
	return fmt.Errorf("a newer backup named %q has taken over %s; run one at a time, or give each its own --name", r.env.Pipeline, r.repo.name)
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
			if a, err = r.log.Fit(a, p.committed); err != nil {
				return nil, err
			}
		}
		e.Advances = append(e.Advances, a)
	}
	return e, nil
}

// snapshot describes the source as of inv, as a difference from the pipeline's
// last snapshot. It also returns the gaps that the last one did not show.
func (r *run) snapshot(partitions map[connectors.Partition]*partition, inv *connectors.Inventory) (*catalog.Snapshot, map[connectors.Partition][]catalog.Range, error) {
	previous := cmp.Or(r.log.Latest[r.env.Pipeline], new(catalog.Snapshot))
	whole := catalog.Contents{Topics: catalog.Table[catalog.Topic]{}, Parts: catalog.Table[catalog.Part]{}}
	newGaps := map[connectors.Partition][]catalog.Range{}
	for i := range inv.Topics {
		topic := &inv.Topics[i]
		whole.Topics[topic.Name] = catalogTopic(topic)
		old := previous.Topics[topic.Name]
		for index, span := range topic.Partitions {
			id := connectors.Partition{Topic: topic.Name, Index: int32(index)}
			key := catalog.PartKey(id)
			var was *catalog.Part
			if old != nil && old.ID == topic.ID && previous.Cluster == inv.ClusterID {
				was = previous.Parts[key]
			}
			part, err := r.part(partitions[id], topic.ID, span, was)
			if err != nil {
				return nil, nil, err
			}
			whole.Parts[key] = part
			for _, gap := range part.Gaps {
				if was != nil && !slices.Contains(was.Gaps, gap) {
					newGaps[id] = append(newGaps[id], gap)
				}
			}
		}
	}
	whole.Commits = clampCommits(inv.Groups, whole.Parts)
	if whole.ACLs = aclTable(inv.ACLs); inv.ACLsErr != nil {
		r.env.Report.Addf(connectors.Note, "the cluster's ACLs were not saved: %v", inv.ACLsErr)
		whole.ACLs = previous.ACLs
	}
	return &catalog.Snapshot{
		ID: newSnapshotID(inv.Time), Pipeline: r.env.Pipeline, Cluster: inv.ClusterID, Time: inv.Time.UTC(),
		Contents: previous.Diff(&whole),
	}, newGaps, nil
}

// part returns what a snapshot holds of a partition. A chain that is still on
// its way to the partition's end does not yet take the place of an earlier one.
func (r *run) part(p *partition, topic connectors.TopicID, span connectors.Span, was *catalog.Part) (*catalog.Part, error) {
	usable := p != nil && p.belongsTo(topic) && p.position().Started
	if was != nil && was.Chain != "" && (!usable || was.Chain != p.origin.ID && !p.reachedGoal()) {
		stale := *was
		stale.Behind = true
		return &stale, nil
	}
	if !usable {
		return &catalog.Part{Start: span.Start, End: span.Start, Behind: span.Unavailable || span.End > span.Start}, nil
	}
	part := &catalog.Part{Chain: p.origin.ID, Start: p.start, End: p.position().Offset, Gaps: catalog.AddGaps(p.oldGaps, p.newGaps)}
	if p.begun {
		tip := r.log.Tip(p.origin.Key(), p.origin.ID)
		if tip == nil {
			return nil, fmt.Errorf("%s: %w", p.origin.Partition, catalog.ErrConflict)
		}
		part.Start = max(part.Start, tip.Floor)
	}
	part.Start, part.Behind = min(part.Start, part.End), span.Unavailable || part.End < span.End
	return part, nil
}

func clampCommits(groups []connectors.Group, parts catalog.Table[catalog.Part]) catalog.Table[catalog.Commit] {
	commits := catalog.Table[catalog.Commit]{}
	for _, g := range groups {
		for id, c := range g.Commits {
			if part := parts[catalog.PartKey(id)]; part != nil && c.Offset >= 0 {
				commits[catalog.CommitKey(g.Name, id)] = &catalog.Commit{Offset: min(c.Offset, part.End), Metadata: c.Metadata}
			}
		}
	}
	return commits
}

func aclTable(acls []connectors.ACL) catalog.Table[connectors.ACL] {
	table := catalog.Table[connectors.ACL]{}
	for _, a := range acls {
		table[fmt.Sprintf("%s %s %q %q %s %s %s", a.ResourceType, a.PatternType, a.ResourceName, a.Principal, a.Host, a.Operation, a.Permission)] = &a
	}
	return table
}

func newSnapshotID(t time.Time) string {
	return t.UTC().Format("20060102-150405-") + strings.ToLower(rand.Text()[:6])
}
