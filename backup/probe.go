package backup

import (
	"context"
	"errors"
	"fmt"

	"lifeboat/connectors"
	"lifeboat/internal/store"
)

// probeKey is always the same, so that checks without the right to delete leave one empty object at most.
const probeKey = store.TempFolder + "check"

// Probe tries each kind of request that a backup makes.
func (s *sink) Probe(ctx context.Context) error {
	repo, err := connect(ctx, s.location(), func(r *Repository) error {
		err := r.readManifest(ctx)
		if err == nil {
			_, err = r.recipients(s.config.Recipients)
			if err != nil {
				return err
			}
			_, err = r.loadHead(ctx)
		}
		if err != nil && !errors.Is(err, ErrNoRepository) {
			return fmt.Errorf("%w; a backup needs the place to exist, credentials for it, and the rights to list and read it (s3:ListBucket, s3:GetObject)", err)
		}
		return r.probeWrites(ctx, !s.config.Keep.IsZero())
	})
	if err != nil {
		return err
	}
	return repo.Close()
}

func (r *Repository) probeWrites(ctx context.Context, deletes bool) error {
	err := r.store.Create(ctx, probeKey, nil)
	if err == nil {
		if err = r.store.Create(ctx, probeKey, nil); err == nil {
			return fmt.Errorf("%s overwrote an object that it was told to keep; use a store with conditional writes (If-None-Match)", r.name)
		}
	}
	if !errors.Is(err, store.ErrExists) {
		return fmt.Errorf("%s cannot be written: %w; allow writing there (s3:PutObject)", r.name, err)
	}
	if err := r.store.Delete(ctx, probeKey); err != nil && deletes {
		return fmt.Errorf("`keep` cannot delete from %s: %w; allow that (s3:DeleteObject), or remove `keep`", r.name, err)
	}
	return nil
}

// Demand opens the snapshot that would be read.
func (s *source) Demand(ctx context.Context, d *connectors.Demands) error {
	repo, err := Open(ctx, Location{URL: s.config.URL, Dir: s.env.Dir, IdentityFile: s.config.IdentityFile, Memory: s.env.Memory})
	if err != nil {
		return err
	}
	defer repo.Close()
	view, err := repo.View(ctx, s.config.Selection)
	if err != nil {
		return err
	}
	for i := range view.Inventory.Topics {
		d.Topics = append(d.Topics, view.Inventory.Topics[i].Name)
	}
	for _, group := range view.Inventory.Groups {
		d.Groups = append(d.Groups, group.Name)
	}
	return nil
}
