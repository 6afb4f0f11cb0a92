// Package batch reads, patches and builds Kafka record batches (magic 2).
//
// A [Batch] is the wire bytes themselves: reading or patching its header costs
// no copy, and its records are opened only by a [Decoder]. Bytes from outside
// go through [Next] and [Batch.Verify] before anything else trusts them.
package batch

import (
	"encoding/binary"
	"errors"
	"fmt"
	"hash/crc32"
	"iter"
)

// Where each header field starts.
const (
	baseOffsetAt      = 0
	lengthAt          = 8
	leaderEpochAt     = 12
	magicAt           = 16
	crcAt             = 17
	attributesAt      = 21
	lastOffsetDeltaAt = 23
	baseTimestampAt   = 27
	maxTimestampAt    = 35
	producerIDAt      = 43
	producerEpochAt   = 51
	baseSequenceAt    = 53
	countAt           = 57

	// HeaderSize is the length of a batch before its first record.
	HeaderSize = 61
	// PrefixSize is the part of the header that the length field leaves out.
	PrefixSize = 12
)

// Attributes is the flag field of a batch. Its low bits hold the [Codec].
type Attributes uint16

// The flags.
const (
	LogAppendTime Attributes = 1 << (3 + iota)
	Transactional
	Control
	DeleteHorizon

	codecBits Attributes = 0b111
)

var (
	// ErrIncomplete means that the bytes end inside a batch, as a fetch response may.
	ErrIncomplete = errors.New("the record batch is cut short")
	// ErrLegacy means a message set from before Kafka 0.11 (magic 0 or 1).
	ErrLegacy = errors.New("the records are in a format from before Kafka 0.11")
	// ErrCorrupt is wrapped by every error about bytes that break the format.
	ErrCorrupt = errors.New("corrupt record batch")

	castagnoli = crc32.MakeTable(crc32.Castagnoli)
	be         = binary.BigEndian
)

func corrupt(format string, args ...any) error {
	return fmt.Errorf("%w: %s", ErrCorrupt, fmt.Sprintf(format, args...))
}

// A Batch is one whole record batch. Header accessors also work on its first
// HeaderSize bytes alone.
type Batch []byte

// Next cuts the first batch off log. It checks the framing but not the CRC.
func Next(log []byte) (b Batch, rest []byte, err error) {
	if len(log) <= magicAt {
		return nil, log, ErrIncomplete
	}
	size := Batch(log).Size()
	switch magic := log[magicAt]; {
	case magic > 2:
		return nil, log, corrupt("unknown magic %d", magic)
	case magic < 2 && size > magicAt:
		return nil, log, ErrLegacy
	case size < HeaderSize:
		return nil, log, corrupt("a length of %d bytes", size)
	case size > len(log):
		return nil, log, ErrIncomplete
	}
	return log[:size:size], log[size:], nil
}

// All ranges over bytes that are known to be whole batches, and panics on others.
func All(log []byte) iter.Seq[Batch] {
	return func(yield func(Batch) bool) {
		for rest := log; len(rest) > 0; {
			size := Batch(rest).Size()
			if size < HeaderSize || size > len(rest) {
				panic("batch: All was given bytes that are not whole batches")
			}
			if !yield(rest[:size:size]) {
				return
			}
			rest = rest[size:]
		}
	}
}

// Verify checks the CRC, and that the header's counts can be true.
func (b Batch) Verify() error {
	if be.Uint32(b[crcAt:]) != b.checksum() {
		return corrupt("the CRC of the batch at offset %d does not match", b.BaseOffset())
	}
	if count, span := int64(b.Count()), b.LastOffset()-b.BaseOffset()+1; count < 0 || count > span {
		return corrupt("the batch at offset %d claims %d records over %d offsets", b.BaseOffset(), count, span)
	}
	return nil
}

func (b Batch) checksum() uint32 { return crc32.Checksum(b[attributesAt:], castagnoli) }

func (b Batch) i64(at int) int64 { return int64(be.Uint64(b[at:])) }
func (b Batch) i32(at int) int32 { return int32(be.Uint32(b[at:])) }

// Size returns the whole batch's length, as its first PrefixSize bytes state it.
func (b Batch) Size() int { return PrefixSize + int(b.i32(lengthAt)) }

// BaseOffset returns the first offset of the batch's span. After compaction no record may have it.
func (b Batch) BaseOffset() int64 { return b.i64(baseOffsetAt) }

// LastOffset returns the last offset of the batch's span. After compaction no record may have it.
func (b Batch) LastOffset() int64 { return b.BaseOffset() + int64(b.i32(lastOffsetDeltaAt)) }

// Count returns the number of records.
func (b Batch) Count() int32 { return b.i32(countAt) }

// Dense reports whether every offset in the batch's span has a record.
func (b Batch) Dense() bool { return int64(b.Count()) == int64(b.i32(lastOffsetDeltaAt))+1 }

// LeaderEpoch returns the epoch of the leader that appended the batch.
func (b Batch) LeaderEpoch() int32 { return b.i32(leaderEpochAt) }

// Attributes returns the flags and codec bits.
func (b Batch) Attributes() Attributes { return Attributes(be.Uint16(b[attributesAt:])) }

// Has reports whether any of the flags is set.
func (b Batch) Has(flags Attributes) bool { return b.Attributes()&flags != 0 }

// Codec returns how the records are compressed.
func (b Batch) Codec() Codec { return Codec(b.Attributes() & codecBits) }

// BaseTimestamp returns what the records' timestamp deltas are added to. It is
// not a lower bound, and under DeleteHorizon it is the horizon.
func (b Batch) BaseTimestamp() int64 { return b.i64(baseTimestampAt) }

// MaxTimestamp returns the latest timestamp, which under LogAppendTime is every record's.
func (b Batch) MaxTimestamp() int64 { return b.i64(maxTimestampAt) }

// ProducerID returns the idempotent producer's id, or -1.
func (b Batch) ProducerID() int64 { return b.i64(producerIDAt) }

// ProducerEpoch returns the idempotent producer's epoch, or -1.
func (b Batch) ProducerEpoch() int16 { return int16(be.Uint16(b[producerEpochAt:])) }

// BaseSequence returns the first record's sequence number, or -1.
func (b Batch) BaseSequence() int32 { return b.i32(baseSequenceAt) }

// Body returns the records as stored, compressed or not.
func (b Batch) Body() []byte { return b[HeaderSize:] }
