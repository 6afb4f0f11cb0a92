package console

import (
	"context"
	"slices"
	"sync"
	"time"

	"lifeboat/internal/engine"
)

const (
	sampleEvery = 5 * time.Second
	keptSamples = int(time.Hour / sampleEvery)
)

// A Sample is one point of a pipeline's charts.
type Sample struct {
	// Time is in milliseconds since 1970.
	Time    int64  `json:"t"`
	Bytes   int64  `json:"bytes_per_second"`
	Records int64  `json:"records_per_second"`
	Lag     *int64 `json:"lag,omitempty"`
}

// samples keeps the last hour of every pipeline.
type samples struct {
	mu     sync.Mutex
	series map[string]series
}

type series struct {
	points         []Sample
	at             time.Time
	records, bytes int64
}

func (s *samples) keepTaking(ctx context.Context, daemon Daemon) {
	ticker := time.NewTicker(sampleEvery)
	defer ticker.Stop()
	for ctx.Err() == nil {
		s.take(daemon.Overview().Pipelines, time.Now())
		select {
		case <-ticker.C:
		case <-ctx.Done():
		}
	}
}

func (s *samples) take(pipelines []engine.Health, now time.Time) {
	s.mu.Lock()
	defer s.mu.Unlock()
	all := make(map[string]series, len(pipelines))
	for _, p := range pipelines {
		old := s.series[p.Name]
		point := Sample{Time: now.UnixMilli(), Lag: p.Lag}
		if seconds := now.Sub(old.at).Seconds(); !old.at.IsZero() && seconds > 0 {
			point.Bytes, point.Records = int64(float64(p.Bytes-old.bytes)/seconds), int64(float64(p.Records-old.records)/seconds)
		}
		all[p.Name] = series{append(tail(old.points, keptSamples-1), point), now, p.Records, p.Bytes}
	}
	s.series = all
}

func (s *samples) last(pipeline string, n int) []Sample {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.Clone(tail(s.series[pipeline].points, n))
}

func tail[T any](list []T, n int) []T { return list[max(len(list)-n, 0):] }
