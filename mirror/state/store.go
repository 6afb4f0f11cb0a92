// Package state keeps what restores and mirrors know about their copies in the
// target cluster itself, in one partition of a compacted topic.
//
// Invariants:
//   - A [Store] shows committed records only, and for each key the latest.
//   - It reads past open transactions instead of waiting for them, so one
//     pipeline's crash never holds up another.
//   - Plain writes land in order, so a record comes after those that it refers to.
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

	io      sync.Mutex // guards the fields below
	conn    *kafkaclient.Conn
	topicID [16]byte
	decoder batch.Decoder

	mu      sync.RWMutex
	next    int64 // the offset to read
	entries map[string]entry
	open    map[int64][]entry // by producer: records of transactions that have not ended
}

type entry struct {
	key    string
	value  []byte // nil once deleted
	offset int64
}

// New returns an empty store, which connects on first use.
func New(client *kafkaclient.Client) *Store {
	return &Store{client: client, entries: map[string]entry{}, open: map[int64][]entry{}}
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
	return s.entries[key].value
}

// list returns the records under a prefix, by the rest of their keys.
func list[T any](s *Store, prefix string) (map[string]T, error) {
	s.mu.RLock()
	defer s.mu.RUnlock()
	prefix += "/"
	found := map[string]T{}
	for key, e := range s.entries {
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
	return nil
}

func (s *Store) read(b batch.Batch) (entries []entry, err error) {
	err = s.decoder.Each(b, func(r batch.Raw) error {
		key, value, err := r.KeyValue()
		if err == nil && !bytes.HasPrefix(key, []byte(version)) {
			err = fmt.Errorf("offset %d of the topic %s was written by a newer Lifeboat or by something else; upgrade Lifeboat",
				r.Offset, connectors.StateTopic)
		}
		entries = append(entries, entry{string(key), bytes.Clone(value), r.Offset})
		return err
	})
	return entries, err
}

func (s *Store) apply(entries []entry) {
	for _, e := range entries {
		if old, ok := s.entries[e.key]; !ok || old.offset <= e.offset {
			s.entries[e.key] = e
		}
	}
}

// Changes are records to write, in order. The zero value is empty.
type Changes struct{ entries []entry }

// Set adds a record to c.
func Set[T any](c *Changes, key Key[T], v T) {
	raw, err := json.Marshal(v)
	if err != nil {
		panic(err) // this package's types always encode
	}
	c.entries = append(c.entries, entry{key: string(key), value: raw})
}

// Delete adds the removal of a record to c.
func Delete[T any](c *Changes, key Key[T]) { c.entries = append(c.entries, entry{key: string(key)}) }

// SetChunk adds a sealed chunk of a partition's offset map, or with nil its removal.
func (c *Changes) SetChunk(topic string, index int32, number int64, chunk []byte) {
	c.entries = append(c.entries, entry{key: chunkKey(topic, index, number), value: chunk})
}

// Empty reports whether there is nothing to write.
func (c *Changes) Empty() bool { return len(c.entries) == 0 }

// Batches returns the records as batches for the state topic.
func (c *Changes) Batches() (batches []batch.Batch) {
	const batchSize = 512 << 10
	var w batch.Builder
	now := time.Now().UnixMilli()
	for i, e := range c.entries {
		w.Add(&batch.Record{Offset: int64(w.Count()), Timestamp: now, Key: []byte(e.key), Value: e.value})
		if w.Size() >= batchSize || i == len(c.entries)-1 {
			batches = append(batches, w.Finish(nil, batch.Snappy))
		}
	}
	return batches
}
