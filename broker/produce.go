package broker

import (
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"lifeboat/broker/log"
	"lifeboat/broker/refusal"
	"lifeboat/broker/txn"
	"lifeboat/internal/batch"
)

// write is one partition's batch on its way to the log.
type write struct {
	topic  *topic
	log    *log.Log
	terms  log.Write
	batch  batch.Batch
	in     log.Transaction
	result *kmsg.ProduceResponseTopicPartition

	refused bool
	receipt log.Receipt
}

func (w *write) refuse(err error) {
	w.refused, w.batch, w.result.BaseOffset, w.result.LogAppendTime = true, nil, -1, -1
	w.result.ErrorCode, w.result.ErrorMessage = refusal.Of(err)
}

func (s *session) produce(r *kmsg.ProduceRequest) reply {
	now := time.Now()
	response := &kmsg.ProduceResponse{Version: r.Version, Topics: make([]kmsg.ProduceResponseTopic, len(r.Topics))}
	var writes []write
	for i, rt := range r.Topics {
		out := &response.Topics[i]
		out.Topic, out.TopicID, out.Partitions = rt.Topic, rt.TopicID, make([]kmsg.ProduceResponseTopicPartition, len(rt.Partitions))
		t, topicErr := s.topicFor(opWrite, r.Version >= 13, rt.Topic, rt.TopicID)
		writes = slices.Grow(writes, len(rt.Partitions))
		for j, rp := range rt.Partitions {
			w, err := write{topic: t, result: &out.Partitions[j]}, topicErr
			w.result.Default()
			if w.result.Partition = rp.Partition; err == nil {
				err = s.prepare(&w, r, rp.Records, now)
			}
			if err != nil {
				w.refuse(err)
			}
			writes = append(writes, w)
		}
	}
	if r.TransactionID != nil {
		s.enlistWrites(r, writes)
	}
	for i := range writes {
		s.append(&writes[i])
	}
	deadline := now.Add(min(time.Duration(r.TimeoutMillis)*time.Millisecond, s.limits.idle))
	return s.acknowledge(r.Acks, response, writes, deadline)
}

func (s *session) prepare(w *write, r *kmsg.ProduceRequest, records []byte, now time.Time) (err error) {
	if w.log, w.terms, err = w.topic.writable(w.result.Partition, now); err != nil {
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
	w.terms.Relaxed = r.Acks != -1
	decoder := s.decoders.get()
	defer s.decoders.put(decoder)
	w.batch, err = w.topic.intake.admit(w.batch, decoder, now.UnixMilli())
	return err
}

func (s *session) append(w *write) {
	if w.refused {
		return
	}
	at, err := w.log.Append(w.batch, w.terms, w.in)
	if err != nil {
		w.refuse(err)
		return
	}
	s.counters.bytesIn.Add(int64(len(w.batch)))
	s.counters.recordsIn.Add(int64(w.batch.Count()))
	w.result.BaseOffset, w.result.LogStartOffset, w.receipt, w.batch = at.Offset, at.LogStart, at.Receipt, nil
	if w.topic.intake.appendTime {
		w.result.LogAppendTime = at.MaxTime
	}
}

// enlistWrites clears a transaction's first write to each partition with the
// coordinator. From version 12 on that adds the partition, and all are added in one step.
func (s *session) enlistWrites(r *kmsg.ProduceRequest, writes []write) {
	adds := r.Version >= 12
	var first []*write
	for i := range writes {
		if w := &writes[i]; !w.refused && w.batch.Has(batch.Transactional) {
			w.in = w.log.Transaction(w.batch.ProducerID(), w.batch.ProducerEpoch())
			if w.in.FromZero = adds; !w.in.Open {
				first = append(first, w)
			}
		}
	}
	producerOf := func(w *write) txn.Producer {
		return txn.Producer{ID: w.batch.ProducerID(), Epoch: w.batch.ProducerEpoch()}
	}
	for len(first) > 0 {
		n, e := 1, enlistment{*r.TransactionID, producerOf(first[0]), txn.Scope{Partitions: map[string][]int32{}}, adds}
		for adds && n < len(first) && producerOf(first[n]) == e.Producer {
			n++
		}
		for _, w := range first[:n] {
			e.Scope.Partitions[w.topic.Name] = append(e.Scope.Partitions[w.topic.Name], w.result.Partition)
		}
		if err := s.enlist(e); err != nil {
			for _, w := range first[:n] {
				w.refuse(produceError(err, r.Version))
			}
		}
		first = first[n:]
	}
}

// produceError turns the coordinator's answer into one that producers of this version understand.
func produceError(err error, version int16) error {
	switch {
	case errors.Is(err, kerr.ProducerFenced):
		return kerr.InvalidProducerEpoch
	case errors.Is(err, kerr.TransactionAbortable) && version < 11:
		return refusal.New(kerr.InvalidTxnState, "Partition was not added to the transaction")
	case errors.Is(err, kerr.ConcurrentTransactions) && version >= 12:
		return err
	case errors.Is(err, kerr.ConcurrentTransactions), kerr.IsRetriable(err):
		return refusal.New(kerr.NotEnoughReplicas, "the transaction cannot be checked with its coordinator: %v", err)
	}
	return err
}

// acknowledge answers acks=1 once this node has committed, and acks=all once its followers have too.
func (s *session) acknowledge(acks int16, response *kmsg.ProduceResponse, writes []write, deadline time.Time) reply {
	answer := reply{response: response, ticket: s.store.Ticket(), settle: func(stored error) {
		for i := range writes {
			w, err := &writes[i], stored
			if err == nil && acks == -1 {
				err = w.receipt.Wait(s.ctx, deadline)
			}
			if err != nil && !w.refused {
				w.refuse(err)
			}
		}
	}}
	if acks == 0 {
		answer.response = nil
		if i := slices.IndexFunc(writes, func(w write) bool { return w.refused }); i >= 0 { // hanging up is the only way to tell this producer
			s.hangUp = fmt.Errorf("a write with acks=0 was refused: %s", *writes[i].result.ErrorMessage)
		}
	}
	return answer
}
