package connectors

import (
	"context"
	"math/bits"
	"sync"
	"sync/atomic"
)

// DefaultMemory is the budget of a process that sets none.
const DefaultMemory = 256 << 20

// Memory is a process's budget for record data, and the pool that buffers come from.
//
// Sources call Acquire, which waits while the budget is used up. Sinks call
// Take, which never waits, because a sink that waited for memory could be the
// one holding it. What a sink takes holds the sources back in turn, so a sink
// only has to keep its own share bounded.
type Memory struct {
	limit int64

	mu       sync.Mutex
	used     int64
	idle     int64
	free     map[int][][]byte // by capacity
	released chan struct{}    // closed on release; nil while nobody waits
	watchers map[chan struct{}]struct{}
}

// NewMemory returns a budget of limit bytes.
func NewMemory(limit int64) *Memory {
	return &Memory{limit: limit, free: map[int][][]byte{}, watchers: map[chan struct{}]struct{}{}}
}

// Limit returns the size of the budget.
func (m *Memory) Limit() int64 { return m.limit }

// Used returns the bytes in buffers that have not been released.
func (m *Memory) Used() int64 {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.used
}

// sourceShare is how far sources may fill the budget. The rest is left for
// what sinks take and for the codecs' own state.
func (m *Memory) sourceShare() int64 { return m.limit / 4 * 3 }

// Acquire returns a buffer of n bytes with arbitrary content, waiting until
// there is room. A request too large ever to fit is let through on its own.
func (m *Memory) Acquire(ctx context.Context, n int) (*Buffer, error) {
	size := sizeClass(n)
	for {
		m.mu.Lock()
		if m.used+min(int64(size), m.sourceShare()/2) <= m.sourceShare() {
			return m.takeAndUnlock(n, size), nil
		}
		if m.released == nil {
			m.released = make(chan struct{})
		}
		released := m.released
		for w := range m.watchers {
			select {
			case w <- struct{}{}:
			default:
			}
		}
		m.mu.Unlock()
		select {
		case <-released:
		case <-ctx.Done():
			return nil, context.Cause(ctx)
		}
	}
}

// Take returns a buffer of n bytes with arbitrary content at once.
func (m *Memory) Take(n int) *Buffer {
	m.mu.Lock()
	return m.takeAndUnlock(n, sizeClass(n))
}

func (m *Memory) takeAndUnlock(n, size int) *Buffer {
	b := &Buffer{memory: m}
	b.refs.Store(1)
	m.used += int64(size)
	if len(m.free[size]) > 0 {
		b.whole = m.pop(size)
	} else {
		m.evict()
	}
	m.mu.Unlock()
	if b.whole == nil {
		b.whole = make([]byte, size)
	}
	b.Bytes = b.whole[:n]
	return b
}

func (m *Memory) pop(size int) []byte {
	list := m.free[size]
	last := list[len(list)-1]
	list[len(list)-1] = nil
	m.free[size] = list[:len(list)-1]
	m.idle -= int64(size)
	return last
}

// evict drops idle buffers until they fit beside those in use.
func (m *Memory) evict() {
	for size := range m.free {
		for len(m.free[size]) > 0 && m.used+m.idle > m.sourceShare() {
			m.pop(size)
		}
	}
}

func (m *Memory) put(whole []byte) {
	m.mu.Lock()
	defer m.mu.Unlock()
	size := len(whole)
	m.used -= int64(size)
	if m.used+m.idle+int64(size) <= m.sourceShare() {
		m.free[size] = append(m.free[size], whole)
		m.idle += int64(size)
	}
	if m.released != nil {
		close(m.released)
		m.released = nil
	}
}

// Short reports whether a source is waiting for memory.
func (m *Memory) Short() bool {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.released != nil
}

// Pressure returns a channel that receives when a source has to wait for
// memory, which is the time to flush, and a function that ends the watch.
func (m *Memory) Pressure() (<-chan struct{}, func()) {
	w := make(chan struct{}, 1)
	m.mu.Lock()
	defer m.mu.Unlock()
	m.watchers[w] = struct{}{}
	return w, func() {
		m.mu.Lock()
		defer m.mu.Unlock()
		delete(m.watchers, w)
	}
}

// sizeClass rounds n up by at most a quarter, so that buffers can be reused.
func sizeClass(n int) int {
	const smallest = 512
	if n <= smallest {
		return smallest
	}
	step := 1 << (bits.Len(uint(n-1)) - 3)
	return (n + step - 1) &^ (step - 1)
}

// A Buffer is counted against the budget until its last reference is released.
// Its methods do nothing on nil.
type Buffer struct {
	// Bytes may be resliced up to its capacity.
	Bytes []byte

	whole  []byte
	memory *Memory
	refs   atomic.Int32
}

// Retain adds a reference and returns b.
func (b *Buffer) Retain() *Buffer {
	if b != nil {
		b.refs.Add(1)
	}
	return b
}

// Release drops a reference. After the last one the bytes belong to someone else.
func (b *Buffer) Release() {
	if b == nil {
		return
	}
	switch refs := b.refs.Add(-1); {
	case refs == 0:
		b.memory.put(b.whole)
	case refs < 0:
		panic("connectors: a buffer was released twice")
	}
}
