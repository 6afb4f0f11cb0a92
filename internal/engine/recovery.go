package engine

import (
	"maps"
	"time"

	"lifeboat/connectors"
)

// A tracker works out a recovery point: a time such that all that the source
// held then is durable at the sink. Each inventory marks where each partition
// ended, and a partition is complete up to the last mark that it has passed.
type tracker struct {
	parts    map[connectors.Partition]*trail
	surveyed time.Time // the last inventory's time
}

type trail struct {
	topicID    connectors.TopicID
	start, end int64
	durable    connectors.Position
	// known is false while the sink has not said where the partition stands.
	known    bool
	complete time.Time
	marks    []mark // not yet passed, oldest first
	// blocked is where an open transaction keeps the readable end, and when that was first seen.
	blocked mark
}

type mark struct {
	at  time.Time
	end int64
}

// mostMarks bounds a partition that is far behind, whose marks are then thinned out.
const mostMarks = 32

// survey takes in an inventory and the sink's answer to it. With fresh, that
// answer is the first of an attempt and overrules what was flushed before.
func (t *tracker) survey(inv *connectors.Inventory, starts connectors.Positions, shard connectors.Shard, fresh bool) {
	parts := make(map[connectors.Partition]*trail, len(t.parts))
	for i := range inv.Topics {
		topic := &inv.Topics[i]
		for index, span := range topic.Partitions {
			p := connectors.Partition{Topic: topic.Name, Index: int32(index)}
			if !shard.Owns(p) {
				continue
			}
			tr := t.parts[p]
			if tr == nil {
				tr = &trail{complete: t.surveyed} // it held nothing then
			}
			if start, answered := starts[p]; answered && (fresh || !tr.known) {
				tr.durable, tr.known = start, true
			}
			if !span.Unavailable {
				tr.note(topic.ID, span, inv.Time)
			}
			parts[p] = tr
		}
	}
	t.parts, t.surveyed = parts, inv.Time
}

func (tr *trail) note(id connectors.TopicID, span connectors.Span, at time.Time) {
	if id != tr.topicID {
		tr.marks = nil
	}
	if span.HighWatermark <= span.End {
		tr.blocked = mark{}
	} else if tr.blocked.at.IsZero() || tr.blocked.end != span.End {
		tr.blocked = mark{at, span.End}
	}
	// Committed records may wait behind an open transaction, for as long as it stays open.
	tr.topicID, tr.start, tr.end = id, span.Start, max(span.End, span.HighWatermark)
	if n := len(tr.marks); n > 0 && tr.marks[n-1].end == tr.end {
		tr.marks[n-1].at = at
		return
	}
	if len(tr.marks) == mostMarks {
		for i := range mostMarks / 2 {
			tr.marks[i] = tr.marks[2*i+1]
		}
		tr.marks = tr.marks[:mostMarks/2]
	}
	tr.marks = append(tr.marks, mark{at, tr.end})
}

// saved returns the offset below which nothing is left to copy.
func (tr *trail) saved() int64 {
	sameTopic := tr.durable.TopicID == tr.topicID || tr.durable.TopicID == connectors.TopicID{}
	if tr.durable.Started && sameTopic {
		return max(tr.durable.Offset, tr.start)
	}
	return tr.start
}

func (tr *trail) lag() int64 { return max(tr.end-tr.saved(), 0) }

func (t *tracker) lag() (sum int64) {
	for _, tr := range t.parts {
		sum += tr.lag()
	}
	return sum
}

// flushed takes in the positions that a flush has made durable.
func (t *tracker) flushed(moved connectors.Positions, held map[connectors.Partition]string) {
	for p, position := range moved {
		if tr := t.parts[p]; tr != nil && held[p] == "" {
			tr.durable, tr.known = position, true
		}
	}
	for p := range held {
		if tr := t.parts[p]; tr != nil {
			tr.known = false // its next answer says what the sink really has
		}
	}
}

// pointAtEnd returns the recovery point after a run that has read all that it
// could. Any run may meet an open transaction, which counts once it outlasts one.
func (t *tracker) pointAtEnd() time.Time {
	point := t.surveyed
	for _, tr := range t.parts {
		if at := tr.blocked.at; !at.IsZero() && at.Before(point) {
			point = at
		}
	}
	return point
}

// point returns the recovery point, or the zero time while there is none.
func (t *tracker) point() time.Time {
	point := t.surveyed
	for tr := range maps.Values(t.parts) {
		for tr.known && len(tr.marks) > 0 && tr.marks[0].end <= tr.saved() {
			tr.complete, tr.marks = tr.marks[0].at, tr.marks[1:]
		}
		if tr.complete.Before(point) {
			point = tr.complete
		}
	}
	return point
}
