package log

import (
	"hash/maphash"
	"sort"

	"lifeboat/internal/batch"
)

// maxKeys bounds a pass's memory. A log with more new keys takes several passes.
const maxKeys = 1 << 20

// sieve decides which records a compaction keeps. It does no I/O.
type sieve struct {
	seeds   [2]maphash.Seed
	latest  map[[2]uint64]int64 // by a 128-bit hash of the key
	aborted map[int64][]Aborted // by producer
	upTo    int64               // batches from here on are kept as they are
	horizon int64               // tombstones and spent markers below this go
	hasData map[int64]bool      // producers with a batch since their last marker
	decoder batch.Decoder

	tombstone      int64 // as Extent.Tombstone
	droppedMarkers map[int64]bool
}

func newSieve(aborted []Aborted, horizon int64) *sieve {
	s := &sieve{
		seeds: [2]maphash.Seed{maphash.MakeSeed(), maphash.MakeSeed()}, horizon: horizon,
		latest: map[[2]uint64]int64{}, aborted: map[int64][]Aborted{}, hasData: map[int64]bool{},
	}
	for _, a := range aborted {
		s.aborted[a.ProducerID] = append(s.aborted[a.ProducerID], a)
	}
	return s
}

func (s *sieve) hash(key []byte) [2]uint64 {
	return [2]uint64{maphash.Bytes(s.seeds[0], key), maphash.Bytes(s.seeds[1], key)}
}

func (s *sieve) isAborted(b batch.Batch) bool {
	list := s.aborted[b.ProducerID()]
	i := sort.Search(len(list), func(i int) bool { return list[i].Last > b.BaseOffset() })
	return b.Has(batch.Transactional) && i < len(list) && list[i].First <= b.LastOffset()
}

// learn notes where each key of a batch not yet compacted was last written.
func (s *sieve) learn(b batch.Batch) error {
	if len(s.latest) >= maxKeys {
		s.upTo = b.BaseOffset()
		return errStop
	}
	if b.Has(batch.Control) || s.isAborted(b) {
		return nil
	}
	return s.decoder.Each(b, func(r batch.Raw) error {
		key, _, err := r.KeyValue()
		if key != nil {
			s.latest[s.hash(key)] = r.Offset
		}
		return err
	})
}

// sift appends what survives of a batch to dst.
func (s *sieve) sift(dst []byte, b batch.Batch) ([]byte, error) {
	switch id := b.ProducerID(); {
	case b.BaseOffset() >= s.upTo:
		return append(dst, b...), nil
	case b.Has(batch.Control):
		needed := s.hasData[id] || b.BaseOffset() >= s.horizon
		if delete(s.hasData, id); needed {
			return append(dst, b...), nil
		}
		s.droppedMarkers[b.BaseOffset()] = true
		return dst, nil
	case b.Has(batch.Transactional):
		if s.hasData[id] = true; s.isAborted(b) {
			return dst, nil
		}
	case b.Count() == 0:
		return dst, nil
	}
	return s.decoder.Filter(dst, b, s.keeps)
}

func (s *sieve) keeps(r batch.Raw) bool {
	key, value, err := r.KeyValue()
	switch {
	case err != nil:
		return true // what cannot be understood is not ours to delete
	case key == nil || s.latest[s.hash(key)] > r.Offset:
		return false
	case value != nil:
		return true
	case r.Offset < s.horizon:
		return false
	}
	if s.tombstone == 0 {
		s.tombstone = r.Offset + 1
	}
	return true
}
