package columnar

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/parquet-go/parquet-go"

	"lifeboat/connectors"
	"lifeboat/internal/jsonscan"
)

// recordColumns are in every file, beside the value's fields.
var recordColumns = map[string]parquet.Node{
	"_key":       parquet.Leaf(parquet.ByteArrayType),
	"_partition": parquet.Int(32),
	"_offset":    parquet.Int(64),
	"_timestamp": parquet.Timestamp(parquet.Millisecond),
	"_tombstone": parquet.Leaf(parquet.BooleanType),
}

// A node is a place in a value, and the columns at or below it.
type node struct {
	*Type
	name       string
	first, end int // columns
	// defined is the definition level of a value here, and repeated the repetition level of a list's later items.
	defined, repeated int

	item   *node
	fields []*node
	byName map[string]*node
	// next is the field that followed this one last time, and start the first one of a struct.
	next, start *node
	seen        int // the last object that had this field
}

// A shredder takes values apart into columns, with Parquet's levels.
type shredder struct {
	root    *node
	schema  *parquet.Schema
	record  map[string]int // the columns of recordColumns
	columns [][]parquet.Value
	scanner *jsonscan.Scanner
	objects int

	key, partition, offset, timestamp, tombstone int
}

func newShredder(root *Type) *shredder {
	s := &shredder{record: map[string]int{}}
	var group parquet.Node
	s.root, group = s.compile(root, 0, 0, true)
	s.schema = parquet.NewSchema("record", group)
	s.key, s.partition, s.offset = s.record["_key"], s.record["_partition"], s.record["_offset"]
	s.timestamp, s.tombstone = s.record["_timestamp"], s.record["_tombstone"]
	return s
}

// compile numbers the columns as the library does, which sorts a group's fields by name.
func (s *shredder) compile(t *Type, defined, repeated int, wanted bool) (*node, parquet.Node) {
	n := &node{Type: t, first: len(s.columns), defined: defined, repeated: repeated}
	var stored parquet.Node
	switch {
	case t.Kind == List:
		n.repeated++
		n.item, stored = s.compile(cmp.Or(t.Item, new(Type)), defined+2, n.repeated, true)
		stored = parquet.List(parquet.Optional(stored))
	case t.Kind == Struct && (len(t.Fields) > 0 || defined == 0):
		stored = s.compileFields(n)
	case wanted:
		s.columns, stored = append(s.columns, nil), t.leaf()
	}
	n.end = len(s.columns)
	return n, stored
}

// compileFields leaves out fields that have only been null, since any type given to
// them now would clash with the files to come. A group needs one column, though.
func (s *shredder) compileFields(n *node) parquet.Group {
	group, isRoot := parquet.Group{}, n.defined == 0
	names := slices.Collect(maps.Keys(n.Fields))
	typed := isRoot || slices.ContainsFunc(names, func(name string) bool { return n.Fields[name].Kind != Unknown })
	if isRoot {
		names = slices.AppendSeq(names, maps.Keys(recordColumns))
	}
	slices.Sort(names)
	n.byName = map[string]*node{}
	for _, name := range names {
		if stored := recordColumns[name]; isRoot && stored != nil {
			s.record[name], s.columns, group[name] = len(s.columns), append(s.columns, nil), parquet.Optional(stored)
			continue
		}
		field, stored := s.compile(n.Fields[name], n.defined+1, n.repeated, !typed || n.Fields[name].Kind != Unknown)
		field.name, n.byName[name], n.fields = name, field, append(n.fields, field)
		if stored != nil {
			group[name] = parquet.Optional(stored)
		}
	}
	return group
}

func (t *Type) leaf() parquet.Node {
	switch t.Kind {
	case Boolean:
		return parquet.Leaf(parquet.BooleanType)
	case Int64:
		return parquet.Int(64)
	case Double:
		return parquet.Leaf(parquet.DoubleType)
	case Decimal:
		return parquet.Decimal(t.Scale, t.Precision, parquet.Int64Type)
	case Timestamp:
		return parquet.Timestamp(parquet.Microsecond)
	case JSON, Struct:
		return parquet.JSON()
	}
	return parquet.String()
}

// add appends a record's row. After an error the columns are of no use.
func (s *shredder) add(r *connectors.Record) error {
	tombstone := r.Value == nil || string(r.Value) == "null"
	if r.Key == nil {
		s.put(s.key, parquet.Value{}, 0, 0)
	} else {
		s.put(s.key, parquet.ByteArrayValue(r.Key), 0, 1)
	}
	s.put(s.partition, parquet.Int32Value(r.Partition.Index), 0, 1)
	s.put(s.offset, parquet.Int64Value(r.Offset), 0, 1)
	s.put(s.timestamp, parquet.Int64Value(r.Timestamp), 0, 1)
	s.put(s.tombstone, parquet.BooleanValue(tombstone), 0, 1)
	value := r.Value
	if tombstone {
		value = []byte("{}")
	} else if jsonscan.KindOf(value) != jsonscan.Object {
		return errors.New("its value is not a JSON object, which a Parquet row needs; decode it first, or choose format: records")
	}
	return jsonscan.Scan(value, func(scanner *jsonscan.Scanner) error {
		s.scanner = scanner
		return s.object(s.root, 0)
	})
}

func (s *shredder) put(column int, v parquet.Value, repeated, defined int) {
	s.columns[column] = append(s.columns[column], v.Level(repeated, defined, column))
}

func (s *shredder) nulls(n *node, repeated, defined int) {
	for column := n.first; column < n.end; column++ {
		s.put(column, parquet.Value{}, repeated, defined)
	}
}

func (s *shredder) value(n *node, repeated int) error {
	switch kind := s.scanner.Peek(); {
	case kind == jsonscan.Null:
		s.nulls(n, repeated, n.defined-1)
		return s.scanner.Skip()
	case kind == jsonscan.Array && n.item != nil:
		return s.list(n, repeated)
	case kind == jsonscan.Object && n.Kind == Struct:
		if len(n.fields) == 0 { // Parquet has no empty groups
			s.put(n.first, parquet.ByteArrayValue([]byte("{}")), repeated, n.defined)
		}
		return s.object(n, repeated)
	}
	v, err := n.scalar(s.scanner)
	if err == nil {
		s.put(n.first, v, repeated, n.defined)
	}
	return err
}

func (s *shredder) list(n *node, repeated int) error {
	empty := true
	err := s.scanner.Array(func() error {
		level := repeated
		empty, repeated = false, n.repeated
		return s.value(n.item, level)
	})
	if empty {
		s.nulls(n, repeated, n.defined)
	}
	return err
}

func (s *shredder) object(n *node, repeated int) error {
	s.objects++
	this, guess, count := s.objects, &n.start, 0
	err := s.scanner.Object(func(name []byte) error {
		field := *guess
		if field == nil || field.name != string(name) {
			if field = n.byName[string(name)]; field == nil {
				return errMisfit
			}
			*guess = field
		}
		if field.seen == this {
			return fmt.Errorf("it has the field %.60q twice", name)
		}
		field.seen, guess, count = this, &field.next, count+1
		return s.value(field, repeated)
	})
	for i := 0; count < len(n.fields) && i < len(n.fields); i++ {
		if n.fields[i].seen != this {
			s.nulls(n.fields[i], repeated, n.defined)
		}
	}
	return err
}
