package broker

import (
	"errors"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"

	"lifeboat/broker/log"
	"lifeboat/broker/table"
)

// keepTime runs the coordinators' timeouts.
func (b *Broker) keepTime() {
	often, everySecond := time.Tick(100*time.Millisecond), time.Tick(time.Second)
	for {
		select {
		case <-b.ctx.Done():
			return
		case <-often:
			b.groups.Tick(time.Now())
		case <-everySecond:
			b.report("end transactions", b.txns.Tick(time.Now()))
			_ = b.store.Commit() // for changes that nobody waits for; the store logs a failure itself
		}
	}
}

// keepCheckpoints bounds what a start after a crash has to read.
func (b *Broker) keepCheckpoints() {
	period, idle := time.Tick(30*time.Second), time.Tick(5*time.Minute)
	for {
		select {
		case <-b.ctx.Done():
			return
		case <-idle:
			b.store.ReleaseIdle()
			continue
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
	for {
		select {
		case <-b.ctx.Done():
			return
		case <-retain:
			expiry := b.limits.Millis("producer.id.expiration.ms")
			b.eachLog(func(l *log.Log, policy *log.Policy) { l.Retain(policy, expiry, time.Now()) })
			b.report("expire offsets", b.groups.Expire(time.Now()))
		case <-compact:
			b.eachLog(func(l *log.Log, policy *log.Policy) {
				b.report("compact a partition", l.Compact(b.ctx, policy, time.Now()))
			})
		}
	}
}

// eachLog looks each topic's policy up at its turn, so that a change made
// during a long round, such as lifting retention, is obeyed.
func (b *Broker) eachLog(visit func(*log.Log, *log.Policy)) {
	for _, t := range []table.Table{b.metadataTable, b.groupTable, b.txnTable} {
		visit(t.Log, &table.Policy)
	}
	for id, listed := range b.view.Load().byID {
		for _, l := range listed.logs {
			if t := b.view.Load().byID[id]; t != nil && b.ctx.Err() == nil {
				visit(l, &t.policy)
			}
		}
	}
}

func (b *Broker) report(task string, err error) {
	if err != nil && b.ctx.Err() == nil && !errors.Is(err, kerr.UnknownTopicOrPartition) {
		b.logger.Error("the broker could not "+task+"; it will try again", "error", err)
	}
}
