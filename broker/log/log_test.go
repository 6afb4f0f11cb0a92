package log

import (
	"bytes"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	"lifeboat/broker/disk"
	"lifeboat/internal/batch"
)

// subject is one log and a clock.
type subject struct {
	*Log
	t      *testing.T
	fs     *disk.Memory
	policy Policy
	now    time.Time
}

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func newSubject(t *testing.T, policy Policy) *subject {
	s := &subject{t: t, policy: policy, now: time.UnixMilli(1e12)}
	s.open(disk.NewMemory())
	return s
}

func (s *subject) open(fs *disk.Memory) {
	store, err := Open(fs, Options{Sync: true, Logger: slog.New(slog.DiscardHandler)})
	check(s.t, err)
	s.fs, s.Log = fs, store.Log(Name{Folder: "t"})
	s.Lead(0, nil)
	s.Acknowledge(Alone, false)
}

func (s *subject) restart() {
	check(s.t, s.store.Close())
	s.open(s.fs)
}

func (s *subject) terms() Write { return Write{Policy: &s.policy, Now: s.now} }

func (s *subject) add(b batch.Batch) int64 {
	at, err := s.Append(b, s.terms(), s.Transaction(b.ProducerID(), b.ProducerEpoch()))
	check(s.t, errors.Join(err, s.store.Commit()))
	return at.Offset
}

func build(codec batch.Codec, records ...batch.Record) batch.Batch {
	var builder batch.Builder
	for i := range records {
		records[i].Offset = int64(i)
		builder.Add(&records[i])
	}
	return builder.Finish(nil, codec)
}

func (s *subject) fetch(q Query) (data []byte, r Records) {
	r, err := s.Read(q)
	check(s.t, err)
	data, err = r.AppendTo(nil)
	r.Release()
	check(s.t, err)
	return data, r
}

// consume reads as a read_committed client does, going by the aborted lists.
func (s *subject) consume() (records []batch.Record) {
	for offset := s.Watermarks().Start; offset < s.Watermarks().Stable; {
		data, r := s.fetch(Query{Offset: offset, MaxBytes: 300, AtLeast1: true, Committed: true})
		aborting := map[int64]bool{}
		for b := range batch.All(data) {
			r.Aborted = slices.DeleteFunc(r.Aborted, func(a Aborted) bool {
				aborting[a.ProducerID] = aborting[a.ProducerID] || a.First <= b.LastOffset()
				return a.First <= b.LastOffset()
			})
			if offset = b.LastOffset() + 1; b.Has(batch.Control) {
				delete(aborting, b.ProducerID())
			} else if !aborting[b.ProducerID()] {
				decoded, err := new(batch.Decoder).Records(b)
				check(s.t, err)
				records = append(records, decoded...)
			}
		}
	}
	return records
}

func TestLookupsAgreeWithAScan(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 1))
	s := newSubject(t, Policy{SegmentBytes: 3 << 20, SegmentAge: time.Hour})
	var batches []batch.Batch
	var times []int64
	for len(batches) < 900 {
		records := make([]batch.Record, 1+random.IntN(4))
		for i := range records {
			records[i] = batch.Record{Timestamp: int64(len(times) + random.IntN(200)), Value: make([]byte, 1<<random.IntN(15))}
			times = append(times, records[i].Timestamp)
		}
		batches = append(batches, build(batch.None, records...))
		s.add(batches[len(batches)-1])
	}
	for _, then := range []func(){s.restart, func() { s.store.ReleaseIdle(); s.store.ReleaseIdle() }, s.loseIndexes, func() {}} {
		for range 200 {
			offset, most := random.Int64N(int64(len(times))), int64(1)<<random.IntN(20)
			data, _ := s.fetch(Query{Offset: offset, MaxBytes: most, AtLeast1: true})
			rest := batches[slices.IndexFunc(batches, func(b batch.Batch) bool { return b.LastOffset() >= offset }):]
			for i, b := range slices.Collect(batch.All(data)) {
				if !bytes.Equal(b, rest[i]) || i > 0 && int64(len(data)) > most {
					t.Fatalf("batch %d of %d bytes read from %d with a limit of %d is wrong", i, len(data), offset, most)
				}
			}
			wanted := random.Int64N(int64(len(times)) + 300)
			found, _, err := s.OffsetForTime(wanted)
			if want := slices.IndexFunc(times, func(ms int64) bool { return ms >= wanted }); err != nil || found != int64(want) || len(data) == 0 {
				t.Fatalf("time %d gave offset %d, %v; want %d", wanted, found, err, want)
			}
		}
		then()
	}
}

func (s *subject) loseIndexes() {
	s.restart()
	check(s.t, s.fs.Remove(indexName(s.segments[0].name)))
	index, err := disk.ReadFile(s.fs, indexName(s.segments[1].name))
	check(s.t, err)
	index[20]++
	check(s.t, disk.WriteFile(s.fs, indexName(s.segments[1].name), index, true))
}

func TestAnyFlippedBitIsRefusedOrHarmless(t *testing.T) {
	s := newSubject(t, Policy{SegmentBytes: 1 << 20, SegmentAge: time.Hour})
	var want []byte
	for range 3 {
		b := build(batch.None, batch.Record{Value: []byte("value")}, batch.Record{})
		s.add(b)
		want = append(want, b...)
	}
	s.restart()
	clean, name := s.fs.AfterKill(), s.segments[0].name
	for bit := range len(want) * 8 {
		if at := bit / 8 % (len(want) / 3); at >= 12 && at < 16 {
			continue // the leader epoch, which nothing covers
		}
		fs, flipped := clean.AfterKill(), slices.Clone(want)
		flipped[bit/8] ^= 1 << (bit % 8)
		check(t, disk.WriteFile(fs, name, flipped, true))
		s.open(fs)
		var got []byte
		err := s.Scan(0, 6, func(b batch.Batch) error {
			got = append(got, b...)
			return nil
		})
		if !errors.Is(err, ErrDamaged) || !strings.Contains(err.Error(), name) || !bytes.HasPrefix(want, got) {
			t.Fatalf("with bit %d flipped, %d bytes were read, and then: %v", bit, len(got), err)
		}
	}
}

// TestCompactionKeepsWhatConsumersWouldBuild interleaves transactions,
// tombstones, cleaning and crashes.
func TestCompactionKeepsWhatConsumersWouldBuild(t *testing.T) {
	for seed := range uint64(60) {
		random := rand.New(rand.NewPCG(seed, 2))
		s := newSubject(t, Policy{SegmentBytes: 500, SegmentAge: time.Minute, Compact: true, MaxLag: time.Hour, KeepTombstones: 10 * time.Second})
		written, open := map[int64]batch.Record{}, map[int64][]int64{} // by offset; offsets by producer
		serials := map[int64]int32{}
		end := func(producer int64, commit bool) {
			serials[producer]++
			_, err := s.Mark(producer, int16(serials[producer]), serials[producer], commit, s.terms())
			check(t, errors.Join(err, s.store.Commit()))
			maps.DeleteFunc(written, func(offset int64, _ batch.Record) bool { return !commit && slices.Contains(open[producer], offset) })
			delete(open, producer)
		}
		for step := range 150 {
			s.now = s.now.Add(time.Second)
			switch roll, producer := random.IntN(20), random.Int64N(3)-1; {
			case roll == 0:
				s.open(s.fs.AfterPowerLoss(random))
			case roll == 1:
				check(t, s.store.Checkpoint())
			case roll < 5:
				check(t, s.Compact(t.Context(), &s.policy, s.now))
				s.compare(seed, written)
			case roll < 9 && producer >= 0:
				end(producer, random.IntN(2) == 0)
			default:
				record := batch.Record{Timestamp: s.now.UnixMilli(), Key: []byte{byte('a' + random.IntN(6))}}
				if random.IntN(4) > 0 {
					record.Value = fmt.Append(nil, step)
				}
				b := build(batch.Codec(random.IntN(3)&2), record)
				if producer >= 0 {
					b.SetProducer(producer, int16(serials[producer]), int32(len(open[producer])))
					b.SetAttributes(b.Attributes() | batch.Transactional)
					b.Seal()
				}
				offset := s.add(b)
				written[offset], open[producer] = record, append(open[producer], offset)
			}
		}
		end(0, true)
		end(1, false)
		for range 3 {
			s.now = s.now.Add(2 * time.Hour)
			check(t, s.Compact(t.Context(), &s.policy, s.now))
		}
		if live, left := s.compare(seed, written), len(s.consume()); left != live {
			t.Fatalf("seed %d: %d records are left for %d live keys", seed, left, live)
		}
	}
}

func (s *subject) compare(seed uint64, written map[int64]batch.Record) (liveKeys int) {
	want, got := map[string]string{}, map[string]string{}
	apply := func(table map[string]string, r batch.Record) {
		if table[string(r.Key)] = string(r.Value); r.Value == nil {
			delete(table, string(r.Key))
		}
	}
	for _, offset := range slices.Sorted(maps.Keys(written)) {
		if offset < s.Watermarks().Stable {
			apply(want, written[offset])
		}
	}
	for _, r := range s.consume() {
		if original, ok := written[r.Offset]; !ok || !bytes.Equal(original.Value, r.Value) {
			s.t.Fatalf("seed %d: offset %d holds %q, which was aborted or never written there", seed, r.Offset, r.Value)
		}
		apply(got, r)
	}
	if !maps.Equal(got, want) {
		s.t.Fatalf("seed %d: a consumer builds %v, not %v", seed, got, want)
	}
	return len(want)
}

func TestTombstonesOutliveTheirFirstCleaning(t *testing.T) {
	s := newSubject(t, Policy{SegmentBytes: 500, SegmentAge: time.Second, Compact: true, MaxLag: time.Hour, KeepTombstones: time.Hour})
	s.add(build(batch.None, batch.Record{Key: []byte("k"), Value: []byte("v")}, batch.Record{Key: []byte("k")}))
	for _, step := range []struct {
		wait    time.Duration
		lagging bool
		left    int
	}{{48 * time.Hour, false, 1}, {59 * time.Minute, false, 1}, {2 * time.Minute, true, 1}, {0, false, 0}} {
		s.now, s.policy.KeepDeletions = s.now.Add(step.wait), step.lagging
		check(t, s.Compact(t.Context(), &s.policy, s.now))
		if left := len(s.consume()); left != step.left {
			t.Fatalf("after %+v, %d records are left", step, left)
		}
	}
}

func TestRetentionByTimeAndSize(t *testing.T) {
	s := newSubject(t, Policy{SegmentBytes: 1100, SegmentAge: time.Hour, Delete: true, Retention: -1, RetentionBytes: -1})
	for range 5 {
		s.now = s.now.Add(time.Minute)
		s.add(build(batch.None, batch.Record{Timestamp: s.now.UnixMilli(), Value: make([]byte, 1000)}))
	}
	for _, step := range []struct {
		age   time.Duration
		bytes int64
		start int64
	}{{-1, -1, 0}, {210 * time.Second, -1, 1}, {-1, 2500, 2}, {0, -1, 5}} {
		s.policy.Retention, s.policy.RetentionBytes = step.age, step.bytes
		s.Retain(&s.policy, time.Hour, s.now.Add(time.Second))
		s.restart()
		files, _ := s.fs.List("logs/t")
		if w := s.Watermarks(); w.Start != step.start || w.End != 5 || len(files) != int(5-step.start) {
			t.Fatalf("after %+v: %+v in %d files", step, w, len(files))
		}
	}
}

func TestAWriteCannotSlipBehindItsMarker(t *testing.T) {
	s := newSubject(t, Policy{SegmentBytes: 1 << 20, SegmentAge: time.Hour})
	b := build(batch.None, batch.Record{})
	b.SetProducer(1, 0, 0)
	b.SetAttributes(batch.Transactional)
	b.Seal()
	checked := s.Transaction(1, 0)
	_, err := s.Mark(1, 0, 1, false, s.terms())
	check(t, err)
	if _, err := s.Append(b, s.terms(), checked); err == nil {
		t.Fatal("a write that was checked before the marker was appended after it")
	}
	s.add(b)
	_, err = s.Mark(1, 0, 1, false, s.terms())
	check(t, errors.Join(err, s.store.Commit()))
	if w := s.Watermarks(); w.Stable != 1 || w.End != 2 {
		t.Fatalf("a repeated marker touched the next transaction: %+v", w)
	}
}

func TestANewerFormatIsRefused(t *testing.T) {
	fs := disk.NewMemory()
	check(t, disk.WriteFile(fs, checkpointName, withChecksum([]byte(checkpointMagic+"\x00\x00\x00\x02")), true))
	if _, err := Open(fs, Options{}); err == nil || !strings.Contains(err.Error(), "newer Lifeboat") {
		t.Fatal(err)
	}
}
