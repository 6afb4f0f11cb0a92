package postgres

import (
	"bytes"
	"encoding/base64"
	"encoding/hex"
	"slices"

	"github.com/jackc/pgx/v5/pgtype"

	"lifeboat/internal/jsonscan"
)

// outputSettings fix the text forms that appendJSON reads.
var outputSettings = map[string]string{
	"datestyle": "ISO", "intervalstyle": "iso_8601", "bytea_output": "hex", "extra_float_digits": "3",
}

// appendJSON appends a value that is in Postgres's text form, or nil for NULL.
// What JSON has no form for, such as NaN, stays that text in a string.
func appendJSON(dst []byte, t *dataType, text []byte) []byte {
	if text == nil {
		return append(dst, "null"...)
	}
	switch t.oid {
	case pgtype.BoolOID:
		if string(text) == "t" {
			return append(dst, "true"...)
		}
		return append(dst, "false"...)
	case pgtype.Int2OID, pgtype.Int4OID, pgtype.Int8OID, pgtype.OIDOID, pgtype.JSONBOID:
		return append(dst, text...)
	case pgtype.Float4OID, pgtype.Float8OID, pgtype.NumericOID:
		if n := len(text); n > 0 && text[n-1] <= '9' {
			return append(dst, text...)
		}
	case pgtype.JSONOID:
		return appendOneLine(dst, text)
	case pgtype.TimestampOID, pgtype.TimestamptzOID:
		return appendTimestamp(dst, text)
	case pgtype.ByteaOID:
		if raw, err := hex.AppendDecode(nil, bytes.TrimPrefix(text, []byte(`\x`))); err == nil {
			return append(base64.StdEncoding.AppendEncode(append(dst, '"'), raw), '"')
		}
	}
	if t.element != nil && bytes.HasPrefix(text, []byte("{")) { // other bounds than from 1 come first, and have no JSON form
		return appendArray(dst, t.element, text)
	}
	return jsonscan.AppendString(dst, text)
}

// appendOneLine appends JSON, in which a line break can only be white space.
func appendOneLine(dst, text []byte) []byte {
	for _, c := range text {
		if c == '\n' || c == '\r' {
			c = ' '
		}
		dst = append(dst, c)
	}
	return dst
}

func appendTimestamp(dst, text []byte) []byte {
	const date = len("2006-01-02")
	if len(text) <= date || text[date] != ' ' || bytes.HasSuffix(text, []byte("BC")) {
		return jsonscan.AppendString(dst, text)
	}
	clock, utc := bytes.CutSuffix(text[date+1:], []byte("+00"))
	dst = append(append(append(append(dst, '"'), text[:date]...), 'T'), clock...)
	if utc {
		dst = append(dst, 'Z')
	}
	return append(dst, '"')
}

// appendArray turns an array as Postgres prints it, such as {{1,NULL},{"a b",c}}, into JSON.
func appendArray(dst []byte, element *dataType, text []byte) []byte {
	for len(text) > 0 {
		switch text[0] {
		case '{':
			dst, text = append(dst, '['), text[1:]
		case '}':
			dst, text = append(dst, ']'), text[1:]
		case ',':
			dst, text = append(dst, ','), text[1:]
		default:
			var item []byte
			item, text = cutElement(text)
			dst = appendJSON(dst, element, item)
		}
	}
	return dst
}

func cutElement(text []byte) (item, rest []byte) {
	if text[0] != '"' {
		end := bytes.IndexAny(text, ",}")
		if end < 0 {
			end = len(text)
		}
		if string(text[:end]) == "NULL" {
			return nil, text[end:]
		}
		return text[:end], text[end:]
	}
	item = []byte{}
	for text = text[1:]; len(text) > 1 && text[0] != '"'; text = text[1:] {
		if text[0] == '\\' {
			text = text[1:]
		}
		item = append(item, text[0])
	}
	return item, text[min(len(text), 1):]
}

// A rowEncoder writes rows of some columns as JSON objects.
type rowEncoder struct {
	columns    []column
	labels     [][]byte
	key, value []byte
}

func newRowEncoder(columns []column) *rowEncoder {
	e := &rowEncoder{columns: columns}
	for _, c := range columns {
		e.labels = append(e.labels, append(jsonscan.AppendString(nil, []byte(c.Name)), ':'))
	}
	return e
}

// encodeKey returns an object of the key's columns, which is valid until its next call.
func (e *rowEncoder) encodeKey(values [][]byte) []byte {
	e.key = e.appendObject(e.key[:0], values, func(i int) bool { return e.columns[i].Key })
	return e.key
}

// encodeValue returns an object of all the columns but the unknown ones, which is valid until its next call.
func (e *rowEncoder) encodeValue(values [][]byte, unknown []int) []byte {
	e.value = e.appendObject(e.value[:0], values, func(i int) bool { return !slices.Contains(unknown, i) })
	return e.value
}

func (e *rowEncoder) appendObject(dst []byte, values [][]byte, wanted func(int) bool) []byte {
	dst = append(dst, '{')
	for i, value := range values {
		if wanted(i) {
			dst = append(appendJSON(append(dst, e.labels[i]...), e.columns[i].typ, value), ',')
		}
	}
	return append(bytes.TrimSuffix(dst, []byte(",")), '}')
}
