package postgres

import (
	"context"
	"fmt"
	"slices"

	"github.com/jackc/pglogrepl"

	"lifeboat/connectors"
)

const startAfresh = "to start again with a new snapshot, give the pipeline another name and an empty target"

// A slot is the server's view of the replication slot.
type slot struct {
	Ours      bool // it is for this database and plugin
	Lost      bool
	Confirmed pglogrepl.LSN
	End       pglogrepl.LSN // of the log
}

// prepare loads the feeds' positions, makes sure that the slot can still serve
// them, and makes what a first run needs.
func (p *pass) prepare(ctx context.Context) error {
	slots, err := query[slot](ctx, p.conn, `
		SELECT coalesce(plugin = 'pgoutput' AND database = current_database(), false), coalesce(wal_status = 'lost', false),
			coalesce(confirmed_flush_lsn, '0/0')::text, pg_current_wal_lsn()::text
		FROM pg_replication_slots WHERE slot_name = $1`, p.Slot)
	if err != nil {
		return failure("look up the replication slot", err)
	}
	stored := p.out.Positions()
	if err := p.checkSlot(slots, len(stored) > 0); err != nil {
		return err
	}
	for _, f := range p.feeds {
		if len(slots) > 0 && len(stored) == 0 && f.Published && !p.Snapshot { // a slot that the user made says where to begin
			f.at, f.started = cursor{Version: cursorVersion, Table: f.OID, LSN: slots[0].Confirmed}, true
			if err := p.countPartitions(ctx, f); err != nil {
				return err
			}
		}
		if err := f.resume(stored[f.partition]); err != nil {
			return fmt.Errorf("%s: %w", f, err)
		}
		if f.started && (f.at.LSN < slots[0].Confirmed || f.at.LSN > slots[0].End) {
			return fmt.Errorf("%s was read up to %s, but the replication slot %s is at %s: the slot was made again or read by another program, "+
				"the table was left out for a while, or one side was restored; %s", f, f.at.LSN, p.Slot, slots[0].Confirmed, startAfresh)
		}
	}
	if err := p.publish(ctx, len(stored) > 0); err != nil || len(slots) > 0 {
		return err
	}
	p.env.Log.Info("creating the replication slot, which waits for open transactions to end", "slot", p.Slot)
	_, err = p.conn.Exec(ctx, "SELECT pg_create_logical_replication_slot($1, 'pgoutput')", p.Slot)
	if sqlState(err) == "42501" {
		return fmt.Errorf("create the replication slot %s: %w; run ALTER ROLE %s REPLICATION", p.Slot, err, quote(p.conn.Config().User))
	}
	return failure("create the replication slot "+p.Slot, err)
}

func (p *pass) checkSlot(slots []slot, resuming bool) error {
	switch {
	case len(slots) == 0 && resuming:
		return fmt.Errorf("the replication slot %s is gone, and with it the changes since the last run; %s", p.Slot, startAfresh)
	case len(slots) == 0:
		return nil
	case !slots[0].Ours:
		return fmt.Errorf("the replication slot %s belongs to another database or plugin; set `slot` to another name", p.Slot)
	case slots[0].Lost:
		return fmt.Errorf("the server has given up the replication slot %s, which fell behind by more than max_slot_wal_keep_size; drop the slot, and %s", p.Slot, startAfresh)
	}
	return nil
}

// resume takes up a stored position. A table that was made again, or was out of
// the publication, has lost changes and starts afresh.
func (f *feed) resume(stored connectors.Position) (err error) {
	if !stored.Started {
		return nil
	}
	if f.at, err = parseCursor(stored); err != nil {
		return err
	}
	f.offset, f.started = stored.Offset, f.at.Table == f.OID && f.Published
	if !f.started {
		f.restart = &connectors.Break{Kind: connectors.Recreated, From: f.offset, To: f.offset}
	}
	return nil
}

// publish puts the tables into the publication. That has to exist before the
// slot does, because the server reads it as it was when each change was made.
func (p *pass) publish(ctx context.Context, resuming bool) error {
	found, err := query[struct{ Whole bool }](ctx, p.conn,
		"SELECT pubinsert AND pubupdate AND pubdelete AND pubtruncate FROM pg_publication WHERE pubname = $1", p.Publication)
	missing := slices.DeleteFunc(slices.Clone(p.feeds), func(f *feed) bool { return f.Published })
	tables := list(missing, ", ", func(_ int, f *feed) string { return "ONLY " + f.quoted() })
	sql := fmt.Sprintf("ALTER PUBLICATION %s ADD TABLE %s", quote(p.Publication), tables)
	switch {
	case err != nil:
		return failure("look up the publication", err)
	case len(found) == 0 && resuming:
		return fmt.Errorf("the publication %s is gone, and with it the changes since the last run; drop the slot %s, and %s", p.Publication, p.Slot, startAfresh)
	case len(found) == 0:
		sql = fmt.Sprintf("CREATE PUBLICATION %s FOR TABLE %s WITH (publish_via_partition_root)", quote(p.Publication), tables)
	case !found[0].Whole:
		return fmt.Errorf("the publication %s leaves out some kinds of change; run ALTER PUBLICATION %[1]s SET (publish = 'insert, update, delete, truncate')", p.Publication)
	case len(missing) == 0:
		return nil
	}
	// Once a table is back in the publication, only its position can tell that it was away.
	if err := p.markRestarts(ctx); err != nil {
		return err
	}
	if _, err := p.conn.Exec(ctx, sql); sqlState(err) == "42501" {
		return fmt.Errorf("publish the tables: %w; have their owner run: %s", err, sql)
	} else if err != nil {
		return failure("publish the tables", err)
	}
	if p.listed, err = p.list(ctx); err != nil {
		return err
	}
	for _, f := range missing {
		if !slices.ContainsFunc(p.listed, func(l listing) bool { return l.OID == f.OID && l.Published }) {
			return fmt.Errorf("the publication %s does not send the changes of %s under that name; run ALTER PUBLICATION %[1]s SET (publish_via_partition_root)", p.Publication, f)
		}
	}
	return nil
}

// markRestarts durably stores, for each table that starts afresh, a position that belongs to no table.
func (p *pass) markRestarts(ctx context.Context) error {
	for _, f := range p.feeds {
		if f.restart != nil {
			f.at = cursor{Version: cursorVersion}
			if err := p.emit(ctx, f); err != nil {
				return err
			}
		}
	}
	return p.out.Flush(ctx)
}
