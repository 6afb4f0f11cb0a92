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
	a.ledger.plan(inv, starts, a.inventory == nil)
	a.inventory = inv
	return starts, nil
}

func (a *attempt) starts(inv *connectors.Inventory) (connectors.Positions, error) {
	if copier, ok := a.Sink.(connectors.Copier); ok {
		turn := a.turn()
		turn.Lock()
		defer turn.Unlock()
		if err := context.Cause(a.sinkCtx); err != nil {
			return nil, err
		}
		return copier.Prepare(a.sinkCtx, inv)
	}
	durable, starts := a.ledger.durable(), connectors.Positions{}
	for _, topic := range inv.Topics {
		for i := range topic.Partitions {
			p := connectors.Partition{Topic: topic.Name, Index: int32(i)}
			starts[p] = durable[p]
		}
	}
	return starts, nil
}

func (a *attempt) Write(ctx context.Context, c *connectors.Chunk) error {
	a.writes.Add(1)
	partition, next, size := c.Partition, c.Next, volume{c.Count(), int64(len(c.Data))}
	turn := a.turn()
	turn.Lock()
	defer turn.Unlock()
	if err := cmp.Or(context.Cause(a.sinkCtx), ctx.Err()); err != nil {
		c.Release()
		return err
	}
	if c.Break != nil {
		a.reportBreak(c)
	}
	if err := a.check(a.Sink.Write(a.sinkCtx, c)); err != nil {
		return err
	}
	a.ledger.wrote(partition, next, size)
	return nil
}

// reportBreak tells the user of a break that the sink does not deal with itself.
func (a *attempt) reportBreak(c *connectors.Chunk) {
	if _, copies := a.Sink.(connectors.Copier); copies {
		return
	}
	if c.Break.Kind == connectors.Gap {
		a.Env.Report.Addf(connectors.Missing, "%s: %s", c.Partition, c.Break)
	} else {
		a.Env.Report.Addf(connectors.Missing, "%s: %s; reading starts afresh at offset %d", c.Partition, c.Break, c.Break.To)
	}
}
