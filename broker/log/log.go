package log

import (
	"slices"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"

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
	// KeepDeletions holds on to tombstones and markers, for a replica that has yet to see them.
	KeepDeletions bool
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
	visible  Watermarks
	watchers []chan<- struct{}
	dropped  bool
	damaged  bool
	deepCuts int // counts the truncations below the high watermark

	seq, durable uint64 // count this run's changes: all, and those that the store has committed
	office
}

// state is what a checkpoint keeps of a log, besides its segments. Slice
// elements are never changed in place, so a copy may share them.
type state struct {
	Name          Name
	Start, End    int64
	NextSegmentID int64
	Epochs        []EpochStart
	Claim         claim
	Producers     map[int64]producer
	Open          map[int64]int64 // the first offset of each producer's open transaction
	Aborted       []Aborted       // by Last
	Cleanings     []cleaning
}

// EpochStart is the offset from which a leader epoch ran.
type EpochStart struct {
	Epoch  int32
	Offset int64
}

// Name returns what the log was opened as.
func (l *Log) Name() Name { return l.state.Name }

// Damaged reports whether a read has met damage.
func (l *Log) Damaged() bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.damaged
}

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
	seg, err := l.place(&c, data, policy)
	if err == nil {
		l.record(c, seg, data)
	}
	return err
}

// place writes data past the end of the log's last segment, or into a new one, and notes where.
func (l *Log) place(c *change, data []byte, policy *Policy) (*segment, error) {
	if len(data) == 0 {
		return nil, nil
	}
	seg := l.segmentFor(data, c.time, policy)
	if err := seg.append(data); err != nil {
		if seg != l.tail() {
			l.store.discard([]*segment{seg})
		}
		return nil, err
	}
	c.segmentID, c.segmentBase, c.pos, c.size = seg.ID, seg.Base, seg.Size, int64(len(data))
	return seg, nil
}

func (l *Log) record(c change, seg *segment, data []byte) {
	l.apply(c, seg, data)
	l.seq++
	l.store.journal.enqueue(queued{c, l, seg, l.seq})
	if l.leading {
		l.addMark(c.size)
	}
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
	if last := l.tail(); seg != nil && seg != last {
		if last != nil {
			last.overlong = true
		}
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
	if c.rebase != nil {
		l.state.adopt(c.rebase)
	}
}

// EpochEnd returns the latest leader epoch up to the given one and the offset
// at which it ended, or -1 for both if the epoch is yet to come.
func (l *Log) EpochEnd(epoch int32) (int32, int64) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if epoch < 0 || epoch > l.epoch {
		return -1, -1
	}
	found := epoch
	for _, e := range l.state.Epochs {
		if e.Epoch > epoch {
			return found, e.Offset
		}
		found = e.Epoch
	}
	return found, l.state.End
}

// EpochAt returns the leader epoch in which an offset was, or will be, written.
func (l *Log) EpochAt(offset int64) int32 {
	l.mu.Lock()
	defer l.mu.Unlock()
	found := l.epoch
	for _, e := range l.state.Epochs {
		if e.Offset <= offset {
			found = e.Epoch
		}
	}
	return found
}
