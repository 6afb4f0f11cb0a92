package broker

import (
	"context"
	"math/bits"
	"runtime"
	"slices"
	"sync"
	"time"

	"golang.org/x/sync/semaphore"

	"lifeboat/broker/cluster"
	"lifeboat/internal/batch"
)

const (
	// maxControlRequestBytes bounds the requests without records. It lets a fetch name all of max.partitions.
	maxControlRequestBytes = 16 << 20
	maxLoginRequestBytes   = 16 << 10
	// maxNewTopics bounds the topics in one CreateTopics, whose answer lists all settings of each.
	maxNewTopics = 10_000
	// maxPipelined bounds the unanswered writes on one connection.
	maxPipelined = 256
	// stallTimeout is how long a client may take over logging in or one frame.
	stallTimeout = time.Minute
)

// limits is the settings that are read once, at start.
type limits struct {
	cluster.Layers
	requestBytes, bufferedBytes, fetchBytes int64
	offsetMetadataBytes                     int
	idle                                    time.Duration
}

func readLimits(l cluster.Layers) limits {
	return limits{
		Layers:       l,
		requestBytes: l.Int("socket.request.max.bytes"), bufferedBytes: l.Int("queued.max.request.bytes"),
		fetchBytes: l.Int("fetch.max.bytes"), offsetMetadataBytes: int(l.Int("offset.metadata.max.bytes")),
		idle: l.Millis("connections.max.idle.ms"),
	}
}

// distinctBy drops repeated items, which would let a small request ask for a vast answer.
func distinctBy[T any, K comparable](items []T, key func(T) K) []T {
	seen := map[K]bool{}
	return slices.DeleteFunc(items, func(item T) bool {
		again := seen[key(item)]
		seen[key(item)] = true
		return again
	})
}

func distinct[T comparable](items []T) []T { return distinctBy(items, func(item T) T { return item }) }

// framePool lends the buffers that requests are read into, within a budget.
type framePool struct {
	budget  *semaphore.Weighted
	limit   int64
	classes [33]sync.Pool // of *[]byte, by the logarithm of their size
}

func newFramePool(limit int64) *framePool {
	return &framePool{budget: semaphore.NewWeighted(limit), limit: limit}
}

// cost lets small requests pass, so that heartbeats never queue behind bulk
// data, and lets one that is above the whole budget through on its own.
func (p *framePool) cost(class int) int64 {
	if 1<<class <= maxLoginRequestBytes {
		return 0
	}
	return min(1<<class, p.limit)
}

func (p *framePool) get(ctx context.Context, size int) (*[]byte, error) {
	class := bits.Len(uint(size - 1))
	if cost := p.cost(class); cost > 0 {
		if err := p.budget.Acquire(ctx, cost); err != nil {
			return nil, err
		}
	}
	buf, ok := p.classes[class].Get().(*[]byte)
	if !ok {
		buf = new(make([]byte, 1<<class))
	}
	*buf = (*buf)[:size]
	return buf, nil
}

func (p *framePool) put(buf *[]byte) {
	const largestKept = 16 << 20
	class := bits.Len(uint(cap(*buf) - 1))
	if cap(*buf) <= largestKept {
		p.classes[class].Put(buf)
	}
	if cost := p.cost(class); cost > 0 {
		p.budget.Release(cost)
	}
}

// decoderPool bounds how many batches are inflated at once, and so their memory.
type decoderPool struct {
	slots chan struct{}
	idle  *sync.Pool
}

func newDecoderPool() decoderPool {
	return decoderPool{make(chan struct{}, runtime.GOMAXPROCS(0)), &sync.Pool{New: func() any { return new(batch.Decoder) }}}
}

func (p decoderPool) get() *batch.Decoder {
	p.slots <- struct{}{}
	decoder, _ := p.idle.Get().(*batch.Decoder)
	return decoder
}

func (p decoderPool) put(decoder *batch.Decoder) {
	p.idle.Put(decoder)
	<-p.slots
}
