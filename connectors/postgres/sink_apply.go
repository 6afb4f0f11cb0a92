package postgres

import (
	"bytes"
	"cmp"
	"context"
	"encoding/binary"
	"fmt"
	"slices"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/pgtype"

	"lifeboat/connectors"
)

const (
	// copyRows is the least rows for which COPY is worth its extra round trips.
	copyRows = 200
	// maxPrepared bounds the statements that the server keeps for a session.
	maxPrepared = 256
)

// A session is the sink's connection. One goroutine uses it at a time.
type session struct {
	conn     *pgx.Conn
	catalog  *catalog
	tables   map[string]*table // by quoted name
	prepared map[string]string // names by statement
	scratch  []byte
}

func newSession(conn *pgx.Conn) *session {
	return &session{conn: conn, catalog: newCatalog(conn), tables: map[string]*table{}, prepared: map[string]string{}}
}

// refusesRow reports whether an error is about a row's content: its data, a
// constraint, a limit, a trigger's exception, or one key in two spellings.
func refusesRow(err error) bool { return hasPrefix(sqlState(err), "21", "22", "23", "44", "54", "P0") }

// apply writes rows in the open transaction, and returns those that cannot be
// stored. Unless all is set, it gives up once it has found one.
func (s *session) apply(ctx context.Context, rows []row, all bool) (bad []*connectors.RecordError, err error) {
	steps := plan(rows)
	if len(steps) != 1 || !s.copyNew(ctx, steps[0]) {
		err = s.sift(ctx, rows, steps, all)
	}
	for i := range rows {
		if rows[i].fault != nil {
			bad = append(bad, connectors.NewRecordError(&rows[i].record, rows[i].fault))
		}
	}
	return bad, err
}

// sift runs the steps, and if the server refuses some row, finds it by halving.
func (s *session) sift(ctx context.Context, rows []row, steps []step, all bool) error {
	if len(steps) == 0 {
		return nil
	}
	name := steps[0].shape.table.name
	err := s.run(ctx, steps)
	switch {
	case !refusesRow(err):
		return failure("write to "+name, err)
	case len(rows) == 1:
		rows[0].fault = fmt.Errorf("%s refused it: %w", name, err)
		return nil
	}
	for _, half := range [][]row{rows[:len(rows)/2], rows[len(rows)/2:]} {
		err := s.sift(ctx, half, plan(half), all)
		if err != nil || !all && slices.ContainsFunc(half, func(r row) bool { return r.fault != nil }) {
			return err
		}
	}
	return nil
}

// run applies all of the steps, in one round trip, or none.
func (s *session) run(ctx context.Context, steps []step) error {
	var batch pgconn.Batch
	batch.ExecParams("SAVEPOINT load", nil, nil, nil, nil)
	binaryFormat := []int16{pgtype.BinaryFormatCode}
	for _, step := range steps {
		arrays := s.arrays(step)
		for _, sql := range step.shape.statements {
			name, err := s.prepare(ctx, sql)
			switch {
			case err != nil:
				return fmt.Errorf("the table does not take these columns: %w", err)
			case name == "":
				batch.ExecParams(sql, arrays, nil, binaryFormat, nil)
			default:
				batch.ExecPrepared(name, arrays, binaryFormat, nil)
			}
		}
	}
	batch.ExecParams("RELEASE load", nil, nil, nil, nil)
	err := s.conn.PgConn().ExecBatch(ctx, &batch).Close()
	if refusesRow(err) {
		return cmp.Or(s.exec(ctx, "ROLLBACK TO load; RELEASE load"), err)
	}
	return err
}

func (s *session) exec(ctx context.Context, sql string) error {
	return s.conn.PgConn().Exec(ctx, sql).Close()
}

// prepare returns a statement's name, or "" if there are too many to keep.
func (s *session) prepare(ctx context.Context, sql string) (string, error) {
	name := s.prepared[sql]
	if name != "" || len(s.prepared) == maxPrepared {
		return name, nil
	}
	name = fmt.Sprint("lifeboat_", len(s.prepared))
	s.prepared[sql] = name
	_, err := s.conn.PgConn().Prepare(ctx, name, sql, nil)
	return name, err
}

// arrays encodes each column of a step as a text[] in Postgres's binary form. They are valid until the next call.
func (s *session) arrays(step step) [][]byte {
	arrays := make([][]byte, len(step.shape.columns))
	s.scratch = s.scratch[:0]
	for i := range arrays {
		const dimensions, hasNulls, lowerBound, null = 1, 1, 1, 1<<32 - 1
		b, start := s.scratch, len(s.scratch)
		for _, word := range [...]uint32{dimensions, hasNulls, pgtype.TextOID, uint32(len(step.rows)), lowerBound} {
			b = binary.BigEndian.AppendUint32(b, word)
		}
		for _, r := range step.rows {
			if cell := r.cells[i]; cell == nil {
				b = binary.BigEndian.AppendUint32(b, null)
			} else {
				b = append(binary.BigEndian.AppendUint32(b, uint32(len(cell))), cell...)
			}
		}
		s.scratch, arrays[i] = b, b[start:]
	}
	return arrays
}

// copyNew bets that a step's rows are all new, since COPY is much faster than
// an upsert. Each loss doubles the number of loads before the table's next bet.
func (s *session) copyNew(ctx context.Context, step step) bool {
	t := step.shape.table
	if step.shape.deletes || len(step.rows) < copyRows || t.watched {
		return false
	}
	if t.skip > 0 {
		t.skip--
		return false
	}
	s.scratch = s.scratch[:0]
	for _, r := range step.rows {
		s.scratch = appendCopyRow(s.scratch, r.cells)
	}
	_, err := s.conn.PgConn().CopyFrom(ctx, bytes.NewReader(s.scratch), "SAVEPOINT load; "+step.shape.copyStatement()+"; RELEASE load")
	if err == nil {
		t.penalty /= 2
		return true
	}
	t.penalty = min(2*t.penalty+1, 255)
	t.skip = t.penalty
	_ = s.exec(ctx, "ROLLBACK TO load; RELEASE load") // if this fails, so does the next statement
	return false
}

var copyEscapes = [256]byte{'\\': '\\', '\n': 'n', '\r': 'r', '\t': 't'}

func appendCopyRow(dst []byte, cells [][]byte) []byte {
	for _, cell := range cells {
		if cell == nil {
			dst = append(dst, `\N`...)
		}
		copied := 0
		for i, c := range cell {
			if letter := copyEscapes[c]; letter != 0 {
				dst, copied = append(append(dst, cell[copied:i]...), '\\', letter), i+1
			}
		}
		dst = append(append(dst, cell[copied:]...), '\t')
	}
	dst[len(dst)-1] = '\n'
	return dst
}
