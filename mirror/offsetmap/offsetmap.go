// Package offsetmap says exactly where each copied record landed.
//
// A map is a list of runs that rise in both source and target offset. Full
// chunks of runs are sealed, numbered and kept by the caller; a [Map] holds
// only their range of numbers and the unsealed tail. A sealed chunk never
// changes, so a checkpoint costs what was added and a look-up reads one or two chunks.
package offsetmap

import (
	"encoding/binary"
	"errors"
	"fmt"
	"math"
)

const (
	// tailRuns bounds the tail, which every checkpoint writes again.
	tailRuns = 64
	// chunkRuns bounds a sealed chunk. A log full of holes makes few large
	// chunks, since each costs its keeper memory.
	chunkRuns = 1024
)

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

// Chunks are the sealed chunks, by number.
type Chunks struct {
	// Start returns a chunk's [Start] without reading it, and whether it is there.
	Start func(number int64) (source int64, ok bool)
	// Read returns nil for a chunk that is not there.
	Read func(number int64) ([]byte, error)
}

// Start returns the first source offset in a chunk.
func Start(chunk []byte) int64 {
	source, _ := binary.Uvarint(chunk) // damage shows when the chunk is read
	return int64(source)
}

// Has reports whether a sealed chunk is part of the map.
func (m *Map) Has(number int64) bool { return m.First <= number && number < m.Next }

// ErrCorrupt is wrapped by every error about a missing or malformed chunk.
var ErrCorrupt = errors.New("the offset map is damaged")

// Append adds runs that lie above all earlier ones, and hands each chunk that fills up to seal.
func (m *Map) Append(runs []Run, seal func(number int64, chunk []byte)) error {
	tail, err := decode(m.Tail)
	if err != nil {
		return err
	}
	sealFirst := func(n int) {
		seal(m.Next, encode(tail[:n]))
		m.Next, tail = m.Next+1, tail[n:]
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
			sealFirst(chunkRuns)
		}
		tail = append(tail, r)
	}
	if len(tail) > tailRuns {
		sealFirst(len(tail) - 1) // the last may still grow
	}
	m.Tail = encode(tail)
	return nil
}

// Translate returns the target offset of the first copied record at or after a
// source offset. It reports false if there is none yet.
func (m *Map) Translate(source int64, chunks Chunks) (target int64, found bool, err error) {
	number := m.Next                                // the tail counts as that chunk
	if len(m.Tail) == 0 || source < Start(m.Tail) { // most groups are near the end
		above, err := m.search(func(n int64) (bool, error) {
			start, ok := chunks.Start(n)
			if !ok {
				return false, missing(n)
			}
			return start > source, nil
		})
		if err != nil {
			return 0, false, err
		}
		number = max(above-1, m.First)
	}
	for ; number <= m.Next; number++ {
		runs, err := m.runs(number, chunks)
		if err != nil {
			return 0, false, err
		}
		for _, r := range runs {
			if r.sourceEnd() > source {
				return r.Target + max(source-r.Source, 0), true, nil
			}
		}
	}
	return 0, false, nil
}

// FirstNeeded returns the number of the first chunk that does not lie wholly
// below a target offset. First may be raised to it.
func (m *Map) FirstNeeded(targetStart int64, chunks Chunks) (int64, error) {
	needed := func(n int64) (bool, error) {
		runs, err := m.runs(n, chunks)
		return err == nil && runs[len(runs)-1].targetEnd() > targetStart, err
	}
	if m.First < m.Next {
		if all, err := needed(m.First); all || err != nil {
			return m.First, err
		}
	}
	return m.search(needed)
}

// search returns the first sealed chunk for which a rising condition holds, or Next.
func (m *Map) search(holds func(number int64) (bool, error)) (int64, error) {
	low, high := m.First, m.Next
	for low < high {
		middle := low + (high-low)/2
		switch yes, err := holds(middle); {
		case err != nil:
			return 0, err
		case yes:
			high = middle
		default:
			low = middle + 1
		}
	}
	return low, nil
}

// Invert returns a chunk or a tail with source and target swapped. A map's
// inverse is the inverse of each of those, under the same numbers.
func Invert(chunk []byte) ([]byte, error) {
	runs, err := decode(chunk)
	for i, r := range runs {
		runs[i] = Run{r.Target, r.Source, r.Length}
	}
	return encode(runs), err
}

func (m *Map) runs(number int64, chunks Chunks) ([]Run, error) {
	if number == m.Next {
		return decode(m.Tail)
	}
	chunk, err := chunks.Read(number)
	if err != nil {
		return nil, err
	}
	if len(chunk) == 0 {
		return nil, missing(number)
	}
	return decode(chunk)
}

func missing(number int64) error { return fmt.Errorf("%w: chunk %d is missing", ErrCorrupt, number) }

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
