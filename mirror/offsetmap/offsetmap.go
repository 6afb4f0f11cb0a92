// Package offsetmap says exactly where each copied record landed.
//
// A map is a list of runs that rise in both source and target offset. Full
// chunks of runs are sealed, numbered and kept by the caller; a [Map] holds
// only their range of numbers and the unsealed tail. A sealed chunk never
// changes, so a checkpoint costs what was added and a look-up reads a few chunks.
package offsetmap

import (
	"encoding/binary"
	"errors"
	"fmt"
	"math"
)

// chunkRuns is the number of runs in a sealed chunk. It bounds the tail, which
// every checkpoint writes again.
const chunkRuns = 64

// A Run says that Length consecutive source offsets landed at consecutive target offsets.
type Run struct{ Source, Target, Length int64 }

func (r Run) sourceEnd() int64 { return r.Source + r.Length }
func (r Run) targetEnd() int64 { return r.Target + r.Length }

// A Map is the stored head of one partition's offset map. The zero value is
// empty. Copies are independent.
type Map struct {
	// First and Next bound the numbers of the sealed chunks.
	First int64 `json:"first,omitempty"`
	Next  int64 `json:"next,omitempty"`
	// Tail is the runs after those, encoded like a chunk.
	Tail []byte `json:"tail,omitempty"`
}

// Chunks returns a sealed chunk by its number, or nil if it is not there.
type Chunks func(number int64) []byte

// ErrCorrupt is wrapped by every error about a missing or malformed chunk.
var ErrCorrupt = errors.New("the offset map is damaged")

// Append adds runs that lie above all earlier ones, and hands each chunk that fills up to seal.
func (m *Map) Append(runs []Run, seal func(number int64, chunk []byte)) error {
	tail, err := decode(m.Tail)
	if err != nil {
		return err
	}
	for _, r := range runs {
		var last Run
		if len(tail) > 0 {
			last = tail[len(tail)-1]
		}
		switch {
		case r.Length <= 0 || r.Source < last.sourceEnd() || r.Target < last.targetEnd():
			return fmt.Errorf("source offset %d at target offset %d does not follow the records copied before", r.Source, r.Target)
		case len(tail) > 0 && r.Source == last.sourceEnd() && r.Target == last.targetEnd():
			tail[len(tail)-1].Length += r.Length
			continue
		case len(tail) == chunkRuns:
			seal(m.Next, encode(tail))
			m.Next++
			tail = tail[:0]
		}
		tail = append(tail, r)
	}
	m.Tail = encode(tail)
	return nil
}

// Translate returns the target offset of the first copied record at or after a
// source offset. It reports false if there is none yet.
func (m *Map) Translate(source int64, chunks Chunks) (target int64, found bool, err error) {
	low, high := m.First, m.Next+1 // the tail counts as chunk Next
	for low < high {
		// Most groups are near the end, so the tail is tried first.
		probe := low + (high-low)/2
		if high > m.Next {
			probe = m.Next
		}
		runs, err := m.runs(probe, chunks)
		if err != nil {
			return 0, false, err
		}
		i := 0
		for i < len(runs) && runs[i].sourceEnd() <= source {
			i++
		}
		if i == len(runs) {
			low = probe + 1
			continue
		}
		target, found = runs[i].Target+max(source-runs[i].Source, 0), true
		if i > 0 || runs[0].Source <= source {
			break
		}
		high = probe
	}
	return target, found, nil
}

// FirstNeeded returns the number of the first chunk that does not lie wholly
// below a target offset. First may be raised to it.
func (m *Map) FirstNeeded(targetStart int64, chunks Chunks) (int64, error) {
	for n := m.First; n < m.Next; n++ {
		if runs, err := m.runs(n, chunks); err != nil || runs[len(runs)-1].targetEnd() > targetStart {
			return n, err
		}
	}
	return m.Next, nil
}

// Inverse returns every run with source and target swapped.
func (m *Map) Inverse(chunks Chunks) ([]Run, error) {
	var inverse []Run
	for n := m.First; n <= m.Next; n++ {
		runs, err := m.runs(n, chunks)
		if err != nil {
			return nil, err
		}
		for _, r := range runs {
			inverse = append(inverse, Run{r.Target, r.Source, r.Length})
		}
	}
	return inverse, nil
}

func (m *Map) runs(number int64, chunks Chunks) ([]Run, error) {
	if number == m.Next {
		return decode(m.Tail)
	}
	chunk := chunks(number)
	if len(chunk) == 0 {
		return nil, fmt.Errorf("%w: chunk %d is missing", ErrCorrupt, number)
	}
	return decode(chunk)
}

// encode writes three unsigned varints a run: how far its source and its target
// start lie past the ends of the run before, and its length.
func encode(runs []Run) (chunk []byte) {
	var last Run
	for _, r := range runs {
		for _, n := range [...]int64{r.Source - last.sourceEnd(), r.Target - last.targetEnd(), r.Length} {
			chunk = binary.AppendUvarint(chunk, uint64(n))
		}
		last = r
	}
	return chunk
}

func decode(chunk []byte) (runs []Run, err error) {
	var last Run
	for len(chunk) > 0 {
		var fields [3]int64
		for i := range fields {
			v, n := binary.Uvarint(chunk)
			if n <= 0 || v > math.MaxInt64 {
				return nil, ErrCorrupt
			}
			fields[i], chunk = int64(v), chunk[n:]
		}
		last = Run{last.sourceEnd() + fields[0], last.targetEnd() + fields[1], fields[2]}
		if last.Length == 0 || min(last.Source, last.Target, last.sourceEnd(), last.targetEnd()) < 0 {
			return nil, ErrCorrupt
		}
		runs = append(runs, last)
	}
	return runs, nil
}
