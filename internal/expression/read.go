package expression

import (
	"bytes"
	"fmt"
	"slices"
	"strconv"
	"unicode/utf8"

	"lifeboat/connectors"
	"lifeboat/internal/jsonscan"
)

// A field is one use of key, value or headers in an expression.
type field struct {
	root   string
	steps  []string
	asJSON bool // bare, a key or a value is text
	exact  bool
}

// A reading is one evaluation's view of a record.
type reading struct {
	record        *connectors.Record
	members       []member // the value's own, so that it is scanned once
	intoTombstone bool
}

type member struct{ name, value []byte }

// verbatim is a number, object or array as the record spelt it.
type verbatim string

func (v verbatim) MarshalJSON() ([]byte, error) { return []byte(v), nil }

func read(args ...any) (any, error) {
	r, f := args[0].(*reading), args[1].(*field)
	doc := r.record.Value
	switch f.root {
	case "headers":
		return header(r.record.Headers, f.steps), nil
	case "key":
		doc = r.record.Key
	}
	if doc == nil || !f.asJSON {
		r.intoTombstone = r.intoTombstone || f.asJSON && f.root == "value"
		return text(doc), nil
	}
	found, err := r.find(doc, f)
	if err != nil {
		return nil, fmt.Errorf("the %s is %w", f.root, err)
	}
	if kind := jsonscan.KindOf(found); f.exact && (kind == jsonscan.Number || kind == jsonscan.Object || kind == jsonscan.Array) {
		return verbatim(found), nil
	}
	return decode(found), nil
}

// find checks all of doc and returns a field's text, or nil. Of repeated keys the last counts.
func (r *reading) find(doc []byte, f *field) ([]byte, error) {
	if f.root != "value" || len(f.steps) == 0 || jsonscan.KindOf(doc) != jsonscan.Object {
		if err := jsonscan.Check(doc); err != nil {
			return nil, err
		}
		return descend(bytes.TrimSpace(doc), f.steps), nil
	}
	if len(r.members) == 0 {
		err := jsonscan.Members(doc, func(name, value []byte) error {
			r.members = append(r.members, member{name, value})
			return nil
		})
		if err != nil {
			return nil, err
		}
	}
	for _, m := range slices.Backward(r.members) {
		if string(m.name) == f.steps[0] {
			return descend(m.value, f.steps[1:]), nil
		}
	}
	return nil, nil
}

// descend, like decode, is given JSON that has been checked.
func descend(v []byte, steps []string) []byte {
	for _, step := range steps {
		var found []byte
		if jsonscan.KindOf(v) == jsonscan.Object {
			_ = jsonscan.Members(v, func(name, value []byte) error {
				if string(name) == step {
					found = value
				}
				return nil
			})
		} else if index, err := strconv.Atoi(step); err == nil {
			_ = jsonscan.Elements(v, func(item []byte) error {
				if index--; index == -1 {
					found = item
				}
				return nil
			})
		}
		v = found
	}
	return v
}

func decode(v []byte) any {
	switch jsonscan.KindOf(v) {
	case jsonscan.Bool:
		return v[0] == 't'
	case jsonscan.Number:
		if n, err := strconv.Atoi(string(v)); err == nil {
			return n
		}
		n, _ := strconv.ParseFloat(string(v), 64) // out of range is infinite
		return n
	case jsonscan.String:
		unquoted, _ := jsonscan.Unquote(v)
		return string(unquoted)
	case jsonscan.Array:
		items := []any{}
		_ = jsonscan.Elements(v, func(item []byte) error {
			items = append(items, decode(item))
			return nil
		})
		return items
	case jsonscan.Object:
		members := map[string]any{}
		_ = jsonscan.Members(v, func(name, value []byte) error {
			members[string(name)] = decode(value)
			return nil
		})
		return members
	default:
		return nil
	}
}

func text(b []byte) any {
	if b == nil {
		return nil
	}
	return string(b)
}

// header returns the last header of a name, or with no name all of them.
func header(headers []connectors.Header, name []string) any {
	if len(name) == 0 {
		all := make(map[string]any, len(headers))
		for _, h := range headers {
			all[h.Key] = text(h.Value)
		}
		return all
	}
	var last []byte
	for _, h := range headers {
		if h.Key == name[0] {
			last = h.Value
		}
	}
	return text(last)
}

// isUTF8 reports whether encoding v as JSON would leave its text as it is.
func isUTF8(v any) bool {
	switch v := v.(type) {
	case string:
		return utf8.ValidString(v)
	case []any:
		for _, item := range v {
			if !isUTF8(item) {
				return false
			}
		}
	case map[string]any:
		for _, member := range v {
			if !isUTF8(member) {
				return false
			}
		}
	}
	return true
}
