package log

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"path"
	"sync"
	"time"

	"lifeboat/broker/disk"
	"lifeboat/internal/batch"
)

const logsDir = "logs"

// Extent is the stored description of a segment. Times are Unix milliseconds.
type Extent struct {
	ID         int64 // unique within the log
	Base, Next int64 // its batches lie within [Base, Next)
	Size       int64 // the file may be longer, by padding or a failed write
	FirstTime  int64 // of its first batch
	MaxTime    int64
	Created    int64
	Modified   int64
	Sealed     bool  // takes no more appends, even if it is the last
	Tombstone  int64 // 1 + the lowest offset of a tombstone that cleaning kept, or 0
}

// segment is one file of batches. Log.mu guards Extent and index.
type segment struct {
	Extent
	index    index
	overlong bool // it takes no more appends, and its file may be longer than Size
	reported bool // its damage was logged
	store    *Store
	name     string

	checkpointed int64 // its size in the last checkpoint; guarded by Store.checkpointing

	fileMu  sync.Mutex
	file    disk.File
	users   int
	used    bool
	retired bool

	syncMu  sync.Mutex
	synced  int64 // bytes known to be durable
	suspect bool  // a sync failed, so the kernel may have given up on dirty pages
}

var errRetired = errors.New("the segment was deleted")

// segmentName leads with the base offset, as Kafka's dump tool requires.
func segmentName(name Name, base, id int64) string {
	return fmt.Sprintf("%s/%s/%020d.%d.%d.log", logsDir, name.Folder, base, name.Partition, id)
}

func (l *Log) newSegment(extent Extent) *segment {
	return &segment{Extent: extent, store: l.store, name: segmentName(l.state.Name, extent.Base, extent.ID)}
}

// acquire opens the file if need be and keeps it open until release.
func (g *segment) acquire(create bool) (disk.File, error) {
	g.fileMu.Lock()
	defer g.fileMu.Unlock()
	if g.retired {
		return nil, errRetired
	}
	if g.file == nil {
		file, err := g.store.openFile(g.name, create)
		if err != nil {
			return nil, err
		}
		g.file = file
		g.store.openFiles.Add(1)
	}
	g.users++
	g.used = true
	return g.file, nil
}

func (s *Store) openFile(name string, create bool) (disk.File, error) {
	file, err := s.fs.Open(name, create)
	if !errors.Is(err, fs.ErrNotExist) {
		return file, err
	}
	if !create {
		return nil, damaged(name, "the file is missing")
	}
	if err := s.fs.Mkdir(path.Dir(name)); err != nil {
		return nil, err
	}
	return s.fs.Open(name, true)
}

func (g *segment) release() {
	g.fileMu.Lock()
	defer g.fileMu.Unlock()
	g.users--
	if g.retired || g.store.openFiles.Load() > g.store.maxOpenFiles.Load() {
		g.closeIfUnused()
	}
}

func (g *segment) closeIfUnused() {
	if g.users == 0 && g.file != nil {
		_ = g.file.Close() // durability rests on sync, which reports its own errors
		g.file = nil
		g.store.openFiles.Add(-1)
	}
}

func (g *segment) closeIfIdle() bool {
	g.fileMu.Lock()
	defer g.fileMu.Unlock()
	idle := !g.used
	if g.used = false; idle {
		g.closeIfUnused()
	}
	return idle
}

// retire closes the file for good, once its last reader is done.
func (g *segment) retire() {
	g.fileMu.Lock()
	defer g.fileMu.Unlock()
	g.retired = true
	g.closeIfUnused()
}

func (g *segment) readAt(p []byte, pos int64) error {
	file, err := g.acquire(false)
	if err != nil {
		return err
	}
	defer g.release()
	_, err = file.ReadAt(p, pos)
	if errors.Is(err, io.EOF) {
		return damaged(g.name, "it ends before byte %d", pos+int64(len(p)))
	}
	return err
}

func (g *segment) writeAt(p []byte, pos int64) error {
	file, err := g.acquire(pos == 0)
	if err != nil {
		g.store.writeFailed.Store(time.Now().UnixNano())
		return err
	}
	defer g.release()
	if _, err := file.WriteAt(p, pos); err != nil {
		g.store.writeFailed.Store(time.Now().UnixNano())
		return errors.Join(err, file.Truncate(pos))
	}
	if g.store.options.Sync && len(p) >= syncInPlaceBytes {
		disk.StartWriteback(file, pos, int64(len(p)))
	}
	return nil
}

// add accounts for a batch that was written at the segment's end.
func (g *segment) add(b batch.Batch, now int64) {
	if g.Size == 0 {
		g.FirstTime, g.MaxTime = b.MaxTimestamp(), b.MaxTimestamp()
	}
	if g.index.size == g.Size {
		g.index.add(b, g.Next, true)
	}
	g.Size += int64(len(b))
	g.Next, g.MaxTime, g.Modified = b.LastOffset()+1, max(g.MaxTime, b.MaxTimestamp()), now
}

// sync makes the first size bytes durable, and with them the file's name.
func (g *segment) sync(size int64, folders *folderSync) error {
	g.syncMu.Lock()
	defer g.syncMu.Unlock()
	if g.synced >= size {
		return nil
	}
	file, err := g.acquire(false)
	if errors.Is(err, errRetired) {
		return nil
	} else if err != nil {
		return err
	}
	defer g.release()
	if g.suspect {
		if err := g.rewrite(file, size); err != nil {
			return err
		}
	}
	if err := file.Sync(); err != nil {
		g.suspect = true
		return err
	}
	if g.synced == 0 {
		if err := errors.Join(folders.once(path.Dir(g.name)), folders.once(logsDir)); err != nil {
			return err
		}
	}
	g.synced = size
	return nil
}

// rewrite dirties the unsynced batches again, having checked that the page
// cache still holds them. After a failed sync, a second one alone proves nothing.
func (g *segment) rewrite(file disk.File, size int64) error {
	var b batch.Batch
	for pos := g.synced; pos < size; pos += int64(len(b)) {
		var header [batch.HeaderSize]byte
		if err := g.readAt(header[:], pos); err != nil {
			return err
		}
		b = make(batch.Batch, min(max(int64(batch.Batch(header[:]).Size()), batch.HeaderSize), size-pos))
		if err := g.readAt(b, pos); err != nil {
			return err
		}
		if _, err := verifyRun(b, 0); err != nil {
			return damaged(g.name, "a failed sync lost the batch at byte %d; restart the broker to recover", pos)
		}
		if _, err := file.WriteAt(b, pos); err != nil {
			return err
		}
	}
	return nil
}

// verifyRun checks that data is whole, valid batches with rising offsets from
// at least next on, and returns the offset after the last.
func verifyRun(data []byte, next int64) (int64, error) {
	for len(data) > 0 {
		b, rest, err := batch.Next(data)
		if err == nil {
			err = b.Verify()
		}
		if err != nil {
			return 0, err
		}
		if b.BaseOffset() < next || b.LastOffset()+1 <= b.BaseOffset() {
			return 0, fmt.Errorf("%w: it starts at offset %d, where %d or more is due", batch.ErrCorrupt, b.BaseOffset(), next)
		}
		data, next = rest, b.LastOffset()+1
	}
	return next, nil
}
