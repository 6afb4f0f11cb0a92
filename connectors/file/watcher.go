package file

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"lifeboat/connectors"
	"lifeboat/connectors/format"
)

// goneKept is how many files that are gone would still be known if they came back.
const goneKept = 100

// A watcher decides which file continues which partition.
type watcher struct {
	*source
	out     connectors.Output
	batcher connectors.Batcher

	tails    []*tail // oldest first
	families map[string][]*tail
	copies   map[entry]bool // files that repeat what a tail has read
	warned   map[string]bool
	held     int
}

func newWatcher(s *source, out connectors.Output) (*watcher, error) {
	w := &watcher{source: s, out: out, families: map[string][]*tail{}, copies: map[entry]bool{}, warned: map[string]bool{}}
	stored := out.Positions()
	for _, p := range slices.SortedFunc(maps.Keys(stored), func(a, b connectors.Partition) int { return cmp.Compare(a.Index, b.Index) }) {
		t := &tail{partition: connectors.Partition{Topic: s.config.Topic, Index: p.Index}, skipTo: stored[p].Offset}
		if p.Topic != s.config.Topic {
			return nil, fmt.Errorf("the pipeline has positions for the topic %s; keep that topic, or give the pipeline a new name to read the files afresh", p.Topic)
		} else if err := json.Unmarshal([]byte(stored[p].Cursor), &t.cursor); t.Version > cursorVersion {
			return nil, fmt.Errorf("the position of %s is from a newer Lifeboat (version %d); upgrade this one", p, t.Version)
		} else if err != nil || t.Version == 0 {
			return nil, fmt.Errorf("the position of %s is not from a file source; give the pipeline a new name", p)
		}
		w.add(t)
	}
	return w, nil
}

func (w *watcher) add(t *tail) {
	w.tails = append(w.tails, t)
	w.families[t.Family] = append(w.families[t.Family], t)
}

func (w *watcher) close() {
	for _, t := range w.tails {
		w.letGo(t)
	}
}

// poll reads what is new, and reports whether there is more in hand.
func (w *watcher) poll(ctx context.Context) (more bool, err error) {
	s, err := w.survey()
	if err != nil {
		return false, err
	}
	bereft := map[string]bool{} // the families that have just lost a file
	for _, t := range slices.Backward(w.tails) {
		if wasLost := t.lost; !w.find(t, s) && !wasLost {
			clear(w.copies)
			bereft[t.Family] = true
		}
	}
	for name := range bereft {
		for _, e := range s.folder(name).byFamily[name] {
			w.place(e, s)
		}
	}
	known := len(w.tails)
	for _, e := range w.unclaimed(s) {
		if e.stamp.Size > 0 && !w.place(e, s) {
			w.begin(e)
			s.claimed[e.path] = true
		}
	}
	behind := map[string]bool{} // a rotated file is finished before its successor is begun
	for _, t := range w.tails {
		if !behind[t.Family] {
			if behind[t.Family], err = w.follow(ctx, t); err != nil {
				return false, err
			}
			more = more || behind[t.Family]
		}
	}
	return more, w.forget(ctx, len(w.tails)-known)
}

// unclaimed returns the files that may be new, oldest first. Where a name has
// passed to another file, that includes those which had it in between.
func (w *watcher) unclaimed(s *survey) (files []entry) {
	for _, e := range s.listed {
		if s.claimed[e.path] {
			continue
		}
		files = append(files, e)
		if tails := w.families[e.path]; len(tails) > 0 {
			since := tails[len(tails)-1].Modified
			for _, rotated := range s.folder(e.path).byFamily[e.path] {
				if since != 0 && rotated.stamp.Modified >= since && s.byInode[rotated.inode] == nil {
					files = append(files, rotated)
				}
			}
		}
	}
	slices.SortFunc(files, func(a, b entry) int {
		return cmp.Or(cmp.Compare(a.stamp.Modified, b.stamp.Modified), strings.Compare(a.path, b.path))
	})
	return files
}

// forget drops the positions of files that are gone, oldest first, and no more
// than have just begun: files that are all out of reach for a while keep theirs.
func (w *watcher) forget(ctx context.Context, begun int) error {
	if begun == 0 {
		return nil
	}
	gone := slices.DeleteFunc(slices.Clone(w.tails), func(t *tail) bool { return !t.lost })
	dropped := map[*tail]bool{}
	for _, t := range gone[:min(max(len(gone)-goneKept, 0), begun)] {
		if err := w.out.Write(ctx, &connectors.Chunk{Partition: t.partition}); err != nil {
			return err
		}
		dropped[t] = true
	}
	all := w.tails
	w.tails, w.families = nil, map[string][]*tail{}
	for _, t := range all {
		if !dropped[t] {
			w.add(t)
		}
	}
	return nil
}

// find looks for a tail's own file: where the patterns show it, or renamed within its folder, or still open.
func (w *watcher) find(t *tail, s *survey) bool {
	candidates := s.byInode[t.Inode]
	if len(candidates) == 0 && !t.lost {
		if candidates, _ = look([]string{t.Path}); len(candidates) == 0 || candidates[0].inode != t.Inode {
			candidates = s.folder(t.Path).byInode[t.Inode]
		}
	}
	for _, e := range candidates {
		if e.inode == t.Inode && !s.claimed[e.path] && !t.overwritten && t.isIn(e) {
			t.at, t.lost, t.unnamed, s.claimed[e.path] = e, false, false, true
			return true
		}
	}
	if t.file != nil && !t.overwritten {
		if info, err := t.file.Stat(); err == nil {
			t.at, t.unnamed = newEntry(t.Path, info), true // deleted or moved away, but what is left of it can be read
			return true
		}
	}
	w.letGo(t)
	t.lost = true
	return false
}

// place reports whether a file is accounted for: as a tail's own, as a copy
// of one, or as the copy that now carries on a tail whose file is gone.
func (w *watcher) place(e entry, s *survey) bool {
	if s.claimed[e.path] || w.copies[e] {
		return true
	}
	for _, t := range slices.Backward(w.families[family(e.path)]) {
		if t.Place.Bytes == 0 || t.overwritten && t.Inode == e.inode || !t.mayBecome(e) {
			continue
		}
		if !t.lost && !t.unnamed {
			w.copies[e] = e.path != t.Family && e.startsOff(t.at)
		} else if err := e.holds(&t.Place); err == nil {
			w.letGo(t)
			t.at, t.Inode, t.Done, t.lost, t.unnamed, t.overwritten = e, e.inode, stamp{}, false, false, false
			s.claimed[e.path] = true
			return true
		} else { // the original was read on for a moment after it was copied
			w.copies[e] = e.path != t.Family && errors.Is(err, format.ErrShortText)
		}
		if w.copies[e] {
			w.env.Log.Debug("passing over a copy", "file", e.path, "of", t.Path)
			return true
		}
		if e.path != t.Family && t.raced(e) {
			return true // the next poll decides
		}
	}
	return false
}

// raced reports whether rotation has changed either file since they were listed, which voids their comparison.
func (t *tail) raced(e entry) bool {
	now, _ := look([]string{e.path})
	if len(now) == 0 || now[0].inode != e.inode || format.Compression(e.path) != "" && now[0] != e {
		return true
	}
	if t.lost || t.unnamed {
		return false
	}
	now, _ = look([]string{t.at.path})
	return len(now) == 0 || now[0].inode != t.Inode || now[0].stamp.Size < t.at.stamp.Size || differs(now[0].holds(&t.Place))
}

// mayBecome reports whether rotation could have made e from the tail's file. Two
// numbered or dated files are no copies of each other, however alike they are.
func (t *tail) mayBecome(e entry) bool {
	return t.Path == t.Family || t.Path == e.path || format.Compression(e.path) != "" && format.Compression(t.Path) == ""
}

func (w *watcher) begin(e entry) {
	t := &tail{partition: connectors.Partition{Topic: w.config.Topic}, at: e, cursor: cursor{Version: cursorVersion, Path: e.path, Family: family(e.path), Inode: e.inode}}
	if len(w.tails) > 0 {
		t.partition.Index = w.tails[len(w.tails)-1].partition.Index + 1
	}
	w.add(t)
}
