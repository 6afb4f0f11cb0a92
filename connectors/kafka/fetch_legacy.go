package kafka

import (
	"errors"
	"fmt"

	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"lifeboat/internal/batch"
)

// convertLegacy turns the messages from before Kafka 0.11 at the start of data into one batch.
func convertLegacy(data []byte) (b batch.Batch, rest []byte, err error) {
	const enough = 256 << 10
	for rest = data; len(data)-len(rest) < enough; {
		if _, _, err := batch.Next(rest); !errors.Is(err, batch.ErrLegacy) || batch.Batch(rest).Size() > len(rest) {
			break
		}
		rest = rest[batch.Batch(rest).Size():]
	}
	if len(rest) == len(data) {
		return nil, rest, batch.ErrIncomplete
	}
	fetched := &kmsg.FetchResponseTopicPartition{RecordBatches: data[:len(data)-len(rest)]}
	decoded, _ := kgo.ProcessFetchPartition(kgo.ProcessFetchPartitionOpts{}, fetched, kgo.DefaultDecompressor(), nil)
	if decoded.Err != nil || len(decoded.Records) == 0 {
		return nil, rest, errors.Join(fmt.Errorf("%w: the old-format message at offset %d", batch.ErrCorrupt, batch.Batch(data).BaseOffset()), decoded.Err)
	}
	var converted batch.Builder
	for _, r := range decoded.Records {
		timestamp := r.Timestamp.UnixMilli()
		if r.Attrs.TimestampType() < 0 { // magic 0 has none
			timestamp = -1
		}
		converted.Add(&batch.Record{Offset: r.Offset, Timestamp: timestamp, Key: r.Key, Value: r.Value})
	}
	return converted.Finish(nil, batch.None), rest, nil
}
