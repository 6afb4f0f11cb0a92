package mirror

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"

	"lifeboat/connectors"
	"lifeboat/internal/produce"
	"lifeboat/internal/standby"
	"lifeboat/mirror/state"
)

// openPartitions gives a lane to each partition that can have one, and returns where those are read from.
func (m *mirrorSink) openPartitions(ctx context.Context, l *layout, inv *connectors.Inventory, topics []*topic) connectors.Positions {
	var all, waiting []*partition
	stuck := map[*partition]error{}
	for _, t := range topics {
		for _, p := range m.owned(t) {
			if all = append(all, p); p.lane != nil || p.snapshot().Stopped != "" {
				continue
			}
			if stuck[p] = m.troubles.resting(p.target(), inv.Time, m.env.Once); stuck[p] == nil {
				waiting = append(waiting, p)
			}
		}
	}
	waiting = m.withEnoughReplicas(ctx, l, waiting, stuck)
	ends := m.attach(ctx, l, waiting, m.options.Mode == produce.Transactional, m.patience())
	for _, p := range waiting {
		if err := ends[p.target()].err; errors.Is(err, errShrunk) || errors.Is(err, errIntruded) || errors.Is(err, standby.ErrWrongEnd) {
			m.stopPartition(p, err.Error())
		} else {
			stuck[p] = err
		}
	}
	positions := connectors.Positions{}
	for _, p := range all {
		if position, read := m.observe(p, stuck[p]); read {
			positions[p.source()] = position
		}
	}
	return positions
}

// withEnoughReplicas leaves out the partitions that would refuse a batch, and
// then the transaction's marker too, for lack of replicas in sync.
func (m *mirrorSink) withEnoughReplicas(ctx context.Context, l *layout, partitions []*partition, stuck map[*partition]error) []*partition {
	short := map[*partition]int{}
	var topics []string
	for _, p := range partitions {
		if all := l.Topics[p.topic.name].Partitions; int(p.index) < len(all) && len(all[p.index].ISR) < len(all[p.index].Replicas) {
			short[p], topics = len(all[p.index].ISR), append(topics, p.topic.name)
		}
	}
	if len(short) == 0 {
		return partitions
	}
	described, _ := m.describe(ctx, m.client, slices.Compact(topics), minInSync) // without an answer, the batch will tell
	return slices.DeleteFunc(partitions, func(p *partition) bool {
		d := described[p.topic.name]
		if inSync, ok := short[p]; ok && int64(inSync) < number(d.overrides.effective(minInSync, d.defaults), 0) {
			stuck[p] = fmt.Errorf("only %d of its replicas at the target are in sync: %w", inSync, kerr.NotEnoughReplicas)
		}
		return stuck[p] != nil
	})
}

// observe notes how far the source is ahead of a partition, and returns whether to read it and from where.
func (m *mirrorSink) observe(p *partition, stuck error) (connectors.Position, bool) {
	span, reason := p.topic.source.Partitions[p.index], ""
	if stuck != nil {
		reason = stuck.Error()
	} else if span.Unavailable {
		reason = "the partition has no leader at the source"
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	saved := &p.saved
	saved.Complete = completeAt(saved, m.beat.SeenOf(p.topic.name))
	if reason != saved.Stuck && reason != "" {
		m.env.Log.Warn("a partition is left out for now", "partition", p.source().String(), "reason", reason)
	}
	p.dirty = p.dirty || reason != saved.Stuck
	saved.Stuck = reason
	if !span.Unavailable {
		p.dirty = p.dirty || span.End != saved.SourceEnd
		if saved.SourceStart, saved.SourceEnd = span.Start, span.End; !m.config.KeepDeleted {
			p.start = span.Start
		}
	}
	if saved.Stopped != "" && !m.resyncDue.Load() {
		m.reportStopped(p.source(), saved.Stopped)
	}
	position := saved.Position
	if saved.Complete.After(position.CaughtUp) {
		position.CaughtUp = saved.Complete // an idle partition's position is not written again just for that
	}
	return position, p.lane != nil && saved.Stopped == ""
}

// completeAt returns the last time at which a partition's copy is known to have
// held all that the source did, given when the source's end was read.
func completeAt(p *state.Partition, seen time.Time) time.Time {
	if p.Position.Started && p.Position.Offset >= p.SourceEnd && p.Stuck == "" && p.Stopped == "" && seen.After(p.Complete) {
		return seen
	}
	return p.Complete
}

// troubles remembers the partitions that have ended sessions, so that one
// which keeps doing so is left out and the others go on.
type troubles struct {
	mu  sync.Mutex
	all map[connectors.Partition]*trouble
}

type trouble struct {
	err         error
	count       int
	first, last time.Time
}

func (ts *troubles) add(p connectors.Partition, err error, now time.Time) {
	_, refused := errors.AsType[*kerr.Error](err)
	if produce.Fenced(err) || errors.Is(err, context.Canceled) || errors.Is(err, kerr.ConcurrentTransactions) || !refused && produce.Transient(err) {
		return // that is about the writer or the link
	}
	ts.mu.Lock()
	defer ts.mu.Unlock()
	if ts.all == nil {
		ts.all = map[connectors.Partition]*trouble{}
	}
	t := ts.all[p]
	if t == nil {
		t = &trouble{first: now}
		ts.all[p] = t
	}
	t.err, t.last = err, now
	t.count++
}

// resting returns why a partition is left out at this time, or nil. A run with
// an end cannot come back to it, and so keeps trying for longer first.
func (ts *troubles) resting(p connectors.Partition, now time.Time, once bool) error {
	const freeTries = 3 // a leader may have moved, or a config not have spread yet
	ts.mu.Lock()
	defer ts.mu.Unlock()
	t := ts.all[p]
	switch {
	case t == nil || t.count < freeTries:
		return nil
	case once && produce.Transient(t.err) && t.last.Sub(t.first) < leaderPatience:
		return nil
	case !once && now.Sub(t.last) > min(time.Duration(t.count-freeTries+1)*5*time.Second, time.Minute):
		return nil
	}
	return t.err
}

// forget drops the troubles of those partitions that have had records acknowledged.
func (ts *troubles) forget(partitions []*partition) {
	ts.mu.Lock()
	defer ts.mu.Unlock()
	for _, p := range partitions {
		if len(ts.all) > 0 && p.written {
			delete(ts.all, p.target())
		}
	}
}
