package engine

import (
	"cmp"
	"maps"
	"slices"
	"time"

	"lifeboat/connectors"
	"lifeboat/internal/workers"
)

// A State is what a pipeline is doing.
type State string

// The states.
const (
	Starting State = "starting"
	Running  State = "running"
	// Waiting is for the schedule or for another pipeline.
	Waiting State = "waiting"
	// Standby means that other workers have all the shards.
	Standby State = "standby"
	// Failing pipelines are still being tried.
	Failing State = "failing"
	// Halted pipelines have failed in a way that needs a person.
	Halted   State = "halted"
	Paused   State = "paused"
	Finished State = "finished"
)

// WarnFor is how long a finding stays on show, since nothing says when its cause has passed.
const WarnFor = 24 * time.Hour

// States lists every state.
var States = []State{Starting, Running, Waiting, Standby, Failing, Halted, Paused, Finished}

// Health is how one pipeline stands. With shards, it speaks of this worker's; see [Health.Whole].
type Health struct {
	Name  string `json:"name"`
	State State  `json:"state"`
	// RecoveryPoint is a time such that all that the source cluster held then is at the sink.
	RecoveryPoint time.Time `json:"recovery_point,omitzero"`
	// Lag is the offsets not yet durable. It is known only while the source is being watched.
	Lag *int64 `json:"lag,omitempty"`
	// LastSuccess is the end of the last good run, or a continuous one's last good flush.
	LastSuccess  time.Time `json:"last_success,omitzero"`
	NextRun      time.Time `json:"next_run,omitzero"`
	FailingSince time.Time `json:"failing_since,omitzero"`
	Error        string    `json:"error,omitempty"`
	// Warning is the latest run's last finding that is more than a note.
	Warning    string `json:"warning,omitempty"`
	Partitions int    `json:"partitions"`
	HeldBack   int    `json:"held_back"`

	// These count from the start of the process.
	Records int64     `json:"records"`
	Bytes   int64     `json:"bytes"`
	Errors  int64     `json:"errors"`
	Gaps    int64     `json:"gaps"`
	LastGap time.Time `json:"last_gap,omitzero"`

	Shards *Shards `json:"shards,omitempty"`
}

// Shards is a worker's part in a pipeline.
type Shards struct {
	Count   int   `json:"count"`
	Here    []int `json:"here"`
	Workers int   `json:"workers"`
	// RecoveryPoint is that of the shards here.
	RecoveryPoint time.Time `json:"recovery_point,omitzero"`

	whole workers.Report
}

// Whole returns the health of all the pipeline's shards, as their workers last
// reported it. The state and the counts since the start remain this worker's.
func (h Health) Whole() Health {
	if h.Shards != nil && len(h.Shards.Here) < h.Shards.Count {
		h.show(&h.Shards.whole)
	}
	return h
}

func (h *Health) show(r *workers.Report) {
	h.RecoveryPoint, h.LastSuccess, h.Lag, h.Partitions, h.HeldBack = r.RecoveryPoint, r.LastSuccess, r.Lag, r.Partitions, r.HeldBack
	h.Warning, h.LastGap = cmp.Or(h.Warning, r.Warning), later(h.LastGap, r.LastGap)
	if h.Error == "" {
		h.Error, h.FailingSince = r.Error, r.FailingSince
	}
}

// History is the detail behind a pipeline's [Health].
type History struct {
	// Events and Runs are the latest, oldest first.
	Events []Event `json:"events"`
	Runs   []Run   `json:"runs"`
	// Behind are the partitions that are held back or lag, the worst first.
	Behind []Laggard `json:"behind"`
}

// An Event is an error or a finding, which may have come several times.
type Event struct {
	Time     time.Time           `json:"time"`
	Severity connectors.Severity `json:"severity"`
	Text     string              `json:"text"`
	Count    int                 `json:"count"`
}

// A Run is a result and when its run began.
type Run struct {
	Began time.Time `json:"began"`
	Result
}

// A Laggard is a partition that is behind.
type Laggard struct {
	connectors.Partition
	Lag int64 `json:"lag"`
	// Held says why the sink is not storing it.
	Held string `json:"held,omitempty"`
}

func (j *journal) health(shards int) Health {
	j.mu.Lock()
	defer j.mu.Unlock()
	h := Health{
		Name: j.name, State: Starting, Error: j.group.err, FailingSince: j.group.since,
		Records: j.records.Load(), Bytes: j.bytes.Load(), Errors: j.errors, Gaps: j.gaps,
	}
	own := j.report()
	if h.show(&own); shards > 0 {
		if h.Shards = (&Shards{shards, append([]int{}, own.Shards...), j.group.workers, own.RecoveryPoint, j.group.whole}); j.group.workers > 0 {
			h.State = Standby
		}
	}
	for _, shard := range own.Shards {
		m := j.monitors[shard]
		if h.NextRun.IsZero() || !m.nextRun.IsZero() && m.nextRun.Before(h.NextRun) {
			h.NextRun = m.nextRun
		}
		if h.State != Halted && (h.State != Running || m.state == Halted) {
			h.State = m.state
		}
	}
	if h.Error != "" && h.State != Halted {
		h.State = Failing
	}
	return h
}

// report sums up the shards that are here.
func (j *journal) report() workers.Report {
	all := workers.Report{LastGap: j.lastGap}
	for _, shard := range slices.Sorted(maps.Keys(j.monitors)) {
		m := j.monitors[shard]
		one := workers.Report{
			Shards: []int{shard}, RecoveryPoint: m.recovery, LastSuccess: m.lastSuccess, Ran: m.ran,
			Partitions: len(m.tracker.parts), HeldBack: len(m.held), Error: m.err, FailingSince: m.failingSince,
		}
		if time.Since(m.warned) < WarnFor {
			one.Warning = m.warning
		}
		if m.state == Running && m.announced {
			one.Lag = new(m.tracker.lag())
		}
		all.Add(&one)
	}
	return all
}

func (j *journal) history() History {
	j.mu.Lock()
	defer j.mu.Unlock()
	h := History{Events: append([]Event{}, j.events...), Runs: append([]Run{}, j.runs...), Behind: []Laggard{}}
	for _, m := range j.monitors {
		for p, tr := range m.tracker.parts {
			if tr.lag() > 0 || m.held[p] != "" {
				h.Behind = append(h.Behind, Laggard{p, tr.lag(), m.held[p]})
			}
		}
	}
	slices.SortFunc(h.Behind, func(a, b Laggard) int {
		return cmp.Or(cmp.Compare(min(len(b.Held), 1), min(len(a.Held), 1)), cmp.Compare(b.Lag, a.Lag), cmp.Compare(a.Topic, b.Topic), cmp.Compare(a.Index, b.Index))
	})
	h.Behind = h.Behind[:min(len(h.Behind), remembered)]
	return h
}
