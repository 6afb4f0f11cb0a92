package txn

import (
	"math"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"

	"lifeboat/broker/refusal"
)

// successor returns the next incarnation. The highest epoch is never handed
// out, so that markers can always fence the one before it.
func (c *Coordinator) successor(p Producer) (Producer, error) {
	if p != None && p.Epoch < math.MaxInt16-1 {
		return Producer{p.ID, p.Epoch + 1}, nil
	}
	id, err := c.host.NewProducerID()
	return Producer{ID: id}, refusal.Unavailable(err)
}

// Init gives the id to a new incarnation, aborting any open transaction. A
// caller that names its own incarnation as have is refused if it was replaced.
func (c *Coordinator) Init(id string, timeout time.Duration, have Producer, now time.Time) (Producer, error) {
	if timeout <= 0 || timeout > c.limits.MaxTimeout {
		return None, kerr.InvalidTransactionTimeout
	}
	t := c.lock(id, true)
	defer t.mu.Unlock()
	if t.state.decided() {
		return None, kerr.ConcurrentTransactions
	}
	if have != None && t.state.Producer != None && have != t.state.Producer {
		if have != t.state.Previous {
			return None, kerr.ProducerFenced
		}
		return t.state.Producer, nil
	}
	if t.state.Status == Ongoing {
		if err := c.decide(t, false, true, now); err != nil {
			return None, err
		}
		if t.state.decided() {
			return None, kerr.ConcurrentTransactions
		}
	}
	producer, err := c.successor(t.state.Producer)
	if err != nil {
		return None, err
	}
	if err := c.save(t, State{ID: id, Producer: producer, Previous: have, Serial: t.state.Serial, Status: Empty, Timeout: timeout}, now); err != nil {
		return None, err
	}
	return producer, nil
}

// End commits or aborts. With bump (transaction version 2) it returns the
// incarnation that the producer goes on as.
func (c *Coordinator) End(id string, p Producer, commit, bump bool, now time.Time) (Producer, error) {
	t := c.lock(id, false)
	if t == nil {
		return None, kerr.InvalidProducerIDMapping
	}
	defer t.mu.Unlock()
	s := &t.state
	ended := s.Status != Empty && s.Status != Ongoing
	var err error
	switch {
	case ended && (bump && p == s.Previous && p != None || !bump && p == s.Producer):
		err = s.repeat(commit)
	case p.ID != s.Producer.ID || p == None:
		err = kerr.InvalidProducerIDMapping
	case p.Epoch != s.Producer.Epoch:
		err = kerr.ProducerFenced
	case s.decided():
		err = kerr.ConcurrentTransactions
	case s.Status == Ongoing || bump && !commit:
		// A client that cannot know whether its writes arrived may abort nothing.
		err = c.decide(t, commit, bump, now)
	default:
		err = kerr.InvalidTxnState
	}
	if err != nil {
		return None, err
	}
	return s.Producer, nil
}

// repeat answers a request to end the transaction that already ended.
func (s *State) repeat(commit bool) error {
	switch {
	case commit != (s.Status == PrepareCommit || s.Status == CompleteCommit):
		return kerr.InvalidTxnState
	case s.decided():
		return kerr.ConcurrentTransactions
	}
	return nil
}

// decide stores the outcome and tries to carry it out.
func (c *Coordinator) decide(t *transaction, commit, bump bool, now time.Time) error {
	next := t.state
	next.Status, next.Marker, next.Serial = PrepareAbort, next.Producer, next.Serial+1
	if commit {
		next.Status = PrepareCommit
	}
	if bump {
		producer, err := c.successor(next.Producer)
		if err != nil {
			return err
		}
		next.Previous, next.Producer = next.Producer, producer
		next.Marker.Epoch++
	}
	if err := c.save(t, next, now); err != nil {
		return err
	}
	_ = c.complete(t, now) // the decision stands: Tick tries again and reports the error
	return nil
}

func (c *Coordinator) complete(t *transaction, now time.Time) error {
	next := t.state
	commit := next.Status == PrepareCommit
	if err := c.host.Mark(next.Scope, Marker{next.Marker, next.Serial, commit}); err != nil {
		return err
	}
	next.Status, next.Scope = CompleteAbort, Scope{}
	if commit {
		next.Status = CompleteCommit
	}
	return c.save(t, next, now)
}
