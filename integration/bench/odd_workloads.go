//go:build bench

package main

import (
	"encoding/binary"
	"fmt"
	"math/rand/v2"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"lifeboat/integration/harness"
)

// oddWorkloads are shapes of data other than those that the targets are set on, of 100 to 250 MB each.
var oddWorkloads = []*workload{
	odd(&workload{name: "reseeded", records: 500_000, partitions: 5, codec: harness.FramedSnappy, draw: seeded(77, 72_000, newOrder)}),
	odd(&workload{name: "tiny", records: 6_000_000, draw: seeded(3, 1_200_000, newReading)}),
	odd(&workload{name: "huge", records: 240, draw: seeded(4, 36, newBundle)}),
	odd(&workload{name: "random", records: 500_000, draw: seeded(5, 72_000, newNoise)}),
	odd(&workload{name: "headers", records: 240_000, draw: seeded(6, 36_000, newTracedOrder)}),
	odd(&workload{name: "transactions", records: 270_000, lay: layTransactions}),
	odd(&workload{name: "singles", records: 300_000, lay: laySingles(1)}),
	odd(&workload{name: "compacted", records: 300_000, lay: laySingles(32), configs: []string{"cleanup.policy=compact"}}),
	odd(&workload{name: "needle", records: 500_000, partitions: 1, idle: 1000}),
}

func odd(w *workload) *workload {
	w.home, w.topicCount, w.batchBytes = oddShelf, 1, 16<<10
	if w.partitions == 0 {
		w.partitions = 12
	}
	return w
}

// newReading has a value of 20 bytes and no key.
func newReading(r *rand.Rand) harness.Record {
	return harness.Record{Value: fmt.Appendf(nil, `{"s":%d,"t":%d.%d}`, 1000+r.IntN(9000), 100+r.IntN(900), r.IntN(10))}
}

// newBundle is an array of orders, of just under 1 MB.
func newBundle(r *rand.Rand) harness.Record {
	bundle := []byte("[")
	for len(bundle) < 999_000 {
		bundle = append(append(bundle, newOrder(r).Value...), ',')
	}
	return harness.Record{Value: append(bundle[:len(bundle)-1], ']')}
}

func newNoise(r *rand.Rand) (noise harness.Record) {
	for range 61 {
		noise.Value = binary.BigEndian.AppendUint64(noise.Value, r.Uint64())
	}
	return noise
}

func newTracedOrder(r *rand.Rand) harness.Record {
	order := newOrder(r)
	for i := range 30 {
		order.Headers = append(order.Headers, harness.Header{Key: fmt.Sprint("hop-", i), Value: fmt.Appendf(nil, "%08x", r.Uint32())})
	}
	return order
}

// A laidLog is a partition's segment file.
type laidLog struct {
	data []byte
	end  int64
}

// add appends a batch that spans so many offsets, a millisecond apart.
func (l *laidLog) add(b kmsg.RecordBatch, span int32, start int64) {
	b.FirstOffset, b.LastOffsetDelta, b.PartitionLeaderEpoch = l.end, span-1, 0
	b.FirstTimestamp, b.MaxTimestamp = start+l.end, start+l.end
	l.data, l.end = append(l.data, harness.Seal(b)...), l.end+int64(span)
}

func dayAgo() int64 { return time.Now().Add(-24 * time.Hour).UnixMilli() }

// layTransactions gives each record a transaction of its own, and aborts another before every ninth.
// The last record is in none, so that a copy without markers ends where its records do.
func layTransactions(records int) []byte {
	const transactional, control = 1 << 4, 1 << 5
	var log laidLog
	start := dayAgo()
	for i := range records/9*10 - 1 {
		outcome := byte(min(i%10, 1))
		data := harness.NewBatch(harness.None, orders()[i%len(orders())])
		marker := harness.NewBatch(harness.None, harness.Record{Key: []byte{0, 0, 0, outcome}, Value: make([]byte, 6)})
		data.Attributes, data.FirstSequence, marker.Attributes = transactional, int32(i/4), transactional|control
		for _, b := range []kmsg.RecordBatch{data, marker} {
			b.ProducerID, b.ProducerEpoch = int64(1_000_000+i%4), 0
			log.add(b, 1, start)
		}
	}
	log.add(harness.NewBatch(harness.None, orders()[0]), 1, start)
	return log.data
}

// laySingles makes lz4 batches of one record and so many offsets: a producer's that
// does not linger, or what Kafka's cleaner leaves of larger ones.
func laySingles(span int32) func(records int) []byte {
	return func(records int) []byte {
		var log laidLog
		start := dayAgo()
		single := func(i int) kmsg.RecordBatch {
			return harness.NewBatch(harness.LZ4, harness.Record{Key: fmt.Append(nil, "customer-", i), Value: orders()[i%len(orders())].Value})
		}
		for i := range records - 1 {
			log.add(single(i), span, start)
		}
		log.add(single(records), 1, start)
		return log.data
	}
}
