package connectors

import (
	"fmt"
	"time"

	"lifeboat/internal/batch"
)

// A Partition is one ordered stream of a source: a Kafka partition, a file, a table.
type Partition struct {
	Topic string `json:"topic"`
	Index int32  `json:"partition"`
}

func (p Partition) String() string { return fmt.Sprintf("%s/%d", p.Topic, p.Index) }

// A Position is where reading a partition resumes.
type Position struct {
	// Started is false in the zero Position, which leaves the start to the source.
	Started bool `json:"started"`
	// Offset is the next offset to read.
	Offset int64 `json:"offset"`
	// TopicID tells a topic from a later one of the same name.
	TopicID TopicID `json:"topic_id,omitzero"`
	// LeaderEpoch is that of the last batch read, or -1 if unknown. It shows
	// whether the log was truncated below Offset.
	LeaderEpoch int32 `json:"leader_epoch"`
	// CaughtUp is when the last pass that reached the partition's end began or,
	// before there is one, when the first began. It shows whether tombstones
	// may have been missed. A [Copier] that knows a later time may resume with it.
	CaughtUp time.Time `json:"caught_up,omitzero"`
	// Cursor holds whatever else a source needs in order to resume.
	Cursor string `json:"cursor,omitempty"`
}

// Positions maps partitions to where they resume.
type Positions map[Partition]Position

// A Chunk is a run of one partition's records, still in Kafka's batch format.
type Chunk struct {
	Partition Partition
	// Break, if set, happened before Data.
	Break *Break
	// Data is zero or more whole batches, back to back: committed data only,
	// none empty, CRCs valid, at their source offsets. Offsets rise but may skip,
	// also within a batch. The chunk's holder may overwrite these bytes.
	Data []byte
	// Next is the position after this chunk. It can move without any Data. The
	// zero Position says that the partition is gone for good; see [Positions.Merge].
	Next Position
	// Buffer, if set, is the memory behind Data. The chunk holds one reference.
	Buffer *Buffer
	// Routes, if a processor has routed any record, holds each record's topic in turn.
	Routes []string
	// Before, if set, returns the position that resumes at one of the chunk's
	// records. A source that uses Position.Cursor sets it so that, when a bad
	// record stops the partition, those ahead of it in the chunk are delivered.
	Before func(offset int64) Position
}

// Release gives up the chunk's bytes. Calling it again does nothing.
func (c *Chunk) Release() {
	c.Buffer.Release()
	c.Buffer, c.Data = nil, nil
}

// Count returns the number of records in the chunk.
func (c *Chunk) Count() (n int64) {
	for b := range batch.All(c.Data) {
		n += int64(b.Count())
	}
	return n
}

// A Record is one decoded record and the partition that it was read from.
type Record struct {
	batch.Record
	Partition Partition
	// Topic is the topic that the record is bound for: its partition's, unless
	// a processor has routed it.
	Topic string
}

// A Message is a record's own content: its offset, timestamp in milliseconds,
// key, value and headers. A nil Value is a tombstone.
type Message = batch.Record

// A Header is one key and value attached to a record.
type Header = batch.Header

// A BreakKind is a reason why a partition cannot simply continue.
type BreakKind string

// After a Gap reading continues at Break.To. After the others it starts afresh
// there, and what follows replaces what was read before.
const (
	// Gap means that retention or DeleteRecords removed offsets not yet read.
	Gap BreakKind = "gap"
	// Recreated means that the topic was deleted and made again.
	Recreated BreakKind = "recreated"
	// Truncated means that the log lost records which had already been read.
	Truncated BreakKind = "truncated"
	// MissedTombstones means that compaction may have removed deletions not yet read.
	MissedTombstones BreakKind = "missed_tombstones"
)

// A Break is a jump in a partition from the position From to the offset To.
type Break struct {
	Kind BreakKind `json:"kind"`
	From int64     `json:"from"`
	To   int64     `json:"to"`
}

func (b Break) String() string {
	switch b.Kind {
	case Gap:
		return fmt.Sprintf("offsets %d to %d were deleted at the source before they were read", b.From, b.To-1)
	case Recreated:
		return "the topic was deleted and created again at the source"
	case Truncated:
		return fmt.Sprintf("the source's log was truncated below offset %d, which had already been read", b.From)
	default:
		return fmt.Sprintf("the source may have cleaned tombstones after offset %d before they were read", b.From)
	}
}
