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

// last returns the number of the newest entry, or 0. It looks past the listing,
// which on NFS and some S3 look-alikes lags behind the writes.
func (l *Log) last(ctx context.Context) (int64, error) {
	listed, err := Newest(ctx, l.store, Folder, 1)
	if err != nil {
		return 0, err
	}
	for last := slices.Max(append(listed, 0)); ; last++ {
		switch _, err := l.store.Get(ctx, Key(Folder, last+1)); {
		case err == nil:
		case errors.Is(err, store.ErrUnavailable) || ctx.Err() != nil:
			return 0, fmt.Errorf("read the catalog: %w", err)
		default: // some policies answer a missing key with a refusal
			return last, nil
		}
	}
}

func (l *Log) read(ctx context.Context, folder string, seq int64, d depth) (*Entry, error) {
	return l.fetch(ctx, folder, []int64{seq})[0].decode(d)
}

// A file is an entry or a checkpoint as it is stored.
type file struct {
	key  string
	seq  int64
	data []byte
	err  error
}

// fetch gets files at once. They are decoded one at a time, since that swells them.
func (l *Log) fetch(ctx context.Context, folder string, seqs []int64) []file {
	files := make([]file, len(seqs))
	var wg sync.WaitGroup
	for i, seq := range seqs {
		f := &files[i]
		f.key, f.seq = Key(folder, seq), seq
		wg.Go(func() { f.data, f.err = l.store.Get(ctx, f.key) })
	}
	wg.Wait()
	return files
}

func (f file) decode(d depth) (*Entry, error) {
	switch {
	case errors.Is(f.err, store.ErrNotFound):
		return nil, fmt.Errorf("%w: %s (entry %d) is missing", ErrCorrupt, f.key, f.seq)
	case errors.Is(f.err, store.ErrTooLarge):
		return nil, fmt.Errorf("%w: %w", ErrCorrupt, f.err)
	case f.err != nil:
		return nil, fmt.Errorf("read the catalog: %w", f.err)
	}
	return decode(f.key, f.seq, f.data, d)
}

func between(first, last int64) (seqs []int64) {
	for seq := first; seq <= last; seq++ {
		seqs = append(seqs, seq)
	}
	return seqs
}

const readAhead = 32

// replay applies entries up to last, and stops before the first that it cannot read.
func (l *Log) replay(ctx context.Context, last int64) error {
	for l.Seq < last {
		for _, f := range l.fetch(ctx, Folder, between(l.Seq+1, min(last, l.Seq+readAhead))) {
			e, err := f.decode(l.depth())
			if err != nil {
				return err
			}
			l.apply(e)
		}
	}
	return nil
}

// Load reads the head of a catalog, at a cost that does not grow with its history.
func Load(ctx context.Context, s store.Store) (*Log, error) {
	l := &Log{store: s}
	last, err := l.last(ctx)
	if err != nil || last == 0 {
		return l, err
	}
	const step = 6
	var pending []*Entry // newest first
	for found := false; last > 0 && !found; last -= step {
		for _, f := range slices.Backward(l.fetch(ctx, Folder, between(max(1, last-step+1), last))) {
			e, err := f.decode(withHead)
			if err != nil {
				return nil, err
			}
			if pending, found = append(pending, e), e.Summary != nil || e.Reset != nil; found {
				break
			}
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

// LoadHistory reads all that a catalog holds. Along with [ErrCorrupt] it
// returns the history up to the damage.
func LoadHistory(ctx context.Context, s store.Store) (*Log, error) {
	checkpoints, err := Newest(ctx, s, CheckpointFolder, 2)
	if err != nil {
		return nil, err
	}
	l := &Log{store: s, full: true}
	last, err := l.last(ctx)
	if err != nil {
		return nil, err
	}
	base, err := l.base(ctx, last)
	if err != nil {
		return nil, err
	}
	l.Seq = max(0, base-1)
	for _, seq := range checkpoints {
		if seq < base {
			break
		}
		if used, err := l.restore(ctx, seq); err != nil {
			return nil, err
		} else if used {
			break
		}
	}
	if l.Seq > last {
		return l, fmt.Errorf("%w: entries %d to %d are missing", ErrCorrupt, last+1, l.Seq)
	}
	return l, l.replay(ctx, last)
}

// base returns where history starts, going by the newest entry that is readable.
func (l *Log) base(ctx context.Context, last int64) (int64, error) {
	for seq := last; seq > max(0, last-readAhead); seq-- {
		if e, err := l.read(ctx, Folder, seq, entryOnly); err == nil {
			return e.Base, nil
		} else if !errors.Is(err, ErrCorrupt) {
			return 0, err
		}
	}
	return 0, nil
}

// restore starts the log from a checkpoint, unless that is damaged or was made
// from an entry that has since been lost and written anew.
func (l *Log) restore(ctx context.Context, seq int64) (used bool, err error) {
	checkpoint, err := l.read(ctx, CheckpointFolder, seq, withHistory)
	if errors.Is(err, ErrCorrupt) || err == nil && checkpoint.Reset == nil {
		return false, nil
	} else if err != nil {
		return false, err
	}
	switch entry, err := l.read(ctx, Folder, seq, entryOnly); {
	case err != nil && !errors.Is(err, ErrCorrupt):
		return false, err
	case err == nil && entry.Nonce != checkpoint.Nonce:
		return false, nil
	}
	l.History, l.checkpoint, l.nonce = *checkpoint.Reset, seq, checkpoint.Nonce
	l.Seq, l.since.entries = seq, maxSummaryGap // how far back the last summary lies is not known
	return true, nil
}
