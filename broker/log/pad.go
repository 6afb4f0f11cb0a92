package log

import "sync"

// The kernel caches a file in pieces as large as the writes that first reach
// them, and small pieces cost nearly twice the time per byte. So an append that
// enters a new stride of a busy segment is padded to that stride's end with
// zeros, which later appends overwrite. They are cut off once the segment is finished.
const (
	strideBytes = 64 << 10
	padFrom     = 16 * strideBytes // bounds the waste in quiet partitions
)

var padBuffers = sync.Pool{New: func() any { return new([2 * strideBytes]byte) }}

// append writes past the segment's last batch.
func (g *segment) append(data []byte) error {
	end := g.Size + int64(len(data))
	if g.Size < padFrom || len(data) >= strideBytes || (g.Size-1)/strideBytes == (end-1)/strideBytes {
		return g.writeAt(data, g.Size)
	}
	buf, _ := padBuffers.Get().(*[2 * strideBytes]byte)
	defer padBuffers.Put(buf)
	padded := buf[:(end+strideBytes-1)/strideBytes*strideBytes-g.Size]
	clear(padded[copy(padded, data):])
	return g.writeAt(padded, g.Size)
}
