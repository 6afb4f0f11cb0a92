package mirror

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"lifeboat/connectors"
	"lifeboat/internal/produce"
	"lifeboat/mirror/offsetmap"
	"lifeboat/mirror/state"
)

// checkpoint makes all that was written durable, along with where it came from
// and where it landed. last, if given, adds records to the same step.
func (s *session) checkpoint(ctx context.Context, last func(*state.Changes)) error {
	if err := s.out.Drain(ctx); err != nil {
		return err
	}
	var changes state.Changes
	for _, p := range s.all() {
		if err := p.save(&changes, s.options.Mode == produce.Transactional); err != nil {
			return fmt.Errorf("%s: %w", p.target(), err)
		}
	}
	if last != nil {
		last(&changes)
	}
	switch {
	case changes.Empty():
		return nil
	case s.options.Mode == produce.Transactional:
		return s.commitWith(ctx, &changes)
	}
	// Nothing fences a plain write, so a process that was replaced must find out first.
	if err := s.recheckOwner(ctx); err != nil {
		return err
	}
	return s.put(ctx, &changes)
}

func (s *session) recheckOwner(ctx context.Context) error {
	if s.stillOwner == nil {
		return nil
	}
	return cmp.Or(s.refresh(ctx), s.stillOwner())
}

// commitWith ends the transaction, with changes as its last records.
func (s *session) commitWith(ctx context.Context, changes *state.Changes) error {
	if err := s.stateLane.Write(ctx, &produce.Parcel{Batches: changes.Batches()}); err != nil {
		return err
	}
	if err := s.out.Drain(ctx); err != nil {
		return err
	}
	if time.Since(s.commitBegan) > recheckAfter {
		if err := s.recheckOwner(ctx); err != nil {
			return err
		}
	}
	s.commitBegan = time.Now()
	if err := s.out.Commit(ctx); err != nil {
		return err
	}
	for _, e := range s.stateLane.Acked() {
		s.committed = e.Start + e.Length - 1
	}
	return nil
}

// openStateLane lets transactions write to the state topic.
func (s *session) openStateLane(l *layout) error {
	leader, _, err := l.Leader(connectors.StateTopic, 0)
	if err == nil {
		s.stateLane = s.out.Lane(produce.Destination{Topic: connectors.StateTopic, TopicID: l.Topics[connectors.StateTopic].ID, Leader: leader})
	}
	return err
}

// save adds the partition's checkpoint to changes, if it has moved. Its lane must be drained.
func (p *partition) save(changes *state.Changes, transactional bool) error {
	p.mu.Lock()
	defer p.mu.Unlock()
	if !p.dirty {
		return nil
	}
	var landed []produce.Extent
	if p.skipped > 0 {
		landed = append(landed, produce.Extent{Start: p.saved.End, Length: p.skipped})
	}
	if p.lane != nil {
		landed = append(landed, p.lane.Acked()...)
	}
	runs, err := pair(p.sent, landed)
	if err != nil {
		return err
	}
	if err := p.extendMap(runs, changes); err != nil {
		return err
	}
	if n := len(runs); n > 0 {
		p.saved.End, p.saved.Marked = runs[n-1].Target+runs[n-1].Length, transactional
	}
	state.Set(changes, state.PartitionKey(p.topic.name, p.index), p.saved)
	p.strays, p.sent, p.skipped, p.dirty = nil, nil, 0, false
	return nil
}

func (p *partition) extendMap(runs []offsetmap.Run, changes *state.Changes) error {
	m := &p.saved.Map
	for _, number := range p.strays {
		if !m.Has(number) { // or else a failback has written it anew
			changes.SetChunk(p.topic.name, p.index, number, nil)
		}
	}
	for ; m.First < min(p.keepChunk, m.Next); m.First++ {
		changes.SetChunk(p.topic.name, p.index, m.First, nil)
	}
	return m.Append(runs, func(number int64, chunk []byte) { changes.SetChunk(p.topic.name, p.index, number, chunk) })
}

// pair matches the offsets that records had with those that they got. It uses up both lists.
func pair(sources, targets []produce.Extent) (runs []offsetmap.Run, err error) {
	for len(sources) > 0 && len(targets) > 0 {
		n := min(sources[0].Length, targets[0].Length)
		runs = append(runs, offsetmap.Run{Source: sources[0].Start, Target: targets[0].Start, Length: n})
		sources, targets = consume(sources, n), consume(targets, n)
	}
	if len(sources)+len(targets) > 0 {
		return nil, errors.New("the target acknowledged another number of records than were sent")
	}
	return runs, nil
}

func consume(extents []produce.Extent, n int64) []produce.Extent {
	if extents[0].Length == n {
		return extents[1:]
	}
	extents[0].Start, extents[0].Length = extents[0].Start+n, extents[0].Length-n
	return extents
}
