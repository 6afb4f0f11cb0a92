package schema

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/bufbuild/protocompile"
	"github.com/bufbuild/protocompile/linker"
	"google.golang.org/protobuf/encoding/protojson"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"
	"google.golang.org/protobuf/types/dynamicpb"
)

const deepestMessage = 100

type protoSchema struct {
	file          linker.File
	types         linker.Resolver
	ignoreUnknown bool
}

func compileProto(s source, ignoreUnknown bool) (compiled, error) {
	compiler := protocompile.Compiler{Resolver: protocompile.WithStandardImports(protocompile.ResolverFunc(s.find))}
	files, err := compiler.Compile(context.Background(), s.name)
	if err != nil {
		return nil, err
	}
	return &protoSchema{files[0], linker.ResolverFromFile(files[0]), ignoreUnknown}, nil
}

// find reads files only for a schema that is itself a file.
func (s source) find(name string) (found protocompile.SearchResult, err error) {
	for _, known := range append([]source{s}, s.references...) {
		if known.name == name {
			return protocompile.SearchResult{Source: strings.NewReader(known.text)}, nil
		}
	}
	if s.dir == "" {
		return found, fmt.Errorf("the import %s: %w", name, fs.ErrNotExist)
	}
	text, err := os.ReadFile(filepath.Join(s.dir, name))
	return protocompile.SearchResult{Source: bytes.NewReader(text)}, err
}

func (s *protoSchema) byName(name string) (codec, []int, error) {
	var names []string
	var found []protoreflect.MessageDescriptor
	var walk func(protoreflect.MessageDescriptors)
	walk = func(list protoreflect.MessageDescriptors) {
		for i := range list.Len() {
			if m := list.Get(i); !m.IsMapEntry() {
				if names = append(names, string(m.FullName())); string(m.FullName()) == name || string(m.Name()) == name || name == "" && m.Parent() == m.ParentFile() {
					found = append(found, m)
				}
				walk(m.Messages())
			}
		}
	}
	if walk(s.file.Messages()); len(found) != 1 {
		return nil, nil, fmt.Errorf("set message to one of: %s", strings.Join(names, ", "))
	}
	var indexes []int
	for d := protoreflect.Descriptor(found[0]); d.Parent() != nil; d = d.Parent() {
		indexes = append(indexes, d.Index())
	}
	slices.Reverse(indexes)
	return protoCodec{s, found[0]}, indexes, nil
}

func (s *protoSchema) byPrefix(data []byte) (codec, []byte, error) {
	indexes, data, err := wire.DecodeIndex(data, deepestMessage)
	if err != nil || len(indexes) == 0 {
		return nil, nil, errors.New("no message index follows its schema id")
	}
	var message protoreflect.MessageDescriptor
	list := s.file.Messages()
	for _, i := range indexes {
		if i < 0 || i >= list.Len() {
			return nil, nil, errors.New("its message index is not in its schema")
		}
		message = list.Get(i)
		list = message.Messages()
	}
	return protoCodec{s, message}, data, nil
}

type protoCodec struct {
	*protoSchema
	message protoreflect.MessageDescriptor
}

func (c protoCodec) toJSON(data []byte) ([]byte, error) {
	m := dynamicpb.NewMessage(c.message)
	if err := (proto.UnmarshalOptions{Resolver: c.types, RecursionLimit: deepestMessage}).Unmarshal(data, m); err != nil {
		return nil, err
	}
	if !c.ignoreUnknown && hasUnknown(m) {
		return nil, errors.New("it has fields that the schema lacks; use the schema that it was written with, or set ignore_unknown")
	}
	text, err := protojson.MarshalOptions{Resolver: c.types, UseProtoNames: true, EmitDefaultValues: true}.Marshal(m)
	if err != nil {
		return nil, err
	}
	// protojson varies its spacing from build to build, and a copy that resumes must not.
	compact := bytes.NewBuffer(make([]byte, 0, len(text)))
	err = json.Compact(compact, text)
	return compact.Bytes(), err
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

func (c protoCodec) fromJSON(dst, text []byte) ([]byte, error) {
	m := dynamicpb.NewMessage(c.message)
	if err := (protojson.UnmarshalOptions{Resolver: c.types, DiscardUnknown: c.ignoreUnknown, RecursionLimit: deepestMessage}).Unmarshal(text, m); err != nil {
		return nil, err
	}
	return proto.MarshalOptions{Deterministic: true}.MarshalAppend(dst, m)
}
