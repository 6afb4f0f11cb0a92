// Package expression evaluates expr-lang expressions over a record.
//
// An expression is compiled once. The record's JSON is never decoded whole:
// value.a.b is turned into a search of the text. A field that passes straight
// into the result keeps its text, and a number that would arrive rounded is an
// error. Apart from now(), a record always gives the same result, at a bounded cost.
package expression

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"reflect"
	"strconv"
	"sync"
	"time"

	"github.com/expr-lang/expr"
	"github.com/expr-lang/expr/conf"
	"github.com/expr-lang/expr/file"
	"github.com/expr-lang/expr/vm"

	"lifeboat/connectors"
	"lifeboat/internal/jsonscan"
)

// An Expression is a compiled expression, safe for concurrent use. The zero value is none.
type Expression struct {
	text      string
	program   *vm.Program
	usesClock bool
}

// IsSet reports whether there is an expression.
func (e *Expression) IsSet() bool { return e.program != nil }

// UsesClock reports whether the same record may give another result later.
func (e *Expression) UsesClock() bool { return e.usesClock }

// MayGive reports whether the result can be of a kind, as far as compiling shows.
func (e *Expression) MayGive(kind reflect.Kind) bool {
	t := e.program.Node().Type()
	return t == nil || t.Kind() == reflect.Interface || t.Kind() == kind
}

// MarshalText returns the expression as it was written.
func (e Expression) MarshalText() ([]byte, error) { return []byte(e.text), nil }

// UnmarshalText compiles an expression.
func (e *Expression) UnmarshalText(text []byte) error {
	var r rewriter
	program, err := expr.Compile(string(text), expr.Env(&scope{}), expr.Patch(&r),
		expr.Function(readFunction, read), expr.Function(stepFunction, step), expr.Function(speltFunction, spelt),
		inOrder("keys", func(key, _ any) any { return key }), inOrder("values", func(_, value any) any { return value }),
		inOrder("toPairs", func(key, value any) any { return []any{key, value} }))
	if r.hidden != nil {
		err = r.hidden
	}
	if at, ok := errors.AsType[*file.Error](err); ok {
		return fmt.Errorf("%s, at column %d; an expression sees key, value, headers, topic, partition, offset and timestamp, and text in it needs quotes",
			at.Message, at.Column+1)
	} else if err != nil {
		return err
	}
	markExact(program.Node())
	*e = Expression{string(text), program, r.usesClock}
	return nil
}

// A scope is what an expression sees.
type scope struct {
	Key       any       `expr:"key"`
	Value     any       `expr:"value"`
	Headers   any       `expr:"headers"`
	Topic     string    `expr:"topic"`
	Partition int       `expr:"partition"`
	Offset    int       `expr:"offset"`
	Timestamp time.Time `expr:"timestamp"`
	Record    *reading  `expr:"_record"`
}

type evaluator struct {
	vm      vm.VM
	scope   scope
	reading reading
}

var evaluators = sync.Pool{New: func() any { return new(evaluator) }}

// eval also reports whether the expression looked for a field in a tombstone.
// Its result, unless it is text and asText is set, can be written as JSON unchanged.
func (e *Expression) eval(r *connectors.Record, asText bool) (result any, intoTombstone bool, err error) {
	v := evaluators.Get().(*evaluator)
	defer evaluators.Put(v)
	v.reading = reading{record: r, members: v.reading.members[:0]}
	v.scope = scope{
		Topic: r.Topic, Partition: int(r.Partition.Index), Offset: int(r.Offset),
		Timestamp: time.UnixMilli(r.Timestamp).UTC(), Record: &v.reading,
	}
	v.vm.MemoryBudget = conf.DefaultMemoryBudget + 2*uint(len(r.Key)+len(r.Value)) // in items and bytes of text
	result, err = v.vm.Run(e.program, &v.scope)
	if _, isText := result.(string); err == nil && (!isText || !asText) {
		v.reading.inspect(result)
		err = v.reading.err
	}
	if at, ok := errors.AsType[*file.Error](err); ok {
		err = errors.New(at.Message)
	}
	if err != nil {
		err = fmt.Errorf("%s: %w", e.text, err)
	}
	return result, v.reading.intoTombstone, err
}

// Test evaluates a condition, for which a missing field is false. It is
// undecided if it needs a field of a tombstone.
func (e *Expression) Test(r *connectors.Record) (holds, decided bool, err error) {
	result, intoTombstone, err := e.eval(r, true)
	if intoTombstone {
		return false, false, nil
	} else if err != nil {
		return false, true, err
	}
	holds, ok := result.(bool)
	if !ok && result != nil {
		return false, true, fmt.Errorf("%s: the result is not true or false", e.text)
	}
	return holds, true, nil
}

// Bytes evaluates to text as it is, nil as nil, and anything else as JSON.
func (e *Expression) Bytes(r *connectors.Record) ([]byte, error) {
	result, _, err := e.eval(r, true)
	if err != nil || result == nil {
		return nil, err
	}
	switch v := result.(type) {
	case string:
		return append([]byte{}, v...), nil
	case time.Time:
		return v.AppendFormat(nil, time.RFC3339Nano), nil
	}
	return e.marshal(result)
}

// JSON evaluates to JSON text.
func (e *Expression) JSON(r *connectors.Record) ([]byte, error) {
	result, _, err := e.eval(r, false)
	if err != nil {
		return nil, err
	}
	return e.marshal(result)
}

func (e *Expression) marshal(result any) ([]byte, error) {
	switch v := result.(type) {
	case verbatim:
		return []byte(v), nil
	case string:
		return jsonscan.AppendString(make([]byte, 0, len(v)+2), []byte(v)), nil
	case int:
		return strconv.AppendInt(nil, int64(v), 10), nil
	}
	var out bytes.Buffer
	encoder := json.NewEncoder(&out)
	encoder.SetEscapeHTML(false)
	if err := encoder.Encode(result); err != nil {
		return nil, fmt.Errorf("%s: %w", e.text, err)
	}
	return bytes.TrimSuffix(out.Bytes(), []byte("\n")), nil
}
