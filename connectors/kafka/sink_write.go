package kafka

import (
	"context"
	"errors"
	"fmt"
	"strconv"

	"github.com/twmb/franz-go/pkg/kgo"

	"lifeboat/connectors"
	"lifeboat/internal/batch"
	"lifeboat/internal/produce"
)

// fullBatch is large enough that a broker's cost per batch no longer shows.
const fullBatch = 512 << 10

// javaPartitioner keeps no state for records that have a key.
var javaPartitioner = kgo.StickyKeyPartitioner(nil).ForTopic("")

func (s *sink) Write(ctx context.Context, c *connectors.Chunk) error {
	defer c.Release()
	var bad []*connectors.RecordError
	var t *outTopic
	keyed := new(kgo.Record)
	err := s.reader.Each(c, func(r *connectors.Record) (err error) {
		if name := s.topicOf(r); t == nil || t.name != name {
			if err := checkWritable(name); err != nil {
				return fmt.Errorf("%w; set the sink's topic", err)
			}
			if t = s.topics[name]; t == nil {
				if t, err = s.openTopic(ctx, name, r.Partition.Topic); err != nil {
					return err
				}
			}
		}
		size := sizeOf(r)
		index, err := s.place(t, r, keyed)
		if err = errors.Join(err, s.admit(t, r, size)); err != nil {
			if bad = append(bad, connectors.NewRecordError(r, err)); s.env.DeadLetter == nil {
				return bad[0] // without transactions, what follows it could not be taken back
			}
			return nil
		}
		return s.add(ctx, t, t.partitions[index], r, size)
	})
	if err != nil {
		return s.failed(err)
	}
	s.moved[c.Partition] = c.Next
	return s.env.Reject(ctx, bad...)
}

func (s *sink) topicOf(r *connectors.Record) string {
	if s.config.Topic != "" && r.Topic == r.Partition.Topic {
		return s.config.Topic
	}
	return r.Topic
}

// sizeOf is no less than what a record adds to a batch before compression.
func sizeOf(r *connectors.Record) int {
	const recordFraming, headerFraming = 32, 10
	size := recordFraming + len(r.Key) + len(r.Value)
	for _, h := range r.Headers {
		size += headerFraming + len(h.Key) + len(h.Value)
	}
	return size
}

func (s *sink) admit(t *outTopic, r *connectors.Record, size int) error {
	if t.compacted && r.Key == nil {
		return fmt.Errorf("it has no key, and the topic %s is compacted", t.name)
	}
	if batch.HeaderSize+size > t.room() {
		var alone batch.Builder
		alone.Add(&r.Record)
		if size := len(alone.Finish(nil, s.codec)); size > t.largest {
			return fmt.Errorf("its %d bytes are more than the max.message.bytes of the topic %s, %d", size, t.name, t.largest)
		}
	}
	return nil
}

// room is how full a batch may get, allowing for a codec that makes it larger.
func (t *outTopic) room() int { return min(fullBatch, t.largest/8*7-64) }

func (s *sink) place(t *outTopic, r *connectors.Record, keyed *kgo.Record) (int, error) {
	count := len(t.partitions)
	switch {
	case s.config.Partition.IsSet():
		text, err := s.config.Partition.Bytes(r)
		if err != nil {
			return 0, err
		}
		index, err := strconv.Atoi(string(text))
		if err != nil || index < 0 || index >= count {
			return 0, fmt.Errorf("partition gave %.40q, but the topic %s has partitions 0 to %d", text, t.name, count-1)
		}
		return index, nil
	case s.config.Partitioner == "round_robin":
		t.turn++
		return (t.turn - 1) % count, nil
	case s.config.Partitioner == "key" && r.Key != nil:
		keyed.Key = r.Key
		return javaPartitioner.Partition(keyed, count), nil
	}
	return int(r.Partition.Index) % count, nil
}

func (s *sink) add(ctx context.Context, t *outTopic, p *outPartition, r *connectors.Record, size int) error {
	if p.builder.Size()+size > t.room() {
		if err := s.ship(ctx, p); err != nil {
			return err
		}
	}
	if !p.waiting {
		p.waiting, s.waiting = true, append(s.waiting, p)
	}
	before := p.builder.Size()
	r.Offset = int64(p.builder.Count())
	p.builder.Add(&r.Record)
	if s.held += p.builder.Size() - before; s.held > s.share() {
		return s.shipAll(ctx)
	}
	return nil
}

func (s *sink) ship(ctx context.Context, p *outPartition) error {
	if p.builder.Count() == 0 {
		return nil
	}
	s.held -= p.builder.Size() - batch.HeaderSize
	buffer := s.env.Memory.Take(p.builder.Size())
	data := buffer.Bytes[:0]
	if s.codec == batch.None {
		data = append(data, p.builder.Batch()...) // the lane seals it
	} else {
		data = p.builder.Finish(data, s.codec)
	}
	return p.lane.Write(ctx, &produce.Parcel{Batches: []batch.Batch{data}, Release: buffer.Release})
}

func (s *sink) shipAll(ctx context.Context) error {
	for _, p := range s.waiting {
		if err := s.ship(ctx, p); err != nil {
			return err
		}
		p.builder, p.waiting = batch.Builder{}, false // a partition that falls quiet holds no memory
	}
	s.waiting = s.waiting[:0]
	return nil
}
