package recovery

import (
	"bytes"
	"context"
	"fmt"

	"github.com/twmb/franz-go/pkg/kerr"

	"lifeboat/backup"
	"lifeboat/backup/object"
	"lifeboat/broker"
	"lifeboat/connectors"
	"lifeboat/internal/batch"
)

// A partition is a [broker.Partition] that reads from a backup through the cache.
type partition struct {
	view  *backup.View
	id    connectors.Partition
	span  connectors.Span
	cache *cache
}

func (p *partition) Bounds() (start, end int64) { return p.span.Start, p.span.End }

func (p *partition) Read(ctx context.Context, offset int64, _ int) ([]byte, error) {
	for offset < p.span.End {
		// A reader that is waiting gets the least that will do, and the rest follows.
		b, err := p.block(ctx, offset, 0, p.cache.demand)
		if b == nil || err != nil {
			return nil, p.explain(err)
		}
		// Reading ahead of a first request would only hold up its answer.
		readsOn := b.guessed || b.asked.Swap(true) || p.cache.find(p.id, b.from-1) != nil
		if readsOn && b.followed.CompareAndSwap(false, true) {
			p.cache.background.Go(func() { p.readAhead(b) })
		}
		data, err := b.wait(ctx)
		if err != nil && b.guessed && ctx.Err() == nil {
			continue // the fault may lie in a part that this reader has not reached
		} else if err != nil {
			return nil, p.explain(err)
		}
		for len(data) > 0 && batch.Batch(data).LastOffset() < offset {
			data = data[batch.Batch(data).Size():]
		}
		if len(data) > 0 {
			return data, nil
		}
		offset = b.next
	}
	return nil, nil
}

// block returns the block that holds offset or follows it, which may still be loading, or nil at the end.
func (p *partition) block(ctx context.Context, offset int64, size int, slots chan struct{}) (*block, error) {
	if b := p.cache.find(p.id, offset); b != nil {
		return b, nil
	}
	located, err := p.view.Locate(ctx, p.id, offset, size)
	if located == nil || err != nil {
		return nil, err
	}
	b := &block{partition: p.id, from: min(offset, located.From), next: located.Next, size: int64(max(located.Bytes, smallestBlock)), guessed: slots == p.cache.ahead}
	return p.cache.load(b, offset, slots, func(ctx context.Context) ([]byte, error) { return readDetached(ctx, located) }), nil
}

// readDetached returns a block's batches as a restore would write them.
func readDetached(ctx context.Context, located *backup.Block) ([]byte, error) {
	chunk, err := located.Read(ctx)
	if err != nil {
		return nil, err
	}
	defer chunk.Release()
	for b := range batch.All(chunk.Data) {
		b.Detach()
		b.Seal()
	}
	// The broker does not say when it has finished sending, so the bytes cannot stay pooled.
	return bytes.Clone(chunk.Data), nil
}

// readAhead starts loading what follows a block, once that has reached its reader.
func (p *partition) readAhead(after *block) {
	if _, err := after.wait(p.cache.ctx); err != nil {
		return
	}
	window := p.cache.window()
	for n, ahead, offset := 0, int64(0), after.next; n < mostAhead && ahead+after.size <= window && offset < p.span.End; n++ {
		b, err := p.block(p.cache.ctx, offset, int(min(window/4, largestBlock)), p.cache.ahead)
		if b == nil || err != nil {
			return // a reader that gets there meets the error itself
		}
		ahead, offset = ahead+b.size, b.next
	}
}

func (p *partition) OffsetForTime(ctx context.Context, timestamp int64) (offset, found int64, err error) {
	if timestamp == broker.LatestTime {
		timestamp = p.view.MaxTimestamp(p.id)
	}
	offset, found, err = p.view.OffsetAt(ctx, p.id, timestamp)
	return offset, found, p.explain(err)
}

// explain has clients stop at damage, which no retry will mend.
func (p *partition) explain(err error) error {
	if object.IsDamage(err) {
		return fmt.Errorf("%w: %w", err, kerr.CorruptMessage)
	}
	return err
}
