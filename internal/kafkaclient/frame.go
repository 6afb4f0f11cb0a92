package kafkaclient

import (
	"encoding/binary"
	"net"

	"github.com/twmb/franz-go/pkg/kbin"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// A payloadRequest ends in buffers that can be written from where they are.
type payloadRequest interface {
	AppendHead(dst []byte) []byte
	Payloads() [][]byte
}

// A frame encodes requests as a list of buffers for one vectored write, so that
// large batches are not copied. It reuses its memory for the next request.
type frame struct {
	encoded []byte
	inserts []insert
	buffers net.Buffers
}

// An insert is a payload that belongs at a place in the encoded bytes.
type insert struct {
	at      int
	payload []byte
}

func (f *frame) encode(req kmsg.Request, correlation int32) (net.Buffers, int) {
	clear(f.inserts)
	f.inserts = f.inserts[:0]
	out := append(f.encoded[:0], 0, 0, 0, 0)
	out = kbin.AppendInt16(kbin.AppendInt16(out, req.Key()), req.GetVersion())
	out = kbin.AppendString(kbin.AppendInt32(out, correlation), clientID)
	if req.IsFlexible() {
		out = append(out, 0) // no tags
	}
	switch req := req.(type) {
	case *kmsg.ProduceRequest:
		out = f.appendProduce(out, req)
	case payloadRequest:
		out = req.AppendHead(out)
		for _, payload := range req.Payloads() {
			out = f.appendPayload(out, payload)
		}
	default:
		out = req.AppendTo(out)
	}
	f.encoded = out

	size, from := len(out), 0
	f.buffers = f.buffers[:0]
	for _, in := range f.inserts {
		f.buffers = append(f.buffers, out[from:in.at], in.payload)
		size, from = size+len(in.payload), in.at
	}
	f.buffers = append(f.buffers, out[from:])
	binary.BigEndian.PutUint32(out, uint32(size-4))
	return f.buffers, size
}

func (f *frame) appendPayload(out, payload []byte) []byte {
	const worthItsOwnBuffer = 4 << 10
	if len(payload) < worthItsOwnBuffer {
		return append(out, payload...)
	}
	f.inserts = append(f.inserts, insert{len(out), payload})
	return out
}

// appendProduce writes what req.AppendTo would, at version 3 or later.
func (f *frame) appendProduce(out []byte, req *kmsg.ProduceRequest) []byte {
	length, text, noTags := kbin.AppendArrayLen, kbin.AppendNullableString, []byte(nil)
	if req.IsFlexible() {
		length, text, noTags = kbin.AppendCompactArrayLen, kbin.AppendCompactNullableString, []byte{0}
	}
	out = kbin.AppendInt32(kbin.AppendInt16(text(out, req.TransactionID), req.Acks), req.TimeoutMillis)
	out = length(out, len(req.Topics))
	for i := range req.Topics {
		topic := &req.Topics[i]
		if req.Version >= 13 {
			out = kbin.AppendUuid(out, topic.TopicID)
		} else {
			out = text(out, &topic.Topic)
		}
		out = length(out, len(topic.Partitions))
		for _, p := range topic.Partitions {
			out = length(kbin.AppendInt32(out, p.Partition), len(p.Records))
			out = append(f.appendPayload(out, p.Records), noTags...)
		}
		out = append(out, noTags...)
	}
	return append(out, noTags...)
}
