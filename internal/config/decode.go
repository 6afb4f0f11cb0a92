package config

import (
	"errors"
	"fmt"
	"reflect"
	"slices"
	"strings"

	"gopkg.in/yaml.v3"

	"lifeboat/connectors"
)

// A decoder fills structs from YAML nodes and collects what is wrong with them.
type decoder struct {
	file, dir string
	expand    bool
	skip      string              // a top-level key to pass over
	known     map[string][]string // what each kind of `ref` may name; nil allows anything

	values, text int
	errs         []error
	faults       int
}

// A place is where a value stands in the config, with the tags that govern it.
type place struct {
	Field
	path string
}

func (p place) child(key string) place {
	p.path = strings.TrimPrefix(p.path+"."+key, ".")
	return p
}

func (d *decoder) failf(n *yaml.Node, at place, format string, args ...any) {
	if d.faults++; d.faults > maxErrors {
		return
	}
	err := fmt.Errorf(format, args...)
	if at.path != "" {
		err = fmt.Errorf("%s: %w", at.path, err)
	}
	if d.file != "" {
		err = fmt.Errorf("%s:%d: %w", d.file, n.Line, err)
	}
	d.errs = append(d.errs, err)
}

// value decodes n into v, and validates v if nothing within it was wrong.
func (d *decoder) value(n *yaml.Node, v reflect.Value, at place) {
	if d.faults > maxErrors {
		return
	}
	n = resolve(n)
	before := d.faults
	target := v.Addr().Interface()
	if c, ok := target.(*Connector); ok {
		*c = d.connector(n, at)
		return
	}
	switch custom, isCustom := target.(yaml.Unmarshaler); {
	case isNull(n) && !isSection(v.Type()):
		// A blank `recipients:` or `topics:`, as a template leaves, must not mean no encryption or every topic.
		if n.Value == "" && !at.Required && v.Kind() != reflect.Map {
			d.failf(n, at, "it has no value; give one, or remove the key to have the default")
		}
		return
	case isCustom:
		if err := custom.UnmarshalYAML(n); err != nil {
			d.failf(n, at, "%w", err)
		}
	case IsScalar(v.Type()):
		d.scalar(n, v, at)
	default:
		d.composite(n, v, at)
	}
	if d.faults == before {
		d.validate(n, target, at)
	}
}

// isSection reports whether t is a struct of settings. A bare `tls:` must turn
// TLS on, not be taken as left out.
func isSection(t reflect.Type) bool {
	if t.Kind() == reflect.Pointer {
		t = t.Elem()
	}
	return t.Kind() == reflect.Struct && !IsScalar(t)
}

func (d *decoder) composite(n *yaml.Node, v reflect.Value, at place) {
	switch v.Kind() {
	case reflect.Pointer:
		if v.IsNil() {
			v.Set(reflect.New(v.Type().Elem()))
		}
		d.value(n, v.Elem(), at)
	case reflect.Struct:
		if s, ok := v.Addr().Interface().(interface{ Defaults() }); ok {
			s.Defaults()
		}
		d.fields(n, d.entries(n, at), v, at)
	case reflect.Slice:
		list := items(n)
		v.Set(reflect.MakeSlice(v.Type(), len(list), len(list)))
		for i, item := range list {
			at := place{at.Field, fmt.Sprintf("%s[%d]", at.path, i)}
			if isNull(resolve(item)) {
				d.failf(item, at, "this item is empty")
			} else {
				d.value(item, v.Index(i), at)
			}
		}
	case reflect.Map:
		v.Set(reflect.MakeMap(v.Type()))
		for _, e := range d.entries(n, at) {
			key, value := reflect.New(v.Type().Key()).Elem(), reflect.New(v.Type().Elem()).Elem()
			d.scalar(e.key, key, place{path: at.path})
			d.value(e.value, value, at.child(e.key.Value))
			v.SetMapIndex(key, value)
		}
	default:
		if err := n.Decode(v.Addr().Interface()); err != nil {
			d.failf(n, at, "%w", err)
		}
	}
}

func (d *decoder) fields(n *yaml.Node, entries []entry, v reflect.Value, at place) {
	fields, before := Fields(v.Type()), d.faults
	given := map[string]bool{}
	for _, e := range entries {
		key := e.key.Value
		if at.path == "" && d.file != "" && (key == d.skip || strings.HasPrefix(key, "x-")) { // x- keys hold anchors
			continue
		}
		if i := slices.IndexFunc(fields, func(f Field) bool { return f.Key == key }); i >= 0 {
			given[key] = !isNull(e.value)
			d.value(e.value, v.FieldByIndex(fields[i].Index), place{fields[i], at.path}.child(key))
		} else if d.faults <= maxErrors {
			var names []string
			for _, f := range fields {
				names = append(names, f.Key)
			}
			d.failf(e.key, at, "%w", unknown("setting", key, names))
		}
	}
	if d.faults > before {
		return // a misspelt key would otherwise be reported as a missing one too
	}
	for _, f := range fields {
		if value := v.FieldByIndex(f.Index); f.Required && (!given[f.Key] || hasLength(value) && value.Len() == 0) {
			d.failf(n, at, "%q is required: %s", f.Key, f.Doc)
		}
	}
}

func hasLength(v reflect.Value) bool {
	return v.Kind() == reflect.String || v.Kind() == reflect.Slice || v.Kind() == reflect.Map
}

func (d *decoder) validate(n *yaml.Node, target any, at place) {
	v, ok := target.(interface{ Validate() error })
	if !ok {
		return
	}
	err := v.Validate()
	if below, ok := errors.AsType[*keyError](err); ok {
		parent := n
		for _, key := range below.path {
			if e, found := lookup(parent, key); found {
				n, parent, at = e.key, e.value, at.child(key)
			}
		}
	}
	if err != nil {
		d.failf(n, at, "%w", err)
	}
}

// connector decodes a map whose `type` says which struct its other keys fill.
func (d *decoder) connector(n *yaml.Node, at place) Connector {
	var types []string
	for _, spec := range connectors.Registered() {
		if spec.Role == at.Role {
			types = append(types, spec.Name)
		}
	}
	before := d.faults
	entries := d.entries(n, at)
	i := slices.IndexFunc(entries, func(e entry) bool { return e.key.Value == "type" })
	if i < 0 {
		d.failf(n, at, "a %s needs a `type`, one of: %s", at.Role, strings.Join(types, ", "))
		return Connector{}
	}
	var name string
	d.scalar(entries[i].value, reflect.ValueOf(&name).Elem(), place{Field{Enum: types}, at.path}.child("type"))
	spec, ok := connectors.Lookup(at.Role, name)
	if !ok {
		if d.faults == before {
			d.failf(n, at, "%w", unknown(string(at.Role), name, types))
		}
		return Connector{}
	}
	settings := spec.Config()
	d.fields(n, slices.Delete(entries, i, i+1), reflect.ValueOf(settings).Elem(), at)
	if d.faults == before {
		d.validate(n, settings, at)
	}
	return Connector{spec, settings}
}
