package backup

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"sync"

	"golang.org/x/sync/errgroup"

	"lifeboat/backup/object"
)

// Check makes sure, without reading any records, that the view's objects are
// there at their sizes and that the key opens them. It returns the damaged ones.
func (v *View) Check(ctx context.Context) (damaged []error, err error) {
	needed := map[string][]object.Ref{} // by the folder of their topic
	for _, s := range v.slices {
		for _, e := range s.extents() {
			topic, _, _ := strings.Cut(strings.TrimPrefix(e.Key, dataFolder), "/")
			needed[dataFolder+topic+"/"] = append(needed[dataFolder+topic+"/"], e.Ref)
		}
	}
	var mu sync.Mutex
	var sample object.Ref
	g, listCtx := errgroup.WithContext(ctx)
	g.SetLimit(16)
	for folder, refs := range needed {
		g.Go(func() error {
			sizes, err := v.repo.sizes(listCtx, folder)
			mu.Lock()
			defer mu.Unlock()
			for _, ref := range refs {
				if damage := checkSize(ref, sizes); damage != nil {
					damaged = append(damaged, damage)
				} else {
					sample = ref
				}
			}
			return err
		})
	}
	if err := g.Wait(); err != nil {
		return nil, err
	}
	if _, encrypted, _ := object.FormatOf(sample.Key); encrypted {
		if _, err := v.open(ctx, sample); object.IsDamage(err) {
			damaged = append(damaged, err)
		} else if err != nil {
			return nil, err
		}
	}
	slices.SortFunc(damaged, func(a, b error) int { return strings.Compare(a.Error(), b.Error()) })
	return damaged, nil
}

// sizes lists a folder.
func (r *Repository) sizes(ctx context.Context, folder string) (map[string]int64, error) {
	listed, err := r.store.List(ctx, folder, 0)
	sizes := make(map[string]int64, len(listed))
	for _, e := range listed {
		sizes[e.Key] = e.Size
	}
	return sizes, err
}

func checkSize(ref object.Ref, sizes map[string]int64) error {
	switch size, there := sizes[ref.Key]; {
	case !there:
		return &object.DamageError{Key: ref.Key, Err: object.ErrMissing}
	case size != ref.Size:
		return &object.DamageError{Key: ref.Key, Err: fmt.Errorf("it has %d bytes, not %d", size, ref.Size)}
	}
	return nil
}
