package mirror

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"lifeboat/internal/produce"
	"lifeboat/mirror/state"
)

// A transaction ends only when each of its partitions has taken the marker, and
// until then its id is of no use. So that one dead partition does not stop the
// others, a mirror then goes on under a spare id, and whoever fences it fences
// all of its ids.
//
// An id that is blocked cannot be fenced. But it has no open transaction, and a
// writer that has been held up for that long checks that it still owns the
// pipeline before it commits again.
const (
	blockedAfter = 3 * time.Second
	recheckAfter = blockedAfter - 500*time.Millisecond
	maxSpareIDs  = 16
)

func spareID(id string, n int) string {
	if n == 0 {
		return id
	}
	return fmt.Sprintf("%s~%d", id, n)
}

// fenceIDs shuts out the holders of a transactional id and its spares. It
// returns a writer under one of them unless all are blocked, and their number.
func (c *Cluster) fenceIDs(ctx context.Context, options produce.Options) (w *produce.Writer, count int, err error) {
	if err := c.refresh(ctx); err != nil {
		return nil, 0, err
	}
	id := options.TransactionalID
	for used := true; used && err == nil; {
		options.TransactionalID = spareID(id, count)
		var opened *produce.Writer
		if opened, err = c.openUnlessBlocked(ctx, options); w == nil {
			w = opened
		} else if opened != nil {
			opened.Close()
		}
		if count++; err == nil {
			used, _, err = state.Get(c.state, state.SpareKey(spareID(id, count)))
		}
	}
	if err != nil && w != nil {
		w.Close()
		w = nil
	}
	return w, count, err
}

// openTransactional fences all of an id's holders, and returns a writer.
func (c *Cluster) openTransactional(ctx context.Context, options produce.Options) (*produce.Writer, error) {
	w, count, err := c.fenceIDs(ctx, options)
	if err != nil || w != nil {
		return w, err
	}
	if count > maxSpareIDs {
		return nil, fmt.Errorf("%d transactions are waiting for partitions of the target to come back: %w", count, kerr.ConcurrentTransactions)
	}
	options.TransactionalID = spareID(options.TransactionalID, count)
	var changes state.Changes
	state.Set(&changes, state.SpareKey(options.TransactionalID), true)
	if err := c.put(ctx, &changes); err != nil {
		return nil, err
	}
	return produce.Open(ctx, c.client, options)
}

// shutOut makes sure that the processes of some runs write no more. The state topic must already tell them so.
func (c *Cluster) shutOut(ctx context.Context, runs ...state.Run) error {
	var leasesEnd time.Time
	for i := range runs {
		if runs[i].Leased && leasesEnd.IsZero() {
			leasesEnd = time.Now().Add(blockedAfter)
		}
		if err := c.fenceTransactions(ctx, runs[i].TransactionalID); err != nil {
			return err
		}
	}
	return produce.Sleep(ctx, max(time.Until(leasesEnd), 0))
}

// A lease stands in for a fence where there are no transactions. Its holder
// sends only while its last look at the state topic is recent, and whoever
// replaces it waits for longer than that.
type lease struct {
	mu      sync.Mutex
	checked time.Time
}

func (l *lease) hold(ctx context.Context, check func(context.Context) error) error {
	l.mu.Lock()
	defer l.mu.Unlock()
	for time.Since(l.checked) > recheckAfter {
		began := time.Now()
		if err := check(ctx); err != nil {
			return err
		}
		l.checked = began
	}
	return nil
}

// fenceTransactions shuts out the holders of a transactional id, if one is given.
func (c *Cluster) fenceTransactions(ctx context.Context, id string) error {
	if id == "" {
		return nil
	}
	w, _, err := c.fenceIDs(ctx, produce.Options{Mode: produce.Transactional, TransactionalID: id})
	if w != nil {
		w.Close()
	}
	return err
}

// openUnlessBlocked returns no writer and no error if the id's last transaction
// is decided, and shows so in the state topic, but cannot end.
func (c *Cluster) openUnlessBlocked(ctx context.Context, options produce.Options) (*produce.Writer, error) {
	options.EndPatience = blockedAfter
	w, err := produce.Open(ctx, c.client, options)
	if !errors.Is(err, kerr.ConcurrentTransactions) {
		return w, err
	}
	req := kmsg.DescribeTransactionsRequest{TransactionalIDs: []string{options.TransactionalID}}
	resp, askErr := req.RequestWith(ctx, c.client)
	if askErr != nil || len(resp.TransactionStates) != 1 || c.refresh(ctx) != nil {
		return nil, err
	}
	last := resp.TransactionStates[0]
	if slices.Contains([]string{"PrepareAbort", "PrepareCommit"}, last.State) && !c.state.Awaits(last.ProducerID) {
		return nil, nil
	}
	return nil, err
}
