package log

import (
	"errors"
	"io"
	"slices"
	"sort"

	"github.com/twmb/franz-go/pkg/kerr"

	"lifeboat/broker/disk"
	"lifeboat/broker/refusal"
	"lifeboat/internal/batch"
)

// Query asks for the batches from an offset on.
type Query struct {
	Offset    int64
	MaxBytes  int64
	AtLeast1  bool // return the first batch even if it is above MaxBytes
	Committed bool // stop at the last stable offset, and list aborted transactions

	anyReplica bool
}

// Records is whole batches, either in memory or in a file that stays open
// until Release.
type Records struct {
	Watermarks
	Aborted []Aborted
	Bytes   []byte
	// More says that further batches were ready but are not included.
	More bool

	span    span
	file    disk.File
	from    int64 // where in the segment the read began
	partial bool  // the segment had more that was ready
}

// Size returns the batches' length.
func (r *Records) Size() int64 { return int64(len(r.Bytes)) + r.span.to - r.span.from }

// AppendTo copies the batches to dst.
func (r *Records) AppendTo(dst []byte) ([]byte, error) {
	if r.file == nil {
		return append(dst, r.Bytes...), nil
	}
	n := len(dst)
	dst = slices.Grow(dst, int(r.Size()))[:n+int(r.Size())]
	_, err := r.file.ReadAt(dst[n:], r.span.from)
	return dst, err
}

// Send writes the batches to w, if it can without copying them.
func (r *Records) Send(w io.Writer) error {
	if r.file == nil {
		_, err := w.Write(r.Bytes)
		return err
	}
	return disk.Send(w, r.file, r.span.from, r.Size())
}

// Release lets go of the file. It may be repeated.
func (r *Records) Release() {
	if r.file != nil {
		r.span.segment.release()
		r.file, r.span = nil, span{}
	}
}

// Filler returns an empty batch that carries a consumer over a gap at the end
// of a log. Without it the consumer would wait for ever, just short of the end.
func Filler(end int64, leaderEpoch int32) []byte {
	b := batch.NewMarker(-1, -1, false, 0, -1)[:batch.HeaderSize]
	clear(b[batch.HeaderSize-4:]) // the record count
	b.SetAttributes(0)
	b.SetBaseOffset(end - 1)
	b.SetLeaderEpoch(leaderEpoch)
	b.Seal()
	return b
}

// Read returns a leader's batches from one segment, the first being the one
// that holds the offset or follows it. The watermarks are set even with an error.
func (l *Log) Read(q Query) (Records, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	r := Records{Watermarks: l.visible}
	limit := r.End
	if q.Committed {
		limit = r.Stable
	}
	switch {
	case l.dropped:
		return r, kerr.UnknownTopicOrPartition
	case !l.leading && !q.anyReplica:
		return r, kerr.NotLeaderForPartition
	case q.Offset < r.Start || q.Offset > l.state.End:
		return r, kerr.OffsetOutOfRange
	case q.Offset >= limit:
		return r, nil
	}
	i := sort.Search(len(l.segments), func(i int) bool { return l.segments[i].Next > q.Offset })
	if i < len(l.segments) {
		if err := l.readSegment(l.segments[i], q, limit, &r); err != nil || r.Size() > 0 || r.More {
			return r, l.explain(l.segments[i], err)
		}
	}
	r.Bytes = Filler(limit, l.epoch)
	return r, nil
}

// explain logs damage, once for each segment, and gives it its error code.
func (l *Log) explain(seg *segment, err error) error {
	if !errors.Is(err, ErrDamaged) {
		return err
	}
	if l.damaged = true; !seg.reported {
		seg.reported = true
		l.store.options.Logger.Error("a segment cannot be read; it is left as it is", "error", err)
	}
	return errors.Join(refusal.New(kerr.CorruptMessage, "stored records are damaged"), err)
}

func (l *Log) readSegment(seg *segment, q Query, limit int64, r *Records) error {
	if err := seg.completeIndex(); err != nil {
		return err
	}
	from, err := seg.locate(q.Offset)
	if err != nil {
		return err
	}
	if from == seg.index.size && seg.index.broken != nil {
		return seg.index.broken
	}
	if err := seg.soundGap(from, q.Offset); err != nil {
		return err
	}
	ready, err := seg.locate(limit)
	if err != nil || ready <= from {
		return errors.Join(err, seg.soundAround(from))
	}
	to, err := seg.fit(from, ready, q)
	if err == nil {
		to, err = seg.soundUntil(from, to)
	}
	r.from, r.partial = from, to < ready || seg.index.broken != nil && ready == seg.index.size
	if r.More = r.partial || seg.Next < limit; err != nil || to == from {
		return err
	}
	if r.file, err = seg.acquire(false); err != nil {
		return err
	}
	r.span = span{seg, from, to}
	if q.Committed {
		_, bound := seg.index.end(seg.index.at(to - 1))
		r.Aborted = l.state.abortedWithin(q.Offset, min(bound, limit))
	}
	return nil
}

// fit returns where the batches from a position on must end to respect the query's size.
func (g *segment) fit(from, ready int64, q Query) (int64, error) {
	if ready-from <= q.MaxBytes {
		return ready, nil
	}
	most := from + max(q.MaxBytes, 0)
	i := g.index.at(most)
	to := max(g.index.blocks[i].pos, from)
	if to-from >= 8*blockBytes {
		return to, nil // close enough, and the next fetch starts on a block without a search
	}
	end, _ := g.index.end(i)
	err := g.headers(to, min(end, ready), func(pos int64, b batch.Batch) (bool, error) {
		next := pos + int64(b.Size())
		if next <= most || pos == from && q.AtLeast1 {
			to = next
		}
		return next < most, nil
	})
	if err != nil && to > from {
		return to, nil // the next fetch meets the damage
	}
	return to, err
}

// errStop ends a scan early.
var errStop = errors.New("stop")

// Scan visits the committed batches that overlap [from, to). A batch is valid
// only during its visit.
func (l *Log) Scan(from, to int64, visit func(batch.Batch) error) error {
	const chunk = 256 << 10
	var buf []byte
	for from < to {
		r, err := l.Read(Query{Offset: from, MaxBytes: chunk, AtLeast1: true, anyReplica: true})
		if errors.Is(err, kerr.OffsetOutOfRange) && from < r.Start {
			from = r.Start
			continue
		}
		if err != nil || r.Size() == 0 {
			return err
		}
		buf, err = r.AppendTo(buf[:0])
		r.Release()
		if err != nil {
			return err
		}
		if _, err := verifyRun(buf, 0); err != nil {
			return damaged(logsDir+"/"+l.state.Name.Folder, "partition %d after offset %d: %v", l.state.Name.Partition, from, err)
		}
		for b := range batch.All(buf) {
			if b.BaseOffset() >= to {
				return nil
			}
			if err := visit(b); err != nil {
				return err
			}
			from = b.LastOffset() + 1
		}
	}
	return nil
}
