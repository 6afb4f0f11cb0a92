package broker

import (
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"lifeboat/broker/cluster"
	"lifeboat/internal/standby"
)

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
		equal(t, "committed offset", must(c.coordinator().committed("g", "t")), int64(id))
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
	c.halt()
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
