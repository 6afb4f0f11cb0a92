package mirror

import (
	"context"
	"encoding/json"
	"fmt"
	"slices"

	"lifeboat/connectors"
	"lifeboat/internal/batch"
	"lifeboat/internal/produce"
	"lifeboat/mirror/state"
)

// maxGaps is how many of a partition's gaps stay on show.
const maxGaps = 8

// An unfitError means that a chunk could not be made ready for the target.
type unfitError struct {
	source connectors.Partition
	err    error
}

func (e *unfitError) Error() string { return fmt.Sprintf("copying %s: %v", e.source, e.err) }
func (e *unfitError) Unwrap() error { return e.err }

// A copying is one chunk on its way into a partition.
type copying struct {
	*partition
	chunk *connectors.Chunk
	lane  *produce.Lane
	// progress is the partition's once the chunk is in.
	progress state.Progress
	shift    int64
	compact  bool
}

// find returns the partition that a chunk is for.
func (s *session) find(source connectors.Partition) (*partition, error) {
	s.mu.RLock()
	t := s.topics[source.Topic]
	s.mu.RUnlock()
	if t != nil {
		t.mu.Lock()
		defer t.mu.Unlock()
		if int(source.Index) < len(t.partitions) {
			return t.partitions[source.Index], nil
		}
	}
	return nil, fmt.Errorf("the source sent records of %s, which it had not announced", source)
}

// write sends a chunk to its partition, unless that is not being written.
func (s *session) write(ctx context.Context, p *partition, chunk *connectors.Chunk) error {
	c := copying{partition: p, chunk: chunk}
	p.topic.mu.Lock()
	c.shift, c.compact = p.topic.record.FloorOf(p.index), p.topic.source.Compacted()
	p.topic.mu.Unlock()
	p.mu.Lock()
	c.lane, c.progress = p.lane, p.saved.Progress
	skip, stopped := p.skip, p.saved.Stopped != ""
	p.mu.Unlock()
	if c.lane == nil || stopped {
		chunk.Release()
		return nil
	}
	out, err := s.shape(ctx, &c, skip)
	if !out.borrows {
		chunk.Release()
	}
	if err != nil {
		return &unfitError{chunk.Partition, err}
	}
	parcel := &produce.Parcel{Batches: out.batches, Release: func() {
		out.release()
		chunk.Release()
	}}
	if !c.record(&out, parcel, s.original()) {
		parcel.Release()
		return nil
	}
	return c.lane.Write(ctx, parcel)
}

// shape makes the chunk fit the target, or where that cannot be, the target fit the chunk.
func (s *session) shape(ctx context.Context, c *copying, skip int64) (shaped, error) {
	data := c.chunk.Data
	if err := c.tally(data); err != nil {
		return shaped{}, err
	}
	if c.compact {
		nullKeys, err := countNullKeys(data)
		if c.progress.NullKeys += nullKeys; err == nil && nullKeys > 0 && !s.original() {
			err = s.holdCleaner(ctx, c.topic)
		}
		if err != nil {
			return shaped{}, err
		}
	}
	if s.original() {
		return forStandby(data, s.env.Memory, s.compress, c.shift, c.progress.End)
	}
	limit := int(c.topic.limit.Load())
	out, err := forKafka(data, s.env.Memory, shape{
		limit: limit, waitPerBatch: c.lane.WaitPerBatch(), compress: s.compress, skip: skip,
		checkSkipped: func(r batch.Raw) error { return s.checkLast(ctx, c.partition, r) },
	})
	if err == nil && out.largest > limit {
		if err = s.makeRoom(ctx, c.topic, out.largest); err != nil {
			out.release()
			return shaped{}, err
		}
	}
	return out, err
}

// tally notes what the chunk's headers tell.
func (c *copying) tally(data []byte) error {
	p := &c.progress
	if from := p.Position; from.Started && len(data) > 0 && batch.Batch(data).LastOffset() < from.Offset {
		return fmt.Errorf("the source went back to offset %d after %d", batch.Batch(data).BaseOffset(), from.Offset)
	}
	for b := range batch.All(data) {
		if latest := b.MaxTimestamp(); latest >= 0 {
			if latest = max(latest, 1); p.Oldest == 0 || latest < p.Oldest { // 0 stands for none
				p.Oldest = latest
			}
			p.Newest = max(p.Newest, latest)
		}
	}
	if gap := c.chunk.Break; gap != nil && gap.Kind == connectors.Gap {
		p.Gaps = append(slices.Clone(p.Gaps[max(len(p.Gaps)-maxGaps+1, 0):]), *gap)
	}
	p.Bytes += int64(len(data))
	return nil
}

// record enters the chunk in the partition's next checkpoint, and reports whether there is anything to send.
func (c *copying) record(out *shaped, parcel *produce.Parcel, original bool) bool {
	p := c.partition
	p.mu.Lock()
	defer p.mu.Unlock()
	from, next := p.saved.Position, c.chunk.Next
	moved := len(out.offsets)+len(out.batches) > 0 || !from.Started || from.Offset != next.Offset
	c.progress.Position, p.written = next, p.written || len(out.batches) > 0
	p.saved.Progress, p.dirty = c.progress, p.dirty || moved
	if !original {
		for _, e := range out.offsets {
			p.sent = produce.Extend(p.sent, e.Start, e.Length)
		}
		p.skip, p.skipped = p.skip-out.skipped, p.skipped+out.skipped
		return len(out.batches) > 0
	}
	if n := len(out.batches); n > 0 {
		p.saved.End, p.saved.Tail = out.batches[n-1].LastOffset()+1, 0
	}
	p.reach(next.Offset+c.shift, c.shift, parcel)
	return moved
}

// reach completes an append to the bundled broker that takes the partition to
// at least the target offset end. The caller holds p.mu.
func (p *partition) reach(end, shift int64, parcel *produce.Parcel) {
	if end > p.saved.End {
		p.saved.End, p.saved.Tail = end, p.saved.Tail+end-p.saved.End
	}
	p.appliedStart = min(p.start, p.saved.End-shift)
	parcel.NewEnd, parcel.LogStart = p.saved.End, p.appliedStart+shift
	parcel.Checkpoint, _ = json.Marshal(p.saved.Progress) // it holds nothing that could fail
}

// advance moves a partition of the bundled broker to the source's log start and
// at least to the source offset end, where no record has done so.
func (p *partition) advance(ctx context.Context, end int64) error {
	shift := p.topic.record.FloorOf(p.index)
	p.mu.Lock()
	if p.lane == nil || p.saved.End >= end+shift && p.appliedStart >= min(p.start, p.saved.End-shift) {
		p.mu.Unlock()
		return nil
	}
	lane, parcel := p.lane, new(produce.Parcel)
	p.dirty = p.dirty || p.saved.End < end+shift
	p.reach(end+shift, shift, parcel)
	p.mu.Unlock()
	return lane.Write(ctx, parcel)
}
