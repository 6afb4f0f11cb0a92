package engine

import (
	"bytes"
	"context"
	"runtime"
	"slices"
	"sync"
	"sync/atomic"

	"lifeboat/connectors"
	"lifeboat/internal/batch"
)

const (
	// windowRecords bounds the results that wait to be put back in order.
	windowRecords = 2048
	// shareRecords or shareBytes, whichever comes first, is the least that is worth waking another core for.
	shareRecords, shareBytes = 256, 64 << 10
)

// processing counts the goroutines that are running processors, in all pipelines.
var processing atomic.Int32

// processed is what the processors made of one record.
type processed struct {
	record     connectors.Record
	keep, same bool
	err        error
}

// processAll runs the processors on each record, on idle cores too, so that one
// busy partition is not held to one core. After an error that is no record's
// fault, the results that follow it are not filled in.
func (p *Pipeline) processAll(ctx context.Context, partition connectors.Partition, raws []batch.Raw, results []processed) {
	size := 0
	for _, raw := range raws {
		size += len(raw.Payload)
	}
	workers := max(min(len(raws), max(len(raws)/shareRecords, size/shareBytes)), 1)
	if workers > 1 { // asking takes the scheduler's lock
		workers = max(min(workers, runtime.GOMAXPROCS(0)-int(processing.Load())), 1)
	}
	processing.Add(int32(workers))
	work := func(n int) {
		defer processing.Add(-1)
		for i := n * len(raws) / workers; i < (n+1)*len(raws)/workers; i++ {
			if err := p.process(ctx, partition, raws[i], &results[i]); err != nil {
				if results[i].err = err; connectors.IsRetriable(err) || connectors.IsFatal(err) || ctx.Err() != nil {
					return
				}
			}
		}
	}
	var others sync.WaitGroup
	for n := 1; n < workers; n++ {
		others.Go(func() { work(n) })
	}
	work(0)
	others.Wait()
}

func (p *Pipeline) process(ctx context.Context, partition connectors.Partition, raw batch.Raw, into *processed) error {
	message, err := raw.Decode()
	if err != nil {
		return err
	}
	into.record = connectors.Record{Record: message, Partition: partition, Topic: partition.Topic}
	for _, processor := range p.Processors {
		if keep, err := processor.Process(ctx, &into.record); err != nil || !keep {
			return err
		}
	}
	into.keep, into.same = true, same(&message, &into.record.Record)
	return nil
}

func same(a, b *connectors.Message) bool {
	return a.Timestamp == b.Timestamp && sameBytes(a.Key, b.Key) && sameBytes(a.Value, b.Value) &&
		slices.EqualFunc(a.Headers, b.Headers, func(a, b connectors.Header) bool { return a.Key == b.Key && sameBytes(a.Value, b.Value) })
}

func sameBytes(a, b []byte) bool { return (a == nil) == (b == nil) && bytes.Equal(a, b) }
