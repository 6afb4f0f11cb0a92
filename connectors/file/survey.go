package file

import (
	"os"
	"path/filepath"
	"slices"
	"strings"

	"lifeboat/connectors"
)

// A survey is the files seen in one poll.
type survey struct {
	listed  []entry // those that the patterns match
	byInode map[inode][]entry
	folders map[string]*folder
	claimed map[string]bool // by path
}

// A folder is all the files in one, whether or not the patterns match them.
type folder struct {
	byInode  map[inode][]entry
	byFamily map[string][]entry
}

// folder returns the folder that a file is in, which is empty if it cannot be read.
func (s *survey) folder(path string) *folder {
	dir, _ := filepath.Split(path)
	if s.folders[dir] == nil {
		f := &folder{map[inode][]entry{}, map[string][]entry{}}
		names, _ := os.ReadDir(dir + ".")
		for _, name := range names {
			found, _ := look([]string{dir + name.Name()})
			for _, e := range found {
				f.byInode[e.inode], f.byFamily[family(e.path)] = append(f.byInode[e.inode], e), append(f.byFamily[family(e.path)], e)
			}
		}
		s.folders[dir] = f
	}
	return s.folders[dir]
}

func (w *watcher) survey() (*survey, error) {
	s := &survey{byInode: map[inode][]entry{}, folders: map[string]*folder{}, claimed: map[string]bool{}}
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
