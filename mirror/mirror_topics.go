package mirror

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"

	"lifeboat/connectors"
	"lifeboat/mirror/state"
)

// takeUp returns the topics that are followed, having made the target fit each.
func (m *mirrorSink) takeUp(ctx context.Context, l *layout, inv *connectors.Inventory, routes map[string]route, halted topicErrors) ([]*topic, error) {
	var topics []*topic
	var unknown []string
	for _, name := range slices.Sorted(maps.Keys(routes)) {
		t := m.topics[routes[name].source.Name]
		if t == nil {
			unknown = append(unknown, name)
		} else if follow, err := m.recheck(l, t, routes[name], halted); err != nil {
			return nil, err
		} else if follow {
			topics = append(topics, t)
		}
	}
	added, err := m.admit(ctx, l, inv, routes, unknown, halted)
	if err != nil {
		return nil, err
	}
	if err := m.reconfigure(ctx, l, append(topics, added...), halted); err != nil {
		return nil, err
	}
	for _, t := range added {
		if halted[t.name] == nil {
			if err := m.bringIn(ctx, l, t, halted); err != nil {
				return nil, err
			}
		}
	}
	isHalted := func(t *topic) bool { return halted[t.name] != nil }
	added = slices.DeleteFunc(added, isHalted)
	return append(slices.DeleteFunc(topics, isHalted), added...), m.joinOldSource(ctx, added, routes)
}

// recheck reports whether a topic that is being copied still is what it was on both sides.
func (m *mirrorSink) recheck(l *layout, t *topic, r route, halted topicErrors) (bool, error) {
	stored, _, err := state.Get(m.state, state.TopicKey(t.name))
	recreated := r.source.ID != t.source.ID
	switch target := l.Topics[t.name]; {
	case err != nil:
		return false, err
	case t.name != r.name || !l.exists(t.name) || target.Err == nil && target.ID != t.record.ID:
		return false, connectors.Retriable(fmt.Errorf("the topic %s has changed at the target", t.name))
	case stored.Pipeline != t.record.Pipeline || stored.Serial != t.record.Serial:
		return false, connectors.Retriable(fmt.Errorf("another copy has taken the topic %s", t.name))
	case recreated && m.config.Resync.Match(r.source.Name) && !t.replaced:
		m.resyncDue.Store(true)
	case recreated:
		halted[t.name] = fmt.Errorf("%s is not mirrored: %w", r.source.Name, errRecreated(r.source.Name))
	default:
		t.mu.Lock()
		defer t.mu.Unlock()
		if t.source = r.source; !m.leads() && stored.Ready {
			t.record.Partitions, t.record.Configs = stored.Partitions, stored.Configs
		}
	}
	return !recreated, nil
}

// admit returns those of the named topics that may be written, and says so in the state topic.
func (m *mirrorSink) admit(ctx context.Context, l *layout, inv *connectors.Inventory, routes map[string]route, names []string, halted topicErrors) (topics []*topic, err error) {
	target, err := m.survey(ctx, l, names, m.patience())
	if err != nil {
		return nil, err
	}
	var intents state.Changes
	for _, name := range names {
		r, f := routes[name], target[name]
		who := claimant{pipeline: m.env.Pipeline, sourceCluster: inv.ClusterID, original: m.original()}
		if who.resync = m.config.Resync.Match(r.source.Name) && !m.resynced[name]; who.resync && f.current {
			who.stopped = m.anyStopped(name, f.record)
		}
		v, err := judgeMirror(who, r, f)
		if err == nil && v != resume && !m.leads() {
			err = errAwaitsLeadShard
		}
		if err != nil {
			halted[name] = fmt.Errorf("%s is not mirrored: %w", r.source.Name, err)
			continue
		}
		t := m.newTopic(inv, r, f, v)
		if topics = append(topics, t); v == fresh {
			// A mirror in the other direction must know where the topic is from as soon as it exists.
			state.Set(&intents, state.TopicKey(name), t.record)
		}
	}
	return topics, m.put(ctx, &intents)
}

func (m *mirrorSink) anyStopped(name string, record *state.Topic) bool {
	for index := range record.Partitions {
		if p, _ := m.state.Partition(name, record, index); p.Stopped != "" { // a damaged record shows when it is loaded
			return true
		}
	}
	return false
}

func (m *mirrorSink) newTopic(inv *connectors.Inventory, r route, f *found, v verdict) *topic {
	t := &topic{name: r.name, source: r.source, record: m.newRecord(inv, r.source, f), unsettled: m.leads()}
	t.record.Via, t.record.Replaces, t.record.Continues = r.via, v == replace, v == continueBack
	if r.back != nil {
		t.record.Round = r.back.Round + 1
	}
	if v == resume {
		t.record = *f.record
	}
	if t.record.Replaces && !m.original() && r.source.Compacted() {
		t.uncleanedUntil = r.source.Partitions // Kafka deletes no records of a topic that is only compacted
	}
	t.replaced = m.resynced[r.name] || v != resume && f.record != nil
	return t
}

// reconfigure establishes the topics that are new to the session or have changed at the source.
// Without halted, one that fails is a failure.
func (m *mirrorSink) reconfigure(ctx context.Context, l *layout, topics []*topic, halted topicErrors) error {
	if !m.leads() {
		return m.followLeadShard(ctx, topics)
	}
	changed := slices.DeleteFunc(slices.Clone(topics), func(t *topic) bool {
		m.releaseCleaner(t)
		return !t.unsettled && !m.outdated(t, l)
	})
	failed, err := m.establish(ctx, l, changed)
	if err != nil || halted == nil {
		return errors.Join(err, failed.first())
	}
	for _, t := range changed {
		if err := failed[t.name]; err != nil {
			halted[t.name] = fmt.Errorf("%s is not mirrored: at the target, %w", t.source.Name, err)
		} else if t.unsettled = false; m.topics[t.source.Name] == t {
			if err := m.load(t); err != nil {
				return err
			}
		}
	}
	return nil
}

// releaseCleaner lets compaction run again once the records that it would have refused are in.
func (m *mirrorSink) releaseCleaner(t *topic) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.uncleanedUntil == nil || len(t.partitions) < len(t.uncleanedUntil) {
		return
	}
	var nullKeys int64
	for i, span := range t.uncleanedUntil {
		p := t.partitions[i]
		saved := p.snapshot()
		if nullKeys += saved.NullKeys; saved.Position.Offset < span.End && saved.Stopped == "" && m.env.Shard.Owns(p.source()) {
			return
		}
	}
	noteNullKeys(m.env.Report, t.name, nullKeys)
	t.uncleanedUntil, t.unsettled = nil, true
}

// bringIn loads an established topic, and does what its start still lacks.
func (m *mirrorSink) bringIn(ctx context.Context, l *layout, t *topic, halted topicErrors) error {
	m.resynced[t.name] = t.replaced
	if t.record.Replaces && m.leads() {
		if err := m.dropOldCopy(ctx, l, t); err != nil {
			halted[t.name] = fmt.Errorf("%s is not mirrored: deleting the old copy's records: %w", t.source.Name, err)
			return nil
		}
	}
	return m.load(t)
}

func (m *mirrorSink) dropOldCopy(ctx context.Context, l *layout, t *topic) error {
	if m.original() { // each append moves the log start
		m.env.Report.Addf(connectors.Note, "%s is copied afresh behind its old copy, so its offsets are above the source's; "+
			"to have the same offsets, delete it at the target and resync again", t.name)
	} else {
		starts := map[connectors.Partition]int64{}
		for i, floor := range t.record.Floor {
			starts[connectors.Partition{Topic: t.name, Index: int32(i)}] = floor
		}
		if err := m.deleteRecords(ctx, l, starts, leaderPatience).err(); err != nil {
			return err
		}
	}
	t.mu.Lock()
	t.record.Replaces = false
	t.mu.Unlock()
	var changes state.Changes
	state.Set(&changes, state.TopicKey(t.name), t.record)
	return m.put(ctx, &changes)
}
