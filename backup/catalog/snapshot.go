package catalog

import (
	"fmt"
	"maps"
	"net/url"
	"reflect"
	"strconv"
	"strings"
	"time"

	"lifeboat/connectors"
)

// A Snapshot is what one pipeline's topics and groups were at one time.
type Snapshot struct {
	ID       string `json:"id"`
	Pipeline string `json:"pipeline"`
	Cluster  string `json:"cluster"`
	// Time is when the source was surveyed. Every part that is not behind holds
	// all that could be read then.
	Time time.Time `json:"time"`
	// Cut tells apart the scheduled runs of a pipeline that has shards.
	Cut time.Time `json:"cut,omitzero"`
	// Contents is, in an [Entry] or a [History], the difference from the
	// pipeline's previous snapshot. Elsewhere it is whole.
	Contents

	commits []commitChange // in place of Commits, in a History
}

// Contents are a snapshot's tables, or changes to them.
type Contents struct {
	Topics  Table[Topic]          `json:"topics,omitempty"`
	Parts   Table[Part]           `json:"parts,omitempty"`   // by PartKey
	Commits Table[Commit]         `json:"commits,omitempty"` // by CommitKey
	ACLs    Table[connectors.ACL] `json:"acls,omitempty"`
}

// A Table's values are never changed in place. In a difference, nil removes a key.
type Table[V any] map[string]*V

// A Topic is a topic's shape and settings.
type Topic struct {
	ID                connectors.TopicID `json:"id,omitzero"`
	Partitions        int32              `json:"partitions"`
	ReplicationFactor int16              `json:"replication_factor"`
	Overrides         map[string]string  `json:"overrides,omitempty"`
	Inherited         map[string]string  `json:"inherited,omitempty"`
}

// A Part is the offsets of a chain that a snapshot holds for one partition.
type Part struct {
	// Chain is empty if nothing of the partition has been read.
	Chain string `json:"chain,omitempty"`
	Start int64  `json:"start"`
	End   int64  `json:"end"`
	// Behind is set if the source had records past End.
	Behind bool `json:"behind,omitempty"`
	// Gaps are the chain's latest gaps.
	Gaps []Range `json:"gaps,omitempty"`
}

// Range returns the offsets that the part holds.
func (p *Part) Range() Range { return Range{p.Start, p.End} }

// A Commit is the next offset that a group will read in one partition.
type Commit struct {
	Offset   int64  `json:"offset"`
	Metadata string `json:"metadata,omitempty"`
}

// PartKey names a partition in [Contents].
func PartKey(p connectors.Partition) string {
	return url.PathEscape(p.Topic) + "/" + strconv.Itoa(int(p.Index))
}

// CommitKey names a group's commit in [Contents].
func CommitKey(group string, p connectors.Partition) string { return PartKey(p) + "/" + group }

// ParseKey reads what [PartKey] or [CommitKey] wrote.
func ParseKey(key string) (p connectors.Partition, group string, err error) {
	topic, rest, _ := strings.Cut(key, "/")
	number, group, _ := strings.Cut(rest, "/")
	index, err := strconv.ParseInt(number, 10, 32)
	if err == nil {
		topic, err = url.PathUnescape(topic)
	}
	if err != nil {
		return p, "", fmt.Errorf("%w: %q names no partition", ErrCorrupt, key)
	}
	return connectors.Partition{Topic: topic, Index: int32(index)}, group, nil
}

// Diff returns the changes that turn c into next.
func (c *Contents) Diff(next *Contents) Contents {
	return Contents{c.Topics.diff(next.Topics), c.Parts.diff(next.Parts), c.Commits.diff(next.Commits), c.ACLs.diff(next.ACLs)}
}

// Apply makes changes to c, which is whole.
func (c *Contents) Apply(changes *Contents) {
	c.Topics.apply(changes.Topics)
	c.Parts.apply(changes.Parts)
	c.Commits.apply(changes.Commits)
	c.ACLs.apply(changes.ACLs)
}

// Clone returns contents that later changes to c leave alone.
func (c *Contents) Clone() Contents {
	return Contents{maps.Clone(c.Topics), maps.Clone(c.Parts), maps.Clone(c.Commits), maps.Clone(c.ACLs)}
}

// then adds later changes to the changes c.
func (c *Contents) then(later *Contents) {
	c.Topics.then(later.Topics)
	c.Parts.then(later.Parts)
	c.Commits.then(later.Commits)
	c.ACLs.then(later.ACLs)
}

func (t Table[V]) diff(next Table[V]) Table[V] {
	changes := Table[V]{}
	for key, v := range next {
		if !reflect.DeepEqual(t[key], v) {
			changes[key] = v
		}
	}
	for key := range t {
		if next[key] == nil {
			changes[key] = nil
		}
	}
	return changes
}

func (t *Table[V]) apply(changes Table[V]) {
	t.then(changes)
	for key, v := range changes {
		if v == nil {
			delete(*t, key)
		}
	}
}

func (t *Table[V]) then(later Table[V]) {
	if *t == nil {
		*t = make(Table[V], len(later))
	}
	maps.Copy(*t, later)
}
