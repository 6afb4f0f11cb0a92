package batch_test

import (
	"bytes"
	"encoding/binary"
	"errors"
	"runtime"
	"slices"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/klauspost/compress/s2"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
	"pgregory.net/rapid"

	"lifeboat/internal/batch"
)

var codecs = []batch.Codec{batch.None, batch.Gzip, batch.Snappy, batch.LZ4, batch.Zstd}

func drawBytes(t *rapid.T) []byte {
	if rapid.IntRange(0, 4).Draw(t, "null") == 0 {
		return nil
	}
	return append([]byte{}, rapid.SliceOfN(rapid.Byte(), 0, 200).Draw(t, "bytes")...)
}

func drawRecords(t *rapid.T) []batch.Record {
	records := make([]batch.Record, rapid.IntRange(1, 12).Draw(t, "count"))
	offset := rapid.Int64Range(0, 1<<50).Draw(t, "base")
	for i := range records {
		offset += rapid.Int64Range(1, 200).Draw(t, "step")
		records[i] = batch.Record{Offset: offset, Timestamp: rapid.Int64Range(0, 1<<42).Draw(t, "time"), Key: drawBytes(t), Value: drawBytes(t)}
		for range rapid.IntRange(0, 2).Draw(t, "headers") {
			records[i].Headers = append(records[i].Headers, batch.Header{Key: rapid.String().Draw(t, "header"), Value: drawBytes(t)})
		}
	}
	return records
}

func build(codec batch.Codec, records ...batch.Record) batch.Batch {
	var w batch.Builder
	for i := range records {
		w.Add(&records[i])
	}
	return w.Finish(nil, codec)
}

// expect reads log with our decoder and with franz-go's.
func expect(t rapid.TB, log []byte, want []batch.Record) {
	t.Helper()
	var ours, theirs []batch.Record
	for b := range batch.All(log) {
		records, err := new(batch.Decoder).Records(b)
		if err = errors.Join(err, b.Verify()); err != nil {
			t.Fatal(err)
		}
		ours = append(ours, records...)
	}
	fetched, _ := kgo.ProcessFetchPartition(kgo.ProcessFetchPartitionOpts{}, &kmsg.FetchResponseTopicPartition{RecordBatches: log}, kgo.DefaultDecompressor(), nil)
	for _, r := range fetched.Records {
		record := batch.Record{Offset: r.Offset, Timestamp: r.Timestamp.UnixMilli(), Key: r.Key, Value: r.Value}
		for _, h := range r.Headers {
			record.Headers = append(record.Headers, batch.Header{Key: h.Key, Value: h.Value})
		}
		theirs = append(theirs, record)
	}
	if diff := cmp.Diff(want, ours) + cmp.Diff(want, theirs); diff != "" || fetched.Err != nil {
		t.Fatal(fetched.Err, diff)
	}
}

func TestRecordsSurviveBuildingRecodingAndFiltering(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		records := drawRecords(t)
		b := build(rapid.SampledFrom(codecs).Draw(t, "codec"), records...)
		expect(t, b, records)

		var d batch.Decoder
		recoded, err := d.Recode(nil, b, rapid.SampledFrom(codecs).Draw(t, "recode"))
		if err != nil {
			t.Fatal(err)
		}
		expect(t, recoded, records)

		every := rapid.Int64Range(1, 4).Draw(t, "every")
		filtered, err := d.Filter(nil, b, func(r batch.Raw) bool { return r.Offset%every == 0 })
		if err != nil {
			t.Fatal(err)
		}
		kept := slices.DeleteFunc(records, func(r batch.Record) bool { return r.Offset%every != 0 })
		expect(t, filtered, append([]batch.Record(nil), kept...))
	})
}

func TestLogAppendTimeOverridesRecordTimes(t *testing.T) {
	b := build(batch.None, batch.Record{Offset: 0, Timestamp: 5}, batch.Record{Offset: 1, Timestamp: 6})
	b.SetAttributes(batch.LogAppendTime)
	b.SetMaxTimestamp(99)
	b.Seal()
	expect(t, b, []batch.Record{{Offset: 0, Timestamp: 99}, {Offset: 1, Timestamp: 99}})
}

func withBody(header batch.Batch, codec batch.Codec, body []byte) batch.Batch {
	b := slices.Concat(header[:batch.HeaderSize], body)
	b.SetAttributes(batch.Attributes(codec))
	b.Seal()
	return b
}

func TestSnappyInJavaFraming(t *testing.T) {
	records := []batch.Record{{Value: bytes.Repeat([]byte("ab"), 500)}, {Offset: 1, Key: []byte{}}}
	plain := build(batch.None, records...)
	framed := []byte("\x82SNAPPY\x00\x00\x00\x00\x01\x00\x00\x00\x01")
	for part := range slices.Chunk(plain.Body(), 300) {
		block := s2.EncodeSnappy(nil, part)
		framed = append(binary.BigEndian.AppendUint32(framed, uint32(len(block))), block...)
	}
	expect(t, withBody(plain, batch.Snappy, framed), records)
}

func TestEveryFlippedBitUnderTheCRCIsNoticed(t *testing.T) {
	b := build(batch.LZ4, batch.Record{Value: []byte("value")})
	const crcAt = 17
	for bit := crcAt * 8; bit < len(b)*8; bit++ {
		damaged := slices.Clone(b)
		damaged[bit/8] ^= 1 << (bit % 8)
		if !errors.Is(damaged.Verify(), batch.ErrCorrupt) {
			t.Fatalf("bit %d went unnoticed", bit)
		}
	}
}

func TestABatchThatInflatesEnormouslyIsRefused(t *testing.T) {
	header := build(batch.None, batch.Record{})
	megabyte := batch.Record{Value: make([]byte, 1<<20)}
	bodies := map[batch.Codec][]byte{
		batch.Gzip:   bytes.Repeat(build(batch.Gzip, megabyte).Body(), 1000),
		batch.Zstd:   bytes.Repeat(build(batch.Zstd, megabyte).Body(), 1000),
		batch.LZ4:    bytes.Repeat(build(batch.LZ4, megabyte).Body(), 1000),
		batch.Snappy: binary.AppendUvarint(nil, 1<<30),
	}
	for codec, body := range bodies {
		var before, after runtime.MemStats
		runtime.ReadMemStats(&before)
		if _, err := new(batch.Decoder).Body(withBody(header, codec, body)); !errors.Is(err, batch.ErrTooLarge) {
			t.Errorf("%s: %v", codec, err)
		}
		runtime.ReadMemStats(&after)
		if allocated := after.TotalAlloc - before.TotalAlloc; allocated > 4*batch.MaxInflated {
			t.Errorf("%s: refusing it allocated %d MiB", codec, allocated>>20)
		}
	}
}

func TestListsThatWouldDwarfTheirBatchAreRefused(t *testing.T) {
	crowded := build(batch.Zstd, batch.Record{Headers: make([]batch.Header, batch.MaxHeaders+1)})
	if _, err := new(batch.Decoder).Records(crowded); !errors.Is(err, batch.ErrTooLarge) {
		t.Errorf("headers: %v", err)
	}
	if _, err := new(batch.Decoder).Raws(crowded); err != nil {
		t.Errorf("a copy, which opens no record: %v", err)
	}
	const countAt = 57
	binary.BigEndian.PutUint32(crowded[countAt:], 20_000_000)
	if _, err := new(batch.Decoder).Raws(crowded); !errors.Is(err, batch.ErrTooLarge) {
		t.Errorf("records: %v", err)
	}
}

func TestReusedHeadersAreEachRecordsOwn(t *testing.T) {
	want := []batch.Record{
		{Headers: []batch.Header{{Key: "a", Value: []byte("1")}, {Key: "b", Value: []byte("2")}}},
		{Offset: 1},
		{Offset: 2, Headers: []batch.Header{{Key: "b"}}},
		{Offset: 3, Headers: []batch.Header{{Key: "b", Value: []byte{}}, {}, {Key: "c"}}},
	}
	var d batch.Decoder
	err := d.Each(build(batch.LZ4, want...), func(r batch.Raw) error {
		got, err := d.Decode(r)
		if diff := cmp.Diff(want[r.Offset], got); diff != "" {
			t.Error(diff)
		}
		return err
	})
	if err != nil {
		t.Fatal(err)
	}
}

func TestMarkers(t *testing.T) {
	for _, want := range []bool{true, false} {
		commit, abort, err := new(batch.Decoder).Marker(batch.NewMarker(7, 1, want, 0, 1000))
		if commit != want || abort == want || err != nil {
			t.Errorf("commit %v read as %v, %v, %v", want, commit, abort, err)
		}
	}
}

// FuzzDecode checks that whatever decodes builds again into the same records.
func FuzzDecode(f *testing.F) {
	for _, codec := range codecs {
		f.Add([]byte(build(codec, batch.Record{Key: []byte("k"), Headers: []batch.Header{{Key: "h"}}}, batch.Record{Offset: 3, Value: []byte("v")})))
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		b, _, err := batch.Next(data)
		if err != nil {
			return
		}
		b = slices.Clone(b)
		b.Seal()
		records, err := new(batch.Decoder).Records(b)
		if b.Verify() != nil || err != nil || len(records) == 0 {
			return
		}
		again, err := new(batch.Decoder).Records(build(batch.None, records...))
		if diff := cmp.Diff(records, again); diff != "" || err != nil {
			t.Fatal(err, diff)
		}
	})
}
