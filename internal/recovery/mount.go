// Package recovery puts a backup to use without a cluster: [Mount] serves a
// snapshot in place, and the drill sink proves that one restores.
//
// Both join package backup to the bundled broker, which know nothing of each
// other. Neither writes to the repository.
package recovery

import (
	"context"
	"maps"

	"lifeboat/backup"
	"lifeboat/broker"
	"lifeboat/connectors"
)

// A Mounted is a read-only broker serving a snapshot.
type Mounted struct {
	broker *broker.Broker
	cache  *cache
}

// Mount serves a view at its original offsets, with its groups. It reads no
// records until a client asks, and keeps those it has read within budget bytes.
func Mount(ctx context.Context, view *backup.View, config broker.Config, budget int64) (*Mounted, error) {
	c := newCache(ctx, budget)
	var topics []broker.Topic
	for _, t := range view.Inventory.Topics {
		served := broker.Topic{Name: t.Name, ID: t.ID, Configs: map[string]string{}}
		maps.Copy(served.Configs, t.Overrides)
		for index, span := range t.Partitions {
			id := connectors.Partition{Topic: t.Name, Index: int32(index)}
			served.Partitions = append(served.Partitions, &partition{view: view, id: id, span: span, cache: c})
		}
		topics = append(topics, served)
	}
	var commits []broker.Commit
	for _, g := range view.Inventory.Groups {
		for p, commit := range g.Commits {
			commits = append(commits, broker.Commit{Group: g.Name, Topic: p.Topic, Partition: p.Index, Offset: commit.Offset, Metadata: commit.Metadata})
		}
	}
	b, err := broker.StartReadOnly(config, topics, commits)
	if err != nil {
		c.close()
		return nil, err
	}
	return &Mounted{b, c}, nil
}

// Addr returns where the broker listens.
func (m *Mounted) Addr() string { return m.broker.Addr() }

// Close stops serving. Commits made meanwhile are forgotten.
func (m *Mounted) Close() error {
	defer m.cache.close()
	return m.broker.Close()
}
