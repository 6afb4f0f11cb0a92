package kafka

import (
	"cmp"
	"context"
	"fmt"
	"sync"

	"lifeboat/connectors"
	"lifeboat/internal/kafkaclient"
)

// The timestamps by which ListOffsets names a log's two ends.
const (
	latest   = -1
	earliest = -2
)

// The isolation levels of Fetch and ListOffsets.
const (
	readUncommitted int8 = iota
	readCommitted
)

// listSpans returns the spans that could be read, and an error if any could not.
func (s *source) listSpans(ctx context.Context, partitions []connectors.Partition) (map[connectors.Partition]connectors.Span, error) {
	var (
		starts, ends, highs       map[connectors.Partition]int64
		startErr, endErr, highErr error
		wg                        sync.WaitGroup
	)
	wg.Go(func() { starts, startErr = s.listOffsets(ctx, partitions, earliest, readCommitted) })
	// Before the end, so that records arriving in between do not look like an open transaction.
	highs, highErr = s.listOffsets(ctx, partitions, latest, readUncommitted)
	ends, endErr = s.listOffsets(ctx, partitions, latest, readCommitted)
	wg.Wait()

	spans := make(map[connectors.Partition]connectors.Span, len(partitions))
	for p, start := range starts {
		end, hasEnd := ends[p]
		if high, hasHigh := highs[p]; hasEnd && hasHigh {
			spans[p] = connectors.Span{Start: start, End: max(start, end), HighWatermark: max(start, end, high)}
		}
	}
	return spans, cmp.Or(startErr, highErr, endErr)
}

// listOffsets returns the offsets that could be read, and an error if any could
// not. A time after a partition's last record gives -1.
func (s *source) listOffsets(ctx context.Context, partitions []connectors.Partition, timestamp int64, isolation int8) (map[connectors.Partition]int64, error) {
	offsets := make(map[connectors.Partition]int64, len(partitions))
	listed := kafkaclient.ListOffsets(ctx, s.client, byTopic(partitions), kafkaclient.Edge{Timestamp: timestamp, Committed: isolation == readCommitted})
	var failure error
	for _, p := range partitions {
		if offset, err := listed.Of(p.Topic, p.Index); err == nil {
			offsets[p] = offset
		} else if failure == nil {
			failure = fmt.Errorf("listing the offsets of %s: %w", p, err)
		}
	}
	return offsets, failure
}

func byTopic(partitions []connectors.Partition) map[string][]int32 {
	indexes := map[string][]int32{}
	for _, p := range partitions {
		indexes[p.Topic] = append(indexes[p.Topic], p.Index)
	}
	return indexes
}
