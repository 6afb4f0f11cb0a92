package mirror

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"

	"lifeboat/connectors"
	"lifeboat/internal/kafkaclient"
	"lifeboat/mirror/state"
)

// found is what the target has under a topic's name.
type found struct {
	exists bool
	id     connectors.TopicID
	ends   []int64
	// held is the number of offsets between the partitions' starts and ends.
	held int64
	// record is the last one stored for the name, if any, and current says
	// whether it is about this very topic.
	record  *state.Topic
	current bool
	// err is about the topic, and endsErr about ends and held.
	err, endsErr error
}

// survey looks at the named target topics.
func (s *session) survey(ctx context.Context, l *layout, names []string, patience time.Duration) (map[string]*found, error) {
	all := make(map[string]*found, len(names))
	var partitions []connectors.Partition
	for _, name := range names {
		f := &found{exists: l.exists(name), id: l.Topics[name].ID}
		record, ok, err := state.Get(s.state, state.TopicKey(name))
		if err != nil {
			return nil, err
		}
		if ok {
			f.record, f.current = &record, f.exists && record.Ready && record.ID == f.id
		}
		if all[name] = f; f.exists {
			f.err, f.ends = l.Topics[name].Err, make([]int64, len(l.Topics[name].Partitions))
			partitions = append(partitions, l.partitions(name)...)
		}
	}
	ends := s.offsets(ctx, l, partitions, kafkaclient.HighWatermark, patience)
	partitions = slices.DeleteFunc(partitions, func(p connectors.Partition) bool { return ends[p].err == nil && ends[p].value == 0 })
	starts := s.offsets(ctx, l, partitions, kafkaclient.LogStart, patience)
	for _, p := range partitions {
		f := all[p.Topic]
		if err := errors.Join(ends[p].err, starts[p].err); err != nil {
			f.endsErr = fmt.Errorf("reading the offsets of %s: %w", p, err)
		}
		f.ends[p.Index] = ends[p].value
		if f.held += ends[p].value; !s.original() { // the bundled broker cannot go back to lower offsets
			f.held -= starts[p].value
		}
	}
	return all, nil
}

// newRecord returns the record of a copy that starts afresh in what was found.
func (s *session) newRecord(inv *connectors.Inventory, source *connectors.Topic, f *found) state.Topic {
	record := state.Topic{
		Pipeline: s.env.Pipeline, Serial: 1, Original: s.original(),
		SourceCluster: inv.ClusterID, SourceTopic: source.Name, SourceID: source.ID,
	}
	if f.record != nil {
		record.Serial = f.record.Serial + 1
	}
	if slices.ContainsFunc(f.ends, func(end int64) bool { return end > 0 }) {
		record.Floor = f.ends
	}
	return record
}

// replicasFor returns the replication factor of a topic that is to be created.
func (s *session) replicasFor(source *connectors.Topic) int16 {
	if s.replicas > 0 {
		return s.replicas
	}
	wanted := max(int64(source.ReplicationFactor), 1)
	if least := number(s.defaults[minInSync], 1); least > 1 {
		wanted = max(wanted, least+1) // or one broker down would stop all writes
	}
	return int16(min(wanted, int64(s.brokers)))
}

// finalFor returns the configs that a topic has once nothing is held back.
func (s *session) finalFor(t *topic, l *layout) configs {
	replicas := int(s.replicasFor(t.source))
	if existing := l.Topics[t.name].Partitions; len(existing) > 0 {
		replicas = len(existing[0].Replicas)
	}
	final, unknown := finalConfigs(t.source, s.defaults, replicas)
	if len(unknown) > 0 {
		s.env.Report.Addf(connectors.Note, "%s: the target does not know these configs, which are left out: %s", t.name, listed(unknown))
	}
	for refused, err := range s.refusals.drop(final) {
		s.env.Report.Addf(connectors.Note, "%s: the target refuses %s=%s, which is left out: %v", t.name, refused.name, refused.value, err)
	}
	return final
}

// outdated reports whether the source's shape or configs have changed since the topic was established.
func (s *session) outdated(t *topic, l *layout) bool {
	return int(t.record.Partitions) < len(t.source.Partitions) || !maps.Equal(t.record.Configs, s.finalFor(t, l))
}

// spec returns how the topic should be while it is written. The caller holds t.mu.
func (s *session) spec(t *topic, final configs) topicSpec {
	wanted := final.with(t.held, s.defaults)
	if !s.original() {
		wanted = wanted.with(asWritten, s.defaults)
	}
	if t.uncleanedUntil != nil {
		wanted = wanted.with(keepAll, s.defaults)
	}
	s.refusals.drop(wanted)
	return topicSpec{t.name, int32(len(t.source.Partitions)), s.replicasFor(t.source), wanted, t.record.Configs}
}

// establish creates, grows and configures topics, and stores their records. It
// returns those for which that failed.
func (s *session) establish(ctx context.Context, l *layout, topics []*topic) (topicErrors, error) {
	failed, err := s.establishOnce(ctx, l, topics)
	var again []*topic
	for _, t := range topics {
		if err != nil || !refusesConfig(failed[t.name]) {
			continue
		}
		t.mu.Lock()
		spec := s.spec(t, s.finalFor(t, l))
		t.mu.Unlock()
		if err = s.learnRefusals(ctx, spec, l.exists(t.name)); err == nil {
			again = append(again, t)
			delete(failed, t.name)
		}
	}
	if err != nil || len(again) == 0 {
		return failed, err
	}
	if err := s.update(ctx, l); err != nil {
		return nil, err
	}
	still, err := s.establishOnce(ctx, l, again)
	maps.Copy(failed, still)
	return failed, err
}

func (s *session) establishOnce(ctx context.Context, l *layout, topics []*topic) (topicErrors, error) {
	failed, finals, limits := topicErrors{}, map[*topic]configs{}, map[*topic]int64{}
	var create, grow, configure []topicSpec
	for _, t := range topics {
		t.mu.Lock()
		defer t.mu.Unlock()
		finals[t] = s.finalFor(t, l)
		spec, existing := s.spec(t, finals[t]), len(l.Topics[t.name].Partitions)
		limits[t] = spec.configs.batchLimit(s.defaults)
		switch {
		case !l.exists(t.name):
			create = append(create, spec)
			s.noteFewerReplicas(t.source, spec)
			continue
		case existing < int(spec.partitions):
			grow = append(grow, spec)
		case existing > int(spec.partitions):
			s.env.Report.Addf(connectors.Note, "%s has %d partitions at the target and %d at the source, so producers there will place keys differently",
				t.name, existing, spec.partitions)
		}
		configure = append(configure, spec)
	}
	if err := errors.Join(s.create(ctx, create, failed), s.grow(ctx, grow, failed), s.configure(ctx, configure, failed)); err != nil {
		return nil, err
	}
	if err := s.awaitPartitions(ctx, l, slices.Concat(create, grow), failed); err != nil {
		return nil, err
	}
	var changes state.Changes
	for _, t := range topics {
		if failed[t.name] == nil {
			t.limit.Store(limits[t])
			t.record.ID, t.record.Ready, t.record.Configs = l.Topics[t.name].ID, true, finals[t]
			t.record.Partitions = max(t.record.Partitions, int32(len(t.source.Partitions)))
			state.Set(&changes, state.TopicKey(t.name), t.record)
		}
	}
	return failed, s.put(ctx, &changes)
}

func (s *session) noteFewerReplicas(source *connectors.Topic, spec topicSpec) {
	if s.replicas == 0 && spec.replicas < source.ReplicationFactor {
		s.env.Report.Addf(connectors.Note, "topics with %d replicas at the source get %d, which is all the brokers that the target has",
			source.ReplicationFactor, spec.replicas)
	}
}

// awaitPartitions waits until the layout shows the partitions of new and grown topics.
func (s *session) awaitPartitions(ctx context.Context, l *layout, specs []topicSpec, failed topicErrors) error {
	var partitions []connectors.Partition
	for _, spec := range specs {
		if err := failed[spec.name]; errors.Is(err, kerr.TopicAlreadyExists) || errors.Is(err, kerr.InvalidPartitions) {
			// Somebody else was quicker, or a request was repeated. Look again at what is there.
			return connectors.Retriable(fmt.Errorf("topic %s: %w", spec.name, err))
		} else if err == nil {
			partitions = append(partitions, partitionsOf(spec.name, int(spec.partitions))...)
		}
	}
	return s.offsets(ctx, l, partitions, kafkaclient.HighWatermark, leaderPatience).err()
}

// widen changes what is held back on a topic, if change reports that there is need.
func (s *session) widen(ctx context.Context, t *topic, change func() bool) error {
	t.mu.Lock()
	defer t.mu.Unlock()
	if !change() {
		return nil
	}
	spec := s.spec(t, t.record.Configs)
	if err := s.configureAll(ctx, spec); err != nil {
		return err
	}
	t.limit.Store(spec.configs.batchLimit(s.defaults))
	s.reconfigured.Store(time.Now().UnixNano())
	return nil
}

// makeRoom raises a topic's size limit for a record that does not fit it.
func (s *session) makeRoom(ctx context.Context, t *topic, size int) error {
	return s.widen(ctx, t, func() bool {
		if int64(size) <= t.limit.Load() {
			return false
		}
		// The margin saves a change for each slightly larger record.
		t.held = t.held.with(configs(t.record.Configs).roomFor(int64(size+size/8), s.defaults), s.defaults)
		return true
	})
}

// holdCleaner makes a compacted topic accept records without a key, which the
// source can have only from before it was compacted.
func (s *session) holdCleaner(ctx context.Context, t *topic) error {
	return s.widen(ctx, t, func() bool {
		if t.uncleanedUntil != nil || t.held[cleanupPolicy] != "" {
			return false
		}
		t.uncleanedUntil = t.source.Partitions
		return true
	})
}
