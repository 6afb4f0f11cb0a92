package mirror

import (
	"cmp"
	"context"
	"time"

	"lifeboat/connectors"
)

// HeldBack names the source's partitions that are not being copied.
func (m *mirrorSink) HeldBack() map[connectors.Partition]string {
	if !m.started {
		return nil
	}
	held := map[connectors.Partition]string{}
	for source, reason := range m.refused {
		if m.env.Shard.Owns(source) {
			held[source] = reason
		}
	}
	for _, p := range m.all() {
		if saved := p.snapshot(); saved.Stopped+saved.Stuck != "" && m.env.Shard.Owns(p.source()) {
			held[p.source()] = cmp.Or(saved.Stopped, saved.Stuck)
		}
	}
	return held
}

// noteRefused remembers the partitions of the topics that are not followed.
func (m *mirrorSink) noteRefused(inv *connectors.Inventory, names map[string]string, halted topicErrors) {
	m.refused = map[connectors.Partition]string{}
	for i := range inv.Topics {
		source := &inv.Topics[i]
		if err := halted[names[source.Name]]; err != nil {
			for _, p := range partitionsOf(source.Name, len(source.Partitions)) {
				m.refused[p] = err.Error()
			}
		}
	}
}

// LastSuccess returns the last time at which the copy is known to have held all that the source did.
func (m *mirrorSink) LastSuccess(ctx context.Context) (oldest time.Time, err error) {
	c, err := connect(ctx, m.env, m.config.Cluster)
	if err != nil {
		return oldest, retriableIfTransient(err)
	}
	defer c.Close()
	beat, err := c.state.Beat(m.env.Pipeline, m.env.Shard)
	if err != nil {
		return oldest, err
	}
	copies, err := c.copies(m.env.Pipeline)
	oldest = beat.Seen
	for name := range copies {
		if halt, halted := beat.Halted[name]; halted && !halt.Failed {
			continue
		}
		record := copies[name]
		for _, source := range partitionsOf(record.SourceTopic, int(record.Partitions)) {
			saved, err := c.state.Partition(name, &record, source.Index)
			if err != nil {
				return time.Time{}, err
			}
			if complete := completeAt(&saved, beat.SeenOf(name)); complete.Before(oldest) && m.env.Shard.Owns(source) {
				oldest = complete
			}
		}
	}
	return oldest, err
}
