package object

import (
	"math"
	"sync"

	"github.com/klauspost/compress"

	"lifeboat/connectors"
	"lifeboat/internal/batch"
	"lifeboat/internal/store"
)

// MemberSize is about how many bytes of batches a member holds.
const MemberSize = 1 << 20

// An Encoder turns batches into members. It is safe for concurrent use.
type Encoder struct {
	Format Format
	// Uncompressed frames every member without compressing it.
	Uncompressed bool
	// Recompress stores opened the batches that their producer compressed.
	Recompress bool
	// ExactTimes opens even gzip and zstd batches to learn their earliest timestamp.
	ExactTimes bool
	Memory     *connectors.Memory
}

// An Encoded is a member that is ready to be written.
type Encoded struct {
	Member
	parts  [][]byte
	buffer *connectors.Buffer
}

// Release gives up the member's bytes.
func (e *Encoded) Release() {
	e.buffer.Release()
	e.buffer, e.parts = nil, nil
}

type scratch struct {
	batch.Decoder
	bytes []byte
}

var scratches = sync.Pool{New: func() any { return new(scratch) }}

// Encode makes one member of log, or several if it recompresses. They may point
// into log, which holds verified batches.
func (e *Encoder) Encode(log []byte) ([]Encoded, error) {
	s := scratches.Get().(*scratch)
	defer scratches.Put(s)
	if !e.Recompress {
		return []Encoded{e.member(s, log, batch.None)}, nil
	}
	var members []Encoded
	for len(log) > 0 {
		codec := batch.Batch(log).Codec()
		s.bytes = s.bytes[:0]
		for b := range batch.All(log) {
			if b.Codec() != codec || len(s.bytes) >= MemberSize {
				break
			}
			var err error
			if s.bytes, err = s.Recode(s.bytes, b, batch.None); err != nil {
				for i := range members {
					members[i].Release()
				}
				return nil, err
			}
			log = log[len(b):]
		}
		members = append(members, e.member(s, s.bytes, codec))
	}
	return members, nil
}

func (e *Encoder) member(s *scratch, log []byte, codec batch.Codec) Encoded {
	out := Encoded{Member: Member{Codec: codec}}
	precompressed := 0
	for b := range batch.All(log) {
		earliest, latest := e.times(&s.Decoder, b)
		out.add(Stats{b.BaseOffset(), b.LastOffset(), int64(b.Count()), int64(len(b)), earliest, latest})
		out.Digest += Digest(b)
		if b.Codec() != batch.None {
			precompressed += len(b)
		}
	}
	if !e.Recompress && (e.Uncompressed || precompressed > len(log)/4*3 || e.incompressible(log)) {
		out.parts = e.Format.wrap(log)
	} else {
		out.buffer = e.Memory.Take(len(log) + len(log)/128 + 64)
		out.parts = [][]byte{e.Format.compress(out.buffer.Bytes[:0], log)}
	}
	out.Size, out.CRC = int64(store.Size(out.parts)), checksum(out.parts...)
	return out
}

// incompressible recognises encrypted values, images and the like from samples:
// all of some short ones look random, and a long one does not shrink.
func (e *Encoder) incompressible(log []byte) bool {
	const samples, short, long = 4, 2 << 10, 64 << 10
	if len(log) < samples*long {
		return false
	}
	for i := range samples {
		if compress.ShannonEntropyBits(log[len(log)/samples*i:][:short]) < short*15/2 {
			return false
		}
	}
	trial := e.Memory.Take(2 * long)
	defer trial.Release()
	return len(e.Format.compress(trial.Bytes[:0], log[len(log)-long:])) > long*19/20
}

// times bounds a batch's timestamps. Kafka checks the header's maximum, but the
// header has no minimum. Opening lz4 and snappy costs about what fetching and
// storing them does, and the other codecs several times that.
func (e *Encoder) times(d *batch.Decoder, b batch.Batch) (earliest, latest int64) {
	earliest, latest = b.MaxTimestamp(), b.MaxTimestamp()
	switch {
	case b.Has(batch.LogAppendTime):
		return earliest, latest
	case latest < 0:
	case b.Count() == 1 && b.Codec() != batch.None:
		return earliest, latest
	case !e.ExactTimes && (b.Codec() == batch.Gzip || b.Codec() == batch.Zstd):
		return UnknownTime, latest
	}
	earliest = math.MaxInt64
	err := d.Each(b, func(r batch.Raw) error {
		earliest, latest = min(earliest, r.Timestamp), max(latest, r.Timestamp)
		return nil
	})
	if err != nil { // a batch that we cannot open is still worth keeping as it is
		return UnknownTime, math.MaxInt64
	}
	return earliest, latest
}
