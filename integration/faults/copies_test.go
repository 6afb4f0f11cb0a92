//go:build interop

package faults_test

import (
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kmsg"

	h "lifeboat/integration/harness"
)

// standbyKey is the request that writes at original offsets.
const standbyKey kmsg.Key = 19522

// The answers to the first appends are never delivered, and the node that gave one dies for good.
func TestCopiesIntoAClusterSurviveALeadersDeath(t *testing.T) {
	t.Parallel()
	source, repository := h.StartBundled(t, "--fsync=false"), h.TempDir(t)
	source.CreateTopic(t, "orders", 3)
	source.Fill(t, "orders", 40, 25)
	source.DeleteRecords(t, "orders", 0, 7)
	source.Commit(t, "g", "orders", 0, 20)
	want := source.Read(t, "orders")
	h.Run(t, "backup", "--from", source.Addr, "--to", repository)
	slow := source.Proxy(t)
	slow.Trickle(1)
	for name, command := range map[string][]string{
		"restore": {"restore", "--from", repository},
		"mirror":  {"mirror", "--once", "--from", slow.Addr},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			c := h.StartBundledNodes(t, 3)
			c.CreateTopic(t, "orders", 3)
			topics, err := c.Admin.ListTopics(h.Context(t), "orders")
			h.Check(t, err)
			front, leader := c.Proxy(t), topics["orders"].Partitions[0].Leader
			appended := withholdOnceWritten(t, c, front)
			copier := h.Start(t, append(command, "--to", front.Addr)...)
			select {
			case <-appended:
			case <-copier.Done():
				t.Fatalf("it ended before its first append:\n%s", copier.Output())
			}
			c.Nodes[leader-1].Kill()
			front.SetFilter(nil)
			copier.Expect(t, 0)
			survivors := h.Connect(t, strings.Join([]string{c.Nodes[leader%3].Addr, c.Nodes[(leader+1)%3].Addr}, ","))
			survivors.Bundled = true
			survivors.Holds(t, "orders", want)
			if commits := survivors.Commits(t, "g", "orders"); commits[0] != 20 {
				t.Fatalf("the group's commits are %v", commits)
			}
		})
	}
}

// withholdOnceWritten drops the answers to writes at original offsets once orders/0 holds a record.
func withholdOnceWritten(t *testing.T, c *h.Cluster, front *h.Proxy) <-chan struct{} {
	written := make(chan struct{}, 1)
	front.SetFilter(func(x *h.Exchange) bool {
		if x.Key != standbyKey.Int16() {
			return true
		}
		ends, _ := c.Admin.ListEndOffsets(t.Context(), "orders")
		if end, _ := ends.Lookup("orders", 0); end.Offset <= 7 {
			return true
		}
		select {
		case written <- struct{}{}:
		default:
		}
		return false
	})
	return written
}
