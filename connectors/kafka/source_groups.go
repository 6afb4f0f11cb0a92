package kafka

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"

	"lifeboat/connectors"
)

// describeGroups adds the selected groups' commits on the inventory's topics.
func (s *source) describeGroups(ctx context.Context, inv *connectors.Inventory) error {
	if !s.copiesGroups() {
		return nil
	}
	listed, err := s.client.Admin.ListGroups(ctx)
	if shards, ok := errors.AsType[*kadm.ShardErrors](err); ok {
		err = shards.Errs[0].Err // which says whether it may pass
	}
	if err != nil {
		return fmt.Errorf("listing groups: %w", err)
	}
	names := slices.DeleteFunc(listed.Groups(), func(name string) bool {
		return len(s.config.Groups) > 0 && !s.config.Groups.Match(name)
	})
	sizes := make(map[string]int, len(inv.Topics))
	for i := range inv.Topics {
		sizes[inv.Topics[i].Name] = len(inv.Topics[i].Partitions)
	}
	groups, err := s.fetchGroups(ctx, names, func(p connectors.Partition) bool { return int(p.Index) < sizes[p.Topic] })
	inv.Groups = groups
	return err
}

func (s *source) copiesGroups() bool {
	return s.env.Faithful && !slices.Equal(s.config.Groups, []string{"none"})
}

// reportHiddenGroups speaks up where there may be groups that the user cannot
// see: Kafka leaves those out of its list without an error.
func (s *source) reportHiddenGroups(inv *connectors.Inventory) {
	if s.copiesGroups() && len(inv.Groups) == 0 && errors.Is(inv.ACLsErr, kerr.ClusterAuthorizationFailed) {
		s.env.Report.Addf(connectors.Note, "cluster %s shows this user no group with commits, so none is copied; "+
			"that takes Describe on the groups", s.config.Cluster)
	}
}

// fetchGroups returns the wanted commits of the named groups, leaving out groups with none.
func (s *source) fetchGroups(ctx context.Context, names []string, wanted func(connectors.Partition) bool) (groups []connectors.Group, err error) {
	const perRequest = 500
	for some := range slices.Chunk(names, perRequest) {
		fetched := s.client.Admin.FetchManyOffsets(ctx, some...)
		for _, name := range some {
			commits, err := wantedCommits(fetched[name], wanted)
			if err != nil {
				return nil, fmt.Errorf("reading the offsets of group %q: %w", name, err)
			}
			if len(commits) > 0 {
				groups = append(groups, connectors.Group{Name: name, Commits: commits})
			}
		}
	}
	return groups, nil
}

func wantedCommits(resp kadm.FetchOffsetsResponse, wanted func(connectors.Partition) bool) (map[connectors.Partition]connectors.Commit, error) {
	if resp.Err != nil && !errors.Is(resp.Err, kerr.GroupIDNotFound) {
		return nil, resp.Err
	}
	commits := map[connectors.Partition]connectors.Commit{}
	for topic, partitions := range resp.Fetched {
		for index, o := range partitions {
			switch p := (connectors.Partition{Topic: topic, Index: index}); {
			case topic == "": // the broker gave the topic's id, and franz-go found no name for it
				return nil, kerr.UnknownTopicID
			case !wanted(p):
			case o.Err != nil:
				return nil, fmt.Errorf("%s: %w", p, o.Err)
			case o.At >= 0:
				commits[p] = connectors.Commit{Offset: o.At, Metadata: o.Metadata}
			}
		}
	}
	return commits, nil
}

// Ack commits to the source's own group, if it has one.
func (s *source) Ack(ctx context.Context, durable connectors.Positions) error {
	if s.config.Group == "" || len(durable) == 0 {
		return nil
	}
	var offsets kadm.Offsets
	for p, position := range durable {
		offsets.AddOffset(p.Topic, p.Index, position.Offset, position.LeaderEpoch)
	}
	committed, err := s.client.Admin.CommitOffsets(ctx, s.config.Group, offsets)
	committed.EachError(func(o kadm.OffsetResponse) {
		// A topic that has been deleted needs no position.
		if !errors.Is(o.Err, kerr.UnknownTopicOrPartition) && !errors.Is(o.Err, kerr.UnknownTopicID) {
			err = o.Err
		}
	})
	if err != nil {
		return s.failed(fmt.Errorf("committing to group %q, which must have no other members: %w", s.config.Group, err))
	}
	return nil
}
