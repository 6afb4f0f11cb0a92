package harness

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"hash/crc32"
	"time"

	"github.com/klauspost/compress/snappy/xerial"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// Record is what a consumer sees. A nil key, value or header value is null; an empty one is not.
type Record struct {
	Offset     int64 // ignored when producing
	Timestamp  int64 // milliseconds
	Key, Value []byte
	Headers    []Header
}

// Header is a record's header.
type Header struct {
	Key   string
	Value []byte
}

// Numbered returns n recent records that differ from each other, numbered from first.
func Numbered(first, n int) []Record {
	now := time.Now().UnixMilli()
	records := make([]Record, n)
	for i := range records {
		id := first + i
		records[i] = Record{
			Timestamp: now - int64(id%1000),
			Key:       fmt.Appendf(nil, "key-%d", id),
			Value:     fmt.Appendf(nil, `{"id":%d,"check":"%x"}`, id, uint64(id)*0x9e3779b97f4a7c15),
		}
	}
	return records
}

// Codec is how a batch is compressed. Up to Zstd, the numbers are those of the batch format.
type Codec int

// Codecs are all the forms that producers use.
const (
	None Codec = iota
	Gzip
	Snappy
	LZ4
	Zstd
	FramedSnappy // as the Java client writes it
	Codecs       // how many there are
)

var compressors = func() (all [FramedSnappy]kgo.Compressor) {
	for i, codec := range []kgo.CompressionCodec{
		kgo.GzipCompression(), kgo.SnappyCompression(), kgo.Lz4Compression(), kgo.ZstdCompression(),
	} {
		all[i+1], _ = kgo.DefaultCompressor(codec) // fails only for an unknown codec
	}
	return all
}()

func (c Codec) compress(data []byte) ([]byte, int16) {
	switch c {
	case None:
		return data, 0
	case FramedSnappy:
		return xerial.Encode(nil, data), int16(Snappy)
	}
	packed, _ := compressors[c].Compress(new(bytes.Buffer), data)
	return packed, int16(c)
}

// NewBatch builds a batch with no producer id. [Seal] turns it into bytes.
func NewBatch(codec Codec, records ...Record) kmsg.RecordBatch {
	b := kmsg.RecordBatch{
		PartitionLeaderEpoch: -1, Magic: 2, ProducerID: -1, ProducerEpoch: -1, FirstSequence: -1,
		NumRecords: int32(len(records)), LastOffsetDelta: int32(len(records) - 1),
		FirstTimestamp: records[0].Timestamp, MaxTimestamp: records[0].Timestamp,
	}
	var data, body []byte
	for i, r := range records {
		b.MaxTimestamp = max(b.MaxTimestamp, r.Timestamp)
		encoded := kmsg.Record{TimestampDelta64: r.Timestamp - b.FirstTimestamp, OffsetDelta: int32(i), Key: r.Key, Value: r.Value}
		for _, h := range r.Headers {
			encoded.Headers = append(encoded.Headers, kmsg.Header{Key: h.Key, Value: h.Value})
		}
		body = encoded.AppendTo(body[:0]) // starts with a length of zero, in one byte
		data = append(binary.AppendVarint(data, int64(len(body)-1)), body[1:]...)
	}
	b.Records, b.Attributes = codec.compress(data)
	return b
}

// Seal encodes a batch with its true length and CRC.
func Seal(b kmsg.RecordBatch) []byte {
	data := b.AppendTo(nil)
	binary.BigEndian.PutUint32(data[8:], uint32(len(data)-12))
	binary.BigEndian.PutUint32(data[17:], crc32.Checksum(data[21:], crc32.MakeTable(crc32.Castagnoli)))
	return data
}

// Produce writes the records as exactly one batch.
func (c *Cluster) Produce(t T, topic string, partition int32, codec Codec, records ...Record) {
	t.Helper()
	c.ProduceBatches(t, topic, partition, Seal(NewBatch(codec, records...)))
}

// ProduceBatches writes encoded batches to a partition, in order.
func (c *Cluster) ProduceBatches(t T, topic string, partition int32, batches ...[]byte) {
	t.Helper()
	meta := c.metadata(t, topic)[0]
	Check(t, kerr.ErrorForCode(meta.ErrorCode))
	var leader *kgo.Broker
	for _, p := range meta.Partitions {
		if p.Partition == partition {
			leader = c.Client.Broker(int(p.Leader))
		}
	}
	ctx := Context(t)
	for _, data := range batches {
		req := kmsg.NewPtrProduceRequest()
		req.Acks, req.TimeoutMillis = -1, int32(Patience.Milliseconds())
		req.Topics = []kmsg.ProduceRequestTopic{{Topic: topic, TopicID: meta.TopicID,
			Partitions: []kmsg.ProduceRequestTopicPartition{{Partition: partition, Records: data}}}}
		resp, err := req.RequestWith(ctx, leader)
		if err == nil {
			err = kerr.ErrorForCode(resp.Topics[0].Partitions[0].ErrorCode)
		}
		if err != nil {
			t.Fatalf("produce to %s/%d: %v", topic, partition, err)
		}
	}
}

// Fill adds batches of [Numbered] records to each partition of a topic, taking the codecs in turn.
func (c *Cluster) Fill(t T, topic string, batches, recordsPerBatch int) {
	t.Helper()
	for p, end := range c.Ends(t, topic) {
		encoded := make([][]byte, batches)
		for i := range encoded {
			first := p*100_000_000 + int(end) + i*recordsPerBatch
			encoded[i] = Seal(NewBatch(Codec(i)%Codecs, Numbered(first, recordsPerBatch)...))
		}
		c.ProduceBatches(t, topic, int32(p), encoded...)
	}
}

// Transaction is an open transaction. One that is never ended stays open for ten minutes.
type Transaction struct{ client *kgo.Client }

// BeginTransaction opens a transaction under a new transactional id.
func (c *Cluster) BeginTransaction(t T) Transaction {
	t.Helper()
	client := c.NewClient(t, kgo.TransactionalID(Name("txn")), kgo.TransactionTimeout(10*time.Minute), kgo.ProducerLinger(0))
	Check(t, client.BeginTransaction())
	return Transaction{client}
}

// Produce writes records and waits until the broker has them.
func (x Transaction) Produce(t T, topic string, partition int32, records ...Record) Transaction {
	t.Helper()
	var converted []*kgo.Record
	for _, r := range records {
		record := &kgo.Record{Topic: topic, Partition: partition, Key: r.Key, Value: r.Value, Timestamp: time.UnixMilli(r.Timestamp)}
		for _, h := range r.Headers {
			record.Headers = append(record.Headers, kgo.RecordHeader(h))
		}
		converted = append(converted, record)
	}
	Check(t, x.client.ProduceSync(Context(t), converted...).FirstErr())
	return x
}

// Commit commits. Its markers reach the partitions a moment later.
func (x Transaction) Commit(t T) {
	t.Helper()
	Check(t, x.client.EndTransaction(Context(t), kgo.TryCommit))
}

// Abort aborts. Its markers reach the partitions a moment later.
func (x Transaction) Abort(t T) {
	t.Helper()
	Check(t, x.client.EndTransaction(Context(t), kgo.TryAbort))
}
