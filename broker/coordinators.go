package broker

import (
	"errors"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"

	"lifeboat/broker/cluster"
	"lifeboat/broker/group"
	"lifeboat/broker/table"
	"lifeboat/broker/txn"
	"lifeboat/internal/batch"
)

func (b *Broker) loadCoordinators() error {
	records, err := table.Load[group.Record](b.groupTable)
	if err != nil {
		return err
	}
	states, err := table.Load[txn.State](b.txnTable)
	if err != nil {
		return err
	}
	l, now := b.limits, time.Now()
	b.groups = group.New(host{b}, group.Limits{
		MinSession: l.Millis("group.min.session.timeout.ms"), MaxSession: l.Millis("group.max.session.timeout.ms"),
		InitialDelay:    l.Millis("group.initial.rebalance.delay.ms"),
		ConsumerSession: l.Millis("group.consumer.session.timeout.ms"), ConsumerHeartbeat: l.Millis("group.consumer.heartbeat.interval.ms"),
		OffsetRetention: time.Duration(min(l.Int("offsets.retention.minutes"), 100*365*24*60)) * time.Minute,
		MaxMembers:      int(l.Int("group.max.size")),
	}, records, now)
	b.txns = txn.New(host{b}, txn.Limits{
		MaxTimeout: l.Millis("transaction.max.timeout.ms"), IDExpiry: l.Millis("transactional.id.expiration.ms"),
	}, states)
	return errors.Join(b.txns.Tick(now), b.groups.ForgetDeletedTopics())
}

// host does the coordinators' I/O.
type host struct{ *Broker }

func (h host) Put(entries ...table.Entry) error { return h.groupTable.Put(entries...) }

func (h host) Metadata() *cluster.State { return h.metadata() }

func (h host) Save(id string, state *txn.State) error {
	if state == nil {
		return h.txnTable.Put(table.Entry{Key: id})
	}
	return h.txnTable.Put(table.Entry{Key: id, Value: state})
}

// Mark moves the groups' offsets first: whoever sees the transaction's records
// then also finds its offsets.
func (h host) Mark(scope txn.Scope, producer txn.Producer, commit bool) error {
	for _, id := range scope.Groups {
		if err := h.groups.EndTransaction(id, producer.ID, commit); err != nil {
			return err
		}
	}
	now, topics := time.Now(), h.view.Load().byName
	marker := batch.NewMarker(producer.ID, producer.Epoch, commit, 0, now.UnixMilli())
	for name, partitions := range scope.Partitions {
		for _, p := range partitions {
			t := topics[name]
			if t == nil || int(p) >= len(t.logs) {
				continue // deleted meanwhile
			}
			if _, err := t.logs[p].Append(marker, &t.policy, false, now); err != nil && !errors.Is(err, kerr.UnknownTopicOrPartition) {
				return err
			}
		}
	}
	return nil
}

// producerIDs is the block of ids that the metadata has reserved for this run.
type producerIDs struct {
	mu          sync.Mutex
	next, limit int64
}

func (h host) NewProducerID() (int64, error) {
	const block = 1000
	ids := &h.producerIDs
	ids.mu.Lock()
	defer ids.mu.Unlock()
	if ids.next == ids.limit {
		h.admin.Lock()
		defer h.admin.Unlock()
		identity := h.metadata().Identity
		// Following the clock keeps ids unique even if a power loss takes the last reservation.
		first := max(identity.ProducerIDLimit, time.Now().UnixMilli()*block)
		identity.ProducerIDLimit = first + block
		if err := h.apply(cluster.Command{Identity: &identity}); err != nil {
			return 0, err
		}
		ids.next, ids.limit = first, first+block
	}
	ids.next++
	return ids.next - 1, nil
}
