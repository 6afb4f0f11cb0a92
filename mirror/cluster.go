package mirror

import (
	"context"
	"errors"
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
	c := &Cluster{client: client, seeds: config.Brokers, state: state.NewWithMaps(client), conns: map[string]*kafkaclient.Conn{}}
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
