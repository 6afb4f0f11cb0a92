package broker

import (
	"errors"

	"github.com/twmb/franz-go/pkg/kerr"

	"lifeboat/broker/cluster"
	"lifeboat/broker/log"
	"lifeboat/broker/refusal"
	"lifeboat/internal/batch"
)

// intake is the part of a topic's settings that says what producers may write.
type intake struct {
	maxBytes, segmentBytes int64
	needsKeys              bool
	appendTime             bool
	before, after          int64 // how far, in milliseconds, a timestamp may be from now
	recode                 bool
	codec                  batch.Codec
}

func intakeOf(l cluster.Layers, policy log.Policy) intake {
	in := intake{
		maxBytes: l.Int("max.message.bytes"), segmentBytes: policy.SegmentBytes, needsKeys: policy.Compact,
		appendTime: l.Text("message.timestamp.type") == "LogAppendTime",
		before:     l.Int("message.timestamp.before.max.ms"), after: l.Int("message.timestamp.after.max.ms"),
	}
	if name := l.Text("compression.type"); name != "producer" {
		in.recode = true
		in.codec, _ = batch.ParseCodec(name) // "uncompressed" is the one name that it does not know, and gives None
	}
	return in
}

// oneBatch checks that a partition's records are exactly one batch.
func oneBatch(records []byte, version int16) (batch.Batch, error) {
	b, rest, err := batch.Next(records)
	switch {
	case errors.Is(err, batch.ErrCorrupt):
		return nil, refusal.New(kerr.CorruptMessage, "%v", err)
	case err != nil || len(rest) > 0:
		return nil, refusal.New(kerr.InvalidRecord, "a partition takes exactly one whole record batch of magic 2 in a request")
	case b.Codec() == batch.Zstd && version < 7:
		return nil, kerr.UnsupportedCompressionType
	}
	return b, nil
}

// admit checks a producer's batch as Kafka does and returns what to store:
// the batch itself, perhaps patched, or a copy under the topic's codec.
func (in *intake) admit(b batch.Batch, decoder *batch.Decoder, now int64) (batch.Batch, error) {
	if err := in.checkHeader(b); err != nil {
		return nil, err
	}
	if in.appendTime && b.Has(batch.LogAppendTime) {
		return nil, refusal.New(kerr.InvalidTimestamp, "a producer may not set a batch's timestamp type to LogAppendTime")
	}
	attributes, latest := b.Attributes()&^batch.LogAppendTime, b.MaxTimestamp()
	patched := attributes != b.Attributes()
	b.SetAttributes(attributes)
	want, err := in.checkRecords(b, decoder, now)
	if err != nil {
		return nil, err
	}
	if in.appendTime {
		want, patched = now, true
		b.SetAttributes(attributes | batch.LogAppendTime)
	}
	if patched || want != latest {
		b.SetMaxTimestamp(want)
		b.Seal()
	}
	if in.recode && b.Codec() != in.codec {
		if b, err = decoder.Recode(nil, b, in.codec); err != nil {
			return nil, refusal.New(kerr.InvalidRecord, "%v", err)
		}
	}
	return b, in.checkSize(b)
}

func (in *intake) checkSize(b batch.Batch) error {
	if int64(len(b)) > in.maxBytes {
		return refusal.New(kerr.MessageTooLarge, "the batch has %d bytes, above the topic's max.message.bytes of %d", len(b), in.maxBytes)
	}
	if int64(len(b)) > in.segmentBytes {
		return refusal.New(kerr.RecordListTooLarge, "the batch has %d bytes, above the topic's segment.bytes of %d", len(b), in.segmentBytes)
	}
	return nil
}

func (in *intake) checkHeader(b batch.Batch) error {
	if b.BaseOffset() != 0 {
		return refusal.New(kerr.InvalidRecord, "a produced batch must have base offset 0, not %d", b.BaseOffset())
	}
	if err := in.checkSize(b); err != nil {
		return err
	}
	if err := b.Verify(); err != nil {
		if resealed := batch.Batch(append([]byte(nil), b...)); sealedAlike(resealed, b) {
			return refusal.New(kerr.InvalidRecord, "%v", err)
		}
		return refusal.New(kerr.CorruptMessage, "%v", err)
	}
	switch {
	case b.Count() <= 0 || !b.Dense():
		return refusal.New(kerr.InvalidRecord, "the batch spans %d offsets but counts %d records", b.LastOffset()+1, b.Count())
	case b.Has(batch.Control):
		return refusal.New(kerr.InvalidRecord, "clients may not write control batches")
	case b.ProducerID() >= 0 && (b.BaseSequence() < 0 || b.ProducerEpoch() < 0), b.ProducerID() < 0 && b.Has(batch.Transactional):
		return refusal.New(kerr.InvalidRecord, "the batch's producer id, epoch and sequence number do not fit together")
	}
	return nil
}

// sealedAlike tells a wrong CRC from wrong fields under a right one, which Kafka answers differently.
func sealedAlike(scratch, b batch.Batch) bool {
	scratch.Seal()
	return string(scratch[:batch.HeaderSize]) == string(b[:batch.HeaderSize])
}

// checkRecords returns the highest timestamp.
func (in *intake) checkRecords(b batch.Batch, decoder *batch.Decoder, now int64) (latest int64, err error) {
	latest = -1
	var badTime, badKey error
	err = decoder.Each(b, func(r batch.Raw) error {
		key, _, err := r.KeyValue()
		latest = max(latest, r.Timestamp)
		switch {
		case key == nil && in.needsKeys:
			badKey = refusal.New(kerr.InvalidRecord, "record %d has no key, which a compacted topic needs", r.Offset)
		case in.appendTime || r.Timestamp == -1:
		case r.Timestamp > now && r.Timestamp-now > in.after, r.Timestamp < now && uint64(now-r.Timestamp) > uint64(in.before):
			badTime = refusal.New(kerr.InvalidTimestamp, "record %d has timestamp %d, further from now than the topic's "+
				"message.timestamp.before.max.ms or message.timestamp.after.max.ms allows", r.Offset, r.Timestamp)
			return badTime
		}
		return err
	})
	switch {
	case badTime != nil:
		return 0, badTime
	case errors.Is(err, batch.ErrTooLarge):
		return 0, refusal.New(kerr.MessageTooLarge, "%v", err)
	case err != nil:
		return 0, refusal.New(kerr.InvalidRecord, "%v", err)
	}
	return latest, badKey
}
