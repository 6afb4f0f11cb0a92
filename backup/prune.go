package backup

import (
	"context"
	"fmt"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"

	"lifeboat/backup/catalog"
	"lifeboat/internal/store"
)

// PruneOptions say what a prune drops. With neither Keep nor All it drops no
// snapshot, and only clears what dead runs and earlier prunes left.
type PruneOptions struct {
	// Pipeline is whose snapshots are dropped. It may be empty if there is only one.
	Pipeline string
	Keep     Keep
	// All drops every snapshot of the pipeline.
	All bool
	// Grace is how long after leaving the catalog an object is deleted.
	Grace  time.Duration
	DryRun bool
}

// A PruneResult says what a prune did, or would do.
type PruneResult struct {
	Dropped []string `json:"dropped_snapshots"`
	Kept    int      `json:"kept_snapshots"`
	// Deleted objects are gone, and Waiting ones will be after their grace period.
	Deleted      int   `json:"deleted_objects"`
	DeletedBytes int64 `json:"deleted_bytes"`
	Waiting      int   `json:"waiting_objects"`
	WaitingBytes int64 `json:"waiting_bytes"`
}

// Prune drops snapshots, and deletes the objects that nothing has needed for the grace period.
func (r *Repository) Prune(ctx context.Context, o PruneOptions) (*PruneResult, error) {
	sizes, err := r.sizes(ctx, dataFolder)
	if err != nil {
		return nil, err
	}
	log, err := r.loadHistory(ctx)
	if err != nil {
		return nil, err
	}
	var plan *catalog.Prune
	err = log.Commit(ctx, func() (*catalog.Entry, error) {
		snapshots, err := o.drop(&log.History)
		if err != nil {
			return nil, fmt.Errorf("%s: %w", r.name, err)
		}
		plan = planPrune(&log.History, snapshots, sizes, time.Now())
		if o.DryRun || len(plan.Snapshots)+len(plan.Cuts)+len(plan.Fence)+len(plan.Orphans) == 0 {
			return nil, nil
		}
		return &catalog.Entry{Prune: plan}, nil
	})
	if err != nil {
		return nil, r.advise(err)
	}
	if o.DryRun {
		log.Pretend(&catalog.Entry{Time: time.Now(), Prune: plan})
	}
	result := &PruneResult{Dropped: append([]string{}, plan.Snapshots...), Kept: len(log.Snapshots)}
	var due []string
	for key, since := range log.Trash {
		if time.Since(since) >= o.Grace {
			due, result.Deleted, result.DeletedBytes = append(due, key), result.Deleted+1, result.DeletedBytes+sizes[key]
		} else {
			result.Waiting, result.WaitingBytes = result.Waiting+1, result.WaitingBytes+sizes[key]
		}
	}
	if o.DryRun {
		return result, nil
	}
	return result, r.sweep(ctx, log, due, o.Grace)
}

func (o *PruneOptions) drop(h *catalog.History) (ids []string, err error) {
	if o.Keep.IsZero() && !o.All || len(h.Snapshots) == 0 {
		return nil, nil
	}
	pipeline, err := choosePipeline(h, &Selection{Pipeline: o.Pipeline})
	if err != nil {
		return nil, err
	}
	own := slices.DeleteFunc(slices.Clone(h.Snapshots), func(s *catalog.Snapshot) bool { return s.Pipeline != pipeline })
	if !o.All {
		return o.Keep.drop(own), nil
	}
	for _, s := range own {
		ids = append(ids, s.ID)
	}
	return ids, nil
}

// sweep deletes objects from the trash, and whatever else has outlived its use.
func (r *Repository) sweep(ctx context.Context, log *catalog.Log, due []string, grace time.Duration) error {
	if len(due) > 0 {
		if err := r.deleteAll(ctx, due); err != nil {
			return err
		}
		err := log.Commit(ctx, func() (*catalog.Entry, error) { return &catalog.Entry{Prune: &catalog.Prune{Deleted: due}}, nil })
		if err != nil {
			return r.advise(err)
		}
	}
	if err := log.Checkpoint(ctx); err != nil {
		return err
	}
	var spent []string
	for folder, spare := range map[string]int{catalog.CheckpointFolder: 2, store.TempFolder: 0} {
		listed, err := r.store.List(ctx, folder, 0)
		if err != nil {
			return err
		}
		for _, e := range listed[min(spare, len(listed)):] {
			if time.Since(e.Modified) > max(grace, silentRun) {
				spent = append(spent, e.Key)
			}
		}
	}
	return r.deleteAll(ctx, spent)
}

func (r *Repository) deleteAll(ctx context.Context, keys []string) error {
	g, ctx := errgroup.WithContext(ctx)
	g.SetLimit(16)
	for _, key := range keys {
		g.Go(func() error { return r.store.Delete(ctx, key) })
	}
	return g.Wait()
}
