package object

import (
	"bytes"
	"compress/gzip"
	"io"
	"math/rand/v2"
	"testing"

	"filippo.io/age"
	"github.com/klauspost/compress/zstd"
	"pgregory.net/rapid"

	"lifeboat/connectors"
	"lifeboat/internal/batch"
	"lifeboat/internal/store"
)

// makeBatch returns three records, the second the earliest and the last the latest, that hold about size bytes.
func makeBatch(offset int64, size int, codec batch.Codec) []byte {
	value := make([]byte, size)
	_, _ = rand.NewChaCha8([32]byte{byte(offset)}).Read(value[:size/2])
	var b batch.Builder
	b.Add(&batch.Record{Offset: offset, Timestamp: offset + 50, Value: value})
	b.Add(&batch.Record{Offset: offset + 1, Timestamp: offset})
	b.Add(&batch.Record{Offset: offset + 2, Timestamp: offset + 99})
	return b.Finish(nil, codec)
}

// unpack uses only what a user without Lifeboat has.
func unpack(data []byte, format Format, identities []age.Identity) (_ []byte, err error) {
	var r io.Reader = bytes.NewReader(data)
	if len(identities) > 0 {
		if r, err = age.Decrypt(r, identities...); err != nil {
			return nil, err
		}
	}
	if format == Zstd {
		r, err = zstd.NewReader(r, zstd.WithDecoderConcurrency(1))
	} else {
		r, err = gzip.NewReader(r)
	}
	if err != nil {
		return nil, err
	}
	return io.ReadAll(r)
}

func TestAnObjectIsAPlainStreamAndReadsByMember(t *testing.T) {
	files := must(store.Open(t.Context(), t.TempDir(), ""))
	identity := must(age.GenerateHybridIdentity())
	rapid.Check(t, func(t *rapid.T) {
		memory := connectors.NewMemory(1 << 30)
		to := &Destination{Store: files, Format: rapid.SampledFrom([]Format{Gzip, Zstd}).Draw(t, "format"), Memory: memory}
		from := &Origin{Store: files, Memory: memory}
		if rapid.Bool().Draw(t, "whole") {
			to.Store = struct{ store.Store }{files}
		}
		if rapid.Bool().Draw(t, "encrypted") {
			to.Recipients, from.Identities = []age.Recipient{identity.Recipient()}, []age.Identity{identity}
		}
		encoder := &Encoder{Format: to.Format, Uncompressed: rapid.Bool().Draw(t, "uncompressed"), Memory: memory}
		w := to.NewWriter("data/", "1-a")
		sizes := rapid.OneOf(rapid.IntRange(0, 300), rapid.IntRange(65_430, 65_460), rapid.IntRange(130_970, 131_000))
		var logs [][]byte
		for i, size := range rapid.SliceOfN(sizes, 1, 4).Draw(t, "sizes") {
			logs = append(logs, makeBatch(int64(10*i), size, rapid.SampledFrom([]batch.Codec{batch.None, batch.Snappy}).Draw(t, "codec")))
			member := must(encoder.Encode(logs[i]))[0]
			must(0, w.Add(&member))
			member.Release()
		}
		ref := must(w.Commit(t.Context(), bytes.Repeat([]byte{1}, rapid.SampledFrom([]int{0, 2 * maxNote}).Draw(t, "label"))))

		if got, err := unpack(must(files.Get(t.Context(), ref.Key)), to.Format, from.Identities); err != nil || !bytes.Equal(got, bytes.Join(logs, nil)) {
			t.Fatalf("the stream holds %d other bytes: %v", len(got), err)
		}
		if _, found, err := from.Discover(t.Context(), store.Entry{Key: ref.Key, Size: ref.Size}); err != nil || found != ref {
			t.Fatalf("discovered %+v (%v), want %+v", found, err, ref)
		}
		r := must(from.Open(t.Context(), ref))
		for i, want := range logs {
			got := make([]byte, len(want))
			if err := r.Read(t.Context(), got, r.Members[i:i+1]); err != nil || !bytes.Equal(got, want) {
				t.Fatalf("member %d differs: %v", i, err)
			}
		}
		if memory.Used() != 0 {
			t.Fatalf("%d bytes of buffers were kept", memory.Used())
		}
	})
}

func TestTimesAreTrueOrSaidToBeUnknown(t *testing.T) {
	for _, test := range []struct {
		encoder Encoder
		codec   batch.Codec
		want    int64
	}{
		{Encoder{}, batch.None, 10},
		{Encoder{}, batch.LZ4, 10},
		{Encoder{}, batch.Snappy, 10},
		{Encoder{}, batch.Zstd, UnknownTime},
		{Encoder{ExactTimes: true}, batch.Zstd, 10},
		{Encoder{Recompress: true}, batch.LZ4, 10},
	} {
		test.encoder.Format, test.encoder.Memory = Gzip, connectors.NewMemory(1<<20)
		if m := must(test.encoder.Encode(makeBatch(10, 5, test.codec)))[0]; m.MinTime != test.want || m.MaxTime != 109 {
			t.Errorf("%+v gives %s batches the times %d to %d", test.encoder, test.codec, m.MinTime, m.MaxTime)
		}
	}
}

func TestTheDerivedBodyCRCIsTheRealOne(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		b := batch.Batch(makeBatch(rapid.Int64Range(0, 99).Draw(t, "offset"), rapid.IntRange(4000, 300_000).Draw(t, "size"), batch.None))
		if got, want := bodyCRC(b), checksum(b.Body()); got != want {
			t.Fatalf("got %x, want %x", got, want)
		}
	})
}

func FuzzIndex(f *testing.F) {
	f.Add([]byte(`{"members":[{"first":1,"last":2,"bytes":70,"size":100}]}`), true)
	f.Add(must(Gzip.encodeIndex(&Index{Members: []Member{{Stats: Stats{Bytes: 70}, Size: 100}}})), false)
	f.Fuzz(func(t *testing.T, data []byte, framed bool) {
		for _, format := range []Format{Gzip, Zstd} {
			frames := data
			if framed {
				frames = format.appendNote(nil, data[:min(len(data), maxNote)])
				frames = format.appendFooter(frames, frames, indexVersion)
			}
			_, _, _ = format.readFooter(frames)
			_ = format.expand(make([]byte, 100), data)
			if index, err := format.decodeIndex(frames, 100); err == nil {
				if last := index.Members[len(index.Members)-1]; last.At+last.Size != 100 {
					t.Fatalf("the members do not add up: %+v", index.Members)
				}
			}
		}
	})
}
