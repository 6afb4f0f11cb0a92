package backup

import (
	"errors"
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"
	"time"

	"lifeboat/backup/catalog"
	"lifeboat/connectors"
)

// A Selection picks a snapshot, and the part of it to read. The zero value is
// all of the latest snapshot of the only pipeline.
type Selection struct {
	Pipeline   string              `yaml:"pipeline" doc:"The backup pipeline to read, where the repository holds several."`
	Snapshot   string              `yaml:"snapshot" doc:"A snapshot's id, or an RFC 3339 time for the last snapshot up to then. By default the latest."`
	Topics     connectors.Patterns `yaml:"topics" doc:"Topic names or patterns such as orders*. By default all. A topic that was since deleted comes from the last snapshot that holds it."`
	Groups     connectors.Patterns `yaml:"groups" doc:"Consumer groups whose positions are given: all by default, or none."`
	Since      time.Time           `yaml:"since" doc:"Only records with this timestamp or a later one, including any from before the snapshot that the repository still holds."`
	Until      time.Time           `yaml:"until" doc:"Only records with this timestamp or an earlier one, and groups as they stood then."`
	Partitions []int32             `yaml:"partitions" doc:"Partition numbers to read. The others are left empty. By default all."`
	Offsets    string              `yaml:"offsets" doc:"Only offsets FIRST-LAST of each partition, both included. Either may be left out."`
	ACLs       bool                `yaml:"acls" doc:"Give the ACLs that the snapshot holds."`
	Salvage    bool                `yaml:"salvage" doc:"Go on past damaged objects, naming the offsets that are lost."`
}

// Validate reports what is wrong with the selection.
func (s *Selection) Validate() error {
	switch {
	case !s.Since.IsZero() && !s.Until.IsZero() && s.Until.Before(s.Since):
		return errors.New("until is before since, so no record would be selected")
	case slices.ContainsFunc(s.Partitions, func(p int32) bool { return p < 0 }):
		return errors.New("partition numbers start at 0")
	}
	_, err := s.offsets()
	return errors.Join(err, s.Topics.Validate(), s.Groups.Validate())
}

func (s *Selection) offsets() (catalog.Range, error) {
	r := catalog.Range{To: math.MaxInt64}
	if s.Offsets == "" {
		return r, nil
	}
	first, last, ok := strings.Cut(s.Offsets, "-")
	var firstErr, lastErr error
	if first != "" {
		r.From, firstErr = strconv.ParseInt(first, 10, 64)
	}
	if last != "" {
		r.To, lastErr = strconv.ParseInt(last, 10, 63)
		r.To++
	}
	if !ok || firstErr != nil || lastErr != nil || r.From >= r.To {
		return r, fmt.Errorf("offsets is %q; give the first and last, such as 1000-1999, 1000- or -1999", s.Offsets)
	}
	return r, nil
}

func (s *Selection) wantsTopic(name string) bool { return len(s.Topics) == 0 || s.Topics.Match(name) }

func (s *Selection) wantsPartition(index int32) bool {
	return len(s.Partitions) == 0 || slices.Contains(s.Partitions, index)
}

func (s *Selection) noGroups() bool { return slices.Equal(s.Groups, connectors.Patterns{"none"}) }

func (s *Selection) wantsGroup(name string) bool {
	return len(s.Groups) == 0 || !s.noGroups() && s.Groups.Match(name)
}

// A window is the timestamps from since to until, both included.
type window struct{ since, until int64 }

var always = window{math.MinInt64, math.MaxInt64}

func (s *Selection) window() window {
	w := always
	if !s.Since.IsZero() {
		w.since = s.Since.Add(time.Millisecond - 1).UnixMilli()
	}
	if !s.Until.IsZero() {
		w.until = s.Until.UnixMilli()
	}
	return w
}

func (w window) touches(earliest, latest int64) bool { return latest >= w.since && earliest <= w.until }
func (w window) covers(earliest, latest int64) bool  { return earliest >= w.since && latest <= w.until }

// filters spells out what the selection does to the records of a partition.
func (s *Selection) filters() (words []string) {
	if !s.Since.IsZero() {
		words = append(words, "since="+stamp(s.Since))
	}
	if !s.Until.IsZero() {
		words = append(words, "until="+stamp(s.Until))
	}
	if s.Offsets != "" {
		words = append(words, "offsets="+s.Offsets)
	}
	if len(s.Partitions) > 0 {
		words = append(words, fmt.Sprint("partitions=", slices.Compact(slices.Sorted(slices.Values(s.Partitions)))))
	}
	return words
}

func stamp(t time.Time) string { return t.UTC().Format("2006-01-02T15:04:05.999Z") }
