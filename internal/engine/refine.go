package engine

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"

	"lifeboat/connectors"
	"lifeboat/internal/batch"
)

// pieceSize bounds what is held of a chunk that grows when it is decompressed.
const pieceSize = 1 << 20

// A refiner passes one chunk through the processors. Records keep their
// offsets, so positions and group commits mean the same on both sides.
type refiner struct {
	*attempt
	in      *connectors.Chunk
	refused *connectors.RecordError // where the sink has said that the partition must stop

	decoder batch.Decoder
	builder batch.Builder
	results []processed
	changed bool // in the current batch

	// The piece being gathered.
	data   []byte
	count  int
	routes []string
	bad    []*connectors.RecordError
}

var refiners = sync.Pool{New: func() any { return new(refiner) }}

// refine processes a chunk, in the source's goroutine so that partitions run in parallel.
func (a *attempt) refine(ctx context.Context, c *connectors.Chunk) error {
	if a.letters != nil && a.copier == nil {
		defer a.letters.keep(c)()
	} else {
		defer c.Release()
	}
	refused, stopped := a.halts.of(c.Partition)
	if stopped {
		return ctx.Err()
	}
	r := refiners.Get().(*refiner)
	defer refiners.Put(r)
	r.attempt, r.in, r.refused = a, c, refused
	r.reset()
	return r.run(ctx)
}

func (r *refiner) reset() { r.data, r.count, r.routes, r.bad = r.data[:0], 0, nil, nil }

func (r *refiner) run(ctx context.Context) error {
	divisible := r.in.Next.Cursor == "" && r.copier == nil
	for b := range batch.All(r.in.Data) {
		if divisible && len(r.data) >= pieceSize {
			if err := r.emit(ctx, r.before(b, b.BaseOffset())); err != nil {
				return err
			}
		}
		err := r.batch(ctx, b)
		if stop, ok := errors.AsType[*connectors.RecordError](err); ok {
			if r.in.Next.Cursor == "" || r.in.Before != nil {
				if err := r.emit(ctx, r.before(b, stop.Offset)); err != nil {
					return err
				}
			}
			return r.halt(stop)
		} else if err != nil {
			return err
		}
	}
	return r.emit(ctx, r.in.Next)
}

// before returns the position that resumes at an offset in the batch b.
func (r *refiner) before(b batch.Batch, offset int64) connectors.Position {
	if r.in.Before != nil {
		return r.in.Before(offset)
	}
	at := r.in.Next
	at.Offset, at.LeaderEpoch = offset, min(at.LeaderEpoch, b.LeaderEpoch())
	if last := r.ledger.written(r.in.Partition); last.Started && r.in.Break == nil {
		at.CaughtUp = last.CaughtUp
	}
	return at
}

// batch adds what is left of b to the piece, up to a record that stops the partition.
func (r *refiner) batch(ctx context.Context, b batch.Batch) error {
	r.changed = false
	raws, err := r.decoder.Raws(b)
	for window := range slices.Chunk(raws, windowRecords) {
		if err != nil {
			break
		}
		r.results = slices.Grow(r.results[:0], len(window))[:len(window)]
		r.processAll(ctx, r.in.Partition, window, r.results)
		for i := 0; i < len(window) && err == nil; i++ {
			err = r.one(ctx, window[i], &r.results[i])
		}
		clear(r.results)
	}
	switch {
	case r.copier == nil: // the sink would only decompress it again
		r.data = r.builder.Finish(r.data, batch.None)
	case r.changed || r.builder.Count() < b.Count():
		r.data = r.builder.FinishLike(r.data, b)
	default:
		r.builder.Batch()
		r.data = append(r.data, b...)
	}
	return err
}

func (r *refiner) one(ctx context.Context, raw batch.Raw, made *processed) error {
	switch {
	case r.refused != nil && raw.Offset == r.refused.Offset:
		return r.refused
	case made.err != nil:
		original, err := raw.Decode()
		if err != nil {
			return fmt.Errorf("%s: %w", r.in.Partition, err)
		}
		return r.reject(ctx, original, made.err)
	case !made.keep:
		return nil
	}
	if err := r.route(made.record.Topic); err != nil {
		return err
	}
	if r.count++; made.same {
		r.builder.AddRaw(raw)
	} else {
		made.record.Offset, r.changed = raw.Offset, true
		r.builder.Add(&made.record.Record)
	}
	return nil
}

func (r *refiner) reject(ctx context.Context, original connectors.Message, cause error) error {
	if connectors.IsRetriable(cause) || connectors.IsFatal(cause) || ctx.Err() != nil {
		return cause
	}
	bad := connectors.NewRecordError(&connectors.Record{Record: original, Partition: r.in.Partition}, cause)
	if r.letters == nil {
		return bad
	}
	r.bad = append(r.bad, bad)
	return nil
}

func (r *refiner) route(topic string) error {
	if r.routes == nil {
		if topic == r.in.Partition.Topic {
			return nil
		} else if r.copier != nil {
			return errors.New("a processor routed a record, but this sink keeps each record in its topic")
		}
		r.routes = slices.Repeat([]string{r.in.Partition.Topic}, r.count)
	}
	r.routes = append(r.routes, topic)
	return nil
}

// emit delivers the piece, after its dead letters.
func (r *refiner) emit(ctx context.Context, next connectors.Position) error {
	defer r.reset()
	if err := r.check(r.Env.Reject(r.sinkCtx, r.bad...)); err != nil {
		return err
	}
	piece := &connectors.Chunk{Partition: r.in.Partition, Break: r.in.Break, Routes: r.routes, Next: next}
	r.in.Break = nil
	if len(r.data) > 0 {
		piece.Buffer = r.Env.Memory.Take(len(r.data))
		piece.Data = append(piece.Buffer.Bytes[:0], r.data...)
	}
	return r.deliver(ctx, piece)
}
