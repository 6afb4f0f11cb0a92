package backup

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"runtime"
	"strings"
	"sync"
	"sync/atomic"

	"golang.org/x/sync/semaphore"

	"lifeboat/backup/catalog"
	"lifeboat/backup/object"
	"lifeboat/connectors"
	"lifeboat/internal/batch"
)

const (
	// smallChunk is the size below which a chunk is copied to wait for more, rather than be a member on its own.
	smallChunk = object.MemberSize / 4
	maxUploads = 32

	localObjectSize  = 64 << 20
	remoteObjectSize = 16 << 20
)

// A packer turns chunks into stored objects. Each member is a job: jobs are
// encoded in parallel, and each partition's then take turns to append.
type packer struct {
	ctx      context.Context // jobs outlive the calls that start them
	fail     context.CancelCauseFunc
	pipeline string
	epoch    int64
	encoder  *object.Encoder
	to       *object.Destination

	working    sync.WaitGroup
	jobs       *semaphore.Weighted
	cores      chan struct{}
	uploads    *semaphore.Weighted // in bytes
	uploadRoom int64
	objectSize int64

	held      atomic.Int64 // the sum of the partitions' own
	holdLimit int64
	relieving sync.Mutex
}

func newPacker(ctx context.Context, pipeline string, epoch int64, remote bool, encoder *object.Encoder, to *object.Destination) *packer {
	budget, cores := to.Memory.Limit(), int64(runtime.GOMAXPROCS(0))
	k := &packer{
		pipeline: pipeline, epoch: epoch, encoder: encoder, to: to,
		jobs:       semaphore.NewWeighted(max(2, min(4*cores, budget/(16*object.MemberSize)))),
		cores:      make(chan struct{}, cores),
		uploadRoom: budget / 8, holdLimit: budget / 5, objectSize: localObjectSize,
	}
	k.uploads = semaphore.NewWeighted(k.uploadRoom)
	if remote {
		k.objectSize = min(remoteObjectSize, budget/32)
	}
	k.ctx, k.fail = context.WithCancelCause(context.WithoutCancel(ctx))
	return k
}

// add takes a chunk's batches. If no more will follow the partition's end, it finishes the object there.
func (k *packer) add(ctx context.Context, p *partition, c *connectors.Chunk, once bool) error {
	p.queue.Lock()
	defer p.queue.Unlock()
	last := p.moved(c) && once
	if len(c.Data) < smallChunk && (!last || p.staged != nil) {
		k.stage(p, c.Data)
		if last || p.staged != nil && len(p.staged.Bytes) >= object.MemberSize-smallChunk {
			return k.submitStaged(ctx, p, last)
		}
		return context.Cause(k.ctx)
	}
	if err := k.submitStaged(ctx, p, false); err != nil {
		return err
	}
	for rest := c.Data; ; {
		piece := cutMember(rest)
		rest = rest[len(piece):]
		if err := k.submit(ctx, p, piece, c.Buffer.Retain(), last && len(rest) == 0); err != nil || len(rest) == 0 {
			return err
		}
	}
}

// cutMember returns the first of the nearly equal members that log divides into.
func cutMember(log []byte) []byte {
	members := (len(log) + object.MemberSize*3/4) / object.MemberSize
	if members <= 1 {
		return log
	}
	size := 0
	for b := range batch.All(log) {
		if size += len(b); size >= len(log)/members {
			break
		}
	}
	return log[:size]
}

func (k *packer) hold(p *partition, n int64) {
	p.held.Add(n)
	k.held.Add(n)
}

func (k *packer) stage(p *partition, data []byte) {
	var have []byte
	if p.staged != nil {
		have = p.staged.Bytes
	}
	if need := len(have) + len(data); need > cap(have) {
		grown := k.to.Memory.Take(max(need, min(2*cap(have), object.MemberSize)))
		grown.Bytes = append(grown.Bytes[:0], have...)
		k.hold(p, int64(cap(grown.Bytes)-cap(have)))
		p.staged.Release()
		p.staged = grown
	}
	if len(data) > 0 {
		p.staged.Bytes = append(p.staged.Bytes, data...)
	}
}

func (k *packer) submitStaged(ctx context.Context, p *partition, seal bool) error {
	staged := p.staged
	if staged == nil {
		if !seal || p.last == nil {
			return nil
		}
		return k.submit(ctx, p, nil, nil, true)
	}
	p.staged = nil
	k.hold(p, -int64(cap(staged.Bytes)))
	return k.submit(ctx, p, staged.Bytes, staged, seal)
}

// submit starts a job for log, which may be empty, and takes over the reference to its buffer.
func (k *packer) submit(ctx context.Context, p *partition, log []byte, buffer *connectors.Buffer, seal bool) error {
	if err := k.jobs.Acquire(ctx, 1); err != nil {
		buffer.Release()
		k.fail(errors.Join(errInterrupted, err))
		return context.Cause(ctx)
	}
	previous, done := p.last, make(chan struct{})
	p.last = done
	k.working.Go(func() {
		defer k.jobs.Release(1)
		defer close(done)
		defer buffer.Release()
		members, err := k.encode(log)
		if previous != nil {
			<-previous
		}
		for i := range members {
			if err == nil && k.ctx.Err() == nil {
				err = k.append(p, &members[i])
			}
			members[i].Release()
		}
		if err != nil {
			k.fail(fmt.Errorf("back up %s: %w", p.origin.Partition, err))
		} else if seal {
			k.seal(p)
		}
	})
	return context.Cause(k.ctx)
}

// errInterrupted means that part of a chunk was dropped, so nothing after it may be committed.
var errInterrupted = connectors.Retriable(errors.New("a write to the backup was interrupted"))

func (k *packer) encode(log []byte) ([]object.Encoded, error) {
	if len(log) == 0 || k.ctx.Err() != nil {
		return nil, nil
	}
	k.cores <- struct{}{}
	defer func() { <-k.cores }()
	return k.encoder.Encode(log)
}

func (k *packer) append(p *partition, m *object.Encoded) error {
	if m.First < max(p.dataEnd, p.openEnd) {
		return fmt.Errorf("the source went back to offset %d after offset %d", m.First, max(p.dataEnd, p.openEnd)-1)
	}
	if p.open == nil {
		p.open = k.to.NewWriter(p.folder(), fmt.Sprintf("%d-%s", k.epoch, strings.ToLower(rand.Text()[:10])))
	}
	before := p.open.Held()
	err := p.open.Add(m)
	k.hold(p, p.open.Held()-before)
	if p.openEnd = m.Last + 1; err == nil && (p.open.Size() >= k.objectSize || p.open.Members() >= object.MaxMembers) {
		k.seal(p)
	}
	return err
}

// seal sends the partition's open object off to the store, once there is room among the uploads.
func (k *packer) seal(p *partition) {
	w := p.open
	if w == nil {
		return
	}
	held := w.Held()
	weight := min(max(held, k.uploadRoom/maxUploads), k.uploadRoom)
	if k.uploads.Acquire(k.ctx, weight) != nil {
		return
	}
	k.hold(p, -held)
	extent, label := new(catalog.Extent), p.label(k.pipeline)
	p.open, p.dataEnd, p.sealed = nil, p.openEnd, append(p.sealed, extent)
	k.working.Go(func() {
		defer k.uploads.Release(weight)
		var err error
		if extent.Ref, err = w.Commit(k.ctx, label); err != nil {
			k.fail(fmt.Errorf("back up %s: %w", p.origin.Partition, err))
		}
	})
}
