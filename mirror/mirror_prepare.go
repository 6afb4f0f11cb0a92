package mirror

import (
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

// Prepare follows the source: it takes up new topics and partitions, copies
// changed configs, and leaves out whatever cannot be written.
func (m *mirrorSink) Prepare(ctx context.Context, inv *connectors.Inventory) (connectors.Positions, error) {
	positions, err := m.prepare(ctx, inv)
	return positions, m.retriable(err)
}

func (m *mirrorSink) prepare(ctx context.Context, inv *connectors.Inventory) (connectors.Positions, error) {
	origins, err := m.origins(ctx, inv)
	if err != nil {
		return nil, err
	}
	if !m.started {
		err = m.start(ctx, inv, origins)
	} else if err = m.refresh(ctx); err == nil {
		err = m.checkOwner(true)
	}
	if err != nil {
		return nil, err
	}
	halted := topicErrors{}
	routes, names := m.routes(inv, origins, halted)
	if err := m.awaitLeadShard(ctx, routes); err != nil {
		return nil, err
	}
	l, err := m.layout(ctx, slices.Collect(maps.Keys(routes)))
	if err != nil {
		return nil, err
	}
	topics, err := m.takeUp(ctx, l, inv, routes, halted)
	if err != nil {
		return nil, err
	}
	positions := m.openPartitions(ctx, l, inv, topics)
	if err := m.note(inv, topics, halted); err != nil {
		return nil, err
	}
	if m.noteRefused(inv, names, halted); !m.env.Once {
		m.upkeep.offer(ctx, m.chores(inv))
	}
	return positions, nil
}

// patience is how long a partition without a leader may hold up the others.
func (m *mirrorSink) patience() time.Duration {
	if m.env.Once {
		return leaderPatience
	}
	return 0
}

// routes returns where the inventory's topics go, by target name, and the target name of each that is meant to.
func (m *mirrorSink) routes(inv *connectors.Inventory, origins map[string]state.Topic, halted topicErrors) (routes map[string]route, names map[string]string) {
	routes, names = map[string]route{}, map[string]string{}
	sources := map[string]bool{}
	for i := range inv.Topics {
		sources[inv.Topics[i].Name] = true
	}
	for i := range inv.Topics {
		source := &inv.Topics[i]
		var origin *state.Topic
		if record, ok := origins[source.Name]; ok {
			origin = &record
		}
		r, err := routeOf(source, origin, m.id, m.config.naming(), m.config.Failback)
		if origins == nil && m.config.naming().echoes(source.Name, func(name string) bool { return sources[name] }) {
			err = fmt.Errorf("its name suggests that it came from the target, and copying it back would make a loop; "+
				"exclude it, or let the mirror read %s at the source", connectors.StateTopic)
		}
		other, taken := routes[r.name]
		names[source.Name] = r.name
		switch {
		case errors.Is(err, errCopiedBack):
			m.env.Log.Debug("passing over a topic that came from the target", "topic", source.Name)
		case err != nil:
			halted[r.name] = fmt.Errorf("%s is not mirrored: %w", source.Name, err)
		case taken:
			halted[r.name] = fmt.Errorf("both %s and %s would be mirrored as %s; rename one of them", other.source.Name, source.Name, r.name)
		default:
			routes[r.name] = r
		}
	}
	for name := range halted {
		delete(routes, name)
	}
	return routes, names
}

// note makes the next beat, and tells the user of the topics that are not followed.
func (m *mirrorSink) note(inv *connectors.Inventory, topics []*topic, halted topicErrors) error {
	beat := state.Beat{Shards: m.shards(), Seen: inv.Time, Halted: map[string]state.Halt{}}
	records, err := m.state.Topics()
	for _, t := range topics {
		delete(records, t.name)
	}
	for name := range records {
		if owns(m.env.Pipeline, records[name]) {
			beat.Halted[name] = state.Halt{Reason: "the source no longer has it, or it is no longer selected", Seen: m.beat.SeenOf(name)}
		}
	}
	for name, err := range halted {
		beat.Halted[name] = state.Halt{Reason: err.Error(), Seen: m.beat.SeenOf(name), Failed: true}
		if m.env.Once || m.leads() && !kafkaclient.Transient(err) {
			m.env.Report.Addf(connectors.Failed, "%v", err)
		}
	}
	for name, halt := range beat.Halted {
		if !halt.Failed {
			m.env.Report.Addf(connectors.Note, "%s stays at the target as it is: %s", name, halt.Reason)
		}
	}
	m.beat, m.beatDue = beat, true
	return err
}

// owns reports whether a record is of a mirror's copy that has begun.
func owns(pipeline string, record state.Topic) bool {
	return record.Ready && record.Plan == nil && record.Pipeline == pipeline
}

// followed returns the inventory's topics that are being copied.
func (m *mirrorSink) followed(inv *connectors.Inventory) (topics []*topic) {
	for i := range inv.Topics {
		if t := m.topics[inv.Topics[i].Name]; t != nil && t.source.ID == inv.Topics[i].ID {
			if _, halted := m.beat.Halted[t.name]; !halted {
				topics = append(topics, t)
			}
		}
	}
	return topics
}

func (m *mirrorSink) targetNames() (names []string) {
	for _, t := range m.topics {
		names = append(names, t.name)
	}
	return names
}
