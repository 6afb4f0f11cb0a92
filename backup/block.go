package backup

import (
	"context"
	"fmt"
	"slices"
	"sync"

	"lifeboat/backup/catalog"
	"lifeboat/backup/object"
	"lifeboat/connectors"
	"lifeboat/internal/batch"
)

// A Block is neighbouring members of one object, which one request fetches.
type Block struct {
	// From and Next bound the offsets of the block's records. The block after it is located at Next.
	From, Next int64
	// Bytes is about how much memory the block takes once it is read.
	Bytes int

	view    *View
	slice   *slice
	extent  *catalog.Extent
	stored  int64
	reader  *object.Reader  // nil until the index has been read
	members []object.Member // nil for all of the object's
}

func (v *View) newBlock(s *slice, e *catalog.Extent, stats object.Stats) *Block {
	return &Block{
		From: max(stats.First, e.Skip, s.offsets.From), Next: min(stats.Last+1, s.offsets.To), Bytes: int(stats.Bytes),
		view: v, slice: s, extent: e, stored: int64(float64(e.Size) * float64(stats.Bytes) / float64(e.Bytes)),
	}
}

// Read fetches, checks and inflates the block, once the repository's memory has
// room for it. The caller releases the chunk. Damage is an [object.DamageError].
func (b *Block) Read(ctx context.Context) (*connectors.Chunk, error) {
	buffer, err := b.view.repo.objects.Memory.Acquire(ctx, b.Bytes)
	if err != nil {
		return nil, err
	}
	return b.read(ctx, buffer, asProduced)
}

// A form says whether batches that were stored opened get their codec back.
type form bool

const (
	asProduced form = true
	asStored   form = false
)

// read fills buffer, which is b.Bytes long, and takes over its reference.
func (b *Block) read(ctx context.Context, buffer *connectors.Buffer, f form) (*connectors.Chunk, error) {
	next := connectors.Position{Started: true, Offset: b.Next, TopicID: b.slice.topic, LeaderEpoch: -1}
	c := &connectors.Chunk{Partition: b.slice.id, Data: buffer.Bytes, Buffer: buffer, Next: next}
	if err := b.fill(ctx, c, f); err != nil {
		c.Release()
		return nil, fmt.Errorf("read %s: %w", b.slice.id, err)
	}
	return c, nil
}

func (b *Block) fill(ctx context.Context, c *connectors.Chunk, f form) (err error) {
	reader, members := b.reader, b.members
	if reader == nil {
		if reader, err = b.view.repo.objects.Open(ctx, b.extent.Ref); err != nil {
			return err
		}
	}
	if members == nil {
		members = reader.Members
	}
	if err := reader.Read(ctx, c.Data, members); err != nil {
		return err
	}
	if !slices.ContainsFunc(members, func(m object.Member) bool { return !b.holdsAll(&m) || m.Codec != batch.None && f == asProduced }) {
		return nil
	}
	return b.rewrite(c, members, f)
}

func (b *Block) holdsAll(m *object.Member) bool {
	return m.First >= b.From && m.Last < b.Next && b.slice.window.covers(m.MinTime, m.MaxTime)
}

var decoders = sync.Pool{New: func() any { return new(batch.Decoder) }}

// rewrite leaves in the chunk only the selected records, in the form wanted.
func (b *Block) rewrite(c *connectors.Chunk, members []object.Member, f form) (err error) {
	decoder := decoders.Get().(*batch.Decoder)
	defer decoders.Put(decoder)
	in, log := c.Buffer, c.Data
	defer in.Release()
	c.Buffer = b.view.repo.objects.Memory.Take(len(log))
	c.Data = c.Buffer.Bytes[:0]

	w := b.slice.window
	keep := func(r batch.Raw) bool {
		return r.Offset >= b.From && r.Offset < b.Next && w.covers(r.Timestamp, r.Timestamp)
	}
	var kept []byte
	for i := range members {
		m := &members[i]
		for one := range batch.All(log[:m.Bytes]) {
			if one.LastOffset() < b.From || one.BaseOffset() >= b.Next {
				continue
			}
			if one.BaseOffset() < b.From || one.LastOffset() >= b.Next || !w.covers(m.MinTime, m.MaxTime) {
				if kept, err = decoder.Filter(kept[:0], one, keep); err != nil {
					return err
				}
				one = kept
			}
			if len(one) == 0 || m.Codec == batch.None || f == asStored {
				c.Data = append(c.Data, one...)
			} else if c.Data, err = decoder.Recode(c.Data, one, m.Codec); err != nil {
				return err
			}
		}
		log = log[m.Bytes:]
	}
	return nil
}
