package mirror

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"maps"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"

	"lifeboat/connectors"
	"lifeboat/internal/batch"
	"lifeboat/internal/kafkaclient"
	"lifeboat/internal/produce"
	"lifeboat/mirror/state"
)

// quietPeriod is how long partitions' ends must stand still before they count.
const quietPeriod = 500 * time.Millisecond

var errNotOurs = errors.New("the target holds records that are not from this backup; delete the topic there, or use --rename")

// settle waits until nothing that an earlier writer sent is still on its way
// into the partitions. A batch that arrives later still is caught by its offset.
func (s *session) settle(ctx context.Context, l *layout, partitions []connectors.Partition) error {
	if len(partitions) == 0 {
		return nil
	}
	var before results[int64]
	var since time.Time
	return produce.Poll(ctx, leaderPatience, func() (bool, error) {
		ends := s.offsets(ctx, l, partitions, kafkaclient.HighWatermark, leaderPatience)
		if err := ends.err(); err != nil {
			return true, err
		}
		if !maps.Equal(ends, before) {
			before, since = ends, time.Now()
		}
		if time.Since(since) >= quietPeriod && s.replicated(ctx, l, partitions, ends) {
			return true, nil
		}
		return false, errors.New("the target's partitions keep growing; stop whatever else is writing to them, such as another restore")
	})
}

// replicated reports whether the leaders hold nothing beyond ends, as far as they tell.
func (s *session) replicated(ctx context.Context, l *layout, partitions []connectors.Partition, ends results[int64]) bool {
	for p, end := range s.offsets(ctx, l, partitions, kafkaclient.LogEnd, 0) {
		if end.err == nil && end.value > ends[p].value {
			return false
		}
	}
	return true
}

// checkLast compares the last record that a resumed restore skips with the last that the target holds.
func (s *session) checkLast(ctx context.Context, p *partition, want batch.Raw) error {
	p.mu.Lock()
	offset := p.saved.End + p.skipped + p.skip - 1
	p.mu.Unlock()
	l, err := s.layout(ctx, []string{p.topic.name})
	if err != nil {
		return err
	}
	return askLeaders(ctx, s.Cluster, l, []connectors.Partition{p.target()}, leaderPatience,
		func(conn *kafkaclient.Conn, _ []connectors.Partition) (results[bool], error) {
			batches, err := state.Fetch(ctx, conn, p.target(), l.Topics[p.topic.name].ID, offset, 1)
			if err == nil {
				err = compareAt(batches, offset, want)
			}
			return results[bool]{p.target(): {err: err}}, nil
		}).err()
}

func compareAt(batches []batch.Batch, offset int64, want batch.Raw) error {
	if len(batches) == 0 {
		return kerr.OffsetNotAvailable
	}
	same := false
	err := new(batch.Decoder).Each(batches[0], func(r batch.Raw) error {
		same = same || r.Offset == offset && r.Timestamp == want.Timestamp && bytes.Equal(r.Payload, want.Payload)
		return nil
	})
	if err != nil || same {
		return err
	}
	return fmt.Errorf("offset %d differs: %w", offset, errNotOurs)
}
