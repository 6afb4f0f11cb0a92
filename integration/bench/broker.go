//go:build bench

package main

import (
	"fmt"
	"os/exec"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"lifeboat/integration/harness"
)

func init() {
	register(
		brokerJob{run: intake(plain, byCPU)}.row("intake-plain", "CPU-s", 2.5),
		brokerJob{run: intake(lz4, byCPU)}.row("intake-lz4", "CPU-s", 2),
		brokerJob{run: intake(plain, byWall), synced: true}.row("intake-plain-synced", "s", 3),
		brokerJob{run: serve, fill: plain}.row("serve-plain", "CPU-s", 1.5),
		brokerJob{run: ackDelay}.row("ack-p99", "ms", 1),
		brokerJob{run: ackDelay, synced: true}.row("ack-p99-synced", "ms", 1),
		brokerJob{run: createPartitions, synced: true}.row("create-2000-partitions", "s", 5),
		row{name: "broker/start", peer: "Apache Kafka", target: 30, prepare: func(harness.T) (ours, peer contender) {
			return coldStart(startBundled), coldStart(startKafka)
		}},
	)
}

// A starter starts a cluster that does, or does not, sync before it acknowledges.
type starter func(t harness.T, synced bool) *harness.Cluster

func startBundled(t harness.T, synced bool) *harness.Cluster {
	node := harness.BundledNode(t, harness.FreeAddr(t))
	node.Command = func() *exec.Cmd {
		return lifeboat(t, "broker", "--data", node.Dir, "--listen", node.Addr, fmt.Sprint("--fsync=", synced))
	}
	c := harness.StartCluster(t, true, node)
	t.Cleanup(func() { node.Stop(t) }) // a clean stop writes the profile
	return c
}

func startKafka(t harness.T, synced bool) *harness.Cluster {
	if synced {
		return harness.StartKafka(t, stockKafka("log.flush.interval.messages=1"))
	}
	return harness.StartKafka(t, stockKafka())
}

// A load makes one run against a cluster that stays up between runs.
type load func(t harness.T, c *harness.Cluster, check bool) sample

// brokerJob puts the same load on both brokers.
type brokerJob struct {
	run        load
	synced     bool
	fill       *workload // written before the runs
	ours, peer starter   // single nodes if nil
}

func (j brokerJob) row(name, unit string, target float64) row {
	if j.ours == nil {
		j.ours, j.peer = startBundled, startKafka
	}
	return row{name: "broker/" + name, peer: "Apache Kafka", unit: unit, target: target, prepare: func(t harness.T) (ours, peer contender) {
		if !*alone {
			peer = j.contender(t, j.peer)
			for range *warmups { // the JVM needs it more than we do
				peer(t, false)
			}
		}
		return j.contender(t, j.ours), peer
	}}
}

func (j brokerJob) contender(t harness.T, start starter) contender {
	c := start(t, j.synced)
	if j.fill != nil {
		j.fill.create(t, c)
		j.fill.produce(t, c)
	}
	return func(t harness.T, check bool) sample { return j.run(t, c, check) }
}

// cost is what some work costs a cluster. The figure is its wall time in seconds.
func cost(c *harness.Cluster, work func()) sample {
	settle()
	cpu, started := c.CPU(), time.Now()
	work()
	s := sample{Figure: time.Since(started).Seconds(), CPU: c.CPU() - cpu}
	for _, node := range c.Nodes {
		s.PeakRSS = max(s.PeakRSS, node.PeakRSS())
	}
	return s
}

func byWall(s sample) sample { return s }

func byCPU(s sample) sample {
	s.Figure, s.Note = s.CPU.Seconds(), fmt.Sprintf("%.1f s", s.Figure)
	return s
}

func intake(w *workload, figure func(sample) sample) load {
	return func(t harness.T, c *harness.Cluster, check bool) sample {
		w.pool()
		w.create(t, c)
		defer w.remove(t, c)
		s := cost(c, func() { w.produce(t, c) })
		if check {
			read := 0
			for _, partition := range digestTopics(t, c, w.topics()...) {
				read += partition.Records
			}
			if read != w.records {
				t.Fatalf("%d records can be read back, want %d", read, w.records)
			}
		}
		return figure(s)
	}
}

// serve reads all of plain with a consumer's default fetch sizes.
func serve(t harness.T, c *harness.Cluster, _ bool) sample {
	client, ctx := c.NewClient(t, kgo.ConsumeTopics(plain.name)), harness.Context(t)
	defer client.Close()
	return byCPU(cost(c, func() {
		for read := 0; read < plain.records; {
			fetches := client.PollFetches(ctx)
			harness.Check(t, fetches.Err())
			read += fetches.NumRecords()
		}
	}))
}

func createPartitions(t harness.T, c *harness.Cluster, _ bool) sample {
	defer wide.remove(t, c)
	return cost(c, func() { wide.create(t, c) })
}

// coldStart times a new process, on a folder that is ready for it, up to its first topic.
func coldStart(start starter) contender {
	return func(t harness.T, _ bool) sample {
		c := start(t, true)
		c.CreateTopic(t, "first", 1)
		node := c.Nodes[0]
		return sample{Figure: node.Age().Seconds(), CPU: node.CPU(), PeakRSS: node.PeakRSS()}
	}
}
