package engine

import (
	"context"
	"fmt"
	"log/slog"
	"sync"
	"time"

	"lifeboat/connectors"
	"lifeboat/internal/workers"
)

// A runner decides when a pipeline, or one shard of it, runs.
type runner struct {
	*plan
	task    *task
	process *Process
	log     *slog.Logger
	shard   connectors.Shard
	monitor *monitor
	worker  *workers.Worker // for a shard

	followed map[string]int // how many of each earlier pipeline's successes
	earlier  time.Time      // the cut of the latest of them
	served   time.Time      // the last request for a run that needs no other
}

func (t *task) runner(pl *plan, shard connectors.Shard, worker *workers.Worker) *runner {
	r := &runner{
		plan: pl, task: t, process: t.process, log: t.log, shard: shard,
		monitor: t.journal.monitor(shard.Index), worker: worker, followed: map[string]int{},
	}
	if !shard.Whole() {
		r.log = r.log.With("shard", shard.Index)
	}
	return r
}

func (r *runner) run(ctx context.Context) Result {
	var recall sync.WaitGroup
	defer recall.Wait()
	if r.process.Daemon && !r.settings.Schedule.IsSet() {
		ctx, cancel := context.WithCancel(ctx)
		defer cancel()
		recall.Go(func() { _, _ = r.lastSuccess(ctx) }) // only the monitor wants it
	}
	r.takeRequest()
	err := r.awaitEarlier(ctx)
	if err == nil && !r.repeats {
		return r.persist(ctx)
	}
	due := time.Now()
	if err == nil && r.settings.Schedule.IsSet() {
		due = r.firstDue(ctx)
	}
	for err == nil && r.awaitTime(ctx, due) {
		if began := r.runUntilDone(ctx); r.settings.Schedule.IsSet() {
			due = r.next(began)
		} else {
			err = r.awaitEarlier(ctx)
		}
	}
	if ctx.Err() != nil {
		err = ErrStopped
	}
	return newResult(r.task.name, r.process.Once, err, nil)
}

// persist makes a run that has no schedule, which a daemon begins again after a failure.
func (r *runner) persist(ctx context.Context) Result {
	pause := backoff{first: 2 * time.Second, longest: 5 * time.Minute}
	for {
		result, err := r.runOne(ctx, r.process.Once)
		if !r.process.Daemon || err == nil || ctx.Err() != nil || needsPerson(err, r.shards > 0) {
			return result
		}
		if result.Seconds > time.Minute.Seconds() {
			pause.last = 0
		}
		if !r.awaitTime(ctx, time.Now().Add(pause.next())) {
			return result
		}
	}
}

// runUntilDone repeats a run until it does not fail, and returns when the last one began.
func (r *runner) runUntilDone(ctx context.Context) (began time.Time) {
	pause := backoff{first: 10 * time.Second, longest: time.Hour}
	for {
		began = time.Now()
		result, err := r.runOne(ctx, true)
		if ctx.Err() != nil || needsPerson(err, r.shards > 0) && r.settings.Schedule.IsSet() {
			return began
		}
		if result.Status != Failed {
			if r.shards == 0 { // with shards, a success is all the workers'
				r.process.update(func() { r.task.successes++ })
			}
			return began
		}
		again := time.Now().Add(pause.next())
		if r.settings.Schedule.IsSet() && r.next(time.Now()).Before(again) {
			again = r.next(time.Now())
		}
		if !r.awaitTime(ctx, again) {
			return began
		}
	}
}

// runOne makes one run, and returns its result and the error that ended it.
func (r *runner) runOne(ctx context.Context, bounded bool) (Result, error) {
	shard := r.shard
	if r.takeRequest(); bounded && r.shards > 0 {
		shard.Cut = r.cut(time.Now())
	}
	r.monitor.began(bounded, r.settings.GiveUpAfter)
	pipeline, err := r.process.build(r.config, r.task.name, bounded, shard)
	if err != nil {
		return r.finish(ctx, newResult(r.task.name, r.process.Once, err, nil)), err
	}
	if pipeline.observe(r.monitor); r.worker != nil {
		pipeline.confirm = r.worker.Confirm
	}
	if r.process.Watch != nil {
		defer r.process.Watch(pipeline)()
	}
	began := time.Now()
	r.monitor.locked(r.monitor.tally.begin)
	err = pipeline.Run(ctx)
	result := newResult(r.task.name, r.process.Once, err, pipeline.Env.Report.Findings())
	result.Counts, result.Seconds = pipeline.Counts(), time.Since(began).Seconds()
	r.monitor.locked(func() { r.monitor.tally.end(result.Counts, pipeline.ledger.read()) })
	if r.finish(ctx, result); err == nil && result.Status != Failed {
		r.covered(shard.Cut)
	}
	return result, err
}

// cut returns what the workers know a run by that begins at some time: when it was due, or asked for.
func (r *runner) cut(at time.Time) time.Time {
	cut := later(r.served, r.earlier)
	if r.settings.Schedule.IsSet() {
		cut = later(cut, r.settings.Schedule.Latest(at, r.settings.Timezone))
	}
	return cut.UTC()
}

// covered tells the other workers that a shard has finished a run.
func (r *runner) covered(cut time.Time) {
	if r.worker != nil {
		r.monitor.locked(func() { r.monitor.ran = later(cut, time.Unix(0, 0)) }) // a run that does not repeat has no cut
		r.worker.Ask()
	}
}

// finish tells of a run's end, since a daemon's closing summary may never come.
func (r *runner) finish(ctx context.Context, result Result) Result {
	// A job that is cut short has failed at what it was for; a daemon is only being stopped.
	stopped := ctx.Err() != nil && !r.process.Once && result.Status != Done
	if r.monitor.ended(result, stopped); drilled(r.settings) != "" && !stopped {
		r.task.keepMemo()
	}
	switch {
	case r.process.Once || result.Status == Stopped || stopped && result.Error == "":
	case result.Status == Failed:
		r.log.Error("the run failed", "records", result.Records, "error", result.reason(connectors.Failed))
	default:
		r.log.Info("the run ended", "status", result.Status, "records", result.Records, "bytes", result.Bytes,
			"dead_letters", result.DeadLetters, "seconds", fmt.Sprintf("%.1f", result.Seconds))
	}
	return result
}

// next returns when the schedule is due after a time. Workers must agree on it.
func (r *runner) next(after time.Time) time.Time {
	if r.shards > 0 {
		after = r.settings.Schedule.Latest(after, r.settings.Timezone)
	}
	return r.settings.Schedule.Next(after, r.settings.Timezone)
}

// firstDue is now, unless the sink shows that no run was missed.
func (r *runner) firstDue(ctx context.Context) time.Time {
	last, err := r.lastSuccess(ctx)
	if err != nil && ctx.Err() == nil {
		r.log.Warn("cannot tell when the pipeline last ran, so it runs now", "error", err)
	}
	if last.IsZero() {
		last = r.monitor.lastRun()
	}
	// The last worker to have this shard may have gone before it met a request.
	if now := time.Now(); last.IsZero() || last.After(now) || r.shards > 0 && r.served.After(last) {
		return now
	}
	due := r.next(last)
	if time.Until(due) > 0 {
		r.covered(r.cut(last))
	}
	return due
}

// lastSuccess asks the sink when the pipeline last ran to the end, and tells the monitor.
func (r *runner) lastSuccess(ctx context.Context) (last time.Time, err error) {
	pipeline, err := r.process.build(r.config, r.task.name, true, r.shard)
	if err != nil {
		return last, err
	}
	defer pipeline.Close()
	if dated, ok := pipeline.Sink.(connectors.Dated); ok {
		ctx, cancel := context.WithTimeout(ctx, time.Minute)
		defer cancel()
		if last, err = dated.LastSuccess(ctx); err == nil && !last.After(time.Now()) {
			r.monitor.succeededAt(last, r.settings.Source.Spec.Name == "kafka")
		}
	}
	return last, err
}

func (r *runner) takeRequest() {
	r.process.mu.Lock()
	defer r.process.mu.Unlock()
	r.served = r.task.requested
}

func (r *runner) isRequested() bool { return r.task.requested.After(r.served) }

// awaitTime waits until a time, or until a run is asked for.
func (r *runner) awaitTime(ctx context.Context, due time.Time) bool {
	if time.Until(due) > 0 && ctx.Err() == nil {
		r.monitor.waiting(due)
		r.log.Info("next run", "at", due.Format(time.RFC3339))
	}
	return r.process.await(ctx, due, r.isRequested)
}

// awaitEarlier returns once each pipeline in `after` has ended well or
// succeeded anew, or a run is asked for.
func (r *runner) awaitEarlier(ctx context.Context) (err error) {
	for _, name := range r.after {
		if r.monitor.waiting(time.Time{}); !r.process.Once {
			r.log.Info("waiting for another pipeline to finish", "after", name)
		}
		if !r.process.await(ctx, time.Time{}, func() bool {
			earlier := r.process.tasks[name]
			if earlier.result != nil && earlier.result.Status == Failed {
				err = fmt.Errorf("not started, because %s failed", name)
			}
			ready := earlier.result != nil || earlier.successes > r.followed[name]
			r.followed[name], r.earlier = earlier.successes, later(r.earlier, earlier.ran)
			return ready || r.isRequested()
		}) || ctx.Err() != nil {
			return ErrStopped
		}
		if err != nil {
			return err
		}
	}
	return nil
}
