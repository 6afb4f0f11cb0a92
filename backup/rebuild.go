package backup

import (
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"sync"

	"filippo.io/age"
	"golang.org/x/sync/errgroup"

	"lifeboat/backup/catalog"
	"lifeboat/backup/object"
	"lifeboat/internal/store"
)

// A RebuildResult says what a rebuild did.
type RebuildResult struct {
	// Rebuilt is false if the catalog was sound and was left alone.
	Rebuilt bool `json:"rebuilt"`
	// Kept counts the snapshots that the old catalog still gave, and Made names those worked out from objects.
	Kept    int      `json:"kept_snapshots"`
	Made    []string `json:"made_snapshots"`
	Adopted int      `json:"adopted_objects"`
	// Missing names the objects that could not be read, and the offsets that no object holds.
	Missing []string `json:"missing"`
}

// Rebuild replaces a lost or damaged catalog with one made from what is
// readable of it and from the labels in the data objects. It deletes nothing.
func Rebuild(ctx context.Context, at Location) (*RebuildResult, error) {
	manifestLost := false
	r, err := connect(ctx, at, func(r *Repository) error {
		err := r.readManifest(ctx)
		if manifestLost = errors.Is(err, catalog.ErrCorrupt); manifestLost {
			return nil
		}
		return err
	})
	if err != nil {
		return nil, err
	}
	defer r.Close()
	sizes, err := r.sizes(ctx, dataFolder)
	if err == nil && manifestLost {
		err = r.rewriteManifest(ctx, sizes)
	}
	if err != nil {
		return nil, err
	}
	result := &RebuildResult{Rebuilt: manifestLost, Made: []string{}, Missing: []string{}}
	return result, r.rebuild(ctx, sizes, result)
}

func (r *Repository) rebuild(ctx context.Context, sizes map[string]int64, result *RebuildResult) error {
	seq := lastEpoch(sizes) // epochs must never repeat
	for _, folder := range []string{catalog.Folder, catalog.CheckpointFolder} {
		newest, err := catalog.Newest(ctx, r.store, folder, 1)
		if err != nil {
			return err
		}
		seq = slices.Max(append(newest, seq))
	}
	log, loadErr := catalog.LoadHistory(ctx, r.store)
	if loadErr != nil && !errors.Is(loadErr, catalog.ErrCorrupt) {
		return loadErr
	}
	faults, err := r.catalogFaults(ctx, log.Base, sizes, true)
	if result.Kept = len(log.Snapshots); err != nil || loadErr == nil && len(faults) == 0 {
		return err
	}
	if loadErr != nil || log.Seq < seq {
		found, err := r.discover(ctx, &log.History, sizes, result)
		if err != nil {
			return err
		}
		// The newest entries may be whole although earlier ones are not.
		var head *catalog.Head
		if newest, err := catalog.Load(ctx, r.store); err == nil && newest.Seq == seq {
			head = &newest.Head
		} else if err != nil && !errors.Is(err, catalog.ErrCorrupt) {
			return err
		}
		reassemble(&log.History, head, found, result)
	}
	log.Runs, log.Shares, result.Rebuilt = nil, nil, true
	return catalog.Restart(ctx, r.store, seq, &log.History)
}

// A find is an object that the catalog does not name, or the last of a chain that no snapshot holds.
type find struct {
	object.Ref
	label label
}

func (r *Repository) discover(ctx context.Context, h *catalog.History, sizes map[string]int64, result *RebuildResult) ([]find, error) {
	known := namedObjects(h)
	for _, tip := range h.Tips { // what no snapshot holds yet needs its label too
		if chain := h.Chains[tip.ID]; chain != nil && len(chain.Extents) > 0 && !snapshotted(h, tip) {
			delete(known, chain.Extents[len(chain.Extents)-1].Key)
		}
	}
	var mu sync.Mutex
	var found []find
	g, ctx := errgroup.WithContext(ctx)
	g.SetLimit(16)
	for key, size := range sizes {
		if _, _, isData := object.FormatOf(key); !isData || known[key] {
			continue
		}
		g.Go(func() error {
			reader, ref, err := r.objects.Discover(ctx, store.Entry{Key: key, Size: size})
			f := find{Ref: ref}
			if err == nil && (json.Unmarshal(reader.Label, &f.label) != nil || f.label.ID == "") {
				err = &object.DamageError{Key: key, Err: errors.New("it has no label")}
			}
			mu.Lock()
			defer mu.Unlock()
			if object.IsDamage(err) {
				result.Missing, err = append(result.Missing, err.Error()), nil
			} else if err == nil {
				found = append(found, f)
			}
			return err
		})
	}
	err := g.Wait()
	slices.Sort(result.Missing)
	return found, err
}

func snapshotted(h *catalog.History, tip *catalog.Tip) bool {
	for _, s := range h.Latest {
		if part := s.Parts[catalog.PartKey(tip.Partition)]; part != nil && part.Chain == tip.ID && part.End >= tip.DataEnd {
			return true
		}
	}
	return false
}

// namedObjects returns the keys of the objects in chains and in the trash.
func namedObjects(h *catalog.History) map[string]bool {
	named := map[string]bool{}
	for _, chain := range h.Chains {
		for i := range chain.Extents {
			named[chain.Extents[i].Key] = true
		}
	}
	for key := range h.Trash {
		named[key] = true
	}
	return named
}

// rewriteManifest keeps an encrypted repository encrypted, to the keys that were shown to open it.
func (r *Repository) rewriteManifest(ctx context.Context, sizes map[string]int64) error {
	r.manifest = manifest{Version: catalog.Version, ID: rand.Text()}
	for key, size := range sizes {
		if _, encrypted, _ := object.FormatOf(key); !encrypted {
			continue
		}
		if _, _, err := r.objects.Discover(ctx, store.Entry{Key: key, Size: size}); object.IsDamage(err) {
			continue
		} else if err != nil {
			return err
		}
		for _, identity := range r.objects.Identities {
			switch id := identity.(type) {
			case *age.X25519Identity:
				r.manifest.Recipients = append(r.manifest.Recipients, id.Recipient().String())
			case *age.HybridIdentity:
				r.manifest.Recipients = append(r.manifest.Recipients, id.Recipient().String())
			}
		}
		break
	}
	if err := r.store.Put(ctx, manifestKey, r.manifest.encode()); err != nil {
		return fmt.Errorf("write %s: %w", manifestKey, err)
	}
	return r.store.Sync(ctx)
}
