package mirror

import (
	"sync"
	"time"

	"lifeboat/connectors"
	"lifeboat/internal/batch"
	"lifeboat/internal/produce"
)

const (
	// mergedSize is the most, before compression, that a rebuilt batch holds.
	mergedSize = 512 << 10
	// recodeCost is about what opening and compressing again costs per compressed byte.
	recodeCost = 15 * time.Nanosecond
	// batchCost is about what Kafka spends on appending a batch, whatever its size.
	batchCost = 20 * time.Microsecond
	// recordOverhead bounds a record's bytes beyond its payload.
	recordOverhead = 24
)

// A shape is what a target needs of the batches that it is sent.
type shape struct {
	// limit is the size of the largest batch that it accepts.
	limit int
	// waitPerBatch is what one more batch costs in round trips. Compressed
	// batches are merged when opening them costs less than that and batchCost.
	waitPerBatch time.Duration
	// compress, unless None, is the codec for uncompressed batches.
	compress batch.Codec
	// skip is the number of records at the start that the target already has.
	skip int64
	// checkSkipped is shown the last of those.
	checkSkipped func(batch.Raw) error
}

// shaped is a chunk made ready for sending.
type shaped struct {
	batches []batch.Batch
	// offsets are the source offsets of all records, the skipped ones first.
	offsets []produce.Extent
	skipped int64
	largest int
	// borrows is set if any batch still lies in the chunk.
	borrows bool
	buffers []*connectors.Buffer
}

func (s *shaped) release() {
	for _, b := range s.buffers {
		b.Release()
	}
}

// A shaper turns source batches into ones that a target stores unaltered.
type shaper struct {
	shape
	out     shaped
	memory  *connectors.Memory
	decoder batch.Decoder
	builder batch.Builder
	codec   batch.Codec // of the batch being built
	left    int         // bytes of the chunk not yet passed
	records []byte      // where batches that will be compressed are built
	packed  []byte
}

var shapers = sync.Pool{New: func() any { return new(shaper) }}

func newShaper(memory *connectors.Memory, want shape) *shaper {
	s := shapers.Get().(*shaper)
	s.shape, s.memory = want, memory
	return s
}

// done hands over the result, or releases it after an error.
func (s *shaper) done(err error) (shaped, error) {
	out := s.out
	s.shape, s.out = shape{}, shaped{}
	s.builder.Use(nil)
	shapers.Put(s)
	if err != nil {
		out.release()
		return shaped{}, err
	}
	return out, nil
}

// forKafka shapes a chunk for the Produce request: dense offsets, explicit
// timestamps, within the limit unless one record is larger, and not needlessly small.
func forKafka(data []byte, memory *connectors.Memory, want shape) (shaped, error) {
	s := newShaper(memory, want)
	s.left = len(data)
	for b := range batch.All(data) {
		var next batch.Batch
		if s.left > len(b) {
			next = data[len(data)-s.left+len(b):]
		}
		if err := s.add(b, next); err != nil {
			return s.done(err)
		}
		s.left -= len(b)
	}
	s.finish()
	return s.done(nil)
}

// add takes in b. Only the header of next, which may be nil, is looked at.
func (s *shaper) add(b, next batch.Batch) error {
	count := int64(b.Count())
	if s.skip > count && b.Dense() {
		s.skip, s.out.skipped = s.skip-count, s.out.skipped+count
		s.out.offsets = produce.Extend(s.out.offsets, b.BaseOffset(), count)
		return nil
	}
	codec := s.codecOf(b)
	if codec != s.codec {
		s.finish()
	}
	merge := s.small(b) && (s.builder.Count() > 0 || next != nil && s.small(next) && s.codecOf(next) == codec)
	if merge || s.skip > 0 || codec != b.Codec() || len(b) > s.limit || !b.Dense() || b.Has(batch.LogAppendTime) {
		s.codec = codec
		return s.decoder.Each(b, s.addRecord)
	}
	s.finish()
	s.out.offsets = produce.Extend(s.out.offsets, b.BaseOffset(), count)
	s.out.borrows = true
	s.emit(b)
	return nil
}

func (s *shaper) codecOf(b batch.Batch) batch.Codec {
	if b.Codec() == batch.None {
		return s.compress
	}
	return b.Codec()
}

// small reports whether b is worth merging with its neighbours.
func (s *shaper) small(b batch.Batch) bool {
	if b.Codec() == batch.None {
		return b.Size() < s.room()/2
	}
	return b.Size() < s.room()/8 && time.Duration(b.Size())*recodeCost < s.waitPerBatch+batchCost
}

// room leaves a margin, because compression can make random bytes longer.
func (s *shaper) room() int { return min(mergedSize, s.limit-s.limit/32-64) }

func (s *shaper) addRecord(r batch.Raw) error {
	s.out.offsets = produce.Extend(s.out.offsets, r.Offset, 1)
	if s.skip > 0 {
		s.skip, s.out.skipped = s.skip-1, s.out.skipped+1
		if s.skip == 0 {
			return s.checkSkipped(r)
		}
		return nil
	}
	size := len(r.Payload) + recordOverhead
	if s.builder.Size()+size > s.room() {
		s.finish()
	}
	if s.builder.Count() == 0 {
		s.begin(size)
	}
	r.Offset = int64(s.builder.Count())
	s.builder.AddRaw(r)
	return nil
}

// begin gives the builder memory for a batch whose first record takes size bytes.
func (s *shaper) begin(size int) {
	if s.codec == batch.None {
		s.builder.Use(s.take(max(min(s.room(), s.left+s.left/4), batch.HeaderSize+size)))
		return
	}
	if s.records == nil {
		s.records = make([]byte, mergedSize)
	}
	s.builder.Use(s.records)
}

func (s *shaper) finish() {
	switch {
	case s.builder.Count() == 0:
	case s.codec == batch.None:
		s.emit(s.builder.Batch())
	default:
		s.packed = s.builder.Finish(s.packed[:0], s.codec)
		s.emitPacked()
	}
}

func (s *shaper) take(size int) []byte {
	buffer := s.memory.Take(size)
	s.out.buffers = append(s.out.buffers, buffer)
	return buffer.Bytes
}

func (s *shaper) emitPacked() { s.emit(append(s.take(len(s.packed))[:0], s.packed...)) }

func (s *shaper) emit(b batch.Batch) {
	s.out.batches = append(s.out.batches, b)
	s.out.largest = max(s.out.largest, len(b))
}

// forStandby shapes a chunk for an append at its own offsets, raised by shift,
// to a partition that ends at end.
func forStandby(data []byte, memory *connectors.Memory, compress batch.Codec, shift, end int64) (shaped, error) {
	s := newShaper(memory, shape{compress: compress})
	for b := range batch.All(data) {
		b.SetBaseOffset(b.BaseOffset() + shift)
		b.Detach()
		var err error
		switch {
		case b.BaseOffset() < end: // its first records were compacted away or trimmed off
			err = s.decoder.Each(b, func(r batch.Raw) error {
				s.builder.AddRaw(r)
				return nil
			})
			s.packed = s.builder.FinishLike(s.packed[:0], b)
			s.emitPacked()
		case s.codecOf(b) != b.Codec():
			s.packed, err = s.decoder.Recode(s.packed[:0], b, compress)
			s.emitPacked()
		default:
			b.Seal()
			s.out.borrows = true
			s.emit(b)
		}
		if err != nil {
			return s.done(err)
		}
		end = s.out.batches[len(s.out.batches)-1].LastOffset() + 1
	}
	return s.done(nil)
}

// countNullKeys returns the number of records without a key.
func countNullKeys(data []byte) (n int64, err error) {
	s := shapers.Get().(*shaper)
	defer shapers.Put(s)
	for b := range batch.All(data) {
		err := s.decoder.Each(b, func(r batch.Raw) error {
			const null = 1 // the length -1 as a varint
			if len(r.Payload) > 0 && r.Payload[0] == null {
				n++
			}
			return nil
		})
		if err != nil {
			return 0, err
		}
	}
	return n, nil
}
