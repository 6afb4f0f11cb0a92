package batch

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"slices"
	"sync"

	"github.com/klauspost/compress/gzip"
	"github.com/klauspost/compress/s2"
	"github.com/klauspost/compress/zstd"
	"github.com/pierrec/lz4/v4"
)

// A Codec is one of Kafka's ways to compress a batch's records.
type Codec uint8

// The codecs, numbered as on the wire.
const (
	None Codec = iota
	Gzip
	Snappy
	LZ4
	Zstd
)

var codecNames = []string{"none", "gzip", "snappy", "lz4", "zstd"}

func (c Codec) String() string {
	if int(c) < len(codecNames) {
		return codecNames[c]
	}
	return fmt.Sprintf("codec %d", uint8(c))
}

// ParseCodec reads what [Codec.String] wrote.
func ParseCodec(name string) (Codec, error) {
	i := slices.Index(codecNames, name)
	if i < 0 {
		return None, fmt.Errorf("unknown compression %q; use none, gzip, snappy, lz4 or zstd", name)
	}
	return Codec(i), nil
}

// MaxInflated is the most that one batch's records may inflate to.
const MaxInflated = 128 << 20

var (
	// ErrTooLarge is wrapped by every error about a batch that would take too much memory to open.
	ErrTooLarge = errors.New("a record batch is too large to open")

	errInflates = fmt.Errorf("%w: it inflates to more than %d MiB", ErrTooLarge, MaxInflated>>20)
)

var (
	gzipReaders = sync.Pool{New: func() any { return new(gzip.Reader) }}
	gzipWriters = sync.Pool{New: func() any { return gzip.NewWriter(nil) }}
	lz4Readers  = sync.Pool{New: func() any { return lz4.NewReader(nil) }}
	lz4Writers  = sync.Pool{New: func() any {
		w := lz4.NewWriter(nil)
		must(w.Apply(lz4.BlockSizeOption(lz4.Block64Kb), lz4.ChecksumOption(false)))
		return w
	}}
	zstdReaders = sync.Pool{New: func() any {
		r, err := zstd.NewReader(nil, zstd.WithDecoderConcurrency(1), zstd.WithDecoderMaxWindow(MaxInflated))
		must(err)
		return r
	}}
	zstdEncoder = sync.OnceValue(func() *zstd.Encoder {
		e, err := zstd.NewWriter(nil, zstd.WithEncoderLevel(zstd.SpeedFastest), zstd.WithEncoderCRC(false), zstd.WithZeroFrames(true))
		must(err)
		return e
	})
)

// must stands for errors that only a wrong constant in this package can cause.
func must(err error) {
	if err != nil {
		panic(err)
	}
}

// compress appends src, compressed, to dst.
func compress(dst []byte, codec Codec, src []byte) []byte {
	switch codec {
	case Gzip:
		return compressStream(dst, &gzipWriters, src)
	case LZ4:
		return compressStream(dst, &lz4Writers, src)
	case Snappy:
		dst = slices.Grow(dst, s2.MaxEncodedLen(len(src)))
		return dst[:len(dst)+len(s2.EncodeSnappy(dst[len(dst):cap(dst)], src))]
	case Zstd:
		return zstdEncoder().EncodeAll(src, dst)
	default:
		return append(dst, src...)
	}
}

func compressStream(dst []byte, writers *sync.Pool, src []byte) []byte {
	w := writers.Get().(interface {
		io.WriteCloser
		Reset(io.Writer)
	})
	defer writers.Put(w)
	out := bytes.NewBuffer(dst)
	w.Reset(out)
	_, err := w.Write(src)
	must(errors.Join(err, w.Close()))
	*out, dst = bytes.Buffer{}, out.Bytes() // the pooled writer must not pin dst
	return dst
}

// inflate decompresses src into scratch, which it overwrites and may replace.
func inflate(scratch []byte, codec Codec, src []byte) ([]byte, error) {
	switch codec {
	case Gzip:
		r := gzipReaders.Get().(*gzip.Reader)
		defer gzipReaders.Put(r)
		if err := r.Reset(bytes.NewReader(src)); err != nil {
			return nil, err
		}
		return readBounded(scratch, r)
	case LZ4:
		if out, ok := inflatePlainLZ4(scratch[:0], src); ok {
			return out, nil
		}
		r := lz4Readers.Get().(*lz4.Reader)
		defer lz4Readers.Put(r)
		r.Reset(bytes.NewReader(src))
		return readBounded(scratch, r)
	case Snappy:
		return inflateSnappy(scratch[:0], src)
	case Zstd:
		// As a stream, because DecodeAll copies all of its output for each further frame.
		r := zstdReaders.Get().(*zstd.Decoder)
		defer zstdReaders.Put(r)
		if err := r.Reset(bytes.NewReader(src)); err != nil {
			return nil, err
		}
		return readBounded(scratch, r)
	default:
		return nil, errors.New("no such codec")
	}
}

// grow makes room for n more bytes. Doubling leaves less garbage behind than append's growth.
func grow(out []byte, n int) []byte {
	if cap(out)-len(out) >= n {
		return out
	}
	return append(make([]byte, 0, min(2*cap(out), MaxInflated)+n), out...)
}

func readBounded(scratch []byte, r io.Reader) ([]byte, error) {
	const room = 64 << 10 // with a whole block free, lz4 decodes in place
	out := scratch[:0]
	for {
		out = grow(out, room)
		n, err := r.Read(out[len(out):cap(out)])
		out = out[:len(out)+n]
		switch {
		case len(out) > MaxInflated:
			return nil, errInflates
		case err == io.EOF:
			return out, nil
		case err != nil:
			return nil, err
		}
	}
}

// inflateSnappy reads a bare block, or the Java client's framing: a 16-byte
// header and then blocks, each after its length.
func inflateSnappy(out, src []byte) ([]byte, error) {
	const javaHeaderSize = 16
	if len(src) < javaHeaderSize || !bytes.HasPrefix(src, []byte("\x82SNAPPY\x00")) {
		return appendSnappyBlock(out, src)
	}
	for src = src[javaHeaderSize:]; len(src) > 0; {
		if len(src) < 4 || int64(be.Uint32(src)) > int64(len(src)-4) {
			return nil, io.ErrUnexpectedEOF
		}
		end := 4 + int(be.Uint32(src))
		var err error
		if out, err = appendSnappyBlock(out, src[4:end]); err != nil {
			return nil, err
		}
		src = src[end:]
	}
	return out, nil
}

func appendSnappyBlock(out, block []byte) ([]byte, error) {
	n, err := s2.DecodedLen(block)
	if err != nil {
		return nil, err
	}
	if n > MaxInflated-len(out) {
		return nil, errInflates
	}
	out = grow(out, n)
	_, err = s2.Decode(out[len(out):len(out)+n], block)
	return out[:len(out)+n], err
}
