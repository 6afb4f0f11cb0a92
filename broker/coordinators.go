package broker

import (
	"context"
	"errors"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"

	"lifeboat/broker/cluster"
	"lifeboat/broker/group"
	"lifeboat/broker/log"
	"lifeboat/broker/refusal"
	"lifeboat/broker/table"
	"lifeboat/broker/txn"
)

// replicationTimeout is how long the broker's own writes wait for followers.
const replicationTimeout = 5 * time.Second

// seat is the coordinators during one leader epoch of the state partition.
type seat struct {
	broker *Broker
	table  table.Table
	groups *group.Coordinator
	txns   *txn.Coordinator
	ctx    context.Context // ends with the epoch
	leave  context.CancelFunc
}

// stateRecord is a value in the state partition.
type stateRecord struct {
	group.Record
	Transaction *txn.State
}

// stateTable returns the state partition, if this node leads it.
func (b *Broker) stateTable() (table.Table, bool) {
	t := b.view.Load().byName[cluster.StateTopic]
	if t == nil || t.placements[0].Leader != b.node {
		return table.Table{}, false
	}
	return table.Table{Log: t.replicas[0].Log, LeaderEpoch: t.placements[0].LeaderEpoch}, true
}

func (b *Broker) coordinator() (*seat, error) {
	current, leads := b.stateTable()
	switch c := b.seat.Load(); {
	case !leads:
		return nil, kerr.NotCoordinator
	case c == nil || c.table != current:
		return nil, kerr.CoordinatorLoadInProgress
	default:
		return c, nil
	}
}

// consult runs ask on the coordinators, unless denial is set or another node has them.
func (b *Broker) consult(denial error, ask func(*seat) error) error {
	if denial != nil {
		return denial
	}
	c, err := b.coordinator()
	if err != nil {
		return err
	}
	return ask(c)
}

// coordinate is consult for a change, which it waits to be committed.
func (b *Broker) coordinate(denial error, change func(*seat) error) error {
	return b.consult(denial, func(c *seat) error { return c.durably(change(c)) })
}

// reseat follows a change of metadata.
func (b *Broker) reseat(topicsDeleted bool) {
	current, _ := b.stateTable()
	if c := b.seat.Load(); c != nil && c.table != current {
		c.leave()
	} else if c != nil && topicsDeleted {
		_ = c.groups.ForgetDeletedTopics() // such offsets are never served, and the next seat tries again
	}
	nudge(b.reseated)
}

// keepSeat loads the coordinators whenever this node comes to lead the state partition.
func (b *Broker) keepSeat() {
	for tick := time.Tick(250 * time.Millisecond); ; {
		select {
		case <-b.ctx.Done():
			return
		case <-b.reseated:
			_ = b.store.Commit() // for the epochs that have begun; the store logs a failure itself
		case <-tick:
		}
		current, leads := b.stateTable()
		if c := b.seat.Load(); c != nil && c.table != current {
			c.leave()
			b.seat.Store(nil)
		}
		// Only once it has settled does the partition show all that its last leader wrote.
		if leads && b.seat.Load() == nil && current.Log.Receipt(current.LeaderEpoch).Wait(b.ctx, time.Now().Add(100*time.Millisecond)) == nil {
			b.report("load its groups and transactions", b.loadSeat(current))
		}
	}
}

func (b *Broker) takeSeat() error {
	current, _ := b.stateTable()
	if err := b.loadSeat(current); err != nil {
		return err
	}
	return errors.Join(b.seat.Load().txns.Tick(time.Now()), b.store.Commit())
}

func (b *Broker) loadSeat(from table.Table) error {
	stored, err := table.Load[stateRecord](from)
	if err != nil {
		return err
	}
	var records []group.Record
	var states []txn.State
	for _, r := range stored {
		if r.Transaction != nil {
			states = append(states, *r.Transaction)
		} else {
			records = append(records, r.Record)
		}
	}
	l, c := b.limits, &seat{broker: b, table: from}
	c.ctx, c.leave = context.WithCancel(b.ctx)
	c.groups = group.New(c, group.Limits{
		MinSession: l.Millis("group.min.session.timeout.ms"), MaxSession: l.Millis("group.max.session.timeout.ms"),
		InitialDelay:    l.Millis("group.initial.rebalance.delay.ms"),
		ConsumerSession: l.Millis("group.consumer.session.timeout.ms"), ConsumerHeartbeat: l.Millis("group.consumer.heartbeat.interval.ms"),
		OffsetRetention: time.Duration(min(l.Int("offsets.retention.minutes"), 100*365*24*60)) * time.Minute,
		MaxMembers:      int(l.Int("group.max.size")),
	}, records, time.Now())
	c.txns = txn.New(c, txn.Limits{MaxTimeout: l.Millis("transaction.max.timeout.ms"), IDExpiry: l.Millis("transactional.id.expiration.ms")}, states)
	b.seat.Store(c)
	b.reseat(true)
	return nil
}

// durably waits for the coordinators' changes to be committed, unless err says that there was none.
func (c *seat) durably(err error) error {
	if err != nil {
		return err
	}
	return refusal.Unavailable(c.broker.await(c.table.Log.Receipt(c.table.LeaderEpoch)))
}

// await commits the store and waits for the followers.
func (b *Broker) await(receipts ...log.Receipt) error {
	deadline, err := time.Now().Add(replicationTimeout), b.store.Commit()
	for i := 0; err == nil && i < len(receipts); i++ {
		err = receipts[i].Wait(b.ctx, deadline)
	}
	return err
}

func (c *seat) Put(entries ...table.Entry) error {
	_, err := c.table.Put(entries...)
	return err
}

func (c *seat) Metadata() *cluster.State { return c.broker.metadata() }

// Save relies on the store's order on a single node. In a cluster, what follows
// from a transaction's state happens in other logs, so it waits to learn that
// the state lasts, for as long as this seat does.
func (c *seat) Save(id string, state *txn.State) error {
	entry := table.Entry{Key: "transaction/" + id}
	if state != nil {
		entry.Value = struct{ Transaction *txn.State }{state}
	}
	receipt, err := c.table.Put(entry)
	if err != nil || c.broker.quorum == nil || state == nil || state.Status == txn.CompleteCommit || state.Status == txn.CompleteAbort {
		return err
	}
	_ = c.broker.store.Commit() // tried again every second
	for {
		moved, err := receipt.Outcome()
		if moved == nil {
			return err
		}
		select {
		case <-moved:
		case <-c.ctx.Done():
			return kerr.NotCoordinator
		}
	}
}

func (c *seat) NewProducerID() (int64, error) { return c.broker.newProducerID() }

// producerIDs is the block of ids that the metadata has reserved for this run.
type producerIDs struct {
	mu          sync.Mutex
	next, limit int64
}

func (b *Broker) newProducerID() (int64, error) {
	const block = 1000
	ids := &b.producerIDs
	ids.mu.Lock()
	defer ids.mu.Unlock()
	if ids.next == ids.limit {
		var first int64
		if err := b.amend(func() []cluster.Command {
			identity := b.metadata().Identity
			// Following the clock keeps ids unique even if a power loss takes the last reservation.
			first = max(identity.ProducerIDLimit, time.Now().UnixMilli()*block)
			identity.ProducerIDLimit = first + block
			return []cluster.Command{{Identity: &identity}}
		}); err != nil {
			return 0, err
		}
		ids.next, ids.limit = first, first+block
	}
	ids.next++
	return ids.next - 1, nil
}
