package schema

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"

	"google.golang.org/protobuf/encoding/protojson"
	"google.golang.org/protobuf/encoding/protowire"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"
	"google.golang.org/protobuf/types/dynamicpb"

	"lifeboat/internal/jsonscan"
)

// mostValues bounds the values that are held at once, each of which may take a hundred times its bytes.
const mostValues = 250_000

var errManyValues = fmt.Errorf("it has more than %d values", mostValues)

func (s *protoSchema) libraryToJSON(dst []byte, p *plan, data []byte) ([]byte, error) {
	if countWire(p, data, 0) > mostValues {
		return nil, errManyValues
	}
	m := dynamicpb.NewMessage(p.message)
	if err := (proto.UnmarshalOptions{Resolver: s.types, RecursionLimit: deepestMessage}).Unmarshal(data, m); err != nil {
		return nil, err
	}
	if !s.ignoreUnknown && hasUnknown(m) {
		return nil, errors.New("it has fields that the schema lacks; use the schema that it was written with, or set ignore_unknown")
	}
	text, err := protojson.MarshalOptions{Resolver: s.types, UseProtoNames: true, EmitDefaultValues: true}.Marshal(m)
	if err != nil {
		return nil, err
	}
	// protojson varies its spacing from build to build, and a copy that resumes must not.
	compact := bytes.NewBuffer(dst)
	err = json.Compact(compact, text)
	return compact.Bytes(), err
}

// countWire returns about how many values a message has, with its fields' defaults, as far as it can be read.
func countWire(p *plan, data []byte, depth int) int {
	count := len(p.fields)
	for ; len(data) > 0 && count <= mostValues && depth < deepestMessage; count++ {
		number, wire, size := protowire.ConsumeField(data)
		if size < 0 {
			break
		}
		if f := p.byNumber[number]; f != nil && f.message != nil && wire == protowire.BytesType {
			content, _ := protowire.ConsumeBytes(data[protowire.SizeTag(number):])
			count += countWire(f.message, content, depth+1)
		} else if f != nil && f.wire != wire { // packed
			count += size / 4
		}
		data = data[size:]
	}
	return count
}

func hasUnknown(m protoreflect.Message) bool {
	found := len(m.GetUnknown()) > 0
	m.Range(func(field protoreflect.FieldDescriptor, v protoreflect.Value) bool {
		switch {
		case field.Message() == nil || field.IsMap() && field.MapValue().Message() == nil:
		case field.IsMap():
			v.Map().Range(func(_ protoreflect.MapKey, item protoreflect.Value) bool {
				found = found || hasUnknown(item.Message())
				return !found
			})
		case field.IsList():
			for i := 0; i < v.List().Len() && !found; i++ {
				found = hasUnknown(v.List().Get(i).Message())
			}
		default:
			found = found || hasUnknown(v.Message())
		}
		return !found
	})
	return found
}

func (s *protoSchema) libraryFromJSON(dst []byte, p *plan, text []byte) ([]byte, error) {
	if left := mostValues; len(text) > 2*left {
		if err := jsonscan.Scan(text, func(in *jsonscan.Scanner) error { return countJSON(in, &left) }); err != nil {
			return nil, err
		}
	}
	m := dynamicpb.NewMessage(p.message)
	if err := (protojson.UnmarshalOptions{Resolver: s.types, DiscardUnknown: s.ignoreUnknown, RecursionLimit: deepestMessage}).Unmarshal(text, m); err != nil {
		return nil, err
	}
	return proto.MarshalOptions{Deterministic: true}.MarshalAppend(dst, m)
}

// countJSON passes a value, and takes those in it from left.
func countJSON(in *jsonscan.Scanner, left *int) error {
	if *left--; *left < 0 {
		return errManyValues
	}
	switch in.Peek() {
	case jsonscan.Object:
		return in.Object(func([]byte) error { return countJSON(in, left) })
	case jsonscan.Array:
		return in.Array(func() error { return countJSON(in, left) })
	default:
		return in.Skip()
	}
}
