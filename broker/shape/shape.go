// Package shape checks a request's size before kmsg decodes it.
//
// kmsg allocates for as many elements as an array claims, and an element of one
// byte on the wire can take a hundred in memory. A [Shape] walks a request
// without allocating, so that false and excessive counts are refused first.
// Shapes are learned from kmsg's own encoders, and so cannot drift from them.
package shape

import (
	"errors"
	"fmt"
	"math"

	"github.com/twmb/franz-go/pkg/kbin"
)

const (
	// MaxItems bounds the array elements and tags of one request, all together.
	MaxItems = 250_000
	// MaxText is Kafka's bound on a string, which its older versions cannot exceed.
	MaxText = math.MaxInt16
)

var (
	errTooManyItems = fmt.Errorf("it lists more than %d topics, partitions or other items", MaxItems)
	errLongText     = fmt.Errorf("it has a string of more than %d bytes", MaxText)
	errShort        = errors.New("it ends before its last field")
)

type kind int8

const (
	absent   kind = iota // not in this version, or sent as a tag
	fixed                // size bytes
	text                 // a string
	blob                 // bytes
	array                // of parts[0]
	record               // parts, and then tags
	optional             // a byte that says whether parts[0] follows
)

type field struct {
	kind  kind
	size  int
	parts []field
}

// Shape is the layout of one version of one request.
type Shape struct {
	root     field
	flexible bool
}

// Check refuses a body that is cut short or passes [MaxItems] or [MaxText].
func (s *Shape) Check(body []byte) error {
	w := walker{in: kbin.Reader{Src: body}, flexible: s.flexible, room: MaxItems}
	if w.skip(&s.root); w.err == nil && !w.in.Ok() {
		return errShort
	}
	return w.err
}

type walker struct {
	in       kbin.Reader
	flexible bool
	room     int64
	err      error
}

func (w *walker) skip(f *field) {
	switch f.kind {
	case fixed:
		w.in.Span(f.size)
	case text, blob:
		n := w.length(f.kind)
		if w.in.Span(int(n)); f.kind == text && n > MaxText {
			w.err = errLongText
		}
	case array:
		for n := w.take(w.length(array)); n > 0 && w.in.Ok(); n-- {
			w.skip(&f.parts[0])
		}
	case record:
		for i := range f.parts {
			w.skip(&f.parts[i])
		}
		w.skipTags()
	case optional:
		if w.in.Int8() != -1 {
			w.skip(&f.parts[0])
		}
	case absent:
	}
}

// length reads a null as empty.
func (w *walker) length(of kind) int64 {
	switch {
	case w.flexible:
		return max(int64(w.in.Uvarint())-1, 0)
	case of == text:
		return max(int64(w.in.Int16()), 0)
	}
	return max(int64(w.in.Int32()), 0)
}

func (w *walker) take(items int64) int64 {
	if w.room -= items; w.room < 0 {
		w.err = errTooManyItems
		return 0
	}
	return items
}

func (w *walker) skipTags() {
	if !w.flexible {
		return
	}
	for n := w.take(int64(w.in.Uvarint())); n > 0 && w.in.Ok(); n-- {
		w.in.Uvarint()
		w.in.Span(int(w.in.Uvarint()))
	}
}
