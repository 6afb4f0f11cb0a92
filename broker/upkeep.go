package broker

import (
	"errors"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"

	"lifeboat/broker/log"
	"lifeboat/broker/table"
)

// every runs a task periodically until the broker closes.
func (b *Broker) every(period time.Duration, task func(now time.Time)) {
	b.running.Go(func() {
		for tick := time.Tick(period); ; {
			select {
			case <-b.ctx.Done():
				return
			case <-tick:
				task(time.Now())
			}
		}
	})
}

// whileCoordinating is every for a task that only the coordinators' node has.
func (b *Broker) whileCoordinating(period time.Duration, task func(c *seat, now time.Time)) {
	b.every(period, func(now time.Time) {
		if c, err := b.coordinator(); err == nil {
			task(c, now)
		}
	})
}

func (b *Broker) startUpkeep() {
	b.whileCoordinating(100*time.Millisecond, func(c *seat, now time.Time) { c.groups.Tick(now) })
	b.whileCoordinating(b.limits.Millis("log.retention.check.interval.ms"), func(c *seat, now time.Time) {
		b.report("expire offsets", c.groups.Expire(now))
	})
	// A transaction that cannot be ended yet has a cause that is logged elsewhere: failing storage, or a node that is down.
	b.whileCoordinating(500*time.Millisecond, func(c *seat, now time.Time) { _ = c.durably(c.txns.Tick(now)) })
	// This commits the changes that nobody waits for. The store logs a failure itself.
	b.every(time.Second, func(time.Time) { _ = b.store.Commit() })
	b.every(5*time.Minute, func(time.Time) { b.store.ReleaseIdle() })
	b.running.Go(b.keepCheckpoints)
	b.running.Go(b.keepClean)
}

// keepCheckpoints bounds what a start after a crash has to read.
func (b *Broker) keepCheckpoints() {
	for period := time.Tick(30 * time.Second); ; {
		select {
		case <-b.ctx.Done():
			return
		case <-period:
			b.store.KeepReserve()
		case <-b.store.CheckpointDue():
		}
		b.report("write a checkpoint", b.store.Checkpoint())
		select { // lets a burst of deletions share one checkpoint
		case <-b.ctx.Done():
		case <-time.After(250 * time.Millisecond):
		}
	}
}

// keepClean applies retention and compaction, which must not overlap.
func (b *Broker) keepClean() {
	retain, compact := time.Tick(b.limits.Millis("log.retention.check.interval.ms")), time.Tick(b.limits.Millis("log.cleaner.backoff.ms"))
	expiry := b.limits.Millis("producer.id.expiration.ms")
	for {
		select {
		case <-b.ctx.Done():
			return
		case <-retain:
			b.eachLog(func(l *log.Log, policy *log.Policy) { l.Retain(policy, expiry, time.Now()) })
		case <-compact:
			b.eachLog(func(l *log.Log, policy *log.Policy) {
				b.report("compact a partition", l.Compact(b.ctx, policy, time.Now()))
			})
		}
	}
}

// eachLog looks each policy up at its log's turn, so that a change made during
// a long round, such as lifting retention, is obeyed.
func (b *Broker) eachLog(visit func(*log.Log, *log.Policy)) {
	visit(b.metadataTable.Log, &table.Policy)
	for _, r := range b.view.Load().replicas() {
		if t := b.view.Load().byID[r.ID.TopicID]; t != nil && b.ctx.Err() == nil {
			policy, p := t.policy, &t.placements[r.ID.Index]
			policy.KeepDeletions = len(p.ISR) < len(p.Replicas)
			visit(r.Log, &policy)
		}
	}
}

func (b *Broker) report(task string, err error) {
	if err != nil && b.ctx.Err() == nil && !errors.Is(err, kerr.UnknownTopicOrPartition) {
		b.logger.Error("the broker could not "+task+"; it will try again", "error", err)
	}
}
