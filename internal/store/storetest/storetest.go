// Package storetest holds the checks that every store passes.
package storetest

import (
	"bytes"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"testing"

	"golang.org/x/sync/errgroup"

	"lifeboat/internal/store"
)

// Run checks the store at an empty location.
func Run(t *testing.T, location string) {
	t.Helper()
	for name, test := range map[string]func(*testing.T, func() store.Store){"read": read, "create": create, "list": list, "move": move} {
		t.Run(name, func(t *testing.T) {
			test(t, func() store.Store {
				s, err := store.Open(t.Context(), location, "")
				is(t, err, nil)
				t.Cleanup(func() { is(t, s.Close(), nil) })
				return s
			})
		})
	}
}

func is(t *testing.T, got, want error) {
	t.Helper()
	if !errors.Is(got, want) {
		t.Fatalf("got the error %v, want %v", got, want)
	}
}

func read(t *testing.T, open func() store.Store) {
	const key = "read/a%2Fb/two../c d.log"
	s, ctx, long := open(), t.Context(), bytes.Repeat([]byte("0123456789"), 500_000)
	is(t, s.Put(ctx, key, []byte("abc"), nil, long), nil)
	is(t, s.Sync(ctx), nil)
	if data, err := s.Get(ctx, key); err != nil || string(data) != "abc"+string(long) {
		t.Fatalf("got %d other bytes: %v", len(data), err)
	}
	p := make([]byte, 4)
	if err := s.ReadAt(ctx, key, p, 1); err != nil || string(p) != "bc01" {
		t.Fatalf("got %q, %v", p, err)
	}
	is(t, s.ReadAt(ctx, key, p, int64(len(long))), store.ErrShort)
	is(t, s.ReadAt(ctx, key, p, 2*int64(len(long))), store.ErrShort)
	is(t, s.Delete(ctx, key), nil)
	is(t, s.Delete(ctx, key), nil)
	is(t, s.ReadAt(ctx, key, p, 0), store.ErrNotFound)
	_, err := s.Get(ctx, key)
	is(t, err, store.ErrNotFound)
}

func create(t *testing.T, open func() store.Store) {
	var winners, winner atomic.Int32
	var wg sync.WaitGroup
	for i := range int32(8) {
		s := open()
		wg.Go(func() {
			if err := s.Create(t.Context(), "create/once", []byte{byte(i)}); err == nil {
				winners.Add(1)
				winner.Store(i)
			} else if !errors.Is(err, store.ErrExists) {
				t.Error(err)
			}
		})
	}
	wg.Wait()
	if data, err := open().Get(t.Context(), "create/once"); err != nil || winners.Load() != 1 || int32(data[0]) != winner.Load() {
		t.Fatalf("%d writers won, the last being %d, and the object holds %v: %v", winners.Load(), winner.Load(), data, err)
	}
}

func move(t *testing.T, open func() store.Store) {
	s, ctx := open(), t.Context()
	is(t, s.Put(ctx, "move/a b+c", []byte("content")), nil)
	is(t, store.Move(ctx, s, "move/a b+c", "moved/d=e f", 7), nil)
	is(t, store.Move(ctx, s, "move/a b+c", "moved/d=e f", 7), store.ErrNotFound)
	if data, err := s.Get(ctx, "moved/d=e f"); string(data) != "content" {
		t.Fatalf("got %q, %v", data, err)
	}
}

// Pages checks listings of more objects than one reply of a bucket holds.
func Pages(t *testing.T, location string) {
	const count = 1003
	s, err := store.Open(t.Context(), location, "")
	is(t, err, nil)
	defer s.Close()
	key := func(i int) string { return fmt.Sprintf("pages/%04d", i) }
	var g errgroup.Group
	g.SetLimit(16)
	for i := range count {
		g.Go(func() error { return s.Put(t.Context(), key(i), []byte("x")) })
	}
	is(t, g.Wait(), nil)
	for limit, want := range map[int]int{0: count, 1000: 1000, 1001: 1001, 2000: count} {
		entries, err := s.List(t.Context(), "pages/", limit)
		if err != nil || len(entries) != want {
			t.Fatalf("with a limit of %d: got %d objects (%v), want %d", limit, len(entries), err, want)
		}
		for i, e := range entries {
			if e.Key != key(i) {
				t.Fatalf("with a limit of %d: object %d is %s", limit, i, e.Key)
			}
		}
	}
}

func list(t *testing.T, open func() store.Store) {
	s := open()
	for _, key := range []string{"list/b", "list/a/2", "list/a.x", "list/a/1", "listed"} {
		is(t, s.Put(t.Context(), key, []byte(key)), nil)
	}
	for limit, want := range map[int]string{0: "list/a.x:8 list/a/1:8 list/a/2:8 list/b:6 ", 2: "list/a.x:8 list/a/1:8 "} {
		entries, err := s.List(t.Context(), "list/", limit)
		got := ""
		for _, e := range entries {
			got += fmt.Sprintf("%s:%d ", e.Key, e.Size)
		}
		if err != nil || got != want {
			t.Errorf("with a limit of %d: got %q (%v), want %q", limit, got, err, want)
		}
	}
	if entries, err := s.List(t.Context(), "nothing/", 0); err != nil || len(entries) > 0 {
		t.Errorf("an absent folder holds %v: %v", entries, err)
	}
}
