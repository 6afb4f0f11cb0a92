package schema

import (
	"encoding/base64"
	"encoding/binary"
	"errors"
	"math"
	"strconv"
	"unicode/utf8"

	"github.com/hamba/avro/v2"

	"lifeboat/internal/jsonscan"
)

var errCutShort = errors.New("it is cut short, or was written with another schema")

// An avroReader turns Avro into JSON. After its first error it reads only zeros.
type avroReader struct {
	in, out []byte
	depth   int
	items   int64 // that may yet come, since some take no bytes
	err     error
}

func (c *avroCodec) toJSON(data []byte) ([]byte, error) {
	r := avroReader{in: data, out: make([]byte, 0, 3*len(data)+32), items: int64(len(data)) + 1000}
	if r.value(c.schema); r.err == nil && len(r.in) > 0 {
		return nil, errors.New("bytes are left after its last field, so it was written with another schema")
	}
	return r.out, r.err
}

func (r *avroReader) fail(err error) {
	if r.in = nil; r.err == nil {
		r.err = err
	}
}

func (r *avroReader) long() int64 {
	v, n := binary.Varint(r.in)
	if n <= 0 {
		r.fail(errCutShort)
		return 0
	}
	r.in = r.in[n:]
	return v
}

func (r *avroReader) take(n int64) []byte {
	if n < 0 || n > int64(len(r.in)) {
		r.fail(errCutShort)
		return make([]byte, 8) // enough for any number
	}
	taken := r.in[:n]
	r.in = r.in[n:]
	return taken
}

// choice reads an index below n.
func (r *avroReader) choice(n int) (int, bool) {
	i := r.long()
	if i < 0 || i >= int64(n) {
		r.fail(errCutShort)
	}
	return int(i), r.err == nil
}

func (r *avroReader) name(name string) {
	r.out = append(append(append(r.out, '"'), name...), '"') // Avro's names need no escapes
}

func (r *avroReader) value(schema avro.Schema) {
	if r.depth++; r.depth > deepestAvro {
		r.fail(errTooDeep)
	} else if len(r.out) > longestJSON {
		r.fail(errLongJSON)
	}
	if r.err == nil {
		r.composite(resolved(schema))
	}
	r.depth--
}

func (r *avroReader) composite(schema avro.Schema) {
	switch s := schema.(type) {
	case *avro.RecordSchema:
		r.out = append(r.out, '{')
		for _, field := range s.Fields() {
			r.name(field.Name())
			r.out = append(r.out, ':')
			r.value(field.Type())
			r.out = append(r.out, ',')
		}
		r.out = closeList(r.out, '}')
	case *avro.ArraySchema:
		r.blocks('[', ']', s.Items())
	case *avro.MapSchema:
		r.blocks('{', '}', s.Values())
	case *avro.UnionSchema:
		r.union(s)
	case *avro.EnumSchema:
		if i, ok := r.choice(len(s.Symbols())); ok {
			r.name(s.Symbols()[i])
		}
	case *avro.FixedSchema:
		r.bytes(s, r.take(int64(s.Size())))
	default:
		r.primitive(s)
	}
}

func (r *avroReader) blocks(opener, closer byte, items avro.Schema) {
	r.out = append(r.out, opener)
	for count := r.long(); count != 0; count = r.long() {
		if count < 0 {
			count = -count
			r.long() // the block's size
		}
		if r.items -= min(count, r.items+1); count < 0 || r.items < 0 {
			r.fail(errCutShort)
		}
		for ; count > 0 && r.err == nil; count-- {
			if opener == '{' {
				r.text()
				r.out = append(r.out, ':')
			}
			r.value(items)
			r.out = append(r.out, ',')
		}
	}
	r.out = closeList(r.out, closer)
}

func (r *avroReader) union(s *avro.UnionSchema) {
	i, ok := r.choice(len(s.Types()))
	if !ok {
		return
	}
	branch := s.Types()[i]
	if !needsTags(s) || branch.Type() == avro.Null {
		r.value(branch)
		return
	}
	r.out = append(r.out, '{')
	r.name(branchName(branch))
	r.out = append(r.out, ':')
	r.value(branch)
	r.out = append(r.out, '}')
}

func (r *avroReader) primitive(s avro.Schema) {
	switch s.Type() {
	case avro.Boolean:
		b := r.take(1)[0]
		if r.out = strconv.AppendBool(r.out, b == 1); b > 1 {
			r.fail(errCutShort)
		}
	case avro.Int, avro.Long:
		n := r.long()
		if r.out = strconv.AppendInt(r.out, n, 10); s.Type() == avro.Int && n != int64(int32(n)) {
			r.fail(errCutShort)
		}
	case avro.Float:
		r.out = appendFloat(r.out, float64(math.Float32frombits(binary.LittleEndian.Uint32(r.take(4)))), 32)
	case avro.Double:
		r.out = appendFloat(r.out, math.Float64frombits(binary.LittleEndian.Uint64(r.take(8))), 64)
	case avro.String:
		r.text()
	case avro.Bytes:
		r.bytes(s, r.take(r.long()))
	default:
		r.out = append(r.out, "null"...)
	}
}

func (r *avroReader) text() {
	text := r.take(r.long())
	if r.out = jsonscan.AppendString(r.out, text); !utf8.Valid(text) {
		r.fail(errors.New("a string in it is not UTF-8"))
	}
}

func (r *avroReader) bytes(s avro.Schema, raw []byte) {
	decimal := decimalOf(s)
	if decimal == nil {
		r.out = append(base64.StdEncoding.AppendEncode(append(r.out, '"'), raw), '"')
	} else if out, err := appendDecimal(r.out, raw, decimal.Scale()); err != nil {
		r.fail(err)
	} else {
		r.out = out
	}
}
