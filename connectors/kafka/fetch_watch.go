package kafka

import (
	"context"
	"time"

	"lifeboat/connectors"
	"lifeboat/internal/kafkaclient"
)

// watchEvery is the pause between inventories of a run without an end.
const watchEvery = 2 * time.Second

// A view is an inventory and the sink's answer to it.
type view struct {
	inv       *connectors.Inventory
	meta      *kafkaclient.Metadata
	positions connectors.Positions
}

// watch announces the cluster: once for a run that ends, otherwise again and again.
func (r *reader) watch(ctx context.Context, views chan<- view) error {
	var lastSeen time.Time
	var holds map[connectors.Partition]hold
	for {
		inv, meta, err := r.describe(ctx)
		if err != nil && time.Since(lastSeen) > patience {
			return r.failed(err)
		}
		if err == nil {
			holds = r.reportHolds(ctx, inv, holds)
			if err := r.announce(ctx, inv, meta, views); err != nil {
				return err
			}
			lastSeen = time.Now()
		}
		if r.env.Once {
			return nil
		}
		select {
		case <-time.After(watchEvery):
		case <-ctx.Done():
			return context.Cause(ctx)
		}
	}
}

func (r *reader) announce(ctx context.Context, inv *connectors.Inventory, meta *kafkaclient.Metadata, views chan<- view) error {
	// A run that ends looks again on a retry, which a topic's deletion causes.
	if r.first == nil || r.env.Once {
		if err := r.reportSelection(inv, meta); err != nil {
			return err
		}
	}
	if r.first == nil {
		r.first = map[connectors.Partition]connectors.TopicID{}
		for _, topic := range inv.Topics {
			for index := range topic.Partitions {
				r.first[connectors.Partition{Topic: topic.Name, Index: int32(index)}] = topic.ID
			}
		}
	}
	positions, err := r.out.Announce(ctx, inv)
	if err != nil {
		return err
	}
	select {
	case views <- view{inv, meta, positions}:
		return nil
	case <-ctx.Done():
		return context.Cause(ctx)
	}
}
