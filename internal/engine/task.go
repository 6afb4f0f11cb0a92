package engine

import (
	"context"
	"fmt"
	"log/slog"
	"slices"
	"sync"
	"time"

	"lifeboat/connectors"
	"lifeboat/internal/config"
)

// A task decides when one pipeline runs. Its runs never overlap.
type task struct {
	process  *Process
	name     string
	settings *config.Pipeline
	log      *slog.Logger
	after    []*task
	seen     map[*task]int // how many of each earlier task's successes have been followed

	mu        sync.Mutex
	successes int
	ended     *Result
	changed   chan struct{}
}

func (p *Process) tasks(names []string) map[string]*task {
	tasks := map[string]*task{}
	for _, name := range names {
		tasks[name] = &task{
			process: p, name: name, settings: p.Config.Pipelines[name], log: p.Log.With("pipeline", name),
			seen: map[*task]int{}, changed: make(chan struct{}),
		}
	}
	for _, t := range tasks {
		for _, name := range slices.Compact(slices.Sorted(slices.Values(t.settings.After))) {
			if earlier := tasks[name]; earlier != nil {
				t.after = append(t.after, earlier)
			}
		}
	}
	return tasks
}

// repeats reports whether the task has a schedule, or follows one that has.
func (t *task) repeats() bool {
	return !t.process.Once && (t.settings.Schedule.IsSet() || slices.ContainsFunc(t.after, (*task).repeats))
}

func (t *task) run(ctx context.Context) Result {
	err := t.awaitEarlier(ctx)
	if err == nil && !t.repeats() {
		return t.logged(t.process.runOne(ctx, t.name, t.process.Once))
	}
	var due time.Time
	if err == nil && t.settings.Schedule.IsSet() {
		due = t.firstDue(ctx)
	}
	for err == nil && t.awaitTime(ctx, due) {
		if began := t.runUntilDone(ctx); t.settings.Schedule.IsSet() {
			due = t.next(began)
		} else {
			err = t.awaitEarlier(ctx)
		}
	}
	if ctx.Err() != nil {
		err = ErrStopped
	}
	return newResult(t.name, t.process.Once, err, nil)
}

func (t *task) next(after time.Time) time.Time {
	return t.settings.Schedule.Next(after, t.settings.Timezone)
}

// firstDue is at once, unless the sink shows that no scheduled run was missed.
func (t *task) firstDue(ctx context.Context) (due time.Time) {
	pipeline, err := t.process.build(t.name, true)
	if err != nil {
		return due // the run will report it
	}
	defer pipeline.Close()
	if dated, ok := pipeline.Sink.(connectors.Dated); ok {
		ctx, cancel := context.WithTimeout(ctx, time.Minute)
		defer cancel()
		if last, err := dated.LastSuccess(ctx); err != nil {
			t.log.Warn("cannot tell when the pipeline last ran, so it runs now", "error", err)
		} else if !last.IsZero() && !last.After(time.Now()) {
			return t.next(last)
		}
	}
	return due
}

// awaitTime follows the wall clock, which may jump while the machine sleeps.
func (t *task) awaitTime(ctx context.Context, due time.Time) bool {
	if due = due.Round(0); time.Until(due) > 0 && ctx.Err() == nil {
		t.log.Info("next run", "at", due.Format(time.RFC3339))
	}
	for time.Until(due) > 0 && ctx.Err() == nil {
		sleep(ctx, min(time.Until(due), time.Minute))
	}
	return ctx.Err() == nil
}

// runUntilDone repeats a run until it does not fail, and returns when the last one began.
func (t *task) runUntilDone(ctx context.Context) (began time.Time) {
	pause := backoff{first: 10 * time.Second, longest: time.Hour}
	for {
		began = time.Now()
		result := t.logged(t.process.runOne(ctx, t.name, true))
		if ctx.Err() != nil {
			return began
		}
		if result.Status != Failed {
			t.update(func() { t.successes++ })
			return began
		}
		again := time.Now().Add(pause.next())
		if t.settings.Schedule.IsSet() && t.next(time.Now()).Before(again) {
			again = t.next(time.Now())
		}
		if !t.awaitTime(ctx, again) {
			return began
		}
	}
}

// logged tells of a run's end in a daemon, whose closing summary may never come.
func (t *task) logged(r Result) Result {
	switch {
	case t.process.Once || r.Status == Stopped:
	case r.Status == Failed:
		t.log.Error("the run failed", "records", r.Records, "error", r.Error)
	default:
		t.log.Info("the run ended", "status", r.Status, "records", r.Records, "bytes", r.Bytes, "dead_letters", r.DeadLetters, "seconds", fmt.Sprintf("%.1f", r.Seconds))
	}
	return r
}

func (t *task) end(r Result) { t.update(func() { t.ended = &r }) }

func (t *task) update(change func()) {
	t.mu.Lock()
	defer t.mu.Unlock()
	change()
	close(t.changed)
	t.changed = make(chan struct{})
}

// awaitEarlier returns once each task in `after` has ended well, or succeeded anew.
func (t *task) awaitEarlier(ctx context.Context) error {
	for _, earlier := range t.after {
		if !t.process.Once {
			t.log.Info("waiting for another pipeline to finish", "after", earlier.name)
		}
		if ended := t.awaitOne(earlier); ctx.Err() != nil {
			return ErrStopped
		} else if ended != nil && ended.Status == Failed {
			return fmt.Errorf("not started, because %s failed", earlier.name)
		}
	}
	return nil
}

// awaitOne needs no context: when that is done, the earlier task ends.
func (t *task) awaitOne(earlier *task) *Result {
	for {
		earlier.mu.Lock()
		successes, ended, changed := earlier.successes, earlier.ended, earlier.changed
		earlier.mu.Unlock()
		if ended != nil || successes > t.seen[earlier] {
			t.seen[earlier] = successes
			return ended
		}
		<-changed
	}
}
