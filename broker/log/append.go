package log

import (
	"time"

	"github.com/twmb/franz-go/pkg/kerr"

	"lifeboat/broker/refusal"
	"lifeboat/internal/batch"
)

// maxUncommitted bounds the memory that relaxed writes take while nothing can be committed.
const maxUncommitted = 100_000

// Write is the terms of a client's change.
type Write struct {
	Policy      *Policy
	LeaderEpoch int32 // the log must be leading in this epoch
	Now         time.Time
	// Relaxed accepts the change even with too few replicas in sync.
	Relaxed bool
}

// accept runs a client's change and returns what to wait for before answering,
// even with a refusal, since that may rest on a change that is not yet committed.
func (l *Log) accept(w Write, step func() error) (receipt Receipt, err error) {
	if err := l.store.admit(); err != nil {
		return receipt, err
	}
	err = l.update(func() error {
		switch {
		case !l.leading || l.epoch != w.LeaderEpoch:
			return kerr.NotLeaderForPartition
		case l.short && !w.Relaxed, len(l.marks) > maxUncommitted:
			return kerr.NotEnoughReplicas
		}
		err := step()
		receipt = Receipt{l, l.epoch, l.seq}
		return err
	})
	return receipt, err
}

// Appended says where a batch lies.
type Appended struct {
	Receipt
	Offset, MaxTime, LogStart int64
}

// Transaction is a producer's standing in a log at one moment.
type Transaction struct {
	Open bool // it has written here in its current transaction
	// FromZero says that a producer which the log does not know must start at sequence 0.
	FromZero bool
	ended    int32
}

// Transaction returns a producer's standing. Unless it is open, the caller must
// ask the coordinator before it appends. Passing the result to [Log.Append]
// then makes sure that the transaction did not end in between.
func (l *Log) Transaction(producerID int64, epoch int16) Transaction {
	l.mu.Lock()
	defer l.mu.Unlock()
	p := l.state.Producers[producerID]
	_, open := l.state.Open[producerID]
	return Transaction{Open: open && p.Epoch == epoch, ended: p.Ended}
}

// Append gives a verified batch the next offsets, in place, and adds it. A
// producer's repeated batch is answered with the place of the first.
func (l *Log) Append(b batch.Batch, w Write, in Transaction) (at Appended, err error) {
	at.Receipt, err = l.accept(w, func() error {
		if l.state.Claim.held() {
			return refusal.New(kerr.PolicyViolation,
				"pipeline %q is writing this partition; producers are admitted once its restore ends or its mirror fails over", l.state.Claim.Owner)
		}
		earlier, repeated, err := l.state.checkSequence(b, in.FromZero)
		if at.LogStart = l.state.Start; err != nil || repeated {
			at.Offset, at.MaxTime = earlier.Offset, earlier.MaxTime
			return err
		}
		if b.Has(batch.Transactional) && l.state.Producers[b.ProducerID()].Ended != in.ended {
			return refusal.New(kerr.InvalidTxnState, "the transaction has ended")
		}
		at.Offset, at.MaxTime = l.state.End, b.MaxTimestamp()
		return l.appendNext(b, w)
	})
	return at, err
}

func (l *Log) appendNext(b batch.Batch, w Write) error {
	b.SetBaseOffset(l.state.End)
	b.SetLeaderEpoch(l.epoch)
	c := l.noChange(w.Now)
	c.end = b.LastOffset() + 1
	return l.write(c, b, w.Policy)
}

// Mark ends a producer's transaction. Each of its transactions has a higher
// serial number than the last, so a marker that is repeated, however late,
// cannot end the next one.
func (l *Log) Mark(producerID int64, epoch int16, serial int32, commit bool, w Write) (Receipt, error) {
	return l.accept(w, func() error {
		if l.state.Claim.held() || serial <= l.state.Producers[producerID].Ended {
			return nil
		}
		return l.appendNext(batch.NewMarker(producerID, epoch, commit, serial, w.Now.UnixMilli()), w)
	})
}

// DeleteBefore moves the log start up to offset, or to the end if that is -1,
// and returns the log start.
func (l *Log) DeleteBefore(offset int64, w Write) (start int64, receipt Receipt, err error) {
	receipt, err = l.accept(w, func() error {
		if !l.settled() {
			return kerr.NotLeaderForPartition
		}
		if offset == -1 {
			offset = l.visible.End
		}
		if offset < 0 || offset > l.visible.End {
			return kerr.OffsetOutOfRange
		}
		c := l.noChange(w.Now)
		c.start = max(c.start, offset)
		start = c.start
		return l.write(c, nil, nil)
	})
	return start, receipt, err
}
