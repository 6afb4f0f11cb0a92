package engine

import (
	"context"
	"errors"
	"log/slog"
	"maps"
	"slices"
	"sync"
	"testing"
	"time"

	"go.uber.org/goleak"

	"lifeboat/connectors"
	"lifeboat/connectors/generate"
	"lifeboat/internal/batch"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

var errFlaky = connectors.Retriable(errors.New("flaky"))

// memorySink keeps offsets and positions, which become durable together at Flush.
type memorySink struct {
	tuning connectors.Tuning
	// fault, if set, is asked before "open", "write" and "flush", and after "flushed".
	fault func(call string) error

	mu        sync.Mutex
	held      []*connectors.Chunk
	offsets   map[connectors.Partition][]int64
	positions connectors.Positions
	flushes   int
}

func (s *memorySink) Tuning() connectors.Tuning { return s.tuning }

func (s *memorySink) ask(call string) error {
	if s.fault == nil {
		return nil
	}
	return s.fault(call)
}

func (s *memorySink) Open(context.Context) (connectors.Positions, error) {
	if s.positions == nil {
		s.positions, s.offsets = connectors.Positions{}, map[connectors.Partition][]int64{}
	}
	return maps.Clone(s.positions), errors.Join(s.Close(), s.ask("open"))
}

func (s *memorySink) Write(_ context.Context, c *connectors.Chunk) error {
	err := s.ask("write")
	s.mu.Lock()
	defer s.mu.Unlock()
	s.held = append(s.held, c)
	return err
}

func (s *memorySink) Flush(context.Context) error {
	if err := s.ask("flush"); err != nil {
		return err
	}
	s.mu.Lock()
	for _, c := range s.held {
		for b := range batch.All(c.Data) {
			for offset := b.BaseOffset(); offset <= b.LastOffset(); offset++ {
				s.offsets[c.Partition] = append(s.offsets[c.Partition], offset)
			}
		}
		s.positions[c.Partition] = c.Next
	}
	s.flushes++
	s.mu.Unlock()
	return errors.Join(s.Close(), s.ask("flushed"))
}

func (s *memorySink) Close() error {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, c := range s.held {
		c.Release()
	}
	s.held = nil
	return nil
}

func (s *memorySink) count() (n int) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for offsets := range maps.Values(s.offsets) {
		n += len(offsets)
	}
	return n
}

// exact reports whether each partition holds every offset from 0 once, in order.
func (s *memorySink) exact(total int) bool {
	for offsets := range maps.Values(s.offsets) {
		if !slices.IsSorted(offsets) || offsets[len(offsets)-1] != int64(len(offsets)-1) || len(slices.Compact(slices.Clone(offsets))) != len(offsets) {
			return false
		}
	}
	return s.count() == total
}

type sourceFunc func(context.Context, connectors.Output) error

func (f sourceFunc) Read(ctx context.Context, out connectors.Output) error { return f(ctx, out) }
func (sourceFunc) Close() error                                            { return nil }

func newPipeline(config generate.Config, sink connectors.Sink) *Pipeline {
	env := &connectors.Env{
		Pipeline: "test", Once: true, Log: slog.New(slog.DiscardHandler),
		Memory: connectors.NewMemory(1 << 20), Report: new(connectors.Report),
	}
	config.Topic, config.Partitions = "orders", 3
	source, _ := generate.New(config, env)
	return &Pipeline{Env: env, Source: source, Sink: sink, GiveUpAfter: time.Minute}
}
