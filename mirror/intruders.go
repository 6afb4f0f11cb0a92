package mirror

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"

	"lifeboat/connectors"
	"lifeboat/internal/batch"
	"lifeboat/internal/kafkaclient"
	"lifeboat/mirror/state"
)

// errIntruded means that applications have moved to the target before the
// failover. Copying on behind their records would hide those from a failback.
var errIntruded = errors.New("applications have written to its copy")

// findIntruders looks at what lies between each partition's checkpoint and its
// end, where a mirror leaves only markers and aborted records.
func (s *session) findIntruders(ctx context.Context, l *layout, spans map[connectors.Partition]state.Range, patience time.Duration) results[bool] {
	partitions := make([]connectors.Partition, 0, len(spans))
	for p := range spans {
		partitions = append(partitions, p)
	}
	starts := s.offsets(ctx, l, partitions, kafkaclient.LogStart, patience)
	return askLeaders(ctx, s.Cluster, l, partitions, patience, func(conn *kafkaclient.Conn, led []connectors.Partition) (results[bool], error) {
		found := results[bool]{}
		for _, p := range led {
			scan := intruderScan{next: max(spans[p].From, starts[p].value), open: map[int64]int64{}}
			var err error
			for err == nil && scan.next < spans[p].To {
				var batches []batch.Batch
				if batches, err = state.Fetch(ctx, conn, p, l.Topics[p.Topic].ID, scan.next, 4<<20); err == nil {
					err = scan.add(batches)
				}
			}
			found[p] = result[bool]{err: err}
		}
		return found, nil
	})
}

type intruderScan struct {
	decoder batch.Decoder
	next    int64
	open    map[int64]int64 // each producer's first offset in a transaction that has not ended
}

// add fails with errIntruded at the first committed record.
func (s *intruderScan) add(batches []batch.Batch) error {
	if len(batches) == 0 {
		return kerr.OffsetNotAvailable
	}
	for _, b := range batches {
		first, open := s.open[b.ProducerID()]
		switch s.next = b.LastOffset() + 1; {
		case b.Has(batch.Control):
			commit, _, err := s.decoder.Marker(b)
			if err != nil {
				return err
			}
			if delete(s.open, b.ProducerID()); commit && open {
				return intrudedAt(first)
			}
		case b.Count() == 0:
		case !b.Has(batch.Transactional):
			return intrudedAt(b.BaseOffset())
		case !open:
			s.open[b.ProducerID()] = b.BaseOffset()
		}
	}
	return nil
}

func intrudedAt(offset int64) error {
	return fmt.Errorf("%w, from offset %d on; if they have moved there for good, run `lifeboat failover` without --from", errIntruded, offset)
}
