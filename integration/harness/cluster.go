package harness

import (
	"fmt"
	"os/exec"
	"strings"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// Cluster is Apache Kafka or the bundled broker, running.
type Cluster struct {
	Addr    string // host:port of every node, joined by commas
	Bundled bool
	Nodes   []*Node
	Secure  *Secure // set if asked for in KafkaOptions
	Client  *kgo.Client
	Admin   *kadm.Client
}

// Node is one server of a cluster. Its Process can be stopped or killed, and Start brings it back.
// Node i of Apache Kafka has the id i+1.
type Node struct {
	*Process
	Addr    string
	Dir     string // its data
	Command func() *exec.Cmd

	owner T
}

// StartCluster starts the nodes and waits until each of them knows all the others.
func StartCluster(t T, bundled bool, nodes ...*Node) *Cluster {
	t.Helper()
	var addrs []string
	for _, n := range nodes {
		n.owner = t
		n.Process = Spawn(t, n.Command())
		addrs = append(addrs, n.Addr)
	}
	for _, n := range nodes {
		n.awaitBrokers(t, len(nodes))
	}
	c := Connect(t, strings.Join(addrs, ","))
	c.Bundled, c.Nodes = bundled, nodes
	return c
}

// Connect returns a cluster that was started some other way, such as by `lifeboat mount`.
func Connect(t T, addr string) *Cluster {
	t.Helper()
	c := &Cluster{Addr: addr}
	c.Client = c.NewClient(t)
	c.Admin = kadm.NewClient(c.Client)
	c.Admin.SetTimeoutMillis(int32(Patience.Milliseconds()))
	return c
}

// NewClient returns a client that sends each record to the partition it names.
func (c *Cluster) NewClient(t T, opts ...kgo.Opt) *kgo.Client {
	t.Helper()
	client, err := kgo.NewClient(append([]kgo.Opt{
		kgo.SeedBrokers(strings.Split(c.Addr, ",")...),
		kgo.RecordPartitioner(kgo.ManualPartitioner()),
		kgo.MetadataMinAge(10 * time.Millisecond),
		kgo.RetryBackoffFn(func(int) time.Duration { return 50 * time.Millisecond }),
		kgo.RequestRetries(400),
		kgo.RequestTimeoutOverhead(30 * time.Second),
		kgo.UnknownTopicRetries(400),
		kgo.DisableClientMetrics(),
	}, opts...)...)
	Check(t, err)
	t.Cleanup(client.Close)
	return client
}

// CPU is the processor time that the nodes have used since they last started.
func (c *Cluster) CPU() time.Duration {
	var sum time.Duration
	for _, n := range c.Nodes {
		sum += n.CPU()
	}
	return sum
}

// Start starts a stopped node on its old address and data, and waits until it answers.
func (n *Node) Start(t T) {
	t.Helper()
	n.Process = Spawn(ownedBy{t, n.owner}, n.Command())
	n.awaitBrokers(t, 1)
}

// Restart stops the node cleanly and starts it again.
func (n *Node) Restart(t T) {
	t.Helper()
	n.Stop(t)
	n.Start(t)
}

// ownedBy lets a test restart a node that must outlive it.
type ownedBy struct {
	T
	owner T
}

func (o ownedBy) Cleanup(f func()) { o.owner.Cleanup(f) }

func (n *Node) awaitBrokers(t T, want int) {
	t.Helper()
	n.Await(t, n.Addr+" to listen", func() error { return Listening(n.Addr) })
	client, err := kgo.NewClient(kgo.SeedBrokers(n.Addr), kgo.DisableClientMetrics())
	Check(t, err)
	defer client.Close()
	n.Await(t, n.Addr+" to know its cluster", func() error {
		req := kmsg.NewPtrMetadataRequest()
		req.Topics = []kmsg.MetadataRequestTopic{}
		resp, err := req.RequestWith(Context(t), client.SeedBrokers()[0])
		if err == nil && len(resp.Brokers) < want {
			err = fmt.Errorf("it knows %d of %d brokers", len(resp.Brokers), want)
		}
		return err
	})
}
