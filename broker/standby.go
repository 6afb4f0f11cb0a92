package broker

import (
	"cmp"
	"errors"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"

	"lifeboat/broker/log"
	"lifeboat/broker/refusal"
	"lifeboat/internal/batch"
	"lifeboat/internal/standby"
)

func (s *session) standby(r *standby.Request) reply {
	const patience = 30 * time.Second
	now := time.Now()
	response := &standby.Response{Partitions: make([]standby.ResponsePartition, len(r.Partitions))}
	receipts := make([]log.Receipt, len(r.Partitions))
	for i := range r.Partitions {
		p, out := &r.Partitions[i], &response.Partitions[i]
		out.Topic, out.Partition = p.Topic, p.Partition
		var err error
		if receipts[i], err = s.standbyPartition(r, p, out, now); err != nil {
			refuseStandby(out, err)
		} else if r.Op == standby.Append {
			out.Owner, out.Checkpoint = "", nil
			s.countAppended(p.Batches)
		}
	}
	return reply{response: response, ticket: s.store.Ticket(), settle: func(stored error) {
		for i, receipt := range receipts {
			err := stored
			if err == nil {
				err = receipt.Wait(s.ctx, now.Add(patience))
			}
			if err != nil {
				response.Partitions[i].State = standby.State{}
				refuseStandby(&response.Partitions[i], err)
			}
		}
	}}
}

func (s *session) countAppended(runs [][]byte) {
	for _, run := range runs {
		var records int64
		for b := range batch.All(run) {
			records += int64(b.Count())
		}
		s.counters.bytesIn.Add(int64(len(run)))
		s.counters.recordsIn.Add(records)
	}
}

func (s *session) standbyPartition(r *standby.Request, p *standby.RequestPartition, out *standby.ResponsePartition, now time.Time) (receipt log.Receipt, err error) {
	// A claim shuts out other producers and an append can move the log start, so Write is not enough.
	if r.Op != standby.Describe && cmp.Or(s.authorize(opWrite, onTopic, p.Topic), s.authorize(opAlter, onTopic, p.Topic), s.authorize(opDelete, onTopic, p.Topic)) != nil {
		return receipt, refusal.New(kerr.TopicAuthorizationFailed, "writing at original offsets needs Write, Alter and Delete on the topic")
	}
	t, err := s.topicNamed(opDescribe, p.Topic)
	if err != nil {
		return receipt, err
	}
	if out.TopicID = t.ID; p.TopicID != [16]byte{} && p.TopicID != t.ID {
		return receipt, kerr.UnknownTopicID
	}
	l, terms, err := t.writable(p.Partition, now)
	if err != nil {
		return receipt, err
	}
	out.State, receipt, err = l.Standby(r.Op, r.Owner, p, terms)
	return receipt, err
}

func refuseStandby(out *standby.ResponsePartition, err error) {
	if own, ok := errors.AsType[standby.Error](err); ok {
		out.ErrorCode = int16(own)
		return
	}
	out.ErrorCode, out.ErrorMessage = refusal.Code(err), ""
	if !errors.Is(kerr.ErrorForCode(out.ErrorCode), err) { // it says more than its code
		out.ErrorMessage = *refusal.Message(err)
	}
}
