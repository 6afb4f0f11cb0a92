package engine

import (
	"slices"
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
	drilled      string // the backup that the runs are drills of, if any
	tally        tally
	noticed      map[string]time.Time
	alarmed      bool // a failure was told, and no recovery since
	group        groupState
}

func (j *journal) locked(do func()) {
	j.mu.Lock()
	defer j.mu.Unlock()
	do()
}

// reset forgets the progress of a pipeline whose settings have changed.
func (j *journal) reset(drilled string) {
	j.mu.Lock()
	defer j.mu.Unlock()
	if clear(j.monitors); drilled != j.drilled {
		j.runs = nil
	}
	j.drilled, j.group = drilled, groupState{}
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
