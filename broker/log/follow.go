package log

import (
	"errors"
	"maps"
	"slices"
	"sort"
	"time"

	"lifeboat/internal/batch"
)

// Position returns where a follower stands, given the Seq of the last update
// that it applied from the present leader. The position must not be reported
// before the store has committed.
func (l *Log) Position(seq uint64) Position {
	l.mu.Lock()
	defer l.mu.Unlock()
	p := Position{End: l.state.End, Visible: l.visible.End, Seq: seq}
	if seq == 0 {
		p.Epochs = l.state.Epochs
	}
	return p
}

// Apply makes a leader's update one change of this log. On error nothing has changed.
func (l *Log) Apply(u *Update, data []byte, policy *Policy, now time.Time) error {
	if _, err := verifyRun(data, 0); err != nil {
		return err
	}
	if err := l.store.admit(); err != nil {
		return err
	}
	return l.update(func() error {
		c := l.noChange(now)
		if u.Rebase != nil || len(data) > 0 || u.End != c.end || u.Start > c.start || !l.state.Claim.equal(&u.Claim) {
			c.start, c.end, c.claim, c.rebase = min(max(u.Start, l.visible.Start), u.End), u.End, &u.Claim, u.Rebase
			if err := l.rewrite(c, data, policy); err != nil {
				return err
			}
		}
		if u.Seq != 0 && u.Visible.End >= l.visible.End && u.Visible.End <= u.End {
			l.show(u.Visible)
		}
		return nil
	})
}

// rewrite is write for a change that may truncate. It finds the cut and writes
// the batches, both of which can fail, before it changes anything.
func (l *Log) rewrite(c change, data []byte, policy *Policy) error {
	if c.rebase == nil || c.rebase.Cut >= l.state.End {
		return l.write(c, data, policy)
	}
	plan, err := l.planCut(c.rebase.Cut)
	if err != nil {
		return err
	}
	if tail := l.tail(); tail != nil {
		tail.Sealed = true
	}
	seg, err := l.place(&c, data, policy)
	if err != nil {
		return err
	}
	l.carryOut(plan)
	l.record(c, seg, data)
	return nil
}

// Empty drops all that a follower holds, so that it is copied afresh.
func (l *Log) Empty(now time.Time) error {
	return l.update(func() error {
		l.damaged = false
		c := change{name: l.state.Name, time: now.UnixMilli(), claim: &claim{}, rebase: &rebase{Epochs: []EpochStart{{}}, Whole: true}}
		return l.rewrite(c, nil, nil)
	})
}

// cutPlan keeps the first segments, the last of them up to a position.
type cutPlan struct {
	offset    int64
	segments  int
	pos, next int64
}

func (l *Log) planCut(offset int64) (cutPlan, error) {
	plan := cutPlan{offset: offset, segments: sort.Search(len(l.segments), func(i int) bool { return l.segments[i].Base >= offset })}
	if plan.segments == 0 {
		return plan, nil
	}
	seg := l.segments[plan.segments-1]
	if plan.pos, plan.next = seg.Size, seg.Next; seg.Next <= offset {
		return plan, nil
	}
	err := errors.Join(seg.completeIndex(), seg.index.broken)
	if err == nil {
		plan.pos, err = seg.locate(offset)
	}
	if err == nil {
		plan.next, err = seg.offsetAt(plan.pos, seg.Base)
	}
	if plan.pos == 0 {
		plan.segments--
	}
	return plan, l.explain(seg, err)
}

// cut truncates the log, in recovery.
func (l *Log) cut(offset int64) error {
	if offset >= l.state.End {
		return nil
	}
	plan, err := l.planCut(offset)
	if err == nil {
		l.carryOut(plan)
	}
	return err
}

// carryOut never overwrites or shortens a file: earlier changes in the journal
// still refer to those bytes. New batches go to a new segment.
func (l *Log) carryOut(plan cutPlan) {
	l.store.discard(l.segments[plan.segments:])
	l.segments = slices.Clone(l.segments[:plan.segments])
	if seg := l.tail(); seg != nil {
		if seg.Sealed = true; plan.pos > 0 && plan.pos < seg.Size {
			seg.Size, seg.Next, seg.index, seg.overlong = plan.pos, plan.next, index{}, true
		}
	}
	s := &l.state
	s.End = plan.offset
	s.Aborted = slices.Clone(s.Aborted[:len(s.Aborted)-len(s.abortedFrom(plan.offset))])
	maps.DeleteFunc(s.Open, func(_, first int64) bool { return first >= plan.offset })
	if plan.offset < l.visible.End {
		l.deepCuts++
		l.visible = Watermarks{min(l.visible.Start, plan.offset), min(l.visible.Stable, plan.offset), plan.offset}
		s.Cleanings = nil
	}
}

// offsetAt returns the offset after the batch that ends at pos, and at least floor.
func (g *segment) offsetAt(pos, floor int64) (int64, error) {
	if pos == 0 {
		return floor, nil
	}
	err := g.headers(g.index.blocks[g.index.at(pos-1)].pos, pos, func(_ int64, b batch.Batch) (bool, error) {
		floor = max(floor, b.LastOffset()+1)
		return true, nil
	})
	return floor, err
}

func (s *state) adopt(r *rebase) {
	s.Epochs = r.Epochs
	if r.Whole {
		s.Producers, s.Open = maps.Clone(r.Producers), maps.Clone(r.Open)
		// The leader forgets an abort once it has cleaned its records away, which this copy may not have done.
		s.Aborted = slices.Concat(s.Aborted[:len(s.Aborted)-len(s.abortedFrom(r.AbortedFrom))], r.Aborted)
	}
}
