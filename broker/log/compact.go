package log

import (
	"context"
	"errors"
	"slices"
	"time"

	"lifeboat/internal/batch"
)

// cleaning records that all below an offset had been compacted by a time. A
// tombstone's time to live starts with the first cleaning that covers it.
type cleaning struct{ UpTo, At int64 }

// compaction is one pass over a log's first segments.
type compaction struct {
	log       *Log
	policy    *Policy
	now       time.Time
	segments  []*segment
	extents   []Extent
	dirtyFrom int64
	deepCuts  int
	sieve     *sieve
}

// Compact keeps only the last record of each key in the log's finished
// segments, if the policy says that a pass is due. It must not run at the same
// time as another Compact or Retain of the same log.
func (l *Log) Compact(ctx context.Context, policy *Policy, now time.Time) error {
	c := l.planCompaction(policy, now)
	if c == nil {
		return nil
	}
	end := c.extents[len(c.extents)-1].Next
	c.sieve.upTo = end
	err := l.Scan(c.dirtyFrom, end, func(b batch.Batch) error { return errors.Join(ctx.Err(), c.sieve.learn(b)) })
	if err != nil && !errors.Is(err, errStop) {
		return err
	}
	for len(c.extents) > 0 && c.extents[0].Base < c.sieve.upTo {
		n, size := 1, c.extents[0].Size
		for ; n < len(c.extents) && c.extents[n].Base < c.sieve.upTo && size+c.extents[n].Size <= policy.SegmentBytes; n++ {
			size += c.extents[n].Size
		}
		if err := c.rewrite(ctx, c.segments[:n], c.extents[:n]); err != nil {
			return err
		}
		c.segments, c.extents = c.segments[n:], c.extents[n:]
	}
	return c.update(func() {
		l.state.Cleanings = noteCleaning(l.state.Cleanings, cleaning{c.sieve.upTo, now.UnixMilli()}, policy.KeepTombstones.Milliseconds())
	})
}

// update changes the log, unless it was cut since the pass began.
func (c *compaction) update(step func()) error {
	return c.log.update(func() error {
		if c.log.deepCuts != c.deepCuts {
			return errors.New("the replica was truncated meanwhile")
		}
		step()
		return nil
	})
}

func (l *Log) planCompaction(policy *Policy, now time.Time) *compaction {
	l.mu.Lock()
	defer l.mu.Unlock()
	if !policy.Compact || len(l.segments) == 0 {
		return nil
	}
	ms := now.UnixMilli()
	overdue := func(seg *segment) bool { return ms-max(seg.FirstTime, 0) > policy.MaxLag.Milliseconds() }
	if tail := l.tail(); overdue(tail) || ms-tail.Created > policy.SegmentAge.Milliseconds() {
		tail.Sealed = true
	}
	c := &compaction{log: l, policy: policy, now: now, dirtyFrom: l.visible.Start, deepCuts: l.deepCuts}
	var horizon, dirty int64
	for _, past := range l.state.Cleanings {
		if c.dirtyFrom = max(c.dirtyFrom, past.UpTo); ms-past.At >= policy.KeepTombstones.Milliseconds() && !policy.KeepDeletions {
			horizon = past.UpTo
		}
	}
	urgent := false
	for _, seg := range l.segments {
		tooNew := policy.MinLag > 0 && ms-seg.MaxTime < policy.MinLag.Milliseconds() && seg.Next > c.dirtyFrom
		if seg == l.tail() && !seg.Sealed || seg.Next > l.visible.Stable || tooNew {
			break
		}
		c.segments, c.extents = append(c.segments, seg), append(c.extents, seg.Extent)
		if seg.Next > c.dirtyFrom {
			dirty, urgent = dirty+seg.Size, urgent || overdue(seg)
		}
		urgent = urgent || seg.Tombstone > 0 && seg.Tombstone <= horizon
	}
	if !urgent && (dirty == 0 || float64(dirty) < policy.DirtyRatio*float64(totalSize(c.segments))) {
		return nil
	}
	c.sieve = newSieve(l.state.Aborted, horizon)
	return c
}

// noteCleaning keeps the list short: one entry that has outlived the tombstones'
// time, and at most about 32 within it.
func noteCleaning(list []cleaning, latest cleaning, keep int64) []cleaning {
	list = slices.Clone(list)
	for len(list) > 1 && latest.At-list[1].At >= keep {
		list = list[1:]
	}
	n := len(list)
	switch {
	case n > 0 && list[n-1].UpTo >= latest.UpTo:
		return list
	case n > 1 && latest.At-list[n-2].At < keep/16:
		list = list[:n-1]
	}
	return append(list, latest)
}

// rewrite replaces neighbouring segments with one that holds their survivors.
// The next checkpoint makes that durable; until then a crash brings back the old.
func (c *compaction) rewrite(ctx context.Context, old []*segment, extents []Extent) error {
	l, first, last := c.log, extents[0], extents[len(extents)-1]
	l.mu.Lock()
	l.state.NextSegmentID++
	out := l.newSegment(Extent{ID: l.state.NextSegmentID - 1, Base: first.Base, Next: first.Base, Created: first.Created, Sealed: true})
	l.mu.Unlock()
	err := c.fill(ctx, out, last)
	if err == nil {
		err = c.update(func() { c.swap(old, out) })
	}
	if err != nil || out.Size == 0 {
		out.retire()
		return errors.Join(err, l.store.fs.Remove(out.name))
	}
	return nil
}

func (c *compaction) fill(ctx context.Context, out *segment, last Extent) error {
	const chunk = 128 << 10
	var buf []byte
	flush := func() error {
		if len(buf) == 0 {
			return nil
		}
		err := out.writeAt(buf, out.Size)
		for b := range batch.All(buf) {
			out.add(b, last.Modified)
		}
		buf = buf[:0]
		return errors.Join(err, ctx.Err())
	}
	c.sieve.tombstone, c.sieve.droppedMarkers = 0, map[int64]bool{}
	err := c.log.Scan(out.Base, last.Next, func(b batch.Batch) (err error) {
		if buf, err = c.sieve.sift(buf, b); err != nil || len(buf) < chunk {
			return err
		}
		return flush()
	})
	out.Tombstone = c.sieve.tombstone
	if err != nil {
		return err
	}
	return flush()
}

func (c *compaction) swap(old []*segment, out *segment) {
	l := c.log
	var with []*segment
	if out.Size > 0 {
		with = append(with, out)
	}
	at := slices.Index(l.segments, old[0])
	l.segments = slices.Replace(l.segments, at, at+len(old), with...)
	// A consumer that was told of an abort skips the producer's records until it meets the marker.
	l.state.Aborted = slices.DeleteFunc(slices.Clone(l.state.Aborted), func(a Aborted) bool { return c.sieve.droppedMarkers[a.Last] })
	l.store.discard(old)
}
