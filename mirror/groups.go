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
	"github.com/twmb/franz-go/pkg/kmsg"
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
	targets := targetsBySource(copies)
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
			var offset int64
			err := persist(ctx, func() (err error) {
				offset, err = c.state.Translate(ctx, p.Topic, &record, p.Index, &checkpoint, source)
				return err
			})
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
			} else if patience == 0 && kafkaclient.Transient(err) {
				continue
			}
			if err != nil {
				return nil, fmt.Errorf("translating offsets on %s: %w", p, err)
			}
			translated.add(name, p, commit)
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
func (c *Cluster) commitAll(ctx context.Context, copies map[string]state.Topic, commits groupCommits) (active []string, err error) {
	if len(commits) == 0 {
		return nil, nil
	}
	c.client.Admin.FindGroupCoordinators(ctx, slices.Collect(maps.Keys(commits))...) // one request fills the client's cache for all
	var mu sync.Mutex
	var sending errgroup.Group
	sending.SetLimit(commitsInFlight)
	for name, group := range commits {
		sending.Go(func() error {
			err := persist(ctx, func() error { return c.commit(ctx, copies, name, group) })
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

// commit builds its own request, because kadm reads metadata before each commit.
func (c *Cluster) commit(ctx context.Context, copies map[string]state.Topic, group string, commits map[connectors.Partition]state.Commit) error {
	req := kmsg.NewPtrOffsetCommitRequest()
	req.Group = group
	for topic, indexes := range byTopic(slices.Collect(maps.Keys(commits))) {
		t := kmsg.OffsetCommitRequestTopic{Topic: topic, TopicID: copies[topic].ID}
		for _, index := range indexes {
			commit := commits[connectors.Partition{Topic: topic, Index: index}]
			one := kmsg.NewOffsetCommitRequestTopicPartition() // with no leader epoch: the source's mean nothing here
			one.Partition, one.Offset, one.Metadata = index, commit.Sent, &commit.Metadata
			t.Partitions = append(t.Partitions, one)
		}
		req.Topics = append(req.Topics, t)
	}
	resp, err := req.RequestWith(ctx, c.client)
	if err != nil {
		return err
	}
	for _, t := range resp.Topics {
		for _, p := range t.Partitions {
			if err := kerr.ErrorForCode(p.ErrorCode); err != nil {
				return err
			}
		}
	}
	return nil
}
