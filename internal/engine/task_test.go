package engine

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"lifeboat/connectors"
	"lifeboat/internal/config"
)

// A sketch is a pipeline that only takes time. Tests start at midnight on the fake clock.
type sketch struct {
	schedule    string
	after       []string
	takes       time.Duration
	failsUntil  time.Duration
	lastSuccess time.Duration // before the start; 0 is never
}

type datedSink struct {
	memorySink
	last time.Time
}

func (s *datedSink) LastSuccess(context.Context) (time.Time, error) { return s.last, nil }

func connector(build func() any) config.Connector {
	return config.Connector{Spec: connectors.Spec{New: func(any, *connectors.Env) (any, error) { return build(), nil }}}
}

// play runs the sketches for a while, and returns the runs that succeeded as "name@start".
func play(t *testing.T, once bool, span time.Duration, sketches map[string]sketch) (runs []string, results []Result) {
	synctest.Test(t, func(t *testing.T) {
		var mu sync.Mutex
		start := time.Now()
		cfg := &config.Config{Memory: 1 << 20, Pipelines: map[string]*config.Pipeline{}}
		for name, p := range sketches {
			read := sourceFunc(func(ctx context.Context, _ connectors.Output) error {
				began := time.Now()
				if !sleep(ctx, p.takes) || began.Sub(start) < p.failsUntil {
					return errors.New("broken")
				}
				mu.Lock()
				defer mu.Unlock()
				runs = append(runs, fmt.Sprintf("%s@%s", name, began.UTC().Format("15:04")))
				return nil
			})
			settings := &config.Pipeline{After: p.after, Source: connector(func() any { return read }), Sink: connector(func() any {
				sink := &datedSink{memorySink: memorySink{tuning: connectors.Tuning{FlushEvery: time.Hour}}}
				if p.lastSuccess > 0 {
					sink.last = start.Add(-p.lastSuccess)
				}
				return sink
			})}
			if p.schedule != "" && settings.Schedule.UnmarshalText([]byte(p.schedule)) != nil {
				t.Fatalf("bad schedule %q", p.schedule)
			}
			cfg.Pipelines[name] = settings
		}
		ctx, cancel := context.WithTimeout(t.Context(), span)
		defer cancel()
		names, _ := cfg.Select(nil)
		results, _ = (&Process{Config: cfg, Once: once, Log: slog.New(slog.DiscardHandler)}).Run(ctx, names)
	})
	return runs, results
}

func TestWhenPipelinesRun(t *testing.T) {
	const nightly = "0 2 * * *"
	for name, c := range map[string]struct {
		once     bool
		sketches map[string]sketch
		want     []string
	}{
		"nothing was missed":    {false, map[string]sketch{"a": {schedule: nightly, lastSuccess: 22 * time.Hour}}, []string{"a@02:00"}},
		"a run was missed":      {false, map[string]sketch{"a": {schedule: nightly, lastSuccess: 70 * time.Hour}}, []string{"a@00:00", "a@02:00"}},
		"it has never run":      {false, map[string]sketch{"a": {schedule: nightly}}, []string{"a@00:00", "a@02:00"}},
		"--once runs it now":    {true, map[string]sketch{"a": {schedule: nightly, lastSuccess: time.Hour}}, []string{"a@00:00"}},
		"runs never overlap":    {false, map[string]sketch{"a": {schedule: "@hourly", takes: 150 * time.Minute}}, []string{"a@00:00", "a@02:30"}},
		"a failure is retried":  {false, map[string]sketch{"a": {schedule: nightly, lastSuccess: time.Hour, failsUntil: 2*time.Hour + time.Second}}, []string{"a@02:00"}},
		"after waits":           {true, map[string]sketch{"a": {after: []string{"b", "c"}}, "b": {takes: time.Hour}, "c": {takes: 2 * time.Hour}}, []string{"b@00:00", "c@00:00", "a@02:00"}},
		"after needs a success": {true, map[string]sketch{"a": {failsUntil: time.Hour}, "b": {after: []string{"a"}}}, nil},
		"after follows each scheduled run": {
			false, map[string]sketch{"a": {schedule: nightly, takes: time.Minute}, "b": {after: []string{"a"}}},
			[]string{"a@00:00", "b@00:01", "a@02:00", "b@02:01"},
		},
	} {
		runs, results := play(t, c.once, 6*time.Hour, c.sketches)
		if !slices.Equal(runs, c.want) {
			t.Errorf("%s: the runs were %v, want %v", name, runs, c.want)
		}
		for _, r := range results {
			if !c.once && r.Status != Stopped || c.once && (r.Status == Failed) != (c.want == nil) {
				t.Errorf("%s: the result is %+v", name, r)
			}
		}
	}
}
