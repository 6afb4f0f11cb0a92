package broker

import (
	"os"
	"path/filepath"
	"slices"
	"syscall"
	"testing"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"lifeboat/broker/cluster"
	"lifeboat/broker/disk"
	"lifeboat/broker/quorum"
)

// createOn makes a topic of one partition on the given nodes. Configs are pairs of name and value.
func (c *nodes) createOn(topic string, replicas []int32, configs ...string) {
	c.t.Helper()
	rt := kmsg.CreateTopicsRequestTopic{Topic: topic, NumPartitions: -1, ReplicationFactor: -1,
		ReplicaAssignment: []kmsg.CreateTopicsRequestTopicReplicaAssignment{{Replicas: replicas}}}
	for pair := range slices.Chunk(configs, 2) {
		rt.Configs = append(rt.Configs, kmsg.CreateTopicsRequestTopicConfig{Name: pair[0], Value: &pair[1]})
	}
	response := ask[*kmsg.CreateTopicsResponse](c.up[replicas[0]], &kmsg.CreateTopicsRequest{Topics: []kmsg.CreateTopicsRequestTopic{rt}})
	wantCode(c.t, "create "+topic, response.Topics[0].ErrorCode, nil)
}

func (f *fixture) elect(topic string, how kadm.ElectLeadersHow) error {
	return kerr.ErrorForCode(ask[*kmsg.ElectLeadersResponse](f, &kmsg.ElectLeadersRequest{
		ElectionType: int8(how), Topics: []kmsg.ElectLeadersRequestTopic{{Topic: topic, Partitions: []int32{0}}},
	}).Topics[0].Partitions[0].ErrorCode)
}

func (f *fixture) awaitPlacement(topic string, leader int32, inSync int) {
	f.t.Helper()
	eventually(f.t, topic+" has the expected leader and in-sync set", func() bool {
		p := f.metadata().Placements[topic]
		return len(p) > 0 && p[0].Leader == leader && len(p[0].ISR) == inSync
	})
}

func TestAPreferredElectionNeedsItsNodeInSync(t *testing.T) {
	t.Parallel()
	c := planNodes(t, 3)
	for _, config := range c.configs {
		config.Settings["auto.leader.rebalance.enable"] = "false"
	}
	c.start(1, 2, 3)
	c.createOn("t", []int32{1, 2, 3})
	c.write("t", "kept")
	c.up[3].awaitPlacement("t", 1, 3)
	equal[error](t, "while it leads", c.up[3].elect("t", kadm.ElectPreferredReplica), kerr.ElectionNotNeeded)
	c.stop(1)
	c.up[3].awaitPlacement("t", 2, 2)
	equal[error](t, "while it is down", c.up[3].elect("t", kadm.ElectPreferredReplica), kerr.PreferredLeaderNotAvailable)
	c.start(1)
	c.up[3].awaitPlacement("t", 2, 3)
	check(t, c.up[3].elect("t", kadm.ElectPreferredReplica))
	c.up[3].awaitPlacement("t", 1, 3)
	c.leader("t", 0).holds("t", 0, "0:kept")
}

func TestAnIncompleteReplicaLeadsOnlyWhenAskedTo(t *testing.T) {
	t.Parallel()
	c, topics := threeNodes(t), []string{"asked", "automatic"}
	c.createOn("asked", []int32{1, 2}, "min.insync.replicas", "1")
	c.createOn("automatic", []int32{1, 2}, "min.insync.replicas", "1", "unclean.leader.election.enable", "true")
	for _, topic := range topics {
		c.write(topic, "on both")
	}
	c.settle()
	c.stop(2)
	for _, topic := range topics {
		c.write(topic, "on node 1")
	}
	c.stop(1)
	c.start(2)
	c.up[2].awaitPlacement("automatic", 2, 1)
	c.up[2].awaitPlacement("asked", cluster.NoLeader, 0)
	check(t, c.up[2].elect("asked", kadm.ElectLiveReplica))
	for _, topic := range topics {
		c.write(topic, "on node 2")
	}
	c.start(1)
	c.settle()
	for _, topic := range topics {
		c.up[1].holds(topic, 0, "0:on both", "1:on node 2") // it gave up what only it had
	}
}

func TestANodeWithFailingStorageHandsItsPartitionsOver(t *testing.T) {
	t.Parallel()
	c, memory, logs := planNodes(t, 3), disk.NewMemory(), &logBuffer{}
	check(t, os.Mkdir(filepath.Join(c.configs[1].Data, quorum.Folder), 0o700)) // Raft's own files are always real
	c.up[1] = connect(t, must(start(c.configs[1], memory, nil)), logs)
	c.start(2, 3)
	c.settle()
	c.createOn("t", []int32{1, 2, 3})
	c.write("t", "before")
	memory.SetHook(func(disk.Op, string) error { return syscall.EIO })
	defer memory.SetHook(nil)
	c.write("t", "after")
	c.up[2].awaitPlacement("t", 2, 2)
	c.up[2].holds("t", 0, "0:before", "1:after")
}
