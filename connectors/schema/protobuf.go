package schema

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/bufbuild/protocompile"
	"github.com/bufbuild/protocompile/linker"
	"google.golang.org/protobuf/reflect/protoreflect"

	"lifeboat/internal/jsonscan"
)

const deepestMessage = 100

type protoSchema struct {
	file          linker.File
	types         linker.Resolver
	ignoreUnknown bool
	plans         map[protoreflect.FullName]*plan
}

func compileProto(s source, ignoreUnknown bool) (compiled, error) {
	compiler := protocompile.Compiler{Resolver: protocompile.WithStandardImports(protocompile.ResolverFunc(s.find))}
	files, err := compiler.Compile(context.Background(), s.name)
	if err != nil {
		return nil, err
	}
	schema := &protoSchema{files[0], linker.ResolverFromFile(files[0]), ignoreUnknown, map[protoreflect.FullName]*plan{}}
	for _, m := range nested(files[0].Messages()) {
		planFor(m, schema.plans)
	}
	return schema, nil
}

// nested returns messages together with those declared in them.
func nested(list protoreflect.MessageDescriptors) (all []protoreflect.MessageDescriptor) {
	for i := range list.Len() {
		all = append(append(all, list.Get(i)), nested(list.Get(i).Messages())...)
	}
	return all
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
	for _, m := range slices.DeleteFunc(nested(s.file.Messages()), protoreflect.MessageDescriptor.IsMapEntry) {
		if names = append(names, string(m.FullName())); string(m.FullName()) == name || string(m.Name()) == name || name == "" && m.Parent() == m.ParentFile() {
			found = append(found, m)
		}
	}
	if len(found) != 1 {
		return nil, nil, fmt.Errorf("set message to one of: %s", strings.Join(names, ", "))
	}
	var indexes []int
	for d := protoreflect.Descriptor(found[0]); d.Parent() != nil; d = d.Parent() {
		indexes = append(indexes, d.Index())
	}
	slices.Reverse(indexes)
	return s.codec(found[0]), indexes, nil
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
	return s.codec(message), data, nil
}

// A protoCodec converts usual records directly, and leaves the others, and every
// refusal but that of size, to the library. The result is the same either way, and
// the library, which builds a dynamic message first, takes several times as long.
type protoCodec struct {
	*protoSchema
	plan *plan
}

func (s *protoSchema) codec(m protoreflect.MessageDescriptor) protoCodec {
	return protoCodec{s, s.plans[m.FullName()]}
}

func (c protoCodec) toJSON(data []byte) ([]byte, error) {
	text, err := c.directToJSON(data)
	if err == nil || errors.Is(err, errManyValues) || errors.Is(err, errLongJSON) {
		return text, err
	}
	return c.libraryToJSON(nil, c.plan, data)
}

func (c protoCodec) fromJSON(dst, text []byte) ([]byte, error) {
	data, err := c.directFromJSON(dst, text)
	if err == nil || errors.Is(err, errManyValues) {
		return data, err
	}
	return c.libraryFromJSON(dst, c.plan, text)
}

func (c protoCodec) directToJSON(data []byte) ([]byte, error) {
	r := protoReader{protoSchema: c.protoSchema, out: make([]byte, 0, 2*len(data)+32), found: make([]wireValue, 0, 16)}
	err := r.message(c.plan, data, 0)
	return r.out, err
}

func (c protoCodec) directFromJSON(dst, text []byte) ([]byte, error) {
	w := protoWriter{protoSchema: c.protoSchema, out: dst, spans: make([]span, 0, 16)}
	err := jsonscan.Scan(text, func(in *jsonscan.Scanner) error {
		w.in = in
		return w.message(c.plan, 0)
	})
	return w.out, err
}
