//go:build interop

package postgres

import (
	"bytes"
	"context"
	"fmt"
	"testing"
	"time"

	"lifeboat/connectors/conformance"
	_ "lifeboat/connectors/postgres"
	"lifeboat/integration/harness"
)

// The table has no key in the second form, so that a repeated or reordered record would show.
func TestSinkConformance(t *testing.T) {
	target := func(schema, read string, settings conformance.Settings) func(t *testing.T) conformance.Target {
		return func(t *testing.T) conformance.Target {
			db := harness.Postgres(t).NewDatabase(t, schema)
			settings["type"], settings["url"] = "postgres", db.URL
			return conformance.Target{Settings: settings, Read: func() [][]byte { return bytes.Split([]byte(db.Query(t, read)), []byte("\n")) }}
		}
	}
	t.Run("upsert", conformance.Sink{ExactlyOnce: true, Table: true, New: target(
		"CREATE TABLE conformance (id int PRIMARY KEY, text text)", "SELECT to_json(t) FROM conformance t", conformance.Settings{},
	)}.Run)
	t.Run("append", conformance.Sink{ExactlyOnce: true, New: target(
		"CREATE TABLE conformance (n serial, body text)", "SELECT coalesce(body, 'null') FROM conformance ORDER BY n",
		conformance.Settings{"columns": conformance.Settings{"body": "value"}},
	)}.Run)
}

func TestSourceConformance(t *testing.T) {
	origin := func(t *testing.T) (*harness.Database, conformance.Origin) {
		db := harness.Postgres(t).NewDatabase(t, "CREATE TABLE t (id int PRIMARY KEY, text text)")
		return db, conformance.Origin{Settings: conformance.Settings{"type": "postgres", "url": db.URL, "tables": "t"}}
	}
	insert := func(values [][]byte) string {
		return fmt.Sprintf("INSERT INTO t SELECT * FROM json_populate_recordset(NULL::t, '[%s]');", bytes.Join(values, []byte(",")))
	}
	t.Run("snapshot", conformance.Source{ExactlyOnce: true, NoTombstones: true, New: func(t *testing.T, values [][]byte) conformance.Origin {
		db, o := origin(t)
		db.Exec(t, insert(values))
		return o
	}}.Run)
	t.Run("changes", conformance.Source{ExactlyOnce: true, New: func(t *testing.T, values [][]byte) conformance.Origin {
		db, o := origin(t)
		var sql string
		if last := len(values) - 1; values[last] == nil {
			sql = insert(values[:last]) + "DELETE FROM t WHERE id = 0"
		} else {
			sql = insert(values[:last/3]) + "COMMIT;" + insert(values[last/3:])
		}
		o.Push = func(ctx context.Context) {
			for streaming := false; !streaming && ctx.Err() == nil; time.Sleep(10 * time.Millisecond) {
				_ = db.Conn.QueryRow(ctx, `SELECT true FROM pg_stat_replication JOIN pg_stat_activity a USING (pid)
					WHERE datname = current_database() AND a.query LIKE 'START_REPLICATION%'`).Scan(&streaming)
			}
			if _, err := db.Conn.Exec(ctx, sql); err != nil && ctx.Err() == nil {
				t.Error(err)
			}
		}
		return o
	}}.Run)
}
