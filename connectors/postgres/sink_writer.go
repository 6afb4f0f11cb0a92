package postgres

import (
	"context"
	"encoding/json"
	"fmt"
	"hash/fnv"
	"time"

	"github.com/jackc/pgx/v5"

	"lifeboat/connectors"
)

// The tables that hold the sink's state, and the version of their layout.
const (
	writersTable   = "lifeboat_writers"
	positionsTable = "lifeboat_positions"
	stateVersion   = 1
)

// takeoverTime is how long another writer's takeover may last before that writer counts as frozen.
const takeoverTime = 5 * time.Second

// A writer is one run's right to commit for a pipeline, or for a shard of it.
//
// Each transaction holds an advisory lock named after the claim, and checks that
// the claim's row still has this writer's id. A successor ends the session that
// holds the lock, so a frozen predecessor cannot keep rows locked.
type writer struct {
	schema, pipeline, claim, id string
	shards                      int
	claimed                     bool
}

func (w *writer) table(name string) string {
	if w.schema == "" {
		return quote(name)
	}
	return quote(w.schema, name)
}

// lock returns the key of an advisory lock, which is never negative.
func (w *writer) lock(name string) int64 {
	hash := fnv.New64a()
	hash.Write([]byte("lifeboat\x00" + w.schema + "\x00" + name))
	return int64(hash.Sum64() >> 1)
}

// A commit must be on disk before a source is told of it, whatever the server's default.
const beginDurably = `BEGIN ISOLATION LEVEL READ COMMITTED;
	SELECT set_config('synchronous_commit', 'on', true) WHERE current_setting('synchronous_commit') = 'off'`

// takeOver shuts out earlier writers and returns the positions that they left.
func (w *writer) takeOver(ctx context.Context, conn *pgx.Conn) (connectors.Positions, error) {
	if err := w.createTables(ctx, conn); err != nil {
		return nil, err
	}
	if _, err := conn.Exec(ctx, beginDurably); err != nil {
		return nil, failure("begin a transaction", err)
	}
	if err := w.fence(ctx, conn); err != nil {
		return nil, err
	}
	var stored []byte
	err := conn.QueryRow(ctx, `
		SELECT jsonb_agg(position || jsonb_build_object('topic', topic, 'partition', partition))
		FROM `+w.table(positionsTable)+` WHERE pipeline = $1`, w.pipeline).Scan(&stored)
	if err == nil {
		_, err = conn.Exec(ctx, "COMMIT")
	}
	if err != nil {
		return nil, failure("read "+positionsTable, err)
	}
	w.claimed = true
	positions := connectors.Positions{}
	if stored != nil {
		if err := json.Unmarshal(stored, &positions); err != nil {
			return nil, fmt.Errorf("the rows of %s for the pipeline %s are damaged: %w", positionsTable, w.pipeline, err)
		}
	}
	return positions, nil
}

// createTables needs no right to create tables once they are there.
func (w *writer) createTables(ctx context.Context, conn *pgx.Conn) error {
	var exist bool
	err := conn.QueryRow(ctx, "SELECT to_regclass($1) IS NOT NULL AND to_regclass($2) IS NOT NULL",
		w.table(writersTable), w.table(positionsTable)).Scan(&exist)
	if err == nil && !exist {
		_, err = conn.Exec(ctx, fmt.Sprintf(`
			SELECT pg_advisory_xact_lock(%d);
			CREATE TABLE IF NOT EXISTS %s (pipeline text, claim text, shards int NOT NULL, writer text NOT NULL, version int NOT NULL, PRIMARY KEY (pipeline, claim));
			CREATE TABLE IF NOT EXISTS %s (pipeline text, topic text, partition int, position jsonb NOT NULL, PRIMARY KEY (pipeline, topic, partition))`,
			w.lock(""), w.table(writersTable), w.table(positionsTable)))
	}
	if hasPrefix(sqlState(err), "42501", "3F000") {
		return fmt.Errorf("create the tables that hold positions: %w; set state_schema to a schema in which this user may create tables", err)
	}
	return failure("create the tables that hold positions", err)
}

// fence takes this writer's claim, and ends those made for another number of shards.
func (w *writer) fence(ctx context.Context, conn *pgx.Conn) error {
	const doing = "take over from the pipeline's last run"
	// Takeovers go one at a time, or two shards could each miss, or end, the other's claim.
	if err := seize(ctx, conn, w.lock("\x00"+w.pipeline), takeoverTime); err != nil {
		return connectors.Retriable(fmt.Errorf("%s: %w", doing, err))
	}
	if w.claimed { // a writer that has been replaced must not unseat its successor
		if err := w.check(ctx, conn); err != nil {
			return err
		}
	}
	rivals, err := query[struct {
		Claim   string
		Version int
	}](ctx, conn, `
		SELECT claim, version FROM `+w.table(writersTable)+` WHERE pipeline = $1 AND (claim = $2 OR shards <> $3)
		UNION SELECT $2, 0 ORDER BY 1`, w.pipeline, w.claim, w.shards)
	var claims []string
	for _, rival := range rivals {
		if rival.Version > stateVersion {
			return fmt.Errorf("%s was written by a newer Lifeboat (version %d of its layout); upgrade this one", writersTable, rival.Version)
		}
		if err := seize(ctx, conn, w.lock(rival.Claim), 0); err != nil {
			return connectors.Retriable(fmt.Errorf("%s: %w", doing, err))
		}
		claims = append(claims, rival.Claim)
	}
	if err != nil {
		return failure(doing, err)
	}
	var batch pgx.Batch
	batch.Queue(`DELETE FROM `+w.table(writersTable)+` WHERE pipeline = $1 AND claim = ANY ($2)`, w.pipeline, claims)
	batch.Queue(`INSERT INTO `+w.table(writersTable)+` VALUES ($1, $2, $3, $4, $5)`, w.pipeline, w.claim, w.shards, w.id, stateVersion)
	return failure(doing, conn.SendBatch(ctx, &batch).Close())
}

// seize takes an advisory lock, if need be from whichever session of this database holds it once patience is over.
func seize(ctx context.Context, conn *pgx.Conn, lock int64, patience time.Duration) error {
	for began := time.Now(); ; time.Sleep(20 * time.Millisecond) {
		var taken bool
		if err := conn.QueryRow(ctx, "SELECT pg_try_advisory_xact_lock($1)", lock).Scan(&taken); err != nil || taken {
			return err
		} else if time.Since(began) < patience {
			continue
		}
		_, err := conn.Exec(ctx, `
			SELECT pg_terminate_backend(pid) FROM pg_locks
			WHERE locktype = 'advisory' AND granted AND objsubid = 1 AND (classid::int8 << 32 | objid::int8) = $1
				AND database = (SELECT oid FROM pg_database WHERE datname = current_database())`, lock)
		if err != nil {
			return err
		}
	}
}

func (w *writer) check(ctx context.Context, conn *pgx.Conn) error {
	var latest bool
	err := conn.QueryRow(ctx, `SELECT EXISTS (SELECT FROM `+w.table(writersTable)+` WHERE pipeline = $1 AND claim = $2 AND writer = $3)`,
		w.pipeline, w.claim, w.id).Scan(&latest)
	if err == nil && !latest {
		return connectors.Superseded(fmt.Errorf("a newer run of the pipeline %s has taken over this database; to run it in several places, set `shards`", w.pipeline))
	}
	return failure("read "+writersTable, err)
}

// begin starts a transaction in which a row that breaks a constraint fails at once, and so can be told from the others.
func (w *writer) begin(ctx context.Context, conn *pgx.Conn) error {
	_, err := conn.Exec(ctx, fmt.Sprintf("%s; SET CONSTRAINTS ALL IMMEDIATE; SELECT pg_advisory_xact_lock(%d)", beginDurably, w.lock(w.claim)))
	if err != nil {
		return failure("begin a transaction", err)
	}
	return w.check(ctx, conn)
}

func (w *writer) commit(ctx context.Context, conn *pgx.Conn, moved connectors.Positions) error {
	positions, err := json.Marshal(moved)
	if err != nil {
		return err
	}
	var batch pgx.Batch
	batch.Queue(`
		INSERT INTO `+w.table(positionsTable)+`
		SELECT $1, p->>'topic', (p->>'partition')::int, p - 'topic' - 'partition' FROM jsonb_array_elements($2::text::jsonb) p
		ON CONFLICT (pipeline, topic, partition) DO UPDATE SET position = excluded.position`, w.pipeline, string(positions))
	for p, at := range moved {
		if at == (connectors.Position{}) { // the partition is gone for good
			batch.Queue(`DELETE FROM `+w.table(positionsTable)+` WHERE pipeline = $1 AND topic = $2 AND partition = $3`, w.pipeline, p.Topic, p.Index)
		}
	}
	batch.Queue("COMMIT")
	return failure("commit", conn.SendBatch(ctx, &batch).Close())
}
