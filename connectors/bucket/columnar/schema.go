// Package columnar writes records whose values are JSON objects as Parquet.
//
// A table's schema is learnt from its records and only ever widens. A value is
// stored under a type only if it can be read back unchanged; where values
// disagree, or a number would be rounded, the column holds their JSON text. A
// type that the user has pinned never changes, and refuses what does not fit.
package columnar

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"lifeboat/internal/jsonscan"
)

// Past these limits an object is stored as JSON text, or a record with yet another field refused.
const (
	maxNodes        = 1000
	maxNestedFields = 200
	maxDepth        = 12
)

// A Kind is what a column or a group of columns holds.
type Kind string

// The kinds. Unknown is that of a field which has only ever been null.
const (
	Unknown   Kind = ""
	Boolean   Kind = "boolean"
	Int64     Kind = "int64"
	Double    Kind = "double"
	Decimal   Kind = "decimal"
	String    Kind = "string"
	Timestamp Kind = "timestamp"
	JSON      Kind = "json"
	List      Kind = "list"
	Struct    Kind = "struct"
)

// A Type is the shape of the values seen in one place. Its JSON form is stored.
type Type struct {
	Kind      Kind             `json:"kind,omitempty"`
	Precision int              `json:"precision,omitempty"`
	Scale     int              `json:"scale,omitempty"`
	Item      *Type            `json:"item,omitempty"`
	Fields    map[string]*Type `json:"fields,omitempty"`

	pinned bool
}

// clone copies t and counts the types in it.
func (t *Type) clone(nodes *int) *Type {
	if t == nil {
		return nil
	}
	*nodes++
	c := *t
	c.Item, c.Fields = t.Item.clone(nodes), maps.Clone(t.Fields)
	for name, field := range c.Fields {
		c.Fields[name] = field.clone(nodes)
	}
	return &c
}

func (t *Type) String() string {
	if t.Kind == Decimal {
		return fmt.Sprintf("decimal(%d,%d)", t.Precision, t.Scale)
	}
	return string(t.Kind)
}

// Union returns a type that holds the values of both. It changes neither, and may share their parts.
func Union(stored, seen *Type) *Type {
	number := func(t *Type) bool { return t.Kind == Int64 || t.Kind == Double }
	switch {
	case seen == nil || seen.Kind == Unknown && stored != nil:
		return stored
	case stored == nil || stored.Kind == Unknown || seen.pinned && (seen.Kind != stored.Kind || seen.Kind == Decimal):
		return seen
	case stored.Kind != seen.Kind && number(stored) && number(seen):
		return &Type{Kind: Double}
	case stored.Kind != seen.Kind:
		return &Type{Kind: JSON}
	}
	both := *seen
	both.Item, both.Fields = Union(stored.Item, seen.Item), map[string]*Type{}
	maps.Copy(both.Fields, seen.Fields)
	for name, field := range stored.Fields {
		both.Fields[name] = Union(field, seen.Fields[name])
	}
	return &both
}

// Pins fixes the types of fields, which are named as in address.city or items[].price.
type Pins map[string]string

// Validate reports a path or a type that cannot be.
func (p Pins) Validate() error { return p.apply(&Type{Kind: Struct}) }

func (p Pins) apply(root *Type) error {
	for _, path := range slices.Sorted(maps.Keys(p)) {
		leaf, err := parseType(p[path])
		if err != nil {
			return fmt.Errorf("%s: %w", path, err)
		}
		t, agrees := root, true
		for step := range strings.SplitSeq(strings.ReplaceAll(path, "[]", ".[]"), ".") {
			if step == "" || t == root && (step == "[]" || recordColumns[step] != nil) {
				return fmt.Errorf("%q is not a field's path, such as address.city or items[].price", path)
			}
			if step == "[]" {
				agrees = t.pin(Type{Kind: List}) && agrees
				t = t.item()
			} else {
				agrees = t.pin(Type{Kind: Struct}) && agrees
				t = t.field(step)
			}
		}
		if !t.pin(leaf) || !agrees {
			return fmt.Errorf("%s is at odds with the type given to another path", path)
		}
	}
	return nil
}

// pin makes t that type for good, and reports whether it was not pinned to another.
func (t *Type) pin(to Type) bool {
	if t.Kind != to.Kind || to.Kind == Decimal {
		if t.pinned {
			return false
		}
		*t = to
	}
	t.pinned = true
	return true
}

func (t *Type) item() *Type {
	if t.Item == nil {
		t.Item = new(Type)
	}
	return t.Item
}

func (t *Type) field(name string) *Type {
	if t.Fields == nil {
		t.Fields = map[string]*Type{}
	}
	if t.Fields[name] == nil {
		t.Fields[name] = new(Type)
	}
	return t.Fields[name]
}

func parseType(text string) (Type, error) {
	text = strings.ToLower(strings.ReplaceAll(text, " ", ""))
	if kind := Kind(text); slices.Contains([]Kind{Boolean, Int64, Double, String, Timestamp, JSON}, kind) {
		return Type{Kind: kind}, nil
	}
	t := Type{Kind: Decimal}
	_, err := fmt.Sscanf(text, "decimal(%d,%d)", &t.Precision, &t.Scale)
	if err != nil || t.String() != text || t.Precision < 1 || t.Precision > 18 || t.Scale < 0 || t.Scale > t.Precision {
		return t, errors.New("the type must be boolean, int64, double, string, timestamp, json, or decimal(P,S) with up to 18 digits")
	}
	return t, nil
}

// A widener makes room for values in its own copy of a schema.
type widener struct {
	root    *Type
	nodes   int
	changed bool
}

// admit widens the schema for a record's value, or says why it cannot be stored.
func (w *widener) admit(value []byte) error {
	if err := jsonscan.Check(value); err != nil {
		return err
	}
	return jsonscan.Members(value, func(name, value []byte) error {
		switch known := w.root.Fields[string(name)] != nil; {
		case len(name) == 0 || recordColumns[string(name)] != nil:
			return fmt.Errorf("a field cannot be called %q in a Parquet file; rename it with a set processor", name)
		case !known && w.nodes >= maxNodes:
			return fmt.Errorf("its field %.60q would be over the limit of %d columns", name, maxNodes)
		}
		return w.widenField(w.root, name, value, 1)
	})
}

func (w *widener) widenField(t *Type, name, value []byte, depth int) error {
	if t.Fields[string(name)] == nil {
		w.nodes, w.changed = w.nodes+1, true
	}
	return w.widen(t.field(string(name)), value, depth)
}

func (w *widener) become(t *Type, kind Kind) {
	*t, w.changed = Type{Kind: kind}, true
}

var natural = map[jsonscan.Kind]Kind{
	jsonscan.Bool: Boolean, jsonscan.Number: Int64, jsonscan.String: String, jsonscan.Array: List, jsonscan.Object: Struct,
}

func (w *widener) widen(t *Type, value []byte, depth int) error {
	kind := natural[jsonscan.KindOf(value)]
	if kind == Unknown || t.Kind == JSON {
		return nil
	}
	if t.Kind == Unknown {
		w.become(t, kind)
	}
	switch {
	case depth > maxDepth && !t.pinned && (kind == List || kind == Struct):
	case t.Kind == List && kind == List:
		return jsonscan.Elements(value, func(item []byte) error { return w.widen(t.item(), item, depth+1) })
	case t.Kind == Struct && kind == Struct:
		if err := w.widenStruct(t, value, depth); !errors.Is(err, errMisfit) {
			return err
		}
	case t.holds(value):
		return nil
	case t.Kind == Int64 && !t.pinned && (&Type{Kind: Double}).holds(value):
		w.become(t, Double)
		return nil
	}
	if t.pinned {
		return fmt.Errorf("a value does not fit the type %s that `types` gives", t)
	}
	w.become(t, JSON)
	return nil
}

// widenStruct gives up on an object whose names are data, as a map's are.
func (w *widener) widenStruct(t *Type, value []byte, depth int) error {
	return jsonscan.Members(value, func(name, value []byte) error {
		if t.Fields[string(name)] == nil && (len(name) == 0 || len(t.Fields) >= maxNestedFields || w.nodes >= maxNodes) {
			return errMisfit
		}
		return w.widenField(t, name, value, depth+1)
	})
}

func (t *Type) holds(value []byte) bool {
	return !errors.Is(jsonscan.Scan(value, func(s *jsonscan.Scanner) error {
		_, err := t.scalar(s)
		return err
	}), errMisfit)
}
