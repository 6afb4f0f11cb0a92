package backup

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"lifeboat/backup/catalog"
	"lifeboat/connectors"
)

// A slice is the records that a selection takes from one partition.
type slice struct {
	id      connectors.Partition
	topic   connectors.TopicID
	chain   *catalog.Chain
	offsets catalog.Range
	window  window
}

// A plan is a selection worked out against a history, without any I/O.
type plan struct {
	history  *catalog.History
	sel      *Selection
	snapshot *catalog.Snapshot
	past     *past

	inventory connectors.Inventory
	slices    map[connectors.Partition]*slice
	report    connectors.Report
	// These gather what is said once for many partitions.
	behind, newer, older, tooNew []string
}

func partKey(topic string, index int32) string {
	return catalog.PartKey(connectors.Partition{Topic: topic, Index: index})
}

func makePlan(h *catalog.History, sel *Selection) (*plan, error) {
	chosen, err := chooseSnapshot(h, sel)
	if err != nil {
		return nil, err
	}
	p := &plan{history: h, sel: sel, snapshot: h.Whole(chosen.ID), past: readPast(h, chosen, sel.Until), slices: map[connectors.Partition]*slice{}}
	p.inventory = connectors.Inventory{ClusterID: chosen.Cluster, Time: chosen.Time, Snapshot: chosen.ID}
	origins, err := p.chooseTopics()
	if err != nil {
		return nil, err
	}
	if err := checkWidth(origins); err != nil {
		return nil, err
	}
	filters := sel.filters()
	for _, name := range slices.Sorted(maps.Keys(origins)) {
		if err := p.addTopic(name, origins[name]); err != nil {
			return nil, err
		}
		if origins[name] != p.snapshot {
			filters = append(filters, name+"@"+p.past.gone[name].ID)
		}
	}
	for _, index := range sel.Partitions {
		if !slices.ContainsFunc(p.inventory.Topics, func(t connectors.Topic) bool { return int(index) < len(t.Partitions) }) {
			return nil, fmt.Errorf("none of the topics has a partition %d", index)
		}
	}
	p.inventory.Selection = strings.Join(filters, " ")
	p.addACLs()
	p.summarise()
	return p, p.addGroups(origins)
}

func (p *plan) addTopic(name string, from *catalog.Snapshot) error {
	t := from.Topics[name]
	topic := connectors.Topic{
		Name: name, ID: t.ID, ReplicationFactor: t.ReplicationFactor, Overrides: t.Overrides, Inherited: t.Inherited,
		Partitions: make([]connectors.Span, t.Partitions),
	}
	if earlier := p.past.replaced[name]; earlier != nil {
		p.report.Addf(connectors.Note, "%s was deleted and created again; the topic from before that is in snapshot %s", name, earlier.ID)
	}
	for index := range t.Partitions {
		part := from.Parts[partKey(name, index)]
		if part == nil || !p.sel.wantsPartition(index) {
			continue
		}
		s, err := p.slice(&topic, index, part)
		if err != nil {
			return err
		}
		p.slices[s.id] = s
		topic.Partitions[index] = connectors.Span{Start: s.offsets.From, End: s.offsets.To, HighWatermark: s.offsets.To}
	}
	p.inventory.Topics = append(p.inventory.Topics, topic)
	return nil
}

func (p *plan) slice(topic *connectors.Topic, index int32, part *catalog.Part) (*slice, error) {
	s := &slice{id: connectors.Partition{Topic: topic.Name, Index: index}, topic: topic.ID, chain: new(catalog.Chain), window: p.sel.window()}
	if part.Behind {
		p.behind = append(p.behind, s.id.String())
	}
	if topic.Compacted() && !p.sel.Until.IsZero() && part.Chain != "" {
		part = p.compactedPart(s.id, part)
	}
	if s.offsets = part.Range(); part.Chain == "" {
		return s, nil
	}
	if s.chain = p.history.Chains[part.Chain]; s.chain == nil {
		return nil, fmt.Errorf("%w: the chain %s of %s is not in it", catalog.ErrCorrupt, part.Chain, s.id)
	}
	if tip := p.history.Tips[s.chain.Key()]; p.past.later == nil && tip != nil && tip.ID == part.Chain && tip.DataEnd > part.End {
		p.newer = append(p.newer, s.id.String())
	}
	p.reachBack(s)
	wanted, err := p.sel.offsets()
	s.offsets.To = min(s.offsets.To, wanted.To)
	s.offsets.From = min(max(s.offsets.From, wanted.From), s.offsets.To)
	if err != nil {
		return nil, err
	}
	return s, p.checkHoles(s, part)
}

// compactedPart returns the last reading of a compacted partition that began by
// the selection's until. A later one lacks the values that were replaced since.
func (p *plan) compactedPart(id connectors.Partition, latest *catalog.Part) *catalog.Part {
	parts := p.past.parts[catalog.PartKey(id)]
	for _, part := range slices.Backward(parts) {
		if chain := p.history.Chains[part.Chain]; chain != nil && !chain.Begun.Truncate(time.Millisecond).After(p.sel.Until) {
			if last := p.past.lastSeen[part.Chain]; part.Chain != latest.Chain && last.Before(p.sel.Until) {
				p.report.Addf(connectors.Missing, "%s is compacted, and the backup of it that began before %s ends at %s", id, stamp(p.sel.Until), stamp(last))
			}
			return part
		}
	}
	if len(parts) > 0 {
		latest = parts[0]
	}
	if chain := p.history.Chains[latest.Chain]; chain != nil && !dense(chain, latest) {
		p.tooNew = append(p.tooNew, id.String())
	}
	return latest
}

// dense reports whether a part has a record at every offset, so that compaction has taken nothing.
func dense(chain *catalog.Chain, part *catalog.Part) bool {
	var records int64
	for _, e := range chain.Within(part.Range()) {
		records += e.Records
	}
	return records >= part.End-part.Start
}

// reachBack extends a slice to records from before its snapshot, if the selection has a since.
func (p *plan) reachBack(s *slice) {
	from := s.offsets.From
	for _, e := range s.chain.Within(catalog.Range{To: from}) {
		if s.window.touches(e.MinTime, e.MaxTime) {
			from = e.From()
			break
		}
	}
	switch {
	case !p.sel.Since.IsZero():
		s.offsets.From = from
	case !p.sel.Until.IsZero() && from < s.offsets.From:
		p.older = append(p.older, s.id.String())
	}
}

// checkHoles speaks up about records that the selection asks for and the repository no longer has.
func (p *plan) checkHoles(s *slice, part *catalog.Part) error {
	for _, hole := range s.chain.Holes {
		switch inPart := hole.Overlaps(part.Range()) && hole.Overlaps(s.offsets); {
		case !s.window.touches(hole.MinTime, hole.MaxTime):
		case inPart && !p.sel.Salvage:
			return fmt.Errorf("%s: the objects that held offsets %d to %d are lost; --salvage restores the rest", s.id, hole.From, hole.To-1)
		case inPart, !p.sel.Since.IsZero() && hole.To <= part.Start:
			p.report.Addf(connectors.Missing, "%s: offsets %d to %d are no longer in the repository", s.id, hole.From, hole.To-1)
		}
	}
	for _, gap := range part.Gaps {
		if gap.Overlaps(s.offsets) {
			p.report.Addf(connectors.Missing, "%s: %s", s.id, connectors.Break{Kind: connectors.Gap, From: gap.From, To: gap.To})
		}
	}
	return nil
}

// summarise names what the plan leaves out.
func (p *plan) summarise() {
	id, until := p.snapshot.ID, p.sel.Until
	say := func(severity connectors.Severity, partitions []string, text string) {
		if len(partitions) > 0 {
			p.report.Addf(severity, "%s: %s", listSome(partitions, 5), text)
		}
	}
	if later := p.past.later; later != nil {
		p.report.Addf(connectors.Note, "snapshot %s is not the latest; %s is, from %s", id, later.ID, stamp(later.Time))
	}
	if until.After(p.snapshot.Time) {
		p.report.Addf(connectors.Missing, "snapshot %s ends at %s, before %s", id, stamp(p.snapshot.Time), stamp(until))
	}
	say(connectors.Missing, p.behind, "the backup had not yet reached the end when it made snapshot "+id)
	say(connectors.Note, p.newer, "the repository holds newer records, from another pipeline or an unfinished backup, that snapshot "+id+" leaves out")
	say(connectors.Note, p.older, "the repository holds older records that the source had deleted by snapshot "+id+"; --since reaches them")
	say(connectors.Missing, p.tooNew, "compacted, and first backed up after "+stamp(until)+", so values that were replaced in between are absent")
}
