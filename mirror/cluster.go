package mirror

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"lifeboat/connectors"
	"lifeboat/internal/kafkaclient"
	"lifeboat/internal/produce"
	"lifeboat/internal/standby"
	"lifeboat/mirror/state"
)

// leaderPatience is how long a job with an end waits for partitions to get leaders.
const leaderPatience = 30 * time.Second

// A Cluster is a connection to a cluster that holds copies, and its state topic.
type Cluster struct {
	client *kafkaclient.Client
	seeds  []string
	state  *state.Store

	id       string
	brokers  int
	bundled  bool
	hasGroup bool // whether groups can have members there
	defaults configs
	refusals refusals

	mu    sync.Mutex
	conns map[string]*kafkaclient.Conn
}

// Connect reaches a cluster and reads its state. It writes nothing.
func Connect(ctx context.Context, config kafkaclient.Config) (*Cluster, error) {
	client, err := kafkaclient.New(config, kgo.RetryBackoffFn(func(tries int) time.Duration {
		return min(time.Duration(tries*tries)*10*time.Millisecond, time.Second)
	}), kgo.RetryTimeout(10*time.Second))
	if err != nil {
		return nil, err
	}
	c := &Cluster{client: client, seeds: config.Brokers, state: state.New(client), conns: map[string]*kafkaclient.Conn{}}
	if err := c.identify(ctx); err != nil {
		c.Close()
		return nil, err
	}
	return c, nil
}

// ID returns the cluster's id.
func (c *Cluster) ID() string { return c.id }

// Close disconnects.
func (c *Cluster) Close() {
	c.state.Close()
	for _, conn := range c.conns {
		conn.Close()
	}
	c.client.Close()
}

func (c *Cluster) identify(ctx context.Context) error {
	md, err := c.client.Metadata(ctx, []string{})
	if err != nil {
		return err
	}
	c.id, c.brokers = md.ClusterID, len(md.Brokers)
	err = kerr.BrokerNotAvailable
	for _, addr := range md.Brokers {
		var conn *kafkaclient.Conn
		if conn, err = c.conn(ctx, addr); err == nil {
			c.bundled, c.hasGroup = conn.Supports(standby.Key), conn.Supports(int16(kmsg.ListGroups))
			return c.refresh(ctx)
		}
	}
	return err
}

// refresh reads the state topic to its end, riding out a change of its leader.
func (c *Cluster) refresh(ctx context.Context) error {
	return persist(ctx, func() error { return c.state.Refresh(ctx) })
}

// put writes state records. Writing one twice does no harm.
func (c *Cluster) put(ctx context.Context, changes *state.Changes) error {
	return persist(ctx, func() error { return c.state.Put(ctx, changes) })
}

// persist repeats a step, for a short while, as long as its failure may pass.
func persist(ctx context.Context, step func() error) error {
	return produce.Poll(ctx, 5*time.Second, func() (bool, error) {
		err := step()
		return err == nil || !kafkaclient.Transient(err), err
	})
}

func (c *Cluster) conn(ctx context.Context, addr string) (*kafkaclient.Conn, error) {
	c.mu.Lock()
	conn := c.conns[addr]
	c.mu.Unlock()
	if conn != nil && conn.Err() == nil {
		return conn, nil
	}
	conn, err := c.client.Dial(ctx, addr)
	if err != nil {
		return nil, err
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	if other := c.conns[addr]; other != nil && other.Err() == nil {
		conn.Close()
		return other, nil
	}
	c.conns[addr] = conn
	return conn, nil
}

// A layout is where some topics' partitions are.
type layout struct {
	*kafkaclient.Metadata
	names []string
}

func (c *Cluster) layout(ctx context.Context, names []string) (*layout, error) {
	l := &layout{names: append([]string{connectors.StateTopic}, names...)}
	return l, c.update(ctx, l)
}

func (c *Cluster) update(ctx context.Context, l *layout) error {
	md, err := c.client.Metadata(ctx, l.names)
	if err == nil {
		l.Metadata = md
	}
	return err
}

func (l *layout) exists(topic string) bool {
	t, ok := l.Topics[topic]
	return ok && !errors.Is(t.Err, kerr.UnknownTopicOrPartition)
}

func (l *layout) partitions(topic string) []connectors.Partition {
	return partitionsOf(topic, len(l.Topics[topic].Partitions))
}

func partitionsOf(topic string, count int) []connectors.Partition {
	partitions := make([]connectors.Partition, count)
	for i := range partitions {
		partitions[i] = connectors.Partition{Topic: topic, Index: int32(i)}
	}
	return partitions
}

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

// An edge is an end of a partition's log.
type edge int

const (
	logStart edge = iota
	highWatermark
	// logEnd includes what the leader has appended and not yet replicated.
	logEnd
)

// offsets returns one edge of each partition.
func (c *Cluster) offsets(ctx context.Context, l *layout, partitions []connectors.Partition, at edge, patience time.Duration) results[int64] {
	return askLeaders(ctx, c, l, partitions, patience, func(conn *kafkaclient.Conn, led []connectors.Partition) (results[int64], error) {
		resp, err := conn.Request(ctx, listOffsetsRequest(led, at))
		if err != nil {
			return nil, err
		}
		offsets := results[int64]{}
		for _, t := range resp.(*kmsg.ListOffsetsResponse).Topics {
			for _, p := range t.Partitions {
				offsets[connectors.Partition{Topic: t.Topic, Index: p.Partition}] = result[int64]{p.Offset, kerr.ErrorForCode(p.ErrorCode)}
			}
		}
		return offsets, nil
	})
}

func listOffsetsRequest(partitions []connectors.Partition, at edge) *kmsg.ListOffsetsRequest {
	req, one := kmsg.NewPtrListOffsetsRequest(), kmsg.NewListOffsetsRequestTopicPartition()
	one.Timestamp = -1
	if at == logStart {
		one.Timestamp = -2
	}
	if at == logEnd {
		req.ReplicaID = -2 // what Kafka calls a debugging consumer
	}
	for topic, indexes := range byTopic(partitions) {
		t := kmsg.ListOffsetsRequestTopic{Topic: topic}
		for _, one.Partition = range indexes {
			t.Partitions = append(t.Partitions, one)
		}
		req.Topics = append(req.Topics, t)
	}
	return req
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
