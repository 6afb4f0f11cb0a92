// Package jsonscan walks JSON in place, without building values.
//
// Numbers stay the text that they were written as, so nothing is rounded. All
// that a [Scanner] passes over is checked against RFC 8259, UTF-8 included.
// Slices that it returns point into its input.
package jsonscan

import (
	"errors"
	"fmt"
)

// MaxDepth is how deeply objects and arrays may nest.
const MaxDepth = 200

// ErrInvalid is wrapped by every error about text that is not the JSON expected.
// Such errors name a position, and never quote the text.
var ErrInvalid = errors.New("invalid JSON")

// A Kind is the type of a JSON value.
type Kind uint8

// The kinds. Invalid is that of text which begins no value.
const (
	Invalid Kind = iota
	Null
	Bool
	Number
	String
	Array
	Object
)

var kinds = [256]Kind{
	'n': Null, 't': Bool, 'f': Bool, '"': String, '[': Array, '{': Object, '-': Number,
	'0': Number, '1': Number, '2': Number, '3': Number, '4': Number, '5': Number, '6': Number, '7': Number, '8': Number, '9': Number,
}

// KindOf tells the kind of a value from its first character.
func KindOf(value []byte) Kind { return (&Scanner{data: value}).Peek() }

// A Scanner reads one value after another from a text.
type Scanner struct {
	data       []byte
	pos, depth int
}

// Reset makes the scanner start on data.
func (s *Scanner) Reset(data []byte) { *s = Scanner{data: data} }

func (s *Scanner) want(what string) error {
	return fmt.Errorf("%w: want %s at byte %d", ErrInvalid, what, s.pos)
}

// next passes white space and returns the byte after it, or 0 at the end.
func (s *Scanner) next() byte {
	for ; s.pos < len(s.data); s.pos++ {
		if c := s.data[s.pos]; c > ' ' || c != ' ' && c != '\n' && c != '\r' && c != '\t' {
			return c
		}
	}
	return 0
}

// Peek returns the kind of the next value.
func (s *Scanner) Peek() Kind { return kinds[s.next()] }

// End reports anything but white space that is left.
func (s *Scanner) End() error {
	if s.next(); s.pos < len(s.data) {
		return s.want("the end")
	}
	return nil
}

// Raw passes the next value and returns it as written.
func (s *Scanner) Raw() (raw []byte, err error) {
	kind := s.Peek()
	start := s.pos
	switch kind {
	case String:
		_, _, err = s.quoted()
	case Number:
		err = s.number()
	case Null, Bool:
		err = s.word()
	case Array:
		err = s.Array(s.Skip)
	case Object:
		err = s.object(false, func([]byte) error { return s.Skip() })
	default:
		err = s.want("a value")
	}
	return s.data[start:s.pos:s.pos], err
}

// Skip passes the next value.
func (s *Scanner) Skip() error {
	_, err := s.Raw()
	return err
}

// Object passes an object. It calls member with each name, unquoted, and member must pass the value.
func (s *Scanner) Object(member func(name []byte) error) error { return s.object(true, member) }

func (s *Scanner) object(unquote bool, member func(name []byte) error) error {
	more, err := s.open('{', '}', "an object")
	for ; more; more, err = s.separator('}') {
		name, escaped, err := s.quoted()
		if err == nil && escaped && unquote {
			name, err = unescape(nil, name)
		}
		if err != nil {
			return err
		}
		if s.next() != ':' {
			return s.want("a colon")
		}
		s.pos++
		if err := member(name); err != nil {
			return err
		}
	}
	return err
}

// Array passes an array. It calls element, which must pass one value, for each.
func (s *Scanner) Array(element func() error) error {
	more, err := s.open('[', ']', "an array")
	for ; more; more, err = s.separator(']') {
		if err := element(); err != nil {
			return err
		}
	}
	return err
}

func (s *Scanner) open(first, last byte, what string) (more bool, err error) {
	switch {
	case s.next() != first:
		return false, s.want(what)
	case s.depth == MaxDepth:
		return false, fmt.Errorf("%w: nested more than %d deep", ErrInvalid, MaxDepth)
	}
	if s.pos++; s.next() == last {
		s.pos++
		return false, nil
	}
	s.depth++
	return true, nil
}

func (s *Scanner) separator(last byte) (more bool, err error) {
	switch s.next() {
	case ',':
		more = true
	case last:
		s.depth--
	default:
		return false, s.want("a comma or " + string(rune(last)))
	}
	s.pos++
	return more, nil
}

func (s *Scanner) word() error {
	for _, word := range [...]string{"null", "true", "false"} {
		if end := s.pos + len(word); end <= len(s.data) && string(s.data[s.pos:end]) == word {
			s.pos = end
			return nil
		}
	}
	return s.want("a value")
}

func (s *Scanner) number() error {
	s.take('-', '-')
	ok := s.take('0', '0') || s.digits()
	if ok && s.take('.', '.') {
		ok = s.digits()
	}
	if ok && s.take('e', 'E') {
		s.take('+', '-')
		ok = s.digits()
	}
	if !ok {
		return s.want("a digit")
	}
	return nil
}

func (s *Scanner) take(a, b byte) bool {
	if s.pos < len(s.data) && (s.data[s.pos] == a || s.data[s.pos] == b) {
		s.pos++
		return true
	}
	return false
}

func (s *Scanner) digits() bool {
	start, i := s.pos, s.pos
	for i < len(s.data) && s.data[i]-'0' <= 9 {
		i++
	}
	s.pos = i
	return i > start
}

// Check reports why data is not exactly one JSON value.
func Check(data []byte) error {
	s := Scanner{data: data}
	if err := s.Skip(); err != nil {
		return err
	}
	return s.End()
}

// Members calls visit with each name of an object, unquoted, and its value as written.
func Members(object []byte, visit func(name, value []byte) error) error {
	s := Scanner{data: object}
	err := s.Object(func(name []byte) error {
		value, err := s.Raw()
		if err != nil {
			return err
		}
		return visit(name, value)
	})
	if err != nil {
		return err
	}
	return s.End()
}

// Elements calls visit with each value of an array as written.
func Elements(array []byte, visit func(value []byte) error) error {
	s := Scanner{data: array}
	err := s.Array(func() error {
		value, err := s.Raw()
		if err != nil {
			return err
		}
		return visit(value)
	})
	if err != nil {
		return err
	}
	return s.End()
}
