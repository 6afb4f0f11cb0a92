package postgres

import (
	"bytes"
	"encoding/base64"
	"encoding/hex"
	"errors"
	"fmt"

	"github.com/jackc/pgx/v5/pgtype"

	"lifeboat/internal/jsonscan"
)

var (
	errNUL       = errors.New("it holds a NUL character, which Postgres cannot store")
	errNotBase64 = errors.New(`a bytea column takes a string in base64, or in hex after \x`)
)

// fromJSON returns a checked JSON value in the text form that Postgres reads
// for a type, or nil for NULL. The result may point into value.
func fromJSON(t *dataType, value []byte) ([]byte, error) {
	kind := jsonscan.KindOf(value)
	switch {
	case kind == jsonscan.Null:
		return nil, nil
	case t.isJSON():
		return value, nil
	case kind == jsonscan.Array && t.element != nil:
		return appendArrayLiteral(nil, t.element, value, 1)
	case kind != jsonscan.String && t.oid == pgtype.ByteaOID:
		return nil, errNotBase64
	case kind != jsonscan.String:
		return value, nil
	}
	text := value[1 : len(value)-1]
	if bytes.IndexByte(text, '\\') >= 0 {
		var err error
		if text, err = jsonscan.Unquote(value); err != nil {
			return nil, err
		} else if bytes.IndexByte(text, 0) >= 0 {
			return nil, errNUL
		}
	}
	if t.oid != pgtype.ByteaOID || bytes.HasPrefix(text, []byte(`\x`)) {
		return text, nil
	}
	raw, err := base64.StdEncoding.AppendDecode([]byte{}, text)
	if err != nil {
		return nil, errNotBase64
	}
	return fromBytes(t, raw)
}

// fromBytes returns a record's key or value, as it is, in the text form for a type.
func fromBytes(t *dataType, raw []byte) ([]byte, error) {
	switch {
	case raw == nil:
		return nil, nil
	case t.oid == pgtype.ByteaOID:
		return hex.AppendEncode([]byte(`\x`), raw), nil
	case bytes.IndexByte(raw, 0) >= 0:
		return nil, errNUL
	}
	return raw, nil
}

func appendArrayLiteral(dst []byte, element *dataType, array []byte, dimension int) ([]byte, error) {
	const mostDimensions = 6
	if dimension > mostDimensions {
		return nil, fmt.Errorf("an array in Postgres has at most %d dimensions", mostDimensions)
	}
	dst = append(dst, '{')
	err := jsonscan.Elements(array, func(value []byte) (err error) {
		if jsonscan.KindOf(value) == jsonscan.Array && !element.isJSON() {
			dst, err = appendArrayLiteral(dst, element, value, dimension+1)
		} else {
			value, err = fromJSON(element, value)
			dst = appendElement(dst, value)
		}
		dst = append(dst, ',')
		return err
	})
	return append(bytes.TrimSuffix(dst, []byte(",")), '}'), err
}

func appendElement(dst, text []byte) []byte {
	if text == nil {
		return append(dst, "NULL"...)
	}
	dst = append(dst, '"')
	for _, c := range text {
		if c == '"' || c == '\\' {
			dst = append(dst, '\\')
		}
		dst = append(dst, c)
	}
	return append(dst, '"')
}
