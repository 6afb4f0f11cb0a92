package backup

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"lifeboat/backup/catalog"
)

// ErrNoSnapshot means that no backup has finished in a repository.
var ErrNoSnapshot = errors.New("there is no snapshot yet, since no backup has finished")

// chooseSnapshot returns the snapshot that a selection means, as a difference.
func chooseSnapshot(h *catalog.History, sel *Selection) (*catalog.Snapshot, error) {
	if len(h.Snapshots) == 0 {
		return nil, ErrNoSnapshot
	}
	latest := sel.Snapshot == "" || sel.Snapshot == "latest"
	at, notTime := time.Parse(time.RFC3339, sel.Snapshot)
	if !latest && notTime != nil {
		for _, s := range h.Snapshots {
			if s.ID == sel.Snapshot {
				return s, nil
			}
		}
		return nil, fmt.Errorf("there is no snapshot %q; give an id that `lifeboat snapshots` lists, or a time with its zone such as 2026-05-01T08:00:00Z", sel.Snapshot)
	}
	pipeline, err := choosePipeline(h, sel)
	if err != nil {
		return nil, err
	}
	var first *catalog.Snapshot
	for _, s := range slices.Backward(h.Snapshots) {
		if s.Pipeline != pipeline {
			continue
		}
		// Times are shown to the millisecond, and one that was shown should find its snapshot.
		if first = s; latest || !s.Time.Truncate(time.Millisecond).After(at) {
			return s, nil
		}
	}
	return nil, fmt.Errorf("there is no snapshot up to %s; the first is from %s, and --until selects older records from a later one", stamp(at), stamp(first.Time))
}

// choosePipeline returns the pipeline that was named, or the only one that has had the topics.
func choosePipeline(h *catalog.History, sel *Selection) (string, error) {
	last, matching := map[string]time.Time{}, map[string]bool{}
	for _, s := range h.Snapshots {
		last[s.Pipeline] = s.Time
		for name := range s.Topics {
			if sel.wantsTopic(name) {
				matching[s.Pipeline] = true
			}
		}
	}
	names := slices.Sorted(maps.Keys(last))
	switch {
	case slices.Contains(names, sel.Pipeline):
		return sel.Pipeline, nil
	case sel.Pipeline == "" && len(names) == 1:
		return names[0], nil
	case sel.Pipeline == "" && len(matching) == 1:
		return slices.Collect(maps.Keys(matching))[0], nil
	}
	for i, name := range names {
		names[i] = fmt.Sprintf("%s (last at %s)", name, stamp(last[name]))
	}
	if sel.Pipeline != "" {
		return "", fmt.Errorf("no pipeline named %q has a snapshot; choose one with --name: %s", sel.Pipeline, listSome(names, 20))
	}
	return "", fmt.Errorf("several pipelines have snapshots; choose one with --name: %s", listSome(names, 20))
}

// listSome joins the first n items.
func listSome(items []string, n int) string {
	if len(items) <= n {
		return strings.Join(items, ", ")
	}
	return fmt.Sprintf("%s and %d more", strings.Join(items[:n], ", "), len(items)-n)
}

// A past is what the snapshots of one pipeline, up to a chosen one, say beyond that one's contents.
type past struct {
	// gone holds the last snapshot of each topic that the chosen one lacks,
	// and replaced that of each topic's previous life.
	gone, replaced map[string]*catalog.Snapshot
	// then is the last snapshot up to the selection's until, whole.
	then *catalog.Snapshot
	// parts holds for each partition the last part of each chain that it has had in its topic's last life.
	parts map[string][]*catalog.Part
	// lastSeen holds the time of the last snapshot of each chain that another has replaced.
	lastSeen map[string]time.Time
	// later is the pipeline's last snapshot, unless that is the chosen one.
	later *catalog.Snapshot
}

func readPast(h *catalog.History, chosen *catalog.Snapshot, until time.Time) *past {
	p := &past{
		gone: map[string]*catalog.Snapshot{}, replaced: map[string]*catalog.Snapshot{},
		parts: map[string][]*catalog.Part{}, lastSeen: map[string]time.Time{},
	}
	topics := catalog.Table[catalog.Topic]{}
	var previous, then *catalog.Snapshot
	for _, s := range h.Snapshots {
		if s.Pipeline != chosen.Pipeline {
			continue
		}
		if previous == chosen {
			p.later = s
			continue
		}
		for name, t := range s.Topics {
			p.noteTopic(name, topics[name], t, previous)
			if t != nil {
				topics[name] = t
			}
		}
		for key, part := range s.Parts {
			p.notePart(key, part, previous)
		}
		if previous = s; !until.IsZero() && !s.Time.Truncate(time.Millisecond).After(until) {
			then = s
		}
	}
	if then != nil {
		p.then = h.Whole(then.ID)
	}
	return p
}

func (p *past) noteTopic(name string, old, now *catalog.Topic, previous *catalog.Snapshot) {
	if now == nil {
		if old != nil && p.gone[name] == nil {
			p.gone[name] = previous
		}
		return
	}
	if old != nil && old.ID != now.ID {
		if p.replaced[name] = p.gone[name]; p.replaced[name] == nil {
			p.replaced[name] = previous
		}
		for index := range old.Partitions {
			delete(p.parts, partKey(name, index))
		}
	}
	delete(p.gone, name)
}

func (p *past) notePart(key string, part *catalog.Part, previous *catalog.Snapshot) {
	if part == nil || part.Chain == "" {
		return
	}
	parts := p.parts[key]
	if n := len(parts); n > 0 && parts[n-1].Chain == part.Chain {
		parts = parts[:n-1]
	} else if n > 0 {
		p.lastSeen[parts[n-1].Chain] = previous.Time
	}
	p.parts[key] = append(parts, part)
}
