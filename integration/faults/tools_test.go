//go:build interop

package faults_test

import (
	"fmt"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	h "lifeboat/integration/harness"
)

func TestANodeIsReplacedWithKafkasTools(t *testing.T) {
	t.Parallel()
	peers := []string{h.FreeAddr(t), h.FreeAddr(t), h.FreeAddr(t), h.FreeAddr(t)}
	c := h.StartCluster(t, true, h.BundledPeer(t, 0, peers[:3]), h.BundledPeer(t, 1, peers[:3]), h.BundledPeer(t, 2, peers[:3]))
	c.CreateTopic(t, "orders", 1)
	c.Fill(t, "orders", 10, 5)
	c.Commit(t, "g", "orders", 0, 20)
	want := c.Read(t, "orders")
	added := h.StartCluster(t, true, h.BundledPeer(t, 3, peers))
	tool := func(class string, args ...string) string {
		return h.Spawn(t, h.KafkaTool(t, "org.apache.kafka.tools."+class, append(args, "--bootstrap-server", added.Addr)...)).Expect(t, 0).Output()
	}

	plan := h.WriteFile(t, "plan.json", `{"version":1,"partitions":[{"topic":"orders","partition":0,"replicas":[4,3]},
		{"topic":"__consumer_offsets","partition":0,"replicas":[4,3,2]}]}`)
	h.Mentions(t, tool("reassign.ReassignPartitionsCommand", "--reassignment-json-file", plan, "--execute"), "Successfully started")
	h.Eventually(t, "the partitions to move", func() error {
		topics, err := added.Admin.ListTopicsWithInternal(h.Context(t))
		for name, topic := range topics {
			if replicas := topic.Partitions[0].Replicas; slices.Contains(replicas, 1) || replicas[0] != 4 {
				err = fmt.Errorf("%s is on %v", name, replicas)
			}
		}
		return err
	})
	h.Mentions(t, tool("reassign.ReassignPartitionsCommand", "--reassignment-json-file", plan, "--verify"), "orders-0 is completed")
	c.Nodes[0].Stop(t)
	h.Mentions(t, tool("ClusterTool", "unregister", "--id", "1"), "no longer registered")

	c.Nodes[2].Stop(t) // nodes 2 and 4 are a majority only if node 1 no longer counts
	added.CreateTopic(t, "later", 1)
	added.Holds(t, "orders", want)
	if commits := added.Commits(t, "g", "orders"); commits[0] != 20 {
		t.Fatalf("the group's commits are %v", commits)
	}
}

// exampleCluster returns a copy of configs/cluster.yaml that uses free ports, and its nodes' addresses.
func exampleCluster(t *testing.T) (config string, addrs []string) {
	text, err := os.ReadFile(filepath.Join(h.Root(t), "configs", "cluster.yaml"))
	h.Check(t, err)
	var moves []string
	for node := 1; node <= 3; node++ {
		addrs = append(addrs, h.FreeAddr(t))
		moves = append(moves, fmt.Sprint("127.0.0.1:909", node), addrs[node-1], fmt.Sprint("127.0.0.1:919", node), h.FreeAddr(t))
	}
	return h.WriteFile(t, "cluster.yaml", strings.NewReplacer(moves...).Replace(string(text))), addrs
}

func shows(t *testing.T, what, pattern string, text func() string) {
	t.Helper()
	h.Eventually(t, what+" to show "+pattern, func() error {
		if got := text(); !regexp.MustCompile(pattern).MatchString(got) {
			return fmt.Errorf("it shows:\n%s", got)
		}
		return nil
	})
}

func page(url string) func() string {
	return func() string {
		response, err := http.Get(url)
		if err != nil {
			return err.Error()
		}
		defer response.Body.Close()
		body, _ := io.ReadAll(response.Body)
		return string(body)
	}
}

func TestTheExampleClusterRunsAndShowsItsReplicas(t *testing.T) {
	t.Parallel()
	config, addrs := exampleCluster(t)
	together := h.Start(t, "run", config)
	for _, addr := range addrs {
		together.Await(t, "the nodes to listen", func() error { return h.Listening(addr) })
	}
	c := h.Connect(t, strings.Join(addrs, ","))
	shows(t, "the cluster", "3 nodes", func() string {
		nodes, _ := c.Admin.ListBrokers(h.Context(t))
		return fmt.Sprint(len(nodes), " nodes")
	})
	c.CreateTopic(t, "orders", 1)
	c.Fill(t, "orders", 2, 5)
	want := c.Read(t, "orders")
	together.Stop(t)

	console := h.FreeAddr(t)
	h.Start(t, "broker", "--config", config, "--as", "node1", "--http", console)
	h.Start(t, "broker", "--config", config, "--as", "node2")
	third := h.Start(t, "broker", "--config", config, "--as", "node3")
	topics := func() string {
		return h.Start(t, "topics", "describe", "orders", "--brokers", addrs[0]).Wait(t).Output()
	}
	metrics := page("http://" + console + "/metrics")
	shows(t, "the metrics", `(?s)_live_nodes\S* 3\n.*_under_replicated_partitions\S* 0\n`, metrics)
	shows(t, "lifeboat topics", `\[\d \d \d\] +\[\d \d \d\]`, topics)
	third.Stop(t)
	shows(t, "the metrics", `(?s)_live_nodes\S* 2\n.*_under_replicated_partitions\S* 2\n`, metrics)
	shows(t, "lifeboat topics", `\[\d \d \d\] +\[[12] [12]\]`, topics)
	shows(t, "the console", `"in_sync": ?\[\s*[12],\s*[12]\s*\]`, page("http://"+console+"/api/v1/clusters/node1/topic?name=orders"))
	h.Connect(t, addrs[0]).Holds(t, "orders", want)
}
