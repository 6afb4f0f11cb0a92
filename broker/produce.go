package broker

import (
	"errors"
	"fmt"
	"time"

	"github.com/twmb/franz-go/pkg/kbin"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"lifeboat/broker/log"
	"lifeboat/broker/refusal"
	"lifeboat/broker/txn"
	"lifeboat/internal/batch"
)

// decodeProduce replaces kmsg's decoder, which allocates for as many elements
// as an array claims. At the size that Produce may have, that is gigabytes.
func decodeProduce(r *kmsg.ProduceRequest, body []byte) error {
	in := kbin.Reader{Src: body}
	nullable, text, length, data, tags := in.NullableString, in.String, in.ArrayLen, in.NullableBytes, func() {}
	if r.IsFlexible() {
		nullable, text, length, data = in.CompactNullableString, in.CompactString, in.CompactArrayLen, in.CompactNullableBytes
		tags = func() { kmsg.SkipTags(&in) }
	}
	room := int32(maxRequestPartitions)
	count := func() int32 {
		n := max(length(), 0)
		if room -= min(n, room+1); room < 0 {
			return 0
		}
		return n
	}
	r.TransactionID, r.Acks, r.TimeoutMillis = nullable(), in.Int16(), in.Int32()
	r.Topics = make([]kmsg.ProduceRequestTopic, count())
	for i := range r.Topics {
		t := &r.Topics[i]
		if r.Version >= 13 {
			t.TopicID = in.Uuid()
		} else {
			t.Topic = text()
		}
		t.Partitions = make([]kmsg.ProduceRequestTopicPartition, count())
		for j := range t.Partitions {
			t.Partitions[j].Partition, t.Partitions[j].Records = in.Int32(), data()
			tags()
		}
		tags()
	}
	if tags(); room < 0 {
		return fmt.Errorf("it names more than %d topics and partitions", maxRequestPartitions)
	}
	return in.Complete()
}

// write is one partition's batch on its way to the log.
type write struct {
	topic  *topic
	log    *log.Log
	batch  batch.Batch
	result *kmsg.ProduceResponseTopicPartition
}

func refuseWrite(result *kmsg.ProduceResponseTopicPartition, err error) {
	result.BaseOffset, result.LogAppendTime = -1, -1
	result.ErrorCode, result.ErrorMessage = refusal.Of(err)
}

func (s *session) produce(r *kmsg.ProduceRequest) reply {
	now := time.Now()
	response := &kmsg.ProduceResponse{Version: r.Version, Topics: make([]kmsg.ProduceResponseTopic, len(r.Topics))}
	var transactional []write
	for i, rt := range r.Topics {
		out := &response.Topics[i]
		out.Topic, out.TopicID, out.Partitions = rt.Topic, rt.TopicID, make([]kmsg.ProduceResponseTopicPartition, len(rt.Partitions))
		t, topicErr := s.topicFor(opWrite, r.Version >= 13, rt.Topic, rt.TopicID)
		for j, rp := range rt.Partitions {
			w, err := write{topic: t, result: &out.Partitions[j]}, topicErr
			w.result.Default()
			if w.result.Partition = rp.Partition; err == nil {
				err = s.prepare(&w, r, rp.Records, now)
			}
			switch {
			case err != nil:
				refuseWrite(w.result, err)
			case w.batch.Has(batch.Transactional):
				transactional = append(transactional, w)
			default:
				w.append(false, now)
			}
		}
	}
	if len(transactional) > 0 {
		s.writeInTransaction(r, transactional, now)
	}
	return s.acknowledge(r.Acks, response)
}

func (s *session) prepare(w *write, r *kmsg.ProduceRequest, records []byte, now time.Time) (err error) {
	if w.log, err = w.topic.writable(w.result.Partition); err != nil {
		return err
	}
	if w.batch, err = oneBatch(records, r.Version); err != nil {
		return err
	}
	if w.batch.Has(batch.Transactional) && (r.TransactionID == nil || s.authorize(opWrite, onTransaction, *r.TransactionID) != nil) {
		return kerr.TransactionalIDAuthorizationFailed
	}
	if r.Acks < -1 || r.Acks > 1 {
		return kerr.InvalidRequiredAcks
	}
	decoder := s.decoders.get()
	defer s.decoders.put(decoder)
	w.batch, err = w.topic.intake.admit(w.batch, decoder, now.UnixMilli())
	return err
}

func (w *write) append(fromZero bool, now time.Time) {
	at, err := w.log.Append(w.batch, &w.topic.policy, fromZero, now)
	if err != nil {
		refuseWrite(w.result, err)
		return
	}
	w.result.BaseOffset, w.result.LogStartOffset = at.Offset, at.LogStart
	if w.topic.intake.appendTime {
		w.result.LogAppendTime = at.MaxTime
	}
}

// writeInTransaction appends under the coordinator's eye. From version 12 on,
// a write adds its partition to the transaction, and all do so in one step.
func (s *session) writeInTransaction(r *kmsg.ProduceRequest, writes []write, now time.Time) {
	adds := r.Version >= 12
	producerOf := func(w write) txn.Producer {
		return txn.Producer{ID: w.batch.ProducerID(), Epoch: w.batch.ProducerEpoch()}
	}
	for len(writes) > 0 {
		n, producer := 1, producerOf(writes[0])
		for adds && n < len(writes) && producerOf(writes[n]) == producer {
			n++
		}
		scope := txn.Scope{Partitions: map[string][]int32{}}
		for _, w := range writes[:n] {
			scope.Partitions[w.topic.Name] = append(scope.Partitions[w.topic.Name], w.result.Partition)
		}
		err := s.txns.Write(*r.TransactionID, producer, scope, adds, now, func() {
			for _, w := range writes[:n] {
				w.append(adds, now)
			}
		})
		for i := 0; err != nil && i < n; i++ {
			refuseWrite(writes[i].result, produceError(err, r.Version))
		}
		writes = writes[n:]
	}
}

// produceError turns the coordinator's answer into one that producers of this version understand.
func produceError(err error, version int16) error {
	switch {
	case errors.Is(err, kerr.ProducerFenced):
		return kerr.InvalidProducerEpoch
	case errors.Is(err, kerr.TransactionAbortable) && version < 11:
		return refusal.New(kerr.InvalidTxnState, "Partition was not added to the transaction")
	case errors.Is(err, kerr.CoordinatorNotAvailable), errors.Is(err, kerr.ConcurrentTransactions) && version < 12:
		return refusal.New(kerr.NotEnoughReplicas, "%v", err)
	}
	return err
}

// acknowledge treats acks=1 as acks=all: on one node they promise the same.
func (s *session) acknowledge(acks int16, response *kmsg.ProduceResponse) reply {
	each := func(visit func(*kmsg.ProduceResponseTopicPartition)) {
		for _, t := range response.Topics {
			for i := range t.Partitions {
				visit(&t.Partitions[i])
			}
		}
	}
	r := reply{response: response, ticket: s.store.Ticket(), onFailure: func(err error) {
		each(func(p *kmsg.ProduceResponseTopicPartition) {
			if p.ErrorCode == 0 {
				refuseWrite(p, err)
			}
		})
	}}
	if acks == 0 {
		r.response = nil
		each(func(p *kmsg.ProduceResponseTopicPartition) {
			if p.ErrorCode != 0 { // hanging up is the only way to tell this producer
				s.hangUp = fmt.Errorf("a write with acks=0 was refused: %s", *p.ErrorMessage)
			}
		})
	}
	return r
}
