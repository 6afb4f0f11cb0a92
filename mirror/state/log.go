package state

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"lifeboat/connectors"
	"lifeboat/internal/batch"
	"lifeboat/internal/kafkaclient"
)

const (
	fetchBytes = 4 << 20
	// staleAfter is half of the day for which Kafka keeps tombstones and markers by default.
	staleAfter = 12 * time.Hour
)

var errNoTopic = fmt.Errorf("the topic does not exist: %w", kerr.UnknownTopicOrPartition)

// Refresh reads all that was written before the call. A cluster without the
// state topic has no records.
func (s *Store) Refresh(ctx context.Context) error {
	err := s.talk(ctx, "reading", func() error {
		// Unlike a fetch, ListOffsets fails while a new leader's high watermark is still behind.
		end, err := s.edge(ctx, kafkaclient.HighWatermark)
		if err == nil && (end < s.position() || s.position() > 0 && time.Since(s.refreshed) > staleAfter) {
			s.reset(s.topicID) // the log has lost its tail, or removals may have been cleaned away unseen
		}
		for err == nil && s.position() < end {
			s.refreshed, err = time.Now(), s.fetch(ctx)
		}
		if err == nil {
			s.refreshed = time.Now()
		}
		return err
	})
	if errors.Is(err, errNoTopic) {
		return nil
	}
	return err
}

// Put writes records outside any transaction, and shows them at once.
func (s *Store) Put(ctx context.Context, c *Changes) error {
	if c.Empty() {
		return nil
	}
	return s.talk(ctx, "writing", func() error {
		entries := c.entries
		for _, b := range c.Batches() {
			base, err := s.produce(ctx, b)
			if err != nil {
				return err
			}
			written := entries[:b.Count()]
			entries = entries[len(written):]
			for i := range written {
				written[i].offset = base + int64(i)
			}
			s.mu.Lock()
			s.apply(written)
			s.mu.Unlock()
		}
		return nil
	})
}

// Close disconnects. A later call connects again.
func (s *Store) Close() {
	s.io.Lock()
	defer s.io.Unlock()
	if s.conn != nil {
		s.conn.Close()
	}
}

func (s *Store) talk(ctx context.Context, doing string, requests func() error) error {
	s.io.Lock()
	defer s.io.Unlock()
	err := s.connect(ctx)
	if err == nil {
		if err = requests(); err != nil {
			s.conn.Close() // the leader may have moved
		}
	}
	if err != nil {
		return fmt.Errorf("%s the topic %s: %w", doing, connectors.StateTopic, err)
	}
	return nil
}

func (s *Store) connect(ctx context.Context) error {
	if s.conn != nil && s.conn.Err() == nil {
		return nil
	}
	md, err := s.client.Metadata(ctx, []string{connectors.StateTopic})
	if err != nil {
		return err
	}
	topic := md.Topics[connectors.StateTopic]
	if errors.Is(topic.Err, kerr.UnknownTopicOrPartition) {
		s.reset([16]byte{})
		return errNoTopic
	}
	addr, _, err := md.Leader(connectors.StateTopic, 0)
	if err != nil {
		return err
	}
	if topic.ID != s.topicID {
		s.reset(topic.ID)
	}
	s.conn, err = s.client.Dial(ctx, addr)
	return err
}

func (s *Store) reset(topicID [16]byte) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.topicID, s.next = topicID, 0
	clear(s.entries)
	clear(s.open)
	if s.maps != nil {
		s.maps = newMapIndex()
	}
}

func (s *Store) position() int64 {
	s.mu.RLock()
	defer s.mu.RUnlock()
	return s.next
}

func (s *Store) edge(ctx context.Context, edge kafkaclient.Edge) (int64, error) {
	return kafkaclient.ListOffsets(ctx, s.conn, map[string][]int32{connectors.StateTopic: {0}}, edge).Of(connectors.StateTopic, 0)
}

func (s *Store) fetch(ctx context.Context) error {
	from := s.position()
	log, err := s.batches(ctx, from, fetchBytes)
	if errors.Is(err, kerr.OffsetOutOfRange) {
		// The log start has moved up, as Kafka's cleaner may move it.
		start, err := s.edge(ctx, kafkaclient.LogStart)
		s.mu.Lock()
		defer s.mu.Unlock()
		s.next = start
		return err
	}
	for i := 0; err == nil && i < len(log); i++ {
		err = s.consume(log[i])
	}
	return err
}

// batches returns at least one batch that ends at or after an offset.
func (s *Store) batches(ctx context.Context, from int64, maxBytes int32) ([]batch.Batch, error) {
	log, err := Fetch(ctx, s.conn, connectors.Partition{Topic: connectors.StateTopic}, s.topicID, from, maxBytes)
	if err == nil && (len(log) == 0 || log[len(log)-1].LastOffset() < from) {
		return nil, fmt.Errorf("nothing came back at offset %d: %w", from, kerr.OffsetNotAvailable)
	}
	return log, err
}

// Fetch returns a partition's batches from an offset on, committed or not, with their CRCs checked.
func Fetch(ctx context.Context, conn *kafkaclient.Conn, p connectors.Partition, id [16]byte, offset int64, maxBytes int32) ([]batch.Batch, error) {
	partition := kmsg.NewFetchRequestTopicPartition()
	partition.Partition, partition.FetchOffset, partition.PartitionMaxBytes = p.Index, offset, maxBytes
	req := kmsg.NewPtrFetchRequest()
	req.Topics = []kmsg.FetchRequestTopic{{Topic: p.Topic, TopicID: id, Partitions: []kmsg.FetchRequestTopicPartition{partition}}}
	raw, err := conn.Request(ctx, req)
	if err != nil {
		return nil, err
	}
	resp := raw.(*kmsg.FetchResponse)
	if len(resp.Topics) == 0 || len(resp.Topics[0].Partitions) == 0 {
		return nil, kerr.ErrorForCode(resp.ErrorCode)
	}
	answer := &resp.Topics[0].Partitions[0]
	if err := kerr.ErrorForCode(answer.ErrorCode); err != nil {
		return nil, err
	}
	return split(answer.RecordBatches)
}

func split(log []byte) (batches []batch.Batch, err error) {
	for {
		var b batch.Batch
		if b, log, err = batch.Next(log); errors.Is(err, batch.ErrIncomplete) {
			return batches, nil
		} else if err != nil {
			return nil, err
		}
		if err := b.Verify(); err != nil {
			return nil, err
		}
		batches = append(batches, b)
	}
}

func (s *Store) produce(ctx context.Context, b batch.Batch) (base int64, err error) {
	req := kmsg.NewPtrProduceRequest()
	req.Acks, req.TimeoutMillis = -1, 15_000
	req.Topics = []kmsg.ProduceRequestTopic{{Topic: connectors.StateTopic, TopicID: s.topicID, Partitions: []kmsg.ProduceRequestTopicPartition{{Records: b}}}}
	resp, err := s.conn.Request(ctx, req)
	if err != nil {
		return 0, err
	}
	for _, t := range resp.(*kmsg.ProduceResponse).Topics {
		for i := range t.Partitions {
			return t.Partitions[i].BaseOffset, kafkaclient.Error(t.Partitions[i].ErrorCode, t.Partitions[i].ErrorMessage)
		}
	}
	return 0, kerr.UnknownTopicOrPartition
}
