package batch

import (
	"encoding/binary"
	"fmt"
	"math/bits"
)

// A Record is a decoded record. A nil Key or Value is null, and an empty one is empty.
type Record struct {
	Offset int64
	// Timestamp is in milliseconds, as a consumer sees it.
	Timestamp  int64
	Key, Value []byte
	Headers    []Header
}

// A Header is one key and value attached to a record. A nil Value is null.
type Header struct {
	Key   string
	Value []byte
}

// A Raw is a record whose key, value and headers are still encoded, which is
// all that is needed to move it to another batch.
type Raw struct {
	Offset    int64
	Timestamp int64
	Payload   []byte
}

// MaxHeaders is the most headers that a record may have to be decoded. Each takes
// twenty times more memory than the two bytes that it may be encoded in.
const MaxHeaders = 100_000

// Decode opens the payload. The record's slices point into it.
func (r Raw) Decode() (Record, error) { return r.decode(nil) }

// decode puts the headers in room if they fit, and keeps the keys there that are the same.
func (r Raw) decode(room []Header) (Record, error) {
	c := cursor{rest: r.Payload}
	rec := Record{Offset: r.Offset, Timestamp: r.Timestamp, Key: c.bytes(), Value: c.bytes()}
	switch n := int(c.headerCount()); {
	case n > MaxHeaders:
		return rec, fmt.Errorf("%w: the record at offset %d has more than %d headers", ErrTooLarge, r.Offset, MaxHeaders)
	case n > cap(room):
		rec.Headers = make([]Header, n)
	case n > 0:
		rec.Headers = room[:n]
	}
	for i := range rec.Headers {
		h := &rec.Headers[i]
		if key := c.headerKey(); h.Key != string(key) {
			h.Key = string(key)
		}
		h.Value = c.bytes()
	}
	return rec, r.finish(&c)
}

// KeyValue checks the whole payload and returns its key and value, without allocating.
func (r Raw) KeyValue() (key, value []byte, err error) {
	c := cursor{rest: r.Payload}
	key, value = c.bytes(), c.bytes()
	for range c.headerCount() {
		c.headerKey()
		c.bytes()
	}
	return key, value, r.finish(&c)
}

func (r Raw) finish(c *cursor) error {
	if c.bad || len(c.rest) > 0 {
		return corrupt("the record at offset %d is malformed", r.Offset)
	}
	return nil
}

// A cursor reads a record's fields. After the first fault it is bad and yields zeros.
type cursor struct {
	rest []byte
	bad  bool
}

func (c *cursor) fail() { c.rest, c.bad = nil, true }

func (c *cursor) varint() int64 {
	if len(c.rest) >= 2 { // nearly all take one byte or two
		u, n := uint64(c.rest[0]), 1
		if u >= 0x80 {
			u, n = u&0x7f|uint64(c.rest[1])<<7, 2
		}
		if u < 1<<14 {
			c.rest = c.rest[n:]
			return int64(u>>1) ^ -int64(u&1)
		}
	}
	v, n := binary.Varint(c.rest)
	if n <= 0 {
		c.fail()
		return 0
	}
	c.rest = c.rest[n:]
	return v
}

func (c *cursor) take(n int64) []byte {
	if c.bad || n < 0 || n > int64(len(c.rest)) {
		c.fail()
		return nil
	}
	taken := c.rest[:n:n]
	c.rest = c.rest[n:]
	return taken
}

func (c *cursor) bytes() []byte {
	n := c.varint()
	if n < 0 {
		return nil
	}
	return c.take(n)
}

func (c *cursor) headerKey() []byte { return c.take(c.varint()) }

func (c *cursor) headerCount() int64 {
	n := c.varint()
	if n < 0 || n > int64(len(c.rest))/2 { // a header takes two bytes at least
		c.fail()
		return 0
	}
	return n
}

func appendPayload(dst []byte, r *Record) []byte {
	dst = appendBytes(appendBytes(dst, r.Key), r.Value)
	dst = binary.AppendVarint(dst, int64(len(r.Headers)))
	for _, h := range r.Headers {
		dst = append(binary.AppendVarint(dst, int64(len(h.Key))), h.Key...)
		dst = appendBytes(dst, h.Value)
	}
	return dst
}

func appendBytes(dst, b []byte) []byte {
	if b == nil {
		return binary.AppendVarint(dst, -1)
	}
	return append(binary.AppendVarint(dst, int64(len(b))), b...)
}

func payloadSize(r *Record) int {
	size := sizedLen(len(r.Key)) + sizedLen(len(r.Value)) + varintLen(int64(len(r.Headers)))
	for _, h := range r.Headers {
		size += sizedLen(len(h.Key)) + sizedLen(len(h.Value))
	}
	return size
}

// sizedLen is the encoded length of n bytes. Null and empty both take one.
func sizedLen(n int) int { return varintLen(int64(n)) + n }

func varintLen(v int64) int { return (bits.Len64(uint64(v<<1^v>>63)|1) + 6) / 7 }
