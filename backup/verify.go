package backup

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"runtime"
	"slices"
	"sync"
	"sync/atomic"

	"golang.org/x/sync/errgroup"

	"lifeboat/backup/catalog"
	"lifeboat/backup/object"
)

// VerifyOptions say how closely a repository is checked.
type VerifyOptions struct {
	// Deep reads every byte of the catalog and the data.
	Deep bool
	// Done and Total, if set, follow the bytes of data read.
	Done, Total *atomic.Int64
}

// A Verdict is what a check of a repository found.
type Verdict struct {
	Snapshots int   `json:"snapshots"`
	Objects   int   `json:"objects"`
	Bytes     int64 `json:"bytes"`
	// Faults name each piece of damage. The repository is sound if there are none.
	Faults []string `json:"faults"`
	// Affected are the snapshots that cannot be restored in full.
	Affected []string `json:"affected_snapshots"`
	Notes    []string `json:"notes"`
}

// Verify checks that the catalog is whole and that every object it names is
// there. It records damage in the catalog, if it may, so that the next backup
// takes again what the source still has.
func (r *Repository) Verify(ctx context.Context, o VerifyOptions) (*Verdict, error) {
	v := &Verdict{Faults: []string{}, Affected: []string{}, Notes: []string{}}
	log, err := r.loadHistory(ctx)
	if errors.Is(err, catalog.ErrCorrupt) {
		v.Faults = append(v.Faults, err.Error())
		return v, nil
	} else if err != nil {
		return nil, err
	}
	sizes, err := r.sizes(ctx, dataFolder)
	if err != nil {
		return nil, err
	}
	faults, err := r.catalogFaults(ctx, log.Base, sizes, o.Deep)
	if err != nil {
		return nil, err
	}
	for _, fault := range faults {
		v.Faults = append(v.Faults, r.advise(fault).Error())
	}
	damaged, err := r.checkObjects(ctx, &log.History, sizes, o, v)
	if err != nil {
		return nil, err
	}
	v.Snapshots, v.Affected = len(log.Snapshots), affected(&log.History, damaged, v)
	r.recordDamage(ctx, log, damaged, v)
	return v, nil
}

// catalogFaults also finds the loss of the newest entries, which leaves no hole but objects from runs that never began.
func (r *Repository) catalogFaults(ctx context.Context, base int64, sizes map[string]int64, deep bool) ([]error, error) {
	faults, newest, err := catalog.Check(ctx, r.store, base, deep)
	if epoch := lastEpoch(sizes); err == nil && epoch > newest {
		faults = append(faults, fmt.Errorf("%w: it ends at entry %d, but objects come from a run that began at %d", catalog.ErrCorrupt, newest, epoch))
	}
	return faults, err
}

func lastEpoch(sizes map[string]int64) (last int64) {
	for key := range sizes {
		if epoch, ok := epochOf(key); ok {
			last = max(last, epoch)
		}
	}
	return last
}

// checkObjects returns each chain's damaged offsets.
func (r *Repository) checkObjects(ctx context.Context, h *catalog.History, sizes map[string]int64, o VerifyOptions, v *Verdict) (map[string][]catalog.Range, error) {
	for _, chain := range h.Chains {
		for i := range chain.Extents {
			v.Objects, v.Bytes = v.Objects+1, v.Bytes+chain.Extents[i].Size
		}
	}
	if o.Total != nil {
		o.Total.Store(v.Bytes)
	}
	if o.Deep && len(r.manifest.Recipients) > 0 && len(r.objects.Identities) == 0 {
		v.Notes = append(v.Notes, "every byte was checked as stored; with --identity the objects are decrypted and inflated too")
	}
	var mu sync.Mutex
	var faults []string
	damaged := map[string][]catalog.Range{}
	g, ctx := errgroup.WithContext(ctx)
	g.SetLimit(max(12, runtime.GOMAXPROCS(0)))
	for _, chain := range h.Chains {
		for _, e := range chain.Extents {
			g.Go(func() error {
				err := checkSize(e.Ref, sizes)
				if err == nil && o.Deep {
					err = r.readWhole(ctx, e.Ref)
				}
				if o.Done != nil {
					o.Done.Add(e.Size)
				}
				if !object.IsDamage(err) {
					return err
				}
				mu.Lock()
				defer mu.Unlock()
				faults = append(faults, fmt.Sprintf("%s offsets %d to %d: %v", chain.Partition, e.From(), e.Last, err))
				damaged[chain.ID] = append(damaged[chain.ID], catalog.Range{From: e.From(), To: e.Last + 1})
				return nil
			})
		}
	}
	err := g.Wait()
	slices.Sort(faults)
	v.Faults = append(v.Faults, faults...)
	return damaged, err
}

// readWhole checks every byte of an object.
func (r *Repository) readWhole(ctx context.Context, ref object.Ref) error {
	if _, encrypted, _ := object.FormatOf(ref.Key); encrypted && len(r.objects.Identities) == 0 {
		return r.objects.CheckCiphertext(ctx, ref)
	}
	reader, err := r.objects.Open(ctx, ref)
	if err != nil {
		return err
	}
	size, all := 0, slice{offsets: catalog.Range{To: ref.Last + 1}, window: always}
	if r.remote() {
		size = remoteBlockSize
	}
	for offset := ref.First; offset <= ref.Last; {
		members := all.pick(reader.Members, offset, size)
		stats := (&object.Index{Members: members}).Stats()
		log, err := r.objects.Memory.Acquire(ctx, int(stats.Bytes))
		if err != nil {
			return err
		}
		err = reader.Read(ctx, log.Bytes, members)
		if log.Release(); err != nil {
			return err
		}
		offset = stats.Last + 1
	}
	return nil
}

// affected returns the snapshots that need damaged objects, or ones that the catalog no longer has.
func affected(h *catalog.History, damaged map[string][]catalog.Range, v *Verdict) []string {
	ids, lost := []string{}, map[string]bool{}
	broken := map[string]map[string]bool{} // each pipeline's parts
	for _, s := range h.Snapshots {
		if broken[s.Pipeline] == nil {
			broken[s.Pipeline] = map[string]bool{}
		}
		for key, part := range s.Parts {
			delete(broken[s.Pipeline], key)
			if part == nil || part.Chain == "" {
				continue
			}
			holes := []catalog.Hole{{Range: part.Range()}}
			if chain := h.Chains[part.Chain]; chain != nil {
				holes = chain.Holes
			}
			for _, hole := range holes {
				if hole.Overlaps(part.Range()) {
					broken[s.Pipeline][key] = true
					lost[fmt.Sprintf("%s offsets %d to %d: the objects that held them are lost", key, hole.From, hole.To-1)] = true
				}
			}
			if slices.ContainsFunc(damaged[part.Chain], part.Range().Overlaps) {
				broken[s.Pipeline][key] = true
			}
		}
		if len(broken[s.Pipeline]) > 0 {
			ids = append(ids, s.ID)
		}
	}
	v.Faults = append(v.Faults, slices.Sorted(maps.Keys(lost))...)
	return ids
}

func (r *Repository) recordDamage(ctx context.Context, log *catalog.Log, damaged map[string][]catalog.Range, v *Verdict) {
	growing := false
	err := log.Commit(ctx, func() (*catalog.Entry, error) {
		e := new(catalog.Entry)
		for stream, tip := range log.Tips {
			below := tip.DamagedBelow
			for _, offsets := range damaged[tip.ID] {
				growing, below = true, max(below, offsets.To)
			}
			if below > tip.DamagedBelow {
				e.Damage = append(e.Damage, catalog.Damage{Stream: stream, Chain: tip.ID, Below: below})
			}
		}
		if len(e.Damage) == 0 {
			return nil, nil
		}
		return e, nil
	})
	switch {
	case err != nil:
		v.Notes = append(v.Notes, fmt.Sprintf("the damage could not be recorded, so the next backup will not mend it; verify again with write access: %v", err))
	case growing:
		v.Notes = append(v.Notes, "the next backup takes again what the source still has of the damaged partitions")
	}
}
