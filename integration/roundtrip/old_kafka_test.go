//go:build interop

package roundtrip_test

import (
	"errors"
	"slices"
	"strings"
	"testing"

	"lifeboat/integration/cases"
	h "lifeboat/integration/harness"
)

// The cluster speaks the protocol of 2.7 between its brokers, so its topics have no ids.
func TestOldKafka(t *testing.T) {
	t.Parallel()
	old := h.StartOldKafka(t, "inter.broker.protocol.version=2.7", "log.cleaner.enable=true", "log.cleaner.backoff.ms=200")

	t.Run("as a target", func(t *testing.T) {
		store := h.NewFolder(t)
		backUpCases(t, store, "compression: gzip")
		for range 2 { // the second run must know its own work without topic ids
			h.Run(t, "restore", "--from", store.URL, "--to", old.Addr)
			for _, c := range cases.Records(t) {
				c.Check(t, old, c.Topic)
			}
		}
	})
	t.Run("restored, deleted and restored again", func(t *testing.T) {
		j, group, want := backedUp(t)
		for range 2 {
			h.Run(t, j.restoreArgs(old.Addr, "again")...)
			j.resumes(t, group, want, old, "again", old.Holds(t, "again", want))
			old.DeleteTopics(t, "again")
		}
	})
	t.Run("old message formats before batches and transactions", func(t *testing.T) {
		j := job{old, old.CreateTopic(t, h.Name("formats"), 1, "message.format.version=0.9.0", "retention.ms=-1"), h.NewFolder(t)}
		for i, era := range [][2]string{{"0.9.0", "CreateTime"}, {"0.10.2", "CreateTime"}, {"0.10.2", "LogAppendTime"}, {"2.7", "CreateTime"}} {
			old.SetConfig(t, j.topic, "message.format.version", era[0])
			old.SetConfig(t, j.topic, "message.timestamp.type", era[1])
			for _, codec := range []h.Codec{h.None, h.Gzip, h.FramedSnappy, h.LZ4} {
				old.Produce(t, j.topic, 0, codec, h.Numbered(100*i+10*int(codec), 5)...)
			}
		}
		old.BeginTransaction(t).Produce(t, j.topic, 0, h.Numbered(1000, 3)...).Abort(t)
		old.DeleteRecords(t, j.topic, 0, 7)
		want := j.backUp(t)
		if want.Count() != 73 || want[0][0].Timestamp != 0 {
			t.Fatalf("the source has %d records, the first %v", want.Count(), want[0][0])
		}
		for i := range want[0][:13] {
			want[0][i].Timestamp = -1 // the oldest format has none, which kcat shows as 0 and a batch stores as -1
		}
		j.restores(t, want)
	})
	t.Run("a topic is recreated and grows past the old position", func(t *testing.T) {
		j := job{old, old.CreateTopic(t, h.Name("recreated"), 1), h.NewFolder(t)}
		old.Fill(t, j.topic, 3, 10)
		old.BeginTransaction(t).Produce(t, j.topic, 0, h.Numbered(1000, 3)...).Commit(t)
		j.backUp(t)
		old.Fill(t, j.topic, 1, 2)
		h.Run(t, j.backupArgs(old.Addr)...)
		first := old.Read(t, j.topic)
		if n := moved(t, h.Run(t, j.backupArgs(old.Addr)...)); n != 0 {
			t.Fatalf("a backup of the same topic moved %d records again", n)
		}
		old.DeleteTopics(t, j.topic)
		old.CreateTopic(t, j.topic, 1)
		old.Produce(t, j.topic, 0, h.None, h.Numbered(5000, 50)...)
		j.restores(t, j.backUp(t))
		j.restores(t, first, j.snapshots(t)[2].flag())
	})
	t.Run("a topic that retention had emptied is recreated", func(t *testing.T) {
		j := job{old, old.CreateTopic(t, h.Name("emptied"), 1), h.NewFolder(t)}
		old.Fill(t, j.topic, 1, 10)
		old.DeleteRecords(t, j.topic, 0, 10)
		h.Run(t, j.backupArgs(old.Addr)...)
		old.DeleteTopics(t, j.topic)
		old.CreateTopic(t, j.topic, 1)
		old.Fill(t, j.topic, 3, 10)
		j.restores(t, j.backUp(t))
	})
	t.Run("a compacted topic is cleaned, and then recreated", func(t *testing.T) {
		configs := []string{"cleanup.policy=compact", "segment.ms=1", "min.cleanable.dirty.ratio=0"}
		j, filler := job{old, old.CreateTopic(t, h.Name("compacted"), 1, configs...), h.NewFolder(t)}, 1000
		replace := func(records []h.Record) {
			offset := old.Ends(t, j.topic)[0] - 1
			old.Produce(t, j.topic, 0, h.None, records...)
			h.Eventually(t, "the cleaner", func() error {
				if !slices.ContainsFunc(old.Read(t, j.topic)[0], func(r h.Record) bool { return r.Offset == offset }) {
					return nil
				}
				filler++
				old.Produce(t, j.topic, 0, h.None, h.Numbered(filler, 1)...) // closes a segment
				return errors.New("the last record is still there")
			})
		}
		for _, replaced := range []int{1, 5} { // some of the last saved batch, and all of it
			records := h.Numbered(100*replaced, 5)
			old.Produce(t, j.topic, 0, h.None, records...)
			h.Run(t, j.backupArgs(old.Addr)...)
			replace(records[5-replaced:])
			if out := h.Run(t, j.backupArgs(old.Addr)...).Output(); strings.Contains(out, "created again") {
				t.Fatalf("cleaning was taken for a new topic: %s", out)
			}
		}
		end := old.Ends(t, j.topic)[0]
		old.DeleteTopics(t, j.topic)
		old.CreateTopic(t, j.topic, 1, configs...)
		old.Produce(t, j.topic, 0, h.None, h.Numbered(5000, int(end)+5)...)
		j.restores(t, j.backUp(t))
	})
}
