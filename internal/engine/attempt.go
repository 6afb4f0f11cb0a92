package engine

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"lifeboat/connectors"
)

const (
	defaultFlushEvery = time.Second
	// stopGrace fits within the 30 seconds that Kubernetes allows after SIGTERM.
	stopGrace = 25 * time.Second
	// stallTime is how long writes must stand still before a shortage of memory
	// is put down to the sink's buffers, and not to a source that is simply ahead.
	stallTime = 10 * time.Millisecond
)

var errStopTimeout = fmt.Errorf("the sink did not finish within %s of the request to stop; the next run goes on from the last flush", stopGrace)

// An attempt is one pass from sink.Open to the end or the first error. It is
// the source's [connectors.Output].
type attempt struct {
	*Pipeline
	tuning connectors.Tuning
	copier connectors.Copier // the sink, if it is one

	// sinkCtx outlives a request to stop, and ends with the first failure as its cause.
	sinkCtx context.Context
	fail    context.CancelCauseFunc

	gate    sync.RWMutex // Flush holds it alone; Write and Prepare share it if the sink allows
	flushMu sync.Mutex   // keeps acknowledgements in the order of their flushes
	writes  atomic.Int64

	announceMu sync.Mutex
	inventory  *connectors.Inventory
	announced  atomic.Bool
}

func runAttempt(ctx context.Context, p *Pipeline) error {
	a := &attempt{Pipeline: p}
	a.copier, _ = p.Sink.(connectors.Copier)
	p.halts.restart()
	if tuned, ok := p.Sink.(connectors.Tuned); ok {
		a.tuning = tuned.Tuning()
	}
	a.sinkCtx, a.fail = context.WithCancelCause(context.WithoutCancel(ctx))
	defer a.fail(nil)
	defer context.AfterFunc(ctx, a.limitStop)()

	defer p.letters.forgetOriginals()
	if err := a.open(); err != nil {
		return cmp.Or(context.Cause(a.sinkCtx), err)
	}
	readErr := a.read(ctx)
	if readErr == nil || p.ledger.unflushed() {
		_ = a.flush() // its failure is the cause below
	}
	if err := cmp.Or(context.Cause(a.sinkCtx), readErr); err != nil {
		return err
	}
	switch {
	case a.copier == nil || a.inventory == nil:
		return nil
	case p.halts.some.Load():
		return errors.New("the copy is unfinished, because a bad record stopped a partition")
	}
	return a.copier.Finish(a.sinkCtx, a.inventory)
}

func (a *attempt) open() error {
	stored, err := a.Sink.Open(a.sinkCtx)
	if err != nil || a.copier != nil {
		return err
	}
	if stored == nil {
		if stored, err = a.loadCheckpoint(); stored == nil {
			return err
		}
	}
	a.ledger.resume(stored)
	return nil
}

// limitStop bounds how long the sink may go on after a request to stop.
func (a *attempt) limitStop() {
	if a.writes.Load() == 0 {
		a.fail(ErrStopped)
	} else if sleep(a.sinkCtx, stopGrace) {
		a.fail(errStopTimeout)
	}
}

// read runs the source, with flushes beside it. It returns nil only if the source ended.
func (a *attempt) read(ctx context.Context) error {
	readCtx, cancel := context.WithCancel(ctx)
	defer context.AfterFunc(a.sinkCtx, cancel)()
	var flusher sync.WaitGroup
	flusher.Go(func() { a.keepFlushing(readCtx) })
	err := a.Source.Read(readCtx, a)
	cancel()
	flusher.Wait()
	if ctx.Err() != nil {
		if err != nil && !errors.Is(err, context.Canceled) {
			a.Env.Log.Debug("the source failed while stopping", "error", err)
		}
		return ErrStopped
	}
	return err
}

func (a *attempt) keepFlushing(ctx context.Context) {
	pressure, unwatch := a.Env.Memory.Pressure()
	defer unwatch()
	due := time.NewTicker(cmp.Or(a.tuning.FlushEvery, defaultFlushEvery))
	defer due.Stop()
	var recheck <-chan time.Time
	var writesThen int64
	for ctx.Err() == nil {
		if recheck == nil && a.Env.Memory.Short() {
			recheck, writesThen = time.After(stallTime), a.writes.Load()
		}
		select {
		case <-ctx.Done():
		case <-pressure:
		case <-due.C:
			_ = a.flush() // a failure ends the attempt
		case <-recheck:
			recheck = nil
			if a.writes.Load() == writesThen && a.Env.Memory.Short() && a.ledger.unflushed() && a.idle() {
				_ = a.flush()
			}
		}
	}
}

// idle reports whether no call on the sink is under way.
func (a *attempt) idle() bool {
	if !a.gate.TryLock() {
		return false
	}
	defer a.gate.Unlock()
	return true
}

// flush makes everything written durable and tells the source. A failure ends the attempt.
func (a *attempt) flush() error {
	a.flushMu.Lock()
	defer a.flushMu.Unlock()
	moved, err := a.flushSink()
	if len(moved) == 0 {
		return err
	}
	err = a.saveCheckpoint()
	if acker, ok := a.Source.(connectors.Acker); ok && err == nil {
		err = acker.Ack(a.sinkCtx, moved)
	}
	return a.check(err)
}

func (a *attempt) flushSink() (connectors.Positions, error) {
	a.gate.Lock()
	defer a.gate.Unlock()
	if err := context.Cause(a.sinkCtx); err != nil {
		return nil, err
	}
	if err := a.checkSink(a.Sink.Flush(a.sinkCtx)); err != nil {
		return nil, err
	}
	a.letters.forgetOriginals()
	moved := a.ledger.flushed()
	a.monitor.flushed(moved, a.heldBack())
	return moved, nil
}

// check ends the attempt if err is set.
func (a *attempt) check(err error) error {
	if err != nil {
		a.fail(err)
	}
	return err
}
