// Package cluster is the broker's metadata: topics, settings, users and ACLs.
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
	Configs    map[string]string
}

// Identity is what the cluster keeps about itself.
type Identity struct {
	ID string
	// ProducerIDLimit is above every producer id that was ever handed out.
	ProducerIDLimit int64
}

// Overrides are broker settings changed at run time. Scope is a node id, or
// empty for every node.
type Overrides struct {
	Scope  string
	Values map[string]string
}

// Command stores or deletes one thing; exactly one pointer is set.
type Command struct {
	Delete     bool        `json:",omitempty"`
	Identity   *Identity   `json:",omitempty"`
	Topic      *Topic      `json:",omitempty"`
	Overrides  *Overrides  `json:",omitempty"`
	Credential *Credential `json:",omitempty"`
	ACL        *ACL        `json:",omitempty"`
}

// Key names the thing that c changes. The last command for each key, applied
// in any order, rebuilds the state.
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
	Identity    Identity
	Topics      map[string]*Topic    // by name
	Overrides   map[string]Overrides // by scope
	Credentials map[string]Credential
	ACLs        map[ACL]bool
}

// Apply returns the state after the commands.
func (s *State) Apply(commands ...Command) *State {
	next := &State{s.Identity, copyOf(s.Topics), copyOf(s.Overrides), copyOf(s.Credentials), copyOf(s.ACLs)}
	for _, c := range commands {
		switch {
		case c.Identity != nil:
			next.Identity = *c.Identity
		case c.Topic != nil:
			set(next.Topics, c.Topic.Name, c.Topic, c.Delete)
		case c.Overrides != nil:
			set(next.Overrides, c.Overrides.Scope, *c.Overrides, c.Delete)
		case c.Credential != nil:
			set(next.Credentials, c.Key(), *c.Credential, c.Delete)
		case c.ACL != nil:
			set(next.ACLs, *c.ACL, true, c.Delete)
		}
	}
	return next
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

// Reserved reports whether Kafka keeps its own state under a topic name. Clients
// treat those names specially, so no ordinary topic may have one.
func Reserved(name string) bool {
	return name == "__consumer_offsets" || name == "__transaction_state" || name == "__cluster_metadata"
}

// CollisionKey is equal for names that Kafka will not let coexist, since its
// metrics write '.' as '_'.
func CollisionKey(name string) string { return strings.ReplaceAll(name, ".", "_") }
