package backup

import (
	"bytes"
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"go.uber.org/goleak"

	"lifeboat/internal/store"
)

// buckets holds the tests' stores by location, each of which starts with "fake-".
var (
	buckets     sync.Map
	bucketCount atomic.Int64
)

func TestMain(m *testing.M) {
	openStore = func(ctx context.Context, location, dir string) (store.Store, error) {
		if b, ok := buckets.Load(location); ok {
			return b.(*fakeBucket), nil
		}
		return store.Open(ctx, location, dir)
	}
	goleak.VerifyTestMain(m, goleak.IgnoreCurrent())
}

// A fakeBucket is a store in memory whose requests can be counted and made to fail.
type fakeBucket struct {
	url string

	mu        sync.Mutex
	objects   map[string][]byte
	requests  int
	bytesRead int
	// fault decides whether a request is carried out, and whether its reply arrives.
	fault func(verb, key string) (act, reply bool)
	// overwrites makes Create ignore that its key is taken.
	overwrites bool
}

func newBucket(t interface{ Cleanup(func()) }) *fakeBucket {
	b := &fakeBucket{url: fmt.Sprint("fake-", bucketCount.Add(1)), objects: map[string][]byte{}}
	buckets.Store(b.url, b)
	t.Cleanup(func() { buckets.Delete(b.url) })
	return b
}

func (b *fakeBucket) do(verb, key string, request func() error) error {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.requests++
	act, reply := true, true
	if b.fault != nil {
		act, reply = b.fault(verb, key)
	}
	var err error
	if act {
		err = request()
	}
	if !reply {
		return fmt.Errorf("%s %s: %w", verb, key, store.ErrUnavailable)
	}
	return err
}

// dieAfter fails every request after the first n. The first to fail may still take effect.
func (b *fakeBucket) dieAfter(n int, lastActs bool) {
	b.setFault(func(string, string) (act, reply bool) {
		n--
		return n >= 0 || n == -1 && lastActs, n >= 0
	})
}

// setFault is safe while an overlapping backup is uploading.
func (b *fakeBucket) setFault(fault func(verb, key string) (act, reply bool)) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.fault = fault
}

func (b *fakeBucket) keys(prefix string) []string {
	return slices.DeleteFunc(slices.Sorted(maps.Keys(b.objects)), func(key string) bool { return !strings.HasPrefix(key, prefix) })
}

func (b *fakeBucket) Put(_ context.Context, key string, parts ...[]byte) error {
	return b.do("put", key, func() error {
		b.objects[key] = bytes.Join(parts, nil)
		return nil
	})
}

func (b *fakeBucket) Create(_ context.Context, key string, data []byte) error {
	return b.do("create", key, func() error {
		if b.objects[key] != nil && !b.overwrites {
			return store.ErrExists
		}
		b.objects[key] = bytes.Clone(data)
		return nil
	})
}

func (b *fakeBucket) Get(_ context.Context, key string) (data []byte, err error) {
	err = b.do("get", key, func() error {
		if data = bytes.Clone(b.objects[key]); data == nil {
			return store.ErrNotFound
		}
		b.bytesRead += len(data)
		return nil
	})
	return data, err
}

func (b *fakeBucket) ReadAt(_ context.Context, key string, p []byte, offset int64) error {
	return b.do("read", key, func() error {
		switch data := b.objects[key]; {
		case data == nil:
			return store.ErrNotFound
		case int(offset)+len(p) > len(data):
			return store.ErrShort
		default:
			b.bytesRead += copy(p, data[offset:])
			return nil
		}
	})
}

func (b *fakeBucket) List(_ context.Context, folder string, limit int) (entries []store.Entry, err error) {
	err = b.do("list", folder, func() error {
		for _, key := range b.keys(folder) {
			if limit <= 0 || len(entries) < limit {
				entries = append(entries, store.Entry{Key: key, Size: int64(len(b.objects[key])), Modified: time.Now()})
			}
		}
		return nil
	})
	return entries, err
}

func (b *fakeBucket) Delete(_ context.Context, key string) error {
	return b.do("delete", key, func() error {
		delete(b.objects, key)
		return nil
	})
}

func (b *fakeBucket) Sync(context.Context) error { return nil }

func (b *fakeBucket) Close() error { return nil }
