package batch

import (
	"encoding/binary"
	"math"
)

// A Builder makes one batch after another from records. Adding the records of
// several batches merges them, and finishing early splits one. The zero value
// is ready.
//
// Records keep the offsets that they are given, which must rise and stay within
// 2^31 of the first. Kafka's Produce accepts only consecutive ones.
type Builder struct {
	buf                     []byte // room for the header, then the records
	count                   int32
	firstOffset, lastOffset int64
	firstTime, maxTime      int64
}

// Count returns the number of records added since the last finish.
func (w *Builder) Count() int32 { return w.count }

// Size returns the batch's length so far, before compression.
func (w *Builder) Size() int { return max(len(w.buf), HeaderSize) }

// Use makes the builder assemble its next batches in buf, for as long as they fit.
func (w *Builder) Use(buf []byte) { *w = Builder{buf: buf[:0]} }

// Add appends a record.
func (w *Builder) Add(r *Record) {
	w.begin(r.Offset, r.Timestamp, payloadSize(r))
	w.buf = appendPayload(w.buf, r)
}

// AddRaw appends a record from another batch, rewriting only its two deltas.
func (w *Builder) AddRaw(r Raw) {
	w.begin(r.Offset, r.Timestamp, len(r.Payload))
	w.buf = append(w.buf, r.Payload...)
}

func (w *Builder) begin(offset, timestamp int64, payloadSize int) {
	if w.count == 0 {
		w.buf = append(w.buf[:0], make([]byte, HeaderSize)...)
		w.firstOffset, w.firstTime, w.maxTime = offset, timestamp, timestamp
	}
	w.count++
	w.lastOffset, w.maxTime = offset, max(w.maxTime, timestamp)
	timeDelta, offsetDelta := timestamp-w.firstTime, offset-w.firstOffset
	buf := binary.AppendVarint(w.buf, int64(1+varintLen(timeDelta)+varintLen(offsetDelta)+payloadSize))
	w.buf = binary.AppendVarint(binary.AppendVarint(append(buf, 0), timeDelta), offsetDelta)
}

// Batch finishes an uncompressed batch in the builder's own memory, where it is
// valid until the next Add. It has no producer and is not sealed, so that a
// caller who patches it pays for one CRC. With no records it is nil.
func (w *Builder) Batch() Batch {
	if w.count == 0 {
		return nil
	}
	b := Batch(w.buf)
	b[magicAt] = 2
	b.SetBaseOffset(w.firstOffset)
	b.SetLastOffset(w.lastOffset)
	be.PutUint64(b[baseTimestampAt:], uint64(w.firstTime))
	b.SetMaxTimestamp(w.maxTime)
	be.PutUint32(b[countAt:], uint32(w.count))
	b.Detach()
	w.buf, w.count = w.buf[:0], 0
	return b
}

// Finish appends the sealed batch, with no producer, to dst. With no records it appends nothing.
func (w *Builder) Finish(dst []byte, codec Codec) []byte {
	b := w.Batch()
	if b == nil {
		return dst
	}
	return assemble(dst, b, codec, b.Body())
}

// FinishLike is Finish for records that came from the batch like, whose codec,
// flags, producer and leader epoch they keep. Only the delete horizon is lost.
func (w *Builder) FinishLike(dst []byte, like Batch) []byte {
	b := w.Batch()
	if b == nil {
		return dst
	}
	sequence := like.BaseSequence()
	if sequence >= 0 {
		sequence = AddSequence(sequence, int32(b.BaseOffset()-like.BaseOffset()))
	}
	b.SetProducer(like.ProducerID(), like.ProducerEpoch(), sequence)
	b.SetLeaderEpoch(like.LeaderEpoch())
	b.SetAttributes(like.Attributes() &^ DeleteHorizon)
	return assemble(dst, b, like.Codec(), b.Body())
}

// AddSequence advances a producer's sequence number, which wraps to 0.
func AddSequence(sequence, n int32) int32 { return (sequence + n) & math.MaxInt32 }
