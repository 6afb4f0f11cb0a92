package harness

import (
	"fmt"
	"strings"
)

// BundledCluster is three nodes of the bundled broker for the whole package of tests, set up as [Bundled] is.
var BundledCluster = Shared(func(t T) *Cluster {
	return StartBundledNodes(t, 3, "--set", "log.retention.check.interval.ms=500", "--set", "log.cleaner.backoff.ms=200",
		"--set", "group.consumer.heartbeat.interval.ms=200")
})

// StartBundledNodes starts a cluster of `lifeboat broker` processes. Node i has the id i+1.
func StartBundledNodes(t T, n int, flags ...string) *Cluster {
	t.Helper()
	peers := make([]string, n)
	for i := range peers {
		peers[i] = FreeAddr(t)
	}
	var nodes []*Node
	for i := range n {
		nodes = append(nodes, BundledPeer(t, i, peers, flags...))
	}
	return StartCluster(t, true, nodes...)
}

// BundledPeer describes node i of a cluster, which takes the nodes to be at the given peer addresses.
func BundledPeer(t T, i int, peers []string, flags ...string) *Node {
	t.Helper()
	entries := make([]string, len(peers))
	for j, addr := range peers {
		entries[j] = fmt.Sprintf("%d=%s", j+1, addr)
	}
	return BundledNode(t, FreeAddr(t), append([]string{"--node", fmt.Sprint(i + 1), "--peers", strings.Join(entries, ",")}, flags...)...)
}
