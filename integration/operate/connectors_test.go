//go:build interop

package operate

import (
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"lifeboat/integration/harness"
)

// lines returns each value of a log as a line of JSON, sorted.
func lines(log harness.Log) (all []string) {
	for _, records := range log {
		for _, r := range records {
			all = append(all, string(r.Value))
		}
	}
	slices.Sort(all)
	return all
}

func holdsEachOnce(t *testing.T, sink, text string, want []string) {
	t.Helper()
	if got := slices.Sorted(slices.Values(strings.Fields(text))); !slices.Equal(got, want) {
		t.Errorf("%s holds %d records, %d of them different, want %d", sink, len(got), len(slices.Compact(got)), len(want))
	}
}

func TestWorkersShareConnectorsWhileOneIsKilledAndOneFrozen(t *testing.T) {
	t.Parallel()
	source, target, lake := harness.Source(t), harness.Target(t), harness.MinIO(t).NewBucket(t)
	db := harness.StartPostgres(t).NewDatabase(t, "CREATE TABLE events (id text)")
	topic, file := source.CreateTopic(t, harness.Name("events"), 7), filepath.Join(harness.TempDir(t), "out.jsonl")
	var posted sync.Map
	receiver := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, req *http.Request) {
		body, _ := io.ReadAll(req.Body)
		for line := range strings.FieldsSeq(string(body)) {
			posted.Store(line, true)
		}
	}))
	defer receiver.Close()
	names := []string{topic + "-kafka", topic + "-postgres", topic + "-bucket", topic + "-http", topic + "-file"}
	config := func(shards int) string {
		return strings.NewReplacer("$TOPIC", topic, "$SHARDS", fmt.Sprint(shards)).Replace(fmt.Sprintf(`
clusters: {prod: {brokers: [%q]}, other: {brokers: [%q]}}
x-source: &source {type: kafka, cluster: prod, topics: [$TOPIC]}
pipelines:
  $TOPIC-kafka: {shards: $SHARDS, source: *source, sink: {type: kafka, cluster: other, partitioner: source}}
  $TOPIC-postgres: {shards: $SHARDS, source: *source, sink: {type: postgres, url: %q, table: events}}
  $TOPIC-bucket: {shards: $SHARDS, source: *source, sink: {type: bucket, url: %q, interval: 1s, compression: none}}
  $TOPIC-http: {shards: $SHARDS, source: {<<: *source, group: $TOPIC}, sink: {type: http, url: %q}}
  $TOPIC-file: {shards: 1, source: *source, sink: {type: file, path: %q}}
`, source.Addr, target.Addr, db.URL, lake.URL, receiver.URL, file))
	}
	after := func(shards int, workers ...*daemon) {
		t.Helper()
		began := time.Now()
		for i, name := range names {
			settled(t, workers, name, []int{shards, 1}[i/4], func(p pipeline) bool { return p.Shards.RecoveryPoint.After(began) })
		}
	}
	stopLoad := keepProducing(t, source, []string{topic}, 7)
	killed := startDaemon(t, config(4))
	after(4, killed) // so that it has the file
	steady, frozen := startDaemon(t, config(4)), startDaemon(t, config(4))
	after(4, killed, steady, frozen)
	killed.Kill()
	after(4, steady, frozen)
	if p, _ := frozen.pipeline(names[4]); len(p.Shards.Here) > 0 { // a frozen process keeps its lock on a file
		steady, frozen = frozen, steady
	}
	frozen.Signal(syscall.SIGSTOP)
	after(4, steady)
	frozen.Signal(syscall.SIGCONT)
	after(4, steady, frozen)
	for _, w := range []*daemon{steady, frozen} {
		w.write(t, config(3))
		w.Signal(syscall.SIGHUP)
	}
	after(3, steady, frozen)
	frozen.Stop(t)
	if said := steady.Stop(t).Stdout; strings.Contains(said, " 0 records") {
		t.Errorf("the closing summary is:\n%s", said)
	}
	stopLoad()
	source.Produce(t, topic, 0, harness.LZ4, harness.Record{Timestamp: time.Now().UnixMilli(), Value: []byte(`{"id":"last"}`)})
	harness.Run(t, "run", "--once", steady.file) // whole, from where the shards left off

	log := source.Read(t, topic)
	want := lines(log)
	target.Holds(t, topic, log)
	holdsEachOnce(t, "the file", read(t, file), want)
	holdsEachOnce(t, "the table", db.Query(t, `SELECT string_agg(format('{"id":"%s"}', id), ' ') FROM events`), want)
	var objects, requests strings.Builder
	for _, o := range lake.List(t, topic+"/") {
		objects.Write(lake.Get(t, o.Key))
	}
	holdsEachOnce(t, "the bucket", objects.String(), want)
	for line := range posted.Range {
		fmt.Fprintln(&requests, line)
	}
	holdsEachOnce(t, "the receiver, without repeats,", requests.String(), want)
}
