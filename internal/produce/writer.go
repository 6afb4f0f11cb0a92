// Package produce sends ready-made record batches to a cluster as fast as it
// takes them: many partitions a request, over several connections a broker.
//
// Invariants:
//   - A [Lane]'s batches reach its partition in the order written.
//   - A batch whose fate is unknown is never sent again. The first failure ends
//     the [Writer]; its owner closes it, opens another, and resumes from what
//     the cluster says is durable.
//   - A transaction commits only once every batch in it is acknowledged, since
//     Kafka would commit it regardless.
package produce

import (
	"context"
	"errors"
	"fmt"
	"runtime"
	"sync"
	"time"

	"lifeboat/internal/kafkaclient"
)

// A Mode is a way to write.
type Mode int

const (
	// Idempotent keeps one batch in flight per partition, because Kafka forgets
	// producers whose timestamps are old and would then accept any order.
	Idempotent Mode = iota
	// Transactional pipelines batches, which become visible at [Writer.Commit].
	Transactional
	// Original appends at the batches' own offsets, on the bundled broker.
	Original
)

// Options configure a [Writer].
type Options struct {
	Mode Mode
	// TransactionalID names the writer in Transactional mode. Opening it fences
	// every earlier writer of that name and aborts its transaction.
	TransactionalID string
	// EndPatience, unless zero, bounds how long Open waits for the id's last
	// transaction to end. It then fails with kerr.ConcurrentTransactions.
	EndPatience time.Duration
	// MaxQueued is the unacknowledged bytes at which Write blocks. A lane with
	// nothing queued is let in up to twice that.
	MaxQueued int
	// BytesPerSecond caps the rate of sending, unless it is zero.
	BytesPerSecond int64
	// KeepTimestamps makes it a failure when the broker stamps a batch anew.
	KeepTimestamps bool
	// BeforeSend, if set, is called right before each Produce request. Its error ends the writer.
	BeforeSend func(context.Context) error
}

// A LaneError is a failure that concerns one partition, or its leader.
type LaneError struct {
	Topic     string
	Partition int32
	Err       error
}

func (e *LaneError) Error() string {
	return fmt.Sprintf("writing %s/%d: %v", e.Topic, e.Partition, e.Err)
}

func (e *LaneError) Unwrap() error { return e.Err }

var errClosed = errors.New("the writer is closed")

// A Writer owns the connections and the producer id behind its lanes. It is
// safe for concurrent use, except that no Write may overlap Commit.
type Writer struct {
	client   *kafkaclient.Client
	options  Options
	producer *producer // nil in Original mode
	stop     context.CancelFunc
	start    func(*link)
	running  sync.WaitGroup

	mu       sync.Mutex
	progress sync.Cond // an acknowledgement or a failure
	brokers  map[string]*brokerLinks
	lanes    []*Lane
	queued   int // bytes
	busy     int // lanes with unacknowledged pieces
	paced    time.Time
	open     bool // a transaction has begun
	err      error
	failures []*LaneError
}

type brokerLinks struct {
	links []*link
	lanes int
}

// Open returns a writer, which outlives ctx.
func Open(ctx context.Context, client *kafkaclient.Client, options Options) (*Writer, error) {
	w := &Writer{client: client, options: options, brokers: map[string]*brokerLinks{}}
	w.progress.L = &w.mu
	if options.BytesPerSecond > 0 {
		w.options.MaxQueued = min(options.MaxQueued, int(options.BytesPerSecond))
	}
	if options.Mode != Original {
		var err error
		if w.producer, err = newProducer(ctx, client, options); err != nil {
			return nil, err
		}
	}
	life, stop := context.WithCancel(context.WithoutCancel(ctx))
	w.stop = stop
	w.start = func(l *link) {
		w.running.Go(func() { l.send(life) })
		w.running.Go(func() { l.receive(life) })
	}
	return w, nil
}

// Lane returns a new lane to a partition. Each partition may have only one.
func (w *Writer) Lane(to Destination) *Lane {
	w.mu.Lock()
	defer w.mu.Unlock()
	broker := w.brokers[to.Leader]
	if broker == nil {
		broker = new(brokerLinks)
		w.brokers[to.Leader] = broker
	}
	// A broker works on one request per connection at a time, but every further
	// connection leaves fewer partitions to share a request.
	if len(broker.links) < min(max(runtime.GOMAXPROCS(0), 2), 4) {
		l := newLink(w, to.Leader)
		broker.links = append(broker.links, l)
		if w.err == nil {
			w.start(l)
		}
	}
	lane := &Lane{to: to, link: broker.links[broker.lanes%len(broker.links)], end: to.End}
	broker.lanes++
	w.lanes = append(w.lanes, lane)
	return lane
}

// Drain returns once every batch written is acknowledged.
func (w *Writer) Drain(ctx context.Context) error {
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.await(ctx, func() bool { return w.busy == 0 })
}

// Commit drains the writer and, in Transactional mode, commits what was written
// since the last call. After an error the outcome may be either.
func (w *Writer) Commit(ctx context.Context) error {
	if err := w.Drain(ctx); err != nil || !w.inTransaction() {
		return err
	}
	newEpoch, err := w.producer.commit(ctx)
	w.mu.Lock()
	defer w.mu.Unlock()
	if err != nil {
		w.fail(err)
		return err
	}
	w.open = false
	for _, lane := range w.lanes {
		if lane.joined {
			lane.joined, lane.end = false, lane.end+1 // the marker takes an offset
		}
		if newEpoch {
			lane.sequence = 0
		}
	}
	return nil
}

func (w *Writer) inTransaction() bool {
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.open
}

// Failures returns the partitions that ended the writer, if any did.
func (w *Writer) Failures() []*LaneError {
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.failures
}

// Close drops what is unacknowledged and tries briefly to abort an open
// transaction, which would otherwise hold readers back until it times out.
func (w *Writer) Close() {
	w.mu.Lock()
	w.fail(errClosed)
	w.mu.Unlock()
	w.running.Wait()
	if w.producer != nil {
		w.producer.close(w.inTransaction())
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	w.open = false
	for _, lane := range w.lanes {
		lane.pop(len(lane.pieces))
	}
}

// await waits, with w.mu held, for a condition or the writer's end.
func (w *Writer) await(ctx context.Context, ready func() bool) error {
	if w.err != nil || ready() {
		return w.err
	}
	defer context.AfterFunc(ctx, func() {
		w.mu.Lock()
		defer w.mu.Unlock()
		w.progress.Broadcast()
	})()
	for w.err == nil && !ready() {
		if ctx.Err() != nil {
			return context.Cause(ctx)
		}
		w.progress.Wait()
	}
	return w.err
}

// fail ends the writer. The caller holds w.mu.
func (w *Writer) fail(err error, failures ...*LaneError) {
	if w.err != nil {
		return
	}
	w.err, w.failures = err, failures
	w.stop()
	w.progress.Broadcast()
	for _, broker := range w.brokers {
		for _, l := range broker.links {
			l.work.Signal()
		}
	}
}

// pace waits until size more bytes fit under the bandwidth cap.
func (w *Writer) pace(ctx context.Context, size int) error {
	if w.options.BytesPerSecond == 0 {
		return nil
	}
	const burst = 100 * time.Millisecond
	w.mu.Lock()
	if earliest := time.Now().Add(-burst); w.paced.Before(earliest) {
		w.paced = earliest
	}
	w.paced = w.paced.Add(time.Duration(int64(size) * int64(time.Second) / w.options.BytesPerSecond))
	wait := time.Until(w.paced)
	w.mu.Unlock()
	return Sleep(ctx, wait)
}

// Sleep waits for d, or returns the cause of ctx's end.
func Sleep(ctx context.Context, d time.Duration) error {
	select {
	case <-time.After(d):
		return nil
	case <-ctx.Done():
		return context.Cause(ctx)
	}
}

// Poll calls try at growing intervals until it is done or patience has run
// out, and returns its last error.
func Poll(ctx context.Context, patience time.Duration, try func() (done bool, err error)) error {
	deadline := time.Now().Add(patience)
	for pause := time.Millisecond; ; pause = min(pause*3/2, 100*time.Millisecond) {
		if done, err := try(); done || !time.Now().Before(deadline) {
			return err
		}
		if err := Sleep(ctx, pause); err != nil {
			return err
		}
	}
}
