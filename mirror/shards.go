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

// settleShards returns once no writer of another number of shards is left, since
// their partitions overlap this one's. The first shard retires them and only
// then names itself, which is what the others wait for.
func (m *mirrorSink) settleShards(ctx context.Context) error {
	if m.leads() {
		return m.retireShards(ctx)
	}
	return produce.Poll(ctx, 2*leaderPatience, func() (bool, error) {
		if agreed, err := m.leadShardAgrees(); agreed || err != nil {
			return true, err
		}
		if err := m.refresh(ctx); err != nil {
			return true, err
		}
		return false, connectors.Retriable(errAwaitsLeadShard)
	})
}

// leadShardAgrees reports whether the first shard runs with this one's number of shards.
func (m *mirrorSink) leadShardAgrees() (bool, error) {
	lead, _, err := state.Get(m.cluster.state, state.RunKey(m.env.Pipeline))
	return lead.ID != "" && lead.Shards == m.shards(), err
}

// retireShards tells the writers of another number of shards to stop, and counts
// them as retired once they are shut out. It looks again after each telling.
func (m *mirrorSink) retireShards(ctx context.Context) error {
	var runs map[string]state.Run
	for again := true; again; {
		err := m.refresh(ctx)
		if err == nil {
			runs, err = m.runsOf(m.env.Pipeline)
		}
		if err != nil {
			return err
		}
		maps.DeleteFunc(runs, func(_ string, run state.Run) bool { return run.Shards == 0 || run.Shards == m.shards() })
		var told state.Changes
		for claim, run := range runs {
			if run.ID != "" {
				run.ID = ""
				state.Set(&told, state.RunKey(claim), run)
			}
		}
		if err := m.put(ctx, &told); err != nil {
			return err
		}
		again = !told.Empty()
	}
	if err := m.shutOut(ctx, slices.Collect(maps.Values(runs))...); err != nil {
		return err
	}
	var retired state.Changes
	for claim, run := range runs {
		run.Shards, run.Leased = 0, false
		state.Set(&retired, state.RunKey(claim), run)
	}
	return m.put(ctx, &retired)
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
