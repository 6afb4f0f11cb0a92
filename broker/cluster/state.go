// Package cluster is the broker's metadata: nodes, topics and where their
// partitions are, settings, users and ACLs. Elections are part of it.
//
// It is a state machine without I/O. A [State] never changes once made:
// [State.Apply] returns the next one, so readers need no lock, and the same
// commands in the same order give the same state on any node.
package cluster

import (
	"encoding/hex"
	"maps"
	"slices"
	"strings"

	"github.com/twmb/franz-go/pkg/kerr"

	"lifeboat/broker/refusal"
)

// Topic is one topic. Configs holds its overrides only.
type Topic struct {
	Name       string
	ID         [16]byte
	Partitions int32
	Factor     int // replicas of each new partition
	Configs    map[string]string
}

// Identity is what the cluster keeps about itself.
type Identity struct {
	ID string
	// ProducerIDLimit is above every producer id that was ever handed out.
	ProducerIDLimit int64
	// MinISR is the default of min.insync.replicas. All nodes must agree on it,
	// so it is the founding node's setting.
	MinISR int
}

// Overrides are broker settings changed at run time. Scope is a node id, or
// empty for every node.
type Overrides struct {
	Scope  string
	Values map[string]string
}

// Command is one step of the state machine; exactly one pointer is set. A
// command that has been overtaken changes nothing.
type Command struct {
	// These store one thing, or with Delete remove it.
	Identity   *Identity   `json:",omitempty"`
	Topic      *Topic      `json:",omitempty"`
	Overrides  *Overrides  `json:",omitempty"`
	Credential *Credential `json:",omitempty"`
	ACL        *ACL        `json:",omitempty"`
	Delete     bool        `json:",omitempty"`
	// Assignment, if given, has the replicas of each partition that Topic adds.
	Assignment [][]int32 `json:"-"`

	// These occur only in a cluster of several nodes.
	Seed     *State        `json:"-"`
	Register *Node         `json:"-"` // with Delete, it removes the node
	Presence *Presence     `json:"-"`
	ISR      *ISRChange    `json:"-"`
	Damage   *Damage       `json:"-"`
	Reassign *Reassignment `json:"-"`
	Elect    *Election     `json:"-"`
}

// Key names the thing that c stores. On a single node, the last command for each
// key, applied in any order, rebuilds the state.
func (c Command) Key() string {
	switch {
	case c.Topic != nil:
		return "topic/" + hex.EncodeToString(c.Topic.ID[:])
	case c.Overrides != nil:
		return "overrides/" + c.Overrides.Scope
	case c.Credential != nil:
		return "credential/" + c.Credential.Mechanism + "/" + c.Credential.User
	case c.ACL != nil:
		return "acl/" + c.ACL.key()
	}
	return "identity"
}

// State is the metadata at one moment. Its zero value is an empty cluster.
type State struct {
	// Version rises with each command that an administrator's request may depend on.
	Version     int64
	Identity    Identity
	Nodes       map[int32]Node
	Topics      map[string]*Topic      // by name
	Placements  map[string][]Placement // by topic name
	Overrides   map[string]Overrides   // by scope
	Credentials map[string]Credential
	ACLs        map[ACL]bool
	FirstEpoch  int32 // the leader epoch of a new partition

	// These serve one call of Apply.
	copied     map[string]bool // the topics whose placements it may change in place
	partitions int
}

// Apply returns the state after the commands.
func (s *State) Apply(commands ...Command) *State {
	if len(commands) > 0 && commands[0].Seed != nil && s.Identity.ID == "" {
		s = commands[0].Seed
	}
	next := &State{
		s.Version, s.Identity, copyOf(s.Nodes), copyOf(s.Topics), copyOf(s.Placements),
		copyOf(s.Overrides), copyOf(s.Credentials), copyOf(s.ACLs), s.FirstEpoch, map[string]bool{}, 0,
	}
	for _, t := range s.Topics {
		next.partitions += int(t.Partitions)
	}
	for _, c := range commands {
		if next.store(c) {
			next.Version++
		} else {
			next.steer(c)
		}
	}
	next.copied = nil
	return next
}

func (s *State) store(c Command) bool {
	switch {
	case c.Identity != nil:
		s.Identity = *c.Identity
	case c.Topic != nil && c.Delete:
		delete(s.Topics, c.Topic.Name)
		delete(s.Placements, c.Topic.Name)
	case c.Topic != nil:
		s.Topics[c.Topic.Name] = c.Topic
		s.place(c.Topic, c.Assignment)
	case c.Overrides != nil:
		set(s.Overrides, c.Overrides.Scope, *c.Overrides, c.Delete)
		s.editAll(func(*Placement) bool { return true }, func(*Placement, int) {}) // the minimum ISR may have changed
	case c.Credential != nil:
		set(s.Credentials, c.Key(), *c.Credential, c.Delete)
	case c.ACL != nil:
		set(s.ACLs, *c.ACL, true, c.Delete)
	case c.Reassign != nil:
		s.edit(c.Reassign.Partition, func(p *Placement, _ int) { p.reassign(c.Reassign.Target) })
	case c.Register != nil && c.Delete:
		delete(s.Nodes, c.Register.ID)
	default:
		return false
	}
	return true
}

func (s *State) steer(c Command) {
	switch {
	case c.Register != nil:
		s.register(*c.Register)
	case c.Presence != nil:
		s.setPresence(*c.Presence)
	case c.ISR != nil:
		s.changeISR(*c.ISR)
	case c.Damage != nil:
		s.edit(c.Damage.Partition, func(p *Placement, _ int) { p.giveUp(c.Damage.Node) })
	case c.Elect != nil:
		s.edit(c.Elect.Partition, func(p *Placement, _ int) { s.elect(p, c.Elect.Unclean) })
	}
}

func copyOf[K comparable, V any](from map[K]V) map[K]V {
	to := make(map[K]V, len(from))
	maps.Copy(to, from)
	return to
}

func set[K comparable, V any](in map[K]V, key K, value V, remove bool) {
	if remove {
		delete(in, key)
	} else {
		in[key] = value
	}
}

// TopicNames returns every topic's name, sorted.
func (s *State) TopicNames() []string { return slices.Sorted(maps.Keys(s.Topics)) }

// CheckTopicName applies Kafka's rules for a topic's name.
func CheckTopicName(name string) error {
	const maxLength = 249
	illegal := func(r rune) bool {
		return (r < 'a' || r > 'z') && (r < 'A' || r > 'Z') && (r < '0' || r > '9') && !strings.ContainsRune("._-", r)
	}
	if name == "" || name == "." || name == ".." || len(name) > maxLength || strings.ContainsFunc(name, illegal) {
		return refusal.New(kerr.InvalidTopicException,
			"topic name %q is not valid: use 1 to %d ASCII letters, digits, '.', '_' or '-'", name, maxLength)
	}
	return nil
}

// StateTopic has one partition, which holds all groups and transactions. Its leader coordinates them.
const StateTopic = "__consumer_offsets"

// Reserved reports whether Kafka keeps its own state under a topic name. Clients
// treat those names specially, so no ordinary topic may have one.
func Reserved(name string) bool {
	return name == StateTopic || name == "__transaction_state" || name == "__cluster_metadata"
}

// CollisionKey is equal for names that Kafka will not let coexist, since its
// metrics write '.' as '_'.
func CollisionKey(name string) string { return strings.ReplaceAll(name, ".", "_") }
