package log

import (
	"context"
	"math"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
)

// Alone is the acknowledgement of a leader that waits for no other replica.
const Alone uint64 = math.MaxUint64

// office is the state of a log's leader. It lasts for one epoch and is never
// stored, so a leader that restarts needs a new epoch unless it is the only replica.
type office struct {
	leading bool
	epoch   int32
	// marks holds the log as of each change that readers cannot see yet, after
	// the last that they can. Only once that first one is in place is seen set.
	marks        []mark
	seen         bool
	acknowledged uint64 // the last change that every replica that counts holds
	short        bool   // too few replicas are in sync
	moved        chan struct{}
	changed      func()
}

// mark is a log as one change left it.
type mark struct {
	Watermarks
	seq   uint64
	bytes int64 // appended in this epoch
	claim claim
}

// Lead makes the log take clients' changes under an epoch. Nothing new is shown
// to readers until [Log.Acknowledge]. changed, unless nil, is called after each
// change, under the log's lock.
func (l *Log) Lead(epoch int32, changed func()) {
	// The only error is that the log was dropped.
	_ = l.update(func() error {
		l.stepDown()
		epochs := l.state.Epochs
		if last := epochs[len(epochs)-1]; last.Epoch != epoch {
			if last.Offset == l.state.End {
				epochs = epochs[:len(epochs)-1]
			}
			c := l.noChange(time.Time{})
			c.rebase = &rebase{Cut: c.end, Epochs: append(slices.Clone(epochs), EpochStart{epoch, c.end})}
			_ = l.write(c, nil, nil) // without data it only queues
		} else if l.seq == l.durable {
			l.seq, l.durable = l.seq+1, l.durable+1 // followers use 0 for none
		}
		l.office = office{leading: true, epoch: epoch, changed: changed, short: true}
		l.addMark(0)
		return nil
	})
}

// StepDown ends the log's leadership and fails those who wait for it.
func (l *Log) StepDown() {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.stepDown()
}

func (l *Log) stepDown() {
	l.wakeWaiters()
	l.office = office{epoch: l.epoch}
	l.notify()
}

func (l *Log) wakeWaiters() {
	if l.moved != nil {
		close(l.moved)
		l.moved = nil
	}
}

func (l *Log) addMark(bytes int64) {
	if n := len(l.marks); n > 0 {
		bytes += l.marks[n-1].bytes
	}
	l.marks = append(l.marks, mark{Watermarks{l.state.Start, l.state.stable(), l.state.End}, l.seq, bytes, l.state.Claim})
	if l.changed != nil {
		l.changed()
	}
}

// stored notes that the store has committed a change.
func (l *Log) stored(seq uint64) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.durable = seq
	l.reveal()
}

// Acknowledge tells the leader which change all the replicas that count now
// hold, and whether they are too few to commit anything. It returns the last
// change that readers can see, or else the first of the epoch, and the last of all.
func (l *Log) Acknowledge(seq uint64, short bool) (committed, last uint64) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if !l.leading {
		return Alone, Alone
	}
	if short && !l.short {
		l.wakeWaiters()
	}
	l.acknowledged, l.short = seq, short
	l.reveal()
	return l.marks[0].seq, l.seq
}

func (l *Log) reveal() {
	n, upTo := 0, min(l.durable, l.acknowledged)
	for !l.short && n < len(l.marks) && l.marks[n].seq <= upTo {
		n++
	}
	if n == 0 || n == 1 && l.seen {
		return
	}
	if l.seen = true; n == len(l.marks) {
		l.marks = append(l.marks[:0], l.marks[n-1]) // the usual case, which reuses the memory
	} else {
		l.marks = l.marks[n-1:]
	}
	l.show(l.marks[0].Watermarks)
	l.wakeWaiters()
}

func (l *Log) show(w Watermarks) {
	start := max(l.visible.Start, w.Start)
	l.visible = Watermarks{start, max(start, w.Stable), max(start, w.End)}
	l.notify()
}

func (l *Log) settled() bool { return l.leading && l.seen }

// Settled reports whether the log leads and shows all that earlier leaders
// did. Until then its high watermark may be lower than one that clients saw.
func (l *Log) Settled() bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.settled()
}

// Receipt stands for a leader's changes up to some point. The zero value stands for none.
type Receipt struct {
	log   *Log
	epoch int32
	seq   uint64
}

// Receipt returns one for all changes so far, if the log leads in the epoch.
func (l *Log) Receipt(epoch int32) Receipt {
	l.mu.Lock()
	defer l.mu.Unlock()
	return Receipt{l, epoch, l.seq}
}

// Outcome returns nil and no channel once the changes are committed on all
// replicas that count. While that is open, the channel is closed when it is
// worth asking again, and the error says if too few replicas are in sync.
func (r Receipt) Outcome() (<-chan struct{}, error) {
	l := r.log
	if l == nil {
		return nil, nil
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	switch {
	case !l.leading || l.epoch != r.epoch:
		return nil, kerr.NotLeaderForPartition
	case l.seen && l.marks[0].seq >= r.seq:
		return nil, nil
	case l.moved == nil:
		l.moved = make(chan struct{})
	}
	if l.short {
		return l.moved, kerr.NotEnoughReplicasAfterAppend
	}
	return l.moved, nil
}

// Wait waits for the [Receipt.Outcome], which needs somebody to commit the
// store. After an error the changes may yet take effect.
func (r Receipt) Wait(ctx context.Context, deadline time.Time) error {
	var timeout <-chan time.Time
	for {
		moved, err := r.Outcome()
		if moved == nil || err != nil {
			return err
		}
		if timeout == nil {
			timeout = time.After(time.Until(deadline))
		}
		select {
		case <-moved:
		case <-timeout:
			return kerr.RequestTimedOut
		case <-ctx.Done():
			return kerr.NotLeaderForPartition
		}
	}
}
