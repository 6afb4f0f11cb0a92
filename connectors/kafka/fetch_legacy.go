package kafka

import (
	"bytes"
	"errors"
	"fmt"

	"github.com/pierrec/lz4/v4"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"lifeboat/internal/batch"
)

// convertLegacy turns the messages from before Kafka 0.11 at the start of data into one batch.
func convertLegacy(data []byte) (b batch.Batch, rest []byte, err error) {
	const enough = 256 << 10
	var converted batch.Builder
	decompressor := legacyDecompressor{kgo.DefaultDecompressor()}
	for rest = data; len(data)-len(rest) < enough; {
		if _, _, err := batch.Next(rest); !errors.Is(err, batch.ErrLegacy) || batch.Batch(rest).Size() > len(rest) {
			break
		}
		// One message at a time: given several, franz-go stops at a bad one without an error.
		message := batch.Batch(rest[:batch.Batch(rest).Size()])
		fetched := &kmsg.FetchResponseTopicPartition{RecordBatches: message}
		decoded, _ := kgo.ProcessFetchPartition(kgo.ProcessFetchPartitionOpts{}, fetched, decompressor, nil)
		// A compressed message carries the offset of the last one inside it.
		if n := len(decoded.Records); decoded.Err != nil || n == 0 || decoded.Records[n-1].Offset != message.BaseOffset() {
			return nil, rest, errors.Join(fmt.Errorf("%w: the old-format message at offset %d", batch.ErrCorrupt, message.BaseOffset()), decoded.Err)
		}
		for _, r := range decoded.Records {
			timestamp := r.Timestamp.UnixMilli()
			if r.Attrs.TimestampType() < 0 { // magic 0 has none
				timestamp = -1
			}
			converted.Add(&batch.Record{Offset: r.Offset, Timestamp: timestamp, Key: r.Key, Value: r.Value})
		}
		rest = rest[len(message):]
	}
	if len(rest) == len(data) {
		return nil, rest, batch.ErrIncomplete
	}
	return converted.Finish(nil, batch.None), rest, nil
}

// legacyDecompressor also reads the lz4 frames of magic 0, whose header checksum Kafka computes
// wrongly. The message's own CRC has covered that header by then.
type legacyDecompressor struct{ kgo.Decompressor }

func (d legacyDecompressor) Decompress(frame []byte, codec kgo.CompressionCodecType) ([]byte, error) {
	const checksumAt = 6 // Kafka writes none of the header's optional fields
	if codec == kgo.CodecLz4 && len(frame) > checksumAt {
		frame = bytes.Clone(frame)
		for range 256 { // the library will check this byte but not compute it
			if valid, _ := lz4.ValidFrameHeader(frame); valid {
				break
			}
			frame[checksumAt]++
		}
	}
	return d.Decompressor.Decompress(frame, codec)
}
