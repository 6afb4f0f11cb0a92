//go:build interop

package postgres

import (
	"fmt"
	"math/rand/v2"
	"strings"
	"syscall"
	"testing"

	"lifeboat/integration/harness"
)

const deadLetters = "dead_letter: {type: file, path: dead.jsonl, format: records}"

func TestUpsertsAndTombstones(t *testing.T) {
	db := harness.Postgres(t).NewDatabase(t, `CREATE TABLE "Order Lines" (
		id int PRIMARY KEY, name text NOT NULL, unitprice numeric, note text DEFAULT 'none', twice int GENERATED ALWAYS AS (id * 2) STORED)`)
	topic := topicOf(t,
		`1 {"id":1,"name":"first","unitPrice":12345678901234567890.10,"twice":0}`,
		`2 {"name":"keyed by the record","note":null}`,
		`- {"id":3,"name":"'); DROP TABLE x; --\t\\N","extra":1}`,
		`4 {"id":4,"name":"deleted"}`, `4`,
		`5 {"id":5,"name":"deleted"}`, `{"id":5}`, `5 {"id":5,"name":"back"}`,
		`1 {"id":1,"note":"only this changes"}`, `"9"`)
	p := newPipeline(t, kafka(topic), postgres(db.URL, "table: Order Lines", "ignore_unknown: true"))
	harness.Mentions(t, p.once(t, 0), `"extra" is not stored`)
	holds(t, db, `SELECT * FROM "Order Lines" ORDER BY id`, strings.Join([]string{
		"1|first|12345678901234567890.10|only this changes|2", "2|keyed by the record|NULL|NULL|4", "3|'); DROP TABLE x; --\t\\N|NULL|none|6", "5|back|NULL|none|10",
	}, "\n"))
}

func TestAFieldWithNoColumnIsNotDroppedUnasked(t *testing.T) {
	db := harness.Postgres(t).NewDatabase(t, "CREATE TABLE t (id int PRIMARY KEY)")
	p := newPipeline(t, kafka(topicOf(t, `- {"id":1,"none":null}`, `- {"id":2,"v":"kept"}`)), postgres(db.URL, "table: t"))
	harness.Mentions(t, p.once(t, 1), `no column for the field "v"`, "ignore_unknown")
	db.Exec(t, "ALTER TABLE t ADD v text")
	p.once(t, 0)
	holds(t, db, "SELECT * FROM t ORDER BY id", "1|NULL\n2|kept")
}

func TestEveryColumnIsPartOfTheKey(t *testing.T) {
	db := harness.Postgres(t).NewDatabase(t, `CREATE TABLE likes (who text, what int, PRIMARY KEY (who, what)); INSERT INTO likes VALUES ('a', 1)`)
	topic := topicOf(t, `- {"who":"a","what":1}`, `- {"who":"a","what":2}`, `- {"who":"b","what":2}`, `- {"who":"a","what":2}`, `{"who":"b","what":2}`)
	newPipeline(t, kafka(topic), postgres(db.URL, "table: likes")).once(t, 0)
	holds(t, db, "SELECT * FROM likes ORDER BY 1, 2", "a|1\na|2")
}

func TestOneRowInAHundredIsBad(t *testing.T) {
	faults := []string{`"a\u0000b"`, `"too long for the column"`, `"bad"`, `null`, `"x","doc":{"a":"\u0000"}`, `"x","parent":-1`, `"x`}
	var records []string
	for i := range 100 * len(faults) {
		name := `"fine"`
		if i%100 == 42 {
			name = faults[i/100]
		}
		records = append(records, fmt.Sprintf(`%d {"id":%d,"name":%s}`, i, i, name))
	}
	topic := topicOf(t, records...)
	const schema = `CREATE DOMAIN short AS varchar(8); CREATE TABLE t (
		id int PRIMARY KEY, name short NOT NULL CHECK (name <> 'bad'), doc jsonb, parent int REFERENCES t DEFERRABLE INITIALLY DEFERRED)`

	db := harness.Postgres(t).NewDatabase(t, schema)
	p := newPipeline(t, kafka(topic), postgres(db.URL, "table: t"), deadLetters)
	p.once(t, 0)
	holds(t, db, "SELECT count(*), count(*) FILTER (WHERE id % 100 = 42) FROM t", fmt.Sprint(99*len(faults), "|0"))
	if dead := p.file("dead.jsonl"); strings.Count(dead, "\n") != len(faults) {
		t.Errorf("want %d dead letters:\n%s", len(faults), dead)
	}
	harness.Mentions(t, p.file("dead.jsonl"), "NUL character", "value too long", "too long for the column", "foreign key")

	db = harness.Postgres(t).NewDatabase(t, schema)
	harness.Mentions(t, newPipeline(t, kafka(topic), postgres(db.URL, "table: t")).once(t, 1), topic+"/0 offset 42")
	holds(t, db, "SELECT count(*), max(id) FROM t", "42|41")
}

// The server itself, applying one statement a record, is the model.
func TestBatchingChangesNothing(t *testing.T) {
	const schema = `CREATE TABLE t (id int PRIMARY KEY, a int CHECK (a % 97 <> 0), b text DEFAULT 'unset')`
	model, db := harness.Postgres(t).NewDatabase(t, schema), harness.Postgres(t).NewDatabase(t, schema)
	random := rand.New(rand.NewPCG(7, 7))
	var records []string
	for n := 1; n < 5000; n++ {
		id := fmt.Sprintf([]string{"%d", "%d", "%d", "%03d"}[random.IntN(4)], random.IntN(300))
		record, sql := id, "DELETE FROM t WHERE id = "+id
		switch random.IntN(4) {
		case 0, 1:
			record = fmt.Sprintf(`- {"id":"%s","a":%d}`, id, n)
			if sql = fmt.Sprintf("INSERT INTO t (id, a) VALUES (%s, %d) ON CONFLICT (id) DO UPDATE SET a = %[2]d", id, n); n%97 == 0 {
				sql = ""
			}
		case 2:
			record = fmt.Sprintf(`- {"id":"%s","b":"%d"}`, id, n)
			sql = fmt.Sprintf("INSERT INTO t (id, b) VALUES (%s, %d) ON CONFLICT (id) DO UPDATE SET b = %[2]d", id, n)
		}
		records = append(records, record)
		model.Exec(t, sql)
	}
	newPipeline(t, kafka(topicOf(t, records...)), postgres(db.URL, "table: t"), deadLetters).once(t, 0)
	const all = "SELECT * FROM t ORDER BY id"
	holds(t, db, all, model.Query(t, all))
}

func TestManyRowsNewAndOld(t *testing.T) {
	db := harness.Postgres(t).NewDatabase(t, `CREATE TABLE t (n serial PRIMARY KEY, code text UNIQUE, v text)`)
	rows := func(from, to int, v string) (records []string) {
		for i := from; i < to; i++ {
			records = append(records, fmt.Sprintf(`- {"code":"c%d","v":%s}`, i, v))
		}
		return records
	}
	topic := topicOf(t, rows(0, 3000, `"a\tb\\.\r\n\\N"`)...)
	p := newPipeline(t, kafka(topic), postgres(db.URL, "table: t", "key: [code]"))
	p.once(t, 0)
	produce(t, topic, append(rows(3000, 4000, `""`), rows(2000, 3000, "null")...)...)
	p.once(t, 0)
	holds(t, db, "SELECT to_json(v)::text, count(*) FROM t GROUP BY v ORDER BY v", `""|1000`+"\n"+`"a\tb\\.\r\n\\N"|2000`+"\nNULL|1000")
}

func TestPartsOfTheRecord(t *testing.T) {
	db := harness.Postgres(t).NewDatabase(t, `CREATE TABLE log (n serial PRIMARY KEY, k text, body bytea, at timestamptz, p int, o bigint)`)
	sink := postgres(db.URL, "table: log", "columns: {k: key, body: value, at: timestamp, p: partition, o: offset}")
	newPipeline(t, kafka(topicOf(t, "a \x00\xff", "- ")), sink).once(t, 0)
	holds(t, db, "SELECT * FROM log ORDER BY n", `1|a|\x00ff|2026-01-01 00:00:00.123+00|0|0`+"\n"+`2|NULL|\x|2026-01-01 00:00:00.123+00|0|1`)
}

func TestAColumnAddedWhileRunning(t *testing.T) {
	db := harness.Postgres(t).NewDatabase(t, `CREATE TABLE t (id int PRIMARY KEY, v real)`)
	topic := topicOf(t, `- {"id":1,"v":1}`)
	run := newPipeline(t, kafka(topic), postgres(db.URL, "table: t")).start(t)
	await(t, run, db, "SELECT * FROM t", "1|1")
	db.Exec(t, "ALTER TABLE t ADD w text, ALTER v TYPE numeric")
	produce(t, topic, `- {"id":1,"v":0.123456789012,"w":"new"}`)
	await(t, run, db, "SELECT * FROM t", "1|0.123456789012|new")
}

func TestAStaleWriterWakesAfterItsSuccessor(t *testing.T) {
	db := harness.Postgres(t).NewDatabase(t, `CREATE TABLE t (id int PRIMARY KEY, v text)`)
	topic := topicOf(t, `- {"id":1,"v":"old"}`)
	p := newPipeline(t, kafka(topic), postgres(db.URL, "table: t"))

	// The first run is frozen in the middle of a transaction that has the row locked.
	blocker := db.Session(t)
	blocker.Exec(t, "BEGIN; LOCK t IN SHARE MODE")
	stale := p.start(t)
	await(t, stale, db, "SELECT count(*) FROM pg_stat_activity WHERE datname = current_database() AND wait_event_type = 'Lock'", "1")
	stale.Signal(syscall.SIGSTOP)
	blocker.Exec(t, "COMMIT")

	produce(t, topic, `- {"id":1,"v":"new"}`)
	p.once(t, 0)
	stale.Signal(syscall.SIGCONT)
	harness.Mentions(t, stale.Expect(t, 1).Output(), "has taken over")
	holds(t, db, "SELECT v, position->>'offset' FROM t, lifeboat_positions", "new|2")
}

func TestSinkRefusals(t *testing.T) {
	db := harness.Postgres(t).NewDatabase(t, `CREATE TABLE t (id int PRIMARY KEY, v text); CREATE TABLE log (id int, v text)`)
	topic := topicOf(t, `1 {"id":1,"v":"a"}`, "1")
	for settings, want := range map[string]string{
		"table: missing":                  `"missing" does not exist`,
		"table: t, key: [v]":              "no unique index on exactly (v)",
		"table: t, columns: {nope: key}":  `no column "nope"`,
		"table: log":                      "no primary key to delete by",
		"table: t, state_schema: nowhere": "set state_schema",
	} {
		harness.Mentions(t, newPipeline(t, kafka(topic), postgres(db.URL, settings)).once(t, 1), want)
	}
	harness.Mentions(t, newPipeline(t, kafka(topic), postgres(strings.Replace(db.URL, "@", "%zz@", 1))).once(t, 1), "percent-encode")

	p := newPipeline(t, kafka(topic), postgres(db.URL, "table: t"))
	p.once(t, 0)
	db.Exec(t, "UPDATE lifeboat_writers SET version = 2")
	harness.Mentions(t, p.once(t, 1), "newer Lifeboat")
}
