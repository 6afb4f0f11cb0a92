//go:build interop

// Package repository_test runs what keeps a repository over time against Apache
// Kafka and MinIO: continuous backup, restoring to a time, prune, verify, rebuild
// and the runbooks.
package repository_test

import (
	"encoding/json"
	"fmt"
	"slices"
	"testing"
	"time"

	"filippo.io/age"

	h "lifeboat/integration/harness"
)

func TestMain(m *testing.M) { h.Main(m) }

// A job is one topic of the shared source, and its repository.
type job struct {
	*h.Cluster
	topic, url string
}

func newJob(t *testing.T, url string, partitions int, configs ...string) job {
	return job{h.Source(t), h.Source(t).CreateTopic(t, h.Name("topic"), partitions, configs...), url}
}

func eachStore(t *testing.T, test func(*testing.T, *h.Store)) {
	t.Run("files", func(t *testing.T) { test(t, h.NewFolder(t)) })
	t.Run("minio", func(t *testing.T) { test(t, h.MinIO(t).NewBucket(t)) })
}

func (j job) backup(flags ...string) []string {
	return append([]string{"backup", "--from", j.Addr, "--to", j.url, "--topics", j.topic}, flags...)
}

// restore restores into target under a new name, which it returns with the result.
func (j job) restore(t *testing.T, target *h.Cluster, exit int, flags ...string) (string, h.Result) {
	t.Helper()
	as := h.Name("restored")
	return as, h.RunExit(t, exit, append([]string{"restore", "--from", j.url, "--to", target.Addr, "--topics", j.topic, "--rename", j.topic + "=" + as}, flags...)...)
}

func (j job) restores(t *testing.T, want h.Log, flags ...string) {
	t.Helper()
	as, _ := j.restore(t, h.Bundled(t), 0, flags...)
	h.Bundled(t).Holds(t, as, want)
}

type snapshot struct {
	ID      string
	Time    time.Time
	Records int
}

func snapshots(t *testing.T, url string) (list []snapshot) {
	t.Helper()
	if r := h.Start(t, "snapshots", url, "--json").Wait(t); r.Code == 0 {
		h.Check(t, json.Unmarshal([]byte(r.Stdout), &list))
	}
	return list
}

// awaitSnapshot waits until a running backup has a snapshot that satisfies ok.
func awaitSnapshot(t *testing.T, backup *h.Process, url string, ok func(snapshot) bool) {
	t.Helper()
	backup.Await(t, "a snapshot", func() error {
		if list := snapshots(t, url); len(list) == 0 || !ok(list[len(list)-1]) {
			return fmt.Errorf("the snapshots are %v", list)
		}
		return nil
	})
}

func holding(records int) func(snapshot) bool {
	return func(s snapshot) bool { return s.Records == records }
}

func only(log h.Log, keep func(h.Record) bool) h.Log {
	kept := make(h.Log, len(log))
	for i, records := range log {
		kept[i] = slices.DeleteFunc(slices.Clone(records), func(r h.Record) bool { return !keep(r) })
	}
	return kept
}

func stamp(ms int64) string { return time.UnixMilli(ms).Format(time.RFC3339Nano) }

func newKey(t *testing.T) (recipient, file string) {
	identity, err := age.GenerateHybridIdentity()
	h.Check(t, err)
	return identity.Recipient().String(), h.WriteFile(t, "key.txt", identity.String()+"\n")
}
