// Package table keeps a map of JSON values in a compacted log. The broker's
// coordinators, and the metadata of a single node, live in one each.
//
// The entries of one Put are one batch, so a crash keeps all or none of them.
package table

import (
	"encoding/json"
	"fmt"
	"math"
	"time"

	"lifeboat/broker/log"
	"lifeboat/internal/batch"
)

// Policy has small segments, because a start reads all that is not compacted.
var Policy = log.Policy{
	SegmentBytes: 2 << 20, SegmentAge: math.MaxInt64,
	Compact: true, DirtyRatio: 0.5, MaxLag: math.MaxInt64,
}

// Entry sets a key. A nil Value deletes it.
type Entry struct {
	Key   string
	Value any
}

// Table is a map in a log.
type Table struct {
	Log         *log.Log
	LeaderEpoch int32 // under which it is written
}

// Put appends the entries, and returns what to wait for to know that they last.
func (t Table) Put(entries ...Entry) (log.Receipt, error) {
	if len(entries) == 0 {
		return log.Receipt{}, nil
	}
	now := time.Now()
	var builder batch.Builder
	for i, entry := range entries {
		record := batch.Record{Offset: int64(i), Timestamp: now.UnixMilli(), Key: []byte(entry.Key)}
		if entry.Value != nil {
			var err error
			if record.Value, err = json.Marshal(entry.Value); err != nil {
				return log.Receipt{}, err
			}
		}
		builder.Add(&record)
	}
	b := builder.Batch()
	b.Seal()
	at, err := t.Log.Append(b, log.Write{Policy: &Policy, LeaderEpoch: t.LeaderEpoch, Now: now}, log.Transaction{})
	return at.Receipt, err
}

// Load returns the value of every key, in no order.
func Load[T any](t Table) ([]T, error) {
	latest := map[string][]byte{}
	var decoder batch.Decoder
	w := t.Log.Watermarks()
	err := t.Log.Scan(w.Start, w.End, func(b batch.Batch) error {
		return decoder.Each(b, func(r batch.Raw) error {
			key, value, err := r.KeyValue()
			if value == nil {
				delete(latest, string(key))
			} else {
				latest[string(key)] = append(latest[string(key)][:0], value...)
			}
			return err
		})
	})
	if err != nil {
		return nil, fmt.Errorf("read %s: %w", t.Log.Name().Folder, err)
	}
	values := make([]T, 0, len(latest))
	for key, data := range latest {
		var value T
		if err := json.Unmarshal(data, &value); err != nil {
			return nil, fmt.Errorf("read %s: key %q: %w", t.Log.Name().Folder, key, err)
		}
		values = append(values, value)
	}
	return values, nil
}
