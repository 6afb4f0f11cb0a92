//go:build interop

// Package bucket tests the bucket source and sink against MinIO, with DuckDB as the reader.
package bucket

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"lifeboat/integration/harness"
)

func TestMain(m *testing.M) { harness.Main(m) }

func config(t *testing.T, source, sink string) string {
	return harness.WriteFile(t, "lifeboat.yaml", fmt.Sprintf(`
memory: 64MiB
clusters:
  kafka: {brokers: [%q]}
pipelines:
  export:
    source: {%s}
    sink: {%s}
`, harness.Bundled(t).Addr, source, sink))
}

func bucket(url string, settings ...string) string {
	return strings.Join(append([]string{fmt.Sprintf("type: bucket, url: %q", url)}, settings...), ", ")
}

func kafka(topic string) string { return "type: kafka, cluster: kafka, topics: [" + topic + "]" }

func newTopic(t *testing.T, partitions int) string {
	return harness.Bundled(t).CreateTopic(t, harness.Name("events"), partitions, "retention.ms=-1")
}

// produce writes values a day apart, from the first of March 2026. The empty one is a tombstone.
func produce(t *testing.T, topic string, values ...string) {
	var records []harness.Record
	for day, value := range values {
		records = append(records, harness.Record{Timestamp: 1772323200000 + int64(day)*86_400_000, Key: []byte("k")})
		if value != "" {
			records[day].Value = []byte(value)
		}
	}
	harness.Bundled(t).Produce(t, topic, 0, harness.LZ4, records...)
}

// visible returns the keys of the objects that readers would see.
func visible(t *testing.T, s *harness.Store) (keys []string) {
	for _, o := range s.List(t, "") {
		if !strings.Contains("/"+o.Key, "/_lifeboat/") {
			keys = append(keys, o.Key)
		}
	}
	return keys
}

// query runs SQL in DuckDB, with @ standing for a copy of the bucket.
func query(t *testing.T, s *harness.Store, sql string) string {
	t.Helper()
	dir := t.TempDir()
	for _, key := range visible(t, s) {
		harness.Check(t, os.MkdirAll(filepath.Dir(filepath.Join(dir, key)), 0o700))
		harness.Check(t, os.WriteFile(filepath.Join(dir, key), s.Get(t, key), 0o600))
	}
	return harness.DuckDB(t, strings.ReplaceAll(sql, "@", dir))
}

func same(t *testing.T, got string, want ...string) {
	t.Helper()
	if got != strings.Join(want, "\n") {
		t.Errorf("got:\n%s\nwant:\n%s", got, strings.Join(want, "\n"))
	}
}

func TestJSONLinesByTopicAndTime(t *testing.T) {
	topic := newTopic(t, 1)
	produce(t, topic, `{"n":12345678901234567890.10}`, "", "{\n\"n\": 3}")
	for compression, extension := range map[string]string{"gzip": "gz", "zstd": "zst"} {
		s := harness.MinIO(t).NewBucket(t)
		url := strings.Replace(s.URL, "?", "/my%20exports+more?", 1)
		harness.Run(t, "run", "--once", config(t, kafka(topic), bucket(url, "compression: "+compression, `path: "{topic}/day={date}"`)))
		same(t, query(t, s, "SELECT day, json FROM read_ndjson_objects('@/my exports+more/"+topic+"/*/*.jsonl."+extension+"', hive_partitioning = true) ORDER BY 1"),
			`2026-03-01|{"n":12345678901234567890.10}`, `2026-03-02|null`, `2026-03-03|{"n":3}`)
	}
}

func TestParquet(t *testing.T) {
	topic, s := newTopic(t, 1), harness.MinIO(t).NewBucket(t)
	produce(t, topic,
		`{"id":9007199254740993,"at":"2026-03-01T01:00:00.000001+01:00","items":[{"price":19.90,"tags":["é","\n"]},{"tags":[]},null],"where":{"lat":0.1},"later":null}`,
		`{"id":2,"items":[],"where":null,"huge":123456789012345678901234567890.5,"ok":true}`, "")
	path := config(t, kafka(topic), bucket(s.URL, "format: parquet", "path: t", `types: {at: timestamp, "items[].price": "decimal(10,2)"}`))
	harness.Run(t, "run", "--once", path)
	produce(t, topic, `{"id":4,"later":7}`)
	harness.Run(t, "run", "--once", path)
	same(t, query(t, s, `SELECT _offset, _partition, epoch_ms(_timestamp), _key::text, _tombstone, id, epoch_us("at"), to_json(items), items[1].price, "where".lat, huge, ok, later + 1
		FROM read_parquet('@/t/*.parquet', union_by_name = true) ORDER BY 1`),
		`0|0|1772323200000|k|False|9007199254740993|1772323200000001|[{"price":19.9,"tags":["é","\n"]},{"price":null,"tags":[]},null]|19.90|0.1|NULL|NULL|NULL`,
		`1|0|1772409600000|k|False|2|NULL|[]|NULL|NULL|123456789012345678901234567890.5|True|NULL`,
		`2|0|1772496000000|k|True|NULL|NULL|NULL|NULL|NULL|NULL|NULL|NULL`,
		`3|0|1772323200000|k|False|4|NULL|NULL|NULL|NULL|NULL|NULL|8`)
}

func TestKillsRepeatNothing(t *testing.T) {
	s := harness.MinIO(t).NewBucket(t)
	orders := func(rate int) string {
		return config(t, fmt.Sprint("type: generate, count: 100000, rate: ", rate), bucket(s.URL, "format: parquet", "compression: zstd", "path: t", "interval: 100ms"))
	}
	for range 5 {
		before, run := len(visible(t, s)), harness.Start(t, "run", orders(5000))
		run.Await(t, "another object", func() error { return moreThan(before, visible(t, s)) })
		run.Kill()
	}
	harness.Run(t, "run", "--once", config(t, "type: generate, count: 100000", bucket(s.URL, "format: parquet", "path: t")))
	same(t, query(t, s, "SELECT count(*), count(DISTINCT (_partition, _offset)), count(DISTINCT (filename, file_row_number)) FROM read_parquet('@/t/*', union_by_name = true, filename = true, file_row_number = true)"),
		"100000|100000|100000")
	if left := s.List(t, "_lifeboat/pipeline=export/staged/"); len(left) > 0 {
		t.Errorf("%s is left over", left[0].Key)
	}
}

func moreThan(n int, keys []string) error {
	if len(keys) <= n {
		return fmt.Errorf("there are %d objects", len(keys))
	}
	return nil
}

func TestAQuietTopicIsFlushedOnTimeAndAStaleWriterIsShutOut(t *testing.T) {
	topic, s := newTopic(t, 1), harness.MinIO(t).NewBucket(t)
	path := config(t, kafka(topic), bucket(s.URL, "path: t", "interval: 200ms"))
	stale := harness.Start(t, "run", path)
	produce(t, topic, `{"n":1}`)
	stale.Await(t, "the lone record's object", func() error { return moreThan(0, visible(t, s)) })
	stale.Signal(syscall.SIGSTOP)
	for _, value := range []string{`{"n":2}`, `{"n":3}`} {
		produce(t, topic, value)
		harness.Run(t, "run", "--once", path)
	}
	stale.Signal(syscall.SIGCONT)
	harness.Mentions(t, stale.Expect(t, 1).Output(), "has taken over")
	harness.Run(t, "run", "--once", path)
	same(t, query(t, s, "SELECT n FROM '@/t/*.jsonl.gz'"), "1", "2", "3")
}

func TestFiveHundredPartitionsStayWithinTheBudget(t *testing.T) {
	const budget, program = 64 << 20, 64 << 20
	for _, format := range []string{"jsonl", "parquet"} {
		s := harness.NewFolder(t)
		r := harness.Run(t, "run", "--once", config(t, "type: generate, count: 400000, partitions: 500", bucket(s.URL, "format: "+format, `path: "p={partition}"`)))
		if r.PeakRSS > budget+program {
			t.Errorf("%s: the peak RSS was %d MiB", format, r.PeakRSS>>20)
		}
		files := map[string]string{"jsonl": "read_ndjson_objects('%s/p=*/*.gz'", "parquet": "read_parquet('%s/p=*/*.parquet'"}[format]
		same(t, harness.DuckDB(t, "SELECT count(*), count(DISTINCT p) FROM "+fmt.Sprintf(files, s.URL)+", hive_partitioning = true)"), "400000|500")
	}
}

func TestObjectsAreReadOnceAsTheyArrive(t *testing.T) {
	s, topic := harness.MinIO(t).NewBucket(t), newTopic(t, 1)
	file := filepath.Join(t.TempDir(), "rows")
	harness.DuckDB(t, "COPY (SELECT range AS n, 'a, \"b\"' AS text FROM range(2)) TO '"+file+"' (FORMAT csv, COMPRESSION gzip)")
	rows, err := os.ReadFile(file)
	harness.Check(t, err)
	s.Put(t, "in/z 100%+.csv.gz", rows)
	s.Put(t, "elsewhere/x.txt", []byte("not under the prefix\n"))

	path := config(t, bucket(strings.Replace(s.URL, "?", "/in?", 1), "topic: "+topic, "poll_every: 50ms"), "type: kafka, cluster: kafka")
	run := harness.Start(t, "run", path)
	values := func() (values []string) {
		for _, r := range harness.Bundled(t).Read(t, topic)[0] {
			values = append(values, string(r.Value))
		}
		return values
	}
	run.Await(t, "the first object", func() error { return moreThan(1, values()) })
	s.Put(t, "in/a.jsonl", []byte(`{"late":true}`))
	run.Await(t, "an object that sorts before it", func() error { return moreThan(2, values()) })
	run.Kill()
	s.Put(t, "in/z 100%+.csv.gz", rows)
	harness.Run(t, "run", "--once", path)
	same(t, strings.Join(values(), "\n"), `{"n":"0","text":"a, \"b\""}`, `{"n":"1","text":"a, \"b\""}`, `{"late":true}`)
}

func TestTheExample(t *testing.T) {
	text, err := os.ReadFile(filepath.Join(harness.Root(t), "configs", "bucket.yaml"))
	harness.Check(t, err)
	path := harness.WriteFile(t, "bucket.yaml", string(text))
	for range 2 {
		harness.Run(t, "run", "--once", path)
		same(t, harness.DuckDB(t, "SELECT count(*), any_value(typeof(total)) FROM '"+filepath.Dir(path)+"/data/lake/orders/*/*.parquet'"), "10000|DECIMAL(10,2)")
	}
}
