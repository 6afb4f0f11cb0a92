//go:build interop

package differential_test

import (
	"errors"
	"fmt"
	"strings"

	"github.com/twmb/franz-go/pkg/kmsg"

	h "lifeboat/integration/harness"
)

// transactionalID picks one of two writers. The old one adds its partitions itself; the new one
// speaks transaction version 2.
func (e *episode) transactionalID() (id string, old bool) {
	if e.IntN(2) == 0 {
		return e.name + "-old", true
	}
	return e.name + "-new", false
}

func (s *side) initProducer(txn string, version int16, timeout int32) string {
	req := &kmsg.InitProducerIDRequest{Version: version, TransactionTimeoutMillis: timeout, ProducerID: -1, ProducerEpoch: -1}
	if txn != "" {
		req.TransactionalID = &txn
	}
	return ask(s, req, func(resp *kmsg.InitProducerIDResponse) string {
		if resp.ErrorCode == 0 {
			s.producers[txn].adopt(resp.ProducerID, resp.ProducerEpoch)
		}
		return fmt.Sprintf("%s epoch %d", code(resp.ErrorCode), resp.ProducerEpoch)
	})
}

func (e *episode) initProducer() step {
	txn, _ := e.transactionalID()
	version, timeout := e.version(0, 5), rarely(e, int32(600_000), 0, 2_000_000_000)
	return step{fmt.Sprintf("InitProducerId v%d %s timeout %d", version, txn, timeout), func(s *side) string {
		s.producer(txn)
		return s.initProducer(txn, version, timeout)
	}}
}

func (e *episode) produceTransactional() step {
	txn, old := e.transactionalID()
	w, batch, by, add := e.write(), h.NewBatch(e.codec(), e.records()...), e.slip(), old && e.IntN(8) > 0
	w.txn, w.acks, w.version = &txn, -1, 12
	if old {
		w.version = e.version(3, 11)
	}
	batch.Attributes |= 0x10
	by.Sequence = max(by.Sequence, 0) // Kafka remembers a refused lower sequence, and then refuses the right one
	addVersion := e.version(0, 3)
	return step{fmt.Sprintf("%v %d records in %s, slip %+v, added first %t", w, batch.NumRecords, txn, by, add), func(s *side) (added string) {
		p := s.producer(txn)
		if add {
			req := &kmsg.AddPartitionsToTxnRequest{Version: addVersion, TransactionalID: txn, ProducerID: p.id, ProducerEpoch: p.epoch,
				Topics: []kmsg.AddPartitionsToTxnRequestTopic{{Topic: w.topic, Partitions: []int32{w.partition}}}}
			added = ask(s, req, func(resp *kmsg.AddPartitionsToTxnResponse) string {
				return code(resp.Topics[0].Partitions[0].ErrorCode) + ", then "
			})
		}
		return added + p.write(s, w, batch, by)
	}}
}

func (e *episode) commitInTransaction() step {
	txn, old := e.transactionalID()
	group, topic, partition, offset, version := e.group(), e.topic(), e.partition(), e.Int64N(50), int16(5)
	if old {
		version = e.version(0, 4)
	}
	return step{fmt.Sprintf("TxnOffsetCommit v%d in %s: %s at %s/%d offset %d", version, txn, group, topic, partition, offset), func(s *side) (added string) {
		p := s.producer(txn)
		if old {
			req := &kmsg.AddOffsetsToTxnRequest{Version: 3, TransactionalID: txn, ProducerID: p.id, ProducerEpoch: p.epoch, Group: group}
			added = ask(s, req, func(resp *kmsg.AddOffsetsToTxnResponse) string { return code(resp.ErrorCode) + ", then " })
		}
		req := &kmsg.TxnOffsetCommitRequest{Version: version, TransactionalID: txn, ProducerID: p.id, ProducerEpoch: p.epoch, Group: group, Generation: -1,
			Topics: []kmsg.TxnOffsetCommitRequestTopic{{Topic: topic, Partitions: []kmsg.TxnOffsetCommitRequestTopicPartition{{Partition: partition, Offset: offset, LeaderEpoch: -1}}}}}
		return added + ask(s, req, func(resp *kmsg.TxnOffsetCommitResponse) string { return code(resp.Topics[0].Partitions[0].ErrorCode) })
	}}
}

func (e *episode) endTransaction() step {
	txn, old := e.transactionalID()
	commit, epochSlip, idSlip, version := e.IntN(3) > 0, rarely(e, int16(0), 0, -1, -2, 1), rarely(e, int64(0), 0, 0, 1<<40), int16(5)
	if old {
		version = e.version(0, 4)
	}
	return step{fmt.Sprintf("EndTxn v%d %s commit %t, epoch off by %d, id off by %d", version, txn, commit, epochSlip, idSlip), func(s *side) string {
		p := s.producer(txn)
		req := &kmsg.EndTxnRequest{Version: version, TransactionalID: txn, ProducerID: p.id + idSlip, ProducerEpoch: max(0, p.epoch+epochSlip), Commit: commit}
		answer := ask(s, req, func(resp *kmsg.EndTxnResponse) string {
			if resp.ErrorCode != 0 || old {
				return code(resp.ErrorCode)
			}
			if resp.ProducerEpoch != p.epoch {
				p.adopt(resp.ProducerID, resp.ProducerEpoch)
			}
			return fmt.Sprint("ok epoch ", resp.ProducerEpoch)
		})
		return answer + ", " + s.settledState(txn)
	}}
}

// settledState waits until a transaction's markers are written, which Kafka does after it answers.
func (s *side) settledState(txn string) (state string) {
	h.Eventually(s.t, "the markers of "+txn, func() error {
		state = ask(s, &kmsg.DescribeTransactionsRequest{TransactionalIDs: []string{txn}}, func(resp *kmsg.DescribeTransactionsResponse) string {
			described := resp.TransactionStates[0]
			return fmt.Sprintf("%s %s at epoch %d", code(described.ErrorCode), described.State, described.ProducerEpoch)
		})
		if strings.Contains(state, "Prepare") {
			return errors.New(state)
		}
		return nil
	})
	return state
}
