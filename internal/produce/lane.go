package produce

import (
	"context"
	"time"

	"lifeboat/internal/batch"
)

// A Destination is a partition and the way to it.
type Destination struct {
	Topic     string
	TopicID   [16]byte
	Partition int32
	// Leader is the host:port of the partition's leader.
	Leader string
	// End is the partition's end. It counts in Original mode, and with Exclusive.
	End int64
	// Exclusive makes it a failure when a batch lands anywhere but right behind the
	// last, or behind the marker that followed it.
	Exclusive bool
	// Epoch is that of the claim, in Original mode.
	Epoch int64
}

// A Parcel is some batches for one partition.
type Parcel struct {
	// Batches are overwritten with the writer's producer fields and CRC, and
	// their offsets must be dense. In Original mode they are sent as they are.
	Batches []batch.Batch
	// Release, if set, is called once when the batches' bytes are no longer needed.
	Release func()

	// NewEnd, LogStart and Checkpoint are as in a standby append, for Original mode.
	NewEnd, LogStart int64
	Checkpoint       []byte
}

func (p *Parcel) release() {
	if p.Release != nil {
		p.Release()
	}
}

// An Extent is a run of consecutive offsets.
type Extent struct{ Start, Length int64 }

// Extend appends a run to extents, joining it to the last if they touch.
func Extend(extents []Extent, start, length int64) []Extent {
	if n := len(extents) - 1; n >= 0 && extents[n].Start+extents[n].Length == start {
		extents[n].Length += length
		return extents
	}
	return append(extents, Extent{start, length})
}

// A piece is the unit of sending: one batch, or in Original mode a whole parcel.
type piece struct {
	batch  batch.Batch
	parcel *Parcel // set on a parcel's last piece
	size   int
}

// A Lane is the ordered way into one partition.
type Lane struct {
	to   Destination
	link *link

	// Guarded by the writer's lock.
	pieces   []piece   // unacknowledged
	sent     int       // how many of them are in flight
	listed   bool      // in link.ready
	joined   bool      // a batch of this transaction has been acknowledged
	refused  time.Time // since when this transaction's first batch is being turned away
	sequence int32
	end      int64
	acked    []Extent
}

// Write queues a parcel, and blocks while enough is queued. It takes the parcel even on error.
func (l *Lane) Write(ctx context.Context, p *Parcel) error {
	w := l.link.writer
	w.mu.Lock()
	defer w.mu.Unlock()
	if err := w.await(ctx, l.hasRoom); err != nil || len(p.Batches) == 0 && w.options.Mode != Original {
		p.release()
		return err
	}
	if len(l.pieces) == 0 {
		w.busy++
	}
	total := 0
	for _, b := range p.Batches {
		total += len(b)
		if w.options.Mode != Original {
			l.pieces = append(l.pieces, piece{batch: b, size: len(b)})
		}
	}
	if w.options.Mode == Original {
		l.pieces = append(l.pieces, piece{size: total})
	}
	l.pieces[len(l.pieces)-1].parcel = p
	w.queued += total
	l.link.offer(l)
	return nil
}

func (l *Lane) hasRoom() bool {
	w := l.link.writer
	if len(l.pieces) == 0 {
		return w.queued < 2*w.options.MaxQueued
	}
	// Tiny batches take long to drain however few bytes they are. Holding the
	// source back makes it hand over more at once, which can then be merged.
	return w.queued < w.options.MaxQueued && len(l.pieces) < 64+2*l.link.window()
}

// sendable reports whether the lane's next piece may go now.
func (l *Lane) sendable() bool {
	// A transaction's first batch may be turned away while the one before it
	// ends, so nothing follows it until it is in.
	pipelined := l.joined || l.link.writer.options.Mode == Original
	return l.sent < len(l.pieces) && (l.sent == 0 || pipelined)
}

// pop forgets the first n pieces.
func (l *Lane) pop(n int) {
	w := l.link.writer
	for _, p := range l.pieces[:n] {
		w.queued -= p.size
		if p.parcel != nil {
			p.parcel.release()
		}
	}
	clear(l.pieces[:n])
	l.pieces, l.sent = l.pieces[n:], max(l.sent-n, 0)
	if n > 0 && len(l.pieces) == 0 {
		l.pieces = nil
		w.busy--
	}
}

// Acked returns where the records acknowledged since the last call landed, in
// order. It is empty in Original mode.
func (l *Lane) Acked() []Extent {
	w := l.link.writer
	w.mu.Lock()
	defer w.mu.Unlock()
	acked := l.acked
	l.acked = nil
	return acked
}

// WaitPerBatch estimates the time that each further batch adds through round
// trips alone, given how many lanes share them. It is zero until that is known.
func (l *Lane) WaitPerBatch() time.Duration {
	w, k := l.link.writer, l.link
	w.mu.Lock()
	defer w.mu.Unlock()
	const enoughAnswers = 4
	if k.answers < enoughAnswers {
		return 0
	}
	wait := k.fastest
	if w.options.Mode != Idempotent { // pipelining hides the network, but not the broker's own time
		wait = k.fastest - k.ping + k.ping/time.Duration(k.window())
	}
	sharing := w.busy
	if len(l.pieces) == 0 {
		sharing++
	}
	return wait / time.Duration(sharing)
}
