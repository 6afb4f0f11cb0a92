package backup

import (
	"cmp"
	"fmt"
	"maps"
	"math"
	"slices"
	"time"

	"lifeboat/backup/catalog"
	"lifeboat/backup/object"
	"lifeboat/connectors"
)

// reassemble adds found objects to what is left of a history, and ends each
// pipeline with a snapshot: its true last one if head is known, or else one
// worked out from the objects' labels.
func reassemble(h *catalog.History, head *catalog.Head, found []find, result *RebuildResult) {
	labels := adopt(h, found, result)
	var exact catalog.Table[catalog.Snapshot]
	if head != nil {
		exact = head.Latest
	}
	for _, pipeline := range slices.Sorted(maps.Keys(exact)) {
		if last := h.Latest[pipeline]; last == nil || last.ID != exact[pipeline].ID {
			supplyChains(h, head, exact[pipeline])
			h.Add(exact[pipeline])
			result.Kept++
		}
	}
	byPipeline := map[string][]*label{}
	for _, l := range labels {
		if exact[l.Pipeline] == nil {
			byPipeline[l.Pipeline] = append(byPipeline[l.Pipeline], l)
		}
	}
	for _, pipeline := range slices.Sorted(maps.Keys(byPipeline)) {
		for _, round := range generations(byPipeline[pipeline]) {
			s := guessSnapshot(h, pipeline, round)
			h.Add(s)
			result.Made = append(result.Made, s.ID)
		}
	}
	retip(h)
}

// adopt puts objects into their chains, and returns each chain's latest label.
func adopt(h *catalog.History, found []find, result *RebuildResult) map[string]*label {
	slices.SortFunc(found, func(a, b find) int { return cmp.Or(cmp.Compare(a.First, b.First), cmp.Compare(b.Last, a.Last)) })
	if h.Chains == nil {
		h.Chains = catalog.Table[catalog.Chain]{}
	}
	labels := map[string]*label{}
	for _, f := range found {
		// Backups that went on after the newest entries were lost may have used an id again.
		if other := h.Chains[f.label.ID]; other != nil && (other.Stream != f.label.Stream || !other.Begun.Equal(f.label.Begun)) {
			f.label.ID += fmt.Sprint("-", f.label.Begun.UnixNano())
		}
		chain := cmp.Or(h.Chains[f.label.ID], &catalog.Chain{Origin: f.label.Origin})
		held, extent := dataEnd(chain), catalog.Extent{Ref: f.Ref}
		switch {
		case held > 0 && f.Key == chain.Extents[len(chain.Extents)-1].Key:
			labels[chain.ID] = &f.label
			continue
		case f.Last < held: // from a run that died, or that another overtook
			continue
		case f.First < held:
			extent.Skip = held
		case f.label.After > held:
			chain.Holes = append(chain.Holes, catalog.Hole{Range: catalog.Range{From: held, To: f.label.After}, MinTime: object.UnknownTime, MaxTime: math.MaxInt64})
		}
		if earlier := labels[chain.ID]; earlier != nil {
			f.label.Full, f.label.Start = f.label.Full || earlier.Full, max(f.label.Start, earlier.Start)
		}
		chain.Extents, h.Chains[chain.ID], labels[chain.ID] = append(chain.Extents, extent), chain, &f.label
		result.Adopted++
	}
	for _, id := range slices.Sorted(maps.Keys(labels)) {
		for _, hole := range h.Chains[id].Holes {
			if start := labels[id].Start; hole.To > start {
				result.Missing = append(result.Missing, fmt.Sprintf("%s: no object holds offsets %d to %d", h.Chains[id].Partition, max(hole.From, start), hole.To-1))
			}
		}
	}
	return labels
}

func dataEnd(chain *catalog.Chain) int64 {
	if len(chain.Extents) == 0 {
		return 0
	}
	return chain.Extents[len(chain.Extents)-1].Last + 1
}

// supplyChains adds the chains of a snapshot that left no object, and marks what is absent from the ends of the others.
func supplyChains(h *catalog.History, head *catalog.Head, s *catalog.Snapshot) {
	for _, tip := range head.Tips {
		if part := s.Parts[catalog.PartKey(tip.Partition)]; part == nil || part.Chain != tip.ID {
			continue
		}
		chain := cmp.Or(h.Chains[tip.ID], &catalog.Chain{Origin: tip.Origin})
		if h.Chains[tip.ID] = chain; dataEnd(chain) < tip.DataEnd {
			chain.Holes = append(chain.Holes, catalog.Hole{Range: catalog.Range{From: dataEnd(chain), To: tip.DataEnd}, MinTime: object.UnknownTime, MaxTime: math.MaxInt64})
		}
	}
}

// generations sorts a pipeline's chains into rounds, so that each life of a
// topic is in one of them and the newest lives are in the last.
func generations(labels []*label) [][]*label {
	slices.SortFunc(labels, func(a, b *label) int { return b.Begun.Compare(a.Begun) })
	lives := map[string][]connectors.TopicID{}
	var rounds [][]*label
	for _, l := range labels {
		if !slices.Contains(lives[l.Topic], l.TopicID) {
			lives[l.Topic] = append(lives[l.Topic], l.TopicID)
		}
		age := slices.Index(lives[l.Topic], l.TopicID)
		if age == len(rounds) {
			rounds = append(rounds, nil)
		}
		rounds[age] = append(rounds[age], l)
	}
	slices.Reverse(rounds)
	return rounds
}

// guessSnapshot lays chains, newest first, over the pipeline's last snapshot. A
// partition gets its newest chain that reached the end, if any did.
func guessSnapshot(h *catalog.History, pipeline string, labels []*label) *catalog.Snapshot {
	s := &catalog.Snapshot{Pipeline: pipeline, Cluster: labels[0].Cluster}
	if last := h.Latest[pipeline]; last != nil {
		s.Time, s.Contents = last.Time, last.Clone()
	}
	s.Apply(new(catalog.Contents))
	for _, l := range slices.Backward(labels) {
		name, key := l.Topic, catalog.PartKey(l.Partition)
		topic := *cmp.Or(l.Settings, &catalog.Topic{ID: l.TopicID, ReplicationFactor: 1})
		topic.Partitions = max(topic.Partitions, l.Index+1)
		if old := s.Topics[name]; old != nil && old.ID != topic.ID {
			forgetTopic(s, name)
		} else if old != nil {
			topic.Partitions = max(topic.Partitions, old.Partitions)
		}
		s.Topics[name] = &topic
		if old := s.Parts[key]; old == nil || old.Behind || l.Full || old.Chain == l.ID {
			end := dataEnd(h.Chains[l.ID])
			s.Parts[key] = &catalog.Part{Chain: l.ID, Start: min(l.Start, end), End: end, Behind: !l.Full}
		}
		if l.Surveyed.After(s.Time) {
			s.Time = l.Surveyed
		}
	}
	s.ID = newSnapshotID(s.Time)
	return s
}

func forgetTopic(s *catalog.Snapshot, name string) {
	of := func(key string) bool { p, _, _ := catalog.ParseKey(key); return p.Topic == name }
	maps.DeleteFunc(s.Parts, func(key string, _ *catalog.Part) bool { return of(key) })
	maps.DeleteFunc(s.Commits, func(key string, _ *catalog.Commit) bool { return of(key) })
}

// retip lets backups go on from the last snapshots, except where they could not
// be sure to: in a chain with holes, and where tombstones may have been missed.
func retip(h *catalog.History) {
	h.Tips = catalog.Table[catalog.Tip]{}
	for _, s := range h.Latest {
		for _, part := range s.Parts {
			chain := h.Chains[part.Chain]
			if chain == nil || s.Topics[chain.Topic] == nil {
				continue
			}
			settings := s.Topics[chain.Topic]
			topic := connectors.Topic{Overrides: settings.Overrides, Inherited: settings.Inherited}
			next := connectors.Position{Started: true, Offset: max(part.End, dataEnd(chain)), TopicID: chain.TopicID, LeaderEpoch: -1}
			tip := &catalog.Tip{Origin: chain.Origin, Next: next, DataEnd: dataEnd(chain), Gaps: part.Gaps, Full: !part.Behind, Touched: time.Now().UTC()}
			for _, hole := range chain.Holes {
				tip.DamagedBelow = max(tip.DamagedBelow, hole.To)
			}
			if other := h.Tips[chain.Key()]; !topic.Compacted() && (other == nil || other.Begun.Before(tip.Begun)) {
				h.Tips[chain.Key()] = tip
			}
		}
	}
}
