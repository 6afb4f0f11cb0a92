package config

import (
	"reflect"
	"slices"
	"strings"

	"lifeboat/connectors"
)

// A Field is one setting of a config struct, as its tags describe it.
type Field struct {
	Key, Doc string
	Required bool
	// Enum lists the values allowed, which match in any letter case.
	Enum []string
	// Ref is "cluster" or "pipeline" when the value names one.
	Ref string
	// Path marks a file path, which starts at the config's folder.
	Path bool
	// Secret marks a value that is never quoted.
	Secret bool
	// Role is set on a [Connector].
	Role connectors.Role

	Type  reflect.Type
	Index []int
}

// Fields lists the settings of a struct type, those of inlined structs included.
func Fields(t reflect.Type) (fields []Field) {
	for f := range t.Fields() {
		key, options, _ := strings.Cut(f.Tag.Get("yaml"), ",")
		if strings.Contains(options, "inline") {
			for _, inner := range Fields(f.Type) {
				inner.Index = slices.Concat(f.Index, inner.Index)
				fields = append(fields, inner)
			}
		} else if key != "" && key != "-" && f.IsExported() {
			fields = append(fields, Field{
				Key: key, Doc: f.Tag.Get("doc"), Ref: f.Tag.Get("ref"), Role: connectors.Role(f.Tag.Get("role")),
				Required: f.Tag.Get("required") == "true", Path: f.Tag.Get("path") == "true", Secret: f.Tag.Get("secret") == "true",
				Enum: strings.FieldsFunc(f.Tag.Get("enum"), func(r rune) bool { return r == ',' }),
				Type: f.Type, Index: f.Index,
			})
		}
	}
	return fields
}
