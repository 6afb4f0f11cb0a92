package log

import (
	"errors"
	"sort"
	"strings"
	"sync"

	"github.com/twmb/franz-go/pkg/kbin"

	"lifeboat/broker/disk"
	"lifeboat/internal/batch"
)

const blockBytes = 32 << 10

// index finds a segment's batches by offset and time. Its file is only a cache:
// it is read when first needed, and whatever it lacks is rebuilt from the segment.
type index struct {
	blocks []block
	size   int64 // how much of the segment the blocks cover
	next   int64 // the offset after the last covered batch
	saved  int64 // how much the file covers
	broken error // why the rest cannot be indexed

	// recent is where the last few batches end, which is where followers and
	// readers of the tail ask from. Finding those takes no read of the segment.
	recent [8]struct{ pos, offset int64 }
}

// block is a run of whole batches that ends where the next block starts.
type block struct {
	pos     int64
	offset  int64 // batches before pos end below this, and the others do not
	maxTime int64 // of this block and all before it
	// sound means that this process wrote or checked the bytes. Fetch does not
	// see what it sends, so older blocks are checked once before they are served.
	sound bool
}

func indexName(segment string) string { return strings.TrimSuffix(segment, ".log") + ".index" }

// add covers one more batch, of which it reads only the header.
func (x *index) add(b batch.Batch, previousEnd int64, sound bool) {
	n := len(x.blocks)
	if n == 0 || x.size-x.blocks[n-1].pos >= blockBytes {
		fresh := block{x.size, previousEnd, b.MaxTimestamp(), sound}
		if n > 0 {
			fresh.maxTime = x.blocks[n-1].maxTime
		}
		x.blocks, n = append(x.blocks, fresh), n+1
	}
	last := &x.blocks[n-1]
	last.maxTime, last.sound = max(last.maxTime, b.MaxTimestamp()), last.sound && sound
	x.size, x.next = x.size+int64(b.Size()), b.LastOffset()+1
	copy(x.recent[1:], x.recent[:])
	x.recent[0].pos, x.recent[0].offset = x.size, x.next
}

// at returns the number of the block that holds a position.
func (x *index) at(pos int64) int {
	return sort.Search(len(x.blocks), func(i int) bool { return x.blocks[i].pos > pos }) - 1
}

// end returns the position and the offset at which block i ends.
func (x *index) end(i int) (pos, offset int64) {
	if i+1 < len(x.blocks) {
		return x.blocks[i+1].pos, x.blocks[i+1].offset
	}
	return x.size, x.next
}

func (x *index) encode() []byte {
	data := kbin.AppendInt64(kbin.AppendInt64(nil, x.size), x.next)
	for _, b := range x.blocks {
		data = kbin.AppendInt64(kbin.AppendInt64(kbin.AppendInt64(data, b.pos), b.offset), b.maxTime)
	}
	return withChecksum(data)
}

func decodeIndex(data []byte) index {
	data, intact := withoutChecksum(data)
	in := kbin.Reader{Src: data}
	x := index{size: in.Int64(), next: in.Int64()}
	for len(in.Src) > 0 {
		x.blocks = append(x.blocks, block{pos: in.Int64(), offset: in.Int64(), maxTime: in.Int64()})
	}
	if x.saved = x.size; !intact || !in.Ok() {
		return index{}
	}
	return x
}

// completeIndex makes the index cover the segment, or as much as is readable.
func (g *segment) completeIndex() error {
	x := &g.index
	if x.size == g.Size || x.broken != nil {
		return nil
	}
	if x.size == 0 {
		data, _ := disk.ReadFile(g.store.fs, indexName(g.name)) // unreadable is as good as absent
		if *x = decodeIndex(data); x.size == 0 || x.size > g.Size {
			*x = index{next: g.Base}
		}
	}
	err := g.headers(x.size, g.Size, func(pos int64, b batch.Batch) (bool, error) {
		if b.BaseOffset() < x.next || b.LastOffset() >= g.Next {
			return false, damaged(g.name, "the offsets around byte %d are out of order", pos)
		}
		x.add(b, x.next, false)
		return true, nil
	})
	if !errors.Is(err, ErrDamaged) {
		return err
	}
	// The batch before the flaw may be the one at fault, so its block goes too.
	if n := len(x.blocks) - 1; n >= 0 {
		x.size, x.next, x.blocks = x.blocks[n].pos, x.blocks[n].offset, x.blocks[:n]
	}
	x.broken, g.Sealed = err, true
	return nil
}

var windows = sync.Pool{New: func() any { return new([blockBytes + batch.HeaderSize]byte) }}

// headers visits the header of each batch in [from, to) until visit returns false.
func (g *segment) headers(from, to int64, visit func(pos int64, header batch.Batch) (bool, error)) error {
	buf, _ := windows.Get().(*[blockBytes + batch.HeaderSize]byte)
	defer windows.Put(buf)
	var window []byte
	for pos := from; pos < to; {
		if len(window) < batch.HeaderSize {
			window = buf[:min(int64(len(buf)), to-pos)]
			if err := g.readAt(window, pos); err != nil {
				return err
			}
		}
		size := 0
		if len(window) >= batch.HeaderSize {
			size = batch.Batch(window).Size()
		}
		if size < batch.HeaderSize || pos+int64(size) > to {
			return damaged(g.name, "no batch starts at byte %d", pos)
		}
		if more, err := visit(pos, window[:batch.HeaderSize]); !more {
			return err
		}
		pos, window = pos+int64(size), window[min(size, len(window)):]
	}
	return nil
}

// locate returns the position of the first batch that ends at or after offset.
func (g *segment) locate(offset int64) (int64, error) {
	x := &g.index
	if offset >= x.next {
		return x.size, nil
	}
	for _, end := range x.recent {
		if end.offset == offset {
			return end.pos, nil
		}
	}
	i := max(sort.Search(len(x.blocks), func(i int) bool { return x.blocks[i].offset > offset })-1, 0)
	if len(x.blocks) == 0 {
		return 0, nil
	}
	if x.blocks[i].offset >= offset {
		return x.blocks[i].pos, nil
	}
	found, _ := x.end(i)
	err := g.headers(x.blocks[i].pos, found, func(pos int64, b batch.Batch) (bool, error) {
		if b.LastOffset() >= offset {
			found = pos
		}
		return found != pos, nil
	})
	return found, err
}

// saveIndexes writes the indexes that have grown by enough to be worth it.
func (s *Store) saveIndexes(closing bool) {
	const least = 1 << 20
	for _, l := range s.Logs() {
		files := map[string][]byte{}
		l.mu.Lock()
		for _, seg := range l.segments {
			x := &seg.index
			final := closing || seg != l.tail()
			// An index must not cover bytes that a crash could take back.
			if grown := x.size - x.saved; x.size >= least && grown > 0 && (final || grown >= max(least, x.size/8)) {
				if part, ok := x.upTo(seg.checkpointed); ok {
					files[indexName(seg.name)], x.saved = part.encode(), part.size
				}
			}
		}
		l.mu.Unlock()
		for name, data := range files {
			_ = disk.WriteFile(s.fs, name, data, false) // a missing index is rebuilt
		}
	}
}

// upTo returns the whole blocks within the first size bytes.
func (x *index) upTo(size int64) (index, bool) {
	if size >= x.size {
		return *x, true
	}
	n := x.at(size)
	return index{blocks: x.blocks[:n], size: x.blocks[n].pos, next: x.blocks[n].offset}, n > 0
}
