//go:build bench

package main

import (
	"bufio"
	"bytes"
	"fmt"
	"hash/crc32"
	"os"
	"path/filepath"
	"slices"
	"sync"

	"github.com/twmb/franz-go/pkg/kgo"

	"lifeboat/integration/harness"
)

func init() {
	register(
		row{name: "connect/to-file", peer: "Connect", target: 3, prepare: toFileRow("", nil)},
		row{name: "connect/to-file-filtered", peer: "Connect", target: 2, prepare: toFileRow(`{type: filter, when: 'value.status == "paid"'}`, []byte(`"status":"paid"`))},
		row{name: "connect/from-file", peer: "Connect", target: 3, prepare: fromFileRow},
	)
}

// lineSum is a count and a checksum of values that does not depend on their order, which partitions do not share.
type lineSum struct{ count, bytes, sum int64 }

func (s *lineSum) add(value []byte) {
	s.count, s.bytes, s.sum = s.count+1, s.bytes+int64(len(value))+1, s.sum+int64(crc32.Checksum(value, castagnoli))
}

func (s lineSum) mustBe(t harness.T, want lineSum) {
	if s != want {
		t.Fatalf("the copy is %+v, want %+v", s, want)
	}
}

func sumFile(t harness.T, path string) (s lineSum) {
	f, err := os.Open(path)
	harness.Check(t, err)
	defer f.Close()
	lines := bufio.NewScanner(f)
	for lines.Buffer(make([]byte, 1<<20), 4<<20); lines.Scan(); {
		s.add(lines.Bytes())
	}
	harness.Check(t, lines.Err())
	return s
}

// sumTopic reads count records, and sums those that contain some text.
func sumTopic(t harness.T, c *harness.Cluster, topic string, count int, containing []byte) (s lineSum) {
	client := c.NewClient(t, kgo.ConsumeTopics(topic), kgo.FetchIsolationLevel(kgo.ReadCommitted()), kgo.FetchMaxPartitionBytes(4<<20))
	defer client.Close()
	for ctx := harness.Context(t); count > 0; {
		fetches := client.PollFetches(ctx)
		harness.Check(t, fetches.Err())
		fetches.EachRecord(func(r *kgo.Record) {
			if count--; bytes.Contains(r.Value, containing) {
				s.add(r.Value)
			}
		})
	}
	return s
}

// runPipeline times one pipeline, whose cluster, if it has one, is called "kafka".
func runPipeline(t harness.T, c *harness.Cluster, from, processors, to string) sample {
	text := fmt.Sprintf("pipelines:\n  %s:\n    source: %s\n    processors: [%s]\n    sink: %s\n", harness.Name("bench"), from, processors, to)
	var servers []server
	if c != nil {
		text, servers = fmt.Sprintf("%sclusters: {kafka: {brokers: [%q]}}\n", text, c.Addr), []server{c}
	}
	return timed(t, lifeboat(t, "run", "--once", harness.WriteFile(t, "bench.yaml", text)), servers...)
}

func toFileRow(processor string, containing []byte) func(harness.T) (ours, peer contender) {
	return func(t harness.T) (ours, peer contender) {
		c := lz4.source(t).Cluster
		want := sync.OnceValue(func() lineSum { return sumTopic(t, c, "lz4", lz4.records, containing) })
		ours = func(t harness.T, check bool) sample {
			path := filepath.Join(harness.TempDir(t), "out")
			s := runPipeline(t, c, "{type: kafka, cluster: kafka, topics: [lz4]}", processor, fmt.Sprintf("{type: file, path: %q}", path))
			if check {
				sumFile(t, path).mustBe(t, want())
			}
			return s
		}
		if *alone {
			return ours, nil
		}
		all := want()
		if containing != nil {
			all = sumTopic(t, c, "lz4", lz4.records, nil)
		}
		return ours, func(t harness.T, check bool) sample {
			path := filepath.Join(harness.TempDir(t), "out")
			p := startConnect(t, c, "connector.class=FileStreamSink\ntasks.max=1\ntopics=lz4\nfile="+path)
			s := secondHalf(t, p, all.bytes, []server{c}, func() int64 {
				if info, err := os.Stat(path); err == nil {
					return info.Size()
				}
				return 0
			})
			if check {
				sumFile(t, path).mustBe(t, all)
			}
			return s
		}
	}
}

// writeOrders writes a file of count orders, each between two pieces of text.
func writeOrders(t harness.T, count int, before, after string) string {
	path := filepath.Join(harness.TempDir(t), "orders")
	f, err := os.Create(path)
	harness.Check(t, err)
	defer f.Close()
	w := bufio.NewWriterSize(f, 1<<20)
	for i := range count {
		fmt.Fprintf(w, "%s%s%s\n", before, orders()[i%len(orders())].Value, after)
	}
	harness.Check(t, w.Flush())
	return path
}

func fromFileRow(t harness.T) (ours, peer contender) {
	into := &workload{name: "lines", records: plain.records, topicCount: 1, partitions: 1}
	path, c := writeOrders(t, into.records, "", ""), targetKafka(t)
	want := sumFile(t, path)
	contend := func(run func(harness.T) sample) contender {
		return func(t harness.T, check bool) sample {
			into.create(t, c)
			s := run(t)
			if check {
				sumTopic(t, c, into.name, into.records, nil).mustBe(t, want)
			}
			into.remove(t, c)
			return s
		}
	}
	return contend(func(t harness.T) sample {
			return runPipeline(t, c, fmt.Sprintf("{type: file, paths: [%q]}", path), "", "{type: kafka, cluster: kafka}")
		}), contend(func(t harness.T) sample {
			p := startConnect(t, c, "connector.class=FileStreamSource\ntasks.max=1\ntopic=lines\nfile="+path)
			defer p.Kill()
			return timedSecondHalf(t, p, into, c, c)
		})
}

// connectSettings tune a standalone worker for throughput, as mirrorMakerSettings do MirrorMaker.
const connectSettings = `
key.converter=org.apache.kafka.connect.storage.StringConverter
value.converter=org.apache.kafka.connect.storage.StringConverter
plugin.discovery=service_load
consumer.max.poll.records=10000
consumer.max.partition.fetch.bytes=8388608
consumer.receive.buffer.bytes=-1
producer.send.buffer.bytes=-1
producer.batch.size=524288
producer.linger.ms=10
producer.buffer.memory=134217728
`

func startConnect(t harness.T, c *harness.Cluster, connector string) *harness.Process {
	worker := fmt.Sprintf("%sbootstrap.servers=%s\nlisteners=http://%s\noffset.storage.file.filename=%s\n",
		connectSettings, c.Addr, harness.FreeAddr(t), filepath.Join(harness.TempDir(t), "offsets"))
	settle()
	// The heap is that of Kafka's connect-standalone.sh.
	return harness.Spawn(t, harness.KafkaJava(t, slices.Concat(stockJVM[2:], []string{
		"-Xms256m", "-Xmx2g", "org.apache.kafka.connect.cli.ConnectStandalone", harness.WriteFile(t, "worker.properties", worker),
		harness.WriteFile(t, "connector.properties", "name="+harness.Name("bench")+"\n"+connector),
	})...))
}
