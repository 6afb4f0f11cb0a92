// Package catalog is the record of what a repository holds.
//
// The catalog is a sequence of entries, each created only if its number is
// free. That one step commits data, orders writers and fences stale ones.
// Entries are never changed or deleted. Applying them in order gives the
// [Head], which is all that a backup needs and whose size does not depend on
// the past, and the [History], which readers and prune need. Only [Log] does I/O.
package catalog

import (
	"fmt"
	"net/url"
	"time"

	"lifeboat/backup/object"
	"lifeboat/connectors"
)

// Version is the newest repository format that this program reads, and the one that it writes.
const Version = 1

// An Entry is one commit. Its parts take effect in the order of the fields.
type Entry struct {
	Version int       `json:"version"`
	Seq     int64     `json:"seq"`
	Time    time.Time `json:"time"`
	// Nonce lets a writer know its own entry after a lost reply.
	Nonce string `json:"nonce"`
	// Base is the last entry, up to this one, that has a Reset.
	Base int64 `json:"base,omitempty"`
	// Summary is the head before this entry, so that a backup need read no earlier one.
	Summary *Head `json:"-"`
	// Reset replaces all that earlier entries said.
	Reset *History `json:"-"`

	// Run is the state of the run that wrote the entry, if one did.
	Run      *Run      `json:"run,omitempty"`
	Advances []Advance `json:"advances,omitempty"`
	Share    *Share    `json:"share,omitempty"`
	Snapshot *Snapshot `json:"snapshot,omitempty"`
	Damage   []Damage  `json:"damage,omitempty"`
	Prune    *Prune    `json:"prune,omitempty"`
}

// A Run is one attempt to back up, and the only one of its name that may commit.
type Run struct {
	Name string `json:"name"`
	// Epoch is the number of the entry that began the run. Its objects' names carry it.
	Epoch int64 `json:"epoch"`
	// Owner is the same for the runs of one process that retries.
	Owner string    `json:"owner"`
	Seen  time.Time `json:"seen"`
	Ended bool      `json:"ended,omitempty"`
}

// A Stream is one partition of one cluster, as some processors left it. Pipelines
// that read the same stream share its data.
type Stream struct {
	Cluster   string `json:"cluster"`
	Transform string `json:"transform,omitempty"`
	connectors.Partition
}

// Key names the stream in a [Head].
func (s Stream) Key() string {
	return fmt.Sprintf("%s/%s/%s/%d", url.PathEscape(s.Cluster), url.PathEscape(s.Transform), url.PathEscape(s.Topic), s.Index)
}

// An Origin identifies a chain: one unbroken reading of a stream.
type Origin struct {
	ID string `json:"chain"`
	Stream
	TopicID connectors.TopicID `json:"topic_id,omitzero"`
	Begun   time.Time          `json:"begun"`
}

// An Extent is an object's place in a chain.
type Extent struct {
	object.Ref
	// Skip, if set, is the offset below which an earlier object has the same records.
	Skip int64 `json:"skip,omitempty"`
}

// From returns the first offset that the extent answers for.
func (e *Extent) From() int64 { return max(e.First, e.Skip) }

// A Range is the offsets from From up to but not including To.
type Range struct {
	From int64 `json:"from"`
	To   int64 `json:"to"`
}

// Overlaps reports whether the ranges share an offset.
func (r Range) Overlaps(other Range) bool { return max(r.From, other.From) < min(r.To, other.To) }

// An Advance adds to a chain. One whose chain is not its stream's newest begins that chain.
type Advance struct {
	Origin
	Extents []Extent `json:"extents,omitempty"`
	// Gaps are offsets that the source deleted before they were read.
	Gaps []Range             `json:"gaps,omitempty"`
	Next connectors.Position `json:"next"`
	// Full is set once the chain has reached the end of its partition.
	Full bool `json:"full,omitempty"`
	// Behind is set if the source had records past Next.
	Behind bool `json:"behind,omitempty"`
}

// Damage says that a stream's newest chain cannot be read below an offset.
type Damage struct {
	Stream string `json:"stream"`
	Chain  string `json:"chain"`
	Below  int64  `json:"below"`
}

// A Prune drops snapshots, and moves objects that nothing needs to the trash.
type Prune struct {
	Snapshots []string `json:"snapshots,omitempty"`
	Cuts      []Cut    `json:"cuts,omitempty"`
	// Fence names runs that may commit no more.
	Fence []string `json:"fence,omitempty"`
	// Orphans are objects that ended runs never committed.
	Orphans []string `json:"orphans,omitempty"`
	// Deleted are objects from the trash that are gone now.
	Deleted []string `json:"deleted,omitempty"`
}

// A Cut takes objects out of a chain.
type Cut struct {
	Stream  string   `json:"stream"`
	Chain   string   `json:"chain"`
	Objects []string `json:"objects,omitempty"`
	// Floor is the offset after the last of them.
	Floor int64 `json:"floor,omitempty"`
	// Whole removes the chain itself.
	Whole bool `json:"whole,omitempty"`
}
