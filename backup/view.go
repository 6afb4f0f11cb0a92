package backup

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sort"
	"sync"

	"lifeboat/backup/catalog"
	"lifeboat/backup/object"
	"lifeboat/connectors"
	"lifeboat/internal/batch"
)

// A View reads a selection from a snapshot in place. Making one reads only the
// catalog. It is safe for concurrent use until its repository is closed.
type View struct {
	// Inventory holds the topics, their offsets and settings, and the groups, clamped to those offsets.
	Inventory *connectors.Inventory
	// Pipeline is the one that made the snapshot.
	Pipeline string
	// Findings name what the selection leaves out or asks for in vain.
	Findings []connectors.Finding

	repo   *Repository
	slices map[connectors.Partition]*slice

	mu      sync.Mutex
	readers map[string]*object.Reader
	opened  []string // the keys of readers, oldest first
}

// View works out a selection.
func (r *Repository) View(ctx context.Context, sel Selection) (*View, error) {
	if err := sel.Validate(); err != nil {
		return nil, err
	}
	log, err := r.loadHistory(ctx)
	if err != nil {
		return nil, err
	}
	p, err := makePlan(&log.History, &sel)
	if errors.Is(err, catalog.ErrCorrupt) {
		return nil, r.advise(err)
	} else if err != nil {
		return nil, fmt.Errorf("%s: %w", r.name, err)
	}
	v := &View{ // which keeps nothing of the history but its own chains
		Inventory: new(p.inventory), Pipeline: p.snapshot.Pipeline, Findings: p.report.Findings(),
		repo: r, slices: p.slices, readers: map[string]*object.Reader{},
	}
	v.Inventory.View = v
	return v, nil
}

// open returns a reader for an object, remembering the latest ones' indexes.
func (v *View) open(ctx context.Context, ref object.Ref) (*object.Reader, error) {
	const remembered = 256
	v.mu.Lock()
	r := v.readers[ref.Key]
	v.mu.Unlock()
	if r != nil {
		return r, nil
	}
	r, err := v.repo.objects.Open(ctx, ref)
	if err != nil {
		return nil, err
	}
	v.mu.Lock()
	defer v.mu.Unlock()
	if v.readers[ref.Key], v.opened = r, append(v.opened, ref.Key); len(v.opened) > remembered {
		delete(v.readers, v.opened[0])
		v.opened = v.opened[1:]
	}
	return r, nil
}

// extents returns the objects that may hold records of the slice.
func (s *slice) extents() []catalog.Extent {
	return slices.DeleteFunc(slices.Clone(s.chain.Within(s.offsets)), func(e catalog.Extent) bool { return !s.window.touches(e.MinTime, e.MaxTime) })
}

// Locate returns the first block that may hold records at or after an offset,
// or nil if there is none. The block inflates to at most size bytes, unless it
// is a single member. Locate reads nothing but indexes.
func (v *View) Locate(ctx context.Context, p connectors.Partition, offset int64, size int) (*Block, error) {
	if v.slices[p] == nil {
		return nil, nil
	}
	return v.locate(ctx, v.slices[p], offset, size)
}

// locate is Locate, except that with an error it returns the block that it could not look into.
func (v *View) locate(ctx context.Context, s *slice, offset int64, size int) (*Block, error) {
	offset = max(offset, s.offsets.From)
	extents := s.chain.Within(catalog.Range{From: offset, To: s.offsets.To})
	for i := range extents {
		e := &extents[i]
		if !s.window.touches(e.MinTime, e.MaxTime) {
			continue
		}
		b := v.newBlock(s, e, e.Stats)
		if e.Bytes <= int64(size) && offset <= b.From {
			return b, nil
		}
		var err error
		if b.reader, err = v.open(ctx, e.Ref); err != nil {
			return b, err
		}
		if members := s.pick(b.reader.Members, max(offset, b.From), size); len(members) > 0 {
			narrow := v.newBlock(s, e, (&object.Index{Members: members}).Stats())
			narrow.reader, narrow.members = b.reader, members
			return narrow, nil
		}
	}
	return nil, nil
}

// pick returns the first run of members from offset on that the slice needs.
func (s *slice) pick(members []object.Member, offset int64, size int) []object.Member {
	first := sort.Search(len(members), func(i int) bool { return members[i].Last >= offset })
	needed := func(i int) bool {
		return s.window.touches(members[i].MinTime, members[i].MaxTime) && members[i].First < s.offsets.To
	}
	for first < len(members) && !needed(first) {
		first++
	}
	end, bytes := first, int64(0)
	for end < len(members) && needed(end) && (end == first || bytes+members[end].Bytes <= int64(size)) {
		bytes += members[end].Bytes
		end++
	}
	return members[first:end]
}

// OffsetAt returns the offset and timestamp of the partition's first record
// whose timestamp is at or after the given one, or -1 and -1.
func (v *View) OffsetAt(ctx context.Context, p connectors.Partition, timestamp int64) (offset, found int64, err error) {
	if v.slices[p] == nil {
		return -1, -1, nil
	}
	s := *v.slices[p]
	s.window.since = max(s.window.since, timestamp)
	offset, found = -1, -1
	err = v.each(ctx, &s, func(r batch.Raw) error {
		offset, found = r.Offset, r.Timestamp
		return errStop
	})
	if errors.Is(err, errStop) {
		err = nil
	}
	return offset, found, err
}

var errStop = errors.New("stop")

// each calls visit with the slice's records in turn.
func (v *View) each(ctx context.Context, s *slice, visit func(batch.Raw) error) error {
	var decoder batch.Decoder
	for offset := s.offsets.From; ; {
		b, err := v.locate(ctx, s, offset, 0)
		if b == nil || err != nil {
			return err
		}
		c, err := b.read(ctx, v.repo.objects.Memory.Take(b.Bytes), asStored)
		if err != nil {
			return err
		}
		for one := range batch.All(c.Data) {
			if err = decoder.Each(one, visit); err != nil {
				break
			}
		}
		if c.Release(); err != nil {
			return err
		}
		offset = b.Next
	}
}

// MaxTimestamp returns an upper bound of the partition's timestamps, or -1 if it has no records.
func (v *View) MaxTimestamp(p connectors.Partition) int64 {
	latest := int64(-1)
	if s := v.slices[p]; s != nil {
		for _, e := range s.extents() {
			latest = max(latest, min(e.MaxTime, s.window.until))
		}
	}
	return latest
}
