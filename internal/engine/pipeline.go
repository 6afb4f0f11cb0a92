// Package engine runs pipelines, in the call order that package connectors lays down.
//
// A position is acknowledged, and its records counted, only after a Flush that
// followed its Write. Once any call on the sink has failed, nothing more is
// written or flushed until the sink has been opened again. A request to stop
// never interrupts a sink in the middle of a write, short of a time limit.
package engine

import (
	"context"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"time"

	"lifeboat/connectors"
	"lifeboat/internal/statefile"
)

// ErrStopped is the result of a run that was asked to stop before its source had ended.
var ErrStopped = errors.New("stopped before the end; what was saved is kept, and the next run goes on from there")

// A Pipeline is one run of a source into a sink.
type Pipeline struct {
	Env    *connectors.Env
	Source connectors.Source
	Sink   connectors.Sink

	Processors []connectors.Processor
	// Checkpoint is the file for the positions of a sink that stores none. If
	// it is empty, they last only as long as the run.
	Checkpoint string
	// GiveUpAfter bounds retries without progress when Env.Once is set.
	GiveUpAfter time.Duration

	ledger     ledger
	halts      halts
	letters    *deadLetters
	checkpoint *statefile.File
	monitor    *monitor
	confirm    func(context.Context) bool // for a shard: whether it is still this worker's
}

// Counts returns how far the run has come. It may be called at any time.
func (p *Pipeline) Counts() Counts {
	c := p.ledger.counts()
	if p.letters != nil {
		c.DeadLetters = p.letters.count.Load()
	}
	return c
}

// Run moves records until the source ends, and closes the connectors. When ctx
// is done it saves what is in hand and returns [ErrStopped].
func (p *Pipeline) Run(ctx context.Context) error {
	err := p.retry(ctx)
	if closeErr := p.Close(); closeErr != nil {
		p.Env.Log.Warn("could not close cleanly", "error", closeErr)
	}
	return err
}

// Close releases the connectors of a pipeline that is not going to run.
func (p *Pipeline) Close() error {
	parts := []any{p.Source, p.Sink}
	for _, processor := range p.Processors {
		parts = append(parts, processor)
	}
	var errs []error
	for _, part := range parts {
		if closer, ok := part.(io.Closer); ok {
			errs = append(errs, closer.Close())
		}
	}
	return errors.Join(append(errs, p.letters.close(), p.checkpoint.Close())...)
}

func (p *Pipeline) retry(ctx context.Context) error {
	pause := backoff{first: 50 * time.Millisecond, longest: 15 * time.Second}
	var failingSince time.Time
	for {
		if p.confirm != nil && !p.confirm(ctx) {
			return ErrStopped
		}
		p.monitor.attempting()
		began := time.Now()
		err := runAttempt(ctx, p)
		advanced := p.ledger.rewind()
		if errors.Is(err, errRefused) {
			if ctx.Err() != nil {
				return ErrStopped
			}
			continue
		}
		if !connectors.IsRetriable(err) {
			return err
		}
		// An idle daemon has no progress to show, but an attempt that lasted was healthy.
		if advanced || failingSince.IsZero() || !p.Env.Once && time.Since(began) > time.Minute {
			failingSince, pause.last = time.Now(), 0
		}
		wait := pause.next()
		if p.Env.Once {
			left := p.GiveUpAfter - time.Since(failingSince)
			if left <= 0 {
				return fmt.Errorf("gave up after %s without progress: %w", p.GiveUpAfter, err)
			}
			wait = min(wait, left)
		}
		if ctx.Err() != nil {
			p.Env.Log.Warn("stopped without a last flush; the next run reads those records again", "error", err)
			return ErrStopped
		}
		p.monitor.retrying(err)
		p.Env.Log.Warn("trying again", "in", wait.Round(time.Millisecond), "error", err)
		if !sleep(ctx, wait) {
			return ErrStopped
		}
	}
}

// A backoff yields pauses that double, each cut by a random part so that
// pipelines which failed together do not return together.
type backoff struct{ first, longest, last time.Duration }

func (b *backoff) next() time.Duration {
	b.last = min(max(2*b.last, b.first), b.longest)
	return b.last/2 + rand.N(b.last/2)
}

// sleep reports whether d passed before ctx was done.
func sleep(ctx context.Context, d time.Duration) bool {
	select {
	case <-time.After(d):
		return ctx.Err() == nil
	case <-ctx.Done():
		return false
	}
}
