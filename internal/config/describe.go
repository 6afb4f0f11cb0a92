package config

import (
	"encoding"
	"fmt"
	"reflect"
	"strings"
	"time"

	"lifeboat/connectors"
)

// A Setting is one row of a reference table.
type Setting struct {
	// Key is dotted where settings nest.
	Key      string `json:"key"`
	Type     string `json:"type"`
	Required bool   `json:"required,omitempty"`
	Default  string `json:"default,omitempty"`
	Doc      string `json:"doc"`
}

// Describe lists the settings of the struct that v points to, with its values as their defaults.
func Describe(v any) []Setting { return describe(reflect.ValueOf(v).Elem(), "") }

func describe(v reflect.Value, prefix string) (settings []Setting) {
	for _, f := range Fields(v.Type()) {
		value := v.FieldByIndex(f.Index)
		settings = append(settings, Setting{prefix + f.Key, typeName(f, f.Type), f.Required, spell(value), f.Doc})
		if inner, step := section(value); inner.IsValid() && f.Role == "" {
			settings = append(settings, describe(inner, prefix+f.Key+step)...)
		}
	}
	return settings
}

// section returns the struct of settings within v, holding its defaults, and what leads to its keys.
func section(v reflect.Value) (_ reflect.Value, step string) {
	t, step := v.Type(), "."
	if t.Kind() == reflect.Map && !IsScalar(t) {
		t, step = t.Elem(), ".NAME."
	} else if t.Kind() == reflect.Slice && !IsScalar(t) {
		t, step = t.Elem(), "[]."
	}
	switch {
	case !isSection(t):
		return reflect.Value{}, ""
	case v.Kind() == reflect.Struct && !v.IsZero():
		return v, step
	case t.Kind() == reflect.Pointer:
		t = t.Elem()
	}
	fresh := reflect.New(t)
	if s, ok := fresh.Interface().(interface{ Defaults() }); ok {
		s.Defaults()
	}
	return fresh.Elem(), step
}

func spell(v reflect.Value) string {
	if v.IsZero() || !IsScalar(v.Type()) {
		return ""
	}
	switch x := v.Interface().(type) {
	case time.Duration:
		text := x.String()
		for _, zero := range []string{"m0s", "h0m"} {
			if strings.HasSuffix(text, zero) {
				text = text[:len(text)-2]
			}
		}
		return text
	case encoding.TextMarshaler:
		text, _ := x.MarshalText()
		return string(text)
	}
	return fmt.Sprint(v.Interface())
}

func typeName(f Field, t reflect.Type) string {
	switch zero := reflect.Zero(t); {
	case t.Kind() == reflect.Pointer:
		return typeName(f, t.Elem())
	case t.Kind() == reflect.Slice && !IsScalar(t):
		return "list of " + typeName(f, t.Elem())
	case t.Kind() == reflect.Map && !isSection(t.Elem()):
		return "map of " + typeName(f, t.Elem())
	case len(f.Enum) > 0:
		return strings.Join(f.Enum, ", ")
	case f.Role != "":
		return string(f.Role)
	case f.Ref != "":
		return f.Ref
	case f.Path:
		return "path"
	case f.Secret:
		return "secret"
	case t == reflect.TypeFor[time.Duration](), t == reflect.TypeFor[time.Time](), t == reflect.TypeFor[connectors.Size](), t.Name() == "Expression":
		return strings.ToLower(t.Name())
	case !IsScalar(t):
		return "map"
	case t.Kind() == reflect.Bool:
		return "boolean"
	case isText(t):
		return "text"
	case zero.CanFloat():
		return "number"
	}
	return "integer"
}

func isText(t reflect.Type) bool {
	return t.Kind() == reflect.String || t == reflect.TypeFor[time.Duration]() || reflect.PointerTo(t).Implements(reflect.TypeFor[encoding.TextUnmarshaler]())
}
