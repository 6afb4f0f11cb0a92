package backup

import (
	"context"
	"fmt"
	"runtime"

	"golang.org/x/sync/errgroup"
	"golang.org/x/time/rate"

	"lifeboat/backup/object"
	"lifeboat/connectors"
)

// maxLanes is how many partitions are read at once. A writer sends one batch of
// each partition in a request, so it needs many of them in hand.
const maxLanes = 32

// remoteBlockSize is the most that one request to a bucket inflates to, unless it is for a single member.
const remoteBlockSize = 4 * object.MemberSize

// A feed writes a view's records to an output. Each partition has a lane, whose
// blocks are read in parallel and written in order.
type feed struct {
	view    *View
	env     *connectors.Env
	out     connectors.Output
	salvage bool
	limiter *rate.Limiter // nil for no limit

	blockSize int
	reading   chan struct{} // bounds the blocks being fetched, whose stored bytes no budget waits for
}

func newFeed(view *View, config *SourceConfig, env *connectors.Env, out connectors.Output) *feed {
	f := &feed{view: view, env: env, out: out, salvage: config.Salvage, blockSize: object.MemberSize * 3 / 2}
	budget, parallel := int(env.Memory.Limit()), 2*runtime.GOMAXPROCS(0)
	if view.repo.remote() {
		// A lane has about four blocks between its request and the target's answer. If they
		// filled the budget, the pool would have to drop buffers, and garbage would double it.
		lanes := min(max(len(view.slices), 1), maxLanes)
		f.blockSize, parallel = min(remoteBlockSize, budget/64, max(budget/16/lanes, f.blockSize)), max(parallel, 16)
	}
	f.reading = make(chan struct{}, max(2, min(parallel, budget/4/f.blockSize)))
	if config.Bandwidth > 0 {
		f.limiter = rate.NewLimiter(rate.Limit(config.Bandwidth), int(config.Bandwidth/10)+1)
	}
	if f.salvage || f.limiter != nil {
		f.blockSize = 0 // one member at a time loses the least, and keeps the pace even
	}
	return f
}

func (f *feed) run(ctx context.Context, starts connectors.Positions) error {
	var lanes []*slice
	for _, topic := range f.view.Inventory.Topics {
		for index := range topic.Partitions {
			id := connectors.Partition{Topic: topic.Name, Index: int32(index)}
			start, wanted := starts[id]
			if !wanted || f.view.slices[id] == nil {
				continue
			}
			s := *f.view.slices[id]
			if err := resumeSlice(&s, start); err != nil {
				return err
			}
			if !start.Started || start.Offset < s.offsets.To {
				lanes = append(lanes, &s)
			}
		}
	}
	g, ctx := errgroup.WithContext(ctx)
	g.SetLimit(maxLanes)
	for i, s := range lanes {
		depth := (2*cap(f.reading) - 1) / min(len(lanes)-i, maxLanes)
		g.Go(func() error { return f.lane(ctx, s, max(1, depth/2)) })
	}
	return g.Wait()
}

func resumeSlice(s *slice, start connectors.Position) error {
	if !start.Started {
		return nil
	}
	if none := (connectors.TopicID{}); start.TopicID != s.topic && start.TopicID != none && s.topic != none {
		return fmt.Errorf("%s: the sink has records of another topic of this name; use a new pipeline name or target", s.id)
	}
	s.offsets.From = max(s.offsets.From, start.Offset)
	return nil
}

// A reading is a block on its way.
type reading struct {
	block *Block
	chunk *connectors.Chunk
	err   error
	done  chan struct{}
}

// lane writes one partition, with up to depth blocks read ahead.
func (f *feed) lane(ctx context.Context, s *slice, depth int) error {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	readings := make(chan *reading, depth-1)
	go f.readAhead(ctx, s, readings)

	reached := int64(-1)
	var err error
	for r := range readings {
		<-r.done
		if err == nil {
			if err = f.deliver(ctx, r); err != nil {
				cancel()
			} else if r.err == nil {
				reached = r.block.Next
			}
		} else if r.chunk != nil {
			r.chunk.Release()
		}
	}
	if err != nil || reached == s.offsets.To {
		return err
	}
	end := connectors.Position{Started: true, Offset: s.offsets.To, TopicID: s.topic, LeaderEpoch: -1}
	return f.out.Write(ctx, &connectors.Chunk{Partition: s.id, Next: end})
}

// readAhead starts the slice's blocks in order. Memory is acquired in that order
// too, so the block that is wanted next never waits for a later one's.
func (f *feed) readAhead(ctx context.Context, s *slice, readings chan<- *reading) {
	defer close(readings)
	for offset := s.offsets.From; ; {
		r := &reading{done: make(chan struct{})}
		if r.block, r.err = f.view.locate(ctx, s, offset, f.blockSize); r.block == nil {
			return
		}
		var buffer *connectors.Buffer
		if r.err == nil {
			buffer, r.err = f.admit(ctx, r.block)
		}
		failed := r.err != nil && !f.skips(r.err)
		if r.err != nil {
			close(r.done)
		} else {
			go func() {
				defer close(r.done)
				f.reading <- struct{}{}
				defer func() { <-f.reading }()
				r.chunk, r.err = r.block.read(ctx, buffer, asProduced)
			}()
		}
		if readings <- r; failed {
			return
		}
		offset = r.block.Next
	}
}

// admit waits until the bandwidth and the memory allow a block.
func (f *feed) admit(ctx context.Context, b *Block) (*connectors.Buffer, error) {
	for left := max(b.Bytes, int(b.stored)); f.limiter != nil && left > 0; left -= f.limiter.Burst() {
		if err := f.limiter.WaitN(ctx, min(left, f.limiter.Burst())); err != nil {
			return nil, err
		}
	}
	if err := context.Cause(ctx); err != nil {
		return nil, err
	}
	return f.env.Memory.Acquire(ctx, b.Bytes)
}

func (f *feed) skips(err error) bool { return f.salvage && object.IsDamage(err) }

func (f *feed) deliver(ctx context.Context, r *reading) error {
	switch {
	case r.err == nil:
		return f.out.Write(ctx, r.chunk)
	case f.skips(r.err):
		f.env.Report.Addf(connectors.Missing, "%s: offsets %d to %d are lost: %v", r.block.slice.id, r.block.From, r.block.Next-1, r.err)
		return nil
	case object.IsDamage(r.err):
		return fmt.Errorf("%w; %s", r.err, damageAdvice)
	}
	return r.err
}
