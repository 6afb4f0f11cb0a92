package cmd

import (
	"fmt"
	"io"
	"time"

	"lifeboat/internal/engine"
	"lifeboat/internal/progress"
)

// summarize prints the closing summary, which under --json is value, and
// returns the exit status that the results call for.
func (a *app) summarize(value any, results []engine.Result) error {
	err := a.print(value, func(w io.Writer) {
		for _, r := range results {
			writeSummary(w, r)
		}
	})
	var outcome error
	for _, r := range results {
		if r.Error != "" {
			fmt.Fprintf(a.display, "lifeboat: %s: %s\n", r.Pipeline, escaped(r.Error))
		}
		if r.Status == engine.Failed {
			outcome = &exitError{status: exitFailed}
		} else if r.Status == engine.Incomplete && outcome == nil {
			outcome = &exitError{status: exitMissing}
		}
	}
	if err != nil {
		return err
	}
	return outcome
}

func writeSummary(w io.Writer, r engine.Result) {
	fmt.Fprintf(w, "%s: %s, %s", r.Pipeline, r.Status, progress.Count(r.Records, "record"))
	if r.Records > 0 {
		fmt.Fprintf(w, " (%s) from %s of %s", progress.Bytes(r.Bytes),
			progress.Count(int64(r.Partitions), "partition"), progress.Count(int64(r.Topics), "topic"))
	}
	fmt.Fprintf(w, " in %s", progress.Duration(time.Duration(r.Seconds*float64(time.Second))))
	if r.Records > 0 && r.Seconds > 0 {
		fmt.Fprintf(w, ", %s/s", progress.Bytes(int64(float64(r.Bytes)/r.Seconds)))
	}
	if r.DeadLetters > 0 {
		fmt.Fprintf(w, "; %s", progress.Count(r.DeadLetters, "dead letter"))
	}
	fmt.Fprintln(w)
	for _, f := range r.Findings {
		fmt.Fprintf(w, "  %s: %s\n", f.Severity, escaped(f.Text))
	}
}
