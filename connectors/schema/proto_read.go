package schema

import (
	"bytes"
	"cmp"
	"encoding/base64"
	"math"
	"slices"
	"strconv"
	"unicode/utf8"

	"google.golang.org/protobuf/encoding/protowire"
	"google.golang.org/protobuf/reflect/protoreflect"

	"lifeboat/internal/jsonscan"
)

// A protoReader turns Protobuf into the JSON that the library would.
type protoReader struct {
	*protoSchema
	out   []byte
	found []wireValue // of the messages being read, the innermost last
}

// A wireValue is one occurrence of a field. The zero of each is the field's own zero.
type wireValue struct {
	field *planned
	wire  protowire.Type
	bits  uint64
	data  []byte
}

func cutValue(wire protowire.Type, data []byte) (v wireValue, rest []byte, err error) {
	n := -1
	switch v.wire = wire; wire {
	case protowire.VarintType:
		v.bits, n = protowire.ConsumeVarint(data)
	case protowire.Fixed64Type:
		v.bits, n = protowire.ConsumeFixed64(data)
	case protowire.Fixed32Type:
		var bits uint32
		bits, n = protowire.ConsumeFixed32(data)
		v.bits = uint64(bits)
	case protowire.BytesType:
		v.data, n = protowire.ConsumeBytes(data)
	default: // groups are the library's
	}
	if n < 0 {
		return v, nil, errUnusual
	}
	return v, data[n:], nil
}

// split adds a message's values to found, in the order of their fields, and returns them.
func (r *protoReader) split(p *plan, data []byte) (values []wireValue, err error) {
	first, oneofs := len(r.found), uint64(0)
	for len(data) > 0 {
		number, wire, n := protowire.ConsumeTag(data)
		if n < 0 || number > protowire.MaxValidNumber {
			return nil, errUnusual
		}
		var v wireValue
		v, data, err = cutValue(wire, data[n:])
		switch v.field = p.byNumber[number]; {
		case err == nil && v.field == nil && r.ignoreUnknown:
			continue
		case err != nil || v.field == nil || oneofs&v.field.oneof != 0 || wire != v.field.wire && (wire != protowire.BytesType || !v.field.list):
			return nil, errUnusual
		case len(r.found) == mostValues:
			return nil, errManyValues
		}
		r.found, oneofs = append(r.found, v), oneofs|v.field.oneof
	}
	slices.SortStableFunc(r.found[first:], func(a, b wireValue) int { return cmp.Compare(a.field.index, b.field.index) })
	return r.found[first:], nil
}

func (r *protoReader) message(p *plan, data []byte, depth int) (err error) {
	switch {
	case len(r.out) > longestJSON:
		return errLongJSON
	case depth > deepestShortcut:
		return errUnusual
	case !p.direct:
		r.out, err = r.libraryToJSON(r.out, p, data)
		return err
	}
	outer := len(r.found)
	values, err := r.split(p, data)
	r.out = append(r.out, '{')
	for i := 0; i < len(p.fields) && err == nil; i++ {
		f, n := p.fields[i], 0
		for n < len(values) && values[n].field == f {
			n++
		}
		if n > 0 || f.implicit {
			r.out = append(r.out, f.label...)
			err = r.field(f, values[:n], depth+1)
			r.out, values = append(r.out, ','), values[n:]
		}
	}
	r.out, r.found = closeList(r.out, '}'), r.found[:outer]
	return err
}

func (r *protoReader) field(f *planned, values []wireValue, depth int) error {
	switch {
	case f.list:
		return r.list(f, values, depth)
	case f.isMap:
		return r.entries(f.message, values, depth)
	case len(values) == 0:
		return r.value(f, wireValue{}, depth)
	case len(values) > 1:
		return errUnusual
	}
	return r.value(f, values[0], depth)
}

func (r *protoReader) list(f *planned, values []wireValue, depth int) (err error) {
	r.out = append(r.out, '[')
	for _, v := range values {
		if v.wire == f.wire {
			err = r.value(f, v, depth)
			r.out = append(r.out, ',')
		}
		for packed := v.data; v.wire != f.wire && len(packed) > 0 && err == nil; r.out = append(r.out, ',') {
			var item wireValue
			if item, packed, err = cutValue(f.wire, packed); err == nil {
				err = r.value(f, item, depth)
			}
		}
		if err != nil {
			return err
		}
	}
	r.out = closeList(r.out, ']')
	return nil
}

// entries writes a map in order of key.
func (r *protoReader) entries(entry *plan, values []wireValue, depth int) error {
	pairs := make([][2]wireValue, len(values))
	for i, v := range values {
		outer := len(r.found)
		parts, err := r.split(entry, v.data)
		if err != nil || len(parts) != 2 || parts[0].field == parts[1].field {
			return errUnusual
		}
		pairs[i], r.found = [2]wireValue(parts), r.found[:outer]
	}
	slices.SortFunc(pairs, func(a, b [2]wireValue) int { return bytes.Compare(a[0].data, b[0].data) })
	r.out = append(r.out, '{')
	for i, pair := range pairs {
		if i > 0 && bytes.Equal(pair[0].data, pairs[i-1][0].data) || r.value(pair[0].field, pair[0], depth) != nil {
			return errUnusual
		}
		r.out = append(r.out, ':')
		if err := r.value(pair[1].field, pair[1], depth+1); err != nil {
			return err
		}
		r.out = append(r.out, ',')
	}
	r.out = closeList(r.out, '}')
	return nil
}

func (r *protoReader) value(f *planned, v wireValue, depth int) error {
	switch {
	case f.message != nil:
		return r.message(f.message, v.data, depth)
	case len(r.out) > longestJSON:
		return errLongJSON
	case f.kind == protoreflect.BytesKind:
		r.out = append(base64.StdEncoding.AppendEncode(append(r.out, '"'), v.data), '"')
	case f.kind != protoreflect.StringKind:
		r.out = f.appendNumber(r.out, v.bits)
	case !utf8.Valid(v.data):
		return errUnusual
	default:
		r.out = jsonscan.AppendString(r.out, v.data)
	}
	return nil
}

func (f *planned) appendNumber(dst []byte, bits uint64) []byte {
	switch f.kind {
	case protoreflect.BoolKind:
		return strconv.AppendBool(dst, bits != 0)
	case protoreflect.FloatKind:
		return appendFloat(dst, float64(math.Float32frombits(uint32(bits))), 32)
	case protoreflect.DoubleKind:
		return appendFloat(dst, math.Float64frombits(bits), 64)
	case protoreflect.Uint32Kind, protoreflect.Fixed32Kind:
		return strconv.AppendUint(dst, bits&math.MaxUint32, 10)
	case protoreflect.Sint32Kind:
		return strconv.AppendInt(dst, protowire.DecodeZigZag(bits&math.MaxUint32), 10)
	case protoreflect.Int64Kind, protoreflect.Sfixed64Kind:
		return append(strconv.AppendInt(append(dst, '"'), int64(bits), 10), '"')
	case protoreflect.Sint64Kind:
		return append(strconv.AppendInt(append(dst, '"'), protowire.DecodeZigZag(bits), 10), '"')
	case protoreflect.Uint64Kind, protoreflect.Fixed64Kind:
		return append(strconv.AppendUint(append(dst, '"'), bits, 10), '"')
	case protoreflect.EnumKind:
		if value := f.enum.ByNumber(protoreflect.EnumNumber(bits)); value != nil {
			return append(append(append(dst, '"'), value.Name()...), '"')
		}
		fallthrough
	default:
		return strconv.AppendInt(dst, int64(int32(bits)), 10)
	}
}
