// Package harness starts real servers and the built lifeboat binary for tests and benchmarks.
//
// Everything it starts listens on loopback, is stopped when its test ends, and on Linux dies with
// the test process. It imports none of the product, so a fault there cannot hide itself here.
// A package of tests calls [Main] from its TestMain; its tests may then share [Source], [Target],
// [Bundled] and [MinIO], each keeping to topics that it names with [Name].
package harness

import (
	"context"
	"fmt"
	"os"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"
)

// Patience bounds every wait. It is long because tests must pass on a loaded machine.
const Patience = 90 * time.Second

// T is the part of testing.TB that the harness uses. [Script] provides it outside tests.
type T interface {
	Helper()
	Fatalf(format string, args ...any)
	Logf(format string, args ...any)
	Cleanup(func())
}

// Script is a T for programs. Fatalf cleans up and exits; otherwise the program calls Close.
type Script struct {
	// Parent, if set, is cleaned up too when this script fails.
	Parent *Script

	mu       sync.Mutex
	cleanups []func()
}

// Helper does nothing.
func (s *Script) Helper() {}

// Logf writes a line to stderr.
func (s *Script) Logf(format string, args ...any) { fmt.Fprintf(os.Stderr, format+"\n", args...) }

// Fatalf ends the program.
func (s *Script) Fatalf(format string, args ...any) {
	s.Logf(format, args...)
	for ; s != nil; s = s.Parent {
		s.Close()
	}
	os.Exit(1)
}

// Cleanup adds to what Close runs.
func (s *Script) Cleanup(f func()) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.cleanups = append(s.cleanups, f)
}

// Close runs the cleanups, last first.
func (s *Script) Close() {
	s.mu.Lock()
	cleanups := s.cleanups
	s.cleanups = nil
	s.mu.Unlock()
	for _, f := range slices.Backward(cleanups) {
		f()
	}
}

var wholeRun Script

// Main runs a package's tests, then stops the servers that they shared.
func Main(m interface{ Run() int }) {
	code := m.Run()
	wholeRun.Close()
	os.Exit(code)
}

// lasting reports to the test that first needed a shared thing, but keeps the thing until Main ends.
type lasting struct{ T }

func (lasting) Cleanup(f func()) { wholeRun.Cleanup(f) }

// Shared returns a function that calls start on first use, and keeps the result until [Main] ends.
func Shared[V any](start func(T) V) func(T) V {
	var (
		mu    sync.Mutex
		value *V
	)
	return func(t T) V {
		t.Helper()
		mu.Lock()
		defer mu.Unlock()
		if value == nil {
			value = new(start(lasting{t}))
		}
		return *value
	}
}

// Long reports whether the longer forms of tests were asked for.
func Long() bool { return os.Getenv("LIFEBOAT_LONG") != "" }

var names atomic.Int64

// Name returns a topic, group or bucket name that nothing else in this process has, and that is
// the prefix of no other such name.
func Name(prefix string) string { return fmt.Sprintf("t%04d-%s", names.Add(1), prefix) }

// Check fails the test on an error.
func Check(t T, err error) {
	t.Helper()
	if err != nil {
		t.Fatalf("%v", err)
	}
}

// Context returns a context that ends after [Patience], or with the test.
func Context(t T) context.Context {
	ctx, cancel := context.WithTimeout(context.Background(), Patience)
	t.Cleanup(cancel)
	return ctx
}

// TempDir returns a folder that is removed with the test.
func TempDir(t T) string {
	t.Helper()
	dir, err := os.MkdirTemp("", "lifeboat-test-")
	Check(t, err)
	t.Cleanup(func() { _ = os.RemoveAll(dir) })
	return dir
}

// Eventually calls try until it returns nil, and fails the test with its last error after [Patience].
func Eventually(t T, what string, try func() error) {
	t.Helper()
	for started := time.Now(); ; {
		err := try()
		if err == nil {
			return
		}
		if time.Since(started) > Patience {
			t.Fatalf("gave up waiting for %s: %v", what, err)
		}
		time.Sleep(min(time.Millisecond+time.Since(started)/10, 200*time.Millisecond))
	}
}

// Mentions fails the test unless text holds every one of the parts, in any letter case.
func Mentions(t T, text string, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if !strings.Contains(strings.ToLower(text), strings.ToLower(part)) {
			t.Fatalf("no mention of %q in:\n%s", part, tail(text))
		}
	}
}

func tail(text string) string {
	const keep = 6000
	if len(text) > keep {
		return "..." + text[len(text)-keep:]
	}
	return text
}
