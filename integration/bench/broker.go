//go:build bench

package main

import (
	"fmt"
	"math"
	"os/exec"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"lifeboat/integration/harness"
)

func init() {
	register(
		repeating(intake(plain, byCPU), brokerJob{}).row("intake-plain", "CPU-s", 2.5),
		repeating(intake(lz4, byCPU), brokerJob{}).row("intake-lz4", "CPU-s", 2),
		brokerJob{run: intake(plain, byWall), warm: intake(sip, byWall), synced: true}.row("intake-plain-synced", "s", 3),
		repeating(serve(plain), brokerJob{fill: plain}).row("serve-plain", "CPU-s", 1.5),
		repeating(serve(hot, idle), brokerJob{fill: hot, empty: idle}).row("serve-hot-among-idle", "CPU-s", 0),
		repeating(ackDelay, brokerJob{}).row("ack-p99", "ms", 1),
		repeating(ackDelay, brokerJob{synced: true}).row("ack-p99-synced", "ms", 1),
		brokerJob{run: createPartitions, warm: intake(sip, byWall), synced: true}.row("create-2000-partitions", "s", 5),
		row{name: "broker/start", peer: "Apache Kafka", target: 30, prepare: func(harness.T) (ours, peer contender) {
			return coldStart(startBundled), coldStart(startKafka)
		}},
	)
}

var (
	sip  = &workload{name: "sip", records: 100_000, topicCount: 1, partitions: 12, batchBytes: 16 << 10}
	idle = &workload{name: "idle", topicCount: 1, partitions: 1000}
)

// A starter starts a cluster that does, or does not, sync before it acknowledges.
type starter func(t harness.T, synced bool) *harness.Cluster

func startBundled(t harness.T, synced bool) *harness.Cluster {
	return startProfiled(t, harness.BundledNode(t, harness.FreeAddr(t), fmt.Sprint("--fsync=", synced)))
}

// startProfiled starts nodes of the bundled broker, of which -profile covers the first.
func startProfiled(t harness.T, nodes ...*harness.Node) *harness.Cluster {
	args := nodes[0].Command().Args[1:]
	nodes[0].Command = func() *exec.Cmd { return lifeboat(t, args...) }
	c := harness.StartCluster(t, true, nodes...)
	t.Cleanup(func() { nodes[0].Stop(t) }) // a clean stop writes the profile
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
	run, warm  load
	synced     bool
	fill       *workload // written before the runs
	empty      *workload // only created
	ours, peer starter   // single nodes if nil
}

// repeating returns a job that warms Apache Kafka with the very load that it measures.
func repeating(run load, j brokerJob) brokerJob {
	j.run, j.warm = run, run
	return j
}

func (j brokerJob) row(name, unit string, target float64) row {
	if j.ours == nil {
		j.ours, j.peer = startBundled, startKafka
	}
	return row{name: "broker/" + name, peer: "Apache Kafka", unit: unit, target: target, prepare: func(t harness.T) (ours, peer contender) {
		if !*alone {
			peer = j.contender(t, j.peer)
		}
		return j.contender(t, j.ours), peer
	}}
}

// warmUp repeats a load until the JVM has compiled it: until two runs in a row
// have saved under 5% of the CPU time of the best before them, or for half a minute
// and three runs.
func warmUp(t harness.T, c *harness.Cluster, run load) {
	best, began := time.Duration(math.MaxInt64), time.Now()
	for done, flat := 0, 0; flat < 2 && (done < 3 || time.Since(began) < 30*time.Second); done++ {
		cpu := run(t, c, false).CPU
		if flat++; cpu < best/100*95 {
			flat = 0
		}
		best = min(best, cpu)
		t.Logf("%-35s cpu %.2f s", "warming Apache Kafka", cpu.Seconds())
	}
}

func (j brokerJob) contender(t harness.T, start starter) contender {
	c := start(t, j.synced)
	if j.empty != nil {
		j.empty.create(t, c)
	}
	if j.fill != nil {
		j.fill.create(t, c)
		j.fill.produce(t, c)
	}
	if j.warm != nil && !c.Bundled && *warmups > 0 {
		warmUp(t, c, j.warm)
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

// serve reads all of the workloads with one consumer, at its default fetch sizes.
func serve(all ...*workload) load {
	var topics []string
	records := 0
	for _, w := range all {
		topics, records = append(topics, w.topics()...), records+w.records
	}
	return func(t harness.T, c *harness.Cluster, _ bool) sample {
		client, ctx := c.NewClient(t, kgo.ConsumeTopics(topics...)), harness.Context(t)
		defer client.Close()
		return byCPU(cost(c, func() {
			for read := 0; read < records; {
				fetches := client.PollFetches(ctx)
				harness.Check(t, fetches.Err())
				read += fetches.NumRecords()
			}
		}))
	}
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
