package bucket

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"path"
	"strings"

	"golang.org/x/sync/errgroup"

	"lifeboat/connectors"
	"lifeboat/internal/store"
)

// requestsAtOnce bounds concurrent uploads and moves.
const requestsAtOnce = 16

func (l *commitLog) exists(ctx context.Context, key string) (bool, error) {
	err := l.store.ReadAt(ctx, key, make([]byte, 1), 0)
	if errors.Is(err, store.ErrNotFound) {
		return false, nil
	}
	return err == nil, err
}

// move brings an object into view, unless that has been done.
func (l *commitLog) move(ctx context.Context, o stagedObject) error {
	moveErr := store.Move(ctx, l.store, o.Staged, o.Key, o.Size)
	if !errors.Is(moveErr, store.ErrNotFound) {
		return moveErr
	}
	if staged, err := l.exists(ctx, o.Staged); staged || err != nil {
		return cmp.Or(err, fmt.Errorf("the store cannot copy an object that it holds: %w", moveErr))
	}
	inView, err := l.exists(ctx, o.Key)
	if !inView && err == nil {
		l.report.Addf(connectors.Missing, "%s was committed, but is neither in place nor at %s; unless a reader has taken it away, its records are lost", o.Key, o.Staged)
	}
	return err
}

// publish moves committed objects into view.
func (l *commitLog) publish(ctx context.Context, objects []stagedObject) error {
	byFolder := map[string][]stagedObject{}
	for _, o := range objects {
		byFolder[path.Dir(o.Key)] = append(byFolder[path.Dir(o.Key)], o)
	}
	var moves errgroup.Group
	moves.SetLimit(requestsAtOnce)
	for _, inOrder := range byFolder { // so that a reader who polls a folder meets its objects in order
		moves.Go(func() error {
			for _, o := range inOrder {
				if err := l.move(ctx, o); err != nil {
					return err
				}
			}
			return nil
		})
	}
	if err := moves.Wait(); err != nil {
		return err
	}
	return l.store.Sync(ctx)
}

// sweep deletes the entries before e, and what was staged before it by any but
// the other shards' writers. It also makes sure that the store can fence at all.
func (l *commitLog) sweep(ctx context.Context, e entry) error {
	listed, err := l.store.List(ctx, l.prefix, 0)
	for _, o := range listed {
		old := strings.HasPrefix(o.Key, l.prefix+"commits/") && o.Key > l.key(l.number)
		orphan := strings.HasPrefix(o.Key, l.prefix+"staged/") && o.Key < l.stagingKey(l.number+1, "")
		for _, s := range e.Seats {
			orphan = orphan && (s.Writer == l.writer || !strings.Contains(o.Key, s.Writer))
		}
		if err == nil && (old || orphan) {
			err = l.store.Delete(ctx, o.Key)
		}
	}
	for range 2 {
		if err == nil {
			err = l.store.Create(ctx, l.prefix+"created-once", []byte("This shows that the store refuses to create a key twice.\n"))
		}
	}
	if err == nil {
		return errors.New("the store ignores conditional writes (If-None-Match), without which two runs could write the same records")
	} else if errors.Is(err, store.ErrExists) {
		return nil
	}
	return err
}
