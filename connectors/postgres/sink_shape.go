package postgres

import (
	"fmt"
	"slices"
	"strings"
)

// maxShapes bounds what a table remembers of records that keep coming with other fields.
const maxShapes = 1024

// A shape is what rows share if one statement can apply them: a table, the
// columns that they give, and whether they delete.
type shape struct {
	table   *table
	columns []column
	key     []int // indexes into columns; empty if rows are appended
	deletes bool
	// partial is set for keyed rows that leave out a column which a new row needs.
	partial bool
	// statements take one text array for each column.
	statements []string
}

// shape returns the shape of rows that give the columns whose byte in given is not zero.
func (t *table) shape(given []byte, deletes bool) *shape {
	id := given
	if deletes {
		id = nil
	}
	if known := t.shapes[string(id)]; known != nil {
		return known
	}
	s := &shape{table: t, deletes: deletes}
	partial := false
	for i, c := range t.columns {
		if given[i] == 0 {
			partial = partial || c.Required
			continue
		}
		if c.Key {
			s.key = append(s.key, len(s.columns))
		}
		s.columns = append(s.columns, c)
	}
	if len(s.key) < len(t.key) { // the database makes the key up, so the row is new
		s.key = nil
	}
	s.partial = partial && !deletes && len(s.key) > 0
	s.statements = s.spell()
	if len(t.shapes) == maxShapes {
		clear(t.shapes)
	}
	t.shapes[string(id)] = s
	return s
}

// each spells the columns that wanted accepts, with %[1]s for a name and %[2]s for the value given.
func (s *shape) each(format, separator string, wanted func(column) bool) string {
	var parts []string
	for i, c := range s.columns {
		if wanted(c) {
			parts = append(parts, fmt.Sprintf(format, quote(c.Name), fmt.Sprintf("s.c%d::%s", i, c.typ.cast)))
		}
	}
	return strings.Join(parts, separator)
}

func anyColumn(column) bool        { return true }
func keyColumn(c column) bool      { return c.Key }
func settableColumn(c column) bool { return !c.Key && !c.Fixed }

func (s *shape) copyStatement() string {
	return fmt.Sprintf("COPY %s (%s) FROM STDIN", s.table.name, s.each("%[1]s", ", ", anyColumn))
}

// spell writes the statements. ON CONFLICT checks a row as if it were new, so it
// cannot serve partial rows.
func (s *shape) spell() []string {
	given := fmt.Sprintf("(SELECT %s) s(%s)", // in FROM, the server would first copy each array into a store
		list(s.columns, ", ", func(i int, _ column) string { return fmt.Sprintf("unnest($%d::text[])", i+1) }),
		list(s.columns, ", ", func(i int, _ column) string { return fmt.Sprintf("c%d", i) }))
	insert := fmt.Sprintf("INSERT INTO %s (%s) OVERRIDING SYSTEM VALUE SELECT %s FROM %s",
		s.table.name, s.each("%[1]s", ", ", anyColumn), s.each("%[2]s", ", ", anyColumn), given)
	match := s.each("t.%[1]s = %[2]s", " AND ", keyColumn)
	onConflict := fmt.Sprintf("%s ON CONFLICT (%s) DO ", insert, s.each("%[1]s", ", ", keyColumn))
	insertNew := fmt.Sprintf("%s WHERE NOT EXISTS (SELECT FROM %s t WHERE %s)", insert, s.table.name, match)
	settable := slices.ContainsFunc(s.columns, settableColumn)
	switch {
	case s.deletes:
		return []string{fmt.Sprintf("DELETE FROM %s t USING %s WHERE %s", s.table.name, given, match)}
	case len(s.key) == 0:
		return []string{insert}
	case s.partial && settable:
		return []string{fmt.Sprintf("UPDATE %s t SET %s FROM %s WHERE %s", s.table.name, s.each("%[1]s = %[2]s", ", ", settableColumn), given, match), insertNew}
	case s.partial:
		return []string{insertNew}
	case settable:
		return []string{onConflict + "UPDATE SET " + s.each("%[1]s = excluded.%[1]s", ", ", settableColumn)}
	}
	return []string{onConflict + "NOTHING"}
}
