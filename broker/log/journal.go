package log

import (
	"errors"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/twmb/franz-go/pkg/kbin"

	"lifeboat/broker/disk"
)

const (
	// From this size on, syncing a segment costs less than writing its bytes twice.
	syncInPlaceBytes = 256 << 10
	maxFrameBytes    = 32 << 20
	// A checkpoint is due after this much journal or this much data, which
	// bounds what a start after a crash reads.
	checkpointJournalBytes = 128 << 20
	checkpointDataBytes    = 1 << 30
)

var journalNames = [2]string{"journal.0", "journal.1"}

// journal orders and commits changes. It overwrites its two files in turn,
// moving on when a checkpoint begins.
type journal struct {
	last      atomic.Uint64 // the number of the last change; written under mu
	committed atomic.Uint64
	failing   atomic.Bool

	mu       sync.Mutex
	idle     sync.Cond
	queue    []queued
	spare    []queued
	flushing bool
	turn     bool // the next frame starts the other file
	turned   bool // the other file holds changes that no checkpoint has yet

	// The flusher alone uses the rest.
	files     [2]disk.File
	current   int
	pos       int64
	dataBytes int64
	salt      salt
	buf       []byte
	spanOf    map[*segment]int
}

type queued struct {
	change
	log     *Log
	segment *segment
	seq     uint64
}

// enqueue numbers a change. The caller holds its log's lock.
func (j *journal) enqueue(q queued) {
	j.mu.Lock()
	defer j.mu.Unlock()
	j.queue = append(j.queue, q)
	j.last.Add(1)
}

// Ticket stands for all changes made before it was taken.
type Ticket uint64

// Ticket returns what to wait for, to have every change so far committed.
func (s *Store) Ticket() Ticket { return Ticket(s.journal.last.Load()) }

// Commit waits for every change so far.
func (s *Store) Commit() error { return s.Wait(s.Ticket()) }

// Wait returns once the ticket's changes are committed. One waiter does the
// work for all. After an error the changes stay queued, unseen by readers, and
// no new ones are accepted until a later attempt commits them.
func (s *Store) Wait(ticket Ticket) error {
	j := &s.journal
	if j.committed.Load() >= uint64(ticket) {
		return nil
	}
	j.mu.Lock()
	defer j.mu.Unlock()
	for j.committed.Load() < uint64(ticket) {
		if j.flushing {
			j.idle.Wait()
		} else if err := s.flush(); err != nil {
			return err
		}
	}
	return nil
}

// admit refuses new changes for as long as the queued ones cannot be committed.
func (s *Store) admit() error {
	if s.journal.failing.Load() {
		return s.Commit()
	}
	return nil
}

// flush commits the queue. It is called with j.mu held and drops it meanwhile.
func (s *Store) flush() error {
	j := &s.journal
	taken := j.queue
	j.queue, j.spare, j.flushing = j.spare, nil, true
	if j.turn {
		j.turn, j.current, j.pos, j.dataBytes = false, 1-j.current, 0, 0
	}
	j.mu.Unlock()
	err := s.writeFrame(taken)
	if err == nil {
		for i := range taken {
			taken[i].log.stored(taken[i].seq)
		}
	}
	j.mu.Lock()
	j.flushing = false
	j.idle.Broadcast()
	if was := j.failing.Swap(err != nil); was != (err != nil) {
		s.reportHealth(err)
	}
	if err != nil {
		j.queue = slices.Concat(taken, j.queue)
		return err
	}
	j.committed.Add(uint64(len(taken)))
	clear(taken)
	j.spare = taken[:0]
	if !j.turned && (j.pos > checkpointJournalBytes || j.dataBytes > checkpointDataBytes) {
		s.wantCheckpoint()
	}
	return nil
}

func (s *Store) reportHealth(err error) {
	if err != nil {
		s.options.Logger.Error("storage is failing: writes are refused until it recovers", "error", err)
	} else {
		s.options.Logger.Info("storage has recovered: writes are accepted again")
	}
}

func (s *Store) writeFrame(changes []queued) error {
	j := &s.journal
	buf := append(j.buf[:0], make([]byte, frameHeaderSize)...)
	for i := range changes {
		buf = changes[i].appendTo(buf)
		j.dataBytes += changes[i].size
	}
	if s.options.Sync {
		s.syncs.Add(1)
		defer func(began time.Time) { s.syncTime.Add(int64(time.Since(began))) }(time.Now())
		var err error
		if buf, err = s.secure(buf, j.spans(changes)); err != nil {
			return err
		}
	}
	sealFrame(buf, j.salt, j.committed.Load()+1, len(changes))
	if j.buf = nil; cap(buf) <= maxFrameBytes/4 {
		j.buf = buf
	}
	file := j.files[j.current]
	if _, err := file.WriteAt(buf, j.pos); err != nil {
		return err
	}
	if s.options.Sync {
		if err := file.Sync(); err != nil {
			return err
		}
	}
	j.pos += int64(len(buf))
	return nil
}

// spans joins the bytes that the changes appended into one range for each segment.
func (j *journal) spans(changes []queued) []span {
	var spans []span
	defer clear(j.spanOf)
	for i := range changes {
		q := &changes[i]
		if q.size == 0 {
			continue
		}
		if at, seen := j.spanOf[q.segment]; seen {
			spans[at].to = q.pos + q.size
			continue
		}
		j.spanOf[q.segment] = len(spans)
		spans = append(spans, span{q.segment, q.pos, q.pos + q.size})
	}
	return spans
}

// secure sees to it that each span outlives a power loss once the frame in buf
// does: it copies the small ones into the frame and syncs the others.
func (s *Store) secure(buf []byte, spans []span) ([]byte, error) {
	const parallel = 32
	var inPlace []span
	for _, sp := range spans {
		size := int(sp.to - sp.from)
		if size >= syncInPlaceBytes || len(buf)+size > maxFrameBytes {
			inPlace = append(inPlace, sp)
			continue
		}
		before := len(buf)
		buf = kbin.AppendVarintString(buf, sp.segment.name)
		buf = kbin.AppendVarlong(buf, sp.from)
		buf = kbin.AppendVarint(buf, int32(size))
		buf = slices.Grow(buf, size)[:len(buf)+size]
		if err := sp.segment.readAt(buf[len(buf)-size:], sp.from); errors.Is(err, errRetired) {
			buf = buf[:before]
		} else if err != nil {
			return nil, err
		}
	}
	return buf, s.syncSpans(inPlace, parallel)
}
