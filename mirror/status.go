package mirror

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"lifeboat/connectors"
	"lifeboat/internal/kafkaclient"
	"lifeboat/mirror/state"
)

// A Mirror is what a target knows of one pipeline that copies into it.
type Mirror struct {
	Name string
	state.Run
	// Failover is set once the mirror is fenced.
	Failover *state.Failover
}

// Mirrors returns the mirrors into the cluster, by name: all, or only the one named.
func (c *Cluster) Mirrors(name string) ([]Mirror, error) {
	claims, err := c.state.Runs()
	if err != nil {
		return nil, err
	}
	runs := map[string]state.Run{}
	for claim := range claims {
		if run := claims[claim]; run.Shards >= runs[run.Pipeline].Shards {
			runs[run.Pipeline] = run
		}
	}
	names := slices.Sorted(maps.Keys(runs))
	if _, ok := runs[name]; ok {
		names = []string{name}
	} else if name != "" {
		return nil, fmt.Errorf("the cluster has no mirror named %s; it has: %s", name, cmp.Or(listed(names), "none"))
	}
	mirrors := make([]Mirror, len(names))
	for i, name := range names {
		fence, fenced, err := state.Get(c.state, state.FailoverKey(name))
		if err != nil {
			return nil, err
		}
		if mirrors[i] = (Mirror{Name: name, Run: runs[name]}); fenced {
			mirrors[i].Failover = &fence
		}
	}
	return mirrors, nil
}

// Refresh reads the cluster's state again.
func (c *Cluster) Refresh(ctx context.Context) error { return c.refresh(ctx) }

// copies returns a mirror's topic records, by target topic.
func (c *Cluster) copies(pipeline string) (map[string]state.Topic, error) {
	records, err := c.state.Topics()
	maps.DeleteFunc(records, func(_ string, record state.Topic) bool { return !owns(pipeline, record) })
	return records, err
}

// A Status is how far a mirror's copy is behind its source.
type Status struct {
	Name          string `json:"name"`
	SourceCluster string `json:"source_cluster"`
	// Seen is when the source's ends were read, by the mirror or for this status.
	Seen       time.Time `json:"seen,omitzero"`
	FailedOver time.Time `json:"failed_over,omitzero"`
	// LagRecords is the partitions' sum, and LagSeconds their greatest.
	LagRecords int64             `json:"lag_records"`
	LagSeconds float64           `json:"lag_seconds"`
	Partitions []PartitionStatus `json:"partitions"`
	// Problems name the topics and partitions that need attention.
	Problems []string `json:"problems,omitempty"`
}

// A PartitionStatus is how far one partition's copy is behind.
type PartitionStatus struct {
	Topic       string `json:"topic"`
	TargetTopic string `json:"target_topic"`
	Partition   int32  `json:"partition"`
	// Position is the next source offset to copy, and TargetEnd the offset that corresponds to it.
	Position  int64 `json:"position"`
	TargetEnd int64 `json:"target_end"`
	SourceEnd int64 `json:"source_end"`
	// LagRecords counts offsets, so it includes transaction markers and compacted records.
	LagRecords int64 `json:"lag_records"`
	// LagSeconds is the age of the oldest record that the copy may lack, or -1 if nothing is known.
	LagSeconds float64            `json:"lag_seconds"`
	Problem    string             `json:"problem,omitempty"`
	Gaps       []connectors.Break `json:"gaps,omitempty"`
	Stranded   *state.Range       `json:"stranded,omitempty"`
}

// Status reports a mirror's lag: against the source's ends as they are now if
// source is given, and otherwise as the mirror last saw them.
func (c *Cluster) Status(ctx context.Context, m *Mirror, source *Cluster) (*Status, error) {
	copies, err := c.copies(m.Name)
	beats, beatErr := c.beats(m.Name)
	if err := errors.Join(err, beatErr); err != nil {
		return nil, err
	}
	s, now := &Status{Name: m.Name, SourceCluster: m.SourceCluster, Seen: beats.oldest(), Partitions: []PartitionStatus{}}, time.Now()
	if m.Failover != nil {
		s.FailedOver, now = m.Failover.Time, m.Failover.Time
	}
	var live map[string][]result[int64]
	if source != nil {
		if live, err = source.endsOf(ctx, copies); err != nil {
			return nil, fmt.Errorf("at the source: %w", err)
		}
		s.Seen = time.Now()
	}
	for _, name := range slices.Sorted(maps.Keys(copies)) {
		record := copies[name]
		for index := range max(record.Partitions, int32(len(live[name]))) {
			saved, err := c.state.Partition(name, &record, index)
			if err != nil {
				return nil, err
			}
			beat := beats.of(connectors.Partition{Topic: record.SourceTopic, Index: index})
			if saved.Complete = completeAt(&saved, beat.SeenOf(name)); int(index) < len(live[name]) {
				observeLive(&saved, live[name][index], now)
			}
			s.add(name, &record, index, &saved, now, beat.Halted[name].Reason)
		}
	}
	for _, name := range slices.Sorted(maps.Keys(beats[0].Halted)) {
		if halt := beats[0].Halted[name]; halt.Failed {
			s.Problems = append(s.Problems, halt.Reason)
		}
	}
	return s, nil
}

func observeLive(p *state.Partition, end result[int64], now time.Time) {
	if end.err != nil {
		p.Stuck = "at the source: " + end.err.Error()
	} else if p.SourceEnd = end.value; max(p.Position.Offset, p.SourceStart) >= end.value && p.Stopped == "" {
		p.Complete = now
	}
}

func (s *Status) add(name string, record *state.Topic, index int32, saved *state.Partition, now time.Time, halted string) {
	own := cmp.Or(saved.Stopped, saved.Stuck)
	p := PartitionStatus{
		Topic: record.SourceTopic, TargetTopic: name, Partition: index,
		Position: saved.Position.Offset, TargetEnd: saved.End, SourceEnd: max(saved.SourceEnd, saved.Position.Offset),
		Problem: cmp.Or(halted, own), Gaps: saved.Gaps, Stranded: saved.Stranded,
	}
	p.LagRecords, p.LagSeconds = lagOf(saved, now)
	if own != "" && halted == "" {
		s.Problems = append(s.Problems, fmt.Sprintf("%s/%d: %s", p.Topic, index, own))
	}
	if s.LagRecords += p.LagRecords; halted == "" {
		s.LagSeconds = max(s.LagSeconds, p.LagSeconds)
	}
	s.Partitions = append(s.Partitions, p)
}

// lagOf returns a partition's lag. While it is behind, the timestamp of the
// newest record copied may show that it is less so than its last completion says.
func lagOf(p *state.Partition, now time.Time) (records int64, seconds float64) {
	records = max(p.SourceEnd-max(p.Position.Offset, p.SourceStart), 0)
	complete := p.Complete
	if newest := time.UnixMilli(p.Newest); p.Newest > 0 && newest.After(complete) && newest.Before(now) {
		complete = newest
	}
	if complete.IsZero() {
		return records, -1
	}
	return records, max(now.Sub(complete).Round(time.Millisecond).Seconds(), 0)
}

// endsOf returns the high watermarks of the copies' source topics, by target
// topic. A topic that is gone, or is another by now, has none.
func (c *Cluster) endsOf(ctx context.Context, copies map[string]state.Topic) (map[string][]result[int64], error) {
	targets := targetsBySource(copies)
	l, err := c.layout(ctx, slices.Collect(maps.Keys(targets)))
	if err != nil {
		return nil, err
	}
	var partitions []connectors.Partition
	for topic, name := range targets {
		if err := l.Topics[topic].Err; err != nil && l.exists(topic) {
			return nil, fmt.Errorf("topic %s: %w", topic, err)
		}
		if l.Topics[topic].ID == copies[name].SourceID {
			partitions = append(partitions, l.partitions(topic)...)
		}
	}
	ends, byTarget := c.offsets(ctx, l, partitions, kafkaclient.HighWatermark, 5*time.Second), map[string][]result[int64]{}
	for _, p := range partitions {
		byTarget[targets[p.Topic]] = append(byTarget[targets[p.Topic]], ends[p])
	}
	return byTarget, nil
}
