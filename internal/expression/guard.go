package expression

import (
	"cmp"
	"errors"
	"fmt"
	"reflect"
	"slices"
	"unicode/utf8"

	"github.com/expr-lang/expr"
)

// An evaluation may take mostSteps. A step is a turn of a loop, a value that is
// decoded or written, or so many bytes of text. Unlike time, steps are the same in every run.
const (
	mostSteps    = 2_000_000
	bytesPerStep = 64
)

var (
	errCostly  = fmt.Errorf("it takes more than %d steps on this record", mostSteps)
	errRounded = errors.New("the result holds a number with more digits than a float keeps; name its field by a fixed path, or use set on that field alone")
	errBinary  = errors.New("the result holds bytes that are not UTF-8 text; wrap them in toBase64()")
)

func (r *reading) fail(err error) {
	if r.err == nil {
		r.err = err
	}
}

func (r *reading) spend(steps int) {
	if r.steps += steps; r.steps > mostSteps {
		r.fail(errCostly)
	}
}

// step passes on the result of a loop's turn.
func step(args ...any) (any, error) {
	r := args[0].(*reading)
	r.spend(1)
	return args[1], r.err
}

// spelt passes on what is about to be turned into text.
func spelt(args ...any) (any, error) {
	r := args[0].(*reading)
	if _, isText := args[1].(string); !isText {
		r.inspect(args[1])
	}
	return args[1], r.err
}

// inspect fails unless writing v as JSON would leave what came from the record as it was.
func (r *reading) inspect(v any) {
	if r.spend(1); r.err != nil {
		return
	}
	switch v := v.(type) {
	case nil, int, bool:
	case verbatim:
		r.spend(len(v) / bytesPerStep)
	case string:
		if r.spend(len(v) / bytesPerStep); !utf8.ValidString(v) {
			r.fail(errBinary)
		}
	case float64:
		if r.rounded[v] {
			r.fail(errRounded)
		}
	default:
		r.inspectParts(reflect.ValueOf(v))
	}
}

func (r *reading) inspectParts(v reflect.Value) {
	if kind := v.Kind(); kind != reflect.Slice && kind != reflect.Array && kind != reflect.Map {
		return
	}
	for name, part := range v.Seq2() {
		if v.Kind() == reflect.Map {
			r.inspect(name.Interface())
		}
		if r.inspect(part.Interface()); r.err != nil {
			return
		}
	}
}

// inOrder replaces one of the library's functions that list an object, in another order each time.
func inOrder(name string, item func(key, value any) any) expr.Option {
	return expr.Function(name, func(args ...any) (any, error) {
		object := reflect.ValueOf(args[0])
		if object.Kind() != reflect.Map {
			return nil, fmt.Errorf("%s needs an object", name)
		}
		keys, items := object.MapKeys(), []any{}
		slices.SortFunc(keys, func(a, b reflect.Value) int { return cmp.Compare(spell(a), spell(b)) })
		for _, key := range keys {
			items = append(items, item(key.Interface(), object.MapIndex(key).Interface()))
		}
		return items, nil
	}, new(func(any) []any))
}

func spell(key reflect.Value) string {
	if key.Kind() == reflect.String {
		return key.String()
	}
	return fmt.Sprintf("%v %[1]T", key.Interface())
}
