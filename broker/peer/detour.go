package peer

import (
	"context"
	"errors"
	"time"
)

const (
	// detourAfter is how long a call waits for the direct way before it tries the others too.
	detourAfter   = 250 * time.Millisecond
	detourTimeout = 10 * time.Second
)

// Routed is a [Method] that also reaches a node through a third, for when the link between two is down.
// A call may therefore run several times at once.
type Routed[Args, Result any] string

type parcel[Args any] struct {
	To   int32
	Args Args
}

type receipt[Result any] struct {
	Result    Result
	Delivered bool
}

func (r Routed[Args, Result]) method() Method[parcel[Args], receipt[Result]] {
	return Method[parcel[Args], receipt[Result]](r)
}

// Handle has the node answer the method, and pass it on when it is meant for another.
func (r Routed[Args, Result]) Handle(n *Network, handle func(context.Context, Args) Result) {
	r.method().Handle(n, func(ctx context.Context, p parcel[Args]) receipt[Result] {
		if p.To == n.config.Node {
			return receipt[Result]{handle(ctx, p.Args), true}
		}
		ctx, cancel := context.WithTimeout(ctx, detourTimeout)
		defer cancel()
		answer, _ := r.method().Call(ctx, n, p.To, p) // the caller has its own attempt's error to report
		return answer
	})
}

// Call runs the method on a node. If that fails or is slow, it also tries by way of each of detours.
func (r Routed[Args, Result]) Call(ctx context.Context, n *Network, node int32, detours []int32, args Args) (Result, error) {
	type attempt struct {
		receipt[Result]
		err error
	}
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	attempts, open := make(chan attempt, 1+len(detours)), 0
	try := func(ways ...int32) {
		for _, way := range ways {
			open++
			go func() {
				answer, err := r.method().Call(ctx, n, way, parcel[Args]{node, args})
				attempts <- attempt{answer, err}
			}()
		}
	}
	try(node)
	failure := errors.New("the node cannot be reached")
	for slow := time.After(detourAfter); open > 0; detours = nil {
		select {
		case a := <-attempts:
			if open--; a.err == nil && a.Delivered {
				return a.Result, nil
			}
			failure = errors.Join(failure, a.err)
		case <-slow:
		}
		try(detours...)
	}
	var none Result
	return none, failure
}
