//go:build interop

// Package postgres tests the postgres source and sink against a real server.
package postgres

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"lifeboat/connectors/conformance"
	"lifeboat/integration/harness"
)

func TestMain(m *testing.M) {
	conformance.RunChild()
	harness.Main(m)
}

// A pipeline is a config with one pipeline, whose name is its slot's too, in a folder of its own.
type pipeline struct{ name, config string }

func newPipeline(t *testing.T, source, sink string, more ...string) pipeline {
	name := strings.ReplaceAll(harness.Name("p"), "-", "_")
	return pipeline{name, harness.WriteFile(t, "lifeboat.yaml", fmt.Sprintf(`
clusters:
  kafka: {brokers: [%q]}
pipelines:
  %s:
    source: {%s}
    sink: {%s}
    %s
`, harness.Bundled(t).Addr, name, source, sink, strings.Join(more, "\n    ")))}
}

func (p pipeline) slot() string { return "lifeboat_" + p.name }

func (p pipeline) once(t *testing.T, code int) string {
	t.Helper()
	output := harness.RunExit(t, code, "run", "--once", p.config).Output()
	if strings.Contains(output, harness.Password) {
		t.Fatalf("the password shows in:\n%s", output)
	}
	return output
}

func (p pipeline) start(t *testing.T) *harness.Process { return harness.Start(t, "run", p.config) }

// file returns a file beside the config, or "" if there is none.
func (p pipeline) file(name string) string {
	data, _ := os.ReadFile(filepath.Join(filepath.Dir(p.config), name))
	return string(data)
}

func postgres(url string, settings ...string) string {
	return strings.Join(append([]string{fmt.Sprintf("type: postgres, url: %q", url)}, settings...), ", ")
}

func kafka(topic string) string { return "type: kafka, cluster: kafka, topics: [" + topic + "]" }

// topicOf makes a topic of one partition from records written as "key value". A lone key is a tombstone, and the key - is null.
func topicOf(t *testing.T, records ...string) string {
	topic := harness.Bundled(t).CreateTopic(t, harness.Name("rows"), 1, "retention.ms=-1")
	produce(t, topic, records...)
	return topic
}

func produce(t *testing.T, topic string, records ...string) {
	for len(records) > 0 {
		var batch []harness.Record
		for _, text := range records[:min(len(records), 2000)] {
			r := harness.Record{Timestamp: 1767225600123}
			key, value, hasValue := strings.Cut(text, " ")
			if key != "-" {
				r.Key = []byte(key)
			}
			if hasValue {
				r.Value = []byte(value)
			}
			batch = append(batch, r)
		}
		harness.Bundled(t).Produce(t, topic, 0, harness.LZ4, batch...)
		records = records[len(batch):]
	}
}

func holds(t *testing.T, db *harness.Database, sql, want string) {
	t.Helper()
	harness.Check(t, db.Differs(t, sql, want))
}

func await(t *testing.T, p *harness.Process, db *harness.Database, sql, want string) {
	t.Helper()
	p.Await(t, "the database to hold what it should", func() error { return db.Differs(t, sql, want) })
}

func digest(table string) string {
	return "SELECT count(*), md5(string_agg(t::text, ',' ORDER BY t::text)) FROM " + table + " t"
}
