// Package log stores partitions: segment files in Kafka's batch format, one
// journal that all partitions share, and a checkpoint of their state.
//
// An append goes to its segment file at once and to the journal as a change.
// [Store.Wait] commits all waiting changes with one sync: small appends are
// copied into the journal, large ones are synced where they lie.
//
// Invariants:
//   - Changes to all partitions have one order, and a crash keeps a prefix of
//     it. With Options.Sync that prefix holds every change that was waited for.
//   - Readers see a change only once it is committed here and acknowledged by
//     the replicas that the log's leader waits for.
//   - A file is deleted only after a checkpoint that no longer names it.
//   - Damage is reported, never repaired: only a crash's torn tail is dropped.
//
// Locks are taken in this order: Store.world, Log.mu, then any other.
package log

import (
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"lifeboat/broker/disk"
)

// ErrDamaged is wrapped by every error about stored bytes that are not as they were written.
var ErrDamaged = errors.New("damaged")

func damaged(file, format string, args ...any) error {
	return fmt.Errorf("%s is %w: %s", file, ErrDamaged, fmt.Sprintf(format, args...))
}

// Options configure a [Store].
type Options struct {
	// Sync makes a commit wait for the disk. Without it, a commit survives the
	// death of the process but not a loss of power.
	Sync   bool
	Logger *slog.Logger
}

// Name identifies a log. All partitions of a topic share a folder.
type Name struct {
	Folder    string
	Partition int32
}

// Store is the logs of one data folder. It is safe for concurrent use.
type Store struct {
	fs      disk.FS
	options Options
	history History
	journal journal

	// world is held shared to change a log, and alone to copy all for a checkpoint.
	world sync.RWMutex

	mu      sync.Mutex
	logs    map[Name]*Log
	garbage []*segment // to delete after the next checkpoint
	// firstSegmentID keeps a log that is dropped and made again clear of the names in garbage.
	firstSegmentID int64

	checkpointing sync.Mutex
	checkpointed  uint64 // the last change that the checkpoint holds
	due           chan struct{}

	openFiles, maxOpenFiles atomic.Int64
	writeFailed             atomic.Int64 // when a write to a segment last did
	syncs, syncTime         atomic.Int64
}

// Log returns the named log, which costs no file until it holds a batch.
func (s *Store) Log(name Name) *Log {
	s.mu.Lock()
	defer s.mu.Unlock()
	l := s.logs[name]
	if l == nil {
		l = &Log{store: s, state: state{Name: name, NextSegmentID: s.firstSegmentID, Epochs: []EpochStart{{}}}}
		s.logs[name] = l
	}
	return l
}

// Logs returns every log.
func (s *Store) Logs() []*Log {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.Collect(maps.Values(s.logs))
}

// History tells whether a store still holds all that it ever committed.
type History struct {
	ID     string // drawn when the store was made
	Losses int32  // the starts after which committed changes may have been missing
	Shared bool   // it has been a node of a cluster, so its own metadata does not name all its logs
}

// History returns the store's, as of this start.
func (s *Store) History() History { return s.history }

// Share sets [History.Shared] for good.
func (s *Store) Share() error {
	s.checkpointing.Lock()
	was := s.history.Shared
	s.history.Shared = true
	s.checkpointing.Unlock()
	if was {
		return nil
	}
	return s.checkpoint(false)
}

// Healthy reports whether commits succeed and no write has failed lately.
func (s *Store) Healthy() bool {
	return !s.journal.failing.Load() && time.Since(time.Unix(0, s.writeFailed.Load())) > 30*time.Second
}

// Syncs returns how many commits have waited for the disk, and for how long in all.
func (s *Store) Syncs() (int64, time.Duration) {
	return s.syncs.Load(), time.Duration(s.syncTime.Load())
}

// Drop deletes a log. A crash may bring it back, so its owner drops it again at start.
func (s *Store) Drop(l *Log) {
	s.world.RLock()
	defer s.world.RUnlock()
	l.mu.Lock()
	defer l.mu.Unlock()
	l.dropped = true
	l.stepDown()
	s.discard(l.segments)
	l.segments = nil
	s.mu.Lock()
	defer s.mu.Unlock()
	delete(s.logs, l.state.Name)
	s.firstSegmentID = max(s.firstSegmentID, l.state.NextSegmentID)
}

// discard has segments deleted soon. The caller holds the world shared.
func (s *Store) discard(segments []*segment) {
	if len(segments) == 0 {
		return
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.garbage = append(s.garbage, segments...)
	s.wantCheckpoint()
}

func (s *Store) wantCheckpoint() {
	select {
	case s.due <- struct{}{}:
	default:
	}
}

// CheckpointDue delivers when [Store.Checkpoint] should be called ahead of its period.
func (s *Store) CheckpointDue() <-chan struct{} { return s.due }

// ReleaseIdle closes the files and forgets the indexes that nothing has used since the last call.
func (s *Store) ReleaseIdle() {
	for _, l := range s.Logs() {
		l.mu.Lock()
		for i, seg := range l.segments {
			if seg.closeIfIdle() && i < len(l.segments)-1 && seg.index.saved == seg.Size {
				seg.index = index{}
			}
		}
		l.mu.Unlock()
	}
}

// Close writes a last checkpoint. Nothing else may use the store by then.
func (s *Store) Close() error {
	err := s.checkpoint(true)
	return errors.Join(err, s.closeFiles(err == nil))
}

func (s *Store) closeFiles(emptyJournal bool) error {
	var errs []error
	for _, f := range s.journal.files {
		if f == nil {
			continue
		}
		if emptyJournal {
			errs = append(errs, f.Truncate(0))
		}
		errs = append(errs, f.Close())
	}
	for _, l := range s.Logs() {
		for _, seg := range l.segments {
			seg.retire()
		}
	}
	for _, seg := range s.garbage {
		seg.retire()
	}
	return errors.Join(errs...)
}
