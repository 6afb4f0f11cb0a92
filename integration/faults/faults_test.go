//go:build interop

// Package faults_test kills, freezes, cuts off and wipes the nodes of a cluster
// of real processes while clients record what they are told.
//
// LIFEBOAT_SEED picks the faults, and LIFEBOAT_FAULTS their number.
package faults_test

import (
	"context"
	"fmt"
	"maps"
	"math/rand/v2"
	"os"
	"slices"
	"strconv"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	h "lifeboat/integration/harness"
)

func TestMain(m *testing.M) { h.Main(m) }

// rig is three nodes that reach each other through proxies.
type rig struct {
	*h.Cluster
	*history
	t     *testing.T
	links [3][3]*h.Proxy // from, to
}

func newRig(t *testing.T) *rig {
	r := &rig{t: t, history: newHistory()}
	own := []string{h.FreeAddr(t), h.FreeAddr(t), h.FreeAddr(t)}
	var nodes []*h.Node
	for from := range own {
		peers := slices.Clone(own)
		for to := range own {
			if to != from {
				r.links[from][to] = h.NewProxy(t, own[to])
				peers[to] = r.links[from][to].Addr
			}
		}
		nodes = append(nodes, h.BundledPeer(t, from, peers, "--set", "broker.session.timeout.ms=1000", "--set", "replica.lag.time.max.ms=1000",
			"--set", "leader.imbalance.check.interval.seconds=1", "--set", "log.cleaner.backoff.ms=1000"))
	}
	r.Cluster = h.StartCluster(t, true, nodes...)
	r.CreateTopics(t, []string{plain, transactional}, partitions)
	t.Cleanup(func() {
		for i := 0; t.Failed() && i < len(r.Nodes); i++ {
			t.Logf("node %d:\n%s", i+1, r.Nodes[i].Output())
		}
	})
	return r
}

func (r *rig) cut(node int, from []int, down bool) {
	for _, other := range from {
		r.links[node][other].SetDown(down)
		r.links[other][node].SetDown(down)
	}
}

func others(node int) []int { return []int{(node + 1) % 3, (node + 2) % 3} }

// awaitInSync asks each node, since one that is behind still tells of the time before a fault.
func (r *rig) awaitInSync() {
	r.t.Helper()
	h.Eventually(r.t, "all replicas to be in sync", func() error {
		for _, node := range r.Nodes {
			client := r.client(kgo.SeedBrokers(node.Addr))
			topics, err := kadm.NewClient(client).ListTopicsWithInternal(h.Context(r.t))
			client.Close()
			topics.EachPartition(func(p kadm.PartitionDetail) {
				if len(p.ISR) < 3 {
					err = fmt.Errorf("%s/%d has %v in sync", p.Topic, p.Partition, p.ISR)
				}
			})
			if err != nil {
				return err
			}
		}
		return nil
	})
}

// awaitProgress waits until every partition has taken writes and a transaction has ended.
func (r *rig) awaitProgress(what string) {
	r.t.Helper()
	var before map[place]int
	r.note(func() { before = maps.Clone(r.progress) })
	h.Eventually(r.t, "writes to go on "+what, func() (err error) {
		r.note(func() {
			for _, p := range []place{{plain, 0, 0}, {plain, 1, 0}, {plain, 2, 0}, {topic: transactional}} {
				if r.progress[p] < before[p]+2 {
					err = fmt.Errorf("nothing is acknowledged for %+v", p)
				}
			}
		})
		return err
	})
}

var kinds = []string{"kill", "freeze", "cut off", "wipe", "stop", "cut one link of"}

// inflict begins a fault and returns what ends it.
func (r *rig) inflict(kind string, i int) (mend func()) {
	node := r.Nodes[i]
	switch kind {
	case "freeze":
		node.Signal(syscall.SIGSTOP)
		return func() { node.Signal(syscall.SIGCONT) }
	case "cut off", "cut one link of":
		from := others(i)
		if kind != "cut off" {
			from = from[:1]
		}
		r.cut(i, from, true)
		return func() { r.cut(i, from, false) }
	case "wipe":
		r.awaitInSync()
		node.Kill()
		h.Check(r.t, os.RemoveAll(node.Dir))
	case "stop":
		node.Stop(r.t)
	default:
		node.Kill()
	}
	return func() { node.Start(r.t) }
}

// verdict reads the end state with kcat and checks the history against it.
func (r *rig) verdict() []string {
	r.awaitInSync()
	closer := r.client(kgo.TransactionalID("writer"))
	defer closer.Close()
	h.Eventually(r.t, "the last transaction to end", func() error {
		_, _, err := closer.ProducerID(h.Context(r.t))
		return err
	})
	var final []entry
	commits := map[place]int64{}
	for _, topic := range []string{plain, transactional} {
		for p, records := range r.Read(r.t, topic) {
			for _, read := range records {
				final = append(final, entryOf(&kgo.Record{Topic: topic, Partition: int32(p), Offset: read.Offset, Value: read.Value}))
			}
		}
		for p, offset := range r.Commits(r.t, group, topic) {
			commits[place{topic, p, 0}] = offset
		}
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.check(final, commits)
}

func setting(name string, otherwise int) int {
	if n, err := strconv.Atoi(os.Getenv(name)); err == nil {
		return n
	}
	return otherwise
}

func TestNothingAcknowledgedIsLost(t *testing.T) {
	t.Parallel()
	seed, faults := uint64(setting("LIFEBOAT_SEED", 1)), len(kinds)
	if h.Long() {
		faults = 200
	}
	faults = setting("LIFEBOAT_FAULTS", faults)
	r, random := newRig(t), rand.New(rand.NewPCG(seed, 0))
	ctx, stop := context.WithCancel(t.Context())
	var clients sync.WaitGroup
	defer clients.Wait()
	defer stop()
	clients.Go(func() { r.produce(ctx) })
	clients.Go(func() { r.transact(ctx, rand.New(rand.NewPCG(seed, 1))) })
	clients.Go(func() { r.consume(ctx) })
	clients.Go(func() { r.consume(ctx) })
	r.awaitProgress("at the start")
	for i := range faults {
		kind, node, lasts := kinds[i%len(kinds)], random.IntN(3), time.Duration(random.IntN(2000))*time.Millisecond
		what := fmt.Sprintf("fault %d: %s node %d", i, kind, node+1)
		began, mend := time.Now(), r.inflict(kind, node)
		// Some faults end before, or just as, the others notice.
		if lasts < 1200*time.Millisecond && i >= len(kinds) {
			time.Sleep(lasts)
		} else {
			r.awaitProgress("during " + what)
		}
		mend()
		r.awaitProgress("after " + what)
		t.Logf("%s: %v", what, time.Since(began).Round(100*time.Millisecond))
	}
	stop()
	clients.Wait()
	if found := r.verdict(); len(found) > 0 || len(r.consumed) == 0 || len(r.commits) == 0 {
		t.Fatalf("seed %d, with %d records consumed:\n%s", seed, len(r.consumed), strings.Join(found[:min(len(found), 20)], "\n"))
	}
	t.Logf("%d faults: %d records acknowledged, %d consumed, %d transactions", faults, len(r.acknowledged), len(r.consumed), len(r.transactions))
}

// The planted bug is a leader that acknowledges before its followers have a
// record, which is what acks=1 asks for.
func TestTheCheckerCatchesAnEarlyAcknowledgement(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	r.awaitInSync()
	leader := func(via int) int {
		client := r.client(kgo.SeedBrokers(r.Nodes[via].Addr))
		defer client.Close()
		topics, _ := kadm.NewClient(client).ListTopics(h.Context(t), plain)
		return int(topics[plain].Partitions[0].Leader) - 1
	}
	old := leader(0)
	r.cut(old, others(old), true)
	hasty := r.client(kgo.SeedBrokers(r.Nodes[old].Addr), kgo.RequiredAcks(kgo.LeaderAck()), kgo.DisableIdempotentWrite())
	defer hasty.Close()
	for number := 1; ; number++ { // once the others have moved on, a write can only be lost
		moved := leader(others(old)[0]) != old
		sent, err := hasty.ProduceSync(h.Context(t), record(plain, 0, number)).First()
		h.Check(t, err)
		if r.acknowledged = append(r.acknowledged, entryOf(sent)); moved {
			break
		}
	}
	r.cut(old, others(old), false)
	if found := r.verdict(); len(found) == 0 || !strings.HasPrefix(found[0], "lost") {
		t.Fatalf("the checker found %q", found)
	}
}
