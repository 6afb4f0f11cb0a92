package catalog

import (
	"maps"
	"net/url"
	"slices"
	"strings"
	"unique"
)

// A commitChange is one key of a difference's Commits. Groups commit all day, so
// these outnumber all else in a history, and as a table they take five times the room.
type commitChange struct {
	key      unique.Handle[string]
	metadata unique.Handle[string] // zero if the key is removed
	offset   int64
}

// packed returns a difference as a [History] holds it.
func (s *Snapshot) packed() *Snapshot {
	p := *s
	p.Commits, p.commits = nil, make([]commitChange, 0, len(s.Commits))
	for key, c := range s.Commits {
		change := commitChange{key: unique.Make(key)}
		if c != nil {
			change.metadata, change.offset = unique.Make(c.Metadata), c.Offset
		}
		p.commits = append(p.commits, change)
	}
	return &p
}

// unpacked undoes packed. The other tables stay shared.
func (s *Snapshot) unpacked() *Snapshot {
	u := *s
	u.Commits, u.commits = make(Table[Commit], len(s.commits)), nil
	for _, c := range s.commits {
		if u.Commits[c.key.Value()] = nil; c.metadata != (unique.Handle[string]{}) {
			u.Commits[c.key.Value()] = &Commit{c.offset, c.metadata.Value()}
		}
	}
	return &u
}

// Whole returns a snapshot with its whole contents, which are only for reading, or nil if there is no such id.
func (h *History) Whole(id string) *Snapshot {
	i := slices.IndexFunc(h.Snapshots, func(s *Snapshot) bool { return s.ID == id })
	if i < 0 {
		return nil
	}
	whole := *h.Snapshots[i]
	if latest := h.Latest[whole.Pipeline]; latest != nil && latest.ID == id {
		return latest
	}
	whole.Contents, whole.commits = Contents{}, nil
	for _, s := range h.Snapshots[:i+1] {
		if s.Pipeline == whole.Pipeline {
			whole.Apply(&s.unpacked().Contents)
		}
	}
	return &whole
}

// Gather returns some topics with their parts and commits, each as it was in its
// own one of a pipeline's Snapshots. It takes one pass, however many those are.
func (h *History) Gather(pipeline string, from map[string]*Snapshot) (whole Contents) {
	open, closing := map[string]bool{}, map[*Snapshot][]string{}
	for name, s := range from {
		open[url.PathEscape(name)], closing[s] = true, append(closing[s], url.PathEscape(name))
	}
	for _, s := range h.Snapshots {
		if s.Pipeline != pipeline || len(open) == 0 {
			continue
		}
		changes := s.unpacked().Clone()
		maps.DeleteFunc(changes.Topics, func(name string, _ *Topic) bool { return !open[url.PathEscape(name)] })
		keepTopics(changes.Parts, open)
		keepTopics(changes.Commits, open)
		whole.Apply(&changes)
		for _, name := range closing[s] {
			delete(open, name)
		}
	}
	return whole
}

func keepTopics[V any](t Table[V], escaped map[string]bool) {
	maps.DeleteFunc(t, func(key string, _ *V) bool {
		topic, _, _ := strings.Cut(key, "/")
		return !escaped[topic]
	})
}

// dropSnapshots hands the changes of each dropped snapshot on to the next one of its pipeline.
func (h *History) dropSnapshots(dropped map[string]bool) {
	pending, begun := map[string]*Contents{}, map[string]bool{}
	kept := h.Snapshots[:0]
	for _, s := range h.Snapshots {
		if pending[s.Pipeline] == nil && dropped[s.ID] {
			pending[s.Pipeline] = new(Contents)
		}
		changes := pending[s.Pipeline]
		if changes != nil && begun[s.Pipeline] {
			changes.then(&s.unpacked().Contents)
		} else if changes != nil { // a first snapshot has nothing to remove, and would pile up every name that ever was
			changes.Apply(&s.unpacked().Contents)
		}
		if dropped[s.ID] {
			continue
		}
		if changes != nil {
			s.Contents = *changes
			s = s.packed()
			delete(pending, s.Pipeline)
		}
		kept, begun[s.Pipeline] = append(kept, s), true
	}
	clear(h.Snapshots[len(kept):])
	h.Snapshots = kept
}
