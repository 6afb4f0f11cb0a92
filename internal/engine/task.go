package engine

import (
	"context"
	"errors"
	"log/slog"
	"slices"
	"time"

	"lifeboat/connectors"
	"lifeboat/internal/config"
	"lifeboat/internal/kafkaclient"
	"lifeboat/internal/workers"
)

// A task is one pipeline's place in a process. Pausing and reloading stop its
// work and start it afresh, and the new waits for the old, so runs never overlap.
type task struct {
	process *Process
	name    string
	log     *slog.Logger
	journal *journal

	// The process's lock guards these.
	plan            *plan
	paused, removed bool
	stop            context.CancelFunc
	stopped         chan struct{}
	busy            int
	result          *Result
	successes       int
	requested       time.Time // when a run was last asked for
	worker          *workers.Worker
}

// A plan is how a task is to run. It never changes.
type plan struct {
	config   *config.Config
	settings *config.Pipeline
	// after are the pipelines to wait for, of those that the process runs.
	after []string
	// repeats is set if the pipeline has a schedule, or follows one that has.
	repeats bool
	// shards is 0 unless the pipeline is shared with other daemons.
	shards int
}

func (p *Process) newPlan(cfg *config.Config, names []string, name string) *plan {
	settings := cfg.Pipelines[name]
	pl := &plan{config: cfg, settings: settings}
	pl.after = slices.DeleteFunc(slices.Compact(slices.Sorted(slices.Values(settings.After))), func(earlier string) bool { return !slices.Contains(names, earlier) })
	pl.repeats = !p.Once && cfg.Pace(name, names) != nil
	if p.Daemon {
		pl.shards = settings.Shards
	}
	return pl
}

func (p *Process) newTask(name string) *task {
	t := &task{process: p, name: name, log: p.Log.With("pipeline", name), stop: func() {}, stopped: make(chan struct{})}
	close(t.stopped)
	t.journal = &journal{name: name, monitors: map[int]*monitor{}, noticed: map[string]time.Time{}, notify: func(n Notice) {
		if p.Notify != nil {
			p.Notify(p.webhook.Load(), n)
		}
	}}
	return t
}

// restart stops the task's work, and begins it again unless it is paused or
// removed. With fresh, what was known of its progress no longer holds.
func (t *task) restart(fresh bool) {
	t.stop()
	p, pl, idle, previous := t.process, t.plan, t.paused || t.removed, t.stopped
	ctx, stop := context.WithCancel(p.life)
	stopped := make(chan struct{})
	t.stop, t.stopped, t.result = stop, stopped, nil
	t.busy++
	p.ended = slices.DeleteFunc(p.ended, func(other *task) bool { return other == t })
	go func() {
		defer close(stopped)
		defer stop()
		if <-previous; fresh {
			t.journal.locked(func() { clear(t.journal.monitors) })
		}
		var result Result
		if !idle {
			result = t.work(ctx, pl)
		}
		p.update(func() {
			if t.busy--; !idle && t.stopped == stopped {
				t.result, p.ended = &result, append(p.ended, t)
			}
		})
	}()
}

func (t *task) work(ctx context.Context, pl *plan) Result {
	if pl.shards == 0 {
		return t.runner(pl, connectors.Shard{}, nil).run(ctx)
	}
	err := t.share(ctx, pl)
	return newResult(t.name, false, err, nil)
}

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
	w.Work = func(ctx context.Context, index int) {
		t.runner(pl, connectors.Shard{Index: index, Count: pl.shards}, w.Confirm).run(ctx)
		<-ctx.Done()
		t.journal.locked(func() { delete(t.journal.monitors, index) })
	}
	var last workers.State
	w.OnChange = func(state workers.State) {
		t.journal.joined(state.Workers, state.Err, pl.settings.GiveUpAfter)
		t.process.update(func() { t.requested = later(t.requested, state.Requested) })
		t.logChange(last, state)
		last = state
	}
	t.process.update(func() { t.worker = w })
	defer t.process.update(func() { t.worker = nil })
	w.Run(ctx)
	return ErrStopped
}

func (t *task) logChange(last, state workers.State) {
	switch {
	case state.Err != nil && (last.Err == nil || last.Err.Error() != state.Err.Error()):
		t.log.Warn("trying again", "error", state.Err)
	case state.Err == nil && (last.Workers != state.Workers || !slices.Equal(last.Shards, state.Shards)):
		t.log.Info("the shards were dealt out", "workers", state.Workers, "here", state.Shards)
	}
}

// needsPerson reports whether starting a run again after err would be useless or harmful.
func needsPerson(err error, shared bool) bool {
	return errors.As(err, new(*connectors.RecordError)) || connectors.IsSuperseded(err) && !shared
}
