package connectors

import (
	"errors"
	"fmt"
	"hash/fnv"
	"time"
)

// A Shard is the part of a pipeline that one run does. The zero Shard is the
// whole pipeline.
//
// Every shard's sink is given the whole inventory, and the engine keeps the
// source to the partitions that the shard owns. Nothing but the sink's own
// fencing keeps two runs of one shard apart.
type Shard struct {
	Index, Count int
	// Cut is the same for all shards of one scheduled or requested run, and
	// later for each later run. It is zero in a run without an end.
	Cut time.Time
}

// Whole reports whether the shard is the only one.
func (s Shard) Whole() bool { return s.Count <= 1 }

// Owns reports whether the shard reads p. A topic's partitions are dealt out in
// turn, from a shard that its name picks. Stored state depends on this rule.
func (s Shard) Owns(p Partition) bool {
	if s.Whole() {
		return true
	}
	hash := fnv.New32a()
	hash.Write([]byte(p.Topic))
	return (int64(hash.Sum32())+int64(p.Index))%int64(s.Count) == int64(s.Index)
}

// Claim returns the name under which the shard fences its predecessors. The
// first shard's is the pipeline's own, so that it fences an unsharded run too.
func (s Shard) Claim(pipeline string) string {
	if s.Index == 0 {
		return pipeline
	}
	return fmt.Sprintf("%s+%d", pipeline, s.Index)
}

// Shardable is a [Sink] that several runs may write at once, each as its
// Env.Shard. It fences by [Shard.Claim], and keeps positions by pipeline and
// partition so that they outlive a change in the number of shards.
type Shardable interface {
	// CheckShards reports why the sink's settings do not allow shards, without I/O.
	CheckShards() error
}

// A Holder is a [Sink] whose Flush may succeed while some partitions are not being stored.
type Holder interface {
	// HeldBack returns those partitions, each with the reason. It is called right
	// after each Flush, before any other method, and does no I/O.
	HeldBack() map[Partition]string
}

type superseded struct{ error }

func (s superseded) Unwrap() error { return s.error }

// Superseded marks the error of a run that a newer run of the same pipeline has
// fenced. A daemon starts a failed pipeline again, but must not take this one back.
func Superseded(err error) error { return superseded{err} }

// IsSuperseded reports whether err, or an error that it wraps, was marked by [Superseded].
func IsSuperseded(err error) bool { return errors.As(err, new(superseded)) }
