package log

import (
	"sync"

	"golang.org/x/sync/errgroup"

	"lifeboat/broker/disk"
)

// folderSync syncs each folder at most once for a set of files that all exist already.
type folderSync struct {
	fs   disk.FS
	done sync.Map // of func() error
}

func (f *folderSync) once(dir string) error {
	stored, _ := f.done.LoadOrStore(dir, sync.OnceValue(func() error { return f.fs.SyncDir(dir) }))
	run, _ := stored.(func() error)
	return run()
}

// span is a range of a segment's bytes.
type span struct {
	segment  *segment
	from, to int64
}

// syncSpans syncs side by side, which lets the file system share one commit among them.
func (s *Store) syncSpans(spans []span, parallel int) error {
	if len(spans) == 0 {
		return nil
	}
	folders := &folderSync{fs: s.fs}
	var group errgroup.Group
	group.SetLimit(parallel)
	for _, sp := range spans {
		group.Go(func() error { return sp.segment.sync(sp.to, folders) })
	}
	return group.Wait()
}
