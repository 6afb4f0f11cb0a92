package engine

import (
	"context"
	"errors"
	"log/slog"
	"slices"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"lifeboat/connectors"
	"lifeboat/connectors/generate"
	"lifeboat/internal/config"
)

// A daemon is a process on the fake clock, whose sources can be made to fail.
type daemon struct {
	*Process
	t *testing.T

	mu      sync.Mutex
	fault   error
	reads   map[string]int
	notices []string
}

// pipeline returns settings whose source takes a minute if it has an end.
func (d *daemon) pipeline(name, schedule string, after ...string) *config.Pipeline {
	source := config.Connector{Spec: connectors.Spec{New: func(_ any, env *connectors.Env) (any, error) {
		return sourceFunc(func(ctx context.Context, out connectors.Output) error {
			d.mu.Lock()
			d.reads[name]++
			fault := d.fault
			d.mu.Unlock()
			if fault != nil {
				return fault
			}
			inv, _ := inventoryOf(time.Now(), 1, 0)
			if _, err := out.Announce(ctx, inv); err != nil || env.Once && sleep(ctx, time.Minute) {
				return err
			}
			<-ctx.Done()
			return ctx.Err()
		}), nil
	}}}
	p := &config.Pipeline{After: after, GiveUpAfter: time.Minute, Source: source, Sink: connector(func() any { return new(memorySink) })}
	if schedule != "" && p.Schedule.UnmarshalText([]byte(schedule)) != nil {
		d.t.Fatalf("bad schedule %q", schedule)
	}
	return p
}

type pipelines = map[string]*config.Pipeline

func loaded(all pipelines) (*config.Config, []string, error) {
	cfg := &config.Config{Memory: 1 << 20, Pipelines: all, HTTP: &config.HTTP{Listen: config.DefaultListen}}
	names, err := cfg.Select(nil)
	return cfg, names, err
}

func withDaemon(t *testing.T, fault error, start func(*daemon) pipelines, test func(*daemon)) {
	synctest.Test(t, func(t *testing.T) {
		d := &daemon{t: t, fault: fault, reads: map[string]int{}}
		cfg, names, _ := loaded(start(d))
		cfg.Dir = t.TempDir()
		d.Process = &Process{Config: cfg, Daemon: true, Log: slog.New(slog.DiscardHandler), Notify: func(_ *config.Webhook, n Notice) {
			d.mu.Lock()
			defer d.mu.Unlock()
			d.notices = append(d.notices, n.Pipeline+" "+n.Event)
		}}
		ctx, stop := context.WithCancel(t.Context())
		d.must(d.Start(ctx, names))
		defer func() {
			stop()
			_, err := d.Wait()
			d.must(err)
		}()
		test(d)
	})
}

func (d *daemon) must(err error) {
	if d.t.Helper(); err != nil {
		d.t.Fatal(err)
	}
}

// after lets time pass, and checks a pipeline's state and how often its source has been read; -1 is any.
func (d *daemon) after(wait time.Duration, name string, state State, reads int) {
	d.t.Helper()
	time.Sleep(wait)
	synctest.Wait()
	all := d.Overview().Pipelines
	h := all[slices.IndexFunc(all, func(h Health) bool { return h.Name == name })]
	d.mu.Lock()
	defer d.mu.Unlock()
	if h.State != state || reads >= 0 && d.reads[name] != reads {
		d.t.Fatalf("%s is %s after %d reads, want %s after %d", name, h.State, d.reads[name], state, reads)
	}
}

func (d *daemon) told(want ...string) {
	d.t.Helper()
	d.mu.Lock()
	defer d.mu.Unlock()
	if !slices.Equal(d.notices, want) {
		d.t.Fatalf("the notices are %q, want %q", d.notices, want)
	}
}

func (d *daemon) mend() {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.fault = nil
}

func continuous(d *daemon) pipelines { return pipelines{"a": d.pipeline("a", "")} }

func TestPauseResumeAndRunNow(t *testing.T) {
	withDaemon(t, nil, func(d *daemon) pipelines {
		return pipelines{"a": d.pipeline("a", ""), "nightly": d.pipeline("nightly", "0 2 * * *"), "then": d.pipeline("then", "", "nightly")}
	}, func(d *daemon) {
		d.after(5*time.Minute, "nightly", Waiting, 1)
		d.must(d.Control("a", Pause))
		d.after(time.Minute, "a", Paused, 1)
		if d.Control("a", RunNow) == nil {
			t.Error("a paused pipeline was run")
		}
		d.must(d.Control("a", Resume))
		d.after(time.Second, "a", Running, 2)

		d.must(d.Control("nightly", RunNow))
		d.after(time.Second, "nightly", Running, 2)
		if d.Control("nightly", RunNow) == nil {
			t.Error("a running pipeline was run again")
		}
		d.after(5*time.Minute, "then", Waiting, 2)

		d.must(d.Control("nightly", Pause))
		d.must(d.Control("nightly", Resume))
		d.after(5*time.Minute, "nightly", Waiting, 2) // nothing was missed
		d.must(d.Control("nightly", Pause))
		d.after(3*time.Hour, "nightly", Paused, 2)
		d.must(d.Control("nightly", Resume))
		d.after(5*time.Minute, "then", Waiting, 3) // the missed run was made up
		d.told()
	})
}

func TestReloadRestartsOnlyWhatChanged(t *testing.T) {
	withDaemon(t, nil, func(d *daemon) pipelines {
		return pipelines{"same": d.pipeline("same", ""), "changed": d.pipeline("changed", ""), "gone": d.pipeline("gone", "")}
	}, func(d *daemon) {
		d.after(time.Second, "gone", Running, 1)
		next := pipelines{"same": d.pipeline("same", ""), "changed": d.pipeline("changed", "@daily"), "new": d.pipeline("new", "")}
		for _, load := range []func() (*config.Config, []string, error){
			func() (*config.Config, []string, error) { return nil, nil, errors.New("bad file") },
			func() (*config.Config, []string, error) {
				cfg, names, err := loaded(next)
				cfg.Memory *= 2
				return cfg, names, err
			},
		} {
			if _, err := d.Reload(load); err == nil || d.Overview().ReloadError != err.Error() {
				t.Fatalf("the reload gave %v, and the overview has %q", err, d.Overview().ReloadError)
			}
			d.after(time.Second, "changed", Running, 1)
		}
		changes, err := d.Reload(func() (*config.Config, []string, error) { return loaded(next) })
		d.must(err)
		if got := slices.Concat(changes.Added, changes.Changed, changes.Removed); !slices.Equal(got, []string{"new", "changed", "gone"}) {
			t.Errorf("the changes are %+v", changes)
		}
		d.after(5*time.Minute, "same", Running, 1)
		d.after(0, "changed", Waiting, 2)
		d.after(0, "new", Running, 1)
		if o := d.Overview(); len(o.Pipelines) != 3 || o.ReloadError != "" {
			t.Errorf("the overview is %+v", o)
		}
	})
}

func TestAFailureIsToldOnceAndSoIsItsEnd(t *testing.T) {
	withDaemon(t, errors.New("refused"), continuous, func(d *daemon) {
		d.after(time.Hour, "a", Failing, -1)
		d.told("a failed")
		d.mend()
		d.after(6*time.Minute, "a", Running, -1)
		d.told("a failed", "a recovered")
	})
}

func TestAPassingFaultIsToldOnlyIfItLasts(t *testing.T) {
	withDaemon(t, errFlaky, continuous, func(d *daemon) {
		d.after(50*time.Second, "a", Failing, -1)
		d.told()
		d.after(time.Minute, "a", Failing, -1)
		d.told("a failed")
	})
}

func TestASupersededRunWaitsForAPerson(t *testing.T) {
	withDaemon(t, connectors.Superseded(errors.New("fenced")), continuous, func(d *daemon) {
		d.after(time.Hour, "a", Halted, 1)
		d.mend()
		d.must(d.Control("a", Resume))
		d.after(5*time.Second, "a", Running, 2)
	})
}

func TestTheClosingSummaryAddsUpEveryRun(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		hourly := &config.Pipeline{
			Source: config.Connector{Spec: connectors.Spec{New: func(_ any, env *connectors.Env) (any, error) {
				return generate.New(generate.Config{Topic: "orders", Partitions: 3, Count: 10}, env)
			}}},
			Sink: connector(func() any { return new(memorySink) }),
		}
		if err := hourly.Schedule.UnmarshalText([]byte("@hourly")); err != nil {
			t.Fatal(err)
		}
		cfg, names, _ := loaded(pipelines{"a": hourly})
		ctx, cancel := context.WithTimeout(t.Context(), 150*time.Minute)
		defer cancel()
		results, err := (&Process{Config: cfg, Log: slog.New(slog.DiscardHandler)}).Run(ctx, names)
		if r := results[0]; err != nil || r.Status != Stopped || r.Records != 30 || r.Partitions != 3 || r.Topics != 1 {
			t.Errorf("the result is %+v, and the error %v", r, err)
		}
	})
}
