package postgres

import (
	"bytes"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/jackc/pglogrepl"

	"lifeboat/connectors"
)

// snapshot gives new tables their place in the log and reads the rows that are due.
//
// An interrupted scan goes on from the address of its last row, under a later
// snapshot. It passes over the rows that have changed since, wherever they now are.
func (p *pass) snapshot(ctx context.Context) error {
	due := slices.DeleteFunc(slices.Clone(p.feeds), func(f *feed) bool { return f.started && !f.at.Scanning })
	if len(due) == 0 {
		return nil
	}
	lsn, err := p.beginSnapshot(ctx)
	if err != nil {
		return err
	}
	for _, f := range due {
		if !f.started || f.at.Row == (address{}) { // nothing was sent, so the earlier changes are not needed
			f.at, f.started = cursor{Version: cursorVersion, Table: f.OID, LSN: lsn, Scanning: p.Snapshot}, true
			if err := p.countPartitions(ctx, f); err != nil {
				return err
			}
		}
	}
	for _, f := range due {
		if f.at.Scanning {
			if err := p.scanTable(ctx, f, lsn); err != nil {
				return err
			}
		}
		f.at.Scanning, f.at.Row = false, address{}
		if err := p.emit(ctx, f); err != nil {
			return err
		}
		f.batcher, f.befores = connectors.Batcher{}, nil // their room would add up over many tables
	}
	_, err = p.conn.Exec(ctx, "COMMIT")
	return failure("end the snapshot", err)
}

// beginSnapshot starts a transaction that sees exactly what committed before the
// point in the log that it returns. Only making a slot ties the two together.
func (p *pass) beginSnapshot(ctx context.Context) (pglogrepl.LSN, error) {
	conn, err := p.replicate(ctx)
	if err != nil {
		return 0, err
	}
	defer hangUp(conn)
	made, err := pglogrepl.CreateReplicationSlot(ctx, conn, "lifeboat_snapshot_"+strings.ToLower(rand.Text()), "pgoutput",
		pglogrepl.CreateReplicationSlotOptions{Temporary: true, SnapshotAction: "EXPORT_SNAPSHOT"})
	if err == nil {
		_, err = p.conn.Exec(ctx, "BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY; SET TRANSACTION SNAPSHOT '"+strings.ReplaceAll(made.SnapshotName, "'", "''")+"'")
	}
	if err != nil {
		return 0, failure("take a snapshot", err)
	}
	return pglogrepl.ParseLSN(made.ConsistentPoint)
}

// A leaf is a table that holds rows itself.
type leaf struct {
	OID, File uint32
	Name      string
	// Current is false if the table was rewritten after the snapshot, to which it then looks empty.
	Current bool
}

func (p *pass) scanTable(ctx context.Context, f *feed, now pglogrepl.LSN) error {
	changed, err := p.changedRows(ctx, f, now)
	if err != nil {
		return err
	}
	doing := "read the table " + f.String()
	if _, err := p.conn.Exec(ctx, "LOCK "+f.quoted()+" IN ACCESS SHARE MODE"); err != nil { // against a rewrite
		return failure(doing, err)
	}
	leaves, err := query[leaf](ctx, p.conn, `
		SELECT oid, relfilenode, oid::regclass::text, coalesce(relfilenode = pg_relation_filenode(oid), false) FROM pg_class
		WHERE relkind = 'r' AND (oid = $1 OR oid IN (SELECT relid FROM pg_partition_tree($1))) AND oid >= $2 ORDER BY 1`, f.OID, f.at.Row.Leaf)
	if err != nil {
		return failure(doing, err)
	}
	columns, err := p.catalog.columns(ctx, f.OID, f.Index)
	if err != nil {
		return failure(doing, err)
	}
	encoder := newRowEncoder(replicated(columns))
	for _, l := range leaves {
		if !l.Current {
			return connectors.Retriable(errors.New(doing + ": it was rewritten during the snapshot"))
		}
		if err := p.scan(ctx, f, l, encoder, changed); err != nil {
			return err
		}
	}
	return nil
}

func (p *pass) scan(ctx context.Context, f *feed, l leaf, encoder *rowEncoder, changed *keySet) error {
	sql := fmt.Sprintf("SELECT ctid, %s FROM ONLY %s", list(encoder.columns, ", ", func(_ int, c column) string { return quote(c.Name) }), l.Name)
	if last := f.at.Row; last.Leaf == l.OID && last.File == l.File {
		sql += fmt.Sprintf(" WHERE ctid > '(%d,%d)'", last.Block, last.Item)
	} else if last.Leaf == l.OID {
		p.env.Report.Addf(connectors.Note, "%s was rewritten since its snapshot was interrupted, so its rows are sent again", l.Name)
	}
	rows := p.conn.PgConn().ExecParams(ctx, sql, nil, nil, nil, nil)
	m := connectors.Message{Timestamp: time.Now().UnixMilli(), Headers: opSnapshot}
	for rows.NextRow() {
		next, values := f.at, rows.Values()
		next.Row = parseAddress(l, values[0])
		if m.Key = encoder.encodeKey(values[1:]); changed.has(m.Key) {
			continue
		}
		m.Value = encoder.encodeValue(values[1:], nil)
		if f.add(&m, next); f.batcher.Full() {
			if err := p.emit(ctx, f); err != nil {
				_ = p.conn.PgConn().Conn().Close() // rather than read the rest
				_, _ = rows.Close()
				return err
			}
		}
	}
	_, err := rows.Close()
	return failure("read the table "+l.Name, err)
}

// parseAddress reads a ctid, which the server prints as (block,item).
func parseAddress(l leaf, ctid []byte) address {
	first, second, _ := bytes.Cut(ctid[1:len(ctid)-1], []byte(","))
	block, _ := strconv.ParseUint(string(first), 10, 32)
	item, _ := strconv.ParseUint(string(second), 10, 16)
	return address{Leaf: l.OID, File: l.File, Block: uint32(block), Item: uint16(item)}
}
