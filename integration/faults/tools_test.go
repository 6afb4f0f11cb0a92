//go:build interop

package faults_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	h "lifeboat/integration/harness"
)

func TestRestoreIntoAClusterThenReassignWithKafkasTool(t *testing.T) {
	t.Parallel()
	source, c, repository := h.StartBundled(t, "--fsync=false"), h.StartBundledNodes(t, 3), h.TempDir(t)
	source.CreateTopic(t, "orders", 3)
	source.Fill(t, "orders", 10, 5)
	source.DeleteRecords(t, "orders", 0, 7)
	source.Commit(t, "g", "orders", 0, 20)
	want := source.Read(t, "orders")
	h.Run(t, "backup", "--from", source.Addr, "--to", repository)
	h.Run(t, "restore", "--from", repository, "--to", c.Addr, "--replication-factor", "3")
	replicas := func(partition int32) []int32 {
		topics, err := c.Admin.ListTopics(h.Context(t), "orders")
		h.Check(t, err)
		return topics["orders"].Partitions[partition].Replicas
	}
	if got := replicas(0); len(got) != 3 || c.Commits(t, "g", "orders")[0] != 20 {
		t.Fatalf("the restored topic has replicas %v and commits %v", got, c.Commits(t, "g", "orders"))
	}

	plan := h.WriteFile(t, "plan.json", `{"version":1,"partitions":[{"topic":"orders","partition":0,"replicas":[3,2]}]}`)
	tool := func(action string) string {
		return h.Spawn(t, h.KafkaTool(t, "org.apache.kafka.tools.reassign.ReassignPartitionsCommand",
			"--bootstrap-server", c.Addr, "--reassignment-json-file", plan, action)).Expect(t, 0).Output()
	}
	h.Mentions(t, tool("--execute"), "Successfully started")
	h.Eventually(t, "the partition to move", func() error {
		if got := replicas(0); !slices.Equal(got, []int32{3, 2}) {
			return fmt.Errorf("its replicas are %v", got)
		}
		return nil
	})
	h.Mentions(t, tool("--verify"), "is completed")
	c.Nodes[2].Stop(t)
	h.Connect(t, strings.Join([]string{c.Nodes[0].Addr, c.Nodes[1].Addr}, ",")).Holds(t, "orders", want)
}
