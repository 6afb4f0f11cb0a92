// Package workers shares a pipeline's shards between daemons through a Kafka group.
//
// The group only hands out work: what keeps two runs of a shard from harming
// each other is the sink's fencing. Still, a shard passes between live workers
// only after the first has stopped it, and the other shards run on meanwhile.
package workers

import (
	"context"
	"errors"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"
)

const (
	heartbeatEvery = 500 * time.Millisecond
	// sureFor is how long after a heartbeat was sent its shards cannot have been given away.
	sureFor = sessionTimeout / 2
	// aloneFor is how long shards run on while the group cannot be reached.
	aloneFor = 30 * time.Second
)

// A Worker is one daemon's part in one pipeline's group.
type Worker struct {
	Client kmsg.Requestor
	Group  string
	Shards int
	// Fingerprint must be the same for all workers of the group.
	Fingerprint string
	// Work runs a shard until ctx is done. A shard whose Work returns early stays this worker's.
	Work func(ctx context.Context, shard int)
	// Report says how the worker's shards stand. It is called as each round begins.
	Report func() Report
	// OnChange is called from Run after each round, and after each failure to take part.
	OnChange func(State)

	mu        sync.Mutex
	confirmed time.Time
	requested time.Time
	asked     time.Time

	session session
	running map[int]*job
	state   State
}

// State is what a worker knows of its group.
type State struct {
	Workers int
	Shards  []int
	// Requested is when any worker was last asked for a run.
	Requested time.Time
	// Whole is what all the workers reported in the last round.
	Whole Report
	Err   error
}

type job struct {
	stop    context.CancelFunc
	stopped bool
	done    chan struct{}
}

// Request tells every worker, through [State], that a run was asked for.
func (w *Worker) Request(at time.Time) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if at.After(w.requested) {
		w.requested = at
	}
}

// Ask has the group go through a round, in which the workers hear each other's reports. No shard pauses for it.
func (w *Worker) Ask() {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.asked = time.Now()
}

// Confirm waits until the worker is sure that it still has its shards, and
// reports false if a shard's ctx ends first. Call it before fencing anybody: a
// worker that was frozen must not shut out its successor.
func (w *Worker) Confirm(ctx context.Context) bool {
	for ctx.Err() == nil {
		if w.silence() < sureFor {
			return true
		}
		pause(ctx, heartbeatEvery/10)
	}
	return false
}

func (w *Worker) silence() time.Duration {
	w.mu.Lock()
	defer w.mu.Unlock()
	return time.Since(w.confirmed)
}

func (w *Worker) confirm(at time.Time) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.confirmed = at
}

// Run takes part in the group until ctx is done and its shards have stopped.
func (w *Worker) Run(ctx context.Context) {
	w.session = session{client: w.Client, group: w.Group, protocol: w.Fingerprint}
	w.running = map[int]*job{}
	for ctx.Err() == nil {
		err := w.round(ctx)
		switch {
		case err == nil || ctx.Err() != nil || errors.Is(err, kerr.RebalanceInProgress):
		case errors.Is(err, kerr.UnknownMemberID), errors.Is(err, kerr.IllegalGeneration):
			w.resign(ctx)
		default:
			if w.silence() > aloneFor {
				w.resign(ctx)
			}
			w.state.Err = w.session.explain(err)
			w.OnChange(w.state)
			pause(ctx, 2*heartbeatEvery)
		}
	}
	w.resign(ctx)
}

// round joins the group, and stays until there is a reason to join again.
func (w *Worker) round(ctx context.Context) error {
	w.reap()
	sent := time.Now()
	requested, asked := w.wishes()
	given, err := w.session.join(ctx, w.Shards, offer{version, slices.Sorted(maps.Keys(w.running)), requested, asked, w.Report()})
	if err != nil {
		return err
	}
	w.Request(given.Requested)
	w.state = State{Workers: given.Workers, Shards: given.Shards, Requested: given.Requested, Whole: given.Whole}
	w.OnChange(w.state)
	w.follow(ctx, given.Shards)
	for w.confirm(sent); pause(ctx, heartbeatEvery); w.confirm(sent) {
		if requested, again := w.wishes(); w.reap() || requested.After(given.Requested) || again.After(asked) {
			return nil
		}
		sent = time.Now()
		if err := w.session.heartbeat(ctx); err != nil {
			return err
		}
	}
	return nil
}

func (w *Worker) wishes() (requested, asked time.Time) {
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.requested, w.asked
}

// follow stops the shards that are not listed and starts those that are new. One
// that is given back while it is stopping starts in the round after it has.
func (w *Worker) follow(ctx context.Context, shards []int) {
	for shard, j := range w.running {
		if !slices.Contains(shards, shard) {
			j.stop()
			j.stopped = true
		}
	}
	for _, shard := range shards {
		if w.running[shard] == nil {
			ctx, stop := context.WithCancel(ctx)
			j := &job{stop: stop, done: make(chan struct{})}
			w.running[shard] = j
			go func() {
				defer close(j.done)
				w.Work(ctx, shard)
			}()
		}
	}
}

// reap forgets the shards that have finished stopping, and reports whether there were any.
func (w *Worker) reap() bool {
	before := len(w.running)
	maps.DeleteFunc(w.running, func(_ int, j *job) bool {
		select {
		case <-j.done:
			return j.stopped
		default:
			return false
		}
	})
	return len(w.running) < before
}

// resign stops every shard, and then leaves the group.
func (w *Worker) resign(ctx context.Context) {
	w.confirm(time.Time{})
	w.follow(ctx, nil)
	for _, j := range w.running {
		<-j.done
	}
	clear(w.running)
	w.session.leave(context.WithoutCancel(ctx))
	w.state.Workers, w.state.Shards, w.state.Whole = 0, nil, Report{}
	w.OnChange(w.state)
}

func pause(ctx context.Context, d time.Duration) bool {
	select {
	case <-time.After(d):
	case <-ctx.Done():
	}
	return ctx.Err() == nil
}
