// Package jsonedit changes fields of JSON text without decoding it, so that what
// an edit does not touch, large integers and decimals included, stays as written.
package jsonedit

import (
	"errors"
	"fmt"
	"strconv"
	"strings"

	"lifeboat/internal/jsonscan"
)

// A Path names fields, as in address.city. A step of * matches every key, a
// number picks from an array, any other step reaches into each of an array's
// items, and \. is a dot within a key. The zero Path is the whole document.
type Path struct{ text string }

func (p Path) String() string {
	return strings.ReplaceAll(strings.ReplaceAll(p.text, ".", `\.`), separator, ".")
}

// separator parts the steps, so that a Path can be a map's key.
const separator = "\x00"

// MarshalText returns the path as it was written.
func (p Path) MarshalText() ([]byte, error) { return []byte(p.String()), nil }

// UnmarshalText reads a path.
func (p *Path) UnmarshalText(text []byte) error {
	p.text = strings.NewReplacer(`\.`, ".", ".", separator).Replace(string(text))
	for step := range strings.SplitSeq(p.text, separator) {
		if step == "" || step == "$" || strings.ContainsAny(step, "[]") {
			return errors.New("want a field of the value such as email, address.city or items.0.sku")
		}
	}
	return nil
}

// A Change appends what replaces a value. Appending nothing removes the field.
type Change func(dst, old []byte) []byte

// Edit applies change to every field that the path matches, repeated keys
// included. If there is none it returns doc itself.
func Edit(doc []byte, path Path, change Change) (edited []byte, matched bool, err error) {
	e := editor{change: change, out: room(doc)}
	if err := e.run(doc, path.text); err != nil || !e.matched {
		return doc, false, err
	}
	return e.out, true, nil
}

// Set gives a field the JSON value raw, and makes the objects on the way to it.
func Set(doc []byte, path Path, raw []byte) ([]byte, error) {
	e := editor{create: true, out: room(doc), change: func(dst, _ []byte) []byte { return append(dst, raw...) }}
	err := e.run(doc, path.text)
	if err == nil && e.blocked {
		err = fmt.Errorf("%s cannot be set, as what would hold it is not an object", path)
	}
	return e.out, err
}

// Leaves returns a change that keeps the shape of objects and arrays and applies leaf to all else.
func Leaves(leaf Change) Change {
	return func(dst, old []byte) []byte {
		if kind := jsonscan.KindOf(old); kind != jsonscan.Object && kind != jsonscan.Array {
			return leaf(dst, old)
		}
		e := editor{change: leaf, out: dst, throughout: true}
		if e.run(old, "*") != nil { // it has a name that cannot be read, and must not stay as it is
			return append(dst, "null"...)
		}
		return e.out
	}
}

type editor struct {
	in               *jsonscan.Scanner
	out              []byte
	change           Change
	create           bool
	throughout       bool // every leaf matches
	matched, blocked bool
}

func room(doc []byte) []byte {
	const toGrow = 64
	return make([]byte, 0, len(doc)+toGrow)
}

func (e *editor) run(doc []byte, path string) error {
	return jsonscan.Scan(doc, func(in *jsonscan.Scanner) error {
		e.in = in
		return e.value(path)
	})
}

func (e *editor) value(path string) error {
	kind := e.in.Peek()
	if e.throughout && (kind == jsonscan.Array || kind == jsonscan.Object) {
		path = "*"
	}
	switch {
	case path != "" && kind == jsonscan.Array:
		return e.array(path)
	case path != "" && kind == jsonscan.Object:
		return e.object(path)
	}
	raw, err := e.in.Raw()
	switch {
	case err != nil:
	case path == "":
		e.matched, e.out = true, e.change(e.out, raw)
	case e.create && kind == jsonscan.Null:
		e.out = append(e.out, '{')
		e.add(path)
		e.out = append(e.out, '}')
	default:
		e.blocked, e.out = true, append(e.out, raw...)
	}
	return err
}

// add appends a member that holds the rest of the path.
func (e *editor) add(path string) {
	step, rest, _ := strings.Cut(path, separator)
	if e.out = append(jsonscan.AppendString(e.out, []byte(step)), ':'); rest == "" {
		e.out = e.change(e.out, nil)
		return
	}
	e.out = append(e.out, '{')
	e.add(rest)
	e.out = append(e.out, '}')
}

func (e *editor) object(path string) error {
	step, rest, _ := strings.Cut(path, separator)
	found := step == "*"
	e.out = append(e.out, '{')
	start := len(e.out)
	err := e.in.Object(func(name []byte) error {
		before, wanted := len(e.out), step == "*" || step == string(name)
		found = found || wanted
		e.comma(start)
		e.out = append(jsonscan.AppendString(e.out, name), ':')
		return e.member(before, wanted, rest)
	})
	if e.create && !found {
		e.comma(start)
		e.add(path)
	}
	e.out = append(e.out, '}')
	return err
}

func (e *editor) array(path string) error {
	step, rest, _ := strings.Cut(path, separator)
	wanted, notNumber := strconv.Atoi(step)
	if notNumber != nil && step != "*" {
		rest = path
	}
	e.out = append(e.out, '[')
	start, count := len(e.out), 0
	err := e.in.Array(func() error {
		before := len(e.out)
		e.comma(start)
		count++
		return e.member(before, notNumber != nil || count-1 == wanted, rest)
	})
	e.blocked = e.blocked || notNumber == nil && wanted >= count
	e.out = append(e.out, ']')
	return err
}

// member copies or edits the next value. If nothing is left of it, what led up to it goes too.
func (e *editor) member(before int, wanted bool, path string) error {
	if !wanted {
		raw, err := e.in.Raw()
		e.out = append(e.out, raw...)
		return err
	}
	valueAt := len(e.out)
	err := e.value(path)
	if len(e.out) == valueAt {
		e.out = e.out[:before]
	}
	return err
}

func (e *editor) comma(start int) {
	if len(e.out) > start {
		e.out = append(e.out, ',')
	}
}
