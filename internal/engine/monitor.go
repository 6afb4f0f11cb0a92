package engine

import (
	"strings"
	"time"

	"lifeboat/connectors"
)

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
	ran                            time.Time // the cut of the last good run
	patience                       time.Duration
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

// retired notes that the shard will not run again unless it is asked to.
func (m *monitor) retired(status Status) {
	m.locked(func() {
		if m.state = Finished; status == Failed {
			m.state = Halted
		}
	})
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
			m.recovery = later(m.recovery, m.tracker.pointAtEnd())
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
