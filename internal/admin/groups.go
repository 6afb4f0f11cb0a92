package admin

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"

	"lifeboat/connectors"
	"lifeboat/internal/kafkaclient"
)

// A Group is a consumer group's state and positions.
type Group struct {
	Name  string `json:"name"`
	State string `json:"state"`
	// Lag is the sum of the known lags of Commits.
	Lag     int64    `json:"lag"`
	Commits []Commit `json:"commits"`
}

// A Commit is a group's position in one partition.
type Commit struct {
	connectors.Partition
	Offset int64 `json:"offset"`
	End    int64 `json:"end"`
	// Lag counts the offsets still to read, not those that have been deleted.
	Lag int64 `json:"lag"`
}

// Groups describes the groups that match, or all of them without patterns.
func Groups(ctx context.Context, client *kafkaclient.Client, patterns connectors.Patterns) ([]Group, error) {
	// ListGroups, unlike DescribeGroups, gives the true state under either group protocol.
	listed, err := client.Admin.ListGroups(ctx)
	if err != nil {
		return nil, fmt.Errorf("listing groups: %w", err)
	}
	names := slices.DeleteFunc(listed.Groups(), func(name string) bool { return len(patterns) > 0 && !patterns.Match(name) })
	if unmatched := patterns.Unmatched(names); len(unmatched) > 0 {
		return nil, fmt.Errorf("no group matches %q", unmatched[0])
	}
	fetched := client.Admin.FetchManyOffsets(ctx, names...)
	committed := map[string][]int32{}
	fetched.CommittedPartitions().EachPartitions(func(topic string, partitions []int32) { committed[topic] = partitions })
	offsets, err := listEnds(ctx, client, committed)
	if err != nil {
		return nil, err
	}
	groups := make([]Group, len(names))
	for i, name := range names {
		if err := fetched[name].Err; err != nil && !errors.Is(err, kerr.GroupIDNotFound) {
			return nil, fmt.Errorf("reading the offsets of group %q: %w", name, err)
		}
		groups[i] = describeGroup(listed[name], fetched[name].Fetched, offsets)
	}
	return groups, nil
}

func describeGroup(listed kadm.ListedGroup, commits kadm.OffsetResponses, offsets ends) Group {
	g := Group{Name: listed.Group, State: listed.State, Commits: []Commit{}}
	for _, o := range commits.Sorted() {
		if o.Err != nil || o.At < 0 {
			continue
		}
		start, end := offsets.of(o.Topic, o.Partition)
		c := Commit{connectors.Partition{Topic: o.Topic, Index: o.Partition}, o.At, end, Unknown}
		if end != Unknown {
			c.Lag = max(end-max(o.At, start), 0)
			g.Lag += c.Lag
		}
		g.Commits = append(g.Commits, c)
	}
	return g
}

// DeleteGroup forgets an idle group and its positions.
func DeleteGroup(ctx context.Context, client *kafkaclient.Client, name string) error {
	resp, err := client.Admin.DeleteGroup(ctx, name)
	if err = cmp.Or(err, resp.Err); err != nil {
		return fmt.Errorf("delete group %q: %w", name, err)
	}
	return nil
}
