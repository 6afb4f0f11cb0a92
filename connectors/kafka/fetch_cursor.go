package kafka

import (
	"math"
	"strconv"
	"sync/atomic"
	"time"

	"lifeboat/connectors"
)

// endless is the stop of a cursor that follows its partition.
const endless = math.MaxInt64

// A cursor is the reading of one partition. Its methods do no I/O. Only its
// owner, the reader or one lane, touches it, but for the atomic fields.
type cursor struct {
	partition connectors.Partition
	position  connectors.Position
	// span is from the inventory that started the cursor.
	span connectors.Span
	stop int64
	// unconfirmed is set while the position is past the span: either the span
	// was stale or the log has shrunk, and only a fetch can tell which.
	unconfirmed bool
	// doubted is set until a fetch from probe has shown that the position is of this topic.
	doubted bool
	probe   int64
	// neverCleaned is set if the topic is known not to be compacted.
	neverCleaned bool
	leaderEpoch  int32

	// end is the readable end that the leader last reported.
	end int64
	// goal is the readable end as of goalTime. Reaching it completes a pass.
	goal     int64
	goalTime time.Time
	// firstPass is set from starting afresh until a pass is complete.
	firstPass bool
	// tombstoneLife is the topic's delete.retention.ms, or -1 if tombstones need no watching.
	tombstoneLife atomic.Int64

	// dropped tells the owner that the partition is no longer wanted.
	dropped atomic.Bool

	// leave tells a lane to hand the cursor back.
	leave bool
	// The last failure, when the run of failures began, and when to try again.
	failure           error
	failingSince, due time.Time
}

// newCursor starts reading a partition at a stored position. The Break is set
// if that position belongs to an earlier topic of the same name.
func newCursor(topic *connectors.Topic, index int32, stored connectors.Position, seen time.Time, once bool) (*cursor, *connectors.Break) {
	span := topic.Partitions[index]
	c := &cursor{
		partition: connectors.Partition{Topic: topic.Name, Index: index},
		position:  stored, span: span, stop: endless, end: span.End, goal: span.End, goalTime: seen,
	}
	c.position.TopicID = topic.ID
	c.follow(topic)
	if once {
		c.stop = span.End
	}
	if !stored.Started {
		c.restart(span.Start, seen)
		return c, nil
	}
	if stored.TopicID != topic.ID && stored.TopicID != noID && topic.ID != noID || stored.Cursor == atLogStart && span.Start < stored.Offset {
		return c, c.jump(connectors.Recreated, span.Start, seen)
	}
	c.unconfirmed, c.neverCleaned = stored.Offset > span.HighWatermark, topic.Config("cleanup.policy") == "delete"
	if span.Start < stored.Offset && stored.Offset <= span.End {
		c.doubt()
	}
	c.advance(stored.Offset, stored.LeaderEpoch)
	return c, nil
}

var noID connectors.TopicID

// follow takes in the topic's current settings.
func (c *cursor) follow(topic *connectors.Topic) {
	life, err := strconv.ParseInt(topic.Config("delete.retention.ms"), 10, 64)
	if err != nil || !topic.Compacted() {
		life = -1
	}
	c.tombstoneLife.Store(life)
}

func (c *cursor) finished() bool { return c.position.Offset >= c.stop && !c.unconfirmed && !c.doubted }

func (c *cursor) restart(offset int64, now time.Time) {
	c.position = connectors.Position{Started: true, Offset: offset, TopicID: c.position.TopicID, LeaderEpoch: -1, CaughtUp: now}
	c.goal, c.goalTime, c.firstPass, c.unconfirmed = offset, now, true, false
	c.markLogStart()
}

// jump moves the cursor over a break in the log.
func (c *cursor) jump(kind connectors.BreakKind, to int64, now time.Time) *connectors.Break {
	b := &connectors.Break{Kind: kind, From: c.position.Offset, To: to}
	if c.doubted = false; kind == connectors.Gap {
		c.position.Offset, c.position.LeaderEpoch = to, -1
		c.markLogStart()
	} else {
		c.restart(to, now)
	}
	return b
}

// aim notes the readable end as of a time, unless a pass is still under way.
func (c *cursor) aim(end int64, at time.Time) {
	c.end = end
	if c.position.Offset >= c.goal {
		c.goal, c.goalTime = end, at
	}
}

// rest notes that the leader had nothing new to report at a time.
func (c *cursor) rest(at time.Time) {
	c.aim(c.end, at)
	c.advance(c.position.Offset, c.position.LeaderEpoch)
}

func (c *cursor) advance(offset int64, epoch int32) {
	c.position.Offset, c.position.LeaderEpoch = offset, epoch
	if offset >= c.goal {
		c.position.CaughtUp, c.firstPass = c.goalTime, false
	}
}

// tombstonesAtRisk reports whether a tombstone written since the last complete
// pass began can have been cleaned by now. Cleaning one leaves a hole in the
// offsets, so it matters only if a hole turns up.
func (c *cursor) tombstonesAtRisk(now time.Time) bool {
	life := c.tombstoneLife.Load()
	return life >= 0 && now.Sub(c.position.CaughtUp).Milliseconds() >= life
}

// fail notes a failure, and backs off for about as long as the cursor has been failing.
func (c *cursor) fail(err error, now time.Time) {
	if c.failingSince.IsZero() {
		c.failingSince = now
	}
	c.leave = true
	c.doubt() // the topic may be gone, and be back by the next try
	c.failure, c.due = err, now.Add(min(now.Sub(c.failingSince)/2+10*time.Millisecond, 2*time.Second))
}

func (c *cursor) succeed() { c.failure, c.failingSince, c.unconfirmed = nil, time.Time{}, false }

// mark returns a chunk without records that carries the position.
func (c *cursor) mark(b *connectors.Break) *connectors.Chunk {
	return &connectors.Chunk{Partition: c.partition, Break: b, Next: c.position}
}

func partitionsOf(cursors []*cursor) []connectors.Partition {
	partitions := make([]connectors.Partition, len(cursors))
	for i, c := range cursors {
		partitions[i] = c.partition
	}
	return partitions
}
