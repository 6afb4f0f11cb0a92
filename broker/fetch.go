package broker

import (
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"lifeboat/broker/log"
	"lifeboat/broker/refusal"
)

// fetched is one partition of a fetch. A request's are kept in its order.
type fetched struct {
	asked   *kmsg.FetchRequestTopicPartition
	reader  reader
	err     error
	records log.Records
}

// fetch keeps no sessions. It says so with session id 0, and clients then name
// all their partitions in each request.
func (s *session) fetch(r *kmsg.FetchRequest) reply {
	if r.SessionEpoch > 0 || r.SessionEpoch < -1 {
		s.hangUp = s.send(s.correlation, &kmsg.FetchResponse{Version: r.Version, ErrorCode: kerr.FetchSessionIDNotFound.Code})
		return reply{}
	}
	count := 0
	for _, rt := range r.Topics {
		count += len(rt.Partitions)
	}
	parts := make([]fetched, 0, count)
	for _, rt := range r.Topics {
		t, err := s.topicFor(opRead, r.Version >= 13, rt.Topic, rt.TopicID)
		for i := range rt.Partitions {
			part := fetched{asked: &rt.Partitions[i], err: err}
			if err == nil {
				part.reader, part.err = t.readable(part.asked.Partition, part.asked.CurrentLeaderEpoch)
			}
			parts = append(parts, part)
		}
	}
	defer func() {
		for i := range parts {
			parts[i].records.Release()
		}
	}()
	if !s.collect(r, parts) && r.MaxWaitMillis > 0 {
		s.linger(r, parts)
	}
	s.hangUp = s.sendFetched(r, parts)
	return reply{}
}

// collect reads every partition and reports whether that is enough to answer with.
func (s *session) collect(r *kmsg.FetchRequest, parts []fetched) bool {
	room := min(int64(r.MaxBytes), s.limits.fetchBytes)
	var total int64
	urgent := len(parts) == 0
	for i := range parts {
		p := &parts[i]
		if p.err == nil {
			p.records.Release()
			p.records, p.err = p.reader.Read(log.Query{
				Offset: p.asked.FetchOffset, MaxBytes: min(int64(p.asked.PartitionMaxBytes), room-total),
				AtLeast1: total == 0, Committed: r.IsolationLevel == 1,
			})
		}
		total += p.records.Size()
		urgent = urgent || p.err != nil || p.records.More
	}
	return urgent || total >= int64(r.MinBytes)
}

// linger collects again whenever a partition moves, until there is enough or time is up.
func (s *session) linger(r *kmsg.FetchRequest, parts []fetched) {
	if s.wake == nil {
		s.wake = make(chan struct{}, 1)
	}
	moved := false
	for i := range parts {
		parts[i].reader.Watch(s.wake)
		moved = moved || parts[i].reader.Watermarks() != parts[i].records.Watermarks
	}
	defer func() {
		for i := range parts {
			parts[i].reader.Unwatch(s.wake)
		}
	}()
	timeout := time.NewTimer(min(time.Duration(r.MaxWaitMillis)*time.Millisecond, s.limits.idle))
	defer timeout.Stop()
	for !moved || !s.collect(r, parts) {
		select {
		case <-s.wake:
			moved = true
		case <-timeout.C:
			return
		case <-s.ctx.Done():
			return
		}
	}
}

func (p *fetched) outcome() (code int16, w log.Watermarks) {
	if p.err != nil {
		return refusal.Code(p.err), log.Watermarks{Start: -1, Stable: -1, End: -1}
	}
	return 0, p.records.Watermarks
}
