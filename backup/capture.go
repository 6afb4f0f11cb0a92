package backup

import (
	"cmp"
	"crypto/rand"
	"fmt"
	"slices"
	"strings"
	"time"

	"lifeboat/backup/catalog"
	"lifeboat/connectors"
)

// A capture describes the source as of one inventory, against the catalog as it is now.
type capture struct {
	*run
	inv      *connectors.Inventory
	previous *catalog.Snapshot
	whole    *catalog.Snapshot
	// newGaps are those that the previous snapshot did not show.
	newGaps []Gap
}

// capture takes in the partitions that the run's shard owns, and their groups' commits.
func (r *run) capture(partitions map[connectors.Partition]*partition, inv *connectors.Inventory) (*capture, error) {
	c := &capture{run: r, inv: inv, previous: cmp.Or(r.log.Latest[r.env.Pipeline], new(catalog.Snapshot))}
	c.whole = &catalog.Snapshot{Pipeline: r.env.Pipeline, Cluster: inv.ClusterID, Time: inv.Time.UTC(), Cut: r.env.Shard.Cut.UTC()}
	c.whole.Apply(new(catalog.Contents))
	for i := range inv.Topics {
		topic := &inv.Topics[i]
		c.whole.Topics[topic.Name] = catalogTopic(topic)
		for index, span := range topic.Partitions {
			id := connectors.Partition{Topic: topic.Name, Index: int32(index)}
			if !r.env.Shard.Owns(id) {
				continue
			}
			was := c.partIn(c.previous, id)
			part, err := c.part(partitions[id], topic.ID, span, was)
			if err != nil {
				return nil, err
			}
			c.whole.Parts[catalog.PartKey(id)] = part
			for _, gap := range part.Gaps {
				if was != nil && !slices.Contains(was.Gaps, gap) {
					c.newGaps = append(c.newGaps, Gap{id, gap})
				}
			}
		}
	}
	c.addCommits()
	c.addACLs()
	return c, nil
}

// partIn returns another snapshot's part, if it is of the same life of the same topic.
func (c *capture) partIn(s *catalog.Snapshot, id connectors.Partition) *catalog.Part {
	if t := s.Topics[id.Topic]; t == nil || t.ID != c.whole.Topics[id.Topic].ID || s.Cluster != c.whole.Cluster {
		return nil
	}
	return s.Parts[catalog.PartKey(id)]
}

func stale(p *catalog.Part) *catalog.Part {
	behind := *cmp.Or(p, new(catalog.Part))
	behind.Behind = true
	return &behind
}

// part returns what a snapshot holds of a partition. A chain that is still on
// its way to the partition's end does not yet take the place of an earlier one.
func (c *capture) part(p *partition, topic connectors.TopicID, span connectors.Span, was *catalog.Part) (*catalog.Part, error) {
	usable := p != nil && p.belongsTo(topic) && p.position().Started
	if was != nil && was.Chain != "" && (!usable || was.Chain != p.origin.ID && !p.reachedGoal()) {
		return stale(was), nil
	}
	if !usable {
		return &catalog.Part{Start: span.Start, End: span.Start, Behind: span.Unavailable || span.End > span.Start}, nil
	}
	part := &catalog.Part{Chain: p.origin.ID, Start: p.start, End: p.position().Offset, Gaps: catalog.AddGaps(p.oldGaps, p.newGaps)}
	if p.begun {
		// A prune may have taken records that the source had when it was surveyed, and has deleted since.
		if tip := c.log.Tip(p.origin.Key(), p.origin.ID); tip == nil || tip.Floor > part.Start {
			return nil, fmt.Errorf("%s: %w", p.origin.Partition, catalog.ErrConflict)
		}
	}
	part.Start, part.Behind = min(part.Start, part.End), span.Unavailable || part.End < span.End
	return part, nil
}

func (c *capture) addCommits() {
	for _, g := range c.inv.Groups {
		for id, commit := range g.Commits {
			if part := c.whole.Parts[catalog.PartKey(id)]; part != nil && commit.Offset >= 0 {
				c.whole.Commits[catalog.CommitKey(g.Name, id)] = &catalog.Commit{Offset: min(commit.Offset, part.End), Metadata: commit.Metadata}
			}
		}
	}
}

func (c *capture) addACLs() {
	if c.inv.ACLsErr != nil {
		c.env.Report.Addf(connectors.Note, "the cluster's ACLs were not saved: %v", c.inv.ACLsErr)
		c.whole.ACLs = c.previous.ACLs
		return
	}
	for _, a := range c.inv.ACLs {
		c.whole.ACLs[fmt.Sprintf("%s %s %q %q %s %s %s", a.ResourceType, a.PatternType, a.ResourceName, a.Principal, a.Host, a.Operation, a.Permission)] = &a
	}
}

// snapshot returns the capture as a difference from the pipeline's previous snapshot.
func (c *capture) snapshot() *catalog.Snapshot {
	s := *c.whole
	s.ID, s.Contents = newSnapshotID(s.Time), c.previous.Diff(&c.whole.Contents)
	return &s
}

func newSnapshotID(t time.Time) string {
	return t.UTC().Format("20060102-150405-") + strings.ToLower(rand.Text()[:6])
}

// share returns a shard's capture as a difference from its previous one. If that
// completes the set, or the snapshot cannot wait, it returns the snapshot too.
func (c *capture) share(urgent bool) (*catalog.Share, *catalog.Snapshot) {
	shard := c.env.Shard
	own := catalog.Share{Snapshot: *c.whole, Shard: shard.Index, Shards: shard.Count}
	own.Topics, own.ACLs = catalog.Table[catalog.Topic]{}, nil
	for name, t := range c.whole.Topics {
		own.Topics[name] = &catalog.Topic{ID: t.ID}
	}
	shares, changes := c.log.SharesOf(c.env.Pipeline, shard.Count), own
	changes.Contents = cmp.Or(shares[shard.Index], new(catalog.Share)).Diff(&own.Contents)
	if shares[shard.Index] = &own; slices.Contains(shares, nil) {
		return &changes, nil
	}
	due, oldest, cut := catalog.Complete(shares, c.log.Latest[c.env.Pipeline])
	if !due && !urgent {
		return &changes, nil
	}
	c.whole.Time, c.whole.Cut = oldest, cut
	c.gather(shares)
	return &changes, c.snapshot()
}

// gather fills in other shards' partitions. One that its shard did not know of stays as in the previous snapshot.
func (c *capture) gather(shares []*catalog.Share) {
	origins := map[string]*catalog.Snapshot{}
	for name, t := range c.whole.Topics {
		for index := range t.Partitions {
			id := connectors.Partition{Topic: name, Index: index}
			if c.env.Shard.Owns(id) {
				continue
			}
			key := catalog.PartKey(id)
			owner := slices.IndexFunc(shares, func(s *catalog.Share) bool { return c.partIn(&s.Snapshot, id) != nil })
			if owner >= 0 {
				c.whole.Parts[key], origins[key] = shares[owner].Parts[key], &shares[owner].Snapshot
			} else if c.whole.Parts[key] = stale(c.partIn(c.previous, id)); c.whole.Parts[key].Chain != "" {
				origins[key] = c.previous
			}
		}
	}
	sources := []*catalog.Snapshot{c.previous}
	for _, s := range shares {
		if s.Shard != c.env.Shard.Index {
			sources = append(sources, &s.Snapshot)
		}
	}
	for _, from := range sources {
		for key, commit := range from.Commits {
			if id, _, _ := catalog.ParseKey(key); origins[catalog.PartKey(id)] == from {
				c.whole.Commits[key] = commit
			}
		}
	}
}
