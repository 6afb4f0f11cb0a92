package offsetmap

import (
	"errors"
	"slices"
	"testing"

	"pgregory.net/rapid"
)

// A stored map keeps its sealed chunks as a caller would.
type stored struct {
	Map
	chunks map[int64][]byte
	reads  int
}

func (s *stored) get() Chunks {
	return Chunks{
		Start: func(n int64) (int64, bool) { return Start(s.chunks[n]), s.chunks[n] != nil },
		Read:  func(n int64) ([]byte, error) { s.reads++; return s.chunks[n], nil },
	}
}

func (s *stored) append(runs ...Run) error {
	return s.Append(runs, func(n int64, chunk []byte) { s.chunks[n] = chunk })
}

// draw returns a map and, record by record, the same thing as a plain list.
func draw(t *rapid.T) (s *stored, records []Run) {
	s = &stored{chunks: map[int64][]byte{}}
	var last Run
	var pending []Run
	for range rapid.IntRange(0, 5*tailRuns).Draw(t, "runs") {
		last = Run{last.sourceEnd() + rapid.Int64Range(0, 3).Draw(t, "hole"), last.targetEnd() + rapid.Int64Range(0, 2).Draw(t, "markers"), rapid.Int64Range(1, 4).Draw(t, "length")}
		for i := range last.Length {
			records = append(records, Run{last.Source + i, last.Target + i, 1})
		}
		if pending = append(pending, last); rapid.Bool().Draw(t, "commit") {
			if err := s.append(pending...); err != nil {
				t.Fatal(err)
			}
			pending = nil
		}
	}
	if err := s.append(pending...); err != nil {
		t.Fatal(err)
	}
	return s, records
}

func checkAgainst(t *rapid.T, s *stored, records []Run, from int64) {
	for source, i := from, 0; ; source++ {
		for i < len(records) && records[i].Source < source {
			i++
		}
		got, found, err := s.Translate(source, s.get())
		if err != nil || found != (i < len(records)) || found && got != records[i].Target {
			t.Fatalf("offset %d became %d, %v, %v", source, got, found, err)
		}
		if !found {
			return
		}
	}
}

func TestTranslateFindsTheFirstRecordAtOrAfter(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		s, records := draw(t)
		checkAgainst(t, s, records, 0)
	})
}

func TestTrimmingKeepsWhatTheTargetStillHas(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		s, records := draw(t)
		start := rapid.Int64Range(0, 1200).Draw(t, "log start")
		first, err := s.FirstNeeded(start, s.get())
		if err != nil {
			t.Fatal(err)
		}
		for ; s.First < first; s.First++ {
			delete(s.chunks, s.First)
		}
		if kept := slices.DeleteFunc(records, func(r Run) bool { return r.Target < start }); len(kept) > 0 {
			checkAgainst(t, s, kept, kept[0].Source)
		} else if len(s.chunks) > 0 {
			t.Fatalf("%d chunks are left below the log start", len(s.chunks))
		}
	})
}

func TestInverseTranslatesBack(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		s, records := draw(t)
		back := &stored{Map: s.Map, chunks: map[int64][]byte{}}
		var err error
		back.Tail, err = Invert(s.Tail)
		for n := s.First; err == nil && n < s.Next; n++ {
			back.chunks[n], err = Invert(s.chunks[n])
		}
		if err != nil {
			t.Fatal(err)
		}
		for i, r := range records {
			records[i] = Run{r.Target, r.Source, 1}
		}
		checkAgainst(t, back, records, 0)
	})
}

func TestOneRecordTransactionsMakeFewChunks(t *testing.T) {
	const count = 100_000
	s, runs := &stored{chunks: map[int64][]byte{}}, make([]Run, count)
	for i := range int64(count) {
		runs[i] = Run{2 * i, i, 1}
	}
	if err := s.append(runs...); err != nil || len(s.chunks) != count/chunkRuns+1 {
		t.Fatalf("%d chunks, %v", len(s.chunks), err)
	}
	for source := int64(0); source < 2*count-1; source += 89 {
		s.reads = 0
		if target, _, err := s.Translate(source, s.get()); err != nil || target != (source+1)/2 || s.reads > 2 {
			t.Fatalf("offset %d became %d after %d reads, %v", source, target, s.reads, err)
		}
	}
}

func TestRunsMustRise(t *testing.T) {
	for _, bad := range []Run{{14, 30, 1}, {20, 24, 1}, {20, 30, 0}} {
		s := &stored{}
		if err := s.append(Run{10, 20, 5}, bad); err == nil {
			t.Errorf("%v was accepted", bad)
		}
	}
}

func TestAMissingChunkIsNamed(t *testing.T) {
	m := Map{Next: 1, Tail: encode([]Run{{100, 100, 1}})}
	if _, _, err := m.Translate(5, new(stored).get()); !errors.Is(err, ErrCorrupt) {
		t.Fatalf("got %v", err)
	}
}

func FuzzDecode(f *testing.F) {
	f.Add(encode([]Run{{3, 0, 7}, {1 << 40, 9, 1}}))
	f.Fuzz(func(t *testing.T, chunk []byte) {
		runs, err := decode(chunk)
		if err != nil {
			return
		}
		if again, err := decode(encode(runs)); err != nil || !slices.Equal(runs, again) {
			t.Fatalf("%v came back as %v, %v", runs, again, err)
		}
	})
}
