package catalog

import (
	"slices"
	"sort"
	"time"
)

// A History is all that a repository holds.
type History struct {
	Head
	Chains Table[Chain]
	// Snapshots are in the order of their commits, each as a difference. Their
	// Commits are empty: [History.Whole] and [History.Gather] give those.
	Snapshots []*Snapshot
	// Trash says when each object that awaits deletion was pruned.
	Trash map[string]time.Time
}

// A Chain is the objects of one unbroken reading of a partition, in order.
type Chain struct {
	Origin
	Extents []Extent `json:"extents,omitempty"`
	Holes   []Hole   `json:"holes,omitempty"`
}

// A Hole is where a chain had records that were pruned or lost.
type Hole struct {
	Range
	MinTime int64 `json:"min_time"`
	MaxTime int64 `json:"max_time"`
}

// Within returns the extents that answer for some of the offsets.
func (c *Chain) Within(r Range) []Extent {
	first, end := c.bounds(r)
	return c.Extents[first:end]
}

func (c *Chain) bounds(r Range) (first, end int) {
	if r.From >= r.To {
		return 0, 0
	}
	first = sort.Search(len(c.Extents), func(i int) bool { return c.Extents[i].Last >= r.From })
	end = sort.Search(len(c.Extents), func(i int) bool { return c.Extents[i].From() >= r.To })
	return first, max(first, end)
}

func (h *History) apply(e *Entry) {
	h.Head.apply(e)
	for i := range e.Advances {
		a := &e.Advances[i]
		if h.Chains[a.ID] == nil {
			h.Chains.then(Table[Chain]{a.ID: {Origin: a.Origin}})
		}
		h.Chains[a.ID].Extents = append(h.Chains[a.ID].Extents, a.Extents...)
	}
	if e.Snapshot != nil {
		h.Snapshots = append(h.Snapshots, e.Snapshot.packed())
	}
	if e.Prune != nil {
		h.dropSnapshots(setOf(e.Prune.Snapshots))
		for _, c := range e.Prune.Cuts {
			h.cut(c)
			h.discard(c.Objects, e.Time)
		}
		h.discard(e.Prune.Orphans, e.Time)
		for _, key := range e.Prune.Deleted {
			delete(h.Trash, key)
		}
	}
}

// Add appends a snapshot that is given whole.
func (h *History) Add(whole *Snapshot) {
	changes, previous := *whole, new(Contents)
	if last := h.Latest[whole.Pipeline]; last != nil {
		previous = &last.Contents
	}
	changes.Contents = previous.Diff(&whole.Contents)
	h.apply(&Entry{Seq: h.Seq, Snapshot: &changes})
}

func setOf(keys []string) map[string]bool {
	set := make(map[string]bool, len(keys))
	for _, key := range keys {
		set[key] = true
	}
	return set
}

func (h *History) cut(c Cut) {
	chain := h.Chains[c.Chain]
	if chain == nil || c.Whole {
		delete(h.Chains, c.Chain)
		return
	}
	gone := setOf(c.Objects)
	chain.Extents = slices.DeleteFunc(chain.Extents, func(e Extent) bool {
		if gone[e.Key] {
			chain.Holes = append(chain.Holes, Hole{Range{e.From(), e.Last + 1}, e.MinTime, e.MaxTime})
		}
		return gone[e.Key]
	})
	chain.joinHoles()
}

// joinHoles makes one hole of those that no object lies between.
func (c *Chain) joinHoles() {
	sort.Slice(c.Holes, func(i, j int) bool { return c.Holes[i].From < c.Holes[j].From })
	joined := c.Holes[:0]
	for _, hole := range c.Holes {
		if n := len(joined); n > 0 && len(c.Within(Range{joined[n-1].To, hole.From})) == 0 {
			last := &joined[n-1]
			last.To, last.MinTime, last.MaxTime = hole.To, min(last.MinTime, hole.MinTime), max(last.MaxTime, hole.MaxTime)
		} else {
			joined = append(joined, hole)
		}
	}
	c.Holes = joined
}

func (h *History) discard(keys []string, now time.Time) {
	if h.Trash == nil {
		h.Trash = map[string]time.Time{}
	}
	for _, key := range keys {
		h.Trash[key] = now
	}
}

// A Counter adds up records and stored bytes over ranges of chains, in time that does not grow with the range.
type Counter struct {
	History *History
	sums    map[string][][2]int64
}

// Count returns what a part holds. For an object that it only partly covers,
// it takes the records to be spread evenly over the offsets.
func (c *Counter) Count(p *Part) (records, size int64) {
	if p == nil || c.History.Chains[p.Chain] == nil {
		return 0, 0
	}
	chain := c.History.Chains[p.Chain]
	share := func(e *Extent, r Range) int64 {
		covered := min(e.Last+1, r.To) - max(e.From(), r.From)
		return int64(float64(e.Records) / float64(e.Last+1-e.First) * float64(covered))
	}
	whole := func(e *Extent) int64 {
		if e.Skip == 0 {
			return e.Records
		}
		return share(e, Range{e.Skip, e.Last + 1})
	}
	sums := c.sums[p.Chain]
	if sums == nil {
		sums = make([][2]int64, len(chain.Extents)+1)
		for i := range chain.Extents {
			sums[i+1] = [2]int64{sums[i][0] + whole(&chain.Extents[i]), sums[i][1] + chain.Extents[i].Size}
		}
		if c.sums == nil {
			c.sums = map[string][][2]int64{}
		}
		c.sums[p.Chain] = sums
	}
	first, end := chain.bounds(p.Range())
	records, size = sums[end][0]-sums[first][0], sums[end][1]-sums[first][1]
	for i := first; i < end; i = max(i+1, end-1) { // the first and the last
		if e := &chain.Extents[i]; e.From() < p.Start || e.Last >= p.End {
			records += share(e, p.Range()) - whole(e)
		}
	}
	return records, size
}
