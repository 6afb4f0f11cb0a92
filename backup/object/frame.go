package object

import (
	"bytes"
	"encoding/binary"
	"errors"
	"hash/crc32"
	"io"
	"slices"
	"sync"

	"github.com/klauspost/compress/flate"
	"github.com/klauspost/compress/zstd"
)

var le = binary.LittleEndian

const (
	gzipHeader     = "\x1f\x8b\x08\x00\x00\x00\x00\x00\x00\xff"
	gzipFooterSize = 8
	maxStoredBlock = 1<<16 - 1

	// zstdRawHeader opens a frame with a window of one block and no checksum.
	zstdRawHeader = "\x28\xb5\x2f\xfd\x00\x38"
	maxRawBlock   = 128 << 10

	// deflateLevel gives most of what deflate can at twice the speed of its default.
	deflateLevel = 2
)

var (
	deflaters = sync.Pool{New: func() any { return must(flate.NewWriter(nil, deflateLevel)) }}
	inflaters = sync.Pool{New: func() any { return flate.NewReader(nil) }}

	zstdEncoder = sync.OnceValue(func() *zstd.Encoder {
		return must(zstd.NewWriter(nil, zstd.WithEncoderLevel(zstd.SpeedFastest), zstd.WithEncoderCRC(false), zstd.WithWindowSize(1<<20)))
	})
	zstdDecoder = sync.OnceValue(func() *zstd.Decoder {
		return must(zstd.NewReader(nil, zstd.WithDecoderConcurrency(0), zstd.WithDecodeAllCapLimit(true)))
	})
)

// must stands for errors that only a wrong constant in this package can cause.
func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

// compress appends log to dst as one gzip member or zstd frame.
func (f Format) compress(dst, log []byte) []byte {
	if f == Zstd {
		return zstdEncoder().EncodeAll(log, dst)
	}
	out := bytes.NewBuffer(append(dst, gzipHeader...))
	w := deflaters.Get().(*flate.Writer)
	defer deflaters.Put(w)
	w.Reset(out)
	must(w.Write(log))
	must(0, w.Close())
	*out, dst = bytes.Buffer{}, out.Bytes() // the pooled writer must not pin dst
	return appendGzipFooter(dst, log)
}

func appendGzipFooter(dst, log []byte) []byte {
	return le.AppendUint32(le.AppendUint32(dst, crc32.ChecksumIEEE(log)), uint32(len(log)))
}

// wrap frames log without compressing or copying it: the parts point into it.
func (f Format) wrap(log []byte) [][]byte {
	header, blockSize := gzipHeader, maxStoredBlock
	if f == Zstd {
		header, blockSize = zstdRawHeader, maxRawBlock
	}
	blocks := len(log)/blockSize + 1
	parts := append(make([][]byte, 0, 2*blocks+2), []byte(header))
	heads, left := make([]byte, 0, 5*blocks), len(log)
	for block := range slices.Chunk(log, blockSize) {
		var last byte
		if left -= len(block); left == 0 {
			last = 1
		}
		start, n := len(heads), len(block)
		if f == Zstd {
			heads = append(heads, last|byte(n<<3), byte(n>>5), byte(n>>13))
		} else {
			heads = le.AppendUint16(le.AppendUint16(append(heads, last), uint16(n)), ^uint16(n))
		}
		parts = append(parts, heads[start:], block)
	}
	if f == Gzip {
		parts = append(parts, appendGzipFooter(nil, log))
	}
	return parts
}

var errLength = errors.New("a member's length is not the one in the index")

// expand fills log from a member whose checksum has been verified.
func (f Format) expand(log, member []byte) error {
	if f == Zstd {
		out, err := zstdDecoder().DecodeAll(member, log[:0])
		if err == nil && len(out) != len(log) {
			return errLength
		}
		copy(log, out) // free where, as usual, they are the same memory
		return err
	}
	if len(member) < len(gzipHeader)+gzipFooterSize {
		return errLength
	}
	body := member[len(gzipHeader) : len(member)-gzipFooterSize]
	if copyStoredBlocks(log, body) {
		return nil
	}
	r := inflaters.Get().(io.Reader)
	defer inflaters.Put(r)
	if err := r.(flate.Resetter).Reset(bytes.NewReader(body), nil); err != nil {
		return err
	}
	_, err := io.ReadFull(r, log)
	return err
}

// copyStoredBlocks fills log from a deflate stream, if that has stored blocks only.
func copyStoredBlocks(log, body []byte) bool {
	for len(body) >= 5 && body[0] <= 1 {
		n := int(le.Uint16(body[1:]))
		if n > len(body)-5 || n > len(log) {
			return false
		}
		log, body = log[copy(log, body[5:5+n]):], body[5+n:]
	}
	return len(body) == 0 && len(log) == 0
}

// A note is a frame that holds bytes for us and nothing for a decompressor: an
// empty gzip member with an extra field, or a skippable zstd frame.
const (
	maxNote = 60000

	gzipNoteHeader = "\x1f\x8b\x08\x04\x00\x00\x00\x00\x00\xff"
	gzipNoteField  = "LB"
	gzipNoteFooter = "\x03\x00\x00\x00\x00\x00\x00\x00\x00\x00"
	zstdNoteHeader = "\x5b\x2a\x4d\x18"
)

func (f Format) appendNote(dst, note []byte) []byte {
	if f == Zstd {
		return append(le.AppendUint32(append(dst, zstdNoteHeader...), uint32(len(note))), note...)
	}
	dst = le.AppendUint16(append(dst, gzipNoteHeader...), uint16(len(note)+4))
	dst = le.AppendUint16(append(dst, gzipNoteField...), uint16(len(note)))
	return append(append(dst, note...), gzipNoteFooter...)
}

func (f Format) cutNote(frames []byte) (note, rest []byte, ok bool) {
	var size int
	start, footer := len(gzipNoteHeader)+6, len(gzipNoteFooter)
	if f == Zstd {
		start, footer = len(zstdNoteHeader)+4, 0
	}
	switch {
	case len(frames) < start:
		return nil, nil, false
	case f == Zstd:
		size = int(min(le.Uint32(frames[start-4:]), maxNote))
	default:
		size = int(min(le.Uint16(frames[start-2:]), maxNote))
	}
	end := start + size + footer
	if end > len(frames) {
		return nil, nil, false
	}
	note = frames[start : start+size]
	return note, frames[end:], bytes.Equal(frames[:end], f.appendNote(nil, note))
}
