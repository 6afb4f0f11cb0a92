package bucket

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"lifeboat/internal/engine"
)

// reader returns a function that copies a folder's new records to another, and
// fails the test unless they and the findings are as given. It returns how many positions are kept.
func reader(t *testing.T, from string) func(want string, findings ...string) int {
	to, seen := t.TempDir(), 0
	return func(want string, findings ...string) int {
		t.Helper()
		env := testEnv()
		source, _ := NewSource(SourceConfig{Location: Location{from}, Topic: "t"}, env)
		s, _ := NewSink(SinkConfig{Location: Location{to}, Path: "t", Format: "lines", Interval: time.Minute, ObjectSize: 1 << 20}, env)
		must(t, (&engine.Pipeline{Env: env, Source: source, Sink: s}).Run(t.Context()))
		values := stored(t, to)
		if got := fmt.Sprintf("%s", values[seen:]); got != "["+want+"]" {
			t.Fatalf("got %s, want %s", got, want)
		}
		seen = len(values)
		found := env.Report.Findings()
		for i, finding := range findings {
			if len(found) != len(findings) || !strings.Contains(fmt.Sprint(found[i]), finding) {
				t.Fatalf("found %v, want %q", found, findings)
			}
		}
		if len(found) > len(findings) {
			t.Fatalf("found %v", found)
		}
		return len(openRun(t, to).positions)
	}
}

func TestEachObjectIsReadOnce(t *testing.T) {
	dir := t.TempDir()
	read := reader(t, dir)
	read("", "no objects")
	for key, text := range map[string]string{"b/1.txt.gz": "1\r\n2", "c.CSV": "\ufeffn\r\n3\r\n", "_SUCCESS": "x", "b/.x.crc": "x", "d.part": "x"} {
		put(t, dir, key, text)
	}
	must(t, os.WriteFile(filepath.Join(dir, "empty.gz"), nil, 0o600))
	read(`1 2 {"n":"3"}`)
	read("")

	put(t, dir, "a-sorts-first", "4\n")
	put(t, dir, "c.CSV", "n\n3\n5\n")
	must(t, os.Chtimes(filepath.Join(dir, "b/1.txt.gz"), time.Now(), time.Unix(1, 0)))
	read(`4 {"n":"5"}`)

	put(t, dir, "c.CSV", "n\n6\n")
	read(`{"n":"6"}`, "c.CSV was replaced")

	must(t, os.Remove(filepath.Join(dir, "c.CSV")))
	put(t, dir, "e", "7\n")
	if positions := read("7"); positions != 4 {
		t.Errorf("%d positions are kept for 4 objects", positions)
	}
	read("")
}

func TestABadObjectStopsOnlyItself(t *testing.T) {
	dir := t.TempDir()
	read := reader(t, dir)
	put(t, dir, "a.jsonl", "1\n{oops\n3\n")
	must(t, os.WriteFile(filepath.Join(dir, "b.gz"), []byte("this is not gzip"), 0o600))
	put(t, dir, "c.parquet", "PAR1")
	put(t, dir, "d.jsonl", "4\n")
	read("1 4", "line 2 of a.jsonl", "b.gz cannot be read", "does not read Parquet")

	put(t, dir, "a.jsonl", "1\n2\n3\n")
	put(t, dir, "b.gz", "5\n")
	must(t, os.Remove(filepath.Join(dir, "c.parquet")))
	read("2 3 5")
}
