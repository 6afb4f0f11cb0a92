package schema

import (
	"encoding/binary"
	"errors"
	"fmt"
	"slices"

	"github.com/hamba/avro/v2"

	"lifeboat/internal/jsonscan"
)

// An avroWriter turns JSON into Avro, in one pass where fields come in the schema's order.
type avroWriter struct {
	*avroCodec
	in    *jsonscan.Scanner
	out   []byte
	depth int
	spare int // bytes that may yet be read again to find the branches of unions
}

var errManyTries = errors.New(`too many branches of unions were tried; name them, as in {"string": "text"}`)

func (c *avroCodec) fromJSON(dst, text []byte) ([]byte, error) {
	w := avroWriter{avroCodec: c, out: dst, spare: 1<<20 + 32*len(text)}
	if err := w.whole(c.schema, text); err != nil {
		return nil, err
	}
	return w.out, nil
}

// whole writes a value that is not the next one in the input.
func (w *avroWriter) whole(schema avro.Schema, text []byte) error {
	outer := w.in
	defer func() { w.in = outer }()
	return jsonscan.Scan(text, func(in *jsonscan.Scanner) error {
		w.in = in
		return w.value(schema)
	})
}

func (w *avroWriter) long(n int) { w.out = binary.AppendVarint(w.out, int64(n)) }

func (w *avroWriter) sized(b []byte) {
	w.long(len(b))
	w.out = append(w.out, b...)
}

func mismatch(s avro.Schema) error { return fmt.Errorf("want %s", branchName(s)) }

func (w *avroWriter) value(schema avro.Schema) error {
	w.depth++
	defer func() { w.depth-- }()
	if w.depth > deepestAvro {
		return errTooDeep
	}
	kind := w.in.Peek()
	switch s := resolved(schema).(type) {
	case *avro.UnionSchema:
		return w.union(s)
	case *avro.RecordSchema:
		if kind == jsonscan.Object {
			return w.record(s)
		}
	case *avro.ArraySchema:
		if kind == jsonscan.Array {
			return w.array(s)
		}
	case *avro.MapSchema:
		if kind == jsonscan.Object {
			return w.entries(s)
		}
	case *avro.PrimitiveSchema:
		if kind == jsonscan.String && s.Type() == avro.String {
			text, err := w.in.Text()
			w.sized(text)
			return err
		}
	}
	raw, err := w.in.Raw()
	if err != nil {
		return err
	}
	return w.scalar(resolved(schema), raw)
}

func (w *avroWriter) scalar(schema avro.Schema, v []byte) error {
	switch s := schema.(type) {
	case *avro.PrimitiveSchema:
		return w.primitive(s, v)
	case *avro.FixedSchema:
		return w.fixed(s, v)
	case *avro.EnumSchema:
		symbol, _ := jsonscan.Unquote(v)
		i := slices.Index(s.Symbols(), string(symbol))
		if w.long(i); i < 0 {
			return fmt.Errorf("want one of %v", s.Symbols())
		}
		return nil
	}
	if schema.Type() == avro.Null && jsonscan.KindOf(v) == jsonscan.Null { // it takes no bytes
		return nil
	}
	return mismatch(schema)
}

func (w *avroWriter) array(s *avro.ArraySchema) error {
	start, count := len(w.out), 0
	err := w.in.Array(func() error {
		count++
		return w.value(s.Items())
	})
	w.endBlock(start, count)
	return err
}

func (w *avroWriter) entries(s *avro.MapSchema) error {
	start, count := len(w.out), 0
	err := w.in.Object(func(name []byte) error {
		count++
		w.sized(name)
		return w.value(s.Values())
	})
	w.endBlock(start, count)
	return err
}

func (w *avroWriter) endBlock(start, count int) {
	if count > 0 {
		var room [binary.MaxVarintLen64]byte
		w.out = slices.Insert(w.out, start, binary.AppendVarint(room[:0], int64(count))...)
	}
	w.long(0)
}

func (w *avroWriter) record(s *avro.RecordSchema) error {
	fields, written, guess := s.Fields(), 0, 0
	var early [][]byte // the values that came before their turn
	err := w.in.Object(func(name []byte) (err error) {
		i := guess
		if i >= len(fields) || fields[i].Name() != string(name) {
			i = slices.IndexFunc(fields, func(f *avro.Field) bool { return f.Name() == string(name) })
		}
		switch guess = i + 1; {
		case i < 0 && w.ignoreUnknown:
			return w.in.Skip()
		case i < 0:
			return fmt.Errorf("the schema has no field %.60q; drop it first, or set ignore_unknown", name)
		case i < written || early != nil && early[i] != nil:
			return fmt.Errorf("it has the field %q twice", name)
		case i == written:
			written++
			return inField(fields[i], w.value(fields[i].Type()))
		case early == nil:
			early = make([][]byte, len(fields))
		}
		early[i], err = w.in.Raw()
		return err
	})
	for i := written; i < len(fields) && err == nil; i++ {
		if early == nil || early[i] == nil {
			err = inField(fields[i], w.absent(fields[i]))
		} else {
			err = inField(fields[i], w.whole(fields[i].Type(), early[i]))
		}
	}
	return err
}

func inField(field *avro.Field, err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("%s: %w", field.Name(), err)
}

// absent writes a field's default, or null if it may be that.
func (w *avroWriter) absent(field *avro.Field) error {
	schema := field.Type()
	if field.Default() == nil {
		if w.whole(schema, []byte("null")) != nil {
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

func (w *avroWriter) union(s *avro.UnionSchema) error {
	isNull := w.in.Peek() == jsonscan.Null
	if !isNull && needsTags(s) {
		return w.choose(s)
	}
	i := slices.IndexFunc(s.Types(), func(branch avro.Schema) bool { return (branch.Type() == avro.Null) == isNull })
	if i < 0 && isNull {
		return errors.New("want a value that is not null")
	} else if i < 0 {
		return errors.New("want null")
	}
	w.long(i)
	return w.value(s.Types()[i])
}

// choose takes a value under its branch's name, or else the first branch that it fits.
func (w *avroWriter) choose(s *avro.UnionSchema) error {
	v, err := w.in.Raw()
	if err != nil {
		return err
	}
	if i, inner := tagged(s, v); i >= 0 {
		w.long(i)
		return w.whole(s.Types()[i], inner)
	}
	start := len(w.out)
	for i, branch := range s.Types() {
		if branch.Type() == avro.Null {
			continue
		}
		w.long(i)
		if err = w.whole(branch, v); err == nil {
			return nil
		}
		if w.out, w.spare = w.out[:start], w.spare-len(v); w.spare < 0 {
			return errManyTries
		}
	}
	return err
}

func tagged(s *avro.UnionSchema, v []byte) (branch int, inner []byte) {
	if jsonscan.KindOf(v) != jsonscan.Object {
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
