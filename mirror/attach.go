package mirror

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"time"

	"lifeboat/connectors"
	"lifeboat/internal/kafkaclient"
	"lifeboat/internal/produce"
	"lifeboat/internal/standby"
	"lifeboat/mirror/state"
)

// errShrunk means that the target no longer has all that was written to it.
var errShrunk = errors.New("the target has lost records")

// load makes an established topic known to the session, with the checkpoints of all its partitions.
func (s *session) load(t *topic) error {
	var added []*partition
	for index := int32(len(t.partitions)); index < t.record.Partitions; index++ {
		saved, err := s.state.Partition(t.name, &t.record, index)
		if err != nil {
			return err
		}
		p := &partition{topic: t, index: index, saved: saved}
		p.strays = s.state.Strays(p.target(), &saved.Map)
		added = append(added, p)
	}
	t.mu.Lock()
	t.partitions = append(t.partitions, added...)
	t.mu.Unlock()
	s.mu.Lock()
	defer s.mu.Unlock()
	s.topics[t.record.SourceTopic] = t
	return nil
}

// attach gives partitions their lanes, and returns each one's end at the target
// or why it got none. With exclusive, nobody else may write to them.
func (s *session) attach(ctx context.Context, l *layout, partitions []*partition, exclusive bool, patience time.Duration) results[int64] {
	if s.original() {
		return s.claimAll(ctx, l, partitions, patience)
	}
	ends := s.offsets(ctx, l, targetsOf(partitions), kafkaclient.HighWatermark, patience)
	intruded := s.findIntruders(ctx, l, s.unexplained(partitions, ends), patience)
	for _, p := range partitions {
		end := ends[p.target()]
		end.err = cmp.Or(end.err, intruded[p.target()].err)
		if end.err == nil && end.value < p.saved.End {
			end.err = fmt.Errorf("%w: it ends at offset %d, but the copy had reached %d", errShrunk, end.value, p.saved.End)
		}
		if end.err == nil {
			end.err = s.openLane(l, p, produce.Destination{End: end.value, Exclusive: exclusive})
		}
		ends[p.target()] = end
	}
	return ends
}

// unexplained returns, for a writer of transactions, the offsets past each checkpoint and its marker.
func (s *session) unexplained(partitions []*partition, ends results[int64]) map[connectors.Partition]state.Range {
	spans := map[connectors.Partition]state.Range{}
	for _, p := range partitions {
		explained, end := p.saved.End, ends[p.target()]
		if p.saved.Marked {
			explained++
		}
		if s.options.Mode == produce.Transactional && end.err == nil && end.value > explained {
			spans[p.target()] = state.Range{From: p.saved.End, To: end.value}
		}
	}
	return spans
}

func (s *session) openLane(l *layout, p *partition, to produce.Destination) (err error) {
	to.Topic, to.TopicID, to.Partition = p.topic.name, p.topic.record.ID, p.index
	if to.Leader, _, err = l.Leader(to.Topic, to.Partition); err != nil {
		return err
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	p.lane = s.out.Lane(to)
	return nil
}

// owner names the copy to the bundled broker. A restore may be rerun under any name.
func owner(record *state.Topic) string {
	if record.Plan != nil {
		return "restore"
	}
	return "mirror " + record.Pipeline
}

// claimAll takes partitions of the bundled broker, which says how far each has come.
func (s *session) claimAll(ctx context.Context, l *layout, partitions []*partition, patience time.Duration) results[int64] {
	ends := results[int64]{}
	if len(partitions) == 0 {
		return ends
	}
	byTarget := map[connectors.Partition]*partition{}
	for _, p := range partitions {
		byTarget[p.target()] = p
	}
	retaken := s.releaseReplaced(ctx, l, partitions, patience)
	states := s.standby(ctx, l, standby.Claim, owner(&partitions[0].topic.record), targetsOf(partitions), patience,
		func(target connectors.Partition, req *standby.RequestPartition) {
			record := &byTarget[target].topic.record
			req.SourceTopicID, req.Reclaim, req.ExpectedEnd = record.SourceID, retaken[target], record.FloorOf(target.Index)
		})
	for _, p := range partitions {
		st := states[p.target()]
		if st.err == nil || errors.Is(st.err, standby.ErrReleased) {
			st.err = errors.Join(st.err, p.adopt(&st.value))
		}
		if st.err == nil {
			st.err = s.openLane(l, p, produce.Destination{End: st.value.End, Epoch: st.value.Epoch})
		}
		ends[p.target()] = result[int64]{st.value.End, st.err}
	}
	return ends
}

// releaseReplaced frees the partitions that still belong to the copy before this one, and returns them.
func (s *session) releaseReplaced(ctx context.Context, l *layout, partitions []*partition, patience time.Duration) map[connectors.Partition]bool {
	var later []*partition
	for _, p := range partitions {
		if p.topic.record.Serial > 1 {
			later = append(later, p)
		}
	}
	states := s.standby(ctx, l, standby.Describe, "", targetsOf(later), patience, nil)
	retaken, release := map[connectors.Partition]bool{}, []connectors.Partition{}
	for _, p := range later {
		st := states[p.target()]
		progress, err := progressOf(&st.value)
		if st.err == nil && err == nil && st.value.Owner != "" && progress.Serial != p.saved.Serial && st.value.End == p.topic.record.FloorOf(p.index) {
			retaken[p.target()], release = true, append(release, p.target())
		}
	}
	s.standby(ctx, l, standby.Release, "", release, patience, nil) // a failure shows in the claim
	return retaken
}

func progressOf(st *standby.State) (progress state.Progress, err error) {
	if len(st.Checkpoint) > 0 {
		if err := json.Unmarshal(st.Checkpoint, &progress); err != nil {
			return progress, fmt.Errorf("the partition's checkpoint is damaged: %w", err)
		}
	}
	return progress, nil
}

// adopt takes the bundled broker's word for how far the partition has come.
func (p *partition) adopt(st *standby.State) error {
	progress, err := progressOf(st)
	if err != nil {
		return err
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	if progress.Serial != p.saved.Serial {
		progress = state.Progress{Serial: p.saved.Serial, End: p.topic.record.FloorOf(p.index)}
	}
	if st.End != progress.End && !st.Released {
		return fmt.Errorf("it ends at offset %d, but the copy had reached %d: %w", st.End, progress.End, standby.ErrWrongEnd)
	}
	p.dirty = p.dirty || progress.End != p.saved.End
	p.saved.Progress = progress
	return nil
}
