package connectors

import "slices"

// An Arena holds copies of records within a budget, for a sink that works on
// them after [Reader.Each] has moved on. It is not safe for concurrent use.
type Arena struct {
	Memory *Memory

	buffers []*Buffer
	free    []byte
	size    int
}

// Keep returns a copy of r that is valid until Release.
func (a *Arena) Keep(r *Record) Record {
	const recordSize = 160
	kept := *r
	kept.Key, kept.Value, kept.Headers = a.copy(r.Key), a.copy(r.Value), slices.Clone(r.Headers)
	for i, h := range r.Headers {
		kept.Headers[i].Value = a.copy(h.Value)
		a.size += len(h.Key) + recordSize/4
	}
	a.size += recordSize
	return kept
}

func (a *Arena) copy(data []byte) []byte {
	if len(data) == 0 {
		return slices.Clone(data) // null and empty stay apart
	}
	if len(data) > len(a.free) { // buffers start small, since a sink may have many arenas
		buffer := a.Memory.Take(max(len(data), 2<<10<<min(len(a.buffers), 7)))
		a.buffers, a.free = append(a.buffers, buffer), buffer.Bytes
	}
	n := copy(a.free, data)
	data, a.free, a.size = a.free[:n:n], a.free[n:], a.size+n
	return data
}

// Size returns about how many bytes the copies take.
func (a *Arena) Size() int { return a.size }

// Release gives the memory back and leaves the arena empty.
func (a *Arena) Release() {
	for _, buffer := range a.buffers {
		buffer.Release()
	}
	*a = Arena{Memory: a.Memory}
}
