//go:build bench

package main

import (
	"fmt"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"lifeboat/integration/harness"
)

func init() {
	for _, r := range []row{
		repeating(intake(plain, byCPU), brokerJob{ours: startBundledNodes, peer: startKafkaNodes}).row("intake-plain", "CPU-s", 2),
		brokerJob{run: failover, ours: startBundledNodes, peer: startKafkaNodes}.row("failover", "s", 2),
	} {
		r.name = "cluster" + r.name[len("broker"):]
		register(r)
	}
}

func startBundledNodes(t harness.T, synced bool) *harness.Cluster {
	peers := []string{harness.FreeAddr(t), harness.FreeAddr(t), harness.FreeAddr(t)}
	var nodes []*harness.Node
	for i := range peers {
		nodes = append(nodes, harness.BundledPeer(t, i, peers, fmt.Sprint("--fsync=", synced)))
	}
	return startProfiled(t, nodes...)
}

func startKafkaNodes(t harness.T, _ bool) *harness.Cluster {
	options := stockKafka("default.replication.factor=3", "min.insync.replicas=2")
	options.Nodes = 3
	return harness.StartKafka(t, options)
}

// failover times the first acknowledged write after kill -9 of the partition's leader.
func failover(t harness.T, c *harness.Cluster, _ bool) sample {
	topic := harness.Name("failover")
	c.CreateTopic(t, topic, 1)
	var leader int32
	harness.Eventually(t, "three replicas in sync", func() error {
		topics, err := c.Admin.ListTopics(harness.Context(t), topic)
		p := topics[topic].Partitions[0]
		if leader = p.Leader; err == nil && len(p.ISR) < 3 {
			err = fmt.Errorf("in sync are %v", p.ISR)
		}
		return err
	})
	// The client must not be what takes the time.
	client := c.NewClient(t, kgo.MetadataMinAge(20*time.Millisecond), kgo.RetryBackoffFn(func(int) time.Duration { return 20 * time.Millisecond }))
	write := func() {
		harness.Check(t, client.ProduceSync(harness.Context(t), &kgo.Record{Topic: topic}).FirstErr())
	}
	write()
	node := c.Nodes[leader-1]
	began := time.Now()
	node.Kill()
	write()
	s := sample{Figure: time.Since(began).Seconds()}
	node.Start(t)
	return s
}
