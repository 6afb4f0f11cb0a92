// Package jsonscan walks JSON in place, without building values. The parsing is
// that of jsontext, the token layer of encoding/json/v2.
//
// Numbers stay the text that they were written as, so nothing is rounded. All
// that a [Scanner] passes over is checked against RFC 8259, UTF-8 included.
// Slices that it returns point into its input.
package jsonscan

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"sync"
	"unicode/utf8"

	"github.com/go-json-experiment/json/jsontext"
)

// MaxDepth is how deeply jsontext lets objects and arrays nest.
const MaxDepth = 10_000

// ErrInvalid is wrapped by every error about text that is not the JSON expected.
// Such errors name a position, and quote no more than the character there.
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
func KindOf(value []byte) Kind {
	for _, c := range value {
		if c != ' ' && c != '\n' && c != '\r' && c != '\t' {
			return kinds[c]
		}
	}
	return Invalid
}

// A Scanner reads the parts of one value in turn.
type Scanner struct {
	data    []byte
	in      bytes.Buffer // which the decoder reads without a copy
	decoder jsontext.Decoder
}

var (
	scanners = sync.Pool{New: func() any { return new(Scanner) }}
	// Repeated names and halves of surrogate pairs are JSON, and only matter to those who read them.
	lenient = []jsontext.Options{jsontext.AllowDuplicateNames(true), jsontext.AllowInvalidUTF8(true)}
)

// Scan has read pass the one value that data must hold.
func Scan(data []byte, read func(*Scanner) error) error {
	if !utf8.Valid(data) {
		return fmt.Errorf("%w: it is not UTF-8", ErrInvalid)
	}
	s := scanners.Get().(*Scanner)
	defer scanners.Put(s)
	s.data, s.in = data, *bytes.NewBuffer(data)
	s.decoder.Reset(&s.in, lenient...)
	if err := read(s); err != nil {
		return err
	}
	if len(bytes.TrimLeft(data[s.decoder.InputOffset():], " \n\r\t")) > 0 {
		return s.want("the end")
	}
	return nil
}

func (s *Scanner) want(what string) error {
	return fmt.Errorf("%w: want %s near byte %d", ErrInvalid, what, s.decoder.InputOffset())
}

func (s *Scanner) invalid(err error) error {
	if syntax, ok := errors.AsType[*jsontext.SyntacticError](err); ok {
		return fmt.Errorf("%w at byte %d: %v", ErrInvalid, syntax.ByteOffset, syntax.Err) // which, if wrapped, could pass for the end of a file
	} else if errors.Is(err, io.EOF) {
		return s.want("a value")
	}
	return err
}

// Peek returns the kind of the next value.
func (s *Scanner) Peek() Kind { return kinds[s.decoder.PeekKind()] }

// Raw passes the next value and returns it as written.
func (s *Scanner) Raw() ([]byte, error) {
	value, err := s.decoder.ReadValue()
	if err != nil {
		return nil, s.invalid(err)
	}
	end := int(s.decoder.InputOffset())
	return s.data[end-len(value) : end : end], nil
}

// Skip passes the next value.
func (s *Scanner) Skip() error {
	_, err := s.Raw()
	return err
}

// Text passes a string and returns its text, which is a copy only if it has escapes.
func (s *Scanner) Text() ([]byte, error) {
	raw, err := s.Raw()
	switch {
	case err != nil:
		return nil, err
	case raw[0] != '"':
		return nil, s.want("a string")
	case bytes.IndexByte(raw, '\\') < 0:
		return raw[1 : len(raw)-1 : len(raw)-1], nil
	}
	text, err := jsontext.AppendUnquote(make([]byte, 0, len(raw)), raw)
	if err != nil {
		return nil, fmt.Errorf("%w: a string holds half of a surrogate pair", ErrInvalid)
	}
	return text, nil
}

// Object passes an object. It calls member with each name, unquoted, and member must pass the value.
func (s *Scanner) Object(member func(name []byte) error) error {
	err := s.bracket('{', "an object")
	for err == nil && s.decoder.PeekKind() != '}' {
		var name []byte
		if name, err = s.Text(); err == nil {
			err = member(name)
		}
	}
	if err != nil {
		return err
	}
	return s.bracket('}', "a closing brace")
}

// Array passes an array. It calls element, which must pass one value, for each.
func (s *Scanner) Array(element func() error) error {
	err := s.bracket('[', "an array")
	for err == nil && s.decoder.PeekKind() != ']' {
		if s.Peek() == Invalid {
			return s.Skip() // which says why
		}
		err = element()
	}
	if err != nil {
		return err
	}
	return s.bracket(']', "a closing bracket")
}

func (s *Scanner) bracket(kind jsontext.Kind, what string) error {
	token, err := s.decoder.ReadToken()
	if err != nil {
		return s.invalid(err)
	} else if token.Kind() != kind {
		return s.want(what)
	}
	return nil
}

// Check reports why data is not exactly one JSON value.
func Check(data []byte) error { return Scan(data, (*Scanner).Skip) }

// Members calls visit with each name of an object, unquoted, and its value as written.
func Members(object []byte, visit func(name, value []byte) error) error {
	return Scan(object, func(s *Scanner) error {
		return s.Object(func(name []byte) error {
			value, err := s.Raw()
			if err != nil {
				return err
			}
			return visit(name, value)
		})
	})
}

// Elements calls visit with each value of an array as written.
func Elements(array []byte, visit func(value []byte) error) error {
	return Scan(array, func(s *Scanner) error {
		return s.Array(func() error {
			value, err := s.Raw()
			if err != nil {
				return err
			}
			return visit(value)
		})
	})
}

// Unquote returns the text of a JSON string, which is a copy only if it has escapes.
func Unquote(value []byte) (text []byte, err error) {
	err = Scan(value, func(s *Scanner) error {
		text, err = s.Text()
		return err
	})
	return text, err
}

// AppendString appends text, which must be UTF-8, as a JSON string.
func AppendString(dst, text []byte) []byte {
	dst, _ = jsontext.AppendQuote(dst, text)
	return dst
}
