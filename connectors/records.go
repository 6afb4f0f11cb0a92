package connectors

import (
	"context"
	"encoding/json"
	"maps"
	"slices"
	"strings"

	"lifeboat/internal/batch"
)

// A Reader opens chunks, for sinks that want single records. The zero value is
// ready. It reuses its memory and is not safe for concurrent use.
type Reader struct {
	decoder batch.Decoder
	record  Record
}

// Each calls visit with the chunk's records in order, and stops at its first
// error. A record and its bytes are valid only during the call.
func (r *Reader) Each(c *Chunk, visit func(*Record) error) error {
	routes := c.Routes
	for b := range batch.All(c.Data) {
		err := r.decoder.Each(b, func(raw batch.Raw) (err error) {
			r.record.Partition, r.record.Topic = c.Partition, c.Partition.Topic
			if len(routes) > 0 {
				r.record.Topic, routes = routes[0], routes[1:]
			}
			if r.record.Record, err = r.decoder.Decode(raw); err != nil {
				return err
			}
			return visit(&r.record)
		})
		if err != nil {
			return err
		}
	}
	return nil
}

// A Batcher gathers one partition's records into chunks, for sources that get
// them singly. The zero value is ready. It is not safe for concurrent use.
type Batcher struct{ builder batch.Builder }

// Add copies a record in. Offsets must rise, and stay within 2^31 of a chunk's first.
func (b *Batcher) Add(m *Message) { b.builder.Add(m) }

// Count returns the number of records waiting.
func (b *Batcher) Count() int { return int(b.builder.Count()) }

// Full reports whether enough is waiting for a chunk of a good size.
func (b *Batcher) Full() bool { return b.builder.Size() >= 512<<10 }

// Chunk returns the waiting records, which may be none, as a chunk that ends at
// next. It waits for room in the budget, and empties the batcher even on error.
func (b *Batcher) Chunk(ctx context.Context, memory *Memory, p Partition, next Position) (*Chunk, error) {
	next.Started = true
	c := &Chunk{Partition: p, Next: next}
	if data := b.builder.Batch(); data != nil {
		var err error
		if c.Buffer, err = memory.Acquire(ctx, len(data)); err != nil {
			return nil, err
		}
		data.Seal()
		c.Data = append(c.Buffer.Bytes[:0], data...)
	}
	return c, nil
}

type placed struct {
	Partition
	Position
}

// MarshalJSON writes the positions as a list, in order of partition.
func (ps Positions) MarshalJSON() ([]byte, error) {
	list := make([]placed, 0, len(ps))
	for _, p := range slices.SortedFunc(maps.Keys(ps), Partition.Compare) {
		list = append(list, placed{p, ps[p]})
	}
	return json.Marshal(list)
}

// UnmarshalJSON reads what MarshalJSON wrote. The result is never nil.
func (ps *Positions) UnmarshalJSON(text []byte) error {
	var list []placed
	err := json.Unmarshal(text, &list)
	*ps = make(Positions, len(list))
	for _, p := range list {
		(*ps)[p.Partition] = p.Position
	}
	return err
}

// Compare orders partitions by topic and then by number.
func (p Partition) Compare(q Partition) int {
	if order := strings.Compare(p.Topic, q.Topic); order != 0 {
		return order
	}
	return int(p.Index) - int(q.Index)
}
