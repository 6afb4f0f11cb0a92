package config

import (
	"reflect"

	"lifeboat/connectors"
)

type object = map[string]any

// JSONSchema describes a config, with the connectors registered now, for editors to complete and check.
func JSONSchema() any {
	definitions := object{"reference": object{"type": "string", "pattern": `\$\{`}}
	for _, role := range []connectors.Role{connectors.SourceRole, connectors.ProcessorRole, connectors.SinkRole} {
		var names []string
		var cases []object
		for _, spec := range connectors.Registered() {
			if spec.Role != role {
				continue
			}
			schema := structSchema(reflect.ValueOf(spec.Config()).Elem())
			schema["properties"].(object)["type"] = object{"description": spec.Summary}
			names = append(names, spec.Name)
			cases = append(cases, object{"if": object{"required": []string{"type"}, "properties": object{"type": object{"const": spec.Name}}}, "then": schema})
		}
		definitions[string(role)] = object{"type": "object", "required": []string{"type"}, "properties": object{"type": object{"enum": names}}, "allOf": cases}
	}
	var defaults Config
	defaults.Defaults()
	schema := structSchema(reflect.ValueOf(defaults))
	schema["$schema"], schema["title"], schema["definitions"] = "http://json-schema.org/draft-07/schema#", "Lifeboat config", definitions
	schema["patternProperties"] = object{"^x-": true}
	return schema
}

func structSchema(v reflect.Value) object {
	properties, required := object{}, []string{}
	for _, f := range Fields(v.Type()) {
		value := v.FieldByIndex(f.Index)
		property := valueSchema(f, value)
		if property["description"] = f.Doc; spell(value) != "" && isText(f.Type) {
			property["default"] = spell(value)
		} else if spell(value) != "" {
			property["default"] = value.Interface()
		}
		if properties[f.Key] = property; f.Required {
			required = append(required, f.Key)
		}
	}
	schema := object{"type": []string{"object", "null"}, "properties": properties, "additionalProperties": false}
	if len(required) > 0 {
		schema["required"] = required
	}
	return schema
}

func valueSchema(f Field, v reflect.Value) object {
	orReference := func(schema object) object {
		return object{"anyOf": []object{schema, {"$ref": "#/definitions/reference"}}}
	}
	switch t := v.Type(); {
	case t == reflect.TypeFor[Connector]():
		return object{"allOf": []object{{"$ref": "#/definitions/" + string(f.Role)}}}
	case t.Kind() == reflect.Pointer:
		return valueSchema(f, reflect.Zero(t.Elem()))
	case isSection(t):
		inner, _ := section(v)
		return structSchema(inner)
	case len(f.Enum) > 0 && IsScalar(t):
		return orReference(object{"enum": f.Enum})
	case isText(t):
		return object{"type": []string{"string", "number", "boolean"}}
	case t.Kind() == reflect.Slice:
		item := valueSchema(f, reflect.Zero(t.Elem()))
		return object{"anyOf": []object{{"type": "array", "items": item}, item}}
	case t.Kind() == reflect.Map:
		return object{"type": "object", "additionalProperties": valueSchema(f, reflect.Zero(t.Elem()))}
	case IsScalar(t):
		return orReference(object{"type": typeName(Field{}, t)})
	}
	return object{}
}
