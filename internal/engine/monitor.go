package engine

import (
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"lifeboat/connectors"
)

const (
	// remembered is how many events, and how many runs, a pipeline's journal keeps.
	remembered = 100
	// quietFor spaces the notices about the findings of a run without an end.
	quietFor = 5 * time.Minute
)

// A Notice tells somebody who is not watching that a pipeline needs them, or no longer does.
type Notice struct {
	// Event is failed, data_missing or recovered.
	Event    string    `json:"event"`
	Pipeline string    `json:"pipeline"`
	Time     time.Time `json:"time"`
	Message  string    `json:"message"`
}

// A journal is what is known of one pipeline since the process began. It
// outlives runs, pauses and reloads.
type journal struct {
	name           string
	notify         func(Notice)
	records, bytes atomic.Int64

	mu           sync.Mutex // guards the monitors too
	monitors     map[int]*monitor
	errors, gaps int64
	lastGap      time.Time
	events       []Event
	runs         []Run
	noticed      map[string]time.Time
	alarmed      bool // a failure was told, and no recovery since
	group        groupState
}

type groupState struct {
	workers int
	since   time.Time // when it began to fail
	err     string
}

// A monitor follows one shard. A nil monitor ignores its pipeline's calls.
type monitor struct {
	*journal
	state                          State
	tracker                        tracker
	held                           map[connectors.Partition]string
	recovery, lastSuccess, nextRun time.Time
	failingSince                   time.Time
	warned                         time.Time
	err, warning                   string
	bounded, live, announced       bool
	runBegan, attemptBegan         time.Time
	goodRunBegan                   time.Time
	patience                       time.Duration
}

func (j *journal) locked(do func()) {
	j.mu.Lock()
	defer j.mu.Unlock()
	do()
}

// monitor returns the monitor of a shard, making it if need be.
func (j *journal) monitor(shard int) *monitor {
	j.mu.Lock()
	defer j.mu.Unlock()
	if j.monitors[shard] == nil {
		j.monitors[shard] = &monitor{journal: j, state: Starting}
	}
	return j.monitors[shard]
}

// record adds an event, or counts it if it is among the last few.
func (j *journal) record(severity connectors.Severity, text string) {
	event := Event{Time: time.Now(), Severity: severity, Text: text, Count: 1}
	recent := max(len(j.events)-5, 0)
	if i := slices.IndexFunc(j.events[recent:], func(e Event) bool { return e.Text == text }); i >= 0 {
		event.Count += j.events[recent+i].Count
		j.events = slices.Delete(j.events, recent+i, recent+i+1)
	}
	j.events = remember(j.events, event)
}

func remember[T any](list []T, item T) []T {
	return append(list[max(len(list)+1-remembered, 0):], item)
}

func (j *journal) tell(event, message string) {
	j.noticed[event] = time.Now()
	j.notify(Notice{event, j.name, time.Now(), message})
}

func (j *journal) alarm(message string) {
	if !j.alarmed {
		j.alarmed = true
		j.tell("failed", message)
	}
}

// calm ends an alarm once nothing is failing.
func (j *journal) calm() {
	for _, m := range j.monitors {
		if m.err != "" {
			return
		}
	}
	if j.alarmed && j.group.err == "" {
		j.alarmed = false
		j.tell("recovered", "the pipeline is working again")
	}
}

// joined notes the outcome of a round in the workers' group.
func (j *journal) joined(workers int, err error, patience time.Duration) {
	j.mu.Lock()
	defer j.mu.Unlock()
	if err == nil {
		j.group = groupState{workers: workers}
		j.calm()
		return
	}
	if j.group.err == "" {
		j.group.since = time.Now()
	}
	j.errors++
	j.group.workers, j.group.err = workers, err.Error()
	if j.record(connectors.Failed, j.group.err); time.Since(j.group.since) >= patience {
		j.alarm(j.group.err)
	}
}

// began notes the start of a run. patience is how long one without an end may fail untold.
func (m *monitor) began(bounded bool, patience time.Duration) {
	m.locked(func() {
		m.state, m.bounded, m.patience, m.runBegan = Running, bounded, patience, time.Now()
		m.nextRun, m.warning, m.held = time.Time{}, "", nil
	})
}

// waiting notes that the shard is between runs, until next if that is known.
func (m *monitor) waiting(next time.Time) {
	m.locked(func() { m.state, m.nextRun = Waiting, next })
}

// succeededAt takes in what the sink knows of runs before this process began.
func (m *monitor) succeededAt(last time.Time, live bool) {
	m.locked(func() {
		if m.lastSuccess = later(m.lastSuccess, last); live {
			m.recovery = later(m.recovery, last)
		}
	})
}

// lastRun returns when the last good run in this process began, for a sink that does not remember.
func (m *monitor) lastRun() (began time.Time) {
	m.locked(func() { began = m.goodRunBegan })
	return began
}

func (m *monitor) attempting() {
	if m != nil {
		m.locked(func() { m.announced, m.attemptBegan = false, time.Now() })
	}
}

func (m *monitor) surveyed(inv *connectors.Inventory, starts connectors.Positions, shard connectors.Shard) {
	if m != nil {
		m.locked(func() {
			m.tracker.survey(inv, starts, shard, !m.announced)
			m.announced, m.live = true, inv.Cluster != nil
		})
	}
}

func (m *monitor) wrote(v volume) {
	if m != nil {
		m.records.Add(v.records)
		m.bytes.Add(v.bytes)
	}
}

func (m *monitor) flushed(moved connectors.Positions, held map[connectors.Partition]string) {
	if m == nil {
		return
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	m.held = held
	m.tracker.flushed(moved, held)
	// An empty flush also succeeds while the source is out of reach.
	working := len(moved) > 0 || m.announced || m.tracker.parts == nil && time.Since(m.attemptBegan) > time.Minute
	if m.bounded || !working { // what a bounded run has flushed counts only once it has ended
		return
	}
	if point := m.tracker.point(); m.live {
		m.recovery = later(m.recovery, point)
	}
	m.succeeded()
}

func (m *monitor) succeeded() {
	m.lastSuccess, m.failingSince, m.err = time.Now(), time.Time{}, ""
	m.calm()
}

// retrying notes an error that the run is going to try again after.
func (m *monitor) retrying(err error) {
	if m == nil {
		return
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.failing(err.Error()); !m.bounded && time.Since(m.failingSince) >= m.patience {
		m.alarm(m.err)
	}
}

func (m *monitor) failing(message string) {
	if m.err == "" {
		m.failingSince = time.Now()
	}
	m.errors++
	m.err = message
	m.record(connectors.Failed, message)
}

func (m *monitor) found(f connectors.Finding) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.record(f.Severity, f.Text); f.Severity == connectors.Note {
		return
	}
	event := "failed"
	if m.warning, m.warned = f.Text, time.Now(); f.Severity == connectors.Missing {
		event, m.gaps, m.lastGap = "data_missing", m.gaps+1, time.Now()
	}
	if !m.bounded && time.Since(m.noticed[event]) > quietFor {
		m.tell(event, f.Text)
	}
}

// ended notes a run's result. One that was asked to stop has neither failed nor succeeded.
func (m *monitor) ended(r Result, stopped bool) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.state = Waiting; stopped {
		r.Status, r.Error = Stopped, ""
	}
	r.Findings = r.Findings[max(len(r.Findings)-20, 0):]
	m.runs = remember(m.runs, Run{m.runBegan, r})
	switch r.Status {
	case Stopped:
	case Failed:
		m.failing(r.reason(connectors.Failed))
		m.alarm(m.err)
	default:
		if m.goodRunBegan = m.runBegan; m.live {
			m.recovery = later(m.recovery, m.tracker.surveyed)
		}
		if m.succeeded(); r.Status == Incomplete && m.bounded {
			m.tell("data_missing", r.reason(connectors.Missing))
		}
	}
}

// reason returns the result's error, or else its last findings of a severity.
func (r *Result) reason(severity connectors.Severity) string {
	var texts []string
	for _, f := range r.Findings {
		if f.Severity == severity {
			texts = append(texts, f.Text)
		}
	}
	switch {
	case r.Error != "":
		return r.Error
	case len(texts) == 0:
		return "the log says what went wrong"
	}
	return strings.Join(texts[max(len(texts)-3, 0):], "; ")
}

func later(a, b time.Time) time.Time {
	if b.After(a) {
		return b
	}
	return a
}
