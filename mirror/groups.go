package mirror

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"golang.org/x/sync/errgroup"

	"lifeboat/connectors"
	"lifeboat/internal/kafkaclient"
	"lifeboat/mirror/state"
)

// commitsInFlight is enough to hide a distant link.
const commitsInFlight = 64

// groupCommits holds each group's commits by target partition.
type groupCommits map[string]map[connectors.Partition]state.Commit

func (g groupCommits) add(group string, p connectors.Partition, commit state.Commit) {
	if g[group] == nil {
		g[group] = map[connectors.Partition]state.Commit{}
	}
	g[group][p] = commit
}

// renameCommits returns the source's commits on the copied topics, not yet translated.
func renameCommits(groups []connectors.Group, copies map[string]state.Topic) groupCommits {
	targets := map[string]string{}
	for name := range copies {
		targets[copies[name].SourceTopic] = name
	}
	commits := groupCommits{}
	for _, g := range groups {
		for p, commit := range g.Commits {
			if name, ok := targets[p.Topic]; ok && commit.Offset >= 0 && p.Index < copies[name].Partitions {
				commits.add(g.Name, connectors.Partition{Topic: name, Index: p.Index}, state.Commit{Serial: copies[name].Serial, Source: commit.Offset, Metadata: commit.Metadata})
			}
		}
	}
	return commits
}

// A translator turns one partition's source offsets into offsets that a consumer can start at.
type translator func(source int64) (int64, error)

// translators reads what it takes to translate offsets on the partitions.
func (c *Cluster) translators(ctx context.Context, l *layout, copies map[string]state.Topic, partitions []connectors.Partition, patience time.Duration) results[translator] {
	// The checkpoints come first, so that the ends cannot be older than they are.
	saved, all := map[connectors.Partition]state.Partition{}, results[translator]{}
	for _, p := range partitions {
		record := copies[p.Topic]
		checkpoint, err := c.state.Partition(p.Topic, &record, p.Index)
		saved[p], all[p] = checkpoint, result[translator]{err: err}
	}
	starts, ends := c.offsets(ctx, l, partitions, kafkaclient.LogStart, patience), c.offsets(ctx, l, partitions, kafkaclient.HighWatermark, patience)
	for _, p := range partitions {
		record, checkpoint, start, end := copies[p.Topic], saved[p], starts[p].value, ends[p].value
		all[p] = result[translator]{err: errors.Join(all[p].err, starts[p].err, ends[p].err), value: func(source int64) (int64, error) {
			offset, err := c.state.Translate(p.Topic, &record, p.Index, &checkpoint, source)
			if offset == checkpoint.End && end == offset+1 && checkpoint.Marked {
				offset = end // so that a group which has read everything shows no lag
			}
			return min(max(offset, start), end), err
		}}
	}
	return all
}

// translateGroups fills in the offset to send for each commit. With no patience,
// commits on partitions that have no leader are left out.
func (c *Cluster) translateGroups(ctx context.Context, l *layout, copies map[string]state.Topic, commits groupCommits, patience time.Duration) (groupCommits, error) {
	partitions := map[connectors.Partition]bool{}
	for _, group := range commits {
		for p := range group {
			partitions[p] = true
		}
	}
	translators := c.translators(ctx, l, copies, slices.Collect(maps.Keys(partitions)), patience)
	translated := groupCommits{}
	for name, group := range commits {
		for p, commit := range group {
			err := translators[p].err
			if err == nil {
				commit.Sent, err = translators[p].value(commit.Source)
			}
			if err == nil {
				translated.add(name, p, commit)
			} else if patience > 0 || !kafkaclient.Transient(err) {
				return nil, fmt.Errorf("translating offsets on %s: %w", p, err)
			}
		}
	}
	return translated, nil
}

// activeGroups returns those of the groups that have members.
func (c *Cluster) activeGroups(ctx context.Context, groups []string) (active []string, err error) {
	if len(groups) == 0 || !c.hasGroup {
		return nil, nil
	}
	// DescribeGroups would call a live group of the newer protocol dead.
	var all kadm.ListedGroups
	if err := persist(ctx, func() (err error) {
		all, err = c.client.Admin.ListGroups(ctx)
		return firstShardError(err)
	}); err != nil {
		return nil, fmt.Errorf("listing the target's groups: %w", err)
	}
	for _, name := range groups {
		// Before Kafka 2.6 there is no state here, and only the commit tells.
		if !slices.Contains([]string{"", "Empty", "Dead"}, all[name].State) {
			active = append(active, name)
		}
	}
	return active, nil
}

func firstShardError(err error) error {
	if shards, ok := errors.AsType[*kadm.ShardErrors](err); ok && len(shards.Errs) > 0 {
		return shards.Errs[0].Err
	}
	return err
}

// commitAll sends the commits, and returns the groups that refused because they have members.
func (c *Cluster) commitAll(ctx context.Context, commits groupCommits) (active []string, err error) {
	if len(commits) == 0 {
		return nil, nil
	}
	c.client.Admin.FindGroupCoordinators(ctx, slices.Collect(maps.Keys(commits))...) // one request fills the client's cache for all
	var mu sync.Mutex
	var sending errgroup.Group
	sending.SetLimit(commitsInFlight)
	for name, group := range commits {
		sending.Go(func() error {
			err := persist(ctx, func() error { return c.commit(ctx, name, group) })
			if errors.Is(err, kerr.UnknownMemberID) || errors.Is(err, kerr.RebalanceInProgress) || errors.Is(err, kerr.IllegalGeneration) {
				mu.Lock()
				defer mu.Unlock()
				active = append(active, name)
			} else if err != nil {
				return fmt.Errorf("setting the offsets of group %s: %w", name, err)
			}
			return nil
		})
	}
	err = sending.Wait()
	return active, err
}

func (c *Cluster) commit(ctx context.Context, group string, commits map[connectors.Partition]state.Commit) error {
	var offsets kadm.Offsets
	for p, commit := range commits {
		// The source's leader epochs mean nothing here.
		offsets.Add(kadm.Offset{Topic: p.Topic, Partition: p.Index, At: commit.Sent, LeaderEpoch: -1, Metadata: commit.Metadata})
	}
	responses, err := c.client.Admin.CommitOffsets(ctx, group, offsets)
	if err != nil {
		return err
	}
	return responses.Error()
}
