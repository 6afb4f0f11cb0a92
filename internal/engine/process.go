package engine

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"sync"
	"time"

	"lifeboat/connectors"
	"lifeboat/internal/config"
)

// A Process runs the pipelines of one config within one memory budget.
type Process struct {
	Config *config.Config
	// Once stops every source at the ends that it first sees.
	Once bool
	Log  *slog.Logger
	// Watch, if set, is called as each run begins, and what it returns as that run ends.
	Watch func(*Pipeline) func()

	makeMemory sync.Once
	memory     *connectors.Memory
	embedded   map[string]string // where each embedded cluster listens, once started
}

// Run runs the named pipelines, and returns each one's result in the order that
// they ended. A pipeline waits only for those in its `after` that are named too.
func (p *Process) Run(ctx context.Context, names []string) ([]Result, error) {
	stop, err := p.startEmbedded()
	if err != nil {
		return nil, err
	}
	var (
		all     sync.WaitGroup
		mu      sync.Mutex
		results []Result
	)
	for _, t := range p.tasks(names) {
		all.Go(func() {
			result := t.run(ctx)
			mu.Lock()
			defer mu.Unlock()
			results = append(results, result)
			t.end(result)
		})
	}
	all.Wait()
	if !p.Once && len(p.embedded) > 0 {
		<-ctx.Done() // the brokers serve on
	}
	return results, stop()
}

func (p *Process) runOne(ctx context.Context, name string, once bool) Result {
	pipeline, err := p.build(name, once)
	if err != nil {
		return newResult(name, p.Once, err, nil)
	}
	if p.Watch != nil {
		defer p.Watch(pipeline)()
	}
	began := time.Now()
	err = pipeline.Run(ctx)
	result := newResult(name, p.Once, err, pipeline.Env.Report.Findings())
	result.Counts, result.Seconds = pipeline.Counts(), time.Since(began).Seconds()
	return result
}

// Check builds the named pipelines and discards them, so that what a connector
// refuses is known before any pipeline starts.
func (p *Process) Check(names []string) error {
	var errs []error
	for _, name := range names {
		pipeline, err := p.build(name, p.Once)
		if err == nil {
			err = pipeline.Close()
		}
		if err != nil {
			errs = append(errs, fmt.Errorf("pipeline %s: %w", name, err))
		}
	}
	return errors.Join(errs...)
}
