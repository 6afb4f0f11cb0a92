package mirror

import (
	"context"
	"fmt"

	"lifeboat/connectors"
	"lifeboat/mirror/offsetmap"
	"lifeboat/mirror/state"
)

// joinOldSource starts a failback's partitions where the two sides parted. Their
// offset maps begin as the inverse of the old mirror's, so that a group which is
// still among the shared records is translated too.
func (m *mirrorSink) joinOldSource(ctx context.Context, topics []*topic, routes map[string]route) error {
	var partitions []*partition
	for _, t := range topics {
		if t.record.Continues {
			partitions = append(partitions, m.owned(t)...)
		}
	}
	seeds := map[connectors.Partition]*seed{}
	for _, p := range partitions {
		if r := routes[p.topic.name]; !p.saved.Position.Started && r.back != nil && p.index < r.back.Partitions {
			seeds[p.source()] = &seed{p.target(), p.saved}
			if err := m.sow(&seeds[p.source()].Partition, r, p.index); err != nil {
				return fmt.Errorf("failing back %s: %w", p.source(), err)
			}
		}
	}
	if err := m.invertChunks(ctx, seeds); err != nil {
		return err
	}
	for _, p := range partitions {
		if seed := seeds[p.source()]; seed != nil {
			p.saved, p.dirty = seed.Partition, true
		}
		if stranded := p.saved.Stranded; stranded != nil {
			m.env.Report.Addf(connectors.Note, "%s: offsets %s are stranded at the target: they were not mirrored before the failover; "+
				"they stay where they are, and groups that had read up to the failover skip them", p.target(), stranded)
		}
	}
	return nil
}

// A seed is a partition's first checkpoint in a failback.
type seed struct {
	target connectors.Partition
	state.Partition
}

// invertChunks stores the sealed chunks of the seeds' maps, which count once a
// checkpoint refers to them. The seeds are by source partition.
func (m *mirrorSink) invertChunks(ctx context.Context, seeds map[connectors.Partition]*seed) error {
	const perPut = 1000
	var left int64
	for _, p := range seeds {
		left += p.Map.Next - p.Map.First
	}
	if left == 0 {
		return nil
	}
	var changes state.Changes
	err := m.source.state.EachChunk(ctx, func(source connectors.Partition, number int64, chunk []byte) error {
		p := seeds[source]
		if p == nil || !p.Map.Has(number) {
			return nil
		}
		inverse, err := offsetmap.Invert(chunk)
		changes.SetChunk(p.target.Topic, p.target.Index, number, inverse)
		if left--; err == nil && left%perPut == 0 {
			err = m.put(ctx, &changes)
			changes = state.Changes{}
		}
		return err
	})
	if err == nil && left > 0 {
		return fmt.Errorf("failing back: at the source, %w: %d chunks are missing", offsetmap.ErrCorrupt, left)
	}
	return err
}

func (m *mirrorSink) sow(p *state.Partition, r route, index int32) error {
	forward, err := m.source.state.Partition(r.source.Name, r.back, index)
	if err != nil {
		return err
	}
	if p.Map, err = inverseHead(r.back, &forward, index); err != nil {
		return err
	}
	p.Position = connectors.Position{Started: true, Offset: forward.End, TopicID: r.source.ID, LeaderEpoch: -1, CaughtUp: r.back.FailedOver}
	switch parted := max(forward.Position.Offset, forward.SourceStart); {
	case p.End < forward.Position.Offset:
		p.Stopped = fmt.Sprintf("%v: it ends at offset %d, but the mirror had read it up to %d", errShrunk, p.End, parted)
	case p.End > parted:
		p.Stranded = &state.Range{From: parted, To: p.End}
	}
	return nil
}

// inverseHead returns the head of the map from a failed-over copy's offsets back to those of its source.
func inverseHead(record *state.Topic, p *state.Partition, index int32) (head offsetmap.Map, err error) {
	if !record.Original {
		head = p.Map
		head.Tail, err = offsetmap.Invert(p.Map.Tail)
	} else if shift := record.FloorOf(index); p.End-p.Tail > shift {
		err = head.Append([]offsetmap.Run{{Source: shift, Length: p.End - p.Tail - shift}}, nil) // one run seals nothing
	}
	return head, err
}
