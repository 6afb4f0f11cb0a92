// Package standby defines the bundled broker's one private request, which
// writes batches at their original offsets. A broker that lists [Key] in
// ApiVersions is the bundled broker.
//
// A partition is free, claimed or released. [Claim] gives it to one owner and
// shuts out ordinary producers, [Append] fills it, and [Release] hands it to
// ordinary producers and fences the owner.
//
// Invariants:
//   - Each partition of a request succeeds or fails alone, and atomically: its
//     batches, end, log start and checkpoint all take effect or none does.
//   - A reply is sent only once everything that it reports is durable.
//   - Requests on one connection are applied and answered in order, so a writer
//     may send many before it reads a reply. Once an append is refused, those
//     behind it that expect its end are refused too.
//   - Readers see appended records only once they are durable.
//
// [Request] and [Response] implement the kmsg interfaces. franz-go sends only
// the keys in its kgo.MaxVersions, so a client must add [Key] to that set.
package standby

import (
	"fmt"

	"github.com/twmb/franz-go/pkg/kerr"
)

const (
	// Key is the request's API key, far above those that Kafka assigns.
	Key int16 = 19522
	// MaxCheckpointBytes bounds a partition's checkpoint.
	MaxCheckpointBytes = 4096
)

// Op is what a request does to each of its partitions.
type Op int8

const (
	// Describe changes nothing and reports each partition's [State].
	Describe Op = iota

	// Claim makes Request.Owner the partition's writer under a new epoch, which
	// fences every earlier writer, and records SourceTopicID. The checkpoint
	// stays, unless the owner or the source topic changes.
	//
	// It is refused for a partition that ordinary producers have ever written
	// to and nobody claimed ([ErrForeignRecords]), that another owner holds
	// ([ErrOtherOwner]), whose end is above 0 and came from another source
	// topic ([ErrOtherSource]), or that was released ([ErrReleased]). With
	// Reclaim set, a released partition is claimed again, by any owner and for
	// any source, provided that its end is ExpectedEnd ([ErrWrongEnd]) and no
	// transaction is open in it.
	Claim

	// Append adds Batches at their own offsets, moves the end to NewEnd, and
	// stores LogStart and Checkpoint if they are given. Epoch must be the
	// current one ([ErrFenced], [ErrReleased]) and ExpectedEnd the current end
	// ([ErrWrongEnd]). An append without batches creates no file.
	Append

	// Release admits ordinary producers and fences the writer for good. Epoch
	// must be the current one, or [AnyEpoch]. It stores Checkpoint if one is
	// given. On a released or free partition it succeeds and changes nothing.
	Release
)

// AnyEpoch lets [Release] fence whichever writer holds the partition.
const AnyEpoch int64 = -1

// State is what the broker keeps for a partition.
type State struct {
	End           int64    // the offset after the last, gaps included
	LogStart      int64    // the first offset that can be read
	SourceTopicID [16]byte // as given to Claim
	Owner         string   // empty if the partition was never claimed
	Epoch         int64    // 0 until the first claim
	Released      bool
	Checkpoint    []byte // opaque to the broker
}

// Error is a refusal that only this request has. Others use Kafka's codes.
type Error int16

// The refusals. None is cured by sending the same request again.
const (
	ErrFenced Error = 19000 + iota
	ErrWrongEnd
	ErrForeignRecords
	ErrOtherOwner
	ErrOtherSource
	ErrReleased
)

func (e Error) Error() string {
	switch e {
	case ErrFenced:
		return "another writer has claimed the partition"
	case ErrWrongEnd:
		return "the partition does not end where the writer expects"
	case ErrForeignRecords:
		return "the partition holds records from ordinary producers"
	case ErrOtherOwner:
		return "the partition belongs to another pipeline"
	case ErrOtherSource:
		return "the partition holds records of another source topic"
	case ErrReleased:
		return "the partition was released to ordinary producers"
	}
	return fmt.Sprintf("standby error %d", int16(e))
}

// Err returns nil, or an error that wraps an [Error] or a *kerr.Error.
func (p *ResponsePartition) Err() error {
	err := kerr.ErrorForCode(p.ErrorCode)
	if p.ErrorCode >= int16(ErrFenced) {
		err = Error(p.ErrorCode)
	}
	if err == nil || p.ErrorMessage == "" {
		return err
	}
	return fmt.Errorf("%s: %w", p.ErrorMessage, err)
}
