package log

import (
	"errors"
	"maps"
	"slices"
	"sort"
)

// Position is how far a follower's copy of a log goes.
type Position struct {
	End     int64
	Visible int64 // the high watermark that it knows
	// Seq is the change of the present leader's that the copy equals, or 0. If
	// it is 0, Epochs lets the leader find where the two logs part.
	Seq    uint64
	Epochs []EpochStart
}

// Update takes a follower from a position to a later one. Size bytes of batches go with it.
type Update struct {
	// Seq is the leader's change that the copy then equals, in records, claim and
	// producers. With 0 the copy is only a prefix of the records, unfit to lead.
	Seq        uint64
	Start, End int64
	Claim      claim
	Rebase     *rebase
	Visible    Watermarks
	Size       int64
}

// rebase is the part of a change that does not follow from its batches.
type rebase struct {
	Cut    int64 // before the batches are added, all from this offset on goes
	Epochs []EpochStart
	// With Whole, the rest replaces what the batches say: after truncation or
	// compaction, they do not tell the whole story.
	Whole       bool               `json:",omitempty"`
	Producers   map[int64]producer `json:",omitempty"`
	Open        map[int64]int64    `json:",omitempty"`
	Aborted     []Aborted          `json:",omitempty"`
	AbortedFrom int64              `json:",omitempty"`
}

// Ration bounds an update.
type Ration struct {
	Bytes int64 // is kept to where possible
	// Whole, unless 0, demands an update with a Seq, of at most this many
	// bytes. A follower that may be elected must get no other kind.
	Whole int64
}

// ErrTooFar means that no update within the [Ration] makes a follower whole.
var ErrTooFar = errors.New("the follower is too far behind")

// Feed returns a follower's next update, or nil if it lacks nothing. With news,
// a higher high watermark alone is worth one. The caller releases the records.
func (l *Log) Feed(from Position, ration Ration, news bool) (*Update, []Records, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if !l.leading {
		return nil, nil, nil
	}
	at, known := sort.Find(len(l.marks), func(i int) int { return int(int64(from.Seq - l.marks[i].seq)) })
	if !known {
		return l.catchUp(from, ration)
	}
	last := len(l.marks) - 1
	if at == last && (!news || from.Visible >= l.visible.End) {
		return nil, nil, nil
	}
	to := min(at+1, last)
	for to < last && l.marks[to+1].bytes-l.marks[at].bytes <= ration.Bytes {
		to++
	}
	m := l.marks[to]
	u := &Update{Seq: m.seq, Start: m.Start, End: m.End, Claim: m.claim, Visible: l.visible}
	records, whole, err := l.gather(u, from.End, m.bytes-l.marks[at].bytes)
	if err == nil && !whole {
		ReleaseAll(records)
		return l.catchUp(from, ration)
	}
	return u, records, err
}

// catchUp serves a follower that is new to this leader or fell behind its marks.
func (l *Log) catchUp(from Position, ration Ration) (*Update, []Records, error) {
	s := &l.state
	cut := from.End
	if from.Seq == 0 {
		cut = commonEnd(from.Epochs, from.End, s.Epochs, s.End)
	}
	u := &Update{Start: s.Start, End: s.End, Claim: s.Claim, Visible: l.visible, Rebase: &rebase{Cut: cut}}
	records, whole, err := l.gather(u, cut, max(ration.Bytes, ration.Whole))
	switch {
	case err != nil:
		return nil, nil, err
	case whole:
		u.Seq, u.Rebase.Whole, u.Rebase.AbortedFrom = l.seq, true, min(from.Visible, cut)
		u.Rebase.Producers, u.Rebase.Open, u.Rebase.Aborted = maps.Clone(s.Producers), maps.Clone(s.Open), s.abortedFrom(u.Rebase.AbortedFrom)
	case ration.Whole > 0:
		ReleaseAll(records)
		return nil, nil, ErrTooFar
	}
	u.Rebase.Epochs = s.Epochs[:sort.Search(len(s.Epochs), func(i int) bool { return s.Epochs[i].Offset > u.End })]
	return u, records, nil
}

// commonEnd returns the offset up to which two logs agree. Within an epoch both
// copied one leader, so they agree to the shorter's end of the last epoch that both have.
func commonEnd(a []EpochStart, aEnd int64, b []EpochStart, bEnd int64) int64 {
	for i, e := range slices.Backward(a) {
		if j := slices.Index(b, e); j >= 0 {
			if j+1 < len(b) {
				bEnd = b[j+1].Offset
			}
			return min(aEnd, bEnd)
		}
		aEnd = a[i].Offset
	}
	return 0
}

// gather collects the batches from an offset up to u.End, or, if they are above
// maxBytes, fewer, and lowers u.End to fit.
func (l *Log) gather(u *Update, offset, maxBytes int64) (all []Records, whole bool, err error) {
	offset = max(offset, min(l.visible.Start, u.End))
	first := sort.Search(len(l.segments), func(i int) bool { return l.segments[i].Next > offset })
	for _, seg := range l.segments[first:] {
		if seg.Base >= u.End || offset >= u.End {
			break
		}
		var r Records
		err := l.explain(seg, l.readSegment(seg, Query{Offset: offset, MaxBytes: maxBytes - u.Size, AtLeast1: u.Size == 0}, u.End, &r))
		all, u.Size = append(all, r), u.Size+r.Size()
		if err == nil && r.partial {
			u.End, err = seg.offsetAt(max(r.span.to, r.from), offset)
			err = l.explain(seg, errors.Join(err, seg.soundAround(max(r.span.to, r.from)))) // damage must not pass for distance
		}
		if err != nil {
			ReleaseAll(all)
			return nil, false, err
		}
		if r.partial {
			u.Start = min(u.Start, u.End)
			return all, false, nil
		}
		offset = seg.Next
	}
	return all, true, nil
}

// ReleaseAll releases each.
func ReleaseAll(all []Records) {
	for i := range all {
		all[i].Release()
	}
}
