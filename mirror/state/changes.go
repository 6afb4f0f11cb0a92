package state

import (
	"encoding/json"
	"time"

	"lifeboat/internal/batch"
)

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
