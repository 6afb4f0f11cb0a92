//go:build interop

package roundtrip_test

import (
	"errors"
	"fmt"
	"testing"

	"github.com/twmb/franz-go/pkg/kmsg"

	h "lifeboat/integration/harness"
)

// TestThreeNodes keeps together all that needs a cluster, which is costly to start and to keep idle.
func TestThreeNodes(t *testing.T) {
	t.Parallel()
	cluster := h.StartKafka(t, h.KafkaOptions{Nodes: 3})
	j := job{cluster, cluster.CreateTopic(t, "orders", 6), h.NewFolder(t)}
	cluster.BeginTransaction(t).Produce(t, j.topic, 0, h.Numbered(-10, 10)...).Abort(t) // so that offsets shift
	cluster.Fill(t, j.topic, 30, 20)
	want := cluster.Read(t, j.topic)
	groups := commitOnEveryCoordinator(t, j)

	t.Run("leaders move and a broker restarts during a backup", func(t *testing.T) {
		proxy := cluster.Proxy(t)
		proxy.Trickle(2000)
		held, release := proxy.Hold(t, 6, kmsg.Fetch)
		run := h.Start(t, j.backupArgs(proxy.Addr)...)
		reached(t, run, held)
		cluster.MoveLeaders(t, j.topic)
		cluster.Nodes[1].Stop(t)
		release()
		cluster.Nodes[1].Start(t)
		run.Expect(t, 0)
	})
	t.Run("groups of three coordinators resume in a renamed topic", func(t *testing.T) {
		eachTarget(t, func(t *testing.T, target *h.Cluster) {
			as := h.Name("copy")
			h.Run(t, j.restoreArgs(target.Addr, as)...)
			got := target.Holds(t, as, want)
			for _, group := range groups {
				j.resumes(t, group, want, target, as, got)
			}
		})
	})
	t.Run("leaders move and a broker restarts during a restore", func(t *testing.T) {
		awaitFullISR(t, cluster, j.topic)
		proxy := cluster.Proxy(t)
		held, release := proxy.Hold(t, 0, kmsg.Produce)
		run := h.Start(t, j.restoreArgs(proxy.Addr, "moved")...)
		reached(t, run, held)
		cluster.MoveLeaders(t, "moved")
		cluster.Nodes[2].Stop(t)
		release()
		cluster.Nodes[2].Start(t)
		run.Expect(t, 0)
		got := cluster.Holds(t, "moved", want)
		for _, group := range groups {
			j.resumes(t, group, want, cluster, "moved", got)
		}
	})
	t.Run("the replication factor is a choice", func(t *testing.T) {
		h.Run(t, j.restoreArgs(cluster.Addr, "twice", "--replication-factor", "2")...)
		cluster.Holds(t, "twice", want)
		meta, err := cluster.Admin.Metadata(h.Context(t), "twice")
		h.Check(t, err)
		if n := meta.Topics["twice"].Partitions.NumReplicas(); n != 2 {
			t.Fatalf("the topic has %d replicas", n)
		}
	})
}

func commitOnEveryCoordinator(t *testing.T, j job) (groups []string) {
	coordinators := map[int32]bool{}
	for i := int32(0); len(coordinators) < 3; i++ {
		if i == 30 {
			t.Fatalf("%d groups have only the coordinators %v", i, coordinators)
		}
		group := fmt.Sprint("spread-", i)
		j.source.Commit(t, group, j.topic, 0, 25+int64(i))
		j.source.Commit(t, group, j.topic, 1+i%5, 7*int64(i))
		coordinators[j.source.Admin.FindGroupCoordinators(h.Context(t), group)[group].NodeID] = true
		groups = append(groups, group)
	}
	return groups
}

func awaitFullISR(t *testing.T, c *h.Cluster, topic string) {
	h.Eventually(t, "every replica to catch up", func() error {
		meta, err := c.Admin.Metadata(h.Context(t), topic)
		for _, p := range meta.Topics[topic].Partitions {
			if len(p.ISR) < len(p.Replicas) {
				return errors.New("one is behind")
			}
		}
		return err
	})
}
