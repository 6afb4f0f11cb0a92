package catalog

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"

	"lifeboat/internal/store"
)

// Newest returns the numbers of the last n entries or checkpoints, or of all if n is 0, newest first.
func Newest(ctx context.Context, s store.Store, folder string, n int) ([]int64, error) {
	for limit := n; ; limit *= 8 {
		listed, err := s.List(ctx, folder, limit)
		if err != nil {
			return nil, err
		}
		var seqs []int64
		for _, e := range listed {
			if seq, ok := SeqOf(folder, e.Key); ok { // file managers and sync tools leave files of their own
				seqs = append(seqs, seq)
			}
		}
		if n == 0 || len(listed) < limit || len(seqs) >= n {
			return seqs, nil
		}
	}
}

func (l *Log) read(ctx context.Context, folder string, seq int64) (*Entry, error) {
	key := Key(folder, seq)
	data, err := l.store.Get(ctx, key)
	if errors.Is(err, store.ErrNotFound) {
		return nil, fmt.Errorf("%w: %s (entry %d) is missing", ErrCorrupt, key, seq)
	} else if err != nil {
		return nil, fmt.Errorf("read the catalog: %w", err)
	}
	return decode(key, seq, data)
}

// readRange reads entries first to last at once. An entry that cannot be read is nil, with its error beside it.
func (l *Log) readRange(ctx context.Context, first, last int64) ([]*Entry, []error) {
	entries, errs := make([]*Entry, last-first+1), make([]error, last-first+1)
	var wg sync.WaitGroup
	for i := range entries {
		wg.Go(func() { entries[i], errs[i] = l.read(ctx, Folder, first+int64(i)) })
	}
	wg.Wait()
	return entries, errs
}

const readAhead = 32

// replay applies entries up to last, and stops before the first that it cannot read.
func (l *Log) replay(ctx context.Context, last int64) error {
	for l.Seq < last {
		entries, errs := l.readRange(ctx, l.Seq+1, min(last, l.Seq+readAhead))
		for i, e := range entries {
			if errs[i] != nil {
				return errs[i]
			}
			l.apply(e)
		}
	}
	return nil
}

// Load reads the head of a catalog, at a cost that does not grow with its history.
func Load(ctx context.Context, s store.Store) (*Log, error) {
	l := &Log{store: s}
	newest, err := Newest(ctx, s, Folder, 1)
	if err != nil || len(newest) == 0 {
		return l, err
	}
	const step = 6
	var pending []*Entry // newest first
	for last, found := newest[0], false; last > 0 && !found; last -= step {
		entries, errs := l.readRange(ctx, max(1, last-step+1), last)
		for i := len(entries) - 1; i >= 0 && !found; i-- {
			if errs[i] != nil {
				return nil, errs[i]
			}
			pending = append(pending, entries[i])
			found = entries[i].Summary != nil || entries[i].Reset != nil
		}
	}
	if summary := pending[len(pending)-1].Summary; summary != nil {
		l.Head = *summary
	}
	for _, e := range slices.Backward(pending) {
		l.apply(e)
	}
	return l, nil
}

// LoadHistory reads all that a catalog holds. Along with [ErrCorrupt] it may
// return the history up to the damage.
func LoadHistory(ctx context.Context, s store.Store) (*Log, error) {
	checkpoints, err := Newest(ctx, s, CheckpointFolder, 2)
	if err != nil {
		return nil, err
	}
	head, headErr := Load(ctx, s)
	if errors.Is(headErr, ErrCorrupt) {
		head = &Log{}
		head.Seq = firstName
	} else if headErr != nil {
		return nil, headErr
	}
	l := &Log{store: s, full: true}
	l.Seq = max(0, head.Base-1)
	for _, seq := range checkpoints {
		if seq < head.Base {
			break
		}
		if used, err := l.restore(ctx, seq); err != nil {
			return nil, err
		} else if used {
			break
		}
	}
	if l.Seq > head.Seq {
		return l, fmt.Errorf("%w: entries %d to %d are missing", ErrCorrupt, head.Seq+1, l.Seq)
	}
	l.summarised = head.summarised
	if err = l.replay(ctx, head.Seq); headErr != nil && errors.Is(err, ErrCorrupt) {
		err = headErr
	}
	return l, err
}

// restore starts the log from a checkpoint, unless that is damaged or was made
// from an entry that has since been lost and written anew.
func (l *Log) restore(ctx context.Context, seq int64) (used bool, err error) {
	checkpoint, err := l.read(ctx, CheckpointFolder, seq)
	if errors.Is(err, ErrCorrupt) || err == nil && checkpoint.Reset == nil {
		return false, nil
	} else if err != nil {
		return false, err
	}
	switch entry, err := l.read(ctx, Folder, seq); {
	case err != nil && !errors.Is(err, ErrCorrupt):
		return false, err
	case err == nil && entry.Nonce != checkpoint.Nonce:
		return false, nil
	}
	l.History, l.checkpoint, l.nonce = *checkpoint.Reset, seq, checkpoint.Nonce
	l.Seq = seq
	return true, nil
}

// Check returns the faults in a catalog's files, and its newest entry. It finds
// missing ones from a listing; if deep, it reads them all too.
func Check(ctx context.Context, s store.Store, base int64, deep bool) (faults []error, newest int64, err error) {
	l := &Log{store: s}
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
		for some := range slices.Chunk(seqs, readAhead) {
			errs := make([]error, len(some))
			var wg sync.WaitGroup
			for i, seq := range some {
				wg.Go(func() { _, errs[i] = l.read(ctx, folder, seq) })
			}
			wg.Wait()
			for _, err := range errs {
				if errors.Is(err, ErrCorrupt) {
					faults = append(faults, err)
				} else if err != nil {
					return nil, 0, err
				}
			}
		}
	}
	return faults, newest, nil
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
