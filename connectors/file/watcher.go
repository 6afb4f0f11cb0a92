package file

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"lifeboat/connectors"
	"lifeboat/connectors/format"
)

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
		} else if err := json.Unmarshal([]byte(stored[p].Cursor), &t.cursor); err != nil {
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

// A survey is the files seen in one poll.
type survey struct {
	listed  []entry // those that the patterns match, oldest first
	byInode map[inode][]entry
	folders map[string][]entry
	claimed map[string]bool // by path
}

func (s *survey) folder(dir string) []entry {
	if _, seen := s.folders[dir]; !seen {
		s.folders[dir] = siblings(dir)
	}
	return s.folders[dir]
}

// poll reads what is new, and reports whether there is more in hand.
func (w *watcher) poll(ctx context.Context) (more bool, err error) {
	s, err := w.survey()
	if err != nil {
		return false, err
	}
	var strays []entry
	for _, t := range slices.Backward(w.tails) {
		if wasLost := t.lost; !w.find(t, s) && !wasLost {
			clear(w.copies)
			strays = append(strays, s.folder(filepath.Dir(t.Path))...)
		}
	}
	for _, e := range strays {
		w.place(e, s)
	}
	for _, e := range s.listed {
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
	return more, nil
}

func (w *watcher) survey() (*survey, error) {
	s := &survey{byInode: map[inode][]entry{}, folders: map[string][]entry{}, claimed: map[string]bool{}}
	for _, pattern := range w.config.Paths {
		entries, err := match(pattern)
		if err != nil {
			return nil, err
		}
		if len(entries) == 0 && !w.warned[pattern] {
			w.warned[pattern] = true
			if w.env.Once {
				w.env.Report.Addf(connectors.Failed, "no file matches %s", pattern)
			} else {
				w.env.Log.Info("no file matches yet", "pattern", pattern)
			}
		}
		for _, e := range entries {
			if !slices.ContainsFunc(s.byInode[e.inode], func(other entry) bool { return sameFile(e.path, other.path) }) {
				s.listed, s.byInode[e.inode] = append(s.listed, e), append(s.byInode[e.inode], e)
			}
		}
	}
	slices.SortFunc(s.listed, func(a, b entry) int {
		return cmp.Or(cmp.Compare(a.stamp.Modified, b.stamp.Modified), strings.Compare(a.path, b.path))
	})
	return s, nil
}

// match takes a pattern as a plain name first, since a folder's name may have brackets in it.
func match(pattern string) ([]entry, error) {
	if entries, err := look([]string{pattern}); err != nil || len(entries) > 0 {
		return entries, err
	}
	dir, name := filepath.Split(pattern)
	if _, err := os.Stat(dir); err == nil {
		pattern = strings.NewReplacer(`\`, `\\`, "[", `\[`, "*", `\*`, "?", `\?`).Replace(dir) + name
	}
	paths, err := filepath.Glob(pattern)
	if err != nil {
		return nil, err
	}
	return look(slices.DeleteFunc(paths, func(path string) bool { // as in a shell, * passes over hidden files
		return strings.HasPrefix(filepath.Base(path), ".") && !strings.HasPrefix(name, ".") || isBookkeeping(path)
	}))
}

// isBookkeeping reports whether a file is the state that a file sink keeps beside its output.
func isBookkeeping(path string) bool {
	output, isState := strings.CutSuffix(strings.TrimSuffix(strings.TrimSuffix(path, ".lock"), ".new"), ".state")
	if !isState {
		return false
	}
	_, err := os.Stat(output)
	return err == nil
}

func sameFile(a, b string) bool {
	first, errA := os.Stat(a)
	second, errB := os.Stat(b)
	return errA == nil && errB == nil && os.SameFile(first, second)
}

// find looks for a tail's own file: where the patterns show it, or renamed within its folder, or still open.
func (w *watcher) find(t *tail, s *survey) bool {
	candidates := s.byInode[t.Inode]
	if len(candidates) == 0 && !t.lost {
		if candidates, _ = look([]string{t.Path}); len(candidates) == 0 || candidates[0].inode != t.Inode {
			candidates = s.folder(filepath.Dir(t.Path))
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
	t := &tail{partition: connectors.Partition{Topic: w.config.Topic}, at: e, cursor: cursor{Path: e.path, Family: family(e.path), Inode: e.inode}}
	if len(w.tails) > 0 {
		t.partition.Index = w.tails[len(w.tails)-1].partition.Index + 1
	}
	w.add(t)
}
