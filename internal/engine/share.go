package engine

import (
	"context"
	"slices"
	"time"

	"lifeboat/connectors"
	"lifeboat/internal/config"
	"lifeboat/internal/kafkaclient"
	"lifeboat/internal/workers"
)

// share works on whichever shards the pipeline's group hands out.
func (t *task) share(ctx context.Context, pl *plan) error {
	cluster, err := t.process.cluster(pl.config, pl.settings.GroupCluster())
	if err != nil {
		return err
	}
	client, err := kafkaclient.New(cluster)
	if err != nil {
		return err
	}
	defer client.Close()
	w := &workers.Worker{Client: client, Group: config.GroupName(t.name), Shards: pl.shards, Fingerprint: pl.settings.Fingerprint()}
	w.Report = func() (r workers.Report) {
		t.journal.locked(func() { r = t.journal.report() })
		return r
	}
	w.Work = func(ctx context.Context, index int) {
		r := t.runner(pl, connectors.Shard{Index: index, Count: pl.shards}, w)
		if result := r.run(ctx); ctx.Err() == nil {
			r.monitor.retired(result.Status)
		}
		<-ctx.Done()
		t.journal.release(index, pl.shards)
	}
	var last workers.State
	w.OnChange = func(state workers.State) {
		t.journal.joined(&state, pl.settings.GiveUpAfter)
		t.process.update(func() { t.hear(&state) })
		t.logChange(&last, &state)
		last = state
	}
	t.process.update(func() { t.worker = w })
	defer t.process.update(func() { t.worker = nil })
	w.Run(ctx)
	return ErrStopped
}

// hear takes in what the other workers have been asked, and what they have all finished.
func (t *task) hear(state *workers.State) {
	t.requested, t.heard = later(t.requested, state.Requested), time.Now()
	if state.Whole.Ran.After(t.ran) {
		t.ran = state.Whole.Ran
		t.successes++
	}
}

func (t *task) logChange(last, state *workers.State) {
	switch {
	case state.Err != nil && (last.Err == nil || last.Err.Error() != state.Err.Error()):
		t.log.Warn("trying again", "error", state.Err)
	case state.Err == nil && (last.Workers != state.Workers || !slices.Equal(last.Shards, state.Shards)):
		t.log.Info("the shards were dealt out", "workers", state.Workers, "here", state.Shards)
	}
}

// Canvass asks the other workers how their shards stand, unless they have just
// said. It waits a little for those that have not been heard for a while. Each
// asking is a round of their group, so it is for people, and not for scrapes.
func (p *Process) Canvass(ctx context.Context) {
	const fresh, stale, patience = 5 * time.Second, 15 * time.Second, 3 * time.Second
	var awaited []*task
	now := time.Now()
	p.mu.Lock()
	for _, t := range p.tasks {
		if age := now.Sub(t.heard); t.worker != nil && age > fresh && !t.journal.holdsAll(t.plan.shards) {
			if t.worker.Ask(); age > stale {
				awaited = append(awaited, t)
			}
		}
	}
	p.mu.Unlock()
	p.await(ctx, now.Add(patience), func() bool {
		return !slices.ContainsFunc(awaited, func(t *task) bool { return t.heard.Before(now) })
	})
}

// groupState is what a pipeline's workers last said.
type groupState struct {
	workers int
	whole   workers.Report
	since   time.Time // when the group began to fail
	err     string
}

// learn takes in a report on the whole pipeline. What was once safe stays so while a shard changes hands.
func (g *groupState) learn(whole workers.Report) {
	whole.RecoveryPoint, whole.LastSuccess = later(whole.RecoveryPoint, g.whole.RecoveryPoint), later(whole.LastSuccess, g.whole.LastSuccess)
	whole.LastGap = later(whole.LastGap, g.whole.LastGap)
	g.whole = whole
}

// joined notes the outcome of a round in the workers' group.
func (j *journal) joined(state *workers.State, patience time.Duration) {
	j.mu.Lock()
	defer j.mu.Unlock()
	j.group.workers = state.Workers
	if j.group.learn(state.Whole); state.Err == nil {
		j.group.since, j.group.err = time.Time{}, ""
		j.calm()
		return
	}
	if j.group.err == "" {
		j.group.since = time.Now()
	}
	j.errors++
	j.group.err = state.Err.Error()
	if j.record(connectors.Failed, j.group.err); time.Since(j.group.since) >= patience {
		j.alarm(j.group.err)
	}
}

func (j *journal) holdsAll(shards int) bool {
	j.mu.Lock()
	defer j.mu.Unlock()
	return len(j.monitors) == shards
}

// release forgets a shard that is no longer this worker's.
func (j *journal) release(shard, shards int) {
	j.mu.Lock()
	defer j.mu.Unlock()
	if len(j.monitors) == shards {
		j.group.learn(j.report())
	}
	delete(j.monitors, shard)
}
