package expression

import (
	"bytes"
	"fmt"
	"slices"
	"strconv"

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
	steps         int
	rounded       map[float64]bool // what numbers became that a float cannot hold
	err           error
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
		r.spend(len(doc) / bytesPerStep)
		r.intoTombstone = r.intoTombstone || f.asJSON && f.root == "value"
		return text(doc), r.err
	}
	found, err := r.find(doc, f)
	if err != nil {
		return nil, fmt.Errorf("the %s is %w", f.root, err)
	}
	if r.spend(len(found) / bytesPerStep); r.err != nil {
		return nil, r.err
	}
	if kind := jsonscan.KindOf(found); f.exact && (kind == jsonscan.Number || kind == jsonscan.Object || kind == jsonscan.Array) {
		return verbatim(found), nil
	}
	decoded := r.decode(found)
	return decoded, r.err
}

// find checks all of doc and returns a field's text, or nil. Of repeated keys the last counts.
func (r *reading) find(doc []byte, f *field) ([]byte, error) {
	if f.root != "value" || len(f.steps) == 0 || jsonscan.KindOf(doc) != jsonscan.Object {
		r.spend(len(doc) / bytesPerStep)
		if err := jsonscan.Check(doc); err != nil {
			return nil, err
		}
		return r.descend(bytes.TrimSpace(doc), f.steps), nil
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
	r.spend(len(r.members) / bytesPerStep)
	for _, m := range slices.Backward(r.members) {
		if string(m.name) == f.steps[0] {
			return r.descend(m.value, f.steps[1:]), nil
		}
	}
	return nil, nil
}

// descend, like decode, is given JSON that has been checked, but whose strings may hold half of a surrogate pair.
func (r *reading) descend(v []byte, steps []string) []byte {
	for _, step := range steps {
		var found []byte
		r.spend(len(v) / bytesPerStep)
		if jsonscan.KindOf(v) == jsonscan.Object {
			r.fail(jsonscan.Members(v, func(name, value []byte) error {
				if string(name) == step {
					found = value
				}
				return nil
			}))
		} else if index, err := strconv.Atoi(step); err == nil {
			_ = jsonscan.Elements(v, func(item []byte) error { // what is no array has no such item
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

func (r *reading) decode(v []byte) (decoded any) {
	switch kind := jsonscan.KindOf(v); {
	case kind == jsonscan.Invalid: // the field is missing
		return nil
	case kind == jsonscan.Number:
		return r.number(v)
	case kind == jsonscan.String && bytes.IndexByte(v, '\\') < 0:
		return string(v[1 : len(v)-1])
	}
	r.fail(jsonscan.Scan(v, func(s *jsonscan.Scanner) error {
		decoded = r.next(s)
		return r.err
	}))
	return decoded
}

func (r *reading) next(s *jsonscan.Scanner) any {
	switch r.spend(1); s.Peek() {
	case jsonscan.String:
		unquoted, err := s.Text()
		r.fail(err)
		return string(unquoted)
	case jsonscan.Array:
		items := []any{}
		r.fail(s.Array(func() error {
			items = append(items, r.next(s))
			return r.err
		}))
		return items
	case jsonscan.Object:
		members := map[string]any{}
		r.fail(s.Object(func(name []byte) error {
			members[string(name)] = r.next(s)
			return r.err
		}))
		return members
	case jsonscan.Number:
		raw, _ := s.Raw()
		return r.number(raw)
	case jsonscan.Bool:
		raw, _ := s.Raw()
		return string(raw) == "true"
	default:
		r.fail(s.Skip())
		return nil
	}
}

func (r *reading) number(raw []byte) any {
	if !bytes.ContainsAny(raw, ".eE") {
		if n, err := strconv.Atoi(string(raw)); err == nil {
			return n
		}
	}
	f, exact := jsonscan.Float(raw) // out of range is infinite
	if !exact {
		if r.rounded == nil {
			r.rounded = map[float64]bool{}
		}
		r.rounded[f] = true
	}
	return f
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
