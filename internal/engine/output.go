package engine

import (
	"cmp"
	"context"
	"sync"

	"lifeboat/connectors"
)

// turn returns the lock that a call to Write or Prepare holds.
func (a *attempt) turn() sync.Locker {
	if a.tuning.Concurrent {
		return a.gate.RLocker()
	}
	return &a.gate
}

func (a *attempt) Positions() connectors.Positions { return a.ledger.durable() }

func (a *attempt) Flush(context.Context) error { return a.flush() }

func (a *attempt) Announce(_ context.Context, inv *connectors.Inventory) (connectors.Positions, error) {
	a.announceMu.Lock()
	defer a.announceMu.Unlock()
	starts, err := a.starts(inv)
	if err != nil {
		return nil, err
	}
	starts = owned(starts, a.Env.Shard)
	a.monitor.surveyed(inv, starts, a.Env.Shard)
	a.ledger.plan(inv, starts, a.inventory == nil)
	a.inventory = inv
	a.announced.Store(true)
	if a.letters != nil {
		a.letters.inventory.Store(inv)
	}
	return a.halts.without(starts), nil
}

func (a *attempt) starts(inv *connectors.Inventory) (connectors.Positions, error) {
	if previewer, previews := a.Sink.(connectors.Previewer); previews || a.copier != nil {
		turn := a.turn()
		turn.Lock()
		defer turn.Unlock()
		if err := context.Cause(a.sinkCtx); err != nil {
			return nil, err
		}
		if a.copier != nil {
			return a.copier.Prepare(a.sinkCtx, inv)
		}
		if err := a.check(previewer.Preview(a.sinkCtx, inv)); err != nil {
			return nil, err
		}
	}
	starts := connectors.Positions{}
	for _, topic := range inv.Topics {
		for i := range topic.Partitions {
			p := connectors.Partition{Topic: topic.Name, Index: int32(i)}
			starts[p] = a.ledger.written(p) // it may have been read before and not yet flushed
		}
	}
	return starts, nil
}

func (a *attempt) Write(ctx context.Context, c *connectors.Chunk) error {
	a.writes.Add(1)
	if len(a.Processors) > 0 || a.halts.some.Load() {
		return a.refine(ctx, c)
	}
	return a.deliver(ctx, c)
}

func (a *attempt) deliver(ctx context.Context, c *connectors.Chunk) error {
	partition, next, size := c.Partition, c.Next, volume{c.Count(), int64(len(c.Data))}
	turn := a.turn()
	turn.Lock()
	defer turn.Unlock()
	if err := cmp.Or(context.Cause(a.sinkCtx), ctx.Err()); err != nil {
		c.Release()
		return err
	}
	if c.Break != nil && a.copier == nil {
		a.reportBreak(c)
	}
	if err := a.checkSink(a.Sink.Write(a.sinkCtx, c)); err != nil {
		return err
	}
	a.ledger.wrote(partition, next, size)
	a.monitor.wrote(size)
	return nil
}

// reportBreak tells the user of a break that the sink does not deal with itself.
func (a *attempt) reportBreak(c *connectors.Chunk) {
	if c.Break.Kind == connectors.Gap {
		a.Env.Report.Addf(connectors.Missing, "%s: %s", c.Partition, c.Break)
	} else {
		a.Env.Report.Addf(connectors.Missing, "%s: %s; reading starts afresh at offset %d", c.Partition, c.Break, c.Break.To)
	}
}
