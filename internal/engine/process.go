package engine

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	"lifeboat/broker"
	"lifeboat/connectors"
	"lifeboat/internal/config"
)

// A Process runs the pipelines of one config within one memory budget.
type Process struct {
	// Config is the config to start with.
	Config *config.Config
	// Once stops every source at the ends that it first sees.
	Once bool
	// Daemon starts failed pipelines again, and shares those that have shards with other daemons.
	Daemon bool
	Log    *slog.Logger
	// Watch, if set, is called as each run begins, and what it returns as that run ends.
	Watch func(*Pipeline) func()
	// Notify, if set, is told of failures and recoveries. It must not wait, nor call the Process.
	Notify func(*config.Webhook, Notice)

	makeMemory   sync.Once
	memory       *connectors.Memory
	embedded     map[string]*broker.Broker
	stopEmbedded func() error
	life         context.Context
	webhook      atomic.Pointer[config.Webhook]

	mu          sync.Mutex // guards the tasks too
	current     *config.Config
	reloadError string
	tasks       map[string]*task
	ended       []*task // in the order that they did
	over        bool
	changed     chan struct{}
}

// Run is Start and then Wait.
func (p *Process) Run(ctx context.Context, names []string) ([]Result, error) {
	if err := p.Start(ctx, names); err != nil {
		return nil, err
	}
	return p.Wait()
}

// Start starts the embedded clusters and the named pipelines, which run until
// ctx is done. A pipeline waits only for those in its `after` that are named too.
func (p *Process) Start(ctx context.Context, names []string) (err error) {
	memos, err := p.recall(p.Config, names)
	if err != nil {
		return err
	}
	if p.stopEmbedded, err = p.startEmbedded(); err != nil {
		return err
	}
	p.life, p.current, p.tasks, p.changed = ctx, p.Config, map[string]*task{}, make(chan struct{})
	p.update(func() { p.adopt(p.Config, names, memos) })
	return nil
}

// Wait returns each pipeline's result, in the order that they ended. A daemon
// that has been asked to serve something serves on after the last of them.
func (p *Process) Wait() ([]Result, error) {
	defer context.AfterFunc(p.life, func() { p.update(func() {}) })()
	p.await(context.WithoutCancel(p.life), time.Time{}, func() bool {
		stay := p.life.Err() == nil && !p.Once && (len(p.embedded) > 0 || p.current.HTTP != nil && !p.current.HTTP.Off())
		for _, t := range p.tasks {
			stay = stay || t.busy > 0 || t.paused && p.life.Err() == nil
		}
		p.over = !stay
		return p.over
	})
	results := make([]Result, len(p.ended))
	for i, t := range p.ended {
		results[i] = *t.result
	}
	return results, p.stopEmbedded()
}

// update makes a change that somebody may be waiting for.
func (p *Process) update(change func()) {
	p.mu.Lock()
	defer p.mu.Unlock()
	change()
	close(p.changed)
	p.changed = make(chan struct{})
}

// await waits until ready, which is called under the lock, or until a deadline
// that is not zero. It follows the wall clock, which may jump while the machine
// sleeps, and reports false if ctx ends.
func (p *Process) await(ctx context.Context, deadline time.Time, ready func() bool) bool {
	for deadline = deadline.Round(0); ctx.Err() == nil; {
		p.mu.Lock()
		done, changed := ready(), p.changed
		p.mu.Unlock()
		var due <-chan time.Time
		if !deadline.IsZero() {
			done, due = done || time.Until(deadline) <= 0, time.After(min(time.Until(deadline), time.Minute))
		}
		if done {
			return true
		}
		select {
		case <-changed:
		case <-due:
		case <-ctx.Done():
		}
	}
	return false
}

// Check builds the named pipelines and discards them, so that what a connector
// refuses is known before any pipeline starts.
func (p *Process) Check(names []string) error { return p.check(p.Config, names) }

// Inspect builds a pipeline without opening it, and shows look its source and then its sinks.
func (p *Process) Inspect(name string, look func(part any, settings *config.Connector, report *connectors.Report)) error {
	settings := p.Config.Pipelines[name]
	pipeline, err := p.build(p.Config, name, true, connectors.Shard{Count: settings.Shards})
	if err != nil {
		return err
	}
	look(pipeline.Source, &settings.Source, pipeline.Env.Report)
	look(pipeline.Sink, &settings.Sink, pipeline.Env.Report)
	if pipeline.letters != nil {
		look(pipeline.letters.sink, settings.DeadLetter, pipeline.Env.Report)
	}
	return pipeline.Close()
}

func (p *Process) check(cfg *config.Config, names []string) error {
	var errs []error
	for _, name := range names {
		pipeline, err := p.build(cfg, name, p.Once, connectors.Shard{Count: cfg.Pipelines[name].Shards})
		if err == nil {
			err = pipeline.Close()
		}
		if err != nil {
			errs = append(errs, fmt.Errorf("pipeline %s: %w", name, err))
		}
	}
	return errors.Join(errs...)
}
