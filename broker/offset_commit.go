package broker

import (
	"cmp"
	"errors"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"lifeboat/broker/group"
	"lifeboat/broker/refusal"
	"lifeboat/broker/txn"
)

// commitOffsets hands the acceptable offsets to store, and answers for all once they are durable.
func (s *session) commitOffsets(
	topics []kmsg.OffsetCommitRequestTopic, byID bool, denial error, store func(*seat, map[group.Partition]group.Offset) error,
) []kmsg.OffsetCommitResponseTopic {
	offsets := map[group.Partition]group.Offset{}
	results := make([]kmsg.OffsetCommitResponseTopic, len(topics))
	for i, rt := range topics {
		results[i].Topic, results[i].TopicID = rt.Topic, rt.TopicID
		t, topicErr := s.topicFor(opRead, byID, rt.Topic, rt.TopicID)
		for _, rp := range rt.Partitions {
			err := cmp.Or(denial, topicErr)
			switch {
			case err != nil:
			case !t.has(rp.Partition):
				err = kerr.UnknownTopicOrPartition
			case len(orZero(rp.Metadata)) > s.limits.offsetMetadataBytes:
				err = kerr.OffsetMetadataTooLarge
			default:
				offsets[group.Partition{Topic: t.Name, Partition: rp.Partition}] = group.Offset{Offset: rp.Offset, LeaderEpoch: rp.LeaderEpoch, Metadata: orZero(rp.Metadata)}
			}
			results[i].Partitions = append(results[i].Partitions, kmsg.OffsetCommitResponseTopicPartition{Partition: rp.Partition, ErrorCode: refusal.Code(err)})
		}
	}
	if len(offsets) == 0 {
		return results
	}
	code := refusal.Code(s.coordinate(nil, func(c *seat) error { return store(c, offsets) }))
	for _, t := range results {
		for i := range t.Partitions {
			t.Partitions[i].ErrorCode = cmp.Or(t.Partitions[i].ErrorCode, code)
		}
	}
	return results
}

func (s *session) offsetCommit(r *kmsg.OffsetCommitRequest, response *kmsg.OffsetCommitResponse) {
	by := group.Committer{Group: r.Group, MemberID: r.MemberID, InstanceID: r.InstanceID, Generation: r.Generation, Producer: group.NoProducer}
	response.Topics = s.commitOffsets(r.Topics, r.Version >= 10, s.authorize(opRead, onGroup, r.Group), func(c *seat, offsets map[group.Partition]group.Offset) error {
		err := c.groups.Commit(by, offsets, time.Now())
		if r.Version < 9 {
			return asOldGroupError(err)
		}
		return err
	})
}

// asOldGroupError replaces the errors that came with the consumer protocol.
func asOldGroupError(err error) error {
	if errors.Is(err, kerr.GroupIDNotFound) || errors.Is(err, kerr.StaleMemberEpoch) {
		return kerr.IllegalGeneration
	}
	return err
}

func (s *session) txnOffsetCommit(r *kmsg.TxnOffsetCommitRequest, response *kmsg.TxnOffsetCommitResponse) {
	topics := make([]kmsg.OffsetCommitRequestTopic, len(r.Topics))
	for i, rt := range r.Topics {
		topics[i].Topic = rt.Topic
		for _, rp := range rt.Partitions {
			topics[i].Partitions = append(topics[i].Partitions,
				kmsg.OffsetCommitRequestTopicPartition{Partition: rp.Partition, Offset: rp.Offset, LeaderEpoch: rp.LeaderEpoch, Metadata: rp.Metadata})
		}
	}
	denial := cmp.Or(s.authorize(opWrite, onTransaction, r.TransactionalID), s.authorize(opRead, onGroup, r.Group))
	for _, result := range s.commitOffsets(topics, false, denial, func(c *seat, offsets map[group.Partition]group.Offset) error {
		return c.commitInTransaction(r, offsets)
	}) {
		out := kmsg.TxnOffsetCommitResponseTopic{Topic: result.Topic}
		for _, p := range result.Partitions {
			out.Partitions = append(out.Partitions, kmsg.TxnOffsetCommitResponseTopicPartition(p))
		}
		response.Topics = append(response.Topics, out)
	}
}

func (c *seat) commitInTransaction(r *kmsg.TxnOffsetCommitRequest, offsets map[group.Partition]group.Offset) error {
	now := time.Now()
	by := group.Committer{Group: r.Group, MemberID: r.MemberID, InstanceID: r.InstanceID, Generation: r.Generation, Producer: r.ProducerID}
	var groupErr error
	err := c.txns.Write(r.TransactionalID, txn.Producer{ID: r.ProducerID, Epoch: r.ProducerEpoch}, txn.Scope{Groups: []string{r.Group}},
		r.Version >= 5, now, func() { groupErr = c.groups.Commit(by, offsets, now) })
	switch {
	case errors.Is(err, kerr.ProducerFenced):
		return kerr.InvalidProducerEpoch
	case errors.Is(err, kerr.TransactionAbortable) && r.Version < 4:
		return kerr.InvalidTxnState
	case errors.Is(err, kerr.ConcurrentTransactions):
		return kerr.CoordinatorLoadInProgress // which every client retries
	}
	return cmp.Or(err, asOldGroupError(groupErr))
}

func (s *session) offsetDelete(r *kmsg.OffsetDeleteRequest, response *kmsg.OffsetDeleteResponse) {
	partitions := map[group.Partition]bool{}
	for _, rt := range r.Topics {
		out := kmsg.OffsetDeleteResponseTopic{Topic: rt.Topic}
		t, topicErr := s.topicNamed(opRead, rt.Topic)
		for _, rp := range rt.Partitions {
			err := topicErr
			if err == nil && !t.has(rp.Partition) {
				err = kerr.UnknownTopicOrPartition
			}
			partitions[group.Partition{Topic: rt.Topic, Partition: rp.Partition}] = err == nil
			out.Partitions = append(out.Partitions, kmsg.OffsetDeleteResponseTopicPartition{Partition: rp.Partition, ErrorCode: refusal.Code(err)})
		}
		response.Topics = append(response.Topics, out)
	}
	var inUse map[string]bool
	err := s.coordinate(s.namedGroup(opDelete, r.Group), func(c *seat) (err error) {
		inUse, err = c.groups.DeleteOffsets(r.Group, partitions)
		return err
	})
	if response.ErrorCode = refusal.Code(err); response.ErrorCode != 0 {
		response.Topics = nil
	}
	for _, t := range response.Topics {
		for i := 0; inUse[t.Topic] && i < len(t.Partitions); i++ {
			t.Partitions[i].ErrorCode = cmp.Or(t.Partitions[i].ErrorCode, kerr.GroupSubscribedToTopic.Code)
		}
	}
}
