package backup

import (
	"cmp"
	"context"
	"errors"
	"slices"
)

// relieve finishes the largest objects early when all of them together hold too much memory.
func (k *packer) relieve(ctx context.Context, all func() []*partition) error {
	if k.held.Load() <= k.holdLimit {
		return nil
	}
	k.relieving.Lock()
	defer k.relieving.Unlock()
	if k.held.Load() <= k.holdLimit {
		return nil
	}
	type holder struct {
		*partition
		bytes int64
	}
	var holders []holder
	for _, p := range all() {
		holders = append(holders, holder{p, p.held.Load()})
	}
	slices.SortFunc(holders, func(a, b holder) int { return cmp.Compare(b.bytes, a.bytes) })
	var finishing []chan struct{}
	for excess := k.held.Load() - k.holdLimit/8*7; excess > 0 && len(holders) > 0; holders = holders[1:] {
		done, err := k.finish(ctx, holders[0].partition)
		if err != nil {
			return err
		}
		if excess -= holders[0].bytes; done != nil {
			finishing = append(finishing, done)
		}
	}
	for _, done := range finishing {
		select {
		case <-done:
		case <-ctx.Done():
			return context.Cause(ctx)
		}
	}
	return context.Cause(k.ctx)
}

// finish ends the partition's open object, and returns a channel, if it has any
// job, that is closed when the object is on its way.
func (k *packer) finish(ctx context.Context, p *partition) (chan struct{}, error) {
	p.queue.Lock()
	defer p.queue.Unlock()
	err := k.submitStaged(ctx, p, true)
	return p.last, err
}

// drain stores everything that was added. No add may overlap it.
func (k *packer) drain(ctx context.Context, all []*partition) error {
	defer context.AfterFunc(ctx, func() { k.fail(errors.Join(errInterrupted, context.Cause(ctx))) })()
	for _, p := range all {
		if _, err := k.finish(ctx, p); err != nil {
			return err
		}
		p.last = nil
	}
	k.working.Wait()
	return context.Cause(k.ctx)
}

// stop drops all unfinished work.
func (k *packer) stop(all []*partition) {
	k.fail(errInterrupted)
	k.working.Wait()
	for _, p := range all {
		p.staged.Release()
		if p.open != nil {
			p.open.Abort()
		}
		p.staged, p.open = nil, nil
	}
}
