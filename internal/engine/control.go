package engine

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"lifeboat/broker"
	"lifeboat/connectors"
	"lifeboat/internal/config"
	"lifeboat/internal/kafkaclient"
)

// An Action is something that an operator asks of a running pipeline.
type Action string

// The actions.
const (
	// Pause saves what is in hand and stops, until Resume, even across a restart.
	Pause  Action = "pause"
	Resume Action = "resume"
	// RunNow cuts short any wait: for the schedule, for another pipeline or after a failure.
	RunNow Action = "run"
)

// Actions lists every action.
var Actions = []Action{Pause, Resume, RunNow}

var errStopping = errors.New("the daemon is stopping")

// Control acts on a pipeline of a started process, without waiting for the effect.
func (p *Process) Control(name string, action Action) (err error) {
	var t *task
	p.update(func() {
		switch t = p.tasks[name]; {
		case t == nil || t.removed:
			err = fmt.Errorf("no pipeline is named %q", name)
		case p.stopping():
			err = errStopping
		case action == RunNow:
			err = t.runNow()
		case t.paused != (action == Pause) || action == Resume && t.state() == Halted:
			t.paused = action == Pause
			t.restart(false)
		}
	})
	if err == nil && action != RunNow {
		t.keepMemo()
	}
	return err
}

func (p *Process) stopping() bool { return p.over || p.life.Err() != nil }

func (t *task) runNow() error {
	switch state := t.state(); {
	case t.paused:
		return fmt.Errorf("%s is paused; resume it first", t.name)
	case t.result != nil || state == Halted || state == Finished:
		t.restart(false)
	case state == Running || state == Starting || state == Standby && !t.plan.repeats:
		return fmt.Errorf("%s is already running", t.name)
	case t.worker != nil && t.plan.repeats:
		t.worker.Request(time.Now().Round(0)) // it comes back through the group
	default:
		t.requested = time.Now()
	}
	return nil
}

func (t *task) state() State { return t.health().State }

func (t *task) health() Health {
	h := t.journal.health(t.plan.shards)
	switch {
	case t.paused:
		h.State, h.NextRun, h.Lag = Paused, time.Time{}, nil
	case t.result != nil && t.result.Status == Failed:
		h.State, h.Error = Halted, t.result.reason(connectors.Failed)
	case t.result != nil:
		h.State = Finished
	}
	return h
}

// An Overview is how a process stands.
type Overview struct {
	// Config is the one in force.
	Config      *config.Config
	ReloadError string
	Stopping    bool
	MemoryUsed  int64
	// Pipelines are sorted by name.
	Pipelines []Health
}

// Overview returns how a started process stands.
func (p *Process) Overview() Overview {
	p.mu.Lock()
	defer p.mu.Unlock()
	o := Overview{Config: p.current, ReloadError: p.reloadError, Stopping: p.stopping(), MemoryUsed: p.budget().Used()}
	for _, name := range slices.Sorted(maps.Keys(p.tasks)) {
		if t := p.tasks[name]; !t.removed {
			o.Pipelines = append(o.Pipelines, t.health())
		}
	}
	return o
}

// Current returns the config in force.
func (p *Process) Current() *config.Config {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.current
}

// History returns the detail of a pipeline that an [Overview] has named.
func (p *Process) History(name string) History {
	p.mu.Lock()
	t := p.tasks[name]
	p.mu.Unlock()
	return t.journal.history()
}

// Cluster returns how to reach a cluster of the config in force.
func (p *Process) Cluster(name string) (kafkaclient.Config, error) {
	return p.cluster(p.Current(), name)
}

// Brokers returns the embedded clusters of a started process.
func (p *Process) Brokers() map[string]*broker.Broker { return p.embedded }

// Changes names the pipelines that a reload has touched.
type Changes struct{ Added, Changed, Removed []string }

// Reload puts the config that load returns in force, with the pipelines that it
// names. Only those whose settings or clusters differ are restarted. After an
// error nothing has changed.
func (p *Process) Reload(load func() (*config.Config, []string, error)) (changes Changes, err error) {
	cfg, names, err := load()
	if err == nil {
		err = p.Config.CheckReload(cfg)
	}
	if err == nil {
		err = p.check(cfg, names)
	}
	var memos map[string]memo
	if err == nil {
		memos, err = p.recall(cfg, names)
	}
	p.update(func() {
		if p.reloadError = ""; err != nil {
			p.reloadError = err.Error()
		} else if p.stopping() {
			err = errStopping
		} else {
			changes = p.adopt(cfg, names, memos)
		}
	})
	return changes, err
}

// adopt brings the tasks into line with a config.
func (p *Process) adopt(cfg *config.Config, names []string, memos map[string]memo) (changes Changes) {
	p.current = cfg
	p.webhook.Store(cfg.Webhook)
	for _, name := range slices.Sorted(maps.Keys(p.tasks)) {
		if t := p.tasks[name]; !t.removed && !slices.Contains(names, name) {
			t.removed, t.paused, changes.Removed = true, false, append(changes.Removed, name)
			t.restart(true)
		}
	}
	for _, name := range names {
		t, pl := p.tasks[name], p.newPlan(cfg, names, name)
		switch {
		case t == nil:
			t = p.newTask(name, memos[name])
			p.tasks[name] = t
			fallthrough
		case t.removed:
			t.paused = memos[name].Paused
			changes.Added = append(changes.Added, name)
		case pl.repeats == t.plan.repeats && cfg.SamePipeline(t.plan.config, name):
			continue
		default:
			changes.Changed = append(changes.Changed, name)
		}
		t.plan, t.removed = pl, false
		t.restart(true)
	}
	return changes
}
