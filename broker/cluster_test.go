package broker

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"net"
	"os"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"lifeboat/broker/cluster"
	"lifeboat/internal/standby"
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

func TestAClusterSurvivesTheLossOfEachNodesDisk(t *testing.T) {
	t.Parallel()
	c := threeNodes(t)
	c.create("t", 6)
	c.settle()
	for _, f := range c.up {
		if leading := f.Stats().Leading; leading < 2 || leading > 3 {
			t.Fatalf("node %d leads %d of 7 partitions", f.node, leading)
		}
	}
	var want []string
	for id := int32(1); id <= 3; id++ {
		c.write("t", fmt.Sprint("v", id))
		want = append(want, fmt.Sprintf("%d:v%d", id-1, id))
		check(t, kadm.NewClient(c.client()).CommitAllOffsets(t.Context(), "g", kadm.Offsets{"t": {0: {Topic: "t", At: int64(id), LeaderEpoch: -1}}}))
		c.stop(id)
		c.leader("t", 0).holds("t", 0, want...)
		coordinator := c.leader(cluster.StateTopic, 0)
		eventually(t, "the groups are loaded", func() bool { return coordinator.consult(nil, func(*seat) error { return nil }) == nil })
		equal(t, "committed offset", must(coordinator.committed("g", "t")), int64(id))
		check(t, os.RemoveAll(c.configs[id].Data))
		c.start(id)
		c.settle()
	}
	c.leader("t", 0).holds("t", 0, want...)
}

func TestTooFewReplicasRefuseWritesAndHideThem(t *testing.T) {
	t.Parallel()
	c := threeNodes(t)
	must(kadm.NewClient(c.client()).CreateTopic(t.Context(), 1, 3, map[string]*string{"min.insync.replicas": new("3")}, "t"))
	c.write("t", "safe")
	c.settle()
	leader := c.leader("t", 0)
	follower := leader.node%3 + 1
	wantCode(t, "a write to a follower", c.up[follower].produce("t", 0, batchOf("x")).ErrorCode, kerr.NotLeaderForPartition)
	c.stop(follower)
	eventually(t, "the leader knows", func() bool { return leader.Stats().UnderMinISR == 1 })
	wantCode(t, "acks=all", leader.produce("t", 0, batchOf("refused")).ErrorCode, kerr.NotEnoughReplicas)
	relaxed := produceRequest("t", 0, batchOf("relaxed"))
	relaxed.Acks = 1
	equal(t, "offset with acks=1", ask[*kmsg.ProduceResponse](leader, relaxed, 12).Topics[0].Partitions[0].BaseOffset, 1)
	leader.holds("t", 0, "0:safe")
	c.start(follower)
	eventually(t, "the write shows", func() bool { return leader.fetch("t", 0, 0, 1).HighWatermark == 2 })
}

func TestClaimsAndTransactionsMoveWithTheirPartitions(t *testing.T) {
	t.Parallel()
	c := threeNodes(t)
	c.create("t", 3)
	c.create("copy", 1)
	c.settle()
	first := c.leader("copy", 0)
	claimed := first.standby(standby.Claim, "mirror", standby.RequestPartition{Topic: "copy"})
	check(t, first.standby(standby.Append, "", standby.RequestPartition{
		Topic: "copy", Epoch: claimed.Epoch, NewEnd: 10, Checkpoint: []byte("at"), Batches: [][]byte{batchAt(7, "seventh")},
	}).Err())
	producer := c.client(kgo.TransactionalID("x"))
	check(t, producer.BeginTransaction())
	for p := range int32(3) {
		check(t, producer.ProduceSync(t.Context(), &kgo.Record{Topic: "t", Partition: p, Value: []byte("whole")}).FirstErr())
	}
	for _, id := range slices.Compact([]int32{c.leader(cluster.StateTopic, 0).node, first.node}) {
		c.stop(id)
		state := c.leader("copy", 0).standby(standby.Describe, "", standby.RequestPartition{Topic: "copy"})
		equal(t, "the claim", fmt.Sprint(state.Owner, state.End, string(state.Checkpoint)), "mirror10at")
		c.start(id)
		c.settle()
	}
	check(t, producer.EndTransaction(t.Context(), kgo.TryCommit))
	for p := range int32(3) {
		eventually(t, "the commit shows", func() bool { return slices.Equal(c.leader("t", p).read("t", p), []string{"0:whole"}) })
	}
}

func TestASingleNodeGrowsIntoAClusterAndNodesComeAndGo(t *testing.T) {
	t.Parallel()
	c := planNodes(t, 4)
	three := map[int32]string{}
	for id := int32(1); id <= 3; id++ {
		config := c.configs[id]
		three[id], config.Peers = config.Peers[id], three
		c.configs[id] = config
	}
	alone := onDisk(t, c.configs[2].Data)
	alone.create("t", 1)
	alone.put("t", 0, batchOf("old"))
	identity := alone.metadata().Identity.ID
	alone.stop()

	c.start(1, 2, 3)
	c.settle()
	equal(t, "cluster id", c.up[1].metadata().Identity.ID, identity)
	c.start(4)
	c.stop(2)
	if _, err := Start(alone.config); err == nil || !strings.Contains(err.Error(), "node of a cluster") {
		t.Fatalf("starting a node's folder alone gave: %v", err)
	}
	unregister := func() int16 {
		return ask[*kmsg.UnregisterBrokerResponse](c.up[1], &kmsg.UnregisterBrokerRequest{BrokerID: 2}).ErrorCode
	}
	wantCode(t, "removing a node with replicas", unregister(), kerr.InvalidRequest)
	moves := kadm.AlterPartitionAssignmentsReq{"t": {0: {4, 1, 3}}, cluster.StateTopic: {0: {1, 3, 4}}}
	check(t, must(kadm.NewClient(c.client()).AlterPartitionAssignments(t.Context(), moves)).Error())
	eventually(t, "node 2 is removed", func() bool { return unregister() == 0 })
	eventually(t, "node 4 leads", func() bool { return c.leader("t", 0).node == 4 })
	c.settle()
	c.up[4].holds("t", 0, "0:old")
	c.stop(1) // the other two are a majority only if node 2 no longer counts
	c.create("later", 1)
	c.write("t", "new")
}

func TestTheLastSurvivorRebuildsItsCluster(t *testing.T) {
	t.Parallel()
	c := threeNodes(t)
	c.create("t", 1)
	c.write("t", "kept")
	c.settle()
	for _, f := range c.up {
		check(t, f.quorum.Close()) // so that nobody hands anything over
	}
	for id := range c.configs {
		c.stop(id)
	}
	dir := c.configs[3].Data
	check(t, errors.Join(os.RemoveAll(c.configs[1].Data), os.RemoveAll(c.configs[2].Data), os.Rename(dir+"/raft", dir+"/aside")))
	if _, err := Start(Config{Data: dir, Listen: "127.0.0.1:0"}); err == nil || !strings.Contains(err.Error(), "raft/") {
		t.Fatalf("starting without the metadata gave: %v", err)
	}
	check(t, os.Rename(dir+"/aside", dir+"/raft"))
	equal(t, "doubtful partitions", len(must(DeclareLastSurvivor(dir, 3))), 0)
	c.start(3, 1, 2)
	c.settle()
	c.leader("t", 0).holds("t", 0, "0:kept")
}

func TestADamagedReplicaIsCopiedAgain(t *testing.T) {
	t.Parallel()
	c := threeNodes(t)
	c.create("t", 1)
	c.write("t", "precious")
	c.settle()
	id := c.leader("t", 0).node
	c.stop(id)
	flipBit(t, c.configs[id].Data+"/logs/t-*/*.log", func(data []byte) int { return strings.Index(string(data), "precious") })
	c.start(id)
	eventually(t, "the node serves the record again", func() bool {
		p := c.up[id].fetch("t", 0, 0, 1<<20)
		return strings.Contains(string(p.RecordBatches), "precious")
	})
	equal(t, "the log tells of it", strings.Contains(c.up[id].logs.String(), "copied again"), true)
}

func TestNodesRefuseAStrangerAndEncryptWithTLS(t *testing.T) {
	t.Parallel()
	c, files := planNodes(t, 3), certificates(t)
	for id, config := range c.configs {
		config.Secret, config.TLS = "the secret of this cluster", &TLS{CertFile: files.CertFile, KeyFile: files.KeyFile}
		c.configs[id] = config
	}
	logs, wrong := &logBuffer{}, c.configs[3]
	wrong.Secret, wrong.Logger = "the secret of another one", testConfig(logs).Logger
	brokers := []*Broker{must(Start(c.configs[1])), must(Start(c.configs[2])), must(Start(wrong))}
	eventually(t, "the stranger is told", func() bool { return strings.Contains(logs.String(), "different secrets") })
	equal(t, "the stranger has joined", brokers[2].joined(), false)
	check(t, brokers[2].Close())
	brokers[2] = must(Start(c.configs[3]))
	for _, b := range brokers {
		eventually(t, "all are in sync", func() bool { return b.Stats().LiveNodes == 3 && b.Stats().UnderReplicated == 0 })
	}
	for _, b := range brokers {
		check(t, b.Close())
	}
}
