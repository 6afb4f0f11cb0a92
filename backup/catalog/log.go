package catalog

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"math/bits"
	mathrand "math/rand/v2"
	"time"

	"lifeboat/internal/store"
)

// A Log is the catalog in a store, and the state that its entries add up to.
// It is not safe for concurrent use.
type Log struct {
	// History holds only its Head unless the log came from [LoadHistory].
	History
	store      store.Store
	full       bool
	nonce      string // of the last entry
	checkpoint int64  // the checkpoint that the history was loaded from
	// since is what has been applied from the last summary that was seen. A log
	// with history passes over summaries, and so only makes its own too early.
	since struct{ entries, size int }
}

// depth returns how much of a file the log needs in order to apply it.
func (l *Log) depth() depth {
	if l.full {
		return withHistory
	}
	return withHead
}

func (l *Log) apply(e *Entry) {
	l.nonce = e.Nonce
	if e.Summary != nil || e.Reset != nil {
		l.since.entries, l.since.size = 0, 0
	}
	l.since.entries, l.since.size = l.since.entries+1, l.since.size+e.size()
	if e.Reset != nil {
		l.History = History{Head: e.Reset.Head}
		if l.full {
			l.History = *e.Reset
		}
	}
	if l.full {
		l.History.apply(e)
	} else {
		l.Head.apply(e)
	}
}

// size is a rough measure of text, in units of a tip or an advance.
func (c *Contents) size() int { return 4*len(c.Topics) + (len(c.Parts)+len(c.Commits)+len(c.ACLs))/8 }

func (e *Entry) size() int {
	size := len(e.Advances)
	if e.Snapshot != nil {
		size += e.Snapshot.size()
	}
	if e.Share != nil {
		size += e.Share.size()
	}
	return size
}

const maxSummaryGap = 64

// summaryDue keeps the cost of summaries, spread over the commits, small beside
// that of a commit, and what [Load] holds within a few times the head.
func (l *Log) summaryDue() bool {
	size := len(l.Tips)
	for _, s := range l.Latest {
		size += s.size()
	}
	return l.since.entries >= min(max(size/32, 6), maxSummaryGap) || l.since.size > 2*size+1000
}

// Commit appends the entry that build makes from the log's state. If another
// writer gets there first, it takes in their entries and calls build again. A
// nil entry commits nothing.
func (l *Log) Commit(ctx context.Context, build func() (*Entry, error)) error {
	for lost := 0; ; lost++ {
		e, err := build()
		if e == nil || err != nil {
			return err
		}
		e.Version, e.Seq, e.Time, e.Nonce = Version, l.Seq+1, time.Now().UTC(), rand.Text()
		if e.Base = l.Base; e.Reset != nil {
			e.Base = e.Seq
		} else if l.summaryDue() {
			e.Summary = &l.Head
		}
		data, err := encode(e)
		if err != nil {
			return err
		}
		if err := l.store.Create(ctx, Key(Folder, e.Seq), data); err == nil {
			l.apply(e)
			return nil
		} else if !errors.Is(err, store.ErrExists) {
			return err
		}
		winner, err := l.read(ctx, Folder, e.Seq, l.depth())
		if err != nil {
			return err
		}
		if l.apply(winner); winner.Nonce == e.Nonce {
			return nil
		}
		select { // so that two writers do not keep in step
		case <-time.After(mathrand.N(time.Millisecond << min(lost, 8))):
		case <-ctx.Done():
			return context.Cause(ctx)
		}
		if err := l.Refresh(ctx); err != nil {
			return err
		}
	}
}

// Refresh takes in the entries that others have added.
func (l *Log) Refresh(ctx context.Context) error {
	last, err := l.last(ctx)
	if err != nil {
		return err
	}
	return l.replay(ctx, last)
}

const checkpointEvery = 256

// CheckpointDue reports whether the writer of an entry should also write a
// checkpoint. They thin out as history grows, so that all of them together
// stay within a constant factor of the newest.
func CheckpointDue(seq int64) bool {
	spacing := int64(checkpointEvery) << max(0, bits.Len64(uint64(seq/checkpointEvery))-5)
	return seq%spacing == 0
}

// Checkpoint stores the history of a log from [LoadHistory], if that saves readers enough.
func (l *Log) Checkpoint(ctx context.Context) error {
	if !l.full || l.Seq-max(l.checkpoint, l.Base) < checkpointEvery/2 {
		return nil
	}
	data, err := encode(&Entry{Version: Version, Seq: l.Seq, Time: time.Now().UTC(), Nonce: l.nonce, Base: l.Base, Reset: &l.History})
	if err != nil {
		return err
	}
	if err := l.store.Create(ctx, Key(CheckpointFolder, l.Seq), data); err != nil && !errors.Is(err, store.ErrExists) {
		return err
	}
	l.checkpoint = l.Seq
	return nil
}

// Restart commits a history that replaces all before it, as the entry after seq.
func Restart(ctx context.Context, s store.Store, seq int64, history *History) error {
	l := &Log{store: s}
	l.Seq, history.Base = seq, seq+1
	return l.Commit(ctx, func() (*Entry, error) {
		if l.Seq != seq {
			return nil, fmt.Errorf("%w; stop it and try again", ErrConflict)
		}
		return &Entry{Reset: history}, nil
	})
}

// Pretend applies an entry without storing it. The log must not commit afterwards.
func (l *Log) Pretend(e *Entry) { l.apply(e) }
