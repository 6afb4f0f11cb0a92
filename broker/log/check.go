package log

import (
	"slices"

	"lifeboat/internal/batch"
)

// soundUntil checks the blocks that overlap [from, to) and returns how far from
// there the batches are intact. It fails if the very first is not.
func (g *segment) soundUntil(from, to int64) (int64, error) {
	x := &g.index
	var buf []byte
	for i := x.at(from); from < to && i < len(x.blocks) && x.blocks[i].pos < to; i++ {
		if x.blocks[i].sound {
			continue
		}
		end, _ := x.end(i)
		size := int(end - x.blocks[i].pos)
		buf = slices.Grow(buf[:0], size)[:size]
		if flaw, err := g.checkBlock(i, from, buf); err != nil {
			if flaw <= from {
				return from, err
			}
			return min(flaw, to), nil
		}
	}
	return to, nil
}

// soundAround checks the batch at a position, if there is one. A damaged offset
// there must not pass for a gap in the log.
func (g *segment) soundAround(pos int64) error {
	_, err := g.soundUntil(pos, min(pos+1, g.index.size))
	return err
}

// soundGap makes sure that the batch before pos, which a search for an offset
// passed over, does not just seem to end early.
func (g *segment) soundGap(pos, offset int64) error {
	if pos == 0 || g.index.blocks[g.index.at(pos-1)].sound {
		return nil
	}
	holdsOffset := false
	if err := g.headers(pos, g.index.size, func(_ int64, b batch.Batch) (bool, error) {
		holdsOffset = b.BaseOffset() <= offset
		return false, nil
	}); err != nil || holdsOffset {
		return err
	}
	start := g.index.blocks[g.index.at(pos-1)].pos
	end, err := g.soundUntil(start, pos)
	if err == nil && end < pos {
		return g.soundAround(end)
	}
	return err
}

// checkBlock returns the position of the first damaged batch at or after from.
// The CRC leaves out a batch's offset and length; if one of those is wrong, no
// batch of the block can be trusted.
func (g *segment) checkBlock(i int, from int64, data []byte) (flaw int64, err error) {
	blk := &g.index.blocks[i]
	if err := g.readAt(data, blk.pos); err != nil {
		return blk.pos, err
	}
	pos, next, sound := blk.pos, blk.offset, true
	for len(data) > 0 {
		b, rest, framing := batch.Next(data)
		if framing != nil || b.BaseOffset() < next {
			return blk.pos, damaged(g.name, "the batches around byte %d are out of place", pos)
		}
		if bad := b.Verify(); bad != nil {
			if sound = false; err == nil && pos >= from {
				flaw, err = pos, damaged(g.name, "the batch at byte %d, offset %d: %v", pos, b.BaseOffset(), bad)
			}
		}
		data, pos, next = rest, pos+int64(len(b)), b.LastOffset()+1
	}
	if _, want := g.index.end(i); next != want {
		return blk.pos, damaged(g.name, "the batches before byte %d end at offset %d, not %d", pos, next, want)
	}
	blk.sound = sound
	return flaw, err
}
