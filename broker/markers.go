package broker

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"golang.org/x/sync/errgroup"

	"lifeboat/broker/cluster"
	"lifeboat/broker/log"
	"lifeboat/broker/peer"
	"lifeboat/broker/refusal"
	"lifeboat/broker/txn"
)

// enlistment asks the coordinator whether a transaction may write to partitions.
type enlistment struct {
	ID       string
	Producer txn.Producer
	Scope    txn.Scope
	Add      bool // adds them to the transaction, where otherwise the producer must have
}

// marking asks a node to end a transaction in partitions that it leads.
type marking struct {
	Partitions []cluster.Partition
	Marker     txn.Marker
}

// Both calls return a Kafka error code.
const (
	enlistMethod = peer.Routed[enlistment, int16]("enlist")
	markMethod   = peer.Routed[marking, int16]("mark")
)

// detours returns the nodes that may pass a call on to a live one.
func (b *Broker) detours(to int32) []int32 {
	state := b.metadata()
	return slices.DeleteFunc(state.NodeIDs(), func(id int32) bool { return id == to || id == b.node || !state.Live(id) || !state.Live(to) })
}

func (b *Broker) enlist(e enlistment) error {
	coordinator := b.metadata().Placements[cluster.StateTopic][0].Leader
	if coordinator == b.node {
		return kerr.ErrorForCode(b.enlistHere(b.ctx, e))
	}
	ctx, cancel := context.WithTimeout(b.ctx, replicationTimeout)
	defer cancel()
	code, err := enlistMethod.Call(ctx, b.quorum.Network, coordinator, b.detours(coordinator), e)
	return cmp.Or(refusal.Unavailable(err), kerr.ErrorForCode(code))
}

func (b *Broker) enlistHere(_ context.Context, e enlistment) int16 {
	c, err := b.coordinator()
	if err == nil {
		err = c.txns.Write(e.ID, e.Producer, e.Scope, e.Add, time.Now(), func() {})
	}
	return refusal.Code(err)
}

// Mark moves the groups' offsets first: whoever sees the transaction's records
// then also finds its offsets.
func (c *seat) Mark(scope txn.Scope, marker txn.Marker) error {
	for _, id := range scope.Groups {
		if err := c.groups.EndTransaction(id, marker.ID, marker.Commit); err != nil {
			return err
		}
	}
	b, byLeader := c.broker, map[int32][]cluster.Partition{}
	topics := b.view.Load().byName
	for name, partitions := range scope.Partitions {
		for _, p := range partitions {
			if t := topics[name]; t != nil && t.has(p) { // else it was deleted meanwhile
				byLeader[t.placements[p].Leader] = append(byLeader[t.placements[p].Leader], t.partition(p))
			}
		}
	}
	ctx, cancel := context.WithTimeout(c.ctx, replicationTimeout)
	defer cancel()
	var calls errgroup.Group
	for leader, partitions := range byLeader {
		calls.Go(func() error {
			if leader == b.node {
				return kerr.ErrorForCode(b.markHere(ctx, marking{partitions, marker}))
			}
			code, err := markMethod.Call(ctx, b.quorum.Network, leader, b.detours(leader), marking{partitions, marker})
			return cmp.Or(err, kerr.ErrorForCode(code))
		})
	}
	return calls.Wait()
}

func (b *Broker) markHere(_ context.Context, m marking) int16 {
	now, topics := time.Now(), b.view.Load().byID
	var receipts []log.Receipt
	var errs []error
	for _, p := range m.Partitions {
		t := topics[p.TopicID]
		if t == nil {
			return kerr.UnknownTopicID.Code // one of the two nodes has yet to learn of a change
		}
		var receipt log.Receipt
		l, w, err := t.writable(p.Index, now)
		if err == nil {
			receipt, err = l.Mark(m.Marker.ID, m.Marker.Epoch, m.Marker.Serial, m.Marker.Commit, w)
		}
		receipts, errs = append(receipts, receipt), append(errs, err)
	}
	if b.quorum != nil { // a single node's store keeps them ahead of what follows
		errs = append(errs, b.await(receipts...))
	}
	return refusal.Code(errors.Join(errs...))
}
