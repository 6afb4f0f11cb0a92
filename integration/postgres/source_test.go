//go:build interop

package postgres

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"lifeboat/integration/harness"
)

const toFile = "type: file, path: out.jsonl"

func TestRecordsOfASnapshotAndOfChanges(t *testing.T) {
	db := harness.Postgres(t).NewDatabase(t, `
		CREATE SCHEMA shop; CREATE TABLE shop."Items" (id bigint PRIMARY KEY, price numeric, at timestamptz, tags text[], raw bytea, doc json);
		INSERT INTO shop."Items" VALUES (9007199254740993, 1.10, '2026-01-01 01:00+01', '{a,NULL,"b c"}', '\x00ff', e'{"a":\n1}')`)
	p := newPipeline(t, postgres(db.URL, "tables: [shop.*]"), "type: kafka, cluster: kafka")
	p.once(t, 0)
	db.Exec(t, `INSERT INTO shop."Items" (id) VALUES (1); UPDATE shop."Items" SET price = 'NaN' WHERE id = 1;
		UPDATE shop."Items" SET id = 2 WHERE id = 1; DELETE FROM shop."Items" WHERE id = 2`)
	p.once(t, 0)
	p.once(t, 0)
	var got []string
	for _, partition := range harness.Bundled(t).Read(t, "shop.Items") {
		for _, r := range partition {
			got = append(got, fmt.Sprintf("%s %s %s %v", r.Headers[0].Value, r.Key, r.Value, r.Value == nil))
		}
	}
	const nulls = `"at":null,"tags":null,"raw":null,"doc":null} false`
	want := []string{
		`snapshot {"id":9007199254740993} {"id":9007199254740993,"price":1.10,"at":"2026-01-01T00:00:00Z","tags":["a",null,"b c"],"raw":"AP8=","doc":{"a": 1}} false`,
		`insert {"id":1} {"id":1,"price":null,` + nulls,
		`update {"id":1} {"id":1,"price":"NaN",` + nulls,
		`delete {"id":1}  true`,
		`update {"id":2} {"id":2,"price":"NaN",` + nulls,
		`delete {"id":2}  true`,
	}
	if got, want := strings.Join(got, "\n"), strings.Join(want, "\n"); got != want {
		t.Errorf("got:\n%s\nwant:\n%s", got, want)
	}
}

// copying makes two databases with the same tables, and a pipeline from one to the other.
func copying(t *testing.T, server *harness.PostgresServer, schema string) (from, to *harness.Database, p pipeline) {
	from, to = server.NewDatabase(t, schema), server.NewDatabase(t, schema)
	return from, to, newPipeline(t, postgres(from.URL, `tables: ["*"]`), postgres(to.URL))
}

func TestEveryTypeComesThroughUnchanged(t *testing.T) {
	from, to, p := copying(t, harness.Postgres(t), `
		CREATE TYPE mood AS ENUM ('ok', 'a b'); CREATE TYPE pair AS (a int, b text); CREATE DOMAIN positive AS int CHECK (VALUE > 0);
		CREATE TABLE t (id int GENERATED ALWAYS AS IDENTITY PRIMARY KEY, b bool, i8 int8, f4 real, f8 float8, n numeric, m money, s text, c char(3), ch "char",
			raw bytea, d date, tm timetz, ts timestamp, tz timestamptz, iv interval, u uuid, j jsonb, x xml, ip inet, bits bit(4), r tstzrange, bx box[],
			e mood, es mood[], p pair, ps pair[], dom positive, doms positive[], grid int[][], ss text[], js jsonb[], raws bytea[], tzs timestamptz[],
			twice int GENERATED ALWAYS AS (id * 2) STORED, "we""ird %s" text)`)
	from.Exec(t, "ALTER DATABASE "+from.Name+" SET datestyle = 'SQL, DMY'; ALTER DATABASE "+from.Name+" SET extra_float_digits = -5")
	const insert = `
		INSERT INTO t VALUES (DEFAULT, true, -9223372036854775808, 0.1, 0.1::float8 + 0.2, 1e40 + 0.000000000000000000010, 12.34, e'é😀 "\\ \n\t\x01', 'a', 'x',
			'\x005cff', '2026-02-01', '01:02:03+04', '2026-02-01 01:02:03.000004', '2026-02-01 01:02:03+05', '-1 year 2 days -3.5 seconds', gen_random_uuid(),
			'{"a": [1.10, "\""]}', '<a>&amp;</a>', '10.0.0.0/8', '1010', '[2026-01-01,)', '{(1,1),(0,0);(2,2),(1,1)}',
			'a b', '{ok,"a b"}', (1, 'a,"b"'), ARRAY[(1, 'a "b"')::pair, NULL], 5, '{1,2}', '{{1,2},{3,NULL}}', ARRAY['', 'NULL', NULL, '{"\}', ' '],
			ARRAY['[1]', '"s"', '{"a": 1}']::jsonb[], ARRAY['\x00'::bytea, ''], '{2026-01-01}', DEFAULT, 'q');
		INSERT INTO t (b, f4, f8, n, s, raw, d, ts, tz, j, grid, ss) VALUES
			(false, '-Infinity', '-0', 'NaN', '', '', '0044-03-15 BC', '12026-01-01', '0044-03-15 BC', '"text"', '[0:1]={1,2}', '{}');
		INSERT INTO t (f8, ts, tz) VALUES (1e-300, 'infinity', '-infinity')`
	for range 2 { // by snapshot, then as changes
		from.Exec(t, insert)
		p.once(t, 0)
		holds(t, to, "SELECT * FROM t ORDER BY id", from.Query(t, "SELECT * FROM t ORDER BY id"))
	}
}

func TestLargeValuesThatAnUpdateLeavesAlone(t *testing.T) {
	for _, identity := range []string{"DEFAULT", "FULL"} {
		db := harness.Postgres(t).NewDatabase(t, `CREATE TABLE t (id int PRIMARY KEY, n int, big text);
			ALTER TABLE t ALTER big SET STORAGE EXTERNAL, REPLICA IDENTITY `+identity)
		p := newPipeline(t, postgres(db.URL, "tables: [t]"), toFile)
		p.once(t, 0)
		db.Exec(t, "INSERT INTO t VALUES (1, 0, repeat('x', 100000)); UPDATE t SET n = 1")
		p.once(t, 0)
		if want := fmt.Sprintf(`{"id":1,"n":0,"big":"%s"}`+"\n"+`{"id":1,"n":1,"big":"%[1]s"}`+"\n", strings.Repeat("x", 100000)); p.file("out.jsonl") != want {
			t.Errorf("identity %s: got %s", identity, strings.ReplaceAll(p.file("out.jsonl"), "xx", ""))
		}
	}
}

func TestALongTransactionCommitsAfterALaterOne(t *testing.T) {
	db := harness.Postgres(t).NewDatabase(t, "CREATE TABLE t (id int PRIMARY KEY)")
	p := newPipeline(t, postgres(db.URL, "tables: [t]"), toFile)
	p.once(t, 0)
	long := db.Session(t)
	long.Exec(t, "BEGIN; INSERT INTO t VALUES (1); SAVEPOINT s; INSERT INTO t VALUES (99); ROLLBACK TO s")
	db.Exec(t, "INSERT INTO t VALUES (2)")
	p.once(t, 0)
	long.Exec(t, "INSERT INTO t VALUES (3); COMMIT")
	p.once(t, 0)
	if got, want := p.file("out.jsonl"), "{\"id\":2}\n{\"id\":1}\n{\"id\":3}\n"; got != want {
		t.Errorf("got %q, want %q", got, want)
	}
}

func TestTheSlotAdvancesWhenOnlyUnwatchedTablesAreWritten(t *testing.T) {
	db := harness.Postgres(t).NewDatabase(t, "CREATE TABLE t (id int PRIMARY KEY); CREATE TABLE other (v text)")
	p := newPipeline(t, postgres(db.URL, "tables: [t]"), toFile)
	p.once(t, 0)
	run := p.start(t)
	db.Exec(t, "INSERT INTO other SELECT repeat('x', 500) FROM generate_series(1, 5000)")
	end := db.Query(t, "SELECT pg_current_wal_lsn()")
	await(t, run, db, fmt.Sprintf("SELECT confirmed_flush_lsn >= '%s' FROM pg_replication_slots WHERE slot_name = '%s'", end, p.slot()), "t")
	run.Kill()
	p.once(t, 0)
}

func TestChangesThatAreGoneAreARefusal(t *testing.T) {
	for damage, want := range map[string]string{
		"SELECT pg_drop_replication_slot('%s')":                                                          "is gone",
		"SELECT pg_drop_replication_slot('%s'), pg_create_logical_replication_slot('%[1]s', 'pgoutput')": "made again",
		"DROP PUBLICATION %s": "is gone",
	} {
		db := harness.Postgres(t).NewDatabase(t, "CREATE TABLE t (id int PRIMARY KEY)")
		p := newPipeline(t, postgres(db.URL, "tables: [t]"), toFile)
		p.once(t, 0)
		db.Exec(t, "INSERT INTO t VALUES (1)")
		harness.Eventually(t, "the slot to be free", func() error {
			return db.Differs(t, "SELECT active FROM pg_replication_slots WHERE slot_name = '"+p.slot()+"'", "f")
		})
		db.Exec(t, fmt.Sprintf(damage, p.slot()))
		for range 2 {
			harness.Mentions(t, p.once(t, 1), p.slot(), want, "new snapshot")
		}
	}
}

func TestAUserWithFewRightsReadsFromASlotMadeBeforehand(t *testing.T) {
	db := harness.Postgres(t).NewDatabase(t, "CREATE TABLE t (id int PRIMARY KEY); INSERT INTO t VALUES (1)")
	db.Exec(t, fmt.Sprintf("CREATE ROLE %s LOGIN REPLICATION; GRANT SELECT ON t TO %[1]s", db.Name))
	url := strings.Replace(db.URL, "//postgres:", "//"+db.Name+":", 1)
	p := newPipeline(t, postgres(url, "tables: [t]", "snapshot: false"), toFile)
	_, advice, _ := strings.Cut(p.once(t, 1), "have their owner run: ")
	db.Exec(t, strings.SplitN(advice, "\n", 2)[0])
	db.Exec(t, "SELECT pg_create_logical_replication_slot($1, 'pgoutput')", p.slot())
	db.Exec(t, "INSERT INTO t VALUES (2)")
	if p.once(t, 0); p.file("out.jsonl") != "{\"id\":2}\n" {
		t.Errorf("got %q", p.file("out.jsonl"))
	}
}

func TestTablesThatCannotBeRead(t *testing.T) {
	db := harness.Postgres(t).NewDatabase(t, `CREATE TABLE t (id int PRIMARY KEY); CREATE TABLE keyless (v int); CREATE UNLOGGED TABLE fast (id int PRIMARY KEY);
		INSERT INTO t VALUES (1); INSERT INTO keyless VALUES (1)`)
	p := newPipeline(t, postgres(db.URL, `tables: ["*", nothing]`), toFile)
	harness.Mentions(t, p.once(t, 1), "keyless is not read", "primary key", "unlogged", "no table matches public.nothing")
	if got := p.file("out.jsonl"); got != "{\"id\":1}\n" {
		t.Errorf("got %q", got)
	}
	db.Exec(t, "UPDATE keyless SET v = 2") // Postgres would refuse this had the table been published
}

func TestTruncatedAndRecreatedTablesAreNamed(t *testing.T) {
	db := harness.Postgres(t).NewDatabase(t, "CREATE TABLE t (id int PRIMARY KEY); INSERT INTO t VALUES (0)")
	p := newPipeline(t, postgres(db.URL, "tables: [t]", "snapshot: false"), toFile)
	p.once(t, 0)
	db.Exec(t, "TRUNCATE t; INSERT INTO t VALUES (1)")
	harness.Mentions(t, p.once(t, 3), "public.t was truncated")
	db.Exec(t, "DROP TABLE t; CREATE TABLE t (id int PRIMARY KEY)")
	harness.Mentions(t, p.once(t, 3), "created again")
	db.Exec(t, "INSERT INTO t VALUES (2)")
	p.once(t, 0)
	if got, want := p.file("out.jsonl"), "{\"id\":1}\n{\"id\":2}\n"; got != want {
		t.Errorf("got %q, want %q", got, want)
	}
}

func TestNewTablesNewColumnsAndARestartedServer(t *testing.T) {
	server := harness.StartPostgres(t, "fsync=off")
	from, to, p := copying(t, server, "CREATE TABLE a (id int PRIMARY KEY)")
	run := p.start(t)
	from.Exec(t, "INSERT INTO a VALUES (1)")
	await(t, run, to, "SELECT * FROM a", "1")

	server.Restart(t)
	from, to = from.Session(t), to.Session(t)
	const more = "ALTER TABLE a ADD v text; CREATE TABLE b (id int PRIMARY KEY)"
	to.Exec(t, more)
	from.Exec(t, "INSERT INTO a VALUES (2)")
	await(t, run, to, "SELECT count(*) FROM a", "2")
	from.Exec(t, more+"; INSERT INTO b VALUES (7); UPDATE a SET v = 'x' WHERE id = 1")
	await(t, run, to, "SELECT * FROM a, b WHERE v IS NOT NULL", "1|x|7")
	if r := run.Stop(t); r.Code != 0 {
		t.Errorf("exit %d:\n%s", r.Code, r.Output())
	}
}

// A row that the sink refuses stops the source at a known place: inside a snapshot, and inside a transaction.
func TestResumingInTheMiddle(t *testing.T) {
	from := harness.Postgres(t).NewDatabase(t, `
		CREATE TABLE t (id int PRIMARY KEY, v int) PARTITION BY RANGE (id);
		CREATE TABLE low PARTITION OF t FOR VALUES FROM (0) TO (1000); CREATE TABLE high PARTITION OF t DEFAULT;
		INSERT INTO t SELECT i, 0 FROM generate_series(1, 3000) i`)
	to := harness.Postgres(t).NewDatabase(t, "CREATE TABLE t (n serial PRIMARY KEY, id int CONSTRAINT one CHECK (id <> 2000), v int CONSTRAINT two CHECK (v <> 500))")
	p := newPipeline(t, postgres(from.URL, "tables: [t]"), postgres(to.URL))
	const count = "SELECT count(*), count(DISTINCT (id, v)) FROM t"
	p.once(t, 1)
	holds(t, to, count, "1999|1999")
	from.Exec(t, "UPDATE t SET v = id WHERE id < 1000")
	to.Exec(t, "ALTER TABLE t DROP CONSTRAINT one")
	p.once(t, 1)
	holds(t, to, count, "3499|3499")
	to.Exec(t, "ALTER TABLE t DROP CONSTRAINT two")
	p.once(t, 0)
	holds(t, to, count, "3999|3999")
}

// Rows change on both sides of the place where a snapshot stopped, twice.
func TestAnInterruptedSnapshotSendsEachVersionOfARowOnce(t *testing.T) {
	from := harness.Postgres(t).NewDatabase(t, "CREATE TABLE t (id int PRIMARY KEY, v text); INSERT INTO t SELECT i, 'old' FROM generate_series(1, 6) i")
	to := harness.Postgres(t).NewDatabase(t, `CREATE TABLE t (n serial, body text CONSTRAINT one CHECK (body NOT LIKE '%:3,%') CONSTRAINT two CHECK (body NOT LIKE '%:5,%'))`)
	p := newPipeline(t, postgres(from.URL, "tables: [t]"), postgres(to.URL, "columns: {body: value}"))
	p.once(t, 1)
	from.Exec(t, "BEGIN; SAVEPOINT s; UPDATE t SET v = 'a' WHERE id IN (1, 4); RELEASE s; INSERT INTO t VALUES (7, 'a'); COMMIT")
	to.Exec(t, "ALTER TABLE t DROP CONSTRAINT one")
	p.once(t, 1)
	from.Exec(t, "UPDATE t SET v = 'b' WHERE id = 1; UPDATE t SET id = 8 WHERE id = 2")
	to.Exec(t, "ALTER TABLE t DROP CONSTRAINT two")
	p.once(t, 0)
	holds(t, to, "SELECT string_agg(coalesce(concat(body::json->>'id') || (body::json->>'v'), 'gone'), ' ' ORDER BY n) FROM t",
		"1old 2old 3old 5old 6old 1a 4a 7a 1b gone 8old")
}

func TestALargeValueIsNotTakenFromATableThatInherits(t *testing.T) {
	db := harness.Postgres(t).NewDatabase(t, `CREATE TABLE t (id int PRIMARY KEY, n int, big text); ALTER TABLE t ALTER big SET STORAGE EXTERNAL;
		CREATE TABLE child () INHERITS (t); INSERT INTO child VALUES (1, 0, 'the child''s'); INSERT INTO t VALUES (1, 0, repeat('x', 10000))`)
	p := newPipeline(t, postgres(db.URL, "tables: [t]", "snapshot: false"), toFile)
	p.once(t, 0)
	db.Exec(t, "UPDATE ONLY t SET n = 1; DELETE FROM ONLY t")
	if p.once(t, 0); p.file("out.jsonl") != "{\"id\":1,\"n\":1}\nnull\n" {
		t.Errorf("got %q", p.file("out.jsonl"))
	}
}

func TestKillsDuringWritesLeaveAnExactCopy(t *testing.T) {
	from, to, p := copying(t, harness.Postgres(t), "CREATE TABLE a (id int PRIMARY KEY, v text); CREATE TABLE b (id int PRIMARY KEY, v text)")
	to.Exec(t, `CREATE FUNCTION slow() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN PERFORM pg_sleep(count(*) / 10000.0) FROM added; RETURN NULL; END';
		CREATE TRIGGER slow AFTER INSERT ON a REFERENCING NEW TABLE AS added EXECUTE FUNCTION slow()`)
	from.Exec(t, "INSERT INTO a SELECT i, repeat(md5(i::text), 30) FROM generate_series(1, 40000) i; INSERT INTO b SELECT id, 'b' FROM a WHERE id <= 5000")
	for round := range 4 {
		before, run := to.Query(t, "SELECT count(*), sum(hashtext(v)) FROM a"), p.start(t)
		run.Await(t, "a commit", func() error {
			from.Exec(t, `UPDATE a SET v = md5(v) WHERE id IN (SELECT (random() * 40000)::int FROM generate_series(1, 20));
				DELETE FROM a WHERE id = (SELECT (random() * 40000)::int);
				UPDATE b SET id = -id WHERE id = (SELECT (random() * 5000)::int)`)
			if to.Query(t, "SELECT count(*), sum(hashtext(v)) FROM a") == before {
				return fmt.Errorf("nothing new in round %d", round)
			}
			return nil
		})
		run.Kill()
	}
	to.Exec(t, "DROP TRIGGER slow ON a")
	p.once(t, 0)
	for _, table := range []string{"a", "b"} {
		holds(t, to, digest(table), from.Query(t, digest(table)))
	}
}

func TestPartitionsThatComeAndGoWithRowsAreNamed(t *testing.T) {
	db := harness.Postgres(t).NewDatabase(t, "CREATE TABLE t (id int PRIMARY KEY) PARTITION BY LIST (id)")
	p := newPipeline(t, postgres(db.URL, "tables: [t]"), toFile)
	p.once(t, 0)
	db.Exec(t, "CREATE TABLE one PARTITION OF t FOR VALUES IN (1)")
	db.Exec(t, "INSERT INTO t VALUES (1)")
	if p.once(t, 0); p.file("out.jsonl") != "{\"id\":1}\n" {
		t.Errorf("got %q", p.file("out.jsonl"))
	}
	db.Exec(t, "CREATE TABLE two (LIKE t); INSERT INTO two VALUES (2)")
	db.Exec(t, "ALTER TABLE t ATTACH PARTITION two FOR VALUES IN (2)")
	harness.Mentions(t, p.once(t, 3), "two joined public.t with rows")
	for _, change := range []string{"TRUNCATE one", "DROP TABLE two"} {
		db.Exec(t, change)
		harness.Mentions(t, p.once(t, 3), "partitions of public.t")
	}
	p.once(t, 0)
}

func TestTheExample(t *testing.T) {
	const schema = "CREATE TABLE orders (id bigint PRIMARY KEY, email text, total numeric)"
	shop, reports := harness.Postgres(t).NewDatabase(t, schema), harness.Postgres(t).NewDatabase(t, schema)
	t.Setenv("SHOP_URL", shop.URL)
	t.Setenv("REPORTS_URL", reports.URL)
	text, err := os.ReadFile(filepath.Join(harness.Root(t), "configs", "postgres.yaml"))
	harness.Check(t, err)
	p := pipeline{"reports", harness.WriteFile(t, "postgres.yaml", string(text))}
	shop.Exec(t, "INSERT INTO orders VALUES (1, 'a@example.com', 1.50), (2, 'b@example.com', 2)")
	harness.Run(t, "check", "--connect", p.config)
	p.once(t, 0)
	shop.Exec(t, "DELETE FROM orders WHERE id = 2")
	p.once(t, 0)
	holds(t, reports, "SELECT * FROM orders", "1|NULL|1.50")
}
