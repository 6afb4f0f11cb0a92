package backup

import (
	"errors"
	"fmt"
	"slices"
	"time"

	"lifeboat/backup/catalog"
)

// Keep says which snapshots to keep. A snapshot stays if any rule wants it, and
// the latest always does. Hours, days, weeks, months and years are in UTC, and
// only those that have a snapshot count.
type Keep struct {
	Last    int           `yaml:"last" doc:"The latest so many snapshots."`
	Within  time.Duration `yaml:"within" doc:"Every snapshot this close to the latest."`
	Hourly  int           `yaml:"hourly" doc:"The last snapshot of each of so many hours."`
	Daily   int           `yaml:"daily" doc:"The last snapshot of each of so many days."`
	Weekly  int           `yaml:"weekly" doc:"The last snapshot of each of so many weeks."`
	Monthly int           `yaml:"monthly" doc:"The last snapshot of each of so many months."`
	Yearly  int           `yaml:"yearly" doc:"The last snapshot of each of so many years."`
	Grace   time.Duration `yaml:"grace" doc:"How long dropped objects stay for restores and mounts that are reading them. By default 24h."`
}

// DefaultGrace is how long pruned objects stay unless the user says otherwise.
const DefaultGrace = 24 * time.Hour

// IsZero reports whether there is no rule, so that every snapshot stays.
func (k Keep) IsZero() bool { return k == Keep{Grace: k.Grace} }

// Validate reports what is wrong with the rules.
func (k Keep) Validate() error {
	if min(k.Last, k.Hourly, k.Daily, k.Weekly, k.Monthly, k.Yearly) < 0 || min(k.Within, k.Grace) < 0 {
		return errors.New("a keep rule cannot be negative")
	}
	return nil
}

func (k Keep) grace() time.Duration {
	if k.Grace == 0 {
		return DefaultGrace
	}
	return k.Grace
}

// drop returns the ids of the snapshots that no rule keeps. They are one pipeline's, oldest first.
func (k Keep) drop(snapshots []*catalog.Snapshot) (ids []string) {
	if k.IsZero() {
		return nil
	}
	kept := make([]bool, len(snapshots))
	// Each source cluster has the rules to itself, so that snapshots of an empty
	// replacement do not push out those of the cluster that was lost.
	byCluster := map[string][]int{}
	for i, s := range slices.Backward(snapshots) {
		byCluster[s.Cluster] = append(byCluster[s.Cluster], i)
	}
	for _, newestFirst := range byCluster {
		k.mark(snapshots, newestFirst, kept)
	}
	markLastOfTopics(snapshots, kept)
	for i, s := range snapshots {
		if !kept[i] {
			ids = append(ids, s.ID)
		}
	}
	return ids
}

func (k Keep) mark(snapshots []*catalog.Snapshot, newestFirst []int, kept []bool) {
	latest := snapshots[newestFirst[0]].Time
	for n, i := range newestFirst {
		kept[i] = n < max(1, k.Last) || k.Within > 0 && latest.Sub(snapshots[i].Time) <= k.Within
	}
	layout := func(layout string) func(time.Time) string {
		return func(t time.Time) string { return t.Format(layout) }
	}
	for _, rule := range []struct {
		count  int
		period func(time.Time) string
	}{
		{k.Hourly, layout("2006010215")},
		{k.Daily, layout("20060102")},
		{k.Weekly, func(t time.Time) string { return fmt.Sprint(t.ISOWeek()) }},
		{k.Monthly, layout("200601")},
		{k.Yearly, layout("2006")},
	} {
		seen := map[string]bool{}
		for _, i := range newestFirst {
			if len(seen) >= rule.count {
				break
			}
			if period := rule.period(snapshots[i].Time.UTC()); !seen[period] {
				seen[period], kept[i] = true, true
			}
		}
	}
}

// markLastOfTopics keeps the last snapshot of a deleted topic for as long as
// the rules keep an older one: thinning out must not cost its final records.
func markLastOfTopics(snapshots []*catalog.Snapshot, kept []bool) {
	topics, anyKept := catalog.Table[catalog.Topic]{}, false
	for i, s := range snapshots {
		for name, t := range s.Topics {
			if old := topics[name]; anyKept && old != nil && (t == nil || t.ID != old.ID) {
				kept[i-1] = true
			}
			topics[name] = t
		}
		anyKept = anyKept || kept[i]
	}
}
