package kafka

import (
	"math"

	"github.com/twmb/franz-go/pkg/kmsg"

	"lifeboat/connectors"
)

// A session builds one lane's Fetch requests. While the broker keeps a fetch
// session (KIP-227), they name only the partitions that moved, so that a
// thousand idle partitions do not slow a busy one.
type session struct {
	// wanted is false for a run that ends, in which every partition has data to read.
	wanted    bool
	id, epoch int32
	// sent is the offset that the broker holds for each partition.
	sent map[*cursor]int64
}

// request asks for the cursors' next records. Without a session, the broker
// fills its answer in the order given.
func (s *session) request(cursors []*cursor, maxBytes int) *kmsg.FetchRequest {
	req := kmsg.NewPtrFetchRequest()
	req.IsolationLevel, req.MinBytes, req.MaxBytes, req.MaxWaitMillis = readCommitted, 1, int32(maxBytes), 500
	req.SessionID, req.SessionEpoch = s.id, s.epoch
	if !s.wanted {
		req.SessionEpoch, req.MaxWaitMillis = -1, 100
	}
	if s.id == 0 {
		s.sent = make(map[*cursor]int64, len(cursors))
	}
	perPartition := int32(max(maxBytes/len(cursors), min(maxBytes, 1<<20)))
	var previous connectors.Partition
	for _, c := range cursors {
		if offset, held := s.sent[c]; held && offset == c.fetchOffset() {
			continue
		}
		s.sent[c] = c.fetchOffset()
		if c.partition.Topic != previous.Topic {
			req.Topics = append(req.Topics, kmsg.FetchRequestTopic{Topic: c.partition.Topic, TopicID: c.position.TopicID})
		}
		p := kmsg.NewFetchRequestTopicPartition()
		p.Partition, p.FetchOffset, p.CurrentLeaderEpoch, p.PartitionMaxBytes = c.partition.Index, c.fetchOffset(), c.leaderEpoch, perPartition
		topic := &req.Topics[len(req.Topics)-1]
		topic.Partitions, previous = append(topic.Partitions, p), c.partition
	}
	return req
}

// answered moves on after a response without an error of its own.
func (s *session) answered(id int32) {
	switch s.id = id; {
	case id == 0:
		s.epoch = 0
	case s.epoch == math.MaxInt32:
		s.epoch = 1
	default:
		s.epoch++
	}
}

// renew makes the next request a full one, which replaces the broker's session.
func (s *session) renew() {
	s.epoch = 0
	clear(s.sent)
}
