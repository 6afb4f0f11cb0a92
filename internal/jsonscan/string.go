package jsonscan

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"math/bits"
	"strconv"
	"strings"
	"unicode/utf16"
	"unicode/utf8"
)

// The letters of JSON's short escapes, and what each stands for.
const (
	escapeLetters = `"\/bfnrt`
	escapedBytes  = "\"\\/\b\f\n\r\t"
)

// plainUntil returns the index, from i on, of the first quote, backslash,
// control character or byte outside ASCII. It looks at eight bytes at a time.
func plainUntil(data []byte, i int) int {
	const ones, highs = 0x0101010101010101, 0x8080808080808080
	for ; i+8 <= len(data); i += 8 {
		w := binary.LittleEndian.Uint64(data[i:])
		// A borrow can set a wrong bit only above a right one, and the lowest is taken.
		if found := (w | (w - ones*' ') | (w ^ ones*'"' - ones) | (w ^ ones*'\\' - ones)) & highs; found != 0 {
			return i + bits.TrailingZeros64(found)/8
		}
	}
	for i < len(data) && data[i] >= ' ' && data[i] < utf8.RuneSelf && data[i] != '"' && data[i] != '\\' {
		i++
	}
	return i
}

// quoted passes a string and returns what is between its quotes.
func (s *Scanner) quoted() (inner []byte, escaped bool, err error) {
	if s.next() != '"' {
		return nil, false, s.want("a string")
	}
	start := s.pos + 1
	for s.pos = plainUntil(s.data, start); s.pos < len(s.data); s.pos = plainUntil(s.data, s.pos) {
		switch rest := s.data[s.pos:]; rest[0] {
		case '"':
			s.pos++
			return s.data[start : s.pos-1 : s.pos-1], escaped, nil
		case '\\':
			_, size := escape(rest)
			if size == 0 {
				return nil, false, s.want("an escape")
			}
			s.pos, escaped = s.pos+size, true
		default:
			_, size := utf8.DecodeRune(rest)
			if size == 1 {
				return nil, false, s.want("UTF-8 without control characters")
			}
			s.pos += size
		}
	}
	return nil, false, s.want("a closing quote")
}

// escape reads the escape that text begins with. The size is 0 if there is none.
func escape(text []byte) (r rune, size int) {
	if len(text) < 2 || text[0] != '\\' {
		return 0, 0
	}
	if i := strings.IndexByte(escapeLetters, text[1]); i >= 0 {
		return rune(escapedBytes[i]), 2
	}
	if len(text) >= 6 && text[1] == 'u' {
		if code, err := strconv.ParseUint(string(text[2:6]), 16, 16); err == nil {
			return rune(code), 6
		}
	}
	return 0, 0
}

// unescape appends the text that the inside of a checked string stands for.
func unescape(dst, inner []byte) ([]byte, error) {
	for {
		i := bytes.IndexByte(inner, '\\')
		if i < 0 {
			return append(dst, inner...), nil
		}
		r, size := escape(inner[i:])
		if utf16.IsSurrogate(r) {
			low, more := escape(inner[i+size:])
			if r, size = utf16.DecodeRune(r, low), size+more; r == utf8.RuneError {
				return dst, fmt.Errorf("%w: a string holds half of a surrogate pair", ErrInvalid)
			}
		}
		dst, inner = utf8.AppendRune(append(dst, inner[:i]...), r), inner[i+size:]
	}
}

// Text passes a string and returns its text, which is a copy only if it has escapes.
func (s *Scanner) Text() ([]byte, error) {
	inner, escaped, err := s.quoted()
	if escaped {
		return unescape(make([]byte, 0, len(inner)), inner)
	}
	return inner, err
}

// Unquote returns the text of a JSON string, which is a copy only if it has escapes.
func Unquote(value []byte) ([]byte, error) {
	s := Scanner{data: value}
	text, err := s.Text()
	if err != nil {
		return nil, err
	}
	return text, s.End()
}

// AppendString appends text as a JSON string. The result is valid only if text is UTF-8.
func AppendString(dst, text []byte) []byte {
	const hex = "0123456789abcdef"
	dst = append(dst, '"')
	copied := 0
	for i := plainUntil(text, 0); i < len(text); i = plainUntil(text, i+1) {
		c := text[i]
		if c >= utf8.RuneSelf {
			continue
		}
		dst, copied = append(dst, text[copied:i]...), i+1
		if short := strings.IndexByte(escapedBytes, c); short >= 0 {
			dst = append(dst, '\\', escapeLetters[short])
		} else {
			dst = append(dst, '\\', 'u', '0', '0', hex[c>>4], hex[c&15])
		}
	}
	return append(append(dst, text[copied:]...), '"')
}
