package standby

import (
	"bytes"

	"github.com/twmb/franz-go/pkg/kbin"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// Response answers a [Request], with its partitions in the same order.
type Response struct {
	Version    int16
	Partitions []ResponsePartition
}

// ResponsePartition is the outcome for one partition. State is the state after
// the operation, or the state that caused an [Error]. The reply to a successful
// append leaves out the owner and the checkpoint, which the writer knows.
type ResponsePartition struct {
	Topic        string
	Partition    int32
	TopicID      [16]byte // of the target topic
	ErrorCode    int16    // see Err
	ErrorMessage string
	State
}

// Key implements kmsg.Response.
func (*Response) Key() int16 { return Key }

// MaxVersion implements kmsg.Response.
func (*Response) MaxVersion() int16 { return 0 }

// SetVersion implements kmsg.Response.
func (r *Response) SetVersion(v int16) { r.Version = v }

// GetVersion implements kmsg.Response.
func (r *Response) GetVersion() int16 { return r.Version }

// IsFlexible implements kmsg.Response: the headers carry no tags.
func (*Response) IsFlexible() bool { return false }

// RequestKind implements kmsg.Response.
func (r *Response) RequestKind() kmsg.Request { return &Request{Version: r.Version} }

// AppendTo appends the body.
func (r *Response) AppendTo(dst []byte) []byte {
	dst = kbin.AppendArrayLen(dst, len(r.Partitions))
	for i := range r.Partitions {
		p := &r.Partitions[i]
		dst = kbin.AppendString(dst, p.Topic)
		dst = kbin.AppendInt32(dst, p.Partition)
		dst = kbin.AppendUuid(dst, p.TopicID)
		dst = kbin.AppendInt16(dst, p.ErrorCode)
		dst = kbin.AppendString(dst, p.ErrorMessage)
		dst = kbin.AppendInt64(dst, p.End)
		dst = kbin.AppendInt64(dst, p.LogStart)
		dst = kbin.AppendUuid(dst, p.SourceTopicID)
		dst = kbin.AppendString(dst, p.Owner)
		dst = kbin.AppendInt64(dst, p.Epoch)
		dst = kbin.AppendBool(dst, p.Released)
		dst = kbin.AppendNullableBytes(dst, p.Checkpoint)
	}
	return dst
}

// ReadFrom decodes a body, keeping no reference to src.
func (r *Response) ReadFrom(src []byte) error {
	in := kbin.Reader{Src: src}
	r.Partitions = nil
	for n := in.ArrayLen(); n > 0 && in.Ok(); n-- {
		r.Partitions = append(r.Partitions, ResponsePartition{
			Topic: in.String(), Partition: in.Int32(), TopicID: in.Uuid(),
			ErrorCode: in.Int16(), ErrorMessage: in.String(),
			State: State{
				End: in.Int64(), LogStart: in.Int64(), SourceTopicID: in.Uuid(), Owner: in.String(),
				Epoch: in.Int64(), Released: in.Bool(), Checkpoint: bytes.Clone(in.NullableBytes()),
			},
		})
	}
	if !in.Ok() || len(in.Src) > 0 {
		return errMalformed
	}
	return nil
}
