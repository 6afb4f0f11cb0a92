package standby

import (
	"errors"

	"github.com/twmb/franz-go/pkg/kbin"
	"github.com/twmb/franz-go/pkg/kmsg"
)

var errMalformed = errors.New("malformed standby message")

// Request applies one [Op] to many partitions. On the wire all batches come
// last, so a client can send [Request.AppendHead] and then its own buffers.
// A frame may be as large as the broker's request limit, 100 MiB by default;
// a few MiB each with several in flight is fastest.
type Request struct {
	Version    int16
	Op         Op
	Owner      string // Claim: the pipeline's name, not empty
	Partitions []RequestPartition
}

// RequestPartition is one partition's part of a request. Each field names the
// operations that read it.
type RequestPartition struct {
	Topic     string
	Partition int32
	// TopicID, unless zero, must be the target topic's id (UNKNOWN_TOPIC_ID),
	// which tells a recreated topic from the one that was claimed.
	TopicID [16]byte

	SourceTopicID [16]byte // Claim
	Reclaim       bool     // Claim
	Epoch         int64    // Append, Release
	ExpectedEnd   int64    // Append, and Claim with Reclaim

	// NewEnd (Append) is at least ExpectedEnd and above every appended offset.
	NewEnd int64
	// LogStart (Append) deletes the records below it, and is at most NewEnd.
	// A value at or below the current log start, such as 0, changes nothing.
	LogStart int64
	// Checkpoint (Append, Release) replaces the stored one unless it is nil.
	Checkpoint []byte

	// Batches (Append) joined together are whole magic 2 batches with valid
	// CRCs, in rising order, none with a base offset below ExpectedEnd. Gaps
	// between batches and compaction's holes within them are allowed. None may
	// be a control or transactional batch or carry a producer id. They are
	// stored as they are, whatever the topic's size, timestamp and compression
	// settings, except for the leader epoch. A decoded request has at most one
	// element, which aliases the frame.
	Batches [][]byte
}

// Key implements kmsg.Request.
func (*Request) Key() int16 { return Key }

// MaxVersion implements kmsg.Request.
func (*Request) MaxVersion() int16 { return 0 }

// SetVersion implements kmsg.Request.
func (r *Request) SetVersion(v int16) { r.Version = v }

// GetVersion implements kmsg.Request.
func (r *Request) GetVersion() int16 { return r.Version }

// IsFlexible implements kmsg.Request: the headers carry no tags.
func (*Request) IsFlexible() bool { return false }

// ResponseKind implements kmsg.Request.
func (r *Request) ResponseKind() kmsg.Response { return &Response{Version: r.Version} }

// AppendTo appends the whole body: the head, then the payloads.
func (r *Request) AppendTo(dst []byte) []byte {
	dst = r.AppendHead(dst)
	for _, payload := range r.Payloads() {
		dst = append(dst, payload...)
	}
	return dst
}

// AppendHead appends the part of the body that precedes [Request.Payloads].
func (r *Request) AppendHead(dst []byte) []byte {
	dst = kbin.AppendInt8(dst, int8(r.Op))
	dst = kbin.AppendString(dst, r.Owner)
	dst = kbin.AppendArrayLen(dst, len(r.Partitions))
	for i := range r.Partitions {
		p := &r.Partitions[i]
		dst = kbin.AppendString(dst, p.Topic)
		dst = kbin.AppendInt32(dst, p.Partition)
		dst = kbin.AppendUuid(dst, p.TopicID)
		dst = kbin.AppendUuid(dst, p.SourceTopicID)
		dst = kbin.AppendBool(dst, p.Reclaim)
		for _, n := range [...]int64{p.Epoch, p.ExpectedEnd, p.NewEnd, p.LogStart} {
			dst = kbin.AppendInt64(dst, n)
		}
		dst = kbin.AppendNullableBytes(dst, p.Checkpoint)
		var size int64
		for _, b := range p.Batches {
			size += int64(len(b))
		}
		dst = kbin.AppendInt64(dst, size)
	}
	return dst
}

// Payloads returns, without copying them, the buffers that end the body.
func (r *Request) Payloads() [][]byte {
	var payloads [][]byte
	for i := range r.Partitions {
		payloads = append(payloads, r.Partitions[i].Batches...)
	}
	return payloads
}

// ReadFrom decodes a body. Checkpoints and batches alias src.
func (r *Request) ReadFrom(src []byte) error {
	in := kbin.Reader{Src: src}
	r.Op, r.Owner, r.Partitions = Op(in.Int8()), in.String(), nil
	var sizes []int64
	for n := in.ArrayLen(); n > 0 && in.Ok(); n-- {
		r.Partitions = append(r.Partitions, RequestPartition{
			Topic: in.String(), Partition: in.Int32(), TopicID: in.Uuid(),
			SourceTopicID: in.Uuid(), Reclaim: in.Bool(),
			Epoch: in.Int64(), ExpectedEnd: in.Int64(), NewEnd: in.Int64(), LogStart: in.Int64(),
			Checkpoint: in.NullableBytes(),
		})
		sizes = append(sizes, in.Int64())
	}
	for i, size := range sizes {
		if size < 0 || size > int64(len(in.Src)) {
			return errMalformed
		}
		if size > 0 {
			r.Partitions[i].Batches = [][]byte{in.Span(int(size))}
		}
	}
	if !in.Ok() || len(in.Src) > 0 {
		return errMalformed
	}
	return nil
}
