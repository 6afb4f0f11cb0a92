package schema

import (
	"bytes"
	"encoding/base64"
	"encoding/binary"
	"errors"
	"fmt"
	"math"
	"slices"
	"strconv"
	"time"

	"github.com/hamba/avro/v2"

	"lifeboat/internal/jsonscan"
)

// An avroWriter turns JSON that has been checked into Avro.
type avroWriter struct {
	*avroCodec
	out   []byte
	depth int
	tries int // of unions' branches that did not fit
}

func (c *avroCodec) fromJSON(dst, text []byte) ([]byte, error) {
	if err := jsonscan.Check(text); err != nil {
		return nil, err
	}
	w := avroWriter{avroCodec: c, out: dst}
	err := w.value(c.schema, bytes.TrimSpace(text))
	return w.out, err
}

func (w *avroWriter) long(n int) { w.out = binary.AppendVarint(w.out, int64(n)) }

func (w *avroWriter) sized(b []byte) {
	w.long(len(b))
	w.out = append(w.out, b...)
}

var kindOf = map[avro.Type]jsonscan.Kind{avro.Record: jsonscan.Object, avro.Map: jsonscan.Object, avro.Array: jsonscan.Array, avro.Null: jsonscan.Null}

func mismatch(s avro.Schema) error { return fmt.Errorf("want %s", branchName(s)) }

func (w *avroWriter) value(schema avro.Schema, v []byte) error {
	w.depth++
	defer func() { w.depth-- }()
	if w.depth > deepestAvro {
		return errTooDeep
	}
	switch s := resolved(schema).(type) {
	case *avro.PrimitiveSchema:
		return w.primitive(s, v)
	case *avro.UnionSchema:
		return w.union(s, v)
	case *avro.FixedSchema:
		return w.fixed(s, v)
	case *avro.EnumSchema:
		symbol, _ := jsonscan.Unquote(v)
		i := slices.Index(s.Symbols(), string(symbol))
		if w.long(i); i < 0 {
			return fmt.Errorf("want one of %v", s.Symbols())
		}
		return nil
	default:
		if kindOf[s.Type()] != jsonscan.KindOf(v) {
			return mismatch(s)
		}
		return w.composite(s, v)
	}
}

func (w *avroWriter) composite(schema avro.Schema, v []byte) error {
	start, count := len(w.out), 0
	var err error
	switch s := schema.(type) {
	case *avro.RecordSchema:
		return w.record(s, v)
	case *avro.ArraySchema:
		err = jsonscan.Elements(v, func(item []byte) error {
			count++
			return w.value(s.Items(), item)
		})
	case *avro.MapSchema:
		err = jsonscan.Members(v, func(name, item []byte) error {
			count++
			w.sized(name)
			return w.value(s.Values(), item)
		})
	default: // null takes no bytes
		return nil
	}
	if count > 0 {
		w.out = slices.Insert(w.out, start, binary.AppendVarint(nil, int64(count))...)
	}
	w.long(0)
	return err
}

func (w *avroWriter) record(s *avro.RecordSchema, v []byte) error {
	fields := s.Fields()
	given, next := make([][]byte, len(fields)), 0
	err := jsonscan.Members(v, func(name, value []byte) error {
		if next >= len(fields) || fields[next].Name() != string(name) { // they mostly come in order
			next = slices.IndexFunc(fields, func(f *avro.Field) bool { return f.Name() == string(name) })
		}
		if next >= 0 {
			given[next] = value
		} else if !w.ignoreUnknown {
			return fmt.Errorf("the schema has no field %.60q; drop it first, or set ignore_unknown", name)
		}
		next++
		return nil
	})
	if err != nil {
		return err
	}
	for i, field := range fields {
		if given[i] == nil {
			err = w.absent(field)
		} else {
			err = w.value(field.Type(), given[i])
		}
		if err != nil {
			return fmt.Errorf("%s: %w", field.Name(), err)
		}
	}
	return nil
}

// absent writes a field's default, or null if it may be that.
func (w *avroWriter) absent(field *avro.Field) error {
	schema := field.Type()
	if field.Default() == nil {
		if w.value(schema, []byte("null")) != nil {
			return errors.New("it is missing and has no default")
		}
		return nil
	}
	if union, ok := schema.(*avro.UnionSchema); ok {
		w.long(0)
		schema = union.Types()[0]
	}
	data, err := avro.Marshal(schema, field.Default())
	w.out = append(w.out, data...)
	return err
}

// union takes a value under its branch's name, or else the first branch that it fits.
func (w *avroWriter) union(s *avro.UnionSchema, v []byte) (err error) {
	const mostTries = 100_000
	start := len(w.out)
	if i, inner := tagged(s, v); i >= 0 {
		w.long(i)
		return w.value(s.Types()[i], inner)
	}
	err = errors.New("want a value that is not null")
	for i, branch := range s.Types() {
		if (branch.Type() == avro.Null) != (jsonscan.KindOf(v) == jsonscan.Null) {
			continue
		}
		w.long(i)
		if err = w.value(branch, v); err == nil {
			return nil
		}
		if w.out, w.tries = w.out[:start], w.tries+1; w.tries > mostTries {
			return errors.New(`too many branches of unions were tried; name them, as in {"string": "text"}`)
		}
	}
	return err
}

func tagged(s *avro.UnionSchema, v []byte) (branch int, inner []byte) {
	if !needsTags(s) || jsonscan.KindOf(v) != jsonscan.Object {
		return -1, nil
	}
	members := 0
	_ = jsonscan.Members(v, func(name, value []byte) error { // v has been checked
		members++
		branch, inner = slices.IndexFunc(s.Types(), func(b avro.Schema) bool { return branchName(b) == string(name) }), value
		return nil
	})
	if members != 1 {
		return -1, nil
	}
	return branch, inner
}

func (w *avroWriter) primitive(s *avro.PrimitiveSchema, v []byte) error {
	switch kind := jsonscan.KindOf(v); s.Type() {
	case avro.String:
		text, err := jsonscan.Unquote(v)
		if w.sized(text); err == nil {
			return nil
		}
	case avro.Bytes:
		raw, err := bytesOf(s, v, 0)
		w.sized(raw)
		return err
	case avro.Int, avro.Long:
		n, ok := integerOf(s, v)
		if w.out = binary.AppendVarint(w.out, n); ok && (s.Type() == avro.Long || n == int64(int32(n))) {
			return nil
		}
	case avro.Float, avro.Double:
		return w.float(s, v)
	case avro.Boolean:
		if kind == jsonscan.Bool {
			w.out = append(w.out, 0)
			if string(v) == "true" {
				w.out[len(w.out)-1] = 1
			}
			return nil
		}
	default:
		if kind == jsonscan.Null {
			return nil
		}
	}
	return mismatch(s)
}

// integerOf also reads dates and timestamps that are written as text.
func integerOf(s *avro.PrimitiveSchema, v []byte) (int64, bool) {
	if jsonscan.KindOf(v) == jsonscan.Number {
		if n, err := strconv.ParseInt(string(v), 10, 64); err == nil {
			return n, true
		}
		if n, whole := scaled(string(v), 0); whole && n.IsInt64() {
			return n.Int64(), true
		}
	}
	text, err := jsonscan.Unquote(v)
	if err != nil || s.Logical() == nil {
		return 0, false
	}
	if day, err := time.Parse(time.DateOnly, string(text)); err == nil {
		return day.Unix() / (24 * 60 * 60), s.Logical().Type() == avro.Date
	}
	at, err := time.Parse(time.RFC3339, string(text))
	if s.Logical().Type() == avro.TimestampMillis {
		return at.UnixMilli(), err == nil && at.Nanosecond()%1e6 == 0
	}
	return at.UnixMicro(), err == nil && at.Nanosecond()%1e3 == 0 && s.Logical().Type() == avro.TimestampMicros
}

var nonNumbers = map[string]float64{`"NaN"`: math.NaN(), `"Infinity"`: math.Inf(1), `"-Infinity"`: math.Inf(-1)}

func (w *avroWriter) float(s avro.Schema, v []byte) error {
	bits := 64
	if s.Type() == avro.Float {
		bits = 32
	}
	f, err := strconv.ParseFloat(string(v), bits)
	if err != nil {
		var special bool
		if f, special = nonNumbers[string(v)]; !special {
			return mismatch(s)
		}
	}
	if bits == 32 {
		w.out = binary.LittleEndian.AppendUint32(w.out, math.Float32bits(float32(f)))
	} else {
		w.out = binary.LittleEndian.AppendUint64(w.out, math.Float64bits(f))
	}
	return nil
}

func (w *avroWriter) fixed(s *avro.FixedSchema, v []byte) error {
	raw, err := bytesOf(s, v, s.Size())
	if err == nil && len(raw) != s.Size() {
		return fmt.Errorf("want %d bytes in base64", s.Size())
	}
	w.out = append(w.out, raw...)
	return err
}

// bytesOf reads base64, or a decimal that is written as a number or as its text.
func bytesOf(s avro.Schema, v []byte, size int) ([]byte, error) {
	text, err := jsonscan.Unquote(v)
	if decimal := decimalOf(s); decimal != nil {
		if err == nil && jsonscan.KindOf(text) == jsonscan.Number && jsonscan.Check(text) == nil {
			v = text
		}
		return decimalBytes(string(v), decimal, size)
	}
	if err == nil {
		text, err = base64.StdEncoding.AppendDecode(nil, text)
	}
	if err != nil {
		return nil, errors.New("want bytes in base64")
	}
	return text, nil
}
