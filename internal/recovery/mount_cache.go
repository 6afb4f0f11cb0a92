package recovery

import (
	"container/list"
	"context"
	"slices"
	"sync"
	"sync/atomic"

	"lifeboat/connectors"
)

const (
	largestBlock  = 4 << 20
	largestWindow = 16 << 20
	// A continuous backup of a quiet topic has objects of a few hundred bytes. Counting each as
	// this much bounds how many the cache holds, and mostAhead how many one reader starts.
	smallestBlock = 32 << 10
	mostAhead     = 32
)

// A block is the batches of a partition from one offset up to another.
type block struct {
	partition  connectors.Partition
	from, next int64
	size       int64
	// guessed is set if the block was read ahead.
	guessed bool
	// asked is set once a reader has wanted the block, and followed once reading ahead of it has begun.
	asked, followed atomic.Bool

	loaded chan struct{}
	data   []byte
	err    error

	place *list.Element // nil once evicted; guarded by the cache's lock
}

func (b *block) wait(ctx context.Context) ([]byte, error) {
	select {
	case <-b.loaded:
		return b.data, b.err
	case <-ctx.Done():
		return nil, context.Cause(ctx)
	}
}

// A cache loads each block once for all readers, and drops the least recently
// wanted when they outgrow its limit.
type cache struct {
	ctx        context.Context // loads outlive the requests that start them
	cancel     context.CancelFunc
	background sync.WaitGroup
	limit      int64
	// demand and ahead bound the loads under way, apart so that no reader queues behind guesses.
	demand, ahead chan struct{}

	mu     sync.Mutex
	used   int64
	recent list.List
	blocks map[connectors.Partition][]*block
}

// newCache leaves most of the budget to loads under way and to evicted blocks not yet collected.
func newCache(ctx context.Context, budget int64) *cache {
	loads := max(budget/8/largestBlock, 1)
	c := &cache{limit: budget / 3, demand: make(chan struct{}, loads), ahead: make(chan struct{}, loads), blocks: map[connectors.Partition][]*block{}}
	c.ctx, c.cancel = context.WithCancel(ctx)
	return c
}

func (c *cache) close() {
	c.cancel()
	c.background.Wait()
}

// window is how many bytes each partition being read may have loaded ahead.
func (c *cache) window() int64 {
	c.mu.Lock()
	defer c.mu.Unlock()
	return min(c.limit/2/int64(max(len(c.blocks), 1)), largestWindow)
}

func (c *cache) find(p connectors.Partition, offset int64) *block {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.findLocked(p, offset)
}

func (c *cache) findLocked(p connectors.Partition, offset int64) *block {
	for _, b := range slices.Backward(c.blocks[p]) { // readers are mostly at the latest
		if b.from <= offset && offset < b.next {
			c.recent.MoveToFront(b.place)
			return b
		}
	}
	return nil
}

// load starts reading b and returns it, unless another block with offset has come in meanwhile.
func (c *cache) load(b *block, offset int64, slots chan struct{}, read func(context.Context) ([]byte, error)) *block {
	c.mu.Lock()
	defer c.mu.Unlock()
	if other := c.findLocked(b.partition, offset); other != nil {
		return other
	}
	for c.used+b.size > c.limit && c.recent.Len() > 0 {
		c.evict(c.recent.Back().Value.(*block))
	}
	b.loaded, b.place = make(chan struct{}), c.recent.PushFront(b)
	c.used, c.blocks[b.partition] = c.used+b.size, append(c.blocks[b.partition], b)
	c.background.Go(func() {
		defer close(b.loaded)
		slots <- struct{}{}
		defer func() { <-slots }()
		if b.data, b.err = read(c.ctx); b.err != nil {
			c.mu.Lock()
			defer c.mu.Unlock()
			c.evict(b) // so that the next reader tries again
		}
	})
	return b
}

func (c *cache) evict(b *block) {
	if b.place == nil {
		return
	}
	c.recent.Remove(b.place)
	b.place, c.used = nil, c.used-b.size
	if c.blocks[b.partition] = slices.DeleteFunc(c.blocks[b.partition], func(other *block) bool { return other == b }); len(c.blocks[b.partition]) == 0 {
		delete(c.blocks, b.partition)
	}
}
