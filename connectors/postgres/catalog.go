package postgres

import (
	"context"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgtype"
)

// A dataType is a column's type, with any domains over it taken off.
type dataType struct {
	oid uint32
	// cast names the type without a length. A cast to varchar(5) would cut a
	// longer text short, where assigning it to such a column is an error.
	cast string
	// element is set for an array.
	element *dataType
}

func (t *dataType) isJSON() bool { return t.oid == pgtype.JSONOID || t.oid == pgtype.JSONBOID }

// A column is one of a table's, or of those in a change.
type column struct {
	Name    string
	TypeOID uint32
	Key     bool
	// Generated columns are neither written nor replicated.
	Generated bool
	// Fixed columns may be given a value in a new row only.
	Fixed bool
	// Required columns have no value to fall back on in a new row.
	Required bool
	// Exact is false if different texts may compare as equal in the column's collation.
	Exact bool

	typ *dataType
}

// A catalog asks a database about its tables and remembers its types.
type catalog struct {
	conn  *pgx.Conn
	types map[uint32]*dataType
}

func newCatalog(conn *pgx.Conn) *catalog { return &catalog{conn, map[uint32]*dataType{}} }

// columns lists a table's columns in order, and marks those of an index as the key.
func (c *catalog) columns(ctx context.Context, table, index uint32) ([]column, error) {
	columns, err := query[column](ctx, c.conn, `
		SELECT attname::text, atttypid,
			EXISTS (SELECT FROM pg_index WHERE indexrelid = $2 AND attnum = ANY ((indkey::int2[])[0:indnkeyatts - 1])),
			attgenerated <> '', attidentity = 'a', attnotnull AND NOT atthasdef AND attidentity = '',
			coalesce((SELECT collisdeterministic FROM pg_collation WHERE oid = attcollation), true)
		FROM pg_attribute WHERE attrelid = $1 AND attnum > 0 AND NOT attisdropped ORDER BY attnum`, table, index)
	for i := 0; i < len(columns) && err == nil; i++ {
		columns[i].typ, err = c.dataType(ctx, columns[i].TypeOID)
	}
	return columns, err
}

// dataType describes a type. One that has been dropped since it was used counts as text.
func (c *catalog) dataType(ctx context.Context, oid uint32) (*dataType, error) {
	if known := c.types[oid]; known != nil {
		return known, nil
	}
	found, err := query[struct {
		Cast          string
		Base, Element uint32
	}](ctx, c.conn, `
		SELECT format_type(oid, -1), typbasetype, CASE WHEN typinput = 'array_in'::regproc AND typdelim = ',' THEN typelem ELSE 0 END
		FROM pg_type WHERE oid = $1`, oid)
	t := &dataType{oid: oid}
	for _, f := range found {
		switch t.cast = f.Cast; {
		case f.Base != 0:
			t, err = c.dataType(ctx, f.Base)
		case f.Element != 0:
			t.element, err = c.dataType(ctx, f.Element)
		}
	}
	if err == nil {
		c.types[oid] = t
	}
	return t, err
}
