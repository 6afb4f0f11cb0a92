//go:build interop

package differential_test

import (
	"fmt"

	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
)

func (e *episode) offset() int64 { return rarely(e, e.Int64N(int64(e.serial/2+1)), 0, -1, -5, 1<<40) }

// leaderEpoch is mostly unstated or right, since no leader changes here.
func (e *episode) leaderEpoch() int32 { return rarely(e, int32(-1), 0, 0, 3) }

var decompressor = kgo.DefaultDecompressor()

func (e *episode) fetch() step {
	req := kmsg.NewPtrFetchRequest()
	req.Version, req.IsolationLevel, req.MaxBytes = e.version(4, 12), int8(e.IntN(2)), 1<<20
	topic, at := e.topic(), kmsg.NewFetchRequestTopicPartition()
	at.Partition, at.FetchOffset, at.CurrentLeaderEpoch = e.partition(), e.offset(), e.leaderEpoch()
	at.PartitionMaxBytes = rarely(e, int32(1<<20), 1)
	req.Topics = []kmsg.FetchRequestTopic{{Topic: topic, Partitions: []kmsg.FetchRequestTopicPartition{at}}}
	options := kgo.ProcessFetchPartitionOpts{Offset: at.FetchOffset, KeepControlRecords: true, IsolationLevel: kgo.ReadUncommitted()}
	if req.IsolationLevel == 1 {
		options.IsolationLevel = kgo.ReadCommitted()
	}
	what := fmt.Sprintf("%s/%d from %d, isolation %d, epoch %d, %d bytes", topic, at.Partition, at.FetchOffset, req.IsolationLevel, at.CurrentLeaderEpoch, at.PartitionMaxBytes)
	return asking(what, req, func(resp *kmsg.FetchResponse) string {
		p := resp.Topics[0].Partitions[0]
		if p.ErrorCode != 0 {
			return code(p.ErrorCode)
		}
		fetched, _ := kgo.ProcessFetchPartition(options, &p, decompressor, nil)
		return fmt.Sprintf("start %d stable %d end %d, %v %s", p.LogStartOffset, p.LastStableOffset, p.HighWatermark, fetched.Err, each(fetched.Records, e.describe))
	})
}

func (e *episode) describe(r *kgo.Record) string {
	if r.Attrs.IsControl() {
		return fmt.Sprintf("%d marker %x epoch %d", r.Offset, r.Key, r.ProducerEpoch)
	}
	return fmt.Sprintf("%d %s %d/%t at %s", r.Offset, r.Key, len(r.Value), r.Value == nil, e.relative(r.Timestamp.UnixMilli()))
}

// relative gives a time since the start. Those that a broker's clock gave cannot be compared.
func (e *episode) relative(timestamp int64) string {
	switch since := timestamp - e.start; {
	case timestamp < 0:
		return "none"
	case since >= 60_000 && since < 3_600_000:
		return "now"
	default:
		return fmt.Sprint(since)
	}
}

func (e *episode) listOffsets() step {
	req := &kmsg.ListOffsetsRequest{Version: e.version(1, 8), ReplicaID: -1, IsolationLevel: int8(e.IntN(2))}
	topic, since := e.topic(), e.Int64N(int64(10*e.serial+20))
	at := kmsg.ListOffsetsRequestTopicPartition{Partition: e.partition(), CurrentLeaderEpoch: e.leaderEpoch(),
		Timestamp: one(e, -1, -2, e.start+since, e.start+since, rarely(e, 0, -4, e.start+1e9))}
	req.Topics = []kmsg.ListOffsetsRequestTopic{{Topic: topic, Partitions: []kmsg.ListOffsetsRequestTopicPartition{at}}}
	what := fmt.Sprintf("%s/%d time %d (%s), isolation %d, epoch %d", topic, at.Partition, at.Timestamp, e.relative(at.Timestamp), req.IsolationLevel, at.CurrentLeaderEpoch)
	return asking(what, req, func(resp *kmsg.ListOffsetsResponse) string {
		p := resp.Topics[0].Partitions[0]
		return fmt.Sprintf("%s offset %d at %s", code(p.ErrorCode), p.Offset, e.relative(p.Timestamp))
	})
}

func (e *episode) epochEnd() step {
	topic := e.topic()
	at := kmsg.OffsetForLeaderEpochRequestTopicPartition{Partition: e.partition(), CurrentLeaderEpoch: e.leaderEpoch(), LeaderEpoch: one(e, int32(0), 0, -1, 2)}
	req := &kmsg.OffsetForLeaderEpochRequest{Version: e.version(2, 4), ReplicaID: -1,
		Topics: []kmsg.OffsetForLeaderEpochRequestTopic{{Topic: topic, Partitions: []kmsg.OffsetForLeaderEpochRequestTopicPartition{at}}}}
	what := fmt.Sprintf("%s/%d epoch %d, current %d", topic, at.Partition, at.LeaderEpoch, at.CurrentLeaderEpoch)
	return asking(what, req, func(resp *kmsg.OffsetForLeaderEpochResponse) string {
		p := resp.Topics[0].Partitions[0]
		return fmt.Sprintf("%s epoch %d ends at %d", code(p.ErrorCode), p.LeaderEpoch, p.EndOffset)
	})
}

// deleteRecords stops short of an open transaction. Past one, Kafka reports a stable offset below
// the start of the log, and the bundled broker the start.
func (e *episode) deleteRecords() step {
	topic, partition, offset, version := e.topic(), e.partition(), e.offset(), e.version(0, 2)
	return step{fmt.Sprintf("DeleteRecords v%d %s/%d before %d", version, topic, partition, offset), func(s *side) string {
		at := kmsg.DeleteRecordsRequestTopicPartition{Partition: partition, Offset: offset}
		if stable := s.end(topic, partition, 1); stable < s.end(topic, partition, 0) && (offset == -1 || offset > stable) {
			at.Offset = stable
		}
		req := &kmsg.DeleteRecordsRequest{Version: version, TimeoutMillis: 30_000,
			Topics: []kmsg.DeleteRecordsRequestTopic{{Topic: topic, Partitions: []kmsg.DeleteRecordsRequestTopicPartition{at}}}}
		return ask(s, req, func(resp *kmsg.DeleteRecordsResponse) string {
			p := resp.Topics[0].Partitions[0]
			return fmt.Sprintf("%s start %d", code(p.ErrorCode), p.LowWatermark)
		})
	}}
}

func (s *side) end(topic string, partition int32, isolation int8) (offset int64) {
	req := &kmsg.ListOffsetsRequest{Version: 2, ReplicaID: -1, IsolationLevel: isolation,
		Topics: []kmsg.ListOffsetsRequestTopic{{Topic: topic, Partitions: []kmsg.ListOffsetsRequestTopicPartition{{Partition: partition, Timestamp: -1}}}}}
	ask(s, req, func(resp *kmsg.ListOffsetsResponse) string {
		offset = resp.Topics[0].Partitions[0].Offset
		return ""
	})
	return offset
}
