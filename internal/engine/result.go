package engine

import (
	"errors"
	"slices"
	"time"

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

// A tally adds up a pipeline's runs, which overlap if it has shards.
type tally struct {
	sum        Counts
	partitions map[connectors.Partition]bool
	running    int
	since      time.Time
	busy       time.Duration
}

func (t *tally) begin() {
	if t.running++; t.running == 1 {
		t.since = time.Now()
	}
}

func (t *tally) end(c Counts, read []connectors.Partition) {
	if t.running--; t.running == 0 {
		t.busy += time.Since(t.since)
	}
	t.sum.Records += c.Records
	t.sum.Bytes += c.Bytes
	t.sum.DeadLetters += c.DeadLetters
	if t.partitions == nil {
		t.partitions = make(map[connectors.Partition]bool, len(read))
	}
	for _, p := range read {
		t.partitions[p] = true
	}
}

func (t *tally) total() (c Counts, seconds float64) {
	topics := map[string]bool{}
	for p := range t.partitions {
		topics[p.Topic] = true
	}
	c = t.sum
	c.Topics, c.Partitions = len(topics), len(t.partitions)
	return c, t.busy.Seconds()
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
