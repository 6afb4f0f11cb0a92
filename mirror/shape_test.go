package mirror

import (
	"bytes"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"pgregory.net/rapid"

	"lifeboat/connectors"
	"lifeboat/internal/batch"
	"lifeboat/internal/produce"
)

// drawLog returns batches with holes, every codec, and the flags that a source may have set.
func drawLog(t *rapid.T) (log []byte) {
	offset := rapid.Int64Range(0, 1000).Draw(t, "start")
	for range rapid.IntRange(1, 8).Draw(t, "batches") {
		var w batch.Builder
		holes := rapid.Int64Range(0, 1).Draw(t, "holes") * 3
		for range rapid.IntRange(1, 12).Draw(t, "records") {
			offset += 1 + rapid.Int64Range(0, holes).Draw(t, "hole")
			r := batch.Record{Offset: offset, Timestamp: rapid.Int64Range(0, 1<<41).Draw(t, "time")}
			r.Value = bytes.Repeat([]byte{byte(offset)}, rapid.SampledFrom([]int{0, 20, 20, 700}).Draw(t, "size"))
			if rapid.Bool().Draw(t, "keyed") {
				r.Key = []byte{}
			}
			w.Add(&r)
		}
		b := batch.Batch(w.Finish(nil, batch.Codec(rapid.IntRange(0, 4).Draw(t, "codec"))))
		b.SetAttributes(b.Attributes() | rapid.SampledFrom([]batch.Attributes{0, 0, batch.LogAppendTime, batch.Transactional, batch.DeleteHorizon}).Draw(t, "flag"))
		b.Seal()
		log = append(log, b...)
	}
	return log
}

func rawsOf(t *rapid.T, batches []batch.Batch) (raws []batch.Raw) {
	for _, b := range batches {
		b.Seal()
		some, err := new(batch.Decoder).Raws(b)
		if err != nil {
			t.Fatal(err)
		}
		for _, r := range some {
			raws = append(raws, batch.Raw{Offset: r.Offset, Timestamp: r.Timestamp, Payload: bytes.Clone(r.Payload)})
		}
	}
	return raws
}

func TestShapingForKafkaKeepsEveryRecordAndEveryRule(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		log, memory := drawLog(t), connectors.NewMemory(64<<20)
		source := rawsOf(t, slices.Collect(batch.All(log)))
		var checked []int64
		want := shape{
			limit:        rapid.SampledFrom([]int{400, 3000, 1 << 20}).Draw(t, "limit"),
			waitPerBatch: rapid.SampledFrom([]time.Duration{0, time.Second}).Draw(t, "wait"),
			compress:     rapid.SampledFrom([]batch.Codec{batch.None, batch.LZ4}).Draw(t, "compress"),
			skip:         rapid.Int64Range(0, int64(len(source))).Draw(t, "skip"),
			checkSkipped: func(r batch.Raw) error { checked = append(checked, r.Offset); return nil },
		}
		out, err := forKafka(log, memory, want)
		if err != nil {
			t.Fatal(err)
		}
		for _, b := range out.batches {
			if !b.Dense() || b.Has(batch.LogAppendTime) || len(b) > want.limit && b.Count() > 1 || len(b) > out.largest {
				t.Fatalf("Kafka would refuse or alter a batch of %d records and %d bytes", b.Count(), len(b))
			}
		}
		var offsets []produce.Extent
		for _, r := range source {
			offsets = produce.Extend(offsets, r.Offset, 1)
		}
		if !slices.Equal(out.offsets, offsets) || out.skipped != want.skip {
			t.Fatalf("skipped %d of the offsets %v, want %d of %v", out.skipped, out.offsets, want.skip, offsets)
		}
		if want.skip > 0 && !slices.Equal(checked, []int64{source[want.skip-1].Offset}) {
			t.Fatalf("the records compared were %v", checked)
		}
		if !slices.EqualFunc(source[want.skip:], rawsOf(t, out.batches), func(a, b batch.Raw) bool {
			return a.Timestamp == b.Timestamp && bytes.Equal(a.Payload, b.Payload)
		}) {
			t.Fatal("the records differ")
		}
		if out.release(); memory.Used() != 0 {
			t.Fatalf("%d bytes were not released", memory.Used())
		}
	})
}

func TestShapingForTheBundledBrokerKeepsOffsets(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		log, shift := drawLog(t), rapid.Int64Range(0, 5).Draw(t, "shift")
		want := rawsOf(t, slices.Collect(batch.All(log)))
		for i := range want {
			want[i].Offset += shift
		}
		out, err := forStandby(log, connectors.NewMemory(64<<20), rapid.SampledFrom([]batch.Codec{batch.None, batch.Zstd}).Draw(t, "compress"), shift, want[0].Offset)
		if err != nil {
			t.Fatal(err)
		}
		for _, b := range out.batches {
			if b.Verify() != nil || b.Has(batch.Transactional|batch.DeleteHorizon) || b.ProducerID() != -1 {
				t.Fatalf("the batch at %d is still tied to its source", b.BaseOffset())
			}
		}
		if diff := cmp.Diff(want, rawsOf(t, out.batches)); diff != "" {
			t.Fatal(diff)
		}
	})
}

func TestOnlyWhatPaysIsOpened(t *testing.T) {
	for _, c := range []struct {
		codec   batch.Codec
		size    int
		wait    time.Duration
		batches int
	}{{batch.None, 8000, 0, 1}, {batch.LZ4, 8000, 0, 10}, {batch.LZ4, 8000, time.Millisecond, 1}, {batch.LZ4, 500, 0, 1}} {
		value := make([]byte, c.size)
		_, _ = rand.NewChaCha8([32]byte{}).Read(value)
		var log []byte
		for offset := range int64(10) {
			var w batch.Builder
			w.Add(&batch.Record{Offset: offset, Value: value})
			log = w.Finish(log, c.codec)
		}
		out, err := forKafka(log, connectors.NewMemory(1<<20), shape{limit: 1 << 20, waitPerBatch: c.wait})
		if err != nil || len(out.batches) != c.batches || out.batches[0].Codec() != c.codec || out.borrows != (c.batches == 10) {
			t.Errorf("%v: got %d batches, %v", c, len(out.batches), err)
		}
	}
}

func TestPairingOffsets(t *testing.T) {
	extents := func(pairs ...int64) (all []produce.Extent) {
		for pair := range slices.Chunk(pairs, 2) {
			all = append(all, produce.Extent{Start: pair[0], Length: pair[1]})
		}
		return all
	}
	runs, err := pair(extents(10, 3, 20, 2), extents(0, 1, 5, 4))
	if err != nil || len(runs) != 3 || runs[1].Source != 11 || runs[1].Target != 5 || runs[2].Source != 20 || runs[2].Target != 7 {
		t.Fatalf("got %v, %v", runs, err)
	}
	if _, err := pair(extents(10, 3), extents(0, 2)); err == nil {
		t.Fatal("a record that never landed went unnoticed")
	}
}
