package engine

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strconv"
	"sync"
	"sync/atomic"

	"lifeboat/connectors"
	"lifeboat/internal/batch"
)

// SetDeadLetter gives the pipeline a sink for bad records, which it closes with the rest.
func (p *Pipeline) SetDeadLetter(sink connectors.Sink) {
	p.letters = &deadLetters{sink: sink, env: p.Env, originals: map[connectors.Partition][]*original{}}
	p.Env.DeadLetter = p.letters.send
}

// deadLetters writes bad records to their sink. Each is durable there before
// the call returns, so no position ever moves past a record that is nowhere.
type deadLetters struct {
	sink      connectors.Sink
	env       *connectors.Env
	count     atomic.Int64
	inventory atomic.Pointer[connectors.Inventory] // the last announced

	mu     sync.Mutex
	isOpen bool
	reader connectors.Reader

	originalsMu sync.Mutex
	originals   map[connectors.Partition][]*original
}

// An original is a chunk as it was before the processors, kept until the sink
// can no longer refuse its records.
type original struct {
	chunk     *connectors.Chunk
	delivered atomic.Bool
}

func (d *deadLetters) send(ctx context.Context, bad []*connectors.RecordError) error {
	d.mu.Lock()
	defer d.mu.Unlock()
	if err := d.write(ctx, bad); err != nil {
		d.isOpen = false
		// The kind is hidden, or it would pass for a refusal by the pipeline's own sink.
		hidden := fmt.Errorf("dead-letter sink: %v", err)
		if connectors.IsRetriable(err) {
			return connectors.Retriable(hidden)
		}
		return hidden
	}
	if d.count.Add(int64(len(bad))) == int64(len(bad)) {
		d.env.Report.Addf(connectors.Note, "the first dead letter was %v", bad[0])
	}
	return nil
}

func (d *deadLetters) write(ctx context.Context, bad []*connectors.RecordError) error {
	if !d.isOpen {
		if _, err := d.sink.Open(ctx); err != nil {
			return err
		}
		d.isOpen = true
	}
	if previewer, ok := d.sink.(connectors.Previewer); ok && d.inventory.Load() != nil {
		if err := previewer.Preview(ctx, d.inventory.Load()); err != nil {
			return err
		}
	}
	bad = slices.SortedStableFunc(slices.Values(bad), func(a, b *connectors.RecordError) int {
		return cmp.Or(a.Partition.Compare(b.Partition), cmp.Compare(a.Offset, b.Offset))
	})
	var data []byte
	var builder batch.Builder
	for i, e := range bad {
		builder.Add(d.letter(e))
		if data = builder.Finish(data, batch.None); i+1 < len(bad) && bad[i+1].Partition == e.Partition {
			continue
		}
		c := &connectors.Chunk{Partition: e.Partition, Data: data, Next: connectors.Position{Started: true, Offset: e.Offset + 1}}
		if err := d.sink.Write(ctx, c); err != nil {
			return err
		}
		data = nil
	}
	return d.sink.Flush(ctx)
}

// letter returns the original record with the reason in its headers.
func (d *deadLetters) letter(e *connectors.RecordError) *connectors.Message {
	const longestReason = 1000
	m := d.findOriginal(e)
	m.Offset = e.Offset
	m.Headers = append(slices.Clip(m.Headers),
		connectors.Header{Key: "lifeboat.error", Value: fmt.Appendf(nil, "%.*s", longestReason, e.Err)},
		connectors.Header{Key: "lifeboat.pipeline", Value: []byte(d.env.Pipeline)},
		connectors.Header{Key: "lifeboat.topic", Value: []byte(e.Partition.Topic)},
		connectors.Header{Key: "lifeboat.partition", Value: strconv.AppendInt(nil, int64(e.Partition.Index), 10)},
		connectors.Header{Key: "lifeboat.offset", Value: strconv.AppendInt(nil, e.Offset, 10)},
	)
	return &m
}

func (d *deadLetters) findOriginal(e *connectors.RecordError) connectors.Message {
	d.originalsMu.Lock()
	defer d.originalsMu.Unlock()
	m := e.Message
	for _, o := range d.originals[e.Partition] {
		if o.chunk.Next.Offset < e.Offset {
			continue
		}
		for b := range batch.All(o.chunk.Data) {
			if b.BaseOffset() > e.Offset || b.LastOffset() < e.Offset {
				continue
			}
			// The batch has been decoded once already, so this cannot fail.
			_ = d.reader.Each(&connectors.Chunk{Data: b}, func(r *connectors.Record) error {
				if r.Offset == e.Offset {
					m = connectors.NewRecordError(r, nil).Message
				}
				return nil
			})
			return m
		}
	}
	return m
}

// keep takes a chunk over, and returns what to call once all of it has been delivered.
func (d *deadLetters) keep(c *connectors.Chunk) (delivered func()) {
	d.originalsMu.Lock()
	defer d.originalsMu.Unlock()
	o := &original{chunk: c}
	d.originals[c.Partition] = append(d.originals[c.Partition], o)
	return func() { o.delivered.Store(true) }
}

// forgetOriginals releases the chunks that have been delivered. It does nothing on nil.
func (d *deadLetters) forgetOriginals() {
	if d == nil {
		return
	}
	d.originalsMu.Lock()
	defer d.originalsMu.Unlock()
	for p, kept := range d.originals {
		for len(kept) > 0 && kept[0].delivered.Load() {
			kept[0].chunk.Release()
			kept = kept[1:]
		}
		if d.originals[p] = kept; len(kept) == 0 {
			delete(d.originals, p)
		}
	}
}

func (d *deadLetters) close() error {
	if d == nil {
		return nil
	}
	return d.sink.Close()
}
