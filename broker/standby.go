package broker

import (
	"errors"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"

	"lifeboat/broker/refusal"
	"lifeboat/internal/standby"
)

func (s *session) standby(r *standby.Request) reply {
	now := time.Now()
	response := &standby.Response{Partitions: make([]standby.ResponsePartition, len(r.Partitions))}
	for i := range r.Partitions {
		p, out := &r.Partitions[i], &response.Partitions[i]
		out.Topic, out.Partition = p.Topic, p.Partition
		if err := s.standbyPartition(r, p, out, now); err != nil {
			refuseStandby(out, err)
		} else if r.Op == standby.Append {
			out.Owner, out.Checkpoint = "", nil
		}
	}
	return reply{response: response, ticket: s.store.Ticket(), onFailure: func(err error) {
		for i := range response.Partitions {
			response.Partitions[i].State = standby.State{}
			refuseStandby(&response.Partitions[i], err)
		}
	}}
}

func (s *session) standbyPartition(r *standby.Request, p *standby.RequestPartition, out *standby.ResponsePartition, now time.Time) error {
	if r.Op != standby.Describe {
		// A claim shuts out other producers and an append can move the log start, so Write is not enough.
		if err := errors.Join(s.authorize(opWrite, onTopic, p.Topic), s.authorize(opAlter, onTopic, p.Topic), s.authorize(opDelete, onTopic, p.Topic)); err != nil {
			return refusal.New(kerr.TopicAuthorizationFailed, "writing at original offsets needs Write, Alter and Delete on the topic")
		}
	}
	t, err := s.topicNamed(opDescribe, p.Topic)
	if err != nil {
		return err
	}
	if out.TopicID = t.ID; p.TopicID != [16]byte{} && p.TopicID != t.ID {
		return kerr.UnknownTopicID
	}
	l, err := t.writable(p.Partition)
	if err != nil {
		return err
	}
	out.State, err = l.Standby(r.Op, r.Owner, p, &t.policy, now)
	return err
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
