package connectors

import (
	"fmt"
	"slices"
	"sync"
)

// A Severity says how a finding bears on the outcome of a run.
type Severity string

// The severities, mildest first.
const (
	// Note is something that the user should know.
	Note Severity = "note"
	// Missing means that the source no longer had some data. The exit status is 3.
	Missing Severity = "missing"
	// Failed means that part of the job was not done. The exit status is 1.
	Failed Severity = "failed"
)

// A Finding is one line of a run's closing summary.
type Finding struct {
	Severity Severity `json:"severity"`
	Text     string   `json:"text"`
}

// maxFindings bounds, for each severity, what a long-lived pipeline remembers.
const maxFindings = 1000

// A Report collects what connectors have to say without stopping the run. The
// zero value is ready, and it is safe for concurrent use.
type Report struct {
	// OnAdd, if set before use, is called with each new finding.
	OnAdd func(Finding)

	mu       sync.Mutex
	findings []Finding
	counts   map[Severity]int
}

// Addf records a finding, unless the same one is already there.
func (r *Report) Addf(severity Severity, format string, args ...any) {
	f := Finding{severity, fmt.Sprintf(format, args...)}
	if r.add(f) && r.OnAdd != nil {
		r.OnAdd(f)
	}
}

func (r *Report) add(f Finding) bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	if slices.Contains(r.findings, f) {
		return false
	}
	if r.counts == nil {
		r.counts = map[Severity]int{}
	}
	r.counts[f.Severity]++
	if r.counts[f.Severity] > maxFindings {
		oldest := slices.IndexFunc(r.findings, func(old Finding) bool { return old.Severity == f.Severity })
		r.findings = slices.Delete(r.findings, oldest, oldest+1)
	}
	r.findings = append(r.findings, f)
	return true
}

// Findings returns the findings, oldest first: the last thousand of each severity.
func (r *Report) Findings() []Finding {
	r.mu.Lock()
	defer r.mu.Unlock()
	return slices.Clone(r.findings)
}

// Stopped records that a bad record has stopped its partition.
func (r *Report) Stopped(bad *RecordError) {
	r.Addf(Failed, "%v; nothing from there on was delivered. Mend the cause, or set dead_letter to pass over such records", bad)
}
