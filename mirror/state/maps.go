package state

import (
	"context"
	"fmt"
	"strconv"
	"strings"

	"github.com/twmb/franz-go/pkg/kerr"

	"lifeboat/connectors"
	"lifeboat/internal/batch"
	"lifeboat/internal/kafkaclient"
	"lifeboat/mirror/offsetmap"
)

// Offset maps grow for as long as the target keeps records, so their chunks stay
// in the topic. A store remembers where each is, and holds only those that were
// written or read lately.
const (
	pageChunks  = 32
	cachedBytes = 16 << 20
)

// A place is where a chunk is in the topic, and the first source offset in it.
type place struct {
	after  int64 // its offset plus one, so that the zero place holds nothing
	source int64
}

type page [pageChunks]place

// A mapIndex has the places of every partition's chunks, by page number.
type mapIndex struct {
	pages map[connectors.Partition]map[int64]*page
	// The cache is by offset. When fresh is half of it, stale is dropped.
	fresh, stale map[int64][]byte
	freshBytes   int
}

func newMapIndex() *mapIndex {
	return &mapIndex{pages: map[connectors.Partition]map[int64]*page{}, fresh: map[int64][]byte{}}
}

// parseChunkKey is the inverse of chunkKey. Topic names need no escaping.
func parseChunkKey(key string) (p connectors.Partition, number int64, ok bool) {
	rest, ok := strings.CutPrefix(key, version+chunkKind+"/")
	if !ok {
		return p, 0, false
	}
	topic, rest, _ := strings.Cut(rest, "/")
	indexText, numberText, _ := strings.Cut(rest, "/")
	index, indexErr := strconv.ParseInt(indexText, 10, 32)
	number, numberErr := strconv.ParseInt(numberText, 10, 64)
	return connectors.Partition{Topic: topic, Index: int32(index)}, number, indexErr == nil && numberErr == nil && number >= 0
}

func (x *mapIndex) place(p connectors.Partition, number int64) place {
	if page := x.pages[p][number/pageChunks]; page != nil && number >= 0 {
		return page[number%pageChunks]
	}
	return place{}
}

// apply takes in a record of the map kind. A removal leaves no trace, since a
// chunk that came back through a late commit would lie outside its map's range.
func (x *mapIndex) apply(e entry) {
	p, number, ok := parseChunkKey(e.key)
	if !ok || x.place(p, number).after > e.offset+1 {
		return
	}
	if x.pages[p] == nil {
		x.pages[p] = map[int64]*page{}
	}
	pages, at := x.pages[p], place{}
	if pages[number/pageChunks] == nil {
		pages[number/pageChunks] = new(page)
	}
	if e.value != nil {
		at = place{e.offset + 1, offsetmap.Start(e.value)}
		x.keep(e.offset, e.value)
	}
	if pages[number/pageChunks][number%pageChunks] = at; *pages[number/pageChunks] == (page{}) {
		delete(pages, number/pageChunks)
	}
}

func (x *mapIndex) keep(offset int64, chunk []byte) {
	const overhead = 64
	if x.freshBytes += cap(chunk) + overhead; x.freshBytes > cachedBytes/2 {
		x.stale, x.fresh, x.freshBytes = x.fresh, map[int64][]byte{}, cap(chunk)+overhead
	}
	x.fresh[offset] = chunk
}

func (x *mapIndex) cached(offset int64) []byte {
	chunk := x.fresh[offset]
	if chunk == nil && x.stale[offset] != nil {
		chunk = x.stale[offset]
		x.keep(offset, chunk)
	}
	return chunk
}

// Chunks returns the sealed chunks of a partition's offset map. Reading one may ask the cluster.
func (s *Store) Chunks(ctx context.Context, p connectors.Partition) offsetmap.Chunks {
	return offsetmap.Chunks{
		Start: func(number int64) (int64, bool) {
			at := s.place(p, number)
			return at.source, at.after > 0
		},
		Read: func(number int64) ([]byte, error) { return s.chunkAt(ctx, s.place(p, number).after-1) },
	}
}

func (s *Store) place(p connectors.Partition, number int64) place {
	s.mu.RLock()
	defer s.mu.RUnlock()
	return s.maps.place(p, number)
}

func (s *Store) chunkAt(ctx context.Context, offset int64) ([]byte, error) {
	s.mu.Lock()
	chunk := s.maps.cached(offset)
	s.mu.Unlock()
	if chunk != nil || offset < 0 {
		return chunk, nil
	}
	err := s.talk(ctx, "reading", func() error {
		_, err := s.scan(ctx, offset, 1, func(e entry) error {
			if e.offset == offset {
				chunk = e.value
			}
			return nil
		})
		if err == nil && chunk == nil { // it was trimmed and cleaned since the last refresh
			err = fmt.Errorf("the offset map's chunk at offset %d is gone: %w", offset, kerr.OffsetNotAvailable)
		}
		return err
	})
	if err != nil {
		return nil, err
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.maps.keep(offset, chunk)
	return chunk, nil
}

// scan calls visit with the records of one fetch, committed or not, and returns the offset after them.
func (s *Store) scan(ctx context.Context, from int64, maxBytes int32, visit func(entry) error) (next int64, err error) {
	log, err := s.batches(ctx, from, maxBytes)
	if err != nil {
		return 0, err
	}
	for _, b := range log {
		if next = b.LastOffset() + 1; b.Has(batch.Control) {
			continue
		}
		entries, err := s.read(b)
		for i := 0; err == nil && i < len(entries); i++ {
			err = visit(entries[i])
		}
		if err != nil {
			return 0, err
		}
	}
	return next, nil
}

// EachChunk calls visit with every sealed chunk, in one pass over the topic. visit must not use the store.
func (s *Store) EachChunk(ctx context.Context, visit func(p connectors.Partition, number int64, chunk []byte) error) error {
	return s.talk(ctx, "reading", func() error {
		at, err := s.edge(ctx, kafkaclient.LogStart)
		for end := s.position(); err == nil && at < end; {
			at, err = s.scan(ctx, at, fetchBytes, func(e entry) error {
				if p, number, ok := parseChunkKey(e.key); ok && s.place(p, number).after == e.offset+1 {
					return visit(p, number, e.value)
				}
				return nil
			})
		}
		return err
	})
}

// Strays returns the numbers of a partition's chunks that are not part of m: an earlier copy's.
func (s *Store) Strays(p connectors.Partition, m *offsetmap.Map) (numbers []int64) {
	s.mu.RLock()
	defer s.mu.RUnlock()
	for n, page := range s.maps.pages[p] {
		for i, at := range page {
			if number := n*pageChunks + int64(i); at.after > 0 && !m.Has(number) {
				numbers = append(numbers, number)
			}
		}
	}
	return numbers
}
