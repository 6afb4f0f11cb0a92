package engine

import (
	"context"
	"errors"
	"log/slog"
	"slices"
	"sync"
	"time"

	"lifeboat/connectors"
	"lifeboat/internal/config"
	"lifeboat/internal/workers"
)

// A task is one pipeline's place in a process. Pausing and reloading stop its
// work and start it afresh, and the new waits for the old, so runs never overlap.
type task struct {
	process *Process
	name    string
	log     *slog.Logger
	journal *journal
	memoMu  sync.Mutex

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
	heard           time.Time // when the other workers last were
	ran             time.Time // the cut of the last run that they have all finished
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

func (p *Process) newTask(name string, kept memo) *task {
	t := &task{process: p, name: name, log: p.Log.With("pipeline", name), stop: func() {}, stopped: make(chan struct{})}
	close(t.stopped)
	t.journal = &journal{name: name, monitors: map[int]*monitor{}, noticed: map[string]time.Time{}, drilled: kept.Drilled, runs: kept.Runs}
	t.journal.notify = func(n Notice) {
		if p.Notify != nil {
			p.Notify(p.webhook.Load(), n)
		}
	}
	if kept.Paused {
		t.log.Warn("the pipeline was left paused, and waits for `lifeboat resume`")
	}
	return t
}

// restart stops the task's work, and begins it again unless it is paused or
// removed. With fresh, what was known of its progress no longer holds.
func (t *task) restart(fresh bool) {
	t.stop()
	p, pl, idle, previous := t.process, t.plan, t.paused || t.removed, t.stopped
	recalls := fresh && t.paused && pl.shards == 0
	ctx, stop := context.WithCancel(p.life)
	stopped := make(chan struct{})
	t.stop, t.stopped, t.result = stop, stopped, nil
	t.busy++
	p.ended = slices.DeleteFunc(p.ended, func(other *task) bool { return other == t })
	go func() {
		defer close(stopped)
		defer stop()
		if <-previous; fresh {
			t.journal.reset(drilled(pl.settings))
		}
		var result Result
		if !idle {
			result = t.work(ctx, pl)
		} else if recalls {
			_, _ = t.runner(pl, connectors.Shard{}, nil).lastSuccess(ctx) // only the monitor wants it
		}
		p.update(func() {
			if t.busy--; !idle && t.stopped == stopped {
				t.result, p.ended = &result, append(p.ended, t)
			}
		})
	}()
}

// work runs the pipeline, and returns its last result with the counts of all its runs.
func (t *task) work(ctx context.Context, pl *plan) (result Result) {
	if pl.shards == 0 {
		result = t.runner(pl, connectors.Shard{}, nil).run(ctx)
	} else {
		result = newResult(t.name, false, t.share(ctx, pl), nil)
	}
	t.journal.locked(func() { result.Counts, result.Seconds = t.journal.tally.total() })
	return result
}

// needsPerson reports whether starting a run again after err would be useless or harmful.
func needsPerson(err error, shared bool) bool {
	return errors.As(err, new(*connectors.RecordError)) || connectors.IsSuperseded(err) && !shared
}
