package catalog

import (
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"io"
	"slices"

	"github.com/klauspost/compress/gzip"
)

const (
	maxLine = 256 << 20
	// MaxPartitions is the most that one topic may have.
	MaxPartitions = 1 << 17

	// commaCost stands for the memory that a value takes beyond its text.
	commaCost = 32
)

// allowance is the most that a file's text may cost. Text that is not compressed is always within it.
func allowance(stored int) int64 { return 4<<20 + 128*int64(stored) }

// A meter measures text without keeping it.
type meter struct {
	cost                 int64
	lines, line, longest int
}

func (m *meter) Write(p []byte) (int, error) {
	m.cost += int64(len(p) + commaCost*bytes.Count(p, []byte(",")))
	for part := range bytes.Lines(p) {
		m.line += len(part)
		if m.longest = max(m.longest, m.line); part[len(part)-1] == '\n' {
			m.lines, m.line = m.lines+1, 0
		}
	}
	return len(p), nil
}

// scan returns a scanner for a file's first so many lines. It inflates them once
// beforehand, so that a bomb is refused before any memory is spent on it.
func scan(r *gzip.Reader, data []byte, lines int) (*bufio.Scanner, error) {
	var m meter
	err := r.Reset(bytes.NewReader(data))
	for buffer := make([]byte, 4096); err == nil && m.lines < lines; {
		var n int
		n, err = r.Read(buffer)
		if _, _ = m.Write(buffer[:n]); m.cost > allowance(len(data)) || m.longest > maxLine {
			return nil, fmt.Errorf("it inflates to more than a file of %d bytes may", len(data))
		}
	}
	if err != nil && !errors.Is(err, io.EOF) {
		return nil, err
	}
	scanner := bufio.NewScanner(r)
	scanner.Buffer(make([]byte, m.longest+1), m.longest+1)
	return scanner, r.Reset(bytes.NewReader(data))
}

// check refuses what applying or using an entry could not cope with.
func (e *Entry) check(seq int64) error {
	sound := e.Version > 0 && e.Base >= 0 && e.Base <= seq && (e.Snapshot == nil || e.Snapshot.sound())
	for i := range e.Advances {
		sound = sound && soundExtents(e.Advances[i].Extents)
	}
	if e.Share != nil {
		sound = sound && e.Run != nil && e.Share.sound()
	}
	if e.Summary != nil {
		sound = sound && e.Summary.sound()
	}
	if e.Reset != nil {
		sound = sound && e.Reset.sound()
	}
	switch {
	case e.Seq != seq:
		return fmt.Errorf("it holds entry %d, not %d", e.Seq, seq)
	case !sound:
		return errors.New("it holds impossible values")
	}
	return nil
}

func soundExtents(extents []Extent) bool {
	return !slices.ContainsFunc(extents, func(e Extent) bool { return !e.Possible() || e.Size <= 0 || e.Skip > e.Last })
}

func (h *History) sound() bool {
	for _, chain := range h.Chains {
		if !soundExtents(chain.Extents) {
			return false
		}
	}
	return h.Head.sound() && !slices.ContainsFunc(h.Snapshots, func(s *Snapshot) bool { return !s.sound() })
}

func (h *Head) sound() bool {
	for pipeline, s := range h.Latest {
		if s == nil || s.Pipeline != pipeline || !s.sound() || !s.whole() {
			return false
		}
	}
	for _, s := range h.Shares {
		if s == nil || !s.sound() || !s.whole() {
			return false
		}
	}
	return h.Tips.whole() && h.Runs.whole()
}

func (s *Share) sound() bool { return s.Shard >= 0 && s.Shard < s.Shards && s.Snapshot.sound() }

func (c *Contents) whole() bool {
	return c.Topics.whole() && c.Parts.whole() && c.Commits.whole() && c.ACLs.whole()
}

func (s *Snapshot) sound() bool {
	for _, t := range s.Topics {
		if t != nil && (t.Partitions < 0 || t.Partitions > MaxPartitions) {
			return false
		}
	}
	return true
}

func (t Table[V]) whole() bool {
	for _, v := range t {
		if v == nil {
			return false
		}
	}
	return true
}
