package kafka

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"lifeboat/connectors"
	"lifeboat/internal/kafkaclient"
)

// errChanged means that the inventory no longer describes the partition, so
// that only a new one can help.
var errChanged = fmt.Errorf("the topic was deleted, recreated or truncated while it was being read: %w", kerr.OffsetNotAvailable)

func outOfRange(c *cursor) bool { return errors.Is(c.failure, kerr.OffsetOutOfRange) }

// locate finds each cursor's leader, checks that the cursor's position is still
// in that leader's log, and hands it to a lane. Every fetch names the leader's
// epoch, so a cursor comes back here whenever the leader changes.
func (r *reader) locate(ctx context.Context, cursors []*cursor, meta *kafkaclient.Metadata) error {
	byLeader := map[string][]*cursor{}
	for _, c := range cursors {
		addr, epoch, err := meta.Leader(c.partition.Topic, c.partition.Index)
		if errors.Is(err, kerr.UnknownTopicOrPartition) || err == nil && meta.Topics[c.partition.Topic].ID != c.position.TopicID {
			err = errChanged
		}
		if err != nil || c.dropped.Load() {
			r.failAll([]*cursor{c}, err)
			continue
		}
		c.leaderEpoch, byLeader[addr] = epoch, append(byLeader[addr], c)
	}
	for addr, led := range byLeader {
		if err := r.resume(ctx, addr, led); err != nil {
			return err
		}
	}
	return nil
}

// resume checks and dispatches the cursors of one leader.
func (r *reader) resume(ctx context.Context, addr string, cursors []*cursor) error {
	verdicts := r.checkEpochs(ctx, addr, cursors)
	var suspects []*cursor
	for _, c := range cursors {
		if v := verdicts[c.partition]; v.err == nil && (v.truncated || outOfRange(c)) {
			suspects = append(suspects, c)
		}
	}
	spans, spanErr := r.listSpans(ctx, partitionsOf(suspects))
	for _, c := range suspects {
		v := verdicts[c.partition]
		span, listed := spans[c.partition]
		var jump *connectors.Break
		if v.err = spanErr; listed {
			jump, v.err = c.recover(v, span, r.env.Faithful, time.Now())
		}
		verdicts[c.partition] = v
		if jump != nil {
			if err := r.out.Write(ctx, c.mark(jump)); err != nil {
				return err
			}
		}
	}
	var ready []*cursor
	for _, c := range cursors {
		if err := verdicts[c.partition].err; err != nil {
			r.failAll([]*cursor{c}, err)
		} else if c.finished() {
			delete(r.cursors, c.partition)
		} else {
			ready = append(ready, c)
		}
	}
	if len(ready) > 0 {
		r.dispatch(ctx, addr, ready)
	}
	return nil
}

// A verdict says whether the log that a cursor read is still the leader's.
type verdict struct {
	truncated bool
	// divergesAt is where the two logs part, if truncated.
	divergesAt int64
	err        error
}

// recover moves a cursor whose position may have left the log, which now has
// the given span. A faithful copy of a truncated log starts afresh; any other
// reader goes on from the truncation, so as to repeat nothing.
func (c *cursor) recover(v verdict, span connectors.Span, faithful bool, now time.Time) (*connectors.Break, error) {
	if !v.truncated && c.position.Offset > span.HighWatermark {
		v.truncated, v.divergesAt = true, span.End
	}
	switch {
	case v.truncated && c.stop != endless && c.stop > span.End:
		return nil, errChanged
	case v.truncated && faithful:
		return c.jump(connectors.Truncated, span.Start, now), nil
	case v.truncated:
		jump := c.jump(connectors.Truncated, max(v.divergesAt, span.Start), now)
		c.position.Cursor = "" // which need not be the log's start
		return jump, nil
	case c.position.Offset < span.Start:
		return c.jump(connectors.Gap, span.Start, now), nil
	}
	c.doubted = false // retention has taken the witness
	return nil, nil
}

// checkEpochs asks a leader where the epoch of each cursor's last batch ended (KIP-320).
func (r *reader) checkEpochs(ctx context.Context, addr string, cursors []*cursor) map[connectors.Partition]verdict {
	verdicts := map[connectors.Partition]verdict{}
	asked := map[connectors.Partition]*cursor{}
	for _, c := range cursors {
		if read := c.position.LeaderEpoch; read >= 0 && c.leaderEpoch >= 0 && read != c.leaderEpoch {
			asked[c.partition] = c
		}
	}
	if len(asked) == 0 {
		return verdicts
	}
	resp, err := r.epochEnds(ctx, addr, asked)
	for p := range asked {
		verdicts[p] = verdict{err: fmt.Errorf("checking for truncation: %w", cmp.Or(err, error(kerr.LeaderNotAvailable)))}
	}
	if err != nil {
		return verdicts
	}
	for _, topic := range resp.Topics {
		for _, answer := range topic.Partitions {
			if c, ok := asked[connectors.Partition{Topic: topic.Topic, Index: answer.Partition}]; ok {
				verdicts[c.partition] = c.judge(answer)
			}
		}
	}
	return verdicts
}

func (c *cursor) judge(answer kmsg.OffsetForLeaderEpochResponseTopicPartition) verdict {
	switch {
	case answer.ErrorCode != 0:
		return verdict{err: fmt.Errorf("checking for truncation: %w", kerr.ErrorForCode(answer.ErrorCode))}
	case answer.EndOffset < 0:
		// The leader knows no such epoch. If it is a later one than its own, its log has gone back.
		return verdict{truncated: c.position.LeaderEpoch > c.leaderEpoch}
	}
	return verdict{truncated: answer.EndOffset < c.position.Offset, divergesAt: answer.EndOffset}
}

func (r *reader) epochEnds(ctx context.Context, addr string, cursors map[connectors.Partition]*cursor) (*kmsg.OffsetForLeaderEpochResponse, error) {
	req := kmsg.NewPtrOffsetForLeaderEpochRequest()
	req.ReplicaID = -1
	for topic, indexes := range byTopic(slices.Collect(maps.Keys(cursors))) {
		t := kmsg.OffsetForLeaderEpochRequestTopic{Topic: topic}
		for _, index := range indexes {
			c := cursors[connectors.Partition{Topic: topic, Index: index}]
			t.Partitions = append(t.Partitions, kmsg.OffsetForLeaderEpochRequestTopicPartition{
				Partition: index, CurrentLeaderEpoch: c.leaderEpoch, LeaderEpoch: c.position.LeaderEpoch,
			})
		}
		req.Topics = append(req.Topics, t)
	}
	conn, err := r.client.Dial(ctx, addr)
	if err != nil {
		return nil, err
	}
	defer conn.Close()
	return req.RequestWith(ctx, conn)
}
