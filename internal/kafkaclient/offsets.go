package kafkaclient

import (
	"cmp"
	"context"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// An Edge is a point in a partition's log that a broker can look up.
type Edge struct {
	// Timestamp is in milliseconds, or -1 for the end and -2 for the start.
	Timestamp int64
	// Committed ends the log at its first open transaction.
	Committed bool
	// Unreplicated ends it after all that the leader has appended.
	Unreplicated bool
}

// The edges that need no time.
var (
	LogStart      = Edge{Timestamp: -2}
	HighWatermark = Edge{Timestamp: -1}
	LogEnd        = Edge{Timestamp: -1, Unreplicated: true}
)

// A listed is one partition's answer.
type listed struct {
	offset int64
	err    error
}

// Offsets is the answer of [ListOffsets].
type Offsets struct {
	answers map[string]map[int32]listed
	// Err is set if a broker gave no answer.
	Err error
}

// Of returns a partition's edge, or why it has none. A time after its last record gives -1.
func (o Offsets) Of(topic string, partition int32) (int64, error) {
	if answer, ok := o.answers[topic][partition]; ok {
		return answer.offset, answer.err
	}
	return -1, cmp.Or(o.Err, error(kerr.LeaderNotAvailable))
}

// Answered reports whether any broker answered.
func (o Offsets) Answered() bool { return len(o.answers) > 0 }

// ListOffsets looks up an edge of each partition: through a [Client] at their
// leaders, and through a [Conn] at its broker.
func ListOffsets(ctx context.Context, at kmsg.Requestor, partitions map[string][]int32, edge Edge) Offsets {
	if len(partitions) == 0 {
		return Offsets{}
	}
	raw, err := at.Request(ctx, edge.request(partitions))
	offsets := Offsets{answers: map[string]map[int32]listed{}, Err: err}
	if resp, ok := raw.(*kmsg.ListOffsetsResponse); ok { // a client hands on the other brokers' answers beside an error
		for _, t := range resp.Topics {
			if offsets.answers[t.Topic] == nil {
				offsets.answers[t.Topic] = make(map[int32]listed, len(t.Partitions))
			}
			for _, p := range t.Partitions {
				offsets.answers[t.Topic][p.Partition] = listed{p.Offset, kerr.ErrorForCode(p.ErrorCode)}
			}
		}
	}
	return offsets
}

func (e Edge) request(partitions map[string][]int32) *kmsg.ListOffsetsRequest {
	req, one := kmsg.NewPtrListOffsetsRequest(), kmsg.NewListOffsetsRequestTopicPartition()
	if one.Timestamp = e.Timestamp; e.Committed {
		req.IsolationLevel = 1
	}
	if e.Unreplicated {
		req.ReplicaID = -2 // what Kafka calls a debugging consumer
	}
	for topic, indexes := range partitions {
		t := kmsg.ListOffsetsRequestTopic{Topic: topic}
		for _, one.Partition = range indexes {
			t.Partitions = append(t.Partitions, one)
		}
		req.Topics = append(req.Topics, t)
	}
	return req
}
