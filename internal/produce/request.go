package produce

import (
	"cmp"
	"errors"
	"fmt"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"lifeboat/internal/batch"
	"lifeboat/internal/kafkaclient"
	"lifeboat/internal/standby"
)

const (
	produceTimeout = 15 * time.Second
	// deferPause and deferPatience pace and bound the wait for a previous transaction to end.
	deferPause    = 2 * time.Millisecond
	deferPatience = 3 * time.Second
)

var (
	// ErrInterleaved means that another producer wrote to an exclusive destination.
	ErrInterleaved = errors.New("another producer is writing to the partition")
	// ErrRestamped means that the broker replaced the records' timestamps.
	ErrRestamped = errors.New("the broker replaced the records' timestamps, as the topic's message.timestamp.type is LogAppendTime")

	errUnanswered = errors.New("the broker's answer leaves out a partition")
)

// An answer is the broker's word on one part.
type answer struct {
	offset    int64
	restamped bool
	err       error
}

func (p *producer) produceRequest(f *flight) *kmsg.ProduceRequest {
	req := kmsg.NewPtrProduceRequest()
	req.TransactionID, req.Acks, req.TimeoutMillis = p.transactionalID, -1, int32(produceTimeout.Milliseconds())
	topics := map[string]int{}
	for _, part := range f.parts {
		to, b := &part.lane.to, part.pieces[0].batch
		b.SetBaseOffset(0)
		b.Detach()
		b.SetProducer(p.id, p.epoch, part.sequence)
		if p.transactionalID != nil {
			b.SetAttributes(b.Attributes() | batch.Transactional)
		}
		b.Seal()
		i, listed := topics[to.Topic]
		if !listed {
			i, topics[to.Topic] = len(req.Topics), len(req.Topics)
			req.Topics = append(req.Topics, kmsg.ProduceRequestTopic{Topic: to.Topic, TopicID: to.TopicID})
		}
		req.Topics[i].Partitions = append(req.Topics[i].Partitions, kmsg.ProduceRequestTopicPartition{Partition: to.Partition, Records: b})
	}
	return req
}

func appendRequest(f *flight) *standby.Request {
	req := &standby.Request{Op: standby.Append, Partitions: make([]standby.RequestPartition, len(f.parts))}
	for i, part := range f.parts {
		to, out := &part.lane.to, &req.Partitions[i]
		*out = standby.RequestPartition{Topic: to.Topic, Partition: to.Partition, TopicID: to.TopicID, Epoch: to.Epoch, ExpectedEnd: part.end}
		for _, piece := range part.pieces {
			for _, b := range piece.parcel.Batches {
				out.Batches = append(out.Batches, b)
			}
			out.NewEnd, out.LogStart, out.Checkpoint = piece.parcel.NewEnd, piece.parcel.LogStart, piece.parcel.Checkpoint
		}
	}
	return req
}

// readAnswers returns an answer for each of the flight's parts.
func readAnswers(f *flight, resp kmsg.Response) ([]answer, error) {
	if produced, ok := resp.(*kmsg.ProduceResponse); ok {
		return readProduced(f, produced)
	}
	appended := resp.(*standby.Response).Partitions
	if len(appended) != len(f.parts) {
		return nil, errUnanswered
	}
	answers := make([]answer, len(appended))
	for i := range appended {
		answers[i].err = appended[i].Err()
	}
	return answers, nil
}

func readProduced(f *flight, resp *kmsg.ProduceResponse) ([]answer, error) {
	type key struct {
		topic     string
		id        [16]byte
		partition int32
	}
	given := make(map[key]answer, len(f.parts))
	for _, t := range resp.Topics {
		for i := range t.Partitions {
			p := &t.Partitions[i]
			given[key{t.Topic, t.TopicID, p.Partition}] = answer{p.BaseOffset, p.LogAppendTime > 0, kafkaclient.Error(p.ErrorCode, p.ErrorMessage)}
		}
	}
	const firstWithIDs = 13
	answers := make([]answer, len(f.parts))
	for i, part := range f.parts {
		k := key{topic: part.lane.to.Topic, partition: part.lane.to.Partition}
		if resp.Version >= firstWithIDs {
			k.topic, k.id = "", part.lane.to.TopicID
		}
		var ok bool
		if answers[i], ok = given[k]; !ok {
			return nil, errUnanswered
		}
	}
	return answers, nil
}

// deferred reports whether any part is to be sent again.
func deferred(f *flight, answers []answer) bool {
	for i := range f.parts {
		if f.parts[i].deferred(answers[i].err) {
			return true
		}
	}
	return false
}

// deferred reports whether err turns a transaction's first batch away, unwritten,
// because the coordinator is not ready for it. Brokers say NOT_ENOUGH_REPLICAS
// for that to clients of the older transaction protocol.
func (p *part) deferred(err error) bool {
	return p.first && err != nil && (coordinatorBusy(err) || errors.Is(err, kerr.NotEnoughReplicas))
}

// settle applies an answer to the part's lane. The caller holds the writer's lock.
func (p *part) settle(a answer, options Options) error {
	lane := p.lane
	switch {
	case p.deferred(a.err) && (lane.refused.IsZero() || time.Since(lane.refused) < deferPatience):
		lane.refused = cmp.Or(lane.refused, time.Now())
		lane.sent, lane.sequence = 0, p.sequence
		return nil
	case a.err != nil:
		return a.err
	case a.restamped && options.KeepTimestamps:
		return ErrRestamped
	case options.Mode == Original:
	case lane.to.Exclusive && a.offset != lane.end:
		return fmt.Errorf("%w: a batch landed at offset %d instead of %d", ErrInterleaved, a.offset, lane.end)
	default:
		count := int64(p.pieces[0].batch.Count())
		lane.acked, lane.end = Extend(lane.acked, a.offset, count), a.offset+count
		lane.joined, lane.refused = options.Mode == Transactional, time.Time{}
	}
	lane.pop(len(p.pieces))
	return nil
}
