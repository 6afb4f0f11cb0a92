package log

import (
	"slices"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"

	"lifeboat/broker/refusal"
	"lifeboat/internal/batch"
)

// Policy is the part of a topic's settings that a log obeys.
type Policy struct {
	SegmentBytes int64
	SegmentAge   time.Duration

	Delete         bool
	RetentionBytes int64         // negative for no limit
	Retention      time.Duration // negative for no limit

	Compact        bool
	DirtyRatio     float64
	MinLag, MaxLag time.Duration
	KeepTombstones time.Duration
}

// Watermarks bound what readers may see.
type Watermarks struct {
	Start  int64 // the log start offset
	Stable int64 // the last stable offset: below it no transaction is open
	End    int64 // the high watermark
}

// Log is one partition. It is safe for concurrent use.
type Log struct {
	store *Store

	mu       sync.Mutex
	state    state // as of the last change, committed or not
	segments []*segment
	visible  Watermarks // as of the last committed change
	watchers []chan<- struct{}
	dropped  bool
}

// state is what a checkpoint keeps of a log, besides its segments. Slice
// elements are never changed in place, so a copy may share them.
type state struct {
	Name          Name
	Start, End    int64
	NextSegmentID int64
	Epochs        []epochStart
	Claim         claim
	Producers     map[int64]producer
	Open          map[int64]int64 // the first offset of each producer's open transaction
	Aborted       []Aborted       // by Last
	Cleanings     []cleaning
}

type epochStart struct {
	Epoch  int32
	Offset int64
}

// Name returns what the log was opened as.
func (l *Log) Name() Name { return l.state.Name }

// Watermarks returns the committed bounds.
func (l *Log) Watermarks() Watermarks {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.visible
}

// Size returns the bytes in its segments.
func (l *Log) Size() int64 {
	l.mu.Lock()
	defer l.mu.Unlock()
	return totalSize(l.segments)
}

func totalSize(segments []*segment) (size int64) {
	for _, seg := range segments {
		size += seg.Size
	}
	return size
}

// Watch has wake signalled, without blocking, whenever the watermarks move.
func (l *Log) Watch(wake chan<- struct{}) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.watchers = append(l.watchers, wake)
}

// Unwatch undoes [Log.Watch].
func (l *Log) Unwatch(wake chan<- struct{}) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.watchers = slices.DeleteFunc(l.watchers, func(c chan<- struct{}) bool { return c == wake })
}

func (l *Log) notify() {
	for _, wake := range l.watchers {
		select {
		case wake <- struct{}{}:
		default:
		}
	}
}

func (l *Log) publish(w Watermarks) {
	l.mu.Lock()
	defer l.mu.Unlock()
	start := max(l.visible.Start, w.Start)
	l.visible = Watermarks{start, max(start, w.Stable), w.End}
	l.notify()
}

// update runs step with the locks that a change needs.
func (l *Log) update(step func() error) error {
	l.store.world.RLock()
	defer l.store.world.RUnlock()
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.dropped {
		return kerr.UnknownTopicOrPartition
	}
	return step()
}

// accept is update for a client's change, which failing storage refuses.
func (l *Log) accept(step func() error) error {
	if err := l.store.admit(); err != nil {
		return err
	}
	return l.update(step)
}

// noChange returns a change that leaves all as it is, for the caller to adjust.
func (l *Log) noChange(now time.Time) change {
	return change{name: l.state.Name, time: now.UnixMilli(), start: l.state.Start, end: l.state.End}
}

func (l *Log) tail() *segment {
	if len(l.segments) == 0 {
		return nil
	}
	return l.segments[len(l.segments)-1]
}

// write makes a change, appending data if there is any. On error nothing has changed.
func (l *Log) write(c change, data []byte, policy *Policy) error {
	var seg *segment
	if len(data) > 0 {
		seg = l.segmentFor(data, c.time, policy)
		if err := seg.writeAt(data, seg.Size); err != nil {
			if seg != l.tail() {
				l.store.discard([]*segment{seg})
			}
			return err
		}
		c.segmentID, c.segmentBase, c.pos, c.size = seg.ID, seg.Base, seg.Size, int64(len(data))
	}
	l.apply(c, seg, data)
	l.store.journal.enqueue(queued{c, l, seg, l.state.stable()})
	return nil
}

// segmentFor returns the last segment, or a new one if that is full or old.
func (l *Log) segmentFor(data []byte, now int64, policy *Policy) *segment {
	first, age := batch.Batch(data), policy.SegmentAge.Milliseconds()
	if seg := l.tail(); seg != nil && !seg.Sealed && seg.Size+int64(len(data)) <= policy.SegmentBytes &&
		now-seg.Created <= age && (seg.FirstTime < 0 || first.MaxTimestamp()-seg.FirstTime <= age) {
		return seg
	}
	l.state.NextSegmentID++
	return l.newSegment(Extent{ID: l.state.NextSegmentID - 1, Base: first.BaseOffset(), Next: first.BaseOffset(), Created: now})
}

// apply is the one way in which a change takes effect, live or in recovery.
func (l *Log) apply(c change, seg *segment, data []byte) {
	if seg != nil && seg != l.tail() {
		l.segments = append(l.segments, seg)
		l.state.NextSegmentID = max(l.state.NextSegmentID, seg.ID+1)
	}
	for b := range batch.All(data) {
		seg.add(b, c.time)
		l.state.observe(b, c.time)
	}
	l.state.Start, l.state.End = c.start, c.end
	if c.claim != nil {
		l.state.Claim = *c.claim
	}
}

// Appended says where a batch lies.
type Appended struct {
	Offset   int64
	MaxTime  int64
	LogStart int64
}

// Append gives a verified batch the next offsets, in place, and adds it. A
// producer's repeated batch is answered with the place of the first. With
// fromZero, a producer that the log does not know must start at sequence 0.
func (l *Log) Append(b batch.Batch, policy *Policy, fromZero bool, now time.Time) (Appended, error) {
	var at Appended
	err := l.accept(func() error {
		if l.state.Claim.held() {
			if b.Has(batch.Control) {
				return nil // the transaction cannot have written here
			}
			return refusal.New(kerr.PolicyViolation,
				"pipeline %q is writing this partition; producers are admitted once its restore ends or its mirror fails over", l.state.Claim.Owner)
		}
		earlier, repeated, err := l.state.checkSequence(b, fromZero)
		if err != nil || repeated {
			at = Appended{earlier.Offset, earlier.MaxTime, l.state.Start}
			return err
		}
		at = Appended{l.state.End, b.MaxTimestamp(), l.state.Start}
		b.SetBaseOffset(at.Offset)
		b.SetLeaderEpoch(l.store.epoch)
		c := l.noChange(now)
		c.end = b.LastOffset() + 1
		return l.write(c, b, policy)
	})
	return at, err
}

// DeleteBefore moves the log start up to offset, or to the end if that is -1,
// and returns the log start.
func (l *Log) DeleteBefore(offset int64, now time.Time) (start int64, err error) {
	err = l.accept(func() error {
		if offset == -1 {
			offset = l.visible.End
		}
		if offset < 0 || offset > l.visible.End {
			return kerr.OffsetOutOfRange
		}
		c := l.noChange(now)
		c.start = max(c.start, offset)
		start = c.start
		return l.write(c, nil, nil)
	})
	return start, err
}

// EpochEnd returns the latest leader epoch up to the given one and the offset
// at which it ended, or -1 for both if the epoch is yet to come.
func (l *Log) EpochEnd(epoch int32) (int32, int64) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if epoch < 0 || epoch > l.store.epoch {
		return -1, -1
	}
	found := epoch
	for _, e := range l.state.Epochs {
		if e.Epoch > epoch {
			return found, e.Offset
		}
		found = e.Epoch
	}
	return found, l.visible.End
}

// EpochAt returns the leader epoch in which an offset was, or will be, written.
func (l *Log) EpochAt(offset int64) int32 {
	l.mu.Lock()
	defer l.mu.Unlock()
	found := l.store.epoch
	for _, e := range l.state.Epochs {
		if e.Offset <= offset {
			found = e.Epoch
		}
	}
	return found
}
