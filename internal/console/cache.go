package console

import (
	"context"
	"net/http"
	"sync"
	"time"
)

const (
	loadTimeout = 45 * time.Second
	// answerWithin is how long a request waits for a load.
	answerWithin = 5 * time.Second
)

// A cache spares clusters and buckets: however many ask, each name is loaded by
// one of them at a time, and not again while the outcome is fresh.
type cache[T any] struct {
	fresh      time.Duration
	background func(func(context.Context))
	load       func(ctx context.Context, name string) (T, error)

	mu      sync.Mutex
	entries map[string]*entry[T]
}

type entry[T any] struct {
	value   T
	err     error
	at      time.Time     // when the last finished load began
	loading chan struct{} // closed when the load under way ends
}

// peek returns what is known without waiting. It starts a load if that is stale, or older than since.
func (c *cache[T]) peek(name string, since time.Time) entry[T] {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.entries == nil {
		c.entries = map[string]*entry[T]{}
	}
	e := c.entries[name]
	if e == nil {
		e = new(entry[T])
		c.entries[name] = e
	}
	if e.loading == nil && (time.Since(e.at) > c.fresh || e.at.Before(since)) {
		loading, began := make(chan struct{}), time.Now()
		e.loading = loading
		c.background(func(ctx context.Context) {
			defer close(loading)
			ctx, cancel := context.WithTimeout(ctx, loadTimeout)
			defer cancel()
			value, err := c.load(ctx, name)
			c.mu.Lock()
			defer c.mu.Unlock()
			*e = entry[T]{value: value, err: err, at: began}
		})
	}
	return *e
}

// get is peek, but gives a load under way a few seconds to end.
func (c *cache[T]) get(ctx context.Context, name string, since time.Time) (T, error) {
	e := c.peek(name, since)
	if e.loading != nil {
		select {
		case <-e.loading:
			c.mu.Lock()
			e = *c.entries[name]
			c.mu.Unlock()
		case <-time.After(answerWithin):
		case <-ctx.Done():
		}
	}
	if e.at.IsZero() {
		return e.value, refuse(http.StatusGatewayTimeout, "still waiting for an answer about %s", name)
	}
	return e.value, e.err
}
