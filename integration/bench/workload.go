//go:build bench

package main

import (
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"
	"golang.org/x/sync/errgroup"

	"lifeboat/integration/harness"
)

// workload is a number of records, and how a producer laid them out.
type workload struct {
	name       string
	records    int
	topicCount int
	partitions int // of each topic
	batchBytes int // before compression
	codec      harness.Codec

	home   *shelf                  // the cluster that holds it; narrow if nil
	draw   func() []harness.Record // the records that it cycles through; orders if nil
	idle   int                     // further partitions of each topic, which stay empty
	groups int                     // consumer groups, each with a commit on every partition
	// lay, if set, returns the log of a partition of so many records, which no producer could write as quickly.
	lay     func(records int) []byte
	configs []string

	cut     sync.Once
	batches []kmsg.RecordBatch
}

var (
	plain = &workload{name: "plain", records: 2_000_000, topicCount: 1, partitions: 12, batchBytes: 16 << 10}
	hot   = &workload{name: "hot", records: 2_000_000, topicCount: 1, partitions: 1, batchBytes: 16 << 10}
	lz4   = &workload{name: "lz4", records: 2_000_000, topicCount: 1, partitions: 12, batchBytes: 16 << 10, codec: harness.LZ4}
	zstd  = &workload{name: "zstd", records: 2_000_000, topicCount: 1, partitions: 12, batchBytes: 512 << 10, codec: harness.Zstd}
	wide  = &workload{name: "wide", records: 400_000, topicCount: 200, partitions: 10, batchBytes: 16 << 10, codec: harness.LZ4, home: wideShelf}
)

// pattern matches the workload's topics and no others.
func (w *workload) pattern() string {
	if w.topicCount == 1 {
		return w.name
	}
	return w.name + "-*"
}

func (w *workload) topics() []string {
	if w.topicCount == 1 {
		return []string{w.name}
	}
	topics := make([]string, w.topicCount)
	for i := range topics {
		topics[i] = fmt.Sprintf("%s-%03d", w.name, i)
	}
	return topics
}

// create creates the workload's topics, empty.
func (w *workload) create(t harness.T, c *harness.Cluster, configs ...string) {
	c.CreateTopics(t, w.topics(), w.partitions+w.idle, slices.Concat(w.configs, configs)...)
}

func (w *workload) drawn() []harness.Record {
	if w.draw == nil {
		return orders()
	}
	return w.draw()
}

// pool is the records cut into the workload's batches, a millisecond between records. Encoding them
// once keeps the load cheap.
func (w *workload) pool() []kmsg.RecordBatch {
	w.cut.Do(func() {
		const batchHeader, recordOverhead = 61, 10
		var records []harness.Record
		size := batchHeader
		for _, order := range w.drawn() {
			length := len(order.Key) + len(order.Value) + recordOverhead
			for _, h := range order.Headers {
				length += len(h.Key) + len(h.Value) + 2
			}
			if size += length; size > w.batchBytes && len(records) > 0 {
				w.batches = append(w.batches, harness.NewBatch(w.codec, records...))
				records, size = nil, batchHeader+length
			}
			order.Timestamp = int64(len(records))
			records = append(records, order)
		}
	})
	return w.batches
}

// cursor walks one partition through the pool.
type cursor struct{ next, written, share int }

func (c *cursor) batch(w *workload) kmsg.RecordBatch {
	b := w.pool()[c.next%len(w.pool())]
	if left := c.share - c.written; int(b.NumRecords) > left {
		b = harness.NewBatch(w.codec, w.drawn()[c.next%1000*31:][:left]...)
	}
	b.FirstSequence = int32(c.written)
	c.next++
	c.written += int(b.NumRecords)
	return b
}

// produce writes the workload as the Java client would: idempotently, with acks=all, one batch
// for each partition in a request, and five requests in flight to each leader. A partition's
// timestamps rise by a millisecond a record, and end at about the present.
func (w *workload) produce(t harness.T, c *harness.Cluster) {
	producer, _, err := c.Client.ProducerID(harness.Context(t))
	harness.Check(t, err)
	meta, err := c.Admin.Metadata(harness.Context(t), w.topics()...)
	harness.Check(t, err)
	total := w.topicCount * w.partitions
	start := time.Now().UnixMilli() - int64(w.records/total)
	var leaders errgroup.Group
	for _, broker := range meta.Brokers {
		conn := harness.Dial(t, fmt.Sprintf("%s:%d", broker.Host, broker.Port))
		leaders.Go(func() error {
			stream := producerStream{w: w, conn: conn, producer: producer, start: start}
			for i, topic := range w.topics() {
				cursors := map[int32]*cursor{}
				for _, p := range meta.Topics[topic].Partitions {
					if n := i*w.partitions + int(p.Partition); p.Leader == broker.NodeID && int(p.Partition) < w.partitions {
						cursors[p.Partition] = &cursor{next: n * 613, share: (w.records + n) / total}
					}
				}
				if err := stream.write(topic, cursors); err != nil {
					return err
				}
			}
			return stream.await(0)
		})
	}
	harness.Check(t, leaders.Wait())
}

const produceVersion = 11

type producerStream struct {
	w               *workload
	conn            *harness.Conn
	producer, start int64
	inFlight        int
}

func (s *producerStream) write(topic string, cursors map[int32]*cursor) error {
	for len(cursors) > 0 {
		data := kmsg.ProduceRequestTopic{Topic: topic}
		for partition, c := range cursors {
			b := c.batch(s.w)
			b.ProducerID, b.ProducerEpoch = s.producer, 0
			b.FirstTimestamp += s.start + int64(b.FirstSequence)
			b.MaxTimestamp += s.start + int64(b.FirstSequence)
			data.Partitions = append(data.Partitions, kmsg.ProduceRequestTopicPartition{Partition: partition, Records: harness.Seal(b)})
			if c.written == c.share {
				delete(cursors, partition)
			}
		}
		if err := s.await(4); err != nil {
			return err
		}
		if err := s.conn.Send(produceRequest(data)); err != nil {
			return err
		}
		s.inFlight++
	}
	return nil
}

// await reads responses until no more than limit requests are in flight.
func (s *producerStream) await(limit int) error {
	for ; s.inFlight > limit; s.inFlight-- {
		if err := acknowledged(s.conn); err != nil {
			return err
		}
	}
	return nil
}

func produceRequest(data kmsg.ProduceRequestTopic) *kmsg.ProduceRequest {
	return &kmsg.ProduceRequest{Version: produceVersion, Acks: -1, TimeoutMillis: 60_000, Topics: []kmsg.ProduceRequestTopic{data}}
}

// acknowledged reads the response to a produceRequest.
func acknowledged(conn *harness.Conn) error {
	resp := &kmsg.ProduceResponse{Version: produceVersion}
	if err := conn.Receive(resp); err != nil {
		return err
	}
	for _, p := range resp.Topics[0].Partitions {
		if err := kerr.ErrorForCode(p.ErrorCode); err != nil {
			return fmt.Errorf("produce to %s/%d: %w", resp.Topics[0].Topic, p.Partition, err)
		}
	}
	return nil
}
