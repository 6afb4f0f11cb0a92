package mirror

import (
	"context"
	"errors"
	"maps"
	"slices"
	"time"

	"lifeboat/connectors"
	"lifeboat/internal/produce"
	"lifeboat/mirror/state"
)

// Each shard of a mirror copies its own partitions and their commits under its
// own claim. The first also looks after topics, configs and ACLs.

var errAwaitsLeadShard = errors.New("the pipeline's first shard has not set it up yet")

func (m *mirrorSink) CheckShards() error {
	if len(m.config.Resync) > 0 {
		return errors.New("a resync needs every partition of its topics; run it once without shards")
	}
	return nil
}

func (m *mirrorSink) claim() string { return m.env.Shard.Claim(m.env.Pipeline) }
func (m *mirrorSink) shards() int   { return max(m.env.Shard.Count, 1) }
func (m *mirrorSink) leads() bool   { return m.env.Shard.Index == 0 }

// owned returns the topic's partitions that both sides have and this shard copies.
func (m *mirrorSink) owned(t *topic) []*partition {
	shared := slices.Clone(t.partitions[:min(len(t.partitions), len(t.source.Partitions))])
	return slices.DeleteFunc(shared, func(p *partition) bool { return !m.env.Shard.Owns(p.source()) })
}

// awaitLeadShard gives the first shard time to set the topics up, in a run that cannot come back to them.
func (m *mirrorSink) awaitLeadShard(ctx context.Context, routes map[string]route) error {
	if m.leads() || !m.env.Once {
		return nil
	}
	return produce.Poll(ctx, 2*leaderPatience, func() (bool, error) {
		for name := range routes {
			record, _, err := state.Get(m.state, state.TopicKey(name))
			if err != nil {
				return true, err
			}
			if !record.Ready || record.Done || int(record.Partitions) < len(routes[name].source.Partitions) {
				err := m.refresh(ctx)
				return err != nil, err
			}
		}
		return true, nil
	})
}

// followLeadShard takes topics as the first shard has set them up.
func (m *mirrorSink) followLeadShard(ctx context.Context, topics []*topic) error {
	for _, t := range topics {
		if m.releaseCleaner(t); t.unsettled {
			if err := m.widen(ctx, t, func() bool { return true }); err != nil {
				return err
			}
		}
		t.mu.Lock()
		t.unsettled = false
		t.limit.Store(m.spec(t, t.record.Configs).configs.batchLimit(m.defaults))
		t.mu.Unlock()
		if err := m.load(t); err != nil {
			return err
		}
	}
	return nil
}

// runsOf returns a pipeline's run records, by claim.
func (c *Cluster) runsOf(pipeline string) (map[string]state.Run, error) {
	runs, err := c.state.Runs()
	maps.DeleteFunc(runs, func(_ string, run state.Run) bool { return run.Pipeline != pipeline })
	return runs, err
}

// retireShards stops the writers of another number of shards, whose partitions
// overlap this one's. Each is told first and counts as retired only once it is fenced.
func (m *mirrorSink) retireShards(ctx context.Context) error {
	runs, err := m.runsOf(m.env.Pipeline)
	for claim := range runs {
		run := runs[claim]
		if run.Shards == 0 || run.Shards == m.shards() {
			continue
		}
		var told, retired state.Changes
		run.ID = ""
		state.Set(&told, state.RunKey(claim), run)
		run.Shards = 0
		state.Set(&retired, state.RunKey(claim), run)
		if err := m.put(ctx, &told); err != nil {
			return err
		}
		if err := m.fenceTransactions(ctx, run.TransactionalID); err != nil {
			return err
		}
		if err := m.put(ctx, &retired); err != nil {
			return err
		}
	}
	return err
}

// shardBeats has the last beat of each of a mirror's shards, and at least one.
type shardBeats []state.Beat

func (c *Cluster) beats(pipeline string) (shardBeats, error) {
	runs, err := c.runsOf(pipeline)
	count := 1
	for claim := range runs {
		count = max(count, runs[claim].Shards)
	}
	beats := make(shardBeats, count)
	for i := 0; err == nil && i < count; i++ {
		beats[i], err = c.state.Beat(pipeline, connectors.Shard{Index: i, Count: count})
	}
	return beats, err
}

func (b shardBeats) of(source connectors.Partition) *state.Beat {
	i := 0
	for !(connectors.Shard{Index: i, Count: len(b)}).Owns(source) {
		i++
	}
	return &b[i]
}

func (b shardBeats) oldest() time.Time {
	return slices.MinFunc(b, func(x, y state.Beat) int { return x.Seen.Compare(y.Seen) }).Seen
}
