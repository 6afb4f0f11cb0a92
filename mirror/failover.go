package mirror

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"time"

	"lifeboat/connectors"
	"lifeboat/internal/produce"
	"lifeboat/internal/standby"
	"lifeboat/mirror/state"
)

// A Handover is what a failover did, or would do.
type Handover struct {
	Groups GroupOutcome `json:"groups"`
	// Configs holds, by topic, the settings that were held back and now apply.
	Configs map[string]map[string]string `json:"configs,omitempty"`
	// ACLs is the number of grants to write that now apply.
	ACLs int `json:"acls,omitempty"`
	// Lost are the copies that have been deleted at the target.
	Lost []string `json:"lost,omitempty"`
}

// Failover fences a mirror for good and hands its topics to applications. It
// needs only the target, and a second call finishes an interrupted one.
func (c *Cluster) Failover(ctx context.Context, m *Mirror, dryRun bool) (*Handover, error) {
	if !dryRun {
		if err := c.fenceMirror(ctx, m); err != nil {
			return nil, fmt.Errorf("fencing the mirror %s: %w", m.Name, err)
		}
	}
	h := &Handover{Configs: map[string]map[string]string{}}
	l, copies, err := c.survivors(ctx, m.Name, h)
	if err != nil {
		return nil, err
	}
	if !dryRun {
		if err := c.release(ctx, l, copies); err != nil {
			return nil, fmt.Errorf("fencing the mirror %s: %w", m.Name, err)
		}
	}
	// The copy may have grown since the last sync, so the source's commits are translated again.
	commits, err := c.recordedGroups(copies)
	if err != nil {
		return nil, err
	}
	groups := groupSync{Cluster: c, dryRun: dryRun, sent: map[string]sentCommits{}}
	if h.Groups, err = groups.sync(ctx, l, copies, commits, leaderPatience); err != nil {
		return nil, err
	}
	if err := c.listHeldConfigs(ctx, copies, h); err != nil {
		return nil, err
	}
	acls, _, err := state.Get(c.state, state.ACLKey(m.Name))
	if h.ACLs = len(acls.Held); err != nil || dryRun {
		return h, err
	}
	return h, c.handOver(ctx, m, copies, acls.Held)
}

// fenceMirror records the failover and then shuts out the running writer, which
// reads that record before it would try again.
func (c *Cluster) fenceMirror(ctx context.Context, m *Mirror) error {
	if m.Failover == nil {
		m.Failover = &state.Failover{Time: time.Now()}
		var changes state.Changes
		state.Set(&changes, state.FailoverKey(m.Name), *m.Failover)
		if err := c.put(ctx, &changes); err != nil {
			return err
		}
	}
	if err := c.refresh(ctx); err != nil {
		return err
	}
	runs, err := c.runsOf(m.Name)
	if err != nil {
		return err
	}
	if err := c.shutOut(ctx, slices.Collect(maps.Values(runs))...); err != nil {
		return err
	}
	return c.refresh(ctx)
}

// survivors returns the mirror's copies that the target still has.
func (c *Cluster) survivors(ctx context.Context, pipeline string, h *Handover) (*layout, map[string]state.Topic, error) {
	copies, err := c.copies(pipeline)
	if err != nil {
		return nil, nil, err
	}
	names := slices.Sorted(maps.Keys(copies))
	l, err := c.layout(ctx, names)
	if err != nil {
		return nil, nil, err
	}
	for _, name := range names {
		if !l.exists(name) || l.Topics[name].Err == nil && l.Topics[name].ID != copies[name].ID {
			h.Lost = append(h.Lost, name)
			delete(copies, name)
		}
	}
	return l, copies, nil
}

// release opens the bundled broker's partitions to producers, and stores where each copy ended.
func (c *Cluster) release(ctx context.Context, l *layout, copies map[string]state.Topic) error {
	var partitions []connectors.Partition
	for name := range copies {
		if copies[name].Original {
			partitions = append(partitions, partitionsOf(name, int(copies[name].Partitions))...)
		}
	}
	states := c.standby(ctx, l, standby.Release, "", partitions, leaderPatience, nil)
	if err := states.err(); err != nil {
		return err
	}
	var changes state.Changes
	for p, st := range states {
		record := copies[p.Topic]
		saved, err := c.state.Partition(p.Topic, &record, p.Index)
		if err != nil {
			return err
		}
		if progress, err := progressOf(&st.value); err != nil {
			return fmt.Errorf("%s: %w", p, err)
		} else if progress.Serial == saved.Serial {
			saved.Progress = progress
			state.Set(&changes, state.PartitionKey(p.Topic, p.Index), saved)
		}
	}
	return c.put(ctx, &changes)
}

// listHeldConfigs notes the settings whose value the failover changes.
func (c *Cluster) listHeldConfigs(ctx context.Context, copies map[string]state.Topic, h *Handover) error {
	current, err := c.describe(ctx, c.client, append(slices.Collect(maps.Keys(copies)), connectors.StateTopic))
	if err != nil {
		return err
	}
	defaults := current[connectors.StateTopic].defaults
	for name := range copies {
		final := configs(copies[name].Configs)
		for setting := range edits(current[name].overrides, final, nil) {
			if value := final.effective(setting, defaults); value != current[name].overrides[setting] {
				if h.Configs[name] == nil {
					h.Configs[name] = map[string]string{}
				}
				h.Configs[name][setting] = value
			}
		}
	}
	return nil
}

// handOver applies what was held back, and marks the failover done.
func (c *Cluster) handOver(ctx context.Context, m *Mirror, copies map[string]state.Topic, acls []connectors.ACL) error {
	var specs []topicSpec
	var changes state.Changes
	for name := range copies {
		record := copies[name]
		specs = append(specs, topicSpec{name: name, configs: record.Configs})
		record.Done, record.FailedOver = true, m.Failover.Time
		m.Failover.Round = max(m.Failover.Round, record.Round)
		state.Set(&changes, state.TopicKey(name), record)
	}
	if err := c.configureAll(ctx, specs...); err != nil {
		return err
	}
	if err := c.createACLs(ctx, acls); err != nil {
		return err
	}
	m.Failover.Done = true
	state.Set(&changes, state.FailoverKey(m.Name), *m.Failover)
	return c.put(ctx, &changes)
}

// AwaitQuiet fails if the source's ends move within a second.
func (c *Cluster) AwaitQuiet(ctx context.Context, m *Mirror, source *Cluster) error {
	before, err := c.Status(ctx, m, source)
	if err == nil {
		err = produce.Sleep(ctx, time.Second)
	}
	if err != nil {
		return err
	}
	after, err := c.Status(ctx, m, source)
	if err != nil {
		return err
	}
	var growing []string
	for i, p := range after.Partitions[:min(len(before.Partitions), len(after.Partitions))] {
		if p.SourceEnd != before.Partitions[i].SourceEnd {
			growing = append(growing, fmt.Sprintf("%s/%d", p.Topic, p.Partition))
		}
	}
	if len(growing) > 0 {
		return fmt.Errorf("producers are still writing to %s at the source; stop them first, or leave out --from to accept losing what is not copied", listed(growing))
	}
	return nil
}

// Left names what the source has and the copy lacks, and is empty if that is nothing.
func (s *Status) Left() string {
	left := slices.Clone(s.Problems)
	for i := range s.Partitions {
		if p := &s.Partitions[i]; p.LagRecords > 0 {
			left = append(left, fmt.Sprintf("%s/%d offsets %s", p.Topic, p.Partition, state.Range{From: p.SourceEnd - p.LagRecords, To: p.SourceEnd}))
		}
	}
	return listed(left)
}
