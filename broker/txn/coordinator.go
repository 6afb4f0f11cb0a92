// Package txn is the transaction coordinator, for both of Kafka's transaction
// versions. It decides; a [Host] stores the state and writes the markers.
//
// Invariants:
//   - A transaction's decision is stored before its first marker, and a stored
//     decision is carried out, after a restart if need be.
//   - A partition or group is stored as part of a transaction before the
//     transaction writes to it, so no write goes without a marker.
//   - At version 2 each transaction has its own epoch, so a delayed request
//     cannot touch the next one.
package txn

import (
	"cmp"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"

	"lifeboat/broker/refusal"
)

// Status is a stage of a transaction, under Kafka's name for it.
type Status string

// The stages.
const (
	Empty          Status = "Empty"
	Ongoing        Status = "Ongoing"
	PrepareCommit  Status = "PrepareCommit"
	PrepareAbort   Status = "PrepareAbort"
	CompleteCommit Status = "CompleteCommit"
	CompleteAbort  Status = "CompleteAbort"
)

// Producer is one incarnation of a producer.
type Producer struct {
	ID    int64
	Epoch int16
}

// None stands for no producer.
var None = Producer{-1, -1}

// Scope is what a transaction touches.
type Scope struct {
	Partitions map[string][]int32 `json:",omitempty"`
	Groups     []string           `json:",omitempty"`
}

// State is what is stored for a transactional id.
type State struct {
	ID       string
	Producer Producer
	// Previous held the id before the last bump and may ask for that bump
	// again. It is None once a successor has fenced it.
	Previous Producer
	// Marker is the producer that the markers of a decided transaction name.
	Marker Producer
	// Serial counts the id's decisions. Markers carry it, so that a partition can tell a repeated one.
	Serial           int32
	Status           Status
	Timeout          time.Duration
	Started, Updated time.Time
	Scope
}

// Marker ends one transaction.
type Marker struct {
	Producer
	Serial int32
	Commit bool
}

// Host does the coordinator's I/O. No effect may outlive a crash unless those of
// all calls that returned before it do.
type Host interface {
	// Save stores an id's state; nil forgets the id.
	Save(id string, state *State) error
	// Mark ends the transaction in all of scope. It may be repeated.
	Mark(scope Scope, marker Marker) error
	NewProducerID() (int64, error)
}

// Limits bound what clients may ask for.
type Limits struct {
	MaxTimeout time.Duration
	IDExpiry   time.Duration
}

// Coordinator holds every transactional id. It is safe for concurrent use.
type Coordinator struct {
	host   Host
	limits Limits
	mu     sync.Mutex
	byID   map[string]*transaction
}

type transaction struct {
	mu      sync.Mutex
	state   State // its maps and slices are replaced, never changed
	expired bool
}

// New returns a coordinator that goes on from the stored states.
func New(host Host, limits Limits, stored []State) *Coordinator {
	c := &Coordinator{host: host, limits: limits, byID: map[string]*transaction{}}
	for _, state := range stored {
		c.byID[state.ID] = &transaction{state: state}
	}
	return c
}

// lock returns the id's transaction, locked, or nil if there is none.
func (c *Coordinator) lock(id string, create bool) *transaction {
	for {
		c.mu.Lock()
		t := c.byID[id]
		if t == nil && create {
			t = &transaction{state: State{ID: id, Producer: None, Previous: None, Status: Empty}}
			c.byID[id] = t
		}
		c.mu.Unlock()
		if t == nil {
			return nil
		}
		t.mu.Lock()
		if !t.expired {
			return t
		}
		t.mu.Unlock()
	}
}

func (c *Coordinator) save(t *transaction, next State, now time.Time) error {
	next.Updated = now
	if err := c.host.Save(next.ID, &next); err != nil {
		return refusal.Unavailable(err)
	}
	t.state = next
	return nil
}

func (s *State) decided() bool { return s.Status == PrepareCommit || s.Status == PrepareAbort }

// Write runs write as part of the producer's transaction. With add, it first
// extends the transaction to scope, opening one if need be; without, scope must
// have been added before.
func (c *Coordinator) Write(id string, p Producer, scope Scope, add bool, now time.Time, write func()) error {
	t := c.lock(id, false)
	if t == nil {
		return kerr.InvalidProducerIDMapping
	}
	defer t.mu.Unlock()
	switch {
	case t.state.Producer.ID != p.ID:
		return kerr.InvalidProducerIDMapping
	case t.state.Producer.Epoch != p.Epoch:
		return kerr.ProducerFenced
	case t.state.decided():
		return kerr.ConcurrentTransactions
	}
	if t.state.Status != Ongoing || !t.state.contains(scope) {
		if !add {
			return kerr.TransactionAbortable
		}
		next := t.state
		if next.Status != Ongoing {
			next.Status, next.Started, next.Previous = Ongoing, now, None
		}
		next.Scope = next.union(scope)
		if err := c.save(t, next, now); err != nil {
			return err
		}
	}
	write()
	return nil
}

func (s Scope) contains(other Scope) bool {
	for topic, partitions := range other.Partitions {
		for _, p := range partitions {
			if _, found := slices.BinarySearch(s.Partitions[topic], p); !found {
				return false
			}
		}
	}
	return !slices.ContainsFunc(other.Groups, func(g string) bool { return !slices.Contains(s.Groups, g) })
}

func (s Scope) union(other Scope) Scope {
	both := Scope{Partitions: map[string][]int32{}, Groups: slices.Concat(s.Groups, other.Groups)}
	slices.Sort(both.Groups)
	both.Groups = slices.Compact(both.Groups)
	maps.Copy(both.Partitions, s.Partitions)
	for topic, partitions := range other.Partitions {
		all := slices.Concat(s.Partitions[topic], partitions)
		slices.Sort(all)
		both.Partitions[topic] = slices.Compact(all)
	}
	return both
}

func (c *Coordinator) ids() []string {
	c.mu.Lock()
	defer c.mu.Unlock()
	return slices.Collect(maps.Keys(c.byID))
}

// Describe returns an id's state.
func (c *Coordinator) Describe(id string) (State, bool) {
	t := c.lock(id, false)
	if t == nil {
		return State{}, false
	}
	defer t.mu.Unlock()
	return t.state, t.state.Producer != None
}

// List returns every id's state.
func (c *Coordinator) List() []State {
	var states []State
	for _, id := range c.ids() {
		if state, ok := c.Describe(id); ok {
			states = append(states, state)
		}
	}
	return states
}

// Tick aborts transactions that timed out, finishes decided ones, and forgets idle ids.
func (c *Coordinator) Tick(now time.Time) error {
	var errs []error
	for _, id := range c.ids() {
		if t := c.lock(id, false); t != nil {
			errs = append(errs, c.tick(t, now))
			t.mu.Unlock()
		}
	}
	return cmp.Or(errs...)
}

func (c *Coordinator) tick(t *transaction, now time.Time) error {
	switch s := &t.state; {
	case s.decided():
		return c.complete(t, now)
	case s.Status == Ongoing:
		if now.Sub(s.Started) > s.Timeout {
			return c.decide(t, false, true, now)
		}
	case now.Sub(s.Updated) > c.limits.IDExpiry:
		if err := c.host.Save(s.ID, nil); err != nil {
			return err
		}
		t.expired = true
		c.mu.Lock()
		defer c.mu.Unlock()
		delete(c.byID, s.ID)
	}
	return nil
}
