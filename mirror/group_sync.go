package mirror

import (
	"context"
	"errors"
	"fmt"
	"hash/maphash"
	"iter"
	"maps"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"

	"lifeboat/connectors"
	"lifeboat/mirror/state"
)

const (
	// refreshCommitsEvery is well below the shortest usual offsets.retention.minutes.
	refreshCommitsEvery = 10 * time.Minute
	groupsPerFetch      = 500
)

// A groupSync keeps groups' commits at the target in step with the source's.
type groupSync struct {
	*Cluster
	dryRun bool
	// sent is what was last acknowledged for each group.
	sent map[string]sentCommits
}

type sentCommits struct {
	at     time.Time
	digest uint64
}

var digestSeed = maphash.MakeSeed()

// digest stands for a group's commits, whatever they replace.
func digest(commits map[connectors.Partition]state.Commit) (sum uint64) {
	type entry struct {
		connectors.Partition
		state.Commit
	}
	for p, commit := range commits {
		commit.Replaced = 0
		sum += maphash.Comparable(digestSeed, entry{p, commit})
	}
	return sum
}

// A GroupOutcome sorts the groups that a sync looked at.
type GroupOutcome struct {
	Set []string `json:"set,omitempty"`
	// Active groups have members at the target, and Moved ones have commits
	// there that are not the mirror's. Neither kind is touched.
	Active []string `json:"active,omitempty"`
	Moved  []string `json:"moved,omitempty"`
}

// recordedGroups returns what earlier syncs of these copies have sent.
func (c *Cluster) recordedGroups(copies map[string]state.Topic) (groupCommits, error) {
	recorded := groupCommits{}
	return recorded, c.state.Commits(func(group string, p connectors.Partition, commit state.Commit) {
		if commit.Serial == copies[p.Topic].Serial {
			recorded.add(group, p, commit)
		}
	})
}

func (g *groupSync) sync(ctx context.Context, l *layout, copies map[string]state.Topic, source groupCommits, patience time.Duration) (GroupOutcome, error) {
	if len(source) == 0 {
		return GroupOutcome{}, nil
	}
	wanted, err := g.translateGroups(ctx, l, copies, source, patience)
	if err != nil {
		return GroupOutcome{}, err
	}
	maps.DeleteFunc(wanted, func(name string, commits map[connectors.Partition]state.Commit) bool {
		return time.Since(g.sent[name].at) < refreshCommitsEvery && g.sent[name].digest == digest(commits)
	})
	outcome, err := g.sift(ctx, copies, wanted)
	if err == nil && !g.dryRun {
		var late []string
		late, err = g.send(ctx, copies, wanted)
		outcome.Active = append(outcome.Active, late...)
	}
	outcome.Set = slices.Sorted(maps.Keys(wanted))
	return outcome, err
}

// recordsOf returns what earlier syncs have sent for a group, on those of the partitions that are copies.
func (g *groupSync) recordsOf(group string, partitions iter.Seq[connectors.Partition], copies map[string]state.Topic) (map[connectors.Partition]state.Commit, error) {
	recorded := map[connectors.Partition]state.Commit{}
	for p := range partitions {
		commit, ok, err := state.Get(g.state, state.CommitKey(p, group))
		if err != nil {
			return nil, err
		}
		if ok && commit.Serial == copies[p.Topic].Serial {
			recorded[p] = commit
		}
	}
	return recorded, nil
}

// sift takes the groups that must not be touched out of wanted, and notes what the others' commits replace.
func (g *groupSync) sift(ctx context.Context, copies map[string]state.Topic, wanted groupCommits) (outcome GroupOutcome, err error) {
	if outcome.Active, err = g.activeGroups(ctx, slices.Sorted(maps.Keys(wanted))); err != nil {
		return outcome, err
	}
	for _, name := range outcome.Active {
		delete(wanted, name)
	}
	current, err := g.fetchCommits(ctx, slices.Collect(maps.Keys(wanted)))
	if err != nil || len(wanted) == 0 {
		return outcome, err
	}
	// Other shards record before they commit, so the records are read after the commits.
	if err := g.refresh(ctx); err != nil {
		return outcome, err
	}
	for _, name := range slices.Sorted(maps.Keys(wanted)) {
		recorded, err := g.recordsOf(name, maps.Keys(current[name]), copies)
		if err != nil {
			return outcome, err
		}
		if hasMoved(current[name], recorded, copies) {
			outcome.Moved = append(outcome.Moved, name)
			delete(wanted, name)
		}
		for p, commit := range wanted[name] {
			if offset, ok := current[name][p]; ok {
				commit.Replaced = offset
			} else {
				commit.Replaced = -1
			}
			wanted[name][p] = commit
		}
	}
	return outcome, nil
}

// hasMoved reports whether somebody else has committed for a group on any of the copies.
// A commit from before a copy began, as the old source of a failback has, does not count.
func hasMoved(current map[connectors.Partition]int64, recorded map[connectors.Partition]state.Commit, copies map[string]state.Topic) bool {
	for p, offset := range current {
		record, copied := copies[p.Topic]
		last, ours := recorded[p]
		if ours && offset != last.Sent && offset != last.Replaced || copied && !ours && offset > record.FloorOf(p.Index) {
			return true
		}
	}
	return false
}

func (c *Cluster) fetchCommits(ctx context.Context, groups []string) (map[string]map[connectors.Partition]int64, error) {
	commits := map[string]map[connectors.Partition]int64{}
	for some := range slices.Chunk(groups, groupsPerFetch) {
		err := persist(ctx, func() error {
			for name, fetched := range c.client.Admin.FetchManyOffsets(ctx, some...) {
				if err := errors.Join(fetched.Err, fetched.Fetched.Error()); err != nil && !errors.Is(err, kerr.GroupIDNotFound) {
					return fmt.Errorf("reading the offsets of group %s at the target: %w", name, err)
				}
				commits[name] = map[connectors.Partition]int64{}
				fetched.Fetched.Each(func(o kadm.OffsetResponse) {
					if o.At >= 0 {
						commits[name][connectors.Partition{Topic: o.Topic, Index: o.Partition}] = o.At
					}
				})
			}
			return nil
		})
		if err != nil {
			return nil, err
		}
	}
	return commits, nil
}

// send records the commits as ours and then makes them. Groups that turn out to be active leave wanted.
func (g *groupSync) send(ctx context.Context, copies map[string]state.Topic, wanted groupCommits) (active []string, err error) {
	var changes state.Changes
	for name, commits := range wanted {
		delete(g.sent, name)
		for p, commit := range commits {
			key := state.CommitKey(p, name)
			if last, ok, err := state.Get(g.state, key); err != nil || !ok || last != commit {
				state.Set(&changes, key, commit)
			}
		}
	}
	if err := g.put(ctx, &changes); err != nil {
		return nil, err
	}
	if active, err = g.commitAll(ctx, copies, wanted); err != nil {
		return active, err
	}
	for _, name := range active {
		delete(wanted, name)
	}
	for name := range wanted {
		g.sent[name] = sentCommits{time.Now(), digest(wanted[name])}
	}
	return active, nil
}
