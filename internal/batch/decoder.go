package batch

import (
	"errors"
	"fmt"
)

// A Decoder opens batches, reusing its memory: what one call returns is valid
// until the next, and may point into the batch. The zero value is ready. It is
// not safe for concurrent use.
type Decoder struct {
	inflated []byte
	raws     []Raw
	records  []Record
	headers  []Header
}

// Body returns the batch's records, decompressed.
func (d *Decoder) Body(b Batch) ([]byte, error) {
	if b.Codec() == None {
		return b.Body(), nil
	}
	body, err := inflate(d.inflated, b.Codec(), b.Body())
	switch {
	case errors.Is(err, ErrTooLarge):
		return nil, err
	case err != nil:
		return nil, corrupt("the %s data of the batch at offset %d: %v", b.Codec(), b.BaseOffset(), err)
	}
	d.inflated = body
	return body, nil
}

// Each calls visit with each record in turn, and stops at its first error. It
// checks that offsets rise within the batch's span and that the count is true.
func (d *Decoder) Each(b Batch, visit func(Raw) error) error {
	body, err := d.Body(b)
	if err != nil {
		return err
	}
	baseOffset, baseTime, appendTime := b.BaseOffset(), b.BaseTimestamp(), b.Has(LogAppendTime)
	span, previous := b.LastOffset()-baseOffset, int64(-1)
	all := cursor{rest: body}
	for range b.Count() {
		one := cursor{rest: all.take(all.varint())}
		one.take(1) // the record's attributes, which Kafka leaves unused
		timestamp, delta := baseTime+one.varint(), one.varint()
		if one.bad || delta <= previous || delta > span {
			return corrupt("a record in the batch at offset %d is malformed", baseOffset)
		}
		if appendTime {
			timestamp = b.MaxTimestamp()
		}
		if err := visit(Raw{baseOffset + delta, timestamp, one.rest}); err != nil {
			return err
		}
		previous = delta
	}
	if len(all.rest) > 0 {
		return corrupt("the batch at offset %d has bytes after its last record", baseOffset)
	}
	return nil
}

// Decode is [Raw.Decode] for a caller that is done with each record before the next.
func (d *Decoder) Decode(r Raw) (Record, error) {
	rec, err := r.decode(d.headers)
	if cap(rec.Headers) > cap(d.headers) {
		d.headers = rec.Headers
	}
	return rec, err
}

// maxListed is the most records that are returned as a list, which takes far more memory than tiny records do.
const maxListed = 2_000_000

// list is Each for a caller that keeps every record.
func (d *Decoder) list(b Batch, visit func(Raw) error) error {
	if b.Count() > maxListed {
		return fmt.Errorf("%w: the one at offset %d has more than %d records", ErrTooLarge, b.BaseOffset(), maxListed)
	}
	return d.Each(b, visit)
}

// Raws returns the batch's records with their payloads unopened.
func (d *Decoder) Raws(b Batch) ([]Raw, error) {
	d.raws = d.raws[:0]
	err := d.list(b, func(r Raw) error {
		d.raws = append(d.raws, r)
		return nil
	})
	return d.raws, err
}

// Records returns the batch's records, decoded.
func (d *Decoder) Records(b Batch) ([]Record, error) {
	d.records = d.records[:0]
	err := d.list(b, func(r Raw) error {
		rec, err := r.Decode()
		d.records = append(d.records, rec)
		return err
	})
	return d.records, err
}

// Recode appends b to dst with its records under another codec and all else as it was.
func (d *Decoder) Recode(dst []byte, b Batch, codec Codec) ([]byte, error) {
	body, err := d.Body(b)
	if err != nil {
		return dst, err
	}
	return assemble(dst, b, codec, body), nil
}

// Filter appends to dst a batch of the records that keep accepts, at their own
// offsets, with b's codec, flags, producer and leader epoch. Its span runs from
// the first of them to the last. If there are none, nothing is appended.
func (d *Decoder) Filter(dst []byte, b Batch, keep func(Raw) bool) ([]byte, error) {
	var kept Builder
	err := d.Each(b, func(r Raw) error {
		if keep(r) {
			kept.AddRaw(r)
		}
		return nil
	})
	switch {
	case err != nil:
		return dst, err
	case kept.count > 0 && kept.count == b.Count() && kept.firstOffset == b.BaseOffset() && kept.lastOffset == b.LastOffset():
		return append(dst, b...), nil
	}
	return kept.FinishLike(dst, b), nil
}

// assemble appends a sealed batch made of header and the uncompressed body.
func assemble(dst []byte, header Batch, codec Codec, body []byte) []byte {
	start := len(dst)
	dst = compress(append(dst, header[:HeaderSize]...), codec, body)
	out := Batch(dst[start:])
	out.SetAttributes(header.Attributes()&^codecBits | Attributes(codec))
	out.Seal()
	return dst
}
