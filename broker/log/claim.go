package log

import (
	"bytes"

	"github.com/twmb/franz-go/pkg/kerr"

	"lifeboat/broker/refusal"
	"lifeboat/internal/batch"
	"lifeboat/internal/standby"
)

// claim is a pipeline's hold on a log. Package standby states the rules.
type claim struct {
	Owner      string
	Epoch      int64
	Source     [16]byte
	Released   bool
	Checkpoint []byte
}

func (c *claim) held() bool { return c.Epoch > 0 && !c.Released }

func (c *claim) equal(other *claim) bool {
	return c.Epoch == other.Epoch && c.Released == other.Released && bytes.Equal(c.Checkpoint, other.Checkpoint)
}

// Standby applies one operation of the private request and returns the state
// that follows, or the one that caused a refusal.
func (l *Log) Standby(op standby.Op, owner string, p *standby.RequestPartition, w Write) (standby.State, Receipt, error) {
	var after standby.State
	data, err := checkStandby(op, owner, p, w.LeaderEpoch)
	if err != nil {
		return after, Receipt{}, err
	}
	receipt, err := l.accept(w, func() error {
		c := l.noChange(w.Now)
		var err error
		switch op {
		case standby.Claim:
			c.claim, err = l.state.claimFor(owner, p)
		case standby.Append:
			c.claim, err = l.state.claimAfterAppend(p)
			c.start, c.end = max(c.start, p.LogStart), p.NewEnd
		case standby.Release:
			c.claim, err = l.state.claimAfterRelease(p)
		case standby.Describe:
		}
		if c.claim != nil {
			err = l.write(c, data, w.Policy)
		}
		held := l.state.Claim
		after = standby.State{
			End: l.state.End, LogStart: l.state.Start, SourceTopicID: held.Source,
			Owner: held.Owner, Epoch: held.Epoch, Released: held.Released, Checkpoint: held.Checkpoint,
		}
		return err
	})
	return after, receipt, err
}

// checkStandby does the checks that need no lock, and returns the batches to append.
func checkStandby(op standby.Op, owner string, p *standby.RequestPartition, leaderEpoch int32) ([]byte, error) {
	switch {
	case op < standby.Describe || op > standby.Release:
		return nil, refusal.New(kerr.InvalidRequest, "unknown operation %d", op)
	case len(p.Checkpoint) > standby.MaxCheckpointBytes:
		return nil, refusal.New(kerr.InvalidRequest, "the checkpoint has %d bytes, above the limit of %d", len(p.Checkpoint), standby.MaxCheckpointBytes)
	case op == standby.Claim && owner == "":
		return nil, refusal.New(kerr.InvalidRequest, "a claim needs an owner")
	case op != standby.Append:
		return nil, nil
	}
	var data []byte
	if len(p.Batches) == 1 {
		data = p.Batches[0]
	} else {
		data = bytes.Join(p.Batches, nil)
	}
	next, err := verifyRun(data, p.ExpectedEnd)
	if err != nil {
		return nil, refusal.New(kerr.CorruptMessage, "%v", err)
	}
	const maxOffset = 1 << 62 // leaves room for whatever producers add later
	if p.NewEnd < next || p.LogStart > p.NewEnd || p.NewEnd > maxOffset {
		return nil, refusal.New(kerr.InvalidRequest, "the new end %d must be at least %d and the log start %d, and at most 2^62", p.NewEnd, next, p.LogStart)
	}
	for b := range batch.All(data) {
		if b.ProducerID() >= 0 || b.Has(batch.Transactional|batch.Control) {
			return nil, refusal.New(kerr.InvalidRecord, "the batch at offset %d still names its source's producer or transaction", b.BaseOffset())
		}
		b.SetLeaderEpoch(leaderEpoch)
	}
	return data, nil
}

func (s *state) claimFor(owner string, p *standby.RequestPartition) (*claim, error) {
	old := s.Claim
	switch {
	case old.Epoch == 0 && s.End > 0:
		return nil, standby.ErrForeignRecords
	case old.Released && !p.Reclaim:
		return nil, standby.ErrReleased
	case old.Released && (s.End != p.ExpectedEnd || len(s.Open) > 0):
		return nil, standby.ErrWrongEnd
	case old.held() && old.Owner != owner:
		return nil, standby.ErrOtherOwner
	case old.held() && old.Source != p.SourceTopicID && s.End > 0:
		return nil, standby.ErrOtherSource
	}
	next := &claim{Owner: owner, Epoch: old.Epoch + 1, Source: p.SourceTopicID}
	if old.Owner == owner && old.Source == next.Source {
		next.Checkpoint = old.Checkpoint
	}
	return next, nil
}

func (s *state) claimAfterAppend(p *standby.RequestPartition) (*claim, error) {
	switch {
	case s.Claim.Released:
		return nil, standby.ErrReleased
	case s.Claim.Epoch == 0 || s.Claim.Epoch != p.Epoch:
		return nil, standby.ErrFenced
	case s.End != p.ExpectedEnd:
		return nil, standby.ErrWrongEnd
	}
	return s.Claim.with(p.Checkpoint), nil
}

func (s *state) claimAfterRelease(p *standby.RequestPartition) (next *claim, err error) {
	switch {
	case !s.Claim.held():
	case p.Epoch != standby.AnyEpoch && p.Epoch != s.Claim.Epoch:
		err = standby.ErrFenced
	default:
		next = s.Claim.with(p.Checkpoint)
		next.Released = true
	}
	return next, err
}

func (c *claim) with(checkpoint []byte) *claim {
	next := *c
	if checkpoint != nil {
		next.Checkpoint = bytes.Clone(checkpoint)
	}
	return &next
}
