package broker

import (
	"cmp"
	"errors"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"lifeboat/broker/refusal"
	"lifeboat/broker/txn"
)

// txnCode allows for PRODUCER_FENCED being newer than these requests.
func txnCode(err error, knowsFenced bool) int16 {
	if errors.Is(err, kerr.ProducerFenced) && !knowsFenced {
		return kerr.InvalidProducerEpoch.Code
	}
	return refusal.Code(err)
}

func (s *session) namedTransaction(id string) error {
	if err := s.authorize(opWrite, onTransaction, id); err != nil || id != "" {
		return err
	}
	return kerr.InvalidRequest
}

func (s *session) initProducerID(r *kmsg.InitProducerIDRequest, response *kmsg.InitProducerIDResponse) {
	p, err := s.newProducer(r)
	if response.ErrorCode = txnCode(err, r.Version >= 4); response.ErrorCode != 0 {
		p = txn.None
	}
	response.ProducerID, response.ProducerEpoch = p.ID, p.Epoch
}

func (s *session) newProducer(r *kmsg.InitProducerIDRequest) (txn.Producer, error) {
	if (r.ProducerID == -1) != (r.ProducerEpoch == -1) {
		return txn.None, kerr.InvalidRequest
	}
	if r.TransactionalID == nil {
		if err := s.authorizeCluster(kmsg.ACLOperationIdempotentWrite); err != nil && !s.rules().AllowSome(opWrite, onTopic.kind) {
			return txn.None, err
		}
		id, err := s.newProducerID()
		return txn.Producer{ID: id}, refusal.Unavailable(err)
	}
	timeout := time.Duration(r.TransactionTimeoutMillis) * time.Millisecond
	var p txn.Producer
	err := s.coordinate(s.namedTransaction(*r.TransactionalID), func(c *seat) (err error) {
		p, err = c.txns.Init(*r.TransactionalID, timeout, txn.Producer{ID: r.ProducerID, Epoch: r.ProducerEpoch}, time.Now())
		return err
	})
	return p, err
}

func (s *session) extend(id string, p txn.Producer, scope txn.Scope) error {
	return s.coordinate(nil, func(c *seat) error { return c.txns.Write(id, p, scope, true, time.Now(), func() {}) })
}

// addPartitionsToTxn adds all partitions or none.
func (s *session) addPartitionsToTxn(r *kmsg.AddPartitionsToTxnRequest, response *kmsg.AddPartitionsToTxnResponse) {
	scope := txn.Scope{Partitions: map[string][]int32{}}
	denial := s.namedTransaction(r.TransactionalID)
	var outcome error
	for _, rt := range r.Topics {
		out := kmsg.AddPartitionsToTxnResponseTopic{Topic: rt.Topic}
		t, topicErr := s.topicNamed(opWrite, rt.Topic)
		for _, p := range rt.Partitions {
			err := cmp.Or(denial, topicErr)
			if err == nil {
				err = t.open(p)
			}
			if err != nil {
				outcome = kerr.OperationNotAttempted
			}
			scope.Partitions[rt.Topic] = append(scope.Partitions[rt.Topic], p)
			out.Partitions = append(out.Partitions, kmsg.AddPartitionsToTxnResponseTopicPartition{Partition: p, ErrorCode: refusal.Code(err)})
		}
		response.Topics = append(response.Topics, out)
	}
	if outcome = cmp.Or(outcome, denial); outcome == nil {
		outcome = s.extend(r.TransactionalID, txn.Producer{ID: r.ProducerID, Epoch: r.ProducerEpoch}, scope)
	}
	code := txnCode(outcome, r.Version >= 2)
	for _, t := range response.Topics {
		for i := range t.Partitions {
			t.Partitions[i].ErrorCode = cmp.Or(t.Partitions[i].ErrorCode, code)
		}
	}
}

func (s *session) addOffsetsToTxn(r *kmsg.AddOffsetsToTxnRequest, response *kmsg.AddOffsetsToTxnResponse) {
	err := cmp.Or(s.namedTransaction(r.TransactionalID), s.authorize(opRead, onGroup, r.Group))
	if err == nil {
		err = s.extend(r.TransactionalID, txn.Producer{ID: r.ProducerID, Epoch: r.ProducerEpoch}, txn.Scope{Groups: []string{r.Group}})
	}
	response.ErrorCode = txnCode(err, r.Version >= 2)
}

func (s *session) endTxn(r *kmsg.EndTxnRequest, response *kmsg.EndTxnResponse) {
	var next txn.Producer
	err := s.coordinate(s.namedTransaction(r.TransactionalID), func(c *seat) (err error) {
		next, err = c.txns.End(r.TransactionalID, txn.Producer{ID: r.ProducerID, Epoch: r.ProducerEpoch}, r.Commit, r.Version >= 5, time.Now())
		return err
	})
	if response.ErrorCode = txnCode(err, r.Version >= 2); response.ErrorCode == 0 {
		response.ProducerID, response.ProducerEpoch = next.ID, next.Epoch
	}
}
