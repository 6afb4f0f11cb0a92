//go:build interop

// Package roundtrip_test backs up Apache Kafka with the built binary, restores into Apache Kafka
// and the bundled broker, and compares the two with an independent reader.
package roundtrip_test

import (
	"encoding/json"
	"maps"
	"testing"

	h "lifeboat/integration/harness"
)

func TestMain(m *testing.M) { h.Main(m) }

// eachTarget runs a subtest for each kind of cluster that a restore can write to.
func eachTarget(t *testing.T, test func(t *testing.T, target *h.Cluster)) {
	t.Run("kafka", func(t *testing.T) { test(t, h.Target(t)) })
	t.Run("bundled", func(t *testing.T) { test(t, h.Bundled(t)) })
}

// eachStore runs a subtest for each kind of store. The function makes empty ones.
func eachStore(t *testing.T, test func(t *testing.T, newStore func(h.T) *h.Store)) {
	t.Run("files", func(t *testing.T) { test(t, h.NewFolder) })
	t.Run("minio", func(t *testing.T) { test(t, h.MinIO(t).NewBucket) })
}

// job is one topic and the repository that it is backed up to.
type job struct {
	source *h.Cluster
	topic  string
	store  *h.Store
}

// newJob creates an empty topic in the shared source.
func newJob(t *testing.T, store *h.Store, partitions int, configs ...string) job {
	t.Helper()
	source := h.Source(t)
	return job{source, source.CreateTopic(t, h.Name("topic"), partitions, configs...), store}
}

func (j job) backupArgs(from string, flags ...string) []string {
	return append([]string{"backup", "--from", from, "--to", j.store.URL, "--topics", j.topic, "--json"}, flags...)
}

// restoreArgs restore the topic under another name, so that tests can share a target.
func (j job) restoreArgs(to, as string, flags ...string) []string {
	return append([]string{"restore", "--from", j.store.URL, "--to", to, "--rename", j.topic + "=" + as, "--json"}, flags...)
}

// backUp backs the topic up and returns what it holds.
func (j job) backUp(t *testing.T) h.Log {
	t.Helper()
	h.Run(t, j.backupArgs(j.source.Addr)...)
	return j.source.Read(t, j.topic)
}

// restores checks that a restore into each target gives want.
func (j job) restores(t *testing.T, want h.Log, flags ...string) {
	t.Helper()
	for _, target := range []*h.Cluster{h.Target(t), h.Bundled(t)} {
		as := h.Name("copy")
		h.Run(t, j.restoreArgs(target.Addr, as, flags...)...)
		target.Holds(t, as, want)
	}
}

// resumes checks that a group goes on at the same record of a copy as of the source.
func (j job) resumes(t *testing.T, group string, want h.Log, target *h.Cluster, as string, got h.Log) {
	t.Helper()
	before, after := j.source.Resume(t, group, j.topic, want), target.Resume(t, group, as, got)
	if len(before) == 0 || !maps.Equal(before, after) {
		t.Fatalf("group %s has passed %v records of each partition, want %v", group, after, before)
	}
}

type snapshot struct {
	ID      json.RawMessage
	Records int
	Gaps    []struct {
		Topic     string
		Partition int32
		From, To  int64
	}
}

// flag selects the snapshot in a restore.
func (s snapshot) flag() string {
	var id string
	if json.Unmarshal(s.ID, &id) != nil {
		id = string(s.ID)
	}
	return "--snapshot=" + id
}

// snapshots lists the repository's snapshots, oldest first.
func (j job) snapshots(t *testing.T) (all []snapshot) {
	t.Helper()
	h.Check(t, json.Unmarshal([]byte(h.Run(t, "snapshots", j.store.URL, "--json").Stdout), &all))
	return all
}

// moved is the number of records in a run's summary.
func moved(t *testing.T, r h.Result) int {
	t.Helper()
	var summary struct{ Records int }
	h.Check(t, json.Unmarshal([]byte(r.Stdout), &summary))
	return summary.Records
}

// reached waits for a proxy to hold a run up.
func reached(t *testing.T, run *h.Process, held <-chan struct{}) {
	t.Helper()
	select {
	case <-held:
	case <-run.Done():
		t.Fatalf("%s ended before the fault:\n%s", run, run.Output())
	case <-h.Context(t).Done():
		t.Fatalf("%s never got as far as the fault:\n%s", run, run.Output())
	}
}
