package backup

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"lifeboat/backup/catalog"
	"lifeboat/connectors"
)

// checkWidth refuses counts of partitions that are far beyond the parts that back them, before they cost memory.
func checkWidth(origins map[string]*catalog.Snapshot) error {
	room, counted := catalog.MaxPartitions, map[*catalog.Snapshot]bool{}
	for name, from := range origins {
		if room -= int(from.Topics[name].Partitions); !counted[from] {
			room, counted[from] = room+len(from.Parts), true
		}
	}
	if room < 0 {
		return fmt.Errorf("%w: the snapshot claims more than %d partitions of which it holds nothing", catalog.ErrCorrupt, catalog.MaxPartitions)
	}
	return nil
}

// chooseTopics returns the snapshot that each selected topic comes from. Deleted topics share a made-up one.
func (p *plan) chooseTopics() (map[string]*catalog.Snapshot, error) {
	origins, revived := map[string]*catalog.Snapshot{}, map[string]*catalog.Snapshot{}
	for name := range p.snapshot.Topics {
		if p.sel.wantsTopic(name) {
			origins[name] = p.snapshot
		}
	}
	unmatched := connectors.Patterns(p.sel.Topics.Unmatched(slices.Collect(maps.Keys(origins))))
	var leftOut []string
	for _, name := range slices.Sorted(maps.Keys(p.past.gone)) {
		if last := p.past.gone[name]; unmatched.Match(name) {
			revived[name] = last
			p.report.Addf(connectors.Note, "%s is not in snapshot %s, so it comes from %s, the last that holds it", name, p.snapshot.ID, last.ID)
		} else if p.sel.wantsTopic(name) {
			leftOut = append(leftOut, name)
		}
	}
	earlier := &catalog.Snapshot{Contents: p.history.Gather(p.snapshot.Pipeline, revived)}
	for name := range earlier.Topics {
		origins[name] = earlier
	}
	if len(leftOut) > 0 {
		p.report.Addf(connectors.Note, "only earlier snapshots hold %s; name such a topic in --topics to get it", listSome(leftOut, 5))
	}
	unmatched = unmatched.Unmatched(slices.Collect(maps.Keys(origins)))
	if len(unmatched) > 0 && len(origins) == 0 {
		return nil, fmt.Errorf("no topic in snapshot %s or before it matches %s; it holds %s", p.snapshot.ID,
			strings.Join(unmatched, ", "), listSome(slices.Sorted(maps.Keys(p.snapshot.Topics)), 10))
	}
	if len(origins) == 0 {
		return nil, p.emptyError()
	}
	for _, pattern := range unmatched {
		p.report.Addf(connectors.Failed, "no topic in snapshot %s or before it matches %s", p.snapshot.ID, pattern)
	}
	return origins, nil
}

// emptyError points past a snapshot without topics, such as one of a cluster that had just been wiped.
func (p *plan) emptyError() error {
	var last *catalog.Snapshot
	for _, s := range p.past.gone {
		if last == nil || s.Time.After(last.Time) {
			last = s
		}
	}
	if last == nil {
		return fmt.Errorf("snapshot %s holds no topics", p.snapshot.ID)
	}
	return fmt.Errorf("snapshot %s holds no topics; the last that does is from %s: add --snapshot %s", p.snapshot.ID, stamp(last.Time), last.ID)
}
