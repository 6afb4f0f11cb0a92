//go:build interop

package differential_test

import (
	"bytes"
	"fmt"

	"github.com/twmb/franz-go/pkg/kmsg"

	h "lifeboat/integration/harness"
)

// records are one to five small records, whose timestamps rise on the whole but not always.
func (e *episode) records() []h.Record {
	records := h.Numbered(e.serial, 1+e.IntN(5))
	for i := range records {
		e.serial++
		records[i].Timestamp = e.start + int64(10*e.serial-e.IntN(60))
		records[i].Value = rarely(e, records[i].Value, nil, []byte{})
	}
	return records
}

func (e *episode) codec() h.Codec { return h.Codec(e.IntN(int(h.Codecs))) }

// write is where a batch goes.
type write struct {
	version   int16
	acks      int16
	topic     string
	partition int32
	txn       *string
	sequenced bool
}

func (e *episode) write() write {
	return write{version: e.version(3, 12), acks: one(e, int16(-1), 1), topic: e.topic(), partition: e.partition()}
}

func (w write) String() string {
	return fmt.Sprintf("Produce v%d acks %d to %s/%d", w.version, w.acks, w.topic, w.partition)
}

// send returns the answer in words, and whether the batch was taken.
func (w write) send(s *side, data []byte) (answer string, taken bool) {
	req := &kmsg.ProduceRequest{Version: w.version, Acks: w.acks, TimeoutMillis: 30_000, TransactionID: w.txn,
		Topics: []kmsg.ProduceRequestTopic{{Topic: w.topic, Partitions: []kmsg.ProduceRequestTopicPartition{{Partition: w.partition, Records: data}}}}}
	answer = ask(s, req, func(resp *kmsg.ProduceResponse) string {
		p := resp.Topics[0].Partitions[0]
		if taken = p.ErrorCode == 0; !taken {
			return fmt.Sprintf("%s offset %d", code(p.ErrorCode), p.BaseOffset)
		}
		// To a repeated batch Kafka gives an append time even where the topic has none.
		return fmt.Sprintf("ok offset %d start %d stamped %t", p.BaseOffset, p.LogStartOffset, p.LogAppendTime >= 0 && !w.sequenced)
	})
	return answer, taken
}

func (w write) step(what string, data []byte) step {
	return step{fmt.Sprint(w, " ", what), func(s *side) string {
		answer, _ := w.send(s, data)
		return answer
	}}
}

func (e *episode) produce() step {
	codec, records := e.codec(), e.records()
	return e.write().step(fmt.Sprintf("%d records, codec %d", len(records), codec), h.Seal(h.NewBatch(codec, records...)))
}

// damage is a way to spoil a write, before its records are encoded, before its batch is sealed, or after.
type damage struct {
	name    string
	write   func(*write)
	records func([]h.Record)
	batch   func(*kmsg.RecordBatch)
	sealed  func([]byte) []byte
}

var damages = []damage{
	{name: "acks 2", write: func(w *write) { w.acks = 2 }},
	{name: "a null key", records: func(r []h.Record) { r[0].Key = nil }},
	{name: "a large value", records: func(r []h.Record) { r[0].Value = bytes.Repeat([]byte("x"), 3000) }},
	{name: "a timestamp of tomorrow", records: func(r []h.Record) { r[len(r)-1].Timestamp += 86_400_000 }},
	{name: "a base offset", batch: func(b *kmsg.RecordBatch) { b.FirstOffset = 7 }},
	{name: "a count too high", batch: func(b *kmsg.RecordBatch) { b.NumRecords++ }},
	{name: "a count of zero", batch: func(b *kmsg.RecordBatch) { b.NumRecords = 0 }},
	{name: "a hole", batch: func(b *kmsg.RecordBatch) { b.LastOffsetDelta++ }},
	{name: "a record too few", batch: func(b *kmsg.RecordBatch) { b.NumRecords++; b.LastOffsetDelta++ }},
	{name: "a record too many", batch: func(b *kmsg.RecordBatch) { b.NumRecords--; b.LastOffsetDelta-- }},
	{name: "a wrong newest timestamp", batch: func(b *kmsg.RecordBatch) { b.MaxTimestamp += 5000 }},
	{name: "the control bit", batch: func(b *kmsg.RecordBatch) { b.Attributes |= 0x20 }},
	{name: "the append-time bit", batch: func(b *kmsg.RecordBatch) { b.Attributes |= 0x08 }},
	{name: "a producer with no sequence", batch: func(b *kmsg.RecordBatch) { b.ProducerID, b.ProducerEpoch = 1<<40, 0 }},
	{name: "a bad CRC", sealed: func(d []byte) []byte { d[len(d)-1] ^= 1; return d }},
	{name: "two batches", sealed: func(d []byte) []byte { return append(d, d...) }},
	{name: "a batch cut short", sealed: func(d []byte) []byte { return d[:len(d)-3] }},
	{name: "no batch", sealed: func([]byte) []byte { return []byte{} }},
}

func (e *episode) produceInvalid() step {
	w, codec, records, d := e.write(), e.codec(), e.records(), one(e, damages...)
	w.version = max(w.version, 7) // one fault at a time: zstd needs version 7
	if d.write != nil {
		d.write(&w)
	}
	if d.records != nil {
		d.records(records)
	}
	batch := h.NewBatch(codec, records...)
	if d.batch != nil {
		d.batch(&batch)
	}
	data := h.Seal(batch)
	if d.sealed != nil {
		data = d.sealed(data)
	}
	return w.step(fmt.Sprintf("%d records, codec %d, with %s", len(records), codec, d.name), data)
}

// producer is what a client keeps for an idempotent or transactional writer.
type producer struct {
	id    int64
	epoch int16
	next  map[string]int32    // sequences, by partition
	sent  map[string][][]byte // batches that were taken, by partition
}

func (p *producer) adopt(id int64, epoch int16) {
	*p = producer{id: id, epoch: epoch, next: map[string]int32{}, sent: map[string][][]byte{}}
}

// producer returns the writer with a transactional id, or with "" the idempotent one.
func (s *side) producer(txn string) *producer {
	if s.producers[txn] == nil {
		s.producers[txn] = new(producer)
		s.initProducer(txn, 4, 600_000)
	}
	return s.producers[txn]
}

// slip is how a sequenced batch departs from the next one due.
type slip struct {
	Sequence int32
	Epoch    int16
	Resend   int // send again the batch this far back
}

func (p *producer) write(s *side, w write, batch kmsg.RecordBatch, by slip) string {
	w.sequenced = true
	place := fmt.Sprint(w.topic, "/", w.partition)
	if sent := p.sent[place]; by.Resend > 0 && by.Resend <= len(sent) {
		answer, _ := w.send(s, sent[len(sent)-by.Resend])
		return answer
	}
	batch.ProducerID, batch.ProducerEpoch, batch.FirstSequence = p.id, max(0, p.epoch+by.Epoch), max(0, p.next[place]+by.Sequence)
	data := h.Seal(batch)
	answer, taken := w.send(s, data)
	if taken {
		p.next[place], p.sent[place] = batch.FirstSequence+batch.NumRecords, append(p.sent[place], data)
	}
	return answer
}

func (e *episode) slip() slip {
	return rarely(e, slip{}, slip{Sequence: 1}, slip{Sequence: -1}, slip{Epoch: -1}, slip{Epoch: 1}, slip{Resend: 1}, slip{Resend: 1 + e.IntN(7)})
}

func (e *episode) produceIdempotent() step {
	w, batch, by, bump := e.write(), h.NewBatch(e.codec(), e.records()...), e.slip(), e.IntN(12) == 0
	return step{fmt.Sprintf("%v %d idempotent records, slip %+v, new epoch %t", w, batch.NumRecords, by, bump), func(s *side) string {
		p := s.producer("")
		if bump {
			p.adopt(p.id, p.epoch+1)
		}
		return p.write(s, w, batch, by)
	}}
}
