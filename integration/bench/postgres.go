//go:build bench

package main

import (
	"bytes"
	"fmt"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"

	"github.com/twmb/franz-go/pkg/kgo"

	"lifeboat/integration/harness"
)

func init() {
	register(
		row{name: "postgres/upsert-new", peer: "COPY", target: 0.5, prepare: upserts(false)},
		row{name: "postgres/upsert-existing", peer: "COPY", target: 0.5, prepare: upserts(true)},
		row{name: "postgres/snapshot", peer: "COPY", target: 0.5, prepare: tableSnapshot},
		row{name: "postgres/changes", peer: "pg_recvlogical", prepare: tableChanges(hundredTransactions)},
		row{name: "postgres/changes-one-by-one", peer: "pg_recvlogical", prepare: tableChanges(transactionForEachRow)},
	)
}

const (
	tableRows   = 200_000
	tableDigest = "SELECT count(*), sum(hashtextextended(t::text, 0)) FROM %s t"
)

// orderTables is a database whose table `expected` holds orders with different ids, as Postgres
// itself reads them from JSON, and whose table `orders` is like it.
type orderTables struct {
	*harness.Database
	records []*kgo.Record
	digest  string
}

var ordersInPostgres = harness.Shared(func(t harness.T) *orderTables {
	db := &orderTables{Database: harness.StartPostgres(t, "shared_buffers=1GB", "max_wal_size=8GB", "autovacuum=off").NewDatabase(t, `
		CREATE TABLE orders (order_id uuid PRIMARY KEY, customer text, placed_at timestamptz, status text, payment text, items jsonb, address jsonb);
		CREATE UNLOGGED TABLE expected (LIKE orders); CREATE UNLOGGED TABLE lines (line json)`)}
	var lines bytes.Buffer
	for random := rand.New(rand.NewPCG(3, 4)); len(db.records) < tableRows; {
		order := newOrder(random)
		db.records = append(db.records, &kgo.Record{Topic: "unique-orders", Partition: int32(len(db.records) % 12), Key: order.Key, Value: order.Value})
		lines.Write(append(order.Value, '\n'))
	}
	_, err := db.Conn.PgConn().CopyFrom(harness.Context(t), &lines, "COPY lines FROM STDIN")
	harness.Check(t, err)
	db.Exec(t, "INSERT INTO expected "+fromLines)
	db.digest = db.Query(t, fmt.Sprintf(tableDigest, "expected"))
	return db
})

const fromLines = "SELECT o.* FROM lines, json_populate_record(NULL::orders, line) o"

var ordersInKafka = harness.Shared(func(t harness.T) *harness.Cluster {
	c := targetKafka(t)
	c.CreateTopic(t, "unique-orders", 12)
	client := c.NewClient(t, kgo.ProducerBatchCompression(kgo.Lz4Compression()), kgo.ProducerBatchMaxBytes(16<<10))
	harness.Check(t, client.ProduceSync(harness.Context(t), ordersInPostgres(t).records...).FirstErr())
	return c
})

func (db *orderTables) psql(t harness.T, command string) *exec.Cmd {
	return exec.Command(harness.PostgresTool(t, "psql"), "-X", "-q", db.URL, "-c", command)
}

// runOnce prepares a run of a pipeline that has no state yet.
func runOnce(t harness.T, brokers, source, sink string) *exec.Cmd {
	return lifeboat(t, "run", "--once", harness.WriteFile(t, "bench.yaml",
		fmt.Sprintf("clusters: {source: {brokers: [%q]}}\npipelines: {%s: {source: {%s}, sink: {%s}}}", brokers, harness.Name("bench"), source, sink)))
}

func withRate(s sample, records int) sample {
	s.Note = fmt.Sprintf("%.0fk records/s", float64(records)/s.Figure/1000)
	return s
}

// upserts loads the table. With existing set, Lifeboat finds every key there already; COPY cannot, and always gets an empty table.
func upserts(existing bool) func(harness.T) (ours, peer contender) {
	return func(t harness.T) (ours, peer contender) {
		db, kafka, file := ordersInPostgres(t), ordersInKafka(t), filepath.Join(harness.TempDir(t), "orders")
		harness.Spawn(t, db.psql(t, `\copy expected TO '`+file+"'")).Expect(t, 0)
		load := func(filled bool, command func(harness.T) *exec.Cmd) contender {
			return func(t harness.T, check bool) sample {
				if db.Exec(t, "TRUNCATE orders"); filled {
					db.Exec(t, "INSERT INTO orders (order_id, status) SELECT order_id, 'unknown' FROM expected")
				}
				s := timed(t, command(t))
				if check {
					harness.Check(t, db.Differs(t, fmt.Sprintf(tableDigest, "orders"), db.digest))
				}
				return withRate(s, tableRows)
			}
		}
		ours = load(existing, func(t harness.T) *exec.Cmd {
			return runOnce(t, kafka.Addr, "type: kafka, cluster: source, topics: [unique-orders]", fmt.Sprintf("type: postgres, url: %q, table: orders", db.URL))
		})
		return ours, load(false, func(t harness.T) *exec.Cmd { return db.psql(t, `\copy orders FROM '`+file+"'") })
	}
}

// export prepares a run from the table into a file of lines.
func (db *orderTables) export(t harness.T, file string, snapshot bool) *exec.Cmd {
	source := fmt.Sprintf("type: postgres, url: %q, tables: [orders], slot: bench, snapshot: %t", db.URL, snapshot)
	return runOnce(t, "127.0.0.1:9092", source, fmt.Sprintf("type: file, path: %q", file))
}

// whenFree runs a statement as soon as the slot's last reader has let go of it.
func (db *orderTables) whenFree(t harness.T, sql string) {
	harness.Eventually(t, "the slot to be free", func() error {
		_, err := db.Conn.Exec(harness.Context(t), sql)
		return err
	})
}

func (db *orderTables) checkExport(t harness.T, file string) {
	db.Exec(t, "TRUNCATE lines")
	harness.Spawn(t, db.psql(t, `\copy lines FROM '`+file+"'")).Expect(t, 0)
	harness.Check(t, db.Differs(t, fmt.Sprintf(tableDigest, "("+fromLines+")"), db.digest))
}

func tableSnapshot(t harness.T) (ours, peer contender) {
	db := ordersInPostgres(t)
	db.Exec(t, "TRUNCATE orders; INSERT INTO orders SELECT * FROM expected")
	db.Exec(t, "VACUUM orders")
	ours = func(t harness.T, check bool) sample {
		file := filepath.Join(harness.TempDir(t), "orders")
		defer db.whenFree(t, "SELECT pg_drop_replication_slot('bench'); DROP PUBLICATION bench")
		s := timed(t, db.export(t, file, true))
		if check {
			db.checkExport(t, file)
		}
		return withRate(s, tableRows)
	}
	return ours, func(t harness.T, _ bool) sample {
		return withRate(timed(t, db.psql(t, `\copy orders TO '`+filepath.Join(harness.TempDir(t), "orders")+"'")), tableRows)
	}
}

const (
	hundredTransactions = `DO $$ DECLARE step int := pg_relation_size('expected') / 8192 / 100 + 1; BEGIN FOR i IN 0..99 LOOP
		INSERT INTO orders SELECT * FROM expected WHERE ctid >= format('(%s,0)', i * step)::tid AND ctid < format('(%s,0)', (i + 1) * step)::tid;
		COMMIT; END LOOP; END $$`
	transactionForEachRow = `DO $$ DECLARE o orders; BEGIN PERFORM set_config('synchronous_commit', 'off', false);
		FOR o IN SELECT * FROM expected LOOP INSERT INTO orders SELECT o.*; COMMIT; END LOOP; RESET synchronous_commit; END $$`
)

// tableChanges reads the inserts that a statement makes. They are made once, and each
// run reads a copy of a slot from before. The peer stores the server's messages undecoded.
func tableChanges(inserts string) func(harness.T) (ours, peer contender) {
	return func(t harness.T) (ours, peer contender) {
		db := ordersInPostgres(t)
		db.Exec(t, "TRUNCATE orders; CREATE PUBLICATION bench FOR TABLE orders")
		db.Exec(t, "SELECT pg_create_logical_replication_slot('before', 'pgoutput')")
		t.Cleanup(func() { db.whenFree(t, "SELECT pg_drop_replication_slot('before'); DROP PUBLICATION bench") })
		db.Exec(t, inserts)
		db.Exec(t, "CHECKPOINT")
		end := db.Query(t, "SELECT pg_current_wal_flush_lsn()")
		follow := func(command func(t harness.T, file string) *exec.Cmd, checked bool) contender {
			return func(t harness.T, check bool) sample {
				file := filepath.Join(harness.TempDir(t), "orders")
				db.Exec(t, "SELECT pg_copy_logical_replication_slot('before', 'bench')")
				defer db.whenFree(t, "SELECT pg_drop_replication_slot('bench')")
				s := timed(t, command(t, file))
				if info, err := os.Stat(file); err != nil || info.Size() < 400*tableRows {
					t.Fatalf("the changes were not all written: %v", err)
				} else if check && checked {
					db.checkExport(t, file)
				}
				return withRate(s, tableRows)
			}
		}
		ours = follow(func(t harness.T, file string) *exec.Cmd { return db.export(t, file, false) }, true)
		return ours, follow(func(t harness.T, file string) *exec.Cmd {
			return exec.Command(harness.PostgresTool(t, "pg_recvlogical"), "-d", db.URL, "--slot", "bench", "--start", "--no-loop", "-f", file,
				"--endpos", end, "-o", "proto_version=1", "-o", "publication_names=bench")
		}, false)
	}
}
