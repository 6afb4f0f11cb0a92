//go:build bench

package main

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"hash/crc32"
	"io"
	"path"
	"runtime"
	"strings"
	"sync"

	"github.com/klauspost/compress/gzip"
	zstdcodec "github.com/klauspost/compress/zstd"
	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
	"golang.org/x/sync/errgroup"

	"lifeboat/integration/harness"
)

// digest sums up a partition: every timestamp, key, value and header, in order.
type digest struct {
	Records int
	Sum     uint32
}

// digests are keyed by "topic/partition".
type digests map[string]*digest

var castagnoli = crc32.MakeTable(crc32.Castagnoli)

func (d *digest) add(records []*kgo.Record) {
	var flat []byte
	field := func(data []byte) { flat = append(binary.AppendUvarint(flat, uint64(len(data))), data...) }
	for _, r := range records {
		if r.Attrs.IsControl() {
			continue
		}
		flat = binary.AppendVarint(flat[:0], r.Timestamp.UnixMilli())
		field(r.Key)
		field(r.Value)
		for _, h := range r.Headers {
			field([]byte(h.Key))
			field(h.Value)
		}
		d.Records++
		d.Sum = crc32.Update(d.Sum, castagnoli, flat)
	}
}

func (all digests) of(topic string, partition any) *digest {
	key := fmt.Sprint(topic, "/", partition)
	if all[key] == nil {
		all[key] = new(digest)
	}
	return all[key]
}

func (all digests) differ(got digests) error {
	if len(got) != len(all) {
		return fmt.Errorf("the copy has records in %d partitions, want %d", len(got), len(all))
	}
	for key, want := range all {
		if got[key] == nil || *got[key] != *want {
			return fmt.Errorf("the copy of %s is %+v, want %+v", key, got[key], want)
		}
	}
	return nil
}

// digestTopics reads topics to their ends as a read_committed consumer.
func digestTopics(t harness.T, c *harness.Cluster, topics ...string) digests {
	ctx := harness.Context(t)
	ends, err := c.Admin.ListEndOffsets(ctx, topics...)
	harness.Check(t, err)
	harness.Check(t, ends.Error())
	unread := 0
	ends.Each(func(end kadm.ListedOffset) { unread += int(min(end.Offset, 1)) })
	client := c.NewClient(t, kgo.ConsumeTopics(topics...), kgo.FetchIsolationLevel(kgo.ReadCommitted()),
		kgo.KeepControlRecords(), kgo.FetchMaxPartitionBytes(4<<20), kgo.FetchMaxBytes(16<<20))
	defer client.Close()
	sums := digests{}
	for unread > 0 {
		fetches := client.PollFetches(ctx)
		harness.Check(t, fetches.Err())
		fetches.EachPartition(func(p kgo.FetchTopicPartition) {
			if len(p.Records) == 0 {
				return
			}
			sums.of(p.Topic, p.Partition).add(p.Records)
			// A transaction's marker may have landed after the end was listed.
			if end := ends[p.Topic][p.Partition].Offset; p.Records[0].Offset < end && p.Records[len(p.Records)-1].Offset+1 >= end {
				unread--
			}
		})
	}
	return sums
}

// digestBackup reads a repository that holds one run, with nothing but a decompressor and a Kafka client.
func digestBackup(t harness.T, store *harness.Store) digests {
	folders := map[string][]string{} // data/topic/generation/partition, to its objects in offset order
	for _, object := range store.List(t, "data/") {
		folders[path.Dir(object.Key)] = append(folders[path.Dir(object.Key)], object.Key)
	}
	sums := digests{}
	var readers errgroup.Group
	readers.SetLimit(runtime.NumCPU())
	for folder, keys := range folders {
		parts := strings.Split(folder, "/")
		sum := sums.of(parts[1], parts[3])
		readers.Go(func() error {
			for _, key := range keys {
				if err := sum.addObject(key, store.Get(t, key)); err != nil {
					return fmt.Errorf("%s: %w", key, err)
				}
			}
			return nil
		})
	}
	harness.Check(t, readers.Wait())
	return sums
}

var decompressor = sync.OnceValue(func() kgo.Decompressor { return kgo.DefaultDecompressor() })

func (d *digest) addObject(key string, object []byte) error {
	if strings.HasSuffix(key, ".zst") {
		log, err := zstdcodec.NewReader(bytes.NewReader(object), zstdcodec.WithDecoderConcurrency(1))
		if err != nil {
			return err
		}
		defer log.Close()
		return d.addLog(log)
	}
	log, err := gzip.NewReader(bytes.NewReader(object))
	if err != nil {
		return err
	}
	return d.addLog(log)
}

func (d *digest) addLog(log io.Reader) error {
	var batch bytes.Buffer
	for {
		batch.Reset()
		if n, err := io.CopyN(&batch, log, 12); n == 0 && errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return err
		}
		if _, err := io.CopyN(&batch, log, int64(binary.BigEndian.Uint32(batch.Bytes()[8:]))); err != nil {
			return err
		}
		decoded, _ := kgo.ProcessFetchPartition(kgo.ProcessFetchPartitionOpts{},
			&kmsg.FetchResponseTopicPartition{RecordBatches: batch.Bytes()}, decompressor(), nil)
		if decoded.Err != nil {
			return decoded.Err
		}
		d.add(decoded.Records)
	}
}
