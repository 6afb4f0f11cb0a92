package broker

import (
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"lifeboat/broker/refusal"
)

func (s *session) listOffsets(r *kmsg.ListOffsetsRequest, response *kmsg.ListOffsetsResponse) {
	times := map[[2]any]int{}
	for _, rt := range r.Topics {
		for _, rp := range rt.Partitions {
			times[[2]any{rt.Topic, rp.Partition}]++
		}
	}
	for _, rt := range r.Topics {
		out := kmsg.ListOffsetsResponseTopic{Topic: rt.Topic}
		t, topicErr := s.topicNamed(opDescribe, rt.Topic)
		for _, rp := range rt.Partitions {
			result, err := kmsg.NewListOffsetsResponseTopicPartition(), topicErr
			if times[[2]any{rt.Topic, rp.Partition}] > 1 {
				err = kerr.InvalidRequest
			} else if err == nil {
				err = listOffset(r, t, rp, &result)
			}
			result.Partition, result.ErrorCode = rp.Partition, refusal.Code(err)
			out.Partitions = append(out.Partitions, result)
		}
		response.Topics = append(response.Topics, out)
	}
}

func listOffset(r *kmsg.ListOffsetsRequest, t *topic, rp kmsg.ListOffsetsRequestTopicPartition, out *kmsg.ListOffsetsResponseTopicPartition) error {
	const latest, earliest, earliestLocal = -1, -2, -4
	p, err := t.readable(rp.Partition, rp.CurrentLeaderEpoch)
	if err != nil {
		return err
	}
	if !p.Settled() && rp.Timestamp != earliest { // its end may be below one that the last leader gave
		if r.Version < 5 {
			return kerr.LeaderNotAvailable
		}
		return kerr.OffsetNotAvailable
	}
	w := p.Watermarks()
	end, offset, timestamp := w.End, int64(-1), int64(-1)
	if r.IsolationLevel == 1 {
		end = w.Stable
	}
	switch {
	case rp.Timestamp == latest:
		out.Offset, out.LeaderEpoch = end, t.placements[rp.Partition].LeaderEpoch
		return nil
	case rp.Timestamp == earliest, rp.Timestamp == earliestLocal && r.Version >= 8:
		out.Offset, out.LeaderEpoch = w.Start, p.EpochAt(w.Start)
		return nil
	case rp.Timestamp == LatestTime && r.Version >= 7:
		offset, timestamp, err = p.Latest()
	case rp.Timestamp >= 0:
		offset, timestamp, err = p.OffsetForTime(rp.Timestamp)
	default:
		err = kerr.UnsupportedVersion
	}
	if err == nil && offset >= 0 && offset < end {
		out.Offset, out.Timestamp, out.LeaderEpoch = offset, timestamp, p.EpochAt(offset)
	}
	return err
}

func (s *session) offsetForLeaderEpoch(r *kmsg.OffsetForLeaderEpochRequest, response *kmsg.OffsetForLeaderEpochResponse) {
	for _, rt := range r.Topics {
		out := kmsg.OffsetForLeaderEpochResponseTopic{Topic: rt.Topic}
		t, topicErr := s.topicNamed(opDescribe, rt.Topic)
		for _, rp := range rt.Partitions {
			result, err := kmsg.NewOffsetForLeaderEpochResponseTopicPartition(), topicErr
			var p reader
			if err == nil {
				p, err = t.readable(rp.Partition, rp.CurrentLeaderEpoch)
			}
			if err == nil {
				result.LeaderEpoch, result.EndOffset = p.EpochEnd(rp.LeaderEpoch)
			}
			result.Partition, result.ErrorCode = rp.Partition, refusal.Code(err)
			out.Partitions = append(out.Partitions, result)
		}
		response.Topics = append(response.Topics, out)
	}
}
