package workers

import (
	"cmp"
	"maps"
	"slices"
	"time"
)

// A Report is how some of a pipeline's shards stand: the oldest of their times,
// the sum of their counts and the first of their complaints.
type Report struct {
	// Shards are those that it speaks of. The report on the whole pipeline lists none.
	Shards        []int     `json:"shards,omitempty"`
	RecoveryPoint time.Time `json:"recovery_point,omitzero"`
	LastSuccess   time.Time `json:"last_success,omitzero"`
	// Ran is the cut of the last run that they have all finished.
	Ran          time.Time `json:"ran,omitzero"`
	Lag          *int64    `json:"lag,omitempty"`
	Partitions   int       `json:"partitions,omitempty"`
	HeldBack     int       `json:"held_back,omitempty"`
	FailingSince time.Time `json:"failing_since,omitzero"`
	Error        string    `json:"error,omitempty"`
	Warning      string    `json:"warning,omitempty"`
	// LastGap is the latest, not the oldest.
	LastGap time.Time `json:"last_gap,omitzero"`
}

// Add takes in a report on other shards.
func (r *Report) Add(other *Report) {
	if other.LastGap.After(r.LastGap) {
		r.LastGap = other.LastGap
	}
	if len(other.Shards) == 0 {
		return
	}
	for own, their := range map[*time.Time]time.Time{&r.RecoveryPoint: other.RecoveryPoint, &r.LastSuccess: other.LastSuccess, &r.Ran: other.Ran} {
		if len(r.Shards) == 0 || their.Before(*own) {
			*own = their
		}
	}
	if other.Lag != nil {
		r.Lag = new(*cmp.Or(r.Lag, new(int64)) + *other.Lag)
	}
	if r.Error == "" {
		r.Error, r.FailingSince = other.Error, other.FailingSince
	}
	r.Warning = cmp.Or(r.Warning, other.Warning)
	r.Partitions += other.Partitions
	r.HeldBack += other.HeldBack
	r.Shards = append(r.Shards, other.Shards...)
}

// combine reports on a whole pipeline, which has no times while nobody speaks for one of its shards.
func combine(count int, offers map[string]offer) Report {
	var whole Report
	for _, name := range slices.Sorted(maps.Keys(offers)) {
		whole.Add(new(offers[name].Report))
	}
	for shard := range count {
		if !slices.Contains(whole.Shards, shard) {
			whole.RecoveryPoint, whole.LastSuccess, whole.Ran, whole.Lag = time.Time{}, time.Time{}, time.Time{}, nil
		}
	}
	// Every worker is sent these, in one record of the cluster's.
	const longestText = 500
	whole.Shards, whole.Error, whole.Warning = nil, whole.Error[:min(len(whole.Error), longestText)], whole.Warning[:min(len(whole.Warning), longestText)]
	return whole
}
