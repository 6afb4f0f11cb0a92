// Package state keeps what restores and mirrors know about their copies in the
// target cluster itself, in one partition of a compacted topic.
//
// Invariants:
//   - A [Store] shows committed records only, and for each key the latest.
//   - It reads past open transactions instead of waiting for them, so one
//     pipeline's crash never holds up another.
//   - Plain writes land in order, so a record comes after those that it refers to.
//   - Its memory follows the records that exist, and not those that were removed.
package state

import (
	"bytes"
	"encoding/json"
	"fmt"
	"net/url"
	"slices"
	"strings"
	"sync"
	"time"

	"lifeboat/connectors"
	"lifeboat/internal/batch"
	"lifeboat/internal/kafkaclient"
)

// A Store is a view of a cluster's state topic, as of the last [Store.Refresh].
// It is safe for concurrent use.
type Store struct {
	client *kafkaclient.Client

	io        sync.Mutex // guards the fields below
	conn      *kafkaclient.Conn
	topicID   [16]byte
	decoder   batch.Decoder
	refreshed time.Time

	mu      sync.RWMutex
	next    int64                       // the offset to read
	entries map[string]map[string]entry // by kind and key
	maps    *mapIndex                   // nil if offset maps are passed over
	open    map[int64][]entry           // by producer: records of transactions that have not ended
	// removed are the keys of entries that are kept only to outrank an open transaction's.
	removed []string
}

type entry struct {
	key    string
	value  []byte // nil once deleted
	offset int64
}

// New returns an empty store, which connects on first use. It passes over offset maps.
func New(client *kafkaclient.Client) *Store {
	return &Store{client: client, entries: map[string]map[string]entry{}, open: map[int64][]entry{}}
}

// NewWithMaps returns a store that can also translate offsets.
func NewWithMaps(client *kafkaclient.Client) *Store {
	s := New(client)
	s.maps = newMapIndex()
	return s
}

func kindOf(key string) string {
	kind, _, _ := strings.Cut(strings.TrimPrefix(key, version), "/")
	return kind
}

// Get returns a record, and whether it is there.
func Get[T any](s *Store, key Key[T]) (v T, ok bool, err error) {
	raw := s.value(string(key))
	if raw == nil {
		return v, false, nil
	}
	return v, true, unmarshal(string(key), raw, &v)
}

func unmarshal(key string, raw []byte, v any) error {
	if err := json.Unmarshal(raw, v); err != nil {
		return fmt.Errorf("the record %s in the topic %s is damaged: %w", key, connectors.StateTopic, err)
	}
	return nil
}

func (s *Store) value(key string) []byte {
	s.mu.RLock()
	defer s.mu.RUnlock()
	return s.entries[kindOf(key)][key].value
}

// list returns the records under a prefix, by the rest of their keys.
func list[T any](s *Store, prefix string) (map[string]T, error) {
	s.mu.RLock()
	defer s.mu.RUnlock()
	prefix += "/"
	found := map[string]T{}
	for key, e := range s.entries[kindOf(prefix)] {
		rest, ok := strings.CutPrefix(key, prefix)
		if !ok || e.value == nil {
			continue
		}
		var v T
		if err := unmarshal(key, e.value, &v); err != nil {
			return nil, err
		}
		if name, err := url.PathUnescape(rest); err == nil {
			found[name] = v
		}
	}
	return found, nil
}

// Decided reports whether the store has read past an offset, and past the end
// of the transaction that wrote it.
func (s *Store) Decided(offset int64) bool {
	s.mu.RLock()
	defer s.mu.RUnlock()
	for _, entries := range s.open {
		if slices.ContainsFunc(entries, func(e entry) bool { return e.offset == offset }) {
			return false
		}
	}
	return s.next > offset
}

// Awaits reports whether a producer has records whose transaction has not ended.
func (s *Store) Awaits(producerID int64) bool {
	s.mu.RLock()
	defer s.mu.RUnlock()
	return len(s.open[producerID]) > 0
}

// consume takes in the next batch of the log.
func (s *Store) consume(b batch.Batch) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	if b.Has(batch.Control) {
		commit, abort, err := s.decoder.Marker(b)
		if err != nil {
			return err
		}
		if commit {
			s.apply(s.open[b.ProducerID()])
		}
		if commit || abort {
			delete(s.open, b.ProducerID())
		}
	} else if entries, err := s.read(b); err != nil {
		return err
	} else if b.Has(batch.Transactional) {
		s.open[b.ProducerID()] = append(s.open[b.ProducerID()], entries...)
	} else {
		s.apply(entries)
	}
	s.next = b.LastOffset() + 1
	s.sweep()
	return nil
}

func (s *Store) read(b batch.Batch) (entries []entry, err error) {
	err = s.decoder.Each(b, func(r batch.Raw) error {
		key, value, err := r.KeyValue()
		if err == nil && !bytes.HasPrefix(key, []byte(version)) {
			err = errForeign(key, r.Offset)
		}
		entries = append(entries, entry{string(key), bytes.Clone(value), r.Offset})
		return err
	})
	return entries, err
}

func errForeign(key []byte, offset int64) error {
	var found int
	if _, err := fmt.Sscanf(string(key), "v%d/", &found); err == nil && found > 1 {
		return fmt.Errorf("offset %d has format version %d, from a newer Lifeboat, and this one reads version 1; upgrade Lifeboat", offset, found)
	}
	return fmt.Errorf("offset %d has the key %.40q, which is not Lifeboat's; nothing else may write to this topic", offset, key)
}

func (s *Store) apply(entries []entry) {
	for _, e := range entries {
		kind := kindOf(e.key)
		if kind == chunkKind {
			if s.maps != nil {
				s.maps.apply(e)
			}
			continue
		}
		if s.entries[kind] == nil {
			s.entries[kind] = map[string]entry{}
		}
		if old, ok := s.entries[kind][e.key]; !ok || old.offset <= e.offset {
			if s.entries[kind][e.key] = e; e.value == nil {
				s.removed = append(s.removed, e.key)
			}
		}
	}
}

// sweep forgets the removals that no earlier record can follow any longer.
func (s *Store) sweep() {
	if len(s.open) > 0 {
		return
	}
	for _, key := range s.removed {
		// One that was put and not yet read back is listed again when it is.
		if kind := s.entries[kindOf(key)]; kind[key].value == nil && kind[key].offset < s.next {
			delete(kind, key)
		}
	}
	s.removed = nil
}
