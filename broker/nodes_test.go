package broker

import (
	"fmt"
	"math/rand/v2"
	"net"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"lifeboat/broker/cluster"
)

// nodes is a cluster in this process.
type nodes struct {
	t       *testing.T
	configs map[int32]Config
	up      map[int32]*fixture
}

// Ports below the ephemeral range stay free while a node restarts.
var lastPort = func() *atomic.Int32 {
	var port atomic.Int32
	port.Store(10_000 + rand.Int32N(20_000))
	return &port
}()

func freeAddress() string {
	for {
		if l, err := net.Listen("tcp", fmt.Sprint("127.0.0.1:", lastPort.Add(1))); err == nil {
			defer l.Close()
			return l.Addr().String()
		}
	}
}

func planNodes(t *testing.T, n int32) *nodes {
	c, peers := &nodes{t, map[int32]Config{}, map[int32]*fixture{}}, map[int32]string{}
	for id := range n {
		config := testConfig(&logBuffer{}, "broker.session.timeout.ms", "800", "leader.imbalance.check.interval.seconds", "1")
		config.Data, config.Listen, config.Fsync = t.TempDir(), freeAddress(), new(false)
		config.Node, config.Peers, peers[id+1] = id+1, peers, freeAddress()
		c.configs[id+1] = config
	}
	t.Cleanup(func() {
		var stopping sync.WaitGroup
		for _, f := range c.up {
			stopping.Go(f.stop)
		}
		stopping.Wait()
	})
	return c
}

func threeNodes(t *testing.T) *nodes {
	c := planNodes(t, 3)
	c.start(1, 2, 3)
	c.settle()
	return c
}

func (c *nodes) start(ids ...int32) {
	c.t.Helper()
	for _, id := range ids {
		logs, config := &logBuffer{}, c.configs[id]
		config.Logger = testConfig(logs).Logger
		c.up[id] = connect(c.t, must(Start(config)), logs)
	}
	for _, id := range ids {
		eventually(c.t, fmt.Sprint("node ", id, " has joined"), c.up[id].joined)
	}
}

func (c *nodes) stop(id int32) {
	c.up[id].stop()
	delete(c.up, id)
}

// halt stops all nodes at once, so that nobody hands anything over.
func (c *nodes) halt() {
	for _, f := range c.up {
		check(c.t, f.quorum.Close())
	}
	for id := range c.up {
		c.stop(id)
	}
}

// settle waits until every running node knows of full in-sync sets under preferred leaders.
func (c *nodes) settle() {
	c.t.Helper()
	for _, f := range c.up {
		eventually(c.t, "the cluster is settled", func() bool {
			return f.Stats().LiveNodes == len(c.up) && !slices.ContainsFunc(f.Placements(), func(p Placement) bool {
				return len(p.ISR) < len(p.Replicas) || p.Leader != p.Replicas[0]
			})
		})
	}
}

// leader waits for a node that leads the partition and serves it.
func (c *nodes) leader(topic string, partition int32) (leader *fixture) {
	c.t.Helper()
	eventually(c.t, "the partition has a leader", func() bool {
		for _, leader = range c.up {
			if t := leader.view.Load().byName[topic]; t != nil {
				if r, err := t.readable(partition, -1); err == nil && r.Settled() {
					return true
				}
			}
		}
		return false
	})
	return leader
}

func (c *nodes) coordinator() *fixture {
	c.t.Helper()
	f := c.leader(cluster.StateTopic, 0)
	eventually(c.t, "the groups are loaded", func() bool { return f.consult(nil, func(*seat) error { return nil }) == nil })
	return f
}

func (c *nodes) client(options ...kgo.Opt) *kgo.Client {
	var seeds []string
	for _, f := range c.up {
		seeds = append(seeds, f.Addr())
	}
	client := must(kgo.NewClient(append(options, kgo.SeedBrokers(seeds...), kgo.MetadataMinAge(20*time.Millisecond), kgo.UnknownTopicRetries(-1),
		kgo.RecordPartitioner(kgo.ManualPartitioner()), kgo.RetryBackoffFn(func(int) time.Duration { return 20 * time.Millisecond }), kgo.RequestRetries(1000))...))
	c.t.Cleanup(client.Close)
	return client
}

func (c *nodes) create(topic string, partitions int32) {
	c.t.Helper()
	must(kadm.NewClient(c.client()).CreateTopic(c.t.Context(), partitions, -1, nil, topic))
	c.leader(topic, 0)
}

func (c *nodes) write(topic string, values ...string) {
	c.t.Helper()
	client := c.client()
	for _, value := range values {
		check(c.t, client.ProduceSync(c.t.Context(), &kgo.Record{Topic: topic, Value: []byte(value)}).FirstErr())
	}
}
