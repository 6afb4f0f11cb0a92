package log

import (
	"cmp"
	"crypto/rand"
	"errors"
	"fmt"
	"io/fs"
	"path"
	"slices"
	"strings"

	"github.com/twmb/franz-go/pkg/kbin"
	"golang.org/x/sys/unix"

	"lifeboat/broker/disk"
)

// Open recovers the store in fsys, or makes a new one. It reads the checkpoint
// and, after a crash, what was written since.
func Open(fsys disk.FS, options Options) (*Store, error) {
	s := &Store{fs: fsys, options: options, logs: map[Name]*Log{}, due: make(chan struct{}, 1)}
	s.journal.idle.L, s.journal.spanOf = &s.journal.mu, map[*segment]int{}
	var limit unix.Rlimit
	if err := unix.Getrlimit(unix.RLIMIT_NOFILE, &limit); err != nil {
		return nil, err
	}
	s.maxOpenFiles.Store(int64(min(limit.Cur, 1<<20) / 3)) // the rest is for connections
	if err := s.open(); err != nil {
		return nil, errors.Join(err, s.closeFiles(false))
	}
	return s, nil
}

func (s *Store) open() error {
	p, err := s.readSnapshot()
	if err != nil {
		return err
	}
	s.restore(p)
	if !p.Closed {
		if err := s.replay(p); err != nil {
			return err
		}
		if !p.Synced && (p.Boot == "" || p.Boot != s.fs.Boot()) {
			s.history.Losses++
		}
	}
	j := &s.journal
	j.committed.Store(j.last.Load())
	_, _ = rand.Read(j.salt[:]) // never fails
	for i, name := range journalNames {
		if j.files[i], err = s.fs.Open(name, true); err != nil {
			return err
		}
	}
	if err := s.fs.Mkdir(logsDir); err != nil {
		return err
	}
	if err := s.checkpoint(false); err != nil {
		return err
	}
	if !p.Closed {
		if err := s.cutTails(); err != nil {
			return err
		}
	}
	return s.sweep()
}

func (s *Store) readSnapshot() (*snapshot, error) {
	data, err := disk.ReadFile(s.fs, checkpointName)
	if err == nil {
		return decodeSnapshot(data)
	}
	if !errors.Is(err, fs.ErrNotExist) {
		return nil, err
	}
	folders, err := s.fs.List(logsDir)
	if len(folders) > 0 {
		return nil, damaged(checkpointName, "the file is missing, though %s/ is not empty", logsDir)
	}
	return &snapshot{Closed: true, History: History{ID: rand.Text()}}, err
}

func (s *Store) restore(p *snapshot) {
	s.history = p.History
	s.journal.last.Store(p.Last)
	for _, stored := range p.Logs {
		l := s.Log(stored.State.Name)
		l.state, l.visible = stored.State, stored.Visible
		for _, extent := range stored.Segments {
			seg := l.newSegment(extent)
			seg.synced = seg.Size
			l.segments = append(l.segments, seg)
		}
	}
}

// replay applies the changes that follow the checkpoint. If they were synced,
// only the last frame can be torn, and any other flaw is damage. If not, a
// power loss may have cut them anywhere, and the first flaw is the end.
func (s *Store) replay(p *snapshot) error {
	var frames []frame
	for _, name := range journalNames {
		data, err := disk.ReadFile(s.fs, name)
		if errors.Is(err, fs.ErrNotExist) {
			return damaged(name, "the file is missing")
		} else if err != nil {
			return err
		}
		frames = append(frames, findFrames(data, p.Salt)...)
	}
	slices.SortFunc(frames, func(a, b frame) int { return cmp.Compare(a.first, b.first) })
	var scratch []byte
	for _, f := range frames {
		err := s.replayFrame(f, &scratch)
		if errors.Is(err, ErrDamaged) && !p.Synced {
			p.Boot = ""
			s.options.Logger.Warn("the latest writes were lost, since the broker ran without fsync", "cause", err)
			break
		} else if err != nil {
			return err
		}
	}
	return nil
}

func (s *Store) replayFrame(f frame, scratch *[]byte) error {
	last := s.journal.last.Load()
	if f.first+uint64(f.count) <= last+1 {
		return nil
	}
	if f.first > last+1 {
		return damaged(strings.Join(journalNames[:], " or "), "changes %d to %d are unreadable", last+1, f.first-1)
	}
	in := kbin.Reader{Src: f.body}
	var changes []change
	for n := f.count; n > 0 && in.Ok(); n-- {
		c, err := readChange(&in)
		if err != nil {
			return err
		}
		changes = append(changes, c)
	}
	for len(in.Src) > 0 {
		if name, pos, data := in.VarintString(), in.Varlong(), in.VarintBytes(); in.Ok() {
			if err := s.patch(name, pos, data); err != nil {
				return err
			}
		}
	}
	if !in.Ok() {
		return fmt.Errorf("the journal's change %d has a valid checksum but cannot be parsed", f.first)
	}
	for _, c := range changes[last+1-f.first:] {
		if err := s.Log(c.name).redo(c, scratch); err != nil {
			return err
		}
		s.journal.last.Add(1)
	}
	return nil
}

// patch puts the journal's copy of some bytes back into their segment.
func (s *Store) patch(name string, pos int64, data []byte) error {
	file, err := s.openFile(name, true)
	if err != nil {
		return err
	}
	_, err = file.WriteAt(data, pos)
	return errors.Join(err, file.Close())
}

func (l *Log) redo(c change, scratch *[]byte) error {
	if c.rebase != nil {
		if err := l.cut(c.rebase.Cut); err != nil {
			return err
		}
	}
	if c.size == 0 {
		l.apply(c, nil, nil)
		return nil
	}
	seg := l.tail()
	if seg == nil || seg.ID != c.segmentID {
		seg = l.newSegment(Extent{ID: c.segmentID, Base: c.segmentBase, Next: c.segmentBase, Created: c.time})
	}
	*scratch = slices.Grow((*scratch)[:0], int(c.size))[:c.size]
	err := seg.readAt(*scratch, c.pos)
	if err == nil {
		if next, flaw := verifyRun(*scratch, seg.Next); flaw != nil || next > c.end || c.pos != seg.Size {
			err = damaged(seg.name, "bytes %d to %d are not the batches that were written", c.pos, c.pos+c.size)
		}
	}
	if err != nil {
		if seg != l.tail() {
			seg.retire()
		}
		return err
	}
	l.apply(c, seg, *scratch)
	return nil
}

// cutTails removes what a crash left of uncommitted appends, so that every
// segment file is whole batches.
func (s *Store) cutTails() error {
	for _, l := range s.logs {
		if seg := l.tail(); seg != nil {
			if err := seg.cutTail(); err != nil && !errors.Is(err, ErrDamaged) {
				return err
			}
		}
	}
	return nil
}

func (g *segment) cutTail() error {
	file, err := g.acquire(false)
	if err != nil {
		return err
	}
	defer g.release()
	size, err := file.Size()
	if err != nil || size <= g.checkpointed {
		return err
	}
	return file.Truncate(g.checkpointed)
}

// sweep deletes the segments that a crash left outside the checkpoint, and
// names those that are in it but not on the disk.
func (s *Store) sweep() error {
	wanted := map[string]*Log{}
	for _, l := range s.logs {
		for _, seg := range l.segments {
			wanted[seg.name], wanted[indexName(seg.name)] = l, l
		}
	}
	folders, err := s.fs.List(logsDir)
	for _, folder := range folders {
		names, _ := s.fs.List(path.Join(logsDir, folder)) // a stray file is no folder of ours
		for _, name := range names {
			name = path.Join(logsDir, folder, name)
			if ours := strings.HasSuffix(name, ".log") || strings.HasSuffix(name, ".index"); ours && wanted[name] == nil {
				err = errors.Join(err, s.fs.Remove(name))
			}
			delete(wanted, name)
		}
	}
	for name, l := range wanted {
		if strings.HasSuffix(name, ".log") {
			l.damaged = true
			s.options.Logger.Error("a segment cannot be read", "error", damaged(name, "the file is missing"))
		}
	}
	return err
}
