// Package group is the group coordinator: committed offsets, the classic
// rebalance protocol and the consumer protocol of KIP-848. It does no I/O of
// its own, and takes the time as an argument.
//
// Invariants:
//   - An offset is handed to the host before it is taken into memory.
//   - A group's members all speak one protocol; an empty group may switch.
//   - Under the consumer protocol no partition is ever owned by two members.
package group

import (
	"crypto/rand"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"

	"lifeboat/broker/cluster"
	"lifeboat/broker/refusal"
	"lifeboat/broker/table"
)

// Host is what the coordinator needs from the broker.
type Host interface {
	// Put stores [Record] values, all or none, in the order of the calls.
	Put(entries ...table.Entry) error
	Metadata() *cluster.State
}

// Limits are the broker's settings for groups.
type Limits struct {
	MinSession, MaxSession time.Duration
	InitialDelay           time.Duration
	ConsumerSession        time.Duration
	ConsumerHeartbeat      time.Duration
	OffsetRetention        time.Duration
	MaxMembers             int
}

// Client is where a request came from.
type Client struct{ ID, Host string }

// Record is one stored fact about a group; one of its pointers is set.
type Record struct {
	Group    string
	Offset   *storedOffset `json:",omitempty"`
	Header   *header       `json:",omitempty"`
	Consumer *consumer     `json:",omitempty"`
}

// header is the stored part of a group, bar offsets and consumer-protocol members.
type header struct {
	Modern       bool // uses the consumer protocol
	Epoch        int32
	ProtocolType string
	Protocol     string
	Leader       string
	Members      map[string]*member
	EmptySince   time.Time
}

type group struct {
	id string
	header
	offsets map[Partition]Offset
	pending map[int64]map[Partition]Offset // by the producer whose transaction holds them
	dirty   map[string]any                 // records of membership that the host does not have yet

	phase    phase
	deadline time.Time            // of the phase
	notUntil time.Time            // a new group waits this long for more members
	expected map[string]time.Time // ids handed to members that have yet to join with them

	consumers map[string]*consumer
	targetFor *cluster.State // the metadata that the targets follow
	owners    map[topicPartition]string
}

// Coordinator holds every group. It is safe for concurrent use.
type Coordinator struct {
	host   Host
	limits Limits
	mu     sync.Mutex
	groups map[string]*group
	awake  map[*group]bool // all that may have something for Tick to do
}

// New returns a coordinator that goes on from the stored records. Members keep
// their assignments and have a full session to come back.
func New(host Host, limits Limits, stored []Record, now time.Time) *Coordinator {
	c := &Coordinator{host: host, limits: limits, groups: map[string]*group{}, awake: map[*group]bool{}}
	for _, r := range stored {
		switch g := c.ensure(r.Group); {
		case r.Offset != nil:
			g.setOffset(r.Offset.Producer, r.Offset.Partition, r.Offset.Offset)
		case r.Header != nil:
			g.header = *r.Header
			if g.Members == nil {
				g.Members = map[string]*member{}
			}
			for _, m := range g.Members {
				g.phase, m.seen, m.synced = stable, now, true
			}
		case r.Consumer != nil:
			g.restoreConsumer(r.Consumer, now)
		}
	}
	return c
}

func (c *Coordinator) ensure(id string) *group {
	g := c.groups[id]
	if g == nil {
		g = &group{
			id: id, phase: empty, header: header{Members: map[string]*member{}},
			offsets: map[Partition]Offset{}, pending: map[int64]map[Partition]Offset{}, dirty: map[string]any{},
			expected: map[string]time.Time{}, consumers: map[string]*consumer{}, owners: map[topicPartition]string{},
		}
		c.groups[id] = g
	}
	c.awake[g] = true
	return g
}

func (g *group) size() int { return len(g.Members) + len(g.consumers) }

func (g *group) headerKey() string { return "group/" + g.id }

func (g *group) saveHeader() {
	h := g.header
	h.Members = make(map[string]*member, len(g.Members))
	for id, m := range g.Members {
		h.Members[id] = new(*m)
	}
	g.dirty[g.headerKey()] = Record{Group: g.id, Header: &h}
}

// flush stores changes of membership. If storage fails they wait for the next
// tick and the group goes on, so that a full disk does not stop consumers.
func (c *Coordinator) flush(g *group) {
	if len(g.dirty) > 0 && c.host.Put(g.dirtyEntries()...) == nil {
		clear(g.dirty)
	}
}

func (g *group) dirtyEntries() []table.Entry {
	entries := make([]table.Entry, 0, len(g.dirty))
	for key, value := range g.dirty {
		entries = append(entries, table.Entry{Key: key, Value: value})
	}
	return entries
}

func newMemberID(prefix string) string {
	const maxPrefix = 255
	return prefix[:min(len(prefix), maxPrefix)] + "-" + rand.Text()
}

// Tick removes silent members and ends phases that have run out of time.
func (c *Coordinator) Tick(now time.Time) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for g := range c.awake {
		if g.Modern {
			c.tickConsumers(g, now)
		} else {
			c.tickClassic(g, now)
		}
		if c.flush(g); g.size()+len(g.expected)+len(g.dirty) == 0 {
			delete(c.awake, g)
		}
	}
}

// Delete removes an empty group and its offsets.
func (c *Coordinator) Delete(id string) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	g := c.groups[id]
	switch {
	case g == nil:
		return kerr.GroupIDNotFound
	case g.size() > 0:
		return kerr.NonEmptyGroup
	}
	return c.remove(g)
}

func (c *Coordinator) remove(g *group) error {
	if err := c.dropOffsets(g, func(Partition, Offset) bool { return true }); err != nil {
		return err
	}
	g.dirty[g.headerKey()] = nil
	if err := c.host.Put(g.dirtyEntries()...); err != nil {
		return refusal.Unavailable(err)
	}
	delete(c.groups, g.id)
	delete(c.awake, g)
	return nil
}

// Summary is a group's line in a listing.
type Summary struct{ ID, Type, ProtocolType, State string }

// List returns every group, by id.
func (c *Coordinator) List() []Summary {
	c.mu.Lock()
	defer c.mu.Unlock()
	var all []Summary
	for _, id := range slices.Sorted(maps.Keys(c.groups)) {
		if g := c.groups[id]; g.Modern {
			all = append(all, Summary{id, "consumer", g.ProtocolType, g.consumerState()})
		} else {
			all = append(all, Summary{id, "classic", g.ProtocolType, string(g.phase)})
		}
	}
	return all
}
