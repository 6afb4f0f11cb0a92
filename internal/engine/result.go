package engine

import (
	"errors"
	"slices"

	"lifeboat/connectors"
)

// A Status is the outcome of a run.
type Status string

// The outcomes.
const (
	Done Status = "done"
	// Stopped is the clean end of a run that had no end of its own.
	Stopped Status = "stopped"
	// Incomplete means that the run ended, but the source no longer had some data.
	Incomplete Status = "incomplete"
	Failed     Status = "failed"
)

// A Result is what became of one run.
type Result struct {
	Pipeline string `json:"pipeline"`
	Status   Status `json:"status"`
	Counts
	Seconds  float64              `json:"seconds"`
	Error    string               `json:"error,omitempty"`
	Findings []connectors.Finding `json:"findings,omitempty"`
}

func newResult(name string, once bool, err error, findings []connectors.Finding) Result {
	r := Result{Pipeline: name, Status: Done, Findings: findings}
	found := func(s connectors.Severity) bool {
		return slices.ContainsFunc(findings, func(f connectors.Finding) bool { return f.Severity == s })
	}
	stopped := !once && errors.Is(err, ErrStopped)
	switch {
	case err != nil && !stopped:
		r.Status, r.Error = Failed, err.Error()
	case found(connectors.Failed):
		r.Status = Failed
	case found(connectors.Missing):
		r.Status = Incomplete
	case stopped:
		r.Status = Stopped
	}
	return r
}
