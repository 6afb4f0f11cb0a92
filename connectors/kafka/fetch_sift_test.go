package kafka

import (
	"errors"
	"hash/crc32"
	"slices"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/twmb/franz-go/pkg/kmsg"
	"pgregory.net/rapid"

	"lifeboat/internal/batch"
)

// A modelLog is a partition with interleaved transactions and compaction, and what a consumer should see of it.
type modelLog struct {
	batches []batch.Batch
	visible []int64
	removed []int64
	aborts  []modelAbort
	end     int64
}

type modelAbort struct{ producer, first, marker int64 }

func drawLog(t *rapid.T) *modelLog {
	log := new(modelLog)
	open, first := map[int64][]int64{}, map[int64]int64{}
	finish := func(producer int64) {
		commit := rapid.Bool().Draw(t, "commit")
		marker := batch.NewMarker(producer, 0, commit, 0, 0)
		marker.SetBaseOffset(log.end)
		if commit {
			log.visible = append(log.visible, open[producer]...)
		} else if _, wrote := open[producer]; wrote {
			log.aborts = append(log.aborts, modelAbort{producer, first[producer], log.end})
		}
		delete(open, producer)
		log.batches, log.end = append(log.batches, marker), log.end+1
	}
	for range rapid.IntRange(1, 25).Draw(t, "steps") {
		producer := rapid.Int64Range(0, 2).Draw(t, "producer") // 0 has no transactions
		if producer > 0 && rapid.Bool().Draw(t, "finish") {
			finish(producer)
			continue
		}
		var w batch.Builder
		var offsets []int64
		for range rapid.IntRange(1, 4).Draw(t, "records") {
			if rapid.IntRange(0, 9).Draw(t, "cleaned") == 9 {
				log.removed = append(log.removed, log.end)
			} else {
				w.Add(&batch.Record{Offset: log.end, Value: []byte{byte(log.end)}})
				offsets = append(offsets, log.end)
			}
			log.end++
		}
		b := batch.Batch(w.Finish(nil, rapid.SampledFrom([]batch.Codec{batch.None, batch.Snappy}).Draw(t, "codec")))
		if b == nil {
			continue
		}
		b.SetLastOffset(log.end - 1)
		if producer == 0 {
			log.visible = append(log.visible, offsets...)
		} else {
			b.SetProducer(producer, 0, 0)
			b.SetAttributes(b.Attributes() | batch.Transactional)
			if _, wrote := open[producer]; !wrote {
				first[producer] = offsets[0]
			}
			open[producer] = append(open[producer], offsets...)
		}
		b.Seal()
		log.batches = append(log.batches, b)
	}
	finish(1)
	finish(2)
	slices.Sort(log.visible)
	return log
}

// fetch answers as a broker does: the whole first batch, then bytes up to the limit.
func (l *modelLog) fetch(from int64, limit int) (data []byte, aborts []abortedTransaction) {
	for _, b := range l.batches {
		if b.LastOffset() >= from {
			if data == nil {
				limit = max(limit, len(b))
			}
			data = append(data, b...)
		}
	}
	for _, a := range l.aborts {
		if a.marker >= from {
			aborts = append(aborts, abortedTransaction{ProducerID: a.producer, FirstOffset: a.first})
		}
	}
	return data[:min(limit, len(data))], aborts
}

func TestSiftingYieldsExactlyTheCommittedRecordsInRange(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		log := drawLog(t)
		from := rapid.Int64Range(0, log.end-1).Draw(t, "from")
		stop := rapid.Int64Range(from+1, log.end).Draw(t, "stop")
		got, holes := []int64{}, false
		for next := from; next < stop; {
			s := sifter{decoder: new(batch.Decoder), next: next, stop: stop}
			if err := s.sift(log.fetch(next, rapid.IntRange(1, 900).Draw(t, "limit"))); err != nil || len(s.pieces) == 0 {
				t.Fatalf("no progress from %d: %v", next, err)
			}
			for _, p := range s.pieces {
				for b := range batch.All(p.data) {
					records, err := new(batch.Decoder).Records(b)
					if err != nil || b.Verify() != nil || len(records) == 0 || b.BaseOffset() < next || b.LastOffset() >= p.next {
						t.Fatalf("a bad batch at %d in a piece from %d to %d: %v", b.BaseOffset(), next, p.next, err)
					}
					for _, r := range records {
						got = append(got, r.Offset)
					}
				}
				next = p.next
			}
			holes = holes || s.holes
		}
		outside := func(offset int64) bool { return offset < from || offset >= stop }
		if want := slices.DeleteFunc(log.visible, outside); !slices.Equal(want, got) {
			t.Fatalf("got %v, want %v", got, want)
		}
		if len(log.removed) == 0 && holes || len(slices.DeleteFunc(log.removed, outside)) > 0 && !holes {
			t.Fatalf("holes is %v", holes)
		}
	})
}

func TestSiftingRefusesADamagedBatch(t *testing.T) {
	var w batch.Builder
	w.Add(&batch.Record{Value: []byte("value")})
	data := w.Finish(nil, batch.None)
	data[len(data)-2] ^= 1
	s := sifter{decoder: new(batch.Decoder), stop: endless}
	if err := s.sift(data, nil); !errors.Is(err, batch.ErrCorrupt) {
		t.Fatal(err)
	}
}

func TestSiftingConvertsOldMessages(t *testing.T) {
	seal := func(message []byte) []byte {
		header := kmsg.MessageV0{Offset: batch.Batch(message).BaseOffset(), MessageSize: int32(len(message) - 12), CRC: int32(crc32.ChecksumIEEE(message[16:]))}
		return append(header.AppendTo(nil)[:16], message[16:]...)
	}
	var w batch.Builder
	w.Add(&batch.Record{Offset: 3, Timestamp: 9, Value: []byte("new")})
	data := slices.Concat(
		seal((&kmsg.MessageV0{Offset: 0, Value: []byte("skipped")}).AppendTo(nil)),
		seal((&kmsg.MessageV0{Offset: 1, Key: []byte{}}).AppendTo(nil)),
		seal((&kmsg.MessageV1{Offset: 2, Magic: 1, Timestamp: 7, Value: []byte("one")}).AppendTo(nil)),
		w.Finish(nil, batch.None),
	)
	s := sifter{decoder: new(batch.Decoder), next: 1, stop: endless}
	if err := s.sift(data, nil); err != nil {
		t.Fatal(err)
	}
	var got []batch.Record
	for _, p := range s.pieces {
		records, err := new(batch.Decoder).Records(p.data)
		if err != nil {
			t.Fatal(err)
		}
		got = append(got, records...)
	}
	want := []batch.Record{{Offset: 1, Timestamp: -1, Key: []byte{}}, {Offset: 2, Timestamp: 7, Value: []byte("one")}, {Offset: 3, Timestamp: 9, Value: []byte("new")}}
	if diff := cmp.Diff(want, got); diff != "" {
		t.Fatal(diff)
	}
}
