package produce

import (
	"context"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"lifeboat/internal/kafkaclient"
)

// Under version 2 of the transaction protocol, a partition joins a transaction
// with its first batch. A broker that finds the coordinator busy, with the last
// transaction or with another such batch, waits brokerBackoff and holds up the
// whole connection. Over a short link it is quicker never to let that happen.
const (
	brokerBackoff = 20 * time.Millisecond
	shortLink     = brokerBackoff / 10
)

// awaitTurn holds a flight with first batches back until the coordinator is free. endTurn must follow.
func (p *producer) awaitTurn(ctx context.Context, f *flight) error {
	if !p.version2 || !f.near || !slices.ContainsFunc(f.parts, func(p part) bool { return p.first }) {
		return nil
	}
	select {
	case p.turn <- struct{}{}:
		f.hasTurn = true
	case <-ctx.Done():
		return context.Cause(ctx)
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	if !p.ending {
		return nil
	}
	p.ending = false
	return Poll(ctx, brokerBackoff, func() (bool, error) { return !p.stillEnding(ctx), nil })
}

func (p *producer) endTurn(f *flight) {
	if f.hasTurn {
		<-p.turn
	}
}

// stillEnding reports whether the last transaction's markers are known to be on their way.
func (p *producer) stillEnding(ctx context.Context) bool {
	req := &kmsg.DescribeTransactionsRequest{TransactionalIDs: []string{*p.transactionalID}}
	resp, err := p.coordinator.Send(ctx, req, kafkaclient.MaxVersion(0)).Wait(ctx)
	return err == nil && slices.ContainsFunc(resp.(*kmsg.DescribeTransactionsResponse).TransactionStates,
		func(s kmsg.DescribeTransactionsResponseTransactionState) bool { return s.State == "PrepareCommit" })
}
