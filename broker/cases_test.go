package broker

import (
	"errors"
	"fmt"
	"math"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"
	"go.uber.org/goleak"

	"lifeboat/broker/disk"
	"lifeboat/broker/log"
	"lifeboat/internal/batch"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

func TestResentBatchesKeepTheirOffsets(t *testing.T) {
	f := inMemory(t, disk.NewMemory())
	f.create("t", 1)
	nth := func(i int) batch.Batch { return sequenced(batchOf("a", "b"), 7, 0, int32(2*i), 0) }
	for i := range 6 {
		f.put("t", 0, nth(i))
	}
	for _, f := range []*fixture{f, inMemory(t, f.memory.AfterPowerLoss(nil))} {
		for i := 1; i < 6; i++ {
			equal(t, "offset of a resent batch", f.put("t", 0, nth(i)), int64(2*i))
		}
		wantCode(t, "a batch older than five", f.produce("t", 0, nth(0)).ErrorCode, kerr.OutOfOrderSequenceNumber)
		wantCode(t, "a batch after a hole", f.produce("t", 0, nth(7)).ErrorCode, kerr.OutOfOrderSequenceNumber)
		equal(t, "end", f.offsetAt("t", 0, -1).Offset, 12)
	}
}

func TestFailingStorageRefusesWritesAndRecovers(t *testing.T) {
	for _, fault := range []struct {
		name, file string
		op         disk.Op
		size       int
	}{
		{"a full segment", ".log", disk.OpWrite, 10},
		{"a full journal", "journal", disk.OpWrite, 10},
		{"a failed journal sync", "journal", disk.OpSync, 10},
		{"a failed segment sync", ".log", disk.OpSync, 300 << 10},
	} {
		t.Run(fault.name, func(t *testing.T) {
			f := inMemory(t, disk.NewMemory())
			f.create("t", 1)
			f.put("t", 0, batchOf("before"))
			f.memory.SetHook(func(op disk.Op, name string) error {
				if op == fault.op && strings.Contains(name, fault.file) {
					return syscall.ENOSPC
				}
				return nil
			})
			value := strings.Repeat("x", fault.size)
			for range 3 {
				result := f.produce("t", 0, sequenced(batchOf(value), 1, 0, 0, 0))
				wantCode(t, "a write", result.ErrorCode, kerr.KafkaStorageError)
				equal(t, "its offset", result.BaseOffset, -1)
				f.holds("t", 0, "0:before")
			}
			f.memory.SetHook(nil)
			equal(t, "offset of the retry", f.put("t", 0, sequenced(batchOf(value), 1, 0, 0, 0)), 1)
			f.put("t", 0, batchOf("after"))
			inMemory(t, f.memory.AfterPowerLoss(nil)).holds("t", 0, "0:before", "1:"+value, "2:after")
		})
	}
}

func flipBit(t *testing.T, pattern string, at func(data []byte) int) (name string, content []byte) {
	t.Helper()
	name = must(filepath.Glob(pattern))[0]
	content = must(os.ReadFile(name))
	content[at(content)] ^= 4
	check(t, os.WriteFile(name, content, 0o600))
	return name, content
}

func TestAFlippedBitInASegmentIsNamedAndLeftAlone(t *testing.T) {
	dir := t.TempDir()
	f := onDisk(t, dir)
	f.create("t", 1)
	for _, value := range []string{"first", "second", "third"} {
		f.put("t", 0, batchOf(value))
	}
	f.stop()
	name, content := flipBit(t, dir+"/logs/t-*/*.log", func(data []byte) int { return strings.Index(string(data), "second") })

	f = onDisk(t, dir)
	equal(t, "bytes served before the damage", len(f.fetch("t", 0, 0, 1<<20).RecordBatches), len(batchOf("first")))
	wantCode(t, "the damaged batch", f.fetch("t", 0, 1, 1<<20).ErrorCode, kerr.CorruptMessage)
	equal(t, "bytes served after it", len(f.fetch("t", 0, 2, 1<<20).RecordBatches), len(batchOf("third")))
	equal(t, "the log names the file", strings.Contains(f.logs.String(), filepath.Base(name)), true)
	f.stop()
	equal(t, "the file", string(must(os.ReadFile(name))), string(content))
}

func TestDamagedMetadataStopsTheStart(t *testing.T) {
	for _, pattern := range []string{"checkpoint", "logs/__cluster_metadata/*.log"} {
		dir := t.TempDir()
		f := onDisk(t, dir)
		f.create("t", 1)
		f.put("t", 0, batchOf("kept"))
		f.stop()
		middle := func(data []byte) int { return len(data) - 10 }
		name, _ := flipBit(t, filepath.Join(dir, pattern), middle)
		if _, err := Start(f.config); !errors.Is(err, log.ErrDamaged) || !strings.Contains(err.Error(), filepath.Base(name)) {
			t.Fatalf("with %s damaged, the start gave: %v", pattern, err)
		}
		flipBit(t, name, middle)
		onDisk(t, dir).holds("t", 0, "0:kept")
	}
}

func TestWatermarksAfterARestartWithNoNewWrites(t *testing.T) {
	dir := t.TempDir()
	f := onDisk(t, dir)
	f.create("t", 2)
	f.put("t", 0, batchOf("a", "b", "c"))
	check(t, f.transactor("x", time.Minute).write("t", 0, batchOf("open")))
	deleted := ask[*kmsg.DeleteRecordsResponse](f, &kmsg.DeleteRecordsRequest{Topics: []kmsg.DeleteRecordsRequestTopic{
		{Topic: "t", Partitions: []kmsg.DeleteRecordsRequestTopicPartition{{Offset: 1}}},
	}})
	equal(t, "low watermark", deleted.Topics[0].Partitions[0].LowWatermark, 1)
	for range 2 {
		f.stop()
		f = onDisk(t, dir)
		p := f.fetch("t", 0, 1, 1<<20)
		equal(t, "watermarks", [3]int64{p.LogStartOffset, p.LastStableOffset, p.HighWatermark}, [3]int64{1, 3, 4})
		f.holds("t", 0, "1:b", "2:c")
		f.holds("t", 1)
	}
}

func TestAFetchReturnsTheBatchThatHoldsItsOffset(t *testing.T) {
	f := onDisk(t, t.TempDir())
	f.create("t", 1)
	large := batchOf(strings.Repeat("x", 100<<10), "y", "z") // large enough for sendfile
	for range 3 {
		f.put("t", 0, large)
	}
	for _, maxBytes := range []int32{0, 1, int32(len(large)) + 100} {
		got := batch.Batch(f.fetch("t", 0, 4, maxBytes).RecordBatches)
		equal(t, "size", len(got), len(large))
		equal(t, "base offset", got.BaseOffset(), 3)
		check(t, got.Verify())
	}
	wantCode(t, "past the end", f.fetch("t", 0, 10, 1).ErrorCode, kerr.OffsetOutOfRange)
}

func TestEveryFetchVersionIsParsed(t *testing.T) {
	f := inMemory(t, disk.NewMemory())
	f.create("t", 1)
	x := f.transactor("x", time.Minute)
	check(t, x.write("t", 0, batchOf(strings.Repeat("x", 10<<10))))
	check(t, x.end(false))
	for version := apis[1].min; version <= apis[1].max; version++ {
		r := fetchRequest("t", 0, 0, 1<<20)
		r.Topics[0].TopicID = f.metadata().Topics["t"].ID
		p := ask[*kmsg.FetchResponse](f, r, version).Topics[0].Partitions[0]
		equal(t, fmt.Sprint("version ", version), fmt.Sprint(p.HighWatermark, p.AbortedTransactions[0].ProducerID, int64(len(p.RecordBatches))),
			fmt.Sprint(2, x.producer, f.view.Load().byName["t"].replicas[0].Log.Size()))
	}
}

func TestAWaitingFetchWakesOnAWrite(t *testing.T) {
	f := inMemory(t, disk.NewMemory())
	f.create("t", 1)
	reader := attach(t, f.Broker, f.logs)
	r := fetchRequest("t", 0, 0, 1<<20)
	r.MinBytes, r.MaxWaitMillis, r.Topics[0].TopicID = 1, math.MaxInt32, f.metadata().Topics["t"].ID
	call := reader.conn.Send(t.Context(), r)
	f.put("t", 0, batchOf("news"))
	response, _ := must(call.Wait(t.Context())).(*kmsg.FetchResponse)
	equal(t, "high watermark", response.Topics[0].Partitions[0].HighWatermark, 1)
}

func TestTransactionsHideWhatIsUncommittedAndKeepWhatIsCommitted(t *testing.T) {
	f := inMemory(t, disk.NewMemory())
	f.create("t", 2)
	x := f.transactor("x", time.Minute)
	check(t, errors.Join(x.write("t", 0, batchOf("one")), x.write("t", 1, batchOf("two")), x.commitOffset("g", "t", 5)))
	f.put("t", 0, batchOf("plain"))
	f.holds("t", 0)
	_, err := f.committed("g", "t")
	equal[error](t, "offsets while it is open", err, kerr.UnstableOffsetCommit)

	late := *x
	check(t, x.end(true))
	again := late
	check(t, again.end(true)) // the reply was lost
	equal(t, "epoch after the retry", again.epoch, x.epoch)

	check(t, errors.Join(x.write("t", 0, batchOf("dropped")), x.commitOffset("g", "t", 6)))
	equal[error](t, "a late EndTxn", late.end(true), kerr.ProducerFenced)
	equal[error](t, "a late write", late.write("t", 0, batchOf("zombie")), kerr.InvalidProducerEpoch)
	f.holds("t", 0, "0:one", "1:plain")
	check(t, x.end(false))

	f = inMemory(t, f.memory.AfterPowerLoss(nil))
	f.holds("t", 0, "0:one", "1:plain")
	f.holds("t", 1, "0:two")
	equal(t, "committed offset", must(f.committed("g", "t")), 5)
}

func TestATransactionTimesOutAndASuccessorFences(t *testing.T) {
	t.Parallel()
	f := inMemory(t, disk.NewMemory())
	f.create("t", 1)
	x := f.transactor("x", time.Millisecond)
	check(t, x.write("t", 0, batchOf("slow")))
	eventually(t, "the transaction is aborted", func() bool { return f.fetch("t", 0, 0, 1).LastStableOffset == 2 })
	equal[error](t, "commit after the timeout", x.end(true), kerr.InvalidTxnState)
	check(t, x.end(false))

	x = f.transactor("x", time.Minute)
	check(t, x.write("t", 0, batchOf("replaced")))
	f.transactor("x", time.Minute)
	equal[error](t, "abort by the zombie", x.end(false), kerr.ProducerFenced)
	f.holds("t", 0)
	equal(t, "last stable offset", f.fetch("t", 0, 0, 1).LastStableOffset, 4)
}

func TestOffsetsByTime(t *testing.T) {
	f := inMemory(t, disk.NewMemory())
	f.create("t", 1, "retention.ms", "-1")
	for _, times := range [][]int64{{100, 300, 200}, {50, 400, 400}} {
		var builder batch.Builder
		for i, ms := range times {
			builder.Add(&batch.Record{Offset: int64(i), Timestamp: ms})
		}
		f.put("t", 0, builder.Finish(nil, batch.Zstd))
	}
	for asked, want := range map[int64][2]int64{0: {0, 100}, 150: {1, 300}, 301: {4, 400}, 401: {-1, -1}, LatestTime: {4, 400}} {
		p := f.offsetAt("t", 0, asked)
		equal(t, fmt.Sprint("offset and timestamp for ", asked), [2]int64{p.Offset, p.Timestamp}, want)
	}
}
