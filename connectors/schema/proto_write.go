package schema

import (
	"bytes"
	"cmp"
	"encoding/base64"
	"math"
	"slices"
	"strconv"

	"google.golang.org/protobuf/encoding/protowire"
	"google.golang.org/protobuf/reflect/protoreflect"

	"lifeboat/internal/jsonscan"
)

// A protoWriter turns JSON into the Protobuf that the library would.
type protoWriter struct {
	*protoSchema
	in    *jsonscan.Scanner
	out   []byte
	spans []span // of the objects being read, the innermost last
}

// A span is the bytes written for one member of an object: a field, or a map's entry.
type span struct {
	rank       int
	key        []byte
	start, end int
}

func compareSpans(a, b span) int {
	return cmp.Or(cmp.Compare(a.rank, b.rank), bytes.Compare(a.key, b.key))
}

// object has member write each of an object's members, and then puts them in order.
func (w *protoWriter) object(member func(name []byte) (span, error)) error {
	outer, start := len(w.spans), len(w.out)
	err := w.in.Object(func(name []byte) error {
		before := len(w.out)
		s, err := member(name)
		s.start, s.end = before, len(w.out)
		if w.spans = append(w.spans, s); len(w.spans) > mostValues {
			return errManyValues
		}
		return err
	})
	if err != nil {
		return err
	}
	spans := w.spans[outer:]
	if w.spans = w.spans[:outer]; !slices.IsSortedFunc(spans, compareSpans) {
		slices.SortFunc(spans, compareSpans)
		end := len(w.out)
		for _, s := range spans {
			w.out = append(w.out, w.out[s.start:s.end]...)
		}
		w.out = append(w.out[:start], w.out[end:]...)
	}
	for i := 1; i < len(spans); i++ {
		if compareSpans(spans[i-1], spans[i]) == 0 {
			return errUnusual
		}
	}
	return nil
}

func (w *protoWriter) message(p *plan, depth int) error {
	if depth > deepestShortcut {
		return errUnusual
	} else if !p.direct {
		raw, err := w.in.Raw()
		if err == nil {
			w.out, err = w.libraryFromJSON(w.out, p, raw)
		}
		return err
	}
	oneofs, skipped := uint64(0), 0
	return w.object(func(name []byte) (span, error) {
		f := p.byName[string(name)]
		switch {
		case f == nil && w.ignoreUnknown && !bytes.HasPrefix(name, []byte("[")):
			skipped++
			return span{rank: len(p.fields) + skipped}, w.in.Skip()
		case f == nil || oneofs&f.oneof != 0:
			return span{}, errUnusual
		}
		oneofs |= f.oneof
		return span{rank: f.rank}, w.field(f, depth+1)
	})
}

func (w *protoWriter) field(f *planned, depth int) error {
	switch {
	case w.in.Peek() == jsonscan.Null && (f.message == nil || f.message.message.FullName() != "google.protobuf.Value"):
		return w.in.Skip()
	case f.isMap:
		return w.object(func(name []byte) (span, error) {
			return span{key: name}, w.sized(f, func() error {
				w.out = protowire.AppendBytes(protowire.AppendTag(w.out, 1, protowire.BytesType), name)
				return w.tagged(f.message.fields[1], depth+1)
			})
		})
	case f.packed:
		start, items := len(w.out), 0
		err := w.sized(f, func() error { return w.in.Array(func() error { items++; return w.scalar(f) }) })
		if items == 0 {
			w.out = w.out[:start]
		}
		return err
	case f.list:
		return w.in.Array(func() error { return w.tagged(f, depth) })
	}
	return w.tagged(f, depth)
}

// sized writes a field's tag, and then what content does after its length.
func (w *protoWriter) sized(f *planned, content func() error) error {
	w.out = append(protowire.AppendTag(w.out, f.number, protowire.BytesType), 0)
	start := len(w.out)
	if err := content(); err != nil {
		return err
	}
	var room [10]byte
	w.out = slices.Replace(w.out, start-1, start, protowire.AppendVarint(room[:0], uint64(len(w.out)-start))...)
	return nil
}

func (w *protoWriter) tagged(f *planned, depth int) error {
	if f.message != nil {
		return w.sized(f, func() error { return w.message(f.message, depth) })
	}
	start := len(w.out)
	w.out = protowire.AppendTag(w.out, f.number, f.wire)
	value := len(w.out)
	err := w.scalar(f)
	if f.implicit && !f.list && !slices.ContainsFunc(w.out[value:], func(b byte) bool { return b != 0 }) {
		w.out = w.out[:start] // every type's zero is zero bytes
	}
	return err
}

func (w *protoWriter) scalar(f *planned) error {
	if f.wire == protowire.BytesType {
		text, err := w.in.Text()
		if err == nil && f.kind == protoreflect.BytesKind {
			if len(text)%4 != 0 {
				return errUnusual
			}
			text, err = base64.StdEncoding.AppendDecode(nil, text)
		}
		w.out = protowire.AppendBytes(w.out, text)
		return err
	}
	raw, err := w.in.Raw()
	if err != nil {
		return err
	}
	bits, err := f.parseNumber(raw)
	switch f.wire {
	case protowire.Fixed32Type:
		w.out = protowire.AppendFixed32(w.out, uint32(bits))
	case protowire.Fixed64Type:
		w.out = protowire.AppendFixed64(w.out, bits)
	default:
		w.out = protowire.AppendVarint(w.out, bits)
	}
	return err
}

func (f *planned) parseNumber(raw []byte) (uint64, error) {
	switch kind := jsonscan.KindOf(raw); {
	case f.kind == protoreflect.BoolKind && kind == jsonscan.Bool:
		return protowire.EncodeBool(raw[0] == 't'), nil
	case f.enum != nil && kind == jsonscan.String:
		if value := f.enum.ByName(protoreflect.Name(raw[1 : len(raw)-1])); value != nil {
			return uint64(value.Number()), nil
		}
		return 0, errUnusual
	case kind == jsonscan.String && jsonscan.Check(raw[1:len(raw)-1]) == nil:
		raw = raw[1 : len(raw)-1]
	}
	if f.kind == protoreflect.BoolKind || jsonscan.KindOf(raw) != jsonscan.Number {
		return 0, errUnusual
	}
	return parseBits(f.kind, raw)
}

func parseBits(kind protoreflect.Kind, number []byte) (uint64, error) {
	size := 64
	switch kind {
	case protoreflect.FloatKind:
		f, err := strconv.ParseFloat(string(number), 32)
		return uint64(math.Float32bits(float32(f))), err
	case protoreflect.DoubleKind:
		f, err := strconv.ParseFloat(string(number), 64)
		return math.Float64bits(f), err
	case protoreflect.Uint32Kind, protoreflect.Fixed32Kind:
		return strconv.ParseUint(string(number), 10, 32)
	case protoreflect.Uint64Kind, protoreflect.Fixed64Kind:
		return strconv.ParseUint(string(number), 10, 64)
	case protoreflect.Int32Kind, protoreflect.Sint32Kind, protoreflect.Sfixed32Kind, protoreflect.EnumKind:
		size = 32
	default:
	}
	n, err := strconv.ParseInt(string(number), 10, size)
	if kind == protoreflect.Sint32Kind || kind == protoreflect.Sint64Kind {
		return protowire.EncodeZigZag(n), err
	}
	return uint64(n), err
}
