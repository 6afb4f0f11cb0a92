package batch

import (
	"bytes"
	"errors"
	"io"
	"math/rand/v2"
	"testing"

	"github.com/pierrec/lz4/v4"
)

func FuzzPlainLZ4AgreesWithTheLibrary(f *testing.F) {
	noise := make([]byte, 70_000)
	_, _ = rand.NewChaCha8([32]byte{}).Read(noise)
	for _, content := range [][]byte{nil, []byte("short"), bytes.Repeat([]byte("long "), 60_000), noise} {
		for _, options := range [][]lz4.Option{nil, {lz4.BlockSizeOption(lz4.Block64Kb), lz4.ChecksumOption(false)}} {
			var frame bytes.Buffer
			w := lz4.NewWriter(&frame)
			must(w.Apply(options...))
			_, err := w.Write(content)
			must(errors.Join(err, w.Close()))
			if got, ok := inflatePlainLZ4(nil, frame.Bytes()); len(content) > 0 && !ok || !bytes.Equal(got, content) {
				f.Fatalf("a frame of %d bytes gave %d, %v", len(content), len(got), ok)
			}
			f.Add(frame.Bytes())
		}
	}
	f.Fuzz(func(t *testing.T, frame []byte) {
		if got, ok := inflatePlainLZ4(nil, frame); ok {
			want, err := io.ReadAll(lz4.NewReader(bytes.NewReader(frame)))
			if !errors.Is(err, lz4.ErrInvalidFrameChecksum) && (err != nil || !bytes.Equal(got, want)) {
				t.Fatalf("got %d bytes, and the library %d: %v", len(got), len(want), err)
			}
		}
	})
}
