package broker

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"lifeboat/broker/disk"
	"lifeboat/internal/batch"
	"lifeboat/internal/standby"
)

func batchAt(offset int64, values ...string) []byte {
	b := batchOf(values...)
	b.SetBaseOffset(offset)
	return b
}

func (f *fixture) standby(op standby.Op, owner string, p standby.RequestPartition) *standby.ResponsePartition {
	f.t.Helper()
	return &ask[*standby.Response](f, &standby.Request{Op: op, Owner: owner, Partitions: []standby.RequestPartition{p}}).Partitions[0]
}

func TestWritingAtOriginalOffsets(t *testing.T) {
	f := inMemory(t, disk.NewMemory())
	f.create("t", 3)
	f.put("t", 1, batchOf("foreign"))
	type part = standby.RequestPartition
	damaged := batchAt(200, "x")
	damaged[len(damaged)-1]++
	for i, step := range []struct {
		op    standby.Op
		owner string
		part
		want error
	}{
		{standby.Append, "", part{}, standby.ErrFenced},
		{standby.Claim, "a", part{Partition: 1}, standby.ErrForeignRecords},
		{standby.Claim, "a", part{TopicID: [16]byte{1}}, kerr.UnknownTopicID},
		{standby.Claim, "a", part{}, nil},
		{standby.Claim, "b", part{}, standby.ErrOtherOwner},
		{standby.Append, "", part{Epoch: 1, NewEnd: 110, LogStart: 101, Checkpoint: []byte("c"), Batches: [][]byte{batchAt(100, "a", "b"), batchAt(105, "c")}}, nil},
		{standby.Claim, "a", part{SourceTopicID: [16]byte{9}}, standby.ErrOtherSource},
		{standby.Claim, "a", part{}, nil},
		{standby.Append, "", part{Epoch: 1, ExpectedEnd: 110, NewEnd: 110}, standby.ErrFenced},
		{standby.Append, "", part{Epoch: 2, ExpectedEnd: 109, NewEnd: 110}, standby.ErrWrongEnd},
		{standby.Append, "", part{Epoch: 2, ExpectedEnd: 110, NewEnd: 300, Batches: [][]byte{batchAt(109, "x")}}, kerr.CorruptMessage},
		{standby.Append, "", part{Epoch: 2, ExpectedEnd: 110, NewEnd: 300, Batches: [][]byte{damaged}}, kerr.CorruptMessage},
		{standby.Append, "", part{Epoch: 2, ExpectedEnd: 110, NewEnd: 200, Batches: [][]byte{batchAt(200, "x")}}, kerr.InvalidRequest},
		{standby.Append, "", part{Epoch: 2, ExpectedEnd: 110, NewEnd: 300, Batches: [][]byte{sequenced(batchAt(200, "x"), 1, 0, 0, 0)}}, kerr.InvalidRecord},
		{standby.Release, "", part{Epoch: 1}, standby.ErrFenced},
		{standby.Claim, "idle", part{Partition: 2}, nil},
		{standby.Append, "", part{Partition: 2, Epoch: 1, NewEnd: 50}, nil},
	} {
		step.Topic = "t"
		if err := f.standby(step.op, step.owner, step.part).Err(); !errors.Is(err, step.want) {
			t.Fatalf("step %d: got %v, want %v", i, err, step.want)
		}
	}
	f = inMemory(t, f.memory.AfterPowerLoss(nil))
	f.holds("t", 0, "101:b", "105:c")
	f.holds("t", 2)
	equal(t, "files of the topic", len(must(f.memory.List(fmt.Sprintf("logs/t-%x", f.metadata().Topics["t"].ID)))), 2)
	equal(t, "checkpoint", string(f.standby(standby.Describe, "", part{Topic: "t"}).Checkpoint), "c")
	wantCode(t, "a producer before the release", f.produce("t", 0, batchOf("x")).ErrorCode, kerr.PolicyViolation)

	check(t, f.standby(standby.Release, "", part{Topic: "t", Epoch: standby.AnyEpoch}).Err())
	equal(t, "a producer's offset after it", f.put("t", 0, batchOf("d")), 110)
	equal[error](t, "the old writer", f.standby(standby.Append, "", part{Topic: "t", Epoch: 2, ExpectedEnd: 111, NewEnd: 111}).Err(), standby.ErrReleased)
	equal[error](t, "a new claim", f.standby(standby.Claim, "a", part{Topic: "t"}).Err(), standby.ErrReleased)
	equal[error](t, "a reclaim at the old end", f.standby(standby.Claim, "a", part{Topic: "t", Reclaim: true, ExpectedEnd: 110}).Err(), standby.ErrWrongEnd)
	check(t, f.standby(standby.Claim, "b", part{Topic: "t", Reclaim: true, ExpectedEnd: 111}).Err())
}

// fixedPartition holds offsets 10 to 12 of a log that ends at 20.
type fixedPartition struct{}

func (fixedPartition) Bounds() (start, end int64) { return 10, 20 }

func (fixedPartition) Read(_ context.Context, offset int64, _ int) (data []byte, _ error) {
	for ; offset <= 12; offset++ {
		data = append(data, batchAt(offset, strings.Repeat("x", int(offset-9)))...)
	}
	return data, nil
}

func (fixedPartition) OffsetForTime(_ context.Context, ms int64) (int64, int64, error) {
	return 11, ms, nil
}

func TestAReadOnlyBrokerServesWhatItIsGiven(t *testing.T) {
	logs := &logBuffer{}
	f := attach(t, must(StartReadOnly(testConfig(logs),
		[]Topic{{Name: "t", Configs: map[string]string{"retention.ms": "5", "vendor.only": "1"}, Partitions: []Partition{fixedPartition{}}}},
		[]Commit{{Group: "g", Topic: "t", Offset: 11}})), logs)
	f.holds("t", 0, "10:x", "11:xx", "12:xxx")
	equal(t, "batches in a small fetch", batch.Batch(f.fetch("t", 0, 10, 1).RecordBatches).Size(), len(batchOf("x")))
	equal(t, "offset by time", f.offsetAt("t", 0, time.Now().UnixMilli()).Offset, 11)
	equal(t, "committed offset", must(f.committed("g", "t")), 11)
	wantCode(t, "produce", f.produce("t", 0, batchOf("x")).ErrorCode, kerr.PolicyViolation)
	wantCode(t, "delete", ask[*kmsg.DeleteTopicsResponse](f, &kmsg.DeleteTopicsRequest{TopicNames: []string{"t"}}, 5).Topics[0].ErrorCode, kerr.PolicyViolation)
}
