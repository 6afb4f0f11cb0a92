package broker

import (
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"lifeboat/broker/cluster"
	"lifeboat/broker/log"
	"lifeboat/broker/refusal"
)

func (s *session) deleteTopics(r *kmsg.DeleteTopicsRequest, response *kmsg.DeleteTopicsResponse) {
	for _, name := range r.TopicNames {
		response.Topics = append(response.Topics, kmsg.DeleteTopicsResponseTopic{Topic: &name})
	}
	for _, rt := range r.Topics {
		response.Topics = append(response.Topics, kmsg.DeleteTopicsResponseTopic{Topic: rt.Topic, TopicID: rt.TopicID})
	}
	key := func(t kmsg.DeleteTopicsResponseTopic) string { return string(t.TopicID[:]) + orZero(t.Topic) }
	asked, twice := slices.Clone(response.Topics), repeated(response.Topics, key)
	errs := s.change(len(response.Topics), false, func(i int) planned {
		out := asked[i]
		byID := out.TopicID != [16]byte{}
		t, err := s.topicFor(opDelete, byID, orZero(out.Topic), out.TopicID)
		switch {
		case !s.limits.Bool("delete.topic.enable"):
			return planned{err: kerr.TopicDeletionDisabled}
		case byID == (out.Topic != nil):
			return planned{err: refusal.New(kerr.InvalidRequest, "Give either a topic's name or its id.")}
		case twice[key(out)]:
			return planned{err: errRepeated}
		case err != nil:
			return planned{err: err}
		case t.internal():
			return planned{err: t.open(0)}
		}
		response.Topics[i].Topic, response.Topics[i].TopicID = &t.Name, t.ID
		return planned{commands: []cluster.Command{{Topic: t.Topic, Delete: true}}}
	})
	for i, err := range errs {
		response.Topics[i].ErrorCode, response.Topics[i].ErrorMessage = refusal.Of(err)
	}
}

func (s *session) deleteRecords(r *kmsg.DeleteRecordsRequest, response *kmsg.DeleteRecordsResponse) {
	var receipts []log.Receipt
	for _, rt := range r.Topics {
		out := kmsg.DeleteRecordsResponseTopic{Topic: rt.Topic}
		for _, rp := range rt.Partitions {
			start, receipt, err := s.deleteBefore(rt.Topic, rp)
			receipts = append(receipts, receipt)
			out.Partitions = append(out.Partitions, kmsg.DeleteRecordsResponseTopicPartition{Partition: rp.Partition, LowWatermark: start, ErrorCode: refusal.Code(err)})
		}
		response.Topics = append(response.Topics, out)
	}
	err := s.await(receipts...)
	for _, t := range response.Topics {
		for i := range t.Partitions {
			p := &t.Partitions[i]
			if p.ErrorCode == 0 {
				p.ErrorCode = refusal.Code(err)
			}
			if p.ErrorCode != 0 {
				p.LowWatermark = -1
			}
		}
	}
}

func (s *session) deleteBefore(name string, rp kmsg.DeleteRecordsRequestTopicPartition) (start int64, receipt log.Receipt, err error) {
	t, err := s.topicNamed(opDelete, name)
	if err != nil {
		return 0, receipt, err
	}
	l, terms, err := t.writable(rp.Partition, time.Now())
	if err != nil {
		return 0, receipt, err
	}
	if t.policy.Compact && !t.policy.Delete {
		return 0, receipt, kerr.PolicyViolation
	}
	return l.DeleteBefore(rp.Offset, terms)
}
