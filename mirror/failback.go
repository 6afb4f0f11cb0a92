package mirror

import (
	"fmt"

	"lifeboat/connectors"
	"lifeboat/mirror/offsetmap"
	"lifeboat/mirror/state"
)

// joinOldSource starts a failback's partitions where the two sides parted. Their
// offset maps begin as the inverse of the old mirror's, so that a group which is
// still among the shared records is translated too.
func (m *mirrorSink) joinOldSource(t *topic, r route) error {
	for _, p := range m.owned(t) {
		if !p.saved.Position.Started && r.back != nil && p.index < r.back.Partitions {
			if err := m.seed(p, r); err != nil {
				return fmt.Errorf("failing back %s: %w", p.source(), err)
			}
		}
		if stranded := p.saved.Stranded; stranded != nil {
			m.env.Report.Addf(connectors.Note, "%s: offsets %s are stranded at the target: they were not mirrored before the failover; "+
				"they stay where they are, and groups that had read up to the failover skip them", p.target(), stranded)
		}
	}
	return nil
}

func (m *mirrorSink) seed(p *partition, r route) error {
	forward, err := m.source.state.Partition(r.source.Name, r.back, p.index)
	if err != nil {
		return err
	}
	runs, err := sharedRuns(r.back, &forward, p.index, m.source.state.Chunks(r.source.Name, p.index))
	if err != nil {
		return err
	}
	p.saved.Position = connectors.Position{Started: true, Offset: forward.End, TopicID: r.source.ID, LeaderEpoch: -1, CaughtUp: r.back.FailedOver}
	p.dirty = true
	switch parted := max(forward.Position.Offset, forward.SourceStart); {
	case p.saved.End < forward.Position.Offset:
		p.saved.Stopped = fmt.Sprintf("%v: it ends at offset %d, but the mirror had read it up to %d", errShrunk, p.saved.End, parted)
	case p.saved.End > parted:
		p.saved.Stranded = &state.Range{From: parted, To: p.saved.End}
	}
	p.shared = runs
	return nil
}

// sharedRuns returns the map from a failed-over copy's offsets back to those of its source.
func sharedRuns(record *state.Topic, p *state.Partition, index int32, chunks offsetmap.Chunks) ([]offsetmap.Run, error) {
	if !record.Original {
		return p.Map.Inverse(chunks)
	}
	if shift := record.FloorOf(index); p.End-p.Tail > shift {
		return []offsetmap.Run{{Source: shift, Length: p.End - p.Tail - shift}}, nil
	}
	return nil, nil
}
