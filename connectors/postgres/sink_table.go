package postgres

import (
	"context"
	"fmt"
	"reflect"
	"slices"
	"strings"
)

// A table is a sink's target, as it was last described.
type table struct {
	layout
	byName map[string]int
	// parts holds, for each column, the part of a record that fills it, if any.
	parts []string
	// whole is set if the value goes into one column and is not taken apart.
	whole bool
	key   []int

	strays  map[string]bool    // fields that are known to have no column
	onStray func(field string) // if nil, such a field makes a bad record
	shapes  map[string]*shape

	// skip is how many loads are to pass before COPY is tried again, and penalty what the last failure cost.
	skip, penalty int
}

// A layout is what the database says of a table.
type layout struct {
	name    string // quoted
	columns []column
	// watched is set if triggers, rules or foreign keys can tell the order in which rows arrive.
	watched bool
}

func newTable(l layout, parts map[string]string) *table {
	t := &table{layout: l, byName: map[string]int{}, strays: map[string]bool{}, shapes: map[string]*shape{}}
	for i, c := range l.columns {
		t.byName[c.Name], t.parts = i, append(t.parts, parts[c.Name])
		t.whole = t.whole || parts[c.Name] == "value"
		if c.Key {
			t.key = append(t.key, i)
		}
	}
	return t
}

// column finds a field's column. Postgres folds the names that were not quoted to lower case.
func (t *table) column(field []byte) (int, bool) {
	i, ok := t.byName[string(field)]
	if !ok {
		i, ok = t.byName[strings.ToLower(string(field))]
	}
	return i, ok
}

// describe looks up a topic's table. It returns the last description if nothing has changed.
func (s *session) describe(ctx context.Context, config *SinkConfig, topic string) (*table, error) {
	l, err := s.layout(ctx, strings.ReplaceAll(config.Table, "{topic}", topic), config.Key)
	if err != nil {
		return nil, err
	}
	if last := s.tables[l.name]; last != nil && reflect.DeepEqual(last.layout, l) {
		return last, nil
	}
	t := newTable(l, config.Columns)
	for name := range config.Columns {
		if i, ok := t.byName[name]; !ok || t.columns[i].Generated {
			return nil, fmt.Errorf("the table %s has no column %q that can be written; correct `columns`", l.name, name)
		}
	}
	if slices.ContainsFunc(l.columns, func(c column) bool { return c.Key && c.Generated }) {
		return nil, fmt.Errorf("the key of %s has a generated column; set `key` to other columns", l.name)
	}
	s.tables[l.name] = t
	return t, nil
}

func (s *session) layout(ctx context.Context, name string, key []string) (layout, error) {
	spellings := []string{quote(name), quote(strings.ToLower(name))}
	if schema, rest, ok := strings.Cut(name, "."); ok {
		spellings = append([]string{quote(schema, rest), quote(strings.ToLower(schema), strings.ToLower(rest))}, spellings...)
	}
	found, err := query[struct {
		OID, Index   uint32
		Schema, Name string
		Watched      bool
	}](ctx, s.conn, `
		SELECT c.oid, coalesce((
				SELECT min(indexrelid) FROM pg_index
				WHERE indrelid = c.oid AND indisunique AND indisvalid AND CASE WHEN coalesce(cardinality($2::text[]), 0) = 0 THEN indisprimary ELSE
					indpred IS NULL AND indnkeyatts = cardinality($2::text[]) AND $2::text[] <@ ARRAY(
						SELECT attname::text FROM pg_attribute WHERE attrelid = c.oid AND attnum = ANY ((indkey::int2[])[0:indnkeyatts - 1]))
				END), 0),
			n.nspname::text, c.relname::text, c.relhastriggers OR c.relhasrules
		FROM unnest($1::text[]) WITH ORDINALITY s(name, rank)
		JOIN pg_class c ON c.oid = to_regclass(s.name) JOIN pg_namespace n ON n.oid = c.relnamespace
		WHERE c.relkind IN ('r', 'p', 'f', 'v') ORDER BY rank LIMIT 1`, spellings, key)
	switch {
	case err != nil:
		return layout{}, failure("look up the table "+name, err)
	case len(found) == 0:
		return layout{}, fmt.Errorf("the table %q does not exist; create it, or set `table`", name)
	case found[0].Index == 0 && len(key) > 0:
		return layout{}, fmt.Errorf("the table %s has no unique index on exactly (%s); create one, or correct `key`", name, strings.Join(key, ", "))
	}
	columns, err := s.catalog.columns(ctx, found[0].OID, found[0].Index)
	return layout{quote(found[0].Schema, found[0].Name), columns, found[0].Watched}, failure("look up the table "+name, err)
}
