package console

import (
	"context"
	"maps"
	"path"
	"slices"
	"time"

	"lifeboat/internal/config"
	"lifeboat/internal/engine"
	"lifeboat/internal/store"
)

// Status is how a daemon stands.
type Status struct {
	Version string    `json:"version"`
	Started time.Time `json:"started"`
	Now     time.Time `json:"now"`
	// ReloadError says why the config file was refused at the last reload, if it was.
	ReloadError string     `json:"reload_error,omitempty"`
	Clusters    []string   `json:"clusters"`
	Pipelines   []Pipeline `json:"pipelines"`
}

// A Verdict sums up a pipeline.
type Verdict string

// The verdicts.
const (
	Good Verdict = "good"
	// Watch is for what is not yet known, or not well but within the objective.
	Watch Verdict = "watch"
	Bad   Verdict = "bad"
)

// A Pipeline is a pipeline's health, set against its config.
type Pipeline struct {
	engine.Health
	Verdict  Verdict  `json:"verdict"`
	Source   End      `json:"source"`
	Sink     End      `json:"sink"`
	Schedule string   `json:"schedule,omitempty"`
	After    []string `json:"after,omitempty"`
	// Protects is set if the pipeline reads a cluster, and so has something to lose.
	Protects bool `json:"protects"`
	// Loss is the age of the recovery point in seconds, and Objective the most that it should be.
	Loss      *float64 `json:"loss_seconds,omitempty"`
	Objective float64  `json:"objective_seconds,omitempty"`
	// Drill is the last drill of a backup.
	Drill   *Drill   `json:"drill,omitempty"`
	Samples []Sample `json:"samples,omitempty"`
}

// An End is a source or a sink: its type, and its cluster, repository or file.
type End struct {
	Type  string `json:"type"`
	Place string `json:"place,omitempty"`
}

// A Drill is the outcome of a trial restore.
type Drill struct {
	Time     time.Time `json:"time"`
	Pipeline string    `json:"pipeline"`
	Passed   bool      `json:"passed"`
	Error    string    `json:"error,omitempty"`
}

// status speaks of whole pipelines, whichever workers have their shards.
func (s *Server) status(ctx context.Context) Status {
	s.Daemon.Canvass(ctx)
	overview := s.Daemon.Overview()
	status := Status{
		Version: s.Version, Started: s.started, Now: time.Now(), ReloadError: overview.ReloadError,
		Clusters: append([]string{}, slices.Sorted(maps.Keys(overview.Config.Clusters))...), Pipelines: []Pipeline{},
	}
	drills := s.drills(overview)
	for _, health := range overview.Pipelines {
		status.Pipelines = append(status.Pipelines, describe(overview.Config, health.Whole(), drills[health.Name], status.Now))
	}
	return status
}

func describe(cfg *config.Config, health engine.Health, drills []Drill, now time.Time) Pipeline {
	settings := cfg.Pipelines[health.Name]
	p := Pipeline{Health: health, Source: end(&settings.Source), Sink: end(&settings.Sink), Schedule: settings.Schedule.String(), After: settings.After}
	if p.Protects = p.Source.Type == "kafka" && health.State != engine.Finished; p.Protects {
		since := now
		if !health.RecoveryPoint.IsZero() {
			since, p.Loss = health.RecoveryPoint, new(max(now.Sub(health.RecoveryPoint).Seconds(), 0))
		}
		p.Objective = cfg.Objective(health.Name, since).Seconds()
	}
	if len(drills) > 0 {
		p.Drill = &drills[len(drills)-1]
	}
	p.Verdict = judge(&p, now)
	return p
}

// end names only settings that are known to hold no secret.
func end(c *config.Connector) End {
	e := End{Type: c.Spec.Name, Place: c.Text("cluster")}
	switch e.Type {
	case "backup", "bucket":
		e.Place = store.Display(c.Text("url"))
	case "file":
		e.Place = c.Text("path")
	}
	return e
}

func judge(p *Pipeline, now time.Time) Verdict {
	failing := p.State == engine.Failing || p.Error != "" // perhaps on another worker
	switch {
	case p.State == engine.Halted, p.Drill != nil && !p.Drill.Passed:
		return Bad
	case p.Loss != nil && *p.Loss > p.Objective, p.Loss == nil && (failing || p.HeldBack > 0):
		return Bad
	case failing, p.State == engine.Paused, p.State == engine.Starting, p.Protects && p.Loss == nil:
		return Watch
	case p.HeldBack > 0, p.Warning != "", now.Sub(p.LastGap) < engine.WarnFor:
		return Watch
	}
	return Good
}

// drills returns the outcomes of this daemon's drills of each backup pipeline, oldest first.
func (s *Server) drills(overview engine.Overview) map[string][]Drill {
	drills := map[string][]Drill{}
	for _, health := range overview.Pipelines {
		drill := overview.Config.Pipelines[health.Name]
		if drill.Sink.Spec.Name != "drill" {
			continue
		}
		var outcomes []Drill
		for _, run := range s.Daemon.History(health.Name).Runs {
			if run.Status != engine.Stopped {
				outcomes = append(outcomes, Drill{run.Began, health.Name, run.Status != engine.Failed, run.Error})
			}
		}
		url, picked := path.Clean(drill.Source.Text("url")), drill.Source.Text("pipeline")
		for name, p := range overview.Config.Pipelines {
			if p.Sink.Spec.Name == "backup" && (picked == "" || picked == name) && path.Clean(p.Sink.Text("url")) == url {
				drills[name] = append(drills[name], outcomes...)
			}
		}
	}
	for _, outcomes := range drills {
		slices.SortFunc(outcomes, func(a, b Drill) int { return a.Time.Compare(b.Time) })
	}
	return drills
}
