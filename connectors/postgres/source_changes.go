package postgres

import (
	"bytes"
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/jackc/pglogrepl"

	"lifeboat/connectors"
)

// A relation is a table as the changes that follow describe it.
type relation struct {
	*feed
	encoder *rowEncoder
	// nth counts the table's records in the transaction that commits at lsn.
	lsn pglogrepl.LSN
	nth int64
}

// changes turns the messages of the pgoutput plugin into records.
type changes struct {
	pass      *pass
	relations map[uint32]*relation
	open      *pglogrepl.BeginMessage
	visible   bool // other sessions are known to see the open transaction's work
	waiting   int  // bytes
	// written, if set, takes the keys of the rows written, and no records are made.
	written *keySet
}

func newChanges(p *pass, feeds ...*feed) changes {
	c := changes{pass: p, relations: map[uint32]*relation{}}
	for _, f := range feeds {
		c.relations[f.OID] = &relation{feed: f}
	}
	return c
}

func (c *changes) take(ctx context.Context, message pglogrepl.Message) error {
	switch m := message.(type) {
	case *pglogrepl.BeginMessage:
		c.open, c.visible = m, false
	case *pglogrepl.CommitMessage:
		c.open = nil
	case *pglogrepl.RelationMessage:
		return c.describe(ctx, m)
	case *pglogrepl.InsertMessage:
		return c.change(ctx, m.RelationID, opInsert, nil, m.Tuple)
	case *pglogrepl.UpdateMessage:
		return c.change(ctx, m.RelationID, opUpdate, m.OldTuple, m.NewTuple)
	case *pglogrepl.DeleteMessage:
		return c.change(ctx, m.RelationID, opDelete, m.OldTuple, nil)
	case *pglogrepl.TruncateMessage:
		for _, oid := range m.RelationIDs {
			if r := c.relations[oid]; r != nil && !r.at.covers(c.open.FinalLSN, 1<<62) {
				c.pass.env.Report.Addf(connectors.Missing, "%s was truncated at %s; Postgres does not say which rows went, so no tombstones are sent for them",
					r.feed, c.open.CommitTime.UTC().Format(time.RFC3339))
			}
		}
	}
	return nil
}

func (c *changes) describe(ctx context.Context, m *pglogrepl.RelationMessage) error {
	r := c.relations[m.RelationID]
	if r == nil {
		return nil
	}
	var columns []column
	for _, sent := range m.Columns {
		typ, err := c.pass.catalog.dataType(ctx, sent.DataType)
		if err != nil {
			return failure("look up the types of "+r.String(), err)
		}
		key := sent.Flags&1 != 0
		if m.ReplicaIdentity == 'f' { // then every column is flagged
			key = slices.ContainsFunc(r.columns, func(c column) bool { return c.Key && c.Name == sent.Name })
		}
		columns = append(columns, column{Name: sent.Name, Key: key, typ: typ})
	}
	r.encoder = newRowEncoder(columns)
	return nil
}

// change sends a row's new state, after a tombstone for the old one if its key is no longer in use.
func (c *changes) change(ctx context.Context, oid uint32, op []connectors.Header, before, after *pglogrepl.TupleData) error {
	r := c.relations[oid]
	if r == nil || c.open.FinalLSN < r.at.LSN {
		return nil
	}
	if !slices.ContainsFunc(r.encoder.columns, func(c column) bool { return c.Key }) {
		return fmt.Errorf("%s was changed while it had no key, or one of other names; %s", r.feed, startAfresh)
	}
	values, unknown := cells(after, before)
	if c.written != nil {
		if after != nil {
			c.written.add(r.encoder.encodeKey(values))
		}
		return nil
	}
	if before != nil {
		old, _ := cells(before, nil)
		oldKey := bytes.Clone(r.encoder.encodeKey(old))
		if after == nil || !bytes.Equal(oldKey, r.encoder.encodeKey(values)) {
			c.add(r, opDelete, oldKey, nil)
		}
	}
	if after == nil {
		return nil
	}
	unknown, err := c.lookUp(ctx, r, values, unknown)
	if err == nil {
		c.add(r, op, r.encoder.encodeKey(values), r.encoder.encodeValue(values, unknown))
	}
	return err
}

// cells returns a tuple's values. The log leaves out large values that an update
// did not touch: those are taken from the row before, or else listed as unknown.
func cells(tuple, before *pglogrepl.TupleData) (values [][]byte, unknown []int) {
	if tuple == nil {
		return nil, nil
	}
	values = make([][]byte, len(tuple.Columns))
	for i, cell := range tuple.Columns {
		if values[i] = cell.Data; cell.DataType != pglogrepl.TupleDataTypeToast {
			continue
		}
		if before != nil && before.Columns[i].DataType == pglogrepl.TupleDataTypeText {
			values[i] = before.Columns[i].Data
		} else {
			unknown = append(unknown, i)
		}
	}
	return values, unknown
}

func (c *changes) add(r *relation, op []connectors.Header, key, value []byte) {
	if r.lsn != c.open.FinalLSN {
		r.lsn, r.nth = c.open.FinalLSN, 0
	}
	if r.nth++; r.at.covers(r.lsn, r.nth) {
		return
	}
	next := r.at
	next.LSN, next.Sent = r.lsn, r.nth
	r.add(&connectors.Message{Timestamp: c.open.CommitTime.UnixMilli(), Key: key, Value: value, Headers: op}, next)
	c.waiting += len(key) + len(value)
}

// emit writes every table's waiting records.
func (c *changes) emit(ctx context.Context) error {
	if c.waiting == 0 {
		return nil
	}
	share := c.waiting
	c.waiting = 0
	for _, f := range c.pass.feeds {
		if f.batcher.Count() == 0 {
			if share >= waitingBytes { // its room would add up over many tables
				f.batcher, f.befores = connectors.Batcher{}, nil
			}
		} else if err := c.pass.emit(ctx, f); err != nil {
			return err
		}
	}
	return nil
}

// lookUp reads unknown values from the table, so that each record is a whole row.
// They may be newer than the change, in which case a later change brings them
// again. They stay unknown if the row, or the column, has gone since.
func (c *changes) lookUp(ctx context.Context, r *relation, values [][]byte, unknown []int) ([]int, error) {
	if len(unknown) == 0 {
		return nil, nil
	}
	if err := c.awaitVisible(ctx); err != nil {
		return nil, failure("wait for a transaction to show", err)
	}
	var key [][]byte
	match := "true"
	for i, column := range r.encoder.columns {
		if column.Key {
			key = append(key, values[i])
			match += fmt.Sprintf(" AND %s = $%d", quote(column.Name), len(key))
		}
	}
	wanted := list(unknown, ", ", func(_, i int) string { return quote(r.encoder.columns[i].Name) })
	from := r.quoted()
	if r.Files == "" { // a table that inherits from it may have the same key
		from = "ONLY " + from
	}
	result := c.pass.conn.PgConn().ExecParams(ctx, fmt.Sprintf("SELECT %s FROM %s WHERE %s", wanted, from, match), key, nil, nil, nil).Read()
	if result.Err != nil && !hasPrefix(sqlState(result.Err), "42703", "42P01") {
		return nil, failure("read a large value from "+r.String(), result.Err)
	} else if len(result.Rows) == 0 {
		return unknown, nil
	}
	for n, i := range unknown {
		values[i] = result.Rows[0][n]
	}
	return nil, nil
}

// awaitVisible closes the gap between a commit's reaching the log and its showing to other sessions.
func (c *changes) awaitVisible(ctx context.Context) error {
	for pause := time.Duration(0); !c.visible; pause = 10 * time.Millisecond {
		time.Sleep(pause)
		// The log has only the low 32 bits of a transaction's id.
		err := c.pass.conn.QueryRow(ctx, `
			SELECT txid_visible_in_snapshot(txid_snapshot_xmax(s) + ($1::int8 - txid_snapshot_xmax(s))::bit(32)::int4, s)
			FROM txid_current_snapshot() s`, int64(c.open.Xid)).Scan(&c.visible)
		if err != nil {
			return err
		}
	}
	return nil
}
