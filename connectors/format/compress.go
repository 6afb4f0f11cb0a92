package format

import (
	"io"

	"github.com/klauspost/compress/gzip"
	"github.com/klauspost/compress/zstd"
)

// Decompress returns the content of the file with the given name that r reads.
// Closing the result does not close r.
func Decompress(name string, r io.Reader) (io.ReadCloser, error) {
	switch Compression(name) {
	case ".gz":
		return gzip.NewReader(r)
	case ".zst":
		d, err := zstd.NewReader(r, zstd.WithDecoderConcurrency(1), zstd.WithDecoderMaxWindow(128<<20))
		if err != nil {
			return nil, err
		}
		return d.IOReadCloser(), nil
	}
	return io.NopCloser(r), nil
}

// A Compressor writes one gzip member or zstd frame from Reset to Close. Several in a row are a valid file.
type Compressor interface {
	io.WriteCloser
	Reset(io.Writer)
}

// NewCompressor returns the compressor that a file's name calls for, or nil.
func NewCompressor(name string) (Compressor, error) {
	switch Compression(name) {
	case ".gz":
		return gzip.NewWriterLevel(nil, 2) // as fast as level 1, and smaller
	case ".zst":
		return zstd.NewWriter(nil, zstd.WithEncoderLevel(zstd.SpeedFastest), zstd.WithEncoderConcurrency(1))
	}
	return nil, nil
}
