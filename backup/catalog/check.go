package catalog

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"lifeboat/internal/store"
)

// Check returns the faults in a catalog's files, and its newest entry. It finds
// missing ones from a listing and reads the head; if deep, it checks every byte too.
func Check(ctx context.Context, s store.Store, base int64, deep bool) (faults []error, newest int64, err error) {
	atOnce := map[string]int{Folder: readAhead, CheckpointFolder: 1}
	for _, folder := range []string{Folder, CheckpointFolder} {
		seqs, err := Newest(ctx, s, folder, 0)
		if err != nil {
			return nil, 0, err
		}
		seqs = slices.DeleteFunc(seqs, func(seq int64) bool { return seq < base })
		if folder == Folder && len(seqs) > 0 {
			faults, newest = holes(seqs, max(base, 1)), seqs[0]
		}
		if !deep {
			continue
		}
		for some := range slices.Chunk(seqs, atOnce[folder]) {
			for _, f := range (&Log{store: s}).fetch(ctx, folder, some) {
				if _, err := f.decode(entryOnly); errors.Is(err, ErrCorrupt) {
					faults = append(faults, err)
				} else if err != nil {
					return nil, 0, err
				}
			}
		}
	}
	if len(faults) == 0 {
		if _, err = Load(ctx, s); errors.Is(err, ErrCorrupt) {
			faults, err = append(faults, err), nil
		}
	}
	return faults, newest, err
}

func holes(newestFirst []int64, next int64) (faults []error) {
	for _, seq := range slices.Backward(newestFirst) {
		if seq > next {
			faults = append(faults, fmt.Errorf("%w: %s (entry %d) is missing, and %d after it", ErrCorrupt, Key(Folder, next), next, seq-next-1))
		}
		next = seq + 1
	}
	return faults
}
