package schema

import (
	"cmp"
	"errors"
	"slices"
	"strings"

	"google.golang.org/protobuf/encoding/protowire"
	"google.golang.org/protobuf/reflect/protoreflect"
)

// errUnusual sends a record to the library, which has the last word on it.
var errUnusual = errors.New("the record is left to the library")

// deepestShortcut is well short of any limit, so that those are the library's to apply.
const deepestShortcut = 30

// A plan is what converting one type of message directly needs to know of it.
type plan struct {
	message protoreflect.MessageDescriptor
	// direct is false for the types that only the library converts.
	direct   bool
	fields   []*planned // as declared, which is their order in JSON
	byNumber map[protowire.Number]*planned
	byName   map[string]*planned
}

type planned struct {
	name, label string // the label is quoted, with its colon
	number      protowire.Number
	kind        protoreflect.Kind
	wire        protowire.Type
	index, rank int    // among the declared fields, and on the wire
	oneof       uint64 // the bit of the oneof that it is in

	list, packed, isMap bool
	implicit            bool // its zero is not on the wire, but is shown in JSON

	enum    protoreflect.EnumValueDescriptors
	message *plan
}

// planFor plans a message and all that it refers to, unless known has them.
func planFor(message protoreflect.MessageDescriptor, known map[protoreflect.FullName]*plan) *plan {
	if p := known[message.FullName()]; p != nil {
		return p
	}
	p := &plan{
		message: message, byNumber: map[protowire.Number]*planned{}, byName: map[string]*planned{},
		direct: !wellKnown(message) && message.ExtensionRanges().Len() == 0 && message.RequiredNumbers().Len() == 0 && message.Oneofs().Len() <= 64,
	}
	known[message.FullName()] = p
	fields := message.Fields()
	for i := range fields.Len() {
		d := fields.Get(i)
		f := planField(d, known)
		p.fields, p.byNumber[f.number], p.byName[f.name] = append(p.fields, f), f, f
		p.direct = p.direct && f.kind != protoreflect.GroupKind && (d.Enum() == nil || !wellKnown(d.Enum())) &&
			(!f.isMap || d.MapKey().Kind() == protoreflect.StringKind && f.message.direct)
	}
	for i := range fields.Len() { // a JSON name comes before another field's own
		name := fields.Get(i).JSONName()
		p.byName[name] = p.fields[fields.ByJSONName(name).Index()]
	}
	p.rankFields()
	return p
}

func wellKnown(d protoreflect.Descriptor) bool {
	return strings.HasPrefix(string(d.FullName()), "google.protobuf.")
}

func planField(d protoreflect.FieldDescriptor, known map[protoreflect.FullName]*plan) *planned {
	f := &planned{
		name: d.TextName(), label: `"` + d.TextName() + `":`, number: d.Number(), kind: d.Kind(), wire: wireType(d.Kind()), index: d.Index(),
		list: d.IsList(), packed: d.IsPacked(), isMap: d.IsMap(), implicit: !d.HasPresence() && !d.ContainingMessage().IsMapEntry(),
	}
	if oneof := d.ContainingOneof(); oneof != nil && !oneof.IsSynthetic() {
		f.oneof = 1 << oneof.Index()
	}
	if d.Enum() != nil {
		f.enum = d.Enum().Values()
	} else if d.Message() != nil {
		f.message = planFor(d.Message(), known)
	}
	return f
}

// rankFields follows the library's deterministic order: by number, with oneofs last.
func (p *plan) rankFields() {
	for rank, f := range slices.SortedFunc(slices.Values(p.fields), func(a, b *planned) int {
		return cmp.Or(cmp.Compare(a.oneof, b.oneof), cmp.Compare(a.number, b.number))
	}) {
		f.rank = rank
	}
}

func wireType(kind protoreflect.Kind) protowire.Type {
	switch kind {
	case protoreflect.Fixed32Kind, protoreflect.Sfixed32Kind, protoreflect.FloatKind:
		return protowire.Fixed32Type
	case protoreflect.Fixed64Kind, protoreflect.Sfixed64Kind, protoreflect.DoubleKind:
		return protowire.Fixed64Type
	case protoreflect.StringKind, protoreflect.BytesKind, protoreflect.MessageKind:
		return protowire.BytesType
	case protoreflect.GroupKind:
		return protowire.StartGroupType
	default:
		return protowire.VarintType
	}
}
