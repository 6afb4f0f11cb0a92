package bucket

import (
	"cmp"
	"context"
	"crypto/rand"
	"maps"
	"runtime"
	"slices"
	"sync"

	"golang.org/x/sync/semaphore"

	"lifeboat/connectors"
	"lifeboat/connectors/bucket/columnar"
)

// A packer turns records into staged objects. A folder's records gather into
// blocks, blocks are encoded in parallel, and the pieces gather into objects in
// order. Each of the four stages may hold an eighth of the memory budget,
// however many folders there are: when one is over, its largest goes on early.
type packer struct {
	env     *connectors.Env
	encoder encoder
	log     *commitLog
	path    string

	share, blockSize, objectSize, workers int

	ctx  context.Context // ends with the first failed upload as its cause
	stop context.CancelCauseFunc

	routes            map[route]*folder
	folders           map[[2]string]*folder // by path and topic, as topics do not share objects
	gathering, packed int                   // bytes in the folders' blocks and pieces
	encoding          []*block
	uploadRoom        *semaphore.Weighted
	uploads           sync.WaitGroup
	staged            []stagedObject
}

type folder struct {
	path, topic string
	block       *block
	pieces      []*block
	packed      int
}

type block struct {
	folder  *folder
	arena   connectors.Arena
	records []connectors.Record

	done   chan struct{} // closed once the fields below are set
	piece  growing
	schema *columnar.Type
	bad    []*connectors.RecordError
	err    error
}

func newPacker(ctx context.Context, c *SinkConfig, env *connectors.Env, e encoder, log *commitLog) *packer {
	share := int(env.Memory.Limit() / 8)
	p := &packer{
		env: env, encoder: e, log: log, path: c.Path, share: share, blockSize: min(share/4, 1<<20), objectSize: min(int(c.ObjectSize), share),
		routes: map[route]*folder{}, folders: map[[2]string]*folder{}, uploadRoom: semaphore.NewWeighted(int64(share)),
	}
	if c.Format == parquetFormat { // a block is a row group, which readers want large
		p.blockSize = min(share/4, 128<<20)
	}
	p.blockSize = min(p.blockSize, 4*p.objectSize)
	p.workers = min(runtime.GOMAXPROCS(0)+1, share/p.blockSize)
	p.ctx, p.stop = context.WithCancelCause(ctx)
	return p
}

func (p *packer) folder(r route) (*folder, error) {
	if f := p.routes[r]; f != nil {
		return f, nil
	}
	if err := connectors.CheckTopic(r.topic); err != nil {
		return nil, err
	}
	name := [2]string{folderOf(p.path, r), r.topic}
	if p.folders[name] == nil {
		p.folders[name] = &folder{path: name[0], topic: r.topic}
	}
	if len(p.routes) > 100_000 {
		clear(p.routes)
	}
	p.routes[r] = p.folders[name]
	return p.folders[name], nil
}

func (p *packer) add(r *connectors.Record) error {
	f, err := p.folder(routeOf(r))
	if err != nil {
		return err
	}
	if f.block == nil {
		f.block = &block{folder: f, arena: connectors.Arena{Memory: p.env.Memory}, piece: growing{memory: p.env.Memory}}
	}
	b := f.block
	p.gathering -= b.arena.Size()
	b.records = append(b.records, b.arena.Keep(r))
	if p.gathering += b.arena.Size(); b.arena.Size() >= p.blockSize {
		return p.encode(f)
	}
	if p.gathering > p.share {
		return p.relieve(&p.gathering, p.share/2, (*folder).gathering, p.encode)
	}
	return nil
}

func (f *folder) gathering() int {
	if f.block == nil {
		return 0
	}
	return f.block.arena.Size()
}

// relieve passes folders on, the largest first, until a stage holds no more than limit.
func (p *packer) relieve(held *int, limit int, size func(*folder) int, passOn func(*folder) error) error {
	for _, f := range slices.SortedFunc(maps.Values(p.folders), func(a, b *folder) int { return cmp.Compare(size(b), size(a)) }) {
		if *held <= limit {
			break
		}
		if err := passOn(f); err != nil {
			return err
		}
	}
	return nil
}

// encode starts on a folder's block.
func (p *packer) encode(f *folder) error {
	if err := p.collect(p.workers - 1); err != nil {
		return err
	}
	b := f.block
	f.block, p.gathering, b.done = nil, p.gathering-b.arena.Size(), make(chan struct{})
	p.encoding = append(p.encoding, b)
	go func() {
		defer close(b.done)
		defer b.arena.Release()
		faults := make([]error, len(b.records))
		b.piece.reserve(b.arena.Size() / 4)
		b.schema, b.err = p.encoder.encode(&b.piece, b.records, faults)
		for i, fault := range faults {
			if fault != nil {
				b.bad = append(b.bad, connectors.NewRecordError(&b.records[i], fault))
			}
		}
		if len(b.bad) == len(b.records) {
			b.piece.release()
		}
		b.records = nil
	}()
	return nil
}

// collect waits for the oldest blocks, and adds them to their objects, until only so many are left.
func (p *packer) collect(left int) error {
	for len(p.encoding) > left {
		b := p.encoding[0]
		<-b.done
		if err := cmp.Or(b.err, context.Cause(p.ctx)); err != nil {
			return err
		}
		if err := p.env.Reject(p.ctx, b.bad...); err != nil {
			return err
		}
		f, size := b.folder, cap(b.piece.bytes())
		if size > 0 && len(f.pieces) > 0 && f.pieces[0].schema != b.schema {
			if err := p.upload(f); err != nil {
				return err
			}
		}
		if p.encoding, b.bad = p.encoding[1:], nil; size > 0 {
			f.pieces, f.packed, p.packed = append(f.pieces, b), f.packed+size, p.packed+size
		}
		if err := p.uploadFull(f); err != nil {
			return err
		}
	}
	return nil
}

func (p *packer) uploadFull(f *folder) error {
	if f.packed >= p.objectSize {
		return p.upload(f)
	}
	if p.packed > p.share {
		return p.relieve(&p.packed, p.share/2, func(f *folder) int { return f.packed }, p.upload)
	}
	return nil
}

// upload starts staging a folder's pieces as one object.
func (p *packer) upload(f *folder) error {
	weight := int64(min(max(f.packed, p.share/requestsAtOnce), p.share))
	if err := p.uploadRoom.Acquire(p.ctx, weight); err != nil {
		return context.Cause(p.ctx)
	}
	blocks, number := f.pieces, p.log.number+1
	o := stagedObject{
		Staged: p.log.stagingKey(number, p.log.writer+"-"+rand.Text()), Size: f.packed,
		Key: f.path + objectName(number, len(p.staged), p.log.writer, p.encoder.extension()),
	}
	p.staged, p.packed, f.pieces, f.packed = append(p.staged, o), p.packed-f.packed, nil, 0
	p.uploads.Go(func() {
		defer p.uploadRoom.Release(weight)
		if err := p.put(o.Staged, blocks); err != nil {
			p.stop(err)
		}
	})
	return nil
}

func (p *packer) put(key string, blocks []*block) error {
	spare := growing{memory: p.env.Memory}
	defer spare.release()
	var pieces [][]byte
	for _, b := range blocks {
		defer b.piece.release()
		pieces = append(pieces, b.piece.bytes())
	}
	parts, err := p.encoder.join(blocks[0].folder.topic, blocks[0].schema, pieces, &spare)
	if err != nil {
		return err
	}
	return p.log.store.Put(p.ctx, key, parts...)
}

// finish stages everything, and returns the objects staged since it was last called.
func (p *packer) finish() ([]stagedObject, error) {
	err := p.relieve(&p.gathering, 0, (*folder).gathering, p.encode)
	if err == nil {
		err = p.collect(0)
	}
	if err == nil {
		err = p.relieve(&p.packed, 0, func(f *folder) int { return f.packed }, p.upload)
	}
	if err != nil {
		return nil, err
	}
	p.uploads.Wait()
	staged := p.staged
	p.staged = nil
	clear(p.routes)
	clear(p.folders)
	return staged, context.Cause(p.ctx)
}

// drop ends the work under way and gives back all memory.
func (p *packer) drop() {
	p.stop(nil)
	p.uploads.Wait()
	for _, b := range p.encoding {
		<-b.done
		b.piece.release()
	}
	for _, f := range p.folders {
		if f.block != nil {
			f.block.arena.Release()
		}
		for _, b := range f.pieces {
			b.piece.release()
		}
	}
}
