package postgres

import (
	"bytes"

	"github.com/jackc/pgx/v5/pgtype"
)

// A step is rows of one shape, with different keys, that one statement applies.
type step struct {
	shape *shape
	rows  []*row
}

// plan groups rows into as few steps as leave the tables the same.
//
// A row replaces the last one of its key if it has the same shape. Otherwise it
// joins the latest step of its shape, unless that would move it ahead of a row
// with the same key. Keys are compared as text, so a row whose key has other
// spellings, or whose table has triggers, neither passes others nor is passed.
// Two spellings may still meet in a step. An upsert then fails and is halved, but
// the UPDATE of a partial shape would pick either, so there such a row goes alone.
func plan(rows []row) []step {
	type place struct{ step, row int }
	var (
		steps   []step
		key     []byte
		barrier = -1 // the last step with a row that cannot be passed
		byKey   = make(map[string]place, len(rows))
		byShape = map[*shape]int{}
	)
	for i := range rows {
		r := &rows[i]
		if r.fault != nil {
			continue
		}
		key = r.appendKey(key[:0])
		earlier, repeated := byKey[string(key)]
		movable, first := r.movable(), barrier
		if !movable {
			first = len(steps) - 1
		}
		if repeated && movable && earlier.step > barrier && steps[earlier.step].shape == r.shape {
			steps[earlier.step].rows[earlier.row] = r
			continue
		}
		at, ok := byShape[r.shape]
		alone := r.shape.partial && (!movable || at == barrier)
		if !ok || at < first || alone || repeated && (at <= earlier.step || !movable) {
			at, steps = len(steps), append(steps, step{shape: r.shape})
			byShape[r.shape] = at
		}
		if len(r.shape.key) > 0 {
			byKey[string(key)] = place{at, len(steps[at].rows)}
		}
		steps[at].rows = append(steps[at].rows, r)
		if !movable {
			barrier = at
		}
	}
	return steps
}

func (r *row) appendKey(dst []byte) []byte {
	dst = append(dst, r.shape.table.name...)
	for _, i := range r.shape.key {
		dst = append(append(dst, 0), r.cells[i]...)
	}
	return dst
}

func (r *row) movable() bool {
	for _, i := range r.shape.key {
		if !r.shape.columns[i].canonical(r.cells[i]) {
			return false
		}
	}
	return len(r.shape.key) > 0 && !r.shape.table.watched
}

// canonical reports whether no other text that passes this test is an equal value of the column.
func (c *column) canonical(text []byte) bool {
	switch c.typ.oid {
	case pgtype.TextOID:
		return c.Exact
	case pgtype.VarcharOID: // spaces past the length are cut off
		return c.Exact && !bytes.HasSuffix(text, []byte(" "))
	case pgtype.Int2OID, pgtype.Int4OID, pgtype.Int8OID:
		digits := bytes.TrimPrefix(text, []byte("-"))
		return string(text) == "0" || len(digits) > 0 && digits[0] != '0' && len(bytes.TrimLeft(digits, "0123456789")) == 0
	case pgtype.UUIDOID:
		return len(text) == 36 && text[8] == '-' && text[13] == '-' && text[18] == '-' && text[23] == '-' &&
			len(bytes.TrimLeft(text, "0123456789abcdef-")) == 0
	}
	return false
}
