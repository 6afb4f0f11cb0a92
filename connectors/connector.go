// Package connectors is the contract between the engine and everything that
// reads, changes or writes records.
//
// The engine drives one pipeline like this:
//
//	sink.Open
//	source.Read(out)
//	    out.Announce -> sink.Prepare     what there is, and where to start
//	    out.Write    -> sink.Write       chunks, in order within a partition
//	    now and then:   sink.Flush, then source.Ack
//	sink.Flush, source.Ack
//	sink.Finish                          only if Read returned nil
//	source.Close, sink.Close
//
// After a [Retriable] error the engine cancels Read, waits for it, and starts
// again at sink.Open with the same source and sink. A position is acknowledged
// only after Flush has made everything before it durable.
package connectors

import (
	"context"
	"time"
)

// A Source produces chunks of records.
type Source interface {
	// Read announces what there is and writes it to out. It returns nil when
	// the source has ended, which with Env.Once is at the ends first seen, and
	// otherwise runs until ctx is done. No call on out outlives it.
	Read(ctx context.Context, out Output) error
	// Close releases the source's connections.
	Close() error
}

// Output is the engine's side of a running [Source].
type Output interface {
	// Positions returns the durable position of every partition that has one.
	// It serves sources that cannot list their partitions beforehand.
	Positions() Positions
	// Announce describes the source, and returns which partitions to read and
	// from where. A source that announces does so before its first Write, and
	// every few seconds while it runs on. A partition left out of the answer
	// is not read until a later answer names it; one that is already being
	// read keeps its own position. The inventory is not changed afterwards.
	Announce(ctx context.Context, inv *Inventory) (Positions, error)
	// Write hands over a chunk, which the caller must not touch again, even on
	// error. It blocks while the sink is behind. It may be called concurrently
	// for different partitions. A source that does not announce gets a
	// [RecordError] when a bad record stops a partition, and must then write
	// nothing that would move that partition's position past the record.
	Write(ctx context.Context, c *Chunk) error
	// Flush returns once everything written before the call is durable.
	Flush(ctx context.Context) error
}

// A Sink stores chunks of records. Its methods are called one at a time unless
// its [Tuning] says otherwise.
type Sink interface {
	// Open connects and returns the positions stored with the data, or nil if
	// the sink never stores any; the engine then keeps them in a file. It is
	// called again after an error, and then drops whatever is not yet durable.
	Open(ctx context.Context) (Positions, error)
	// Write takes a chunk and calls its Release when done with its bytes, even
	// on error. It may buffer, and blocks when it has enough work in hand.
	Write(ctx context.Context, c *Chunk) error
	// Flush makes everything written durable and releases every chunk. A sink
	// that stores each partition's last Chunk.Next in the same atomic step
	// makes the pipeline exactly-once.
	Flush(ctx context.Context) error
	// Close drops whatever is not yet durable and disconnects.
	Close() error
}

// A Processor changes or drops single records. It is called concurrently. If
// it is an [io.Closer] too, it is closed when the run ends.
type Processor interface {
	// Process may replace r's fields but not write into the slices they hold.
	// An error is tied to this record unless it is [Retriable] or [Fatal].
	Process(ctx context.Context, r *Record) (keep bool, err error)
}

// An Acker is a [Source] that wants to know what has become durable.
type Acker interface {
	// Ack is given the positions that moved since the last call. It runs
	// concurrently with Read.
	Ack(ctx context.Context, durable Positions) error
}

// SelfResuming is a [Source] that may need no stored positions, because it
// keeps its own or has nothing to go back to.
type SelfResuming interface {
	// ResumesItself, if true, spares the engine's file of positions.
	ResumesItself() bool
}

// A Previewer is a [Sink] that wants to see each inventory, without being a [Copier].
type Previewer interface {
	// Preview is called as Write would be, before any chunk of the inventory.
	Preview(ctx context.Context, inv *Inventory) error
}

// A Copier is a [Sink] that keeps a faithful copy of topics, with their
// settings and groups. It is handed every [Break] and decides what it means.
type Copier interface {
	// Prepare answers each [Output.Announce]; the positions from Open are not
	// used. It never overlaps Flush.
	Prepare(ctx context.Context, inv *Inventory) (Positions, error)
	// Finish follows the last Flush of a source that has ended, with the last
	// inventory announced.
	Finish(ctx context.Context, inv *Inventory) error
}

// Tuned is a [Sink] that departs from the engine's default pacing.
type Tuned interface {
	Tuning() Tuning
}

// Tuning says how the engine should call a sink.
type Tuning struct {
	// Concurrent lets Write overlap Prepare and Writes for other partitions.
	// Write never overlaps Flush.
	Concurrent bool
	// FlushEvery is the time between flushes, one second if zero. Flush is
	// called on time even when nothing was written, and early when memory is
	// short or the source asks.
	FlushEvery time.Duration
}
