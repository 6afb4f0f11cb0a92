//go:build interop

package repository_test

import (
	"testing"
	"time"

	h "lifeboat/integration/harness"
)

func TestOneRecordThenSilenceIsRestorable(t *testing.T) {
	eachStore(t, func(t *testing.T, store *h.Store) {
		j := newJob(t, store.URL, 3)
		backup := h.Start(t, j.backup("--follow", "--interval", "200ms")...)
		awaitSnapshot(t, backup, j.url, holding(0))
		j.Produce(t, j.topic, 1, h.LZ4, h.Numbered(0, 1)...)
		awaitSnapshot(t, backup, j.url, holding(1))
		j.restores(t, j.Read(t, j.topic))

		backup.Kill()
		j.Fill(t, j.topic, 6, 5)
		backup = h.Start(t, j.backup("--follow", "--interval", "200ms")...)
		awaitSnapshot(t, backup, j.url, holding(91))
		if r := backup.Stop(t); r.Code != 0 {
			t.Errorf("SIGTERM gave the exit status %d: %s", r.Code, r.Output())
		}
		j.restores(t, j.Read(t, j.topic))
	})
}

func TestPruneBesideBackupsAndRestores(t *testing.T) {
	eachStore(t, func(t *testing.T, store *h.Store) {
		j := newJob(t, store.URL, 2)
		backup := h.Start(t, j.backup("--follow", "--interval", "50ms", "--name", "live")...)
		for round := range int64(2) {
			j.Fill(t, j.topic, 2, 5)
			j.restoresWhilePruned(t, backup, round)
			for partition := range int32(2) {
				j.DeleteRecords(t, j.topic, partition, round*10+7)
			}
		}
		h.Run(t, j.backup("--name", "nightly", "--keep-last", "1")...)
		want := j.Read(t, j.topic)
		awaitSnapshot(t, backup, j.url, holding(want.Count()))
		backup.Stop(t)
		h.Run(t, j.backup("--name", "live")...)

		before := store.Size(t, "data/")
		h.Run(t, "prune", j.url, "--name", "live", "--keep-last", "1", "--grace", "0")
		if after := store.Size(t, "data/"); after >= before {
			t.Errorf("prune left %d of %d bytes", after, before)
		}
		h.Run(t, "verify", j.url, "--deep")
		for _, s := range snapshots(t, j.url) {
			j.restores(t, want, "--snapshot", s.ID)
		}
	})
}

func (j job) restoresWhilePruned(t *testing.T, backup *h.Process, round int64) {
	t.Helper()
	if round > 0 { // a one-off backup shares the chains, and brings the new start along at once
		h.Run(t, j.backup("--name", "nightly", "--keep-last", "1")...)
	}
	want := j.Read(t, j.topic)
	began := time.Now()
	awaitSnapshot(t, backup, j.url, func(s snapshot) bool { return s.Records == want.Count() && (round == 0 || s.Time.After(began)) })
	prune := h.Start(t, "prune", j.url, "--name", "live", "--keep-last", "2")
	j.restores(t, want, "--name", "live")
	prune.Expect(t, 0)
}

func TestDeletedTopicComesFromItsLastSnapshot(t *testing.T) {
	j := newJob(t, h.NewFolder(t).URL, 2)
	other := j.CreateTopic(t, j.topic+"-other", 1)
	backup := h.Start(t, "backup", "--from", j.Addr, "--to", j.url, "--topics", j.topic+","+other, "--follow", "--interval", "100ms")
	j.Fill(t, j.topic, 3, 4)
	want := j.Read(t, j.topic)
	awaitSnapshot(t, backup, j.url, holding(want.Count()))
	j.DeleteTopics(t, j.topic)
	awaitSnapshot(t, backup, j.url, holding(0))
	j.restores(t, want)
}
