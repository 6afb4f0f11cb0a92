package postgres

import (
	"bytes"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"time"

	"github.com/jackc/pgx/v5/pgtype"

	"lifeboat/connectors"
	"lifeboat/internal/jsonscan"
)

// A load is full at either limit.
const (
	loadBytes = 4 << 20
	loadRows  = 10_000
)

// maxStrays bounds how many fields without a column a table names.
const maxStrays = 100

var errStray = errors.New("a field has no column")

// A row is a record and what it does to a table.
type row struct {
	record connectors.Record
	shape  *shape
	cells  [][]byte // in text form, for the shape's columns; nil is NULL
	fault  error    // set instead of the shape if the record can never be stored
}

// A load is the rows that go to the server together.
type load struct {
	arena connectors.Arena // the records, which cells point into
	rows  []row
	cells [][]byte

	// The record being parsed, by column of its table.
	given  []byte
	values [][]byte
}

func newLoad(memory *connectors.Memory) *load { return &load{arena: connectors.Arena{Memory: memory}} }

func (l *load) full() bool { return l.arena.Size() >= loadBytes || len(l.rows) >= loadRows }

func (l *load) reset() {
	l.arena.Release()
	clear(l.rows)
	clear(l.cells)
	l.rows, l.cells = l.rows[:0], l.cells[:0]
}

// add appends a record's row. Unless the table was just described, it declines
// a record with a field that is not yet known to have no column.
func (l *load) add(t *table, r *connectors.Record, described bool) bool {
	added := row{record: l.arena.Keep(r)}
	l.given = append(l.given[:0], make([]byte, len(t.columns))...)
	l.values = append(l.values[:0], make([][]byte, len(t.columns))...)
	deletes := r.Value == nil || !t.whole && string(r.Value) == "null"
	if added.fault = l.parse(t, &added.record, deletes, described); errors.Is(added.fault, errStray) {
		return false
	}
	if added.fault == nil {
		start := len(l.cells)
		for i, given := range l.given {
			if given != 0 {
				l.cells = append(l.cells, l.values[i])
			}
		}
		added.shape, added.cells = t.shape(l.given, deletes && len(t.key) > 0), l.cells[start:]
	}
	l.rows = append(l.rows, added)
	return true
}

// parse fills the columns from the parts that the config names, then from the
// value's fields, and what is then missing of the key from the record's key.
func (l *load) parse(t *table, r *connectors.Record, tombstone, described bool) error {
	deletes := tombstone && len(t.key) > 0
	if tombstone && !deletes && !t.whole {
		return fmt.Errorf("it is a tombstone, and the table %s has no primary key to delete by; set `key`", t.name)
	}
	if !tombstone && !t.whole {
		if err := l.parseValue(t, r.Value, described); err != nil {
			return err
		}
	}
	for i, part := range t.parts {
		if part != "" && (!deletes || t.columns[i].Key) {
			text, err := recordPart(t.columns[i].typ, r, part)
			if err := l.set(t, i, text, err); err != nil {
				return err
			}
		}
	}
	if err := l.parseKey(t, r.Key, deletes); err != nil {
		return err
	}
	for _, i := range t.key {
		if l.values[i] == nil && (deletes || l.given[i] != 0 || t.columns[i].Required) {
			return fmt.Errorf("neither its key nor its value gives %q, which is part of the key of %s", t.columns[i].Name, t.name)
		}
	}
	return nil
}

func (l *load) set(t *table, i int, text []byte, err error) error {
	if err != nil {
		return fmt.Errorf("the column %q of %s: %w", t.columns[i].Name, t.name, err)
	}
	l.given[i], l.values[i] = 1, text
	return nil
}

func (l *load) parseValue(t *table, value []byte, described bool) error {
	if jsonscan.KindOf(value) != jsonscan.Object {
		return errors.New("its value is not a JSON object; decode it first, or store it whole with `columns`")
	}
	err := jsonscan.Members(value, func(field, value []byte) error {
		i, ok := t.column(field)
		switch {
		case !ok && jsonscan.KindOf(value) == jsonscan.Null: // nothing is lost
			return nil
		case !ok:
			return t.stray(field, described)
		case t.columns[i].Generated:
			return nil
		case l.given[i] != 0:
			return fmt.Errorf("it has two fields for the column %q of %s", t.columns[i].Name, t.name)
		}
		text, err := fromJSON(t.columns[i].typ, value)
		return l.set(t, i, text, err)
	})
	if err == nil && !slices.Contains(l.given, 1) {
		return fmt.Errorf("none of its fields has a column in %s", t.name)
	}
	return err
}

func (t *table) stray(field []byte, described bool) error {
	switch {
	case t.strays[string(field)] || len(t.strays) == maxStrays:
	case !described:
		return errStray
	default:
		if t.strays[string(field)] = true; t.onStray != nil {
			t.onStray(string(field))
		}
	}
	if t.onStray == nil {
		return fmt.Errorf("the table %s has no column for the field %.60q; add one, drop the field, or set ignore_unknown", t.name, field)
	}
	return nil
}

// parseKey reads a key that is an object of columns or, for a key of one column, that
// column's value. A bare key is not taken for a column that the database fills by itself.
func (l *load) parseKey(t *table, key []byte, deletes bool) error {
	if key == nil || !slices.ContainsFunc(t.key, func(i int) bool { return l.given[i] == 0 }) {
		return nil
	}
	kind := jsonscan.KindOf(key)
	if jsonscan.Check(key) != nil {
		kind = jsonscan.Invalid
	}
	if kind == jsonscan.Object {
		return jsonscan.Members(key, func(field, value []byte) error {
			if i, ok := t.column(field); ok && t.columns[i].Key && l.given[i] == 0 {
				text, err := fromJSON(t.columns[i].typ, value)
				return l.set(t, i, text, err)
			}
			return nil
		})
	}
	c := t.columns[t.key[0]]
	if len(t.key) > 1 || !c.Required && !deletes {
		return nil
	}
	convert := fromBytes
	if kind == jsonscan.String {
		convert, key = fromJSON, bytes.TrimSpace(key)
	}
	text, err := convert(c.typ, key)
	return l.set(t, t.key[0], text, err)
}

func recordPart(t *dataType, r *connectors.Record, part string) ([]byte, error) {
	switch part {
	case "key":
		return fromBytes(t, r.Key)
	case "value":
		return fromBytes(t, r.Value)
	case "topic":
		return []byte(r.Topic), nil
	case "partition":
		return strconv.AppendInt(nil, int64(r.Partition.Index), 10), nil
	case "offset":
		return strconv.AppendInt(nil, r.Offset, 10), nil
	}
	if t.oid == pgtype.Int8OID || t.oid == pgtype.NumericOID {
		return strconv.AppendInt(nil, r.Timestamp, 10), nil
	}
	return time.UnixMilli(r.Timestamp).UTC().AppendFormat(nil, time.RFC3339Nano), nil
}
