package admin

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"

	"lifeboat/connectors"
	"lifeboat/internal/kafkaclient"
)

// A Move is a change of a group's position. From is Unknown if it had none.
type Move struct {
	connectors.Partition
	From int64 `json:"from"`
	To   int64 `json:"to"`
}

// PlanReset works out how a group moves to a place in the topics that match, or
// without patterns in those where it has a position.
func PlanReset(ctx context.Context, client *kafkaclient.Client, group string, patterns connectors.Patterns, partitions []int32, to *Place) ([]Move, error) {
	fetched := client.Admin.FetchManyOffsets(ctx, group)[group]
	if fetched.Err != nil && !errors.Is(fetched.Err, kerr.GroupIDNotFound) {
		return nil, fmt.Errorf("reading the offsets of group %q: %w", group, fetched.Err)
	}
	if len(patterns) == 0 {
		if patterns = fetched.Fetched.Partitions().Topics(); len(patterns) == 0 {
			return nil, fmt.Errorf("group %q has no positions yet; name its topics with --topics", group)
		}
	}
	topics, err := Topics(ctx, client, patterns)
	if err != nil {
		return nil, err
	}
	var moves []Move
	for _, topic := range topics {
		offsets, err := resolveIn(ctx, client, topic, partitions, to)
		if err != nil {
			return nil, err
		}
		for _, index := range slices.Sorted(maps.Keys(offsets)) {
			move := Move{connectors.Partition{Topic: topic.Name, Index: index}, Unknown, offsets[index]}
			if o, ok := fetched.Fetched.Lookup(topic.Name, index); ok {
				move.From = o.At
			}
			moves = append(moves, move)
		}
	}
	return moves, nil
}

func resolveIn(ctx context.Context, client *kafkaclient.Client, topic Topic, partitions []int32, to *Place) (map[int32]int64, error) {
	spans := make([]connectors.Span, len(topic.Partitions))
	for i, p := range topic.Partitions {
		spans[i] = connectors.Span{Start: p.Start, End: p.End, Unavailable: p.Start == Unknown || p.End == Unknown}
	}
	chosen, err := Choose(topic.Name, spans, partitions)
	if err != nil {
		return nil, err
	}
	return to.Resolve(ctx, client, topic.Name, chosen)
}

// Reset commits the moves. The cluster refuses them while the group has members.
func Reset(ctx context.Context, client *kafkaclient.Client, group string, moves []Move) error {
	var offsets kadm.Offsets
	for _, m := range moves {
		offsets.AddOffset(m.Topic, m.Index, m.To, -1)
	}
	committed, err := client.Admin.CommitOffsets(ctx, group, offsets)
	switch err = cmp.Or(err, committed.Error()); {
	case errors.Is(err, kerr.UnknownMemberID), errors.Is(err, kerr.RebalanceInProgress):
		return fmt.Errorf("reset group %q: it has active members; stop its consumers first", group)
	case err != nil:
		return fmt.Errorf("reset group %q: %w", group, err)
	}
	return nil
}
