package cases

import (
	"fmt"
	"math/rand/v2"
	"time"

	"lifeboat/integration/harness"
)

// kinds lists the cases. Each fill returns how many records a consumer must end up seeing.
var kinds = []struct {
	name       string
	partitions int
	configs    []string
	fill       func(harness.T, *Case) int
}{
	{"nulls", 1, nil, nulls},
	{"codecs", 2, nil, codecs},
	{"timestamps", 1, []string{"retention.ms=-1", "message.timestamp.after.max.ms=864000000"}, timestamps},
	{"append-time", 1, []string{"message.timestamp.type=LogAppendTime"}, appendTime},
	{"compacted", 2, []string{"cleanup.policy=compact", "segment.ms=600000", "min.cleanable.dirty.ratio=0"}, compacted},
	{"transactions", 3, nil, transactions},
	{"large", 1, []string{"max.message.bytes=8388608"}, large},
	{"sparse", 6, nil, sparse},
	{"empty", 3, nil, func(harness.T, *Case) int { return 0 }},
	{"late-start", 3, nil, lateStart},
}

func nulls(t harness.T, c *Case) int {
	binary := make([]byte, 256)
	for i := range binary {
		binary[i] = byte(255 - i)
	}
	forms := [][]byte{nil, {}, {0}, binary}
	headers := []harness.Header{
		{Key: "null"}, {Key: "empty", Value: []byte{}}, {Key: "", Value: binary},
		{Key: "twice", Value: []byte("1")}, {Key: "twice", Value: []byte("2")}, {Key: "ключ", Value: []byte{0}},
	}
	var records []harness.Record
	for _, key := range forms {
		for _, value := range forms {
			r := harness.Record{Timestamp: time.Now().UnixMilli(), Key: key, Value: value}
			records = append(records, r)
			r.Headers = headers
			records = append(records, r)
		}
	}
	n := c.produce(t, 0, harness.None, records...)
	if err := harness.Differ(harness.Log{records}, c.source.Read(t, c.Topic), false); err != nil {
		t.Fatalf("the independent reader does not see what was written: %v", err)
	}
	return n + c.produce(t, 0, harness.None, records...) + c.produce(t, 0, harness.LZ4, records...)
}

func codecs(t harness.T, c *Case) int {
	const batches, records = 3 * int(harness.Codecs), 40
	c.source.Fill(t, c.Topic, batches, records)
	c.commit(t, 1, 0, 61, int64(batches*records))
	return 2 * batches * records
}

func timestamps(t harness.T, c *Case) (n int) {
	now := time.Now().UnixMilli()
	tomorrow := now + 24*time.Hour.Milliseconds()
	for _, codec := range []harness.Codec{harness.None, harness.Zstd} {
		for _, times := range [][]int64{{now, now - 1, now - 5000}, {now, now, now}, {now, 0, 1, now - 9}, {1, now}, {tomorrow, now}} {
			records := harness.Numbered(n, len(times))
			for i := range records {
				records[i].Timestamp = times[i]
			}
			n += c.produce(t, 0, codec, records...)
		}
	}
	return n
}

func appendTime(t harness.T, c *Case) (n int) {
	for codec := range harness.Codecs {
		records := harness.Numbered(n, 5)
		for i := range records {
			records[i].Timestamp -= time.Hour.Milliseconds()
		}
		n += c.produce(t, 0, codec, records...)
	}
	return n
}

// compacted has the cleaner remove the middle of one batch, the tail of the next, the whole of the
// third and the head of the fourth, and leaves a tombstone.
func compacted(t harness.T, c *Case) int {
	overwritten := []int{2, 3, 9, 10, 11, 12, 13, 14, 15, 16, 17, 18}
	for partition, codec := range []harness.Codec{harness.None, harness.LZ4} {
		p := int32(partition)
		old := harness.Numbered(0, 24)
		for i := range old {
			old[i].Timestamp -= time.Hour.Milliseconds()
		}
		var newer []harness.Record
		for _, i := range overwritten {
			newer = append(newer, harness.Record{Timestamp: old[i].Timestamp + 1, Key: old[i].Key, Value: fmt.Append(nil, "newer ", i)})
		}
		newer[0].Value = nil
		for i := 0; i < len(old); i += 6 {
			c.produce(t, p, codec, old[i:i+6]...)
		}
		c.produce(t, p, codec, newer...)
		c.produce(t, p, codec, harness.Numbered(24, 1)...) // an hour later, which closes the segment
		c.commit(t, p, 3, 13)
	}
	return 2 * 25
}

// transactions leaves partition 0 with an open transaction before committed data, partition 1
// ending in a commit marker, and partition 2 ending in aborted records and their marker.
func transactions(t harness.T, c *Case) int {
	next := 0
	write := func(x harness.Transaction, partitions ...int32) {
		for _, p := range partitions {
			x.Produce(t, c.Topic, p, harness.Numbered(next, 3)...)
			next += 3
		}
	}
	kept, dropped := c.source.BeginTransaction(t), c.source.BeginTransaction(t)
	for range 2 {
		write(kept, 0, 1, 2)
		write(dropped, 0, 1, 2)
	}
	c.produce(t, 0, harness.None, harness.Numbered(1000, 2)...)
	dropped.Abort(t)
	kept.Commit(t)

	open, late, last := c.source.BeginTransaction(t), c.source.BeginTransaction(t), c.source.BeginTransaction(t)
	write(open, 0)
	write(late, 0, 1)
	late.Commit(t)
	write(last, 2)
	last.Abort(t)
	harness.Eventually(t, "the markers", func() error {
		if ends := c.source.Ends(t, c.Topic); ends[0] != 23 || ends[1] != 18 || ends[2] != 18 {
			return fmt.Errorf("the partitions end at %v", ends)
		}
		return nil
	})
	c.commit(t, 1, 4, 12, 18)
	c.commit(t, 2, 15)
	return (6 + 2) + (6 + 3) + 6
}

func large(t harness.T, c *Case) int {
	records := harness.Numbered(0, 3)
	records[1].Value = make([]byte, 7_000_000)
	_, _ = rand.NewChaCha8([32]byte{}).Read(records[1].Value) // never fails
	for _, r := range records {
		c.produce(t, 0, harness.None, r)
	}
	return len(records)
}

func sparse(t harness.T, c *Case) int {
	c.commit(t, 5, 0)
	return c.produce(t, 1, harness.None, harness.Numbered(0, 1)...) + c.produce(t, 4, harness.None, harness.Numbered(1, 1)...)
}

// lateStart cuts two partitions in the middle of a batch, and deletes all of the third.
func lateStart(t harness.T, c *Case) int {
	for partition, codec := range []harness.Codec{harness.None, harness.Gzip, harness.None} {
		for i := range 3 {
			c.produce(t, int32(partition), codec, harness.Numbered(10*i, 10)...)
		}
	}
	for p, start := range []int64{14, 14, 30} {
		c.source.DeleteRecords(t, c.Topic, int32(p), start)
	}
	c.commit(t, 0, 14, 17, 30)
	c.commit(t, 1, 5, 25)
	c.commit(t, 2, 30)
	return 2 * 16
}
