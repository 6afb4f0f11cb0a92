package mirror

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"

	"lifeboat/connectors"
	"lifeboat/internal/kafkaclient"
	"lifeboat/internal/produce"
	"lifeboat/internal/standby"
)

// A result is one partition's answer to a request.
type result[T any] struct {
	value T
	err   error
}

type results[T any] map[connectors.Partition]result[T]

// err returns the first failure, by name.
func (rs results[T]) err() error {
	for _, p := range slices.SortedFunc(maps.Keys(rs), comparePartitions) {
		if err := rs[p].err; err != nil {
			return fmt.Errorf("%s: %w", p, err)
		}
	}
	return nil
}

// askLeaders puts a question to each partition's leader, all brokers at once,
// and again for as long as patience lasts where the failure may pass.
func askLeaders[T any](ctx context.Context, c *Cluster, l *layout, partitions []connectors.Partition, patience time.Duration,
	ask func(*kafkaclient.Conn, []connectors.Partition) (results[T], error),
) results[T] {
	all, stale := make(results[T], len(partitions)), false
	_ = produce.Poll(ctx, patience, func() (bool, error) { // each partition keeps its own error
		if stale && c.update(ctx, l) != nil {
			return false, nil
		}
		stale = true
		askOnce(ctx, c, l, partitions, all, ask)
		partitions = slices.DeleteFunc(slices.Clone(partitions), func(p connectors.Partition) bool {
			return all[p].err == nil || !kafkaclient.Transient(all[p].err)
		})
		return len(partitions) == 0, nil
	})
	return all
}

func askOnce[T any](ctx context.Context, c *Cluster, l *layout, partitions []connectors.Partition, all results[T],
	ask func(*kafkaclient.Conn, []connectors.Partition) (results[T], error),
) {
	byLeader := map[string][]connectors.Partition{}
	for _, p := range partitions {
		if addr, _, err := l.Leader(p.Topic, p.Index); err != nil {
			all[p] = result[T]{err: err}
		} else {
			byLeader[addr] = append(byLeader[addr], p)
		}
	}
	var mu sync.Mutex
	var asking sync.WaitGroup
	for addr, led := range byLeader {
		asking.Go(func() {
			var answers results[T]
			conn, err := c.conn(ctx, addr)
			if err == nil {
				answers, err = ask(conn, led)
			}
			if err == nil {
				err = kerr.UnknownTopicOrPartition // for any that the answer leaves out
			}
			mu.Lock()
			defer mu.Unlock()
			for _, p := range led {
				answer, ok := answers[p]
				if !ok {
					answer.err = err
				}
				all[p] = answer
			}
		})
	}
	asking.Wait()
}

// offsets returns one edge of each partition.
func (c *Cluster) offsets(ctx context.Context, l *layout, partitions []connectors.Partition, at kafkaclient.Edge, patience time.Duration) results[int64] {
	return askLeaders(ctx, c, l, partitions, patience, func(conn *kafkaclient.Conn, led []connectors.Partition) (results[int64], error) {
		listed, offsets := kafkaclient.ListOffsets(ctx, conn, byTopic(led), at), make(results[int64], len(led))
		for _, p := range led {
			offset, err := listed.Of(p.Topic, p.Index)
			offsets[p] = result[int64]{offset, err}
		}
		return offsets, nil
	})
}

func byTopic(partitions []connectors.Partition) map[string][]int32 {
	topics := map[string][]int32{}
	for _, p := range partitions {
		topics[p.Topic] = append(topics[p.Topic], p.Index)
	}
	return topics
}

// standby applies one of the bundled broker's operations. fill, if given, completes each partition's part.
func (c *Cluster) standby(ctx context.Context, l *layout, op standby.Op, owner string, partitions []connectors.Partition,
	patience time.Duration, fill func(connectors.Partition, *standby.RequestPartition),
) results[standby.State] {
	return askLeaders(ctx, c, l, partitions, patience, func(conn *kafkaclient.Conn, led []connectors.Partition) (results[standby.State], error) {
		req := &standby.Request{Op: op, Owner: owner, Partitions: make([]standby.RequestPartition, len(led))}
		for i, p := range led {
			req.Partitions[i] = standby.RequestPartition{Topic: p.Topic, Partition: p.Index, TopicID: l.Topics[p.Topic].ID, Epoch: standby.AnyEpoch}
			if fill != nil {
				fill(p, &req.Partitions[i])
			}
		}
		resp, err := conn.Request(ctx, req)
		if err != nil {
			return nil, err
		}
		states := results[standby.State]{}
		for _, p := range resp.(*standby.Response).Partitions {
			states[connectors.Partition{Topic: p.Topic, Index: p.Partition}] = result[standby.State]{p.State, p.Err()}
		}
		return states, nil
	})
}
