//go:build bench

package main

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"

	"lifeboat/integration/harness"
)

// mirrorMakerSettings tune MirrorMaker 2 for throughput between two single nodes, at least once.
const mirrorMakerSettings = `
clusters=FROM,TO
FROM->TO.enabled=true
tasks.max=2
plugin.discovery=service_load
replication.policy.class=org.apache.kafka.connect.mirror.IdentityReplicationPolicy
replication.factor=1
checkpoints.topic.replication.factor=1
heartbeats.topic.replication.factor=1
offset-syncs.topic.replication.factor=1
offset.storage.replication.factor=1
offset.storage.partitions=1
status.storage.replication.factor=1
status.storage.partitions=1
config.storage.replication.factor=1
emit.heartbeats.enabled=false
sync.topic.acls.enabled=false
sync.group.offsets.enabled=true
sync.group.offsets.interval.seconds=1
emit.checkpoints.interval.seconds=1
refresh.topics.interval.seconds=5
refresh.groups.interval.seconds=5
FROM.consumer.isolation.level=read_committed
FROM.consumer.max.poll.records=10000
FROM.consumer.max.partition.fetch.bytes=8388608
FROM.consumer.receive.buffer.bytes=-1
TO.producer.send.buffer.bytes=-1
TO.producer.batch.size=524288
TO.producer.linger.ms=10
TO.producer.buffer.memory=134217728
TO.producer.enable.idempotence=true
TO.producer.max.in.flight.requests.per.connection=5
`

// startMirrorMaker starts MirrorMaker 2 under cluster aliases of its own, so that it finds no earlier run's state.
func startMirrorMaker(t harness.T, from, to, glob string, codec harness.Codec) *harness.Process {
	settings := mirrorMakerSettings + fmt.Sprintf("FROM.bootstrap.servers=%s\nTO.bootstrap.servers=%s\nFROM->TO.topics=%s\nTO.producer.compression.type=%s\n",
		from, to, strings.ReplaceAll(glob, "*", ".*"), []string{"none", "gzip", "snappy", "lz4", "zstd"}[codec])
	settings = strings.NewReplacer("FROM", harness.Name("from"), "TO", harness.Name("to")).Replace(settings)
	// The heap is that of Kafka's connect-mirror-maker.sh.
	flags := slices.Concat(stockJVM[2:], []string{"-Xms256m", "-Xmx2g", "org.apache.kafka.connect.mirror.MirrorMaker"})
	return harness.Spawn(t, harness.KafkaJava(t, append(flags, harness.WriteFile(t, "mm2.properties", settings))...))
}

// timedSecondHalf measures a running mirror from when the target has half of the workload until it has
// all, and scales that to the whole, so that start-up and JIT do not count.
func timedSecondHalf(t harness.T, p *harness.Process, w *workload, target *harness.Cluster, servers ...server) sample {
	return secondHalf(t, p, int64(w.records), servers, func() (records int64) {
		ends, _ := target.Admin.ListEndOffsets(harness.Context(t), w.topics()...) // the topics may not be there yet
		ends.Each(func(end kadm.ListedOffset) { records += max(end.Offset, 0) })
		return records
	})
}

// secondHalf is timedSecondHalf for any measure of progress.
func secondHalf(t harness.T, p *harness.Process, total int64, servers []server, progress func() int64) sample {
	type moment struct {
		at           time.Time
		records      int64
		cpu, servers time.Duration
	}
	reach := func(records int64) (m moment) {
		for deadline := time.Now().Add(harness.Patience); m.records < records; {
			if time.Now().After(deadline) {
				t.Fatalf("the peer got no further than %d:\n%s", m.records, p.Output())
			}
			time.Sleep(50 * time.Millisecond)
			m = moment{records: progress(), at: time.Now(), cpu: p.CPU(), servers: serverCPU(servers)}
		}
		return m
	}
	half, end := reach(total/2), reach(total)
	if end.records == half.records {
		t.Fatalf("the second half was too quick to time")
	}
	whole := func(d time.Duration) time.Duration {
		return time.Duration(float64(d) * float64(total) / float64(end.records-half.records))
	}
	return sample{Figure: whole(end.at.Sub(half.at)).Seconds(), CPU: whole(end.cpu - half.cpu), PeakRSS: p.PeakRSS(), ServerCPU: whole(end.servers - half.servers)}
}
