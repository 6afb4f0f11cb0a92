package backup

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"lifeboat/backup/catalog"
	"lifeboat/connectors"
	"lifeboat/internal/batch"
)

// A Comparison is what reading a view beside a cluster found.
type Comparison struct {
	// Records were found the same in both.
	Records int64 `json:"records"`
	// Faults name the first difference in each partition.
	Faults []string `json:"faults"`
	// Notes name what the cluster no longer has to compare with.
	Notes []string `json:"notes"`
}

// Compare reads the view's topics from source, which must end by itself, and
// checks each record at its offset. Records that the cluster has since deleted
// or compacted away are no fault.
func (v *View) Compare(ctx context.Context, source connectors.Source) (*Comparison, error) {
	c := &comparer{view: v, pending: map[connectors.Partition]*comparand{}}
	if err := source.Read(ctx, c); err != nil && !errors.Is(err, errStop) {
		return nil, err
	}
	for id, p := range c.pending {
		c.faults = append(c.faults, fmt.Sprintf("%s: the cluster ends at offset %d, and the backup at %d", id, p.next, v.slices[id].offsets.To))
	}
	if len(c.expired) > 0 {
		slices.Sort(c.expired)
		c.notes = append(c.notes, listSome(c.expired, 5)+": the cluster has deleted some records, which were not compared")
	}
	if c.records == 0 && len(c.faults) == 0 && len(c.notes) > 0 {
		c.faults = append(c.faults, "the cluster has none of the snapshot's records to compare with")
	}
	slices.Sort(c.faults)
	return &Comparison{c.records, append([]string{}, c.faults...), append([]string{}, c.notes...)}, nil
}

// A comparer is the output that a cluster's records are written to.
type comparer struct {
	view *View

	mu                     sync.Mutex
	starts                 connectors.Positions
	pending                map[connectors.Partition]*comparand
	records                int64
	faults, notes, expired []string
}

type comparand struct {
	next      int64
	compacted bool
}

func (c *comparer) Positions() connectors.Positions { return nil }

func (c *comparer) Flush(context.Context) error { return nil }

func (c *comparer) Announce(_ context.Context, inv *connectors.Inventory) (connectors.Positions, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.starts != nil {
		return c.starts, nil
	}
	c.starts = connectors.Positions{}
	for _, ours := range c.view.Inventory.Topics {
		switch theirs := findTopic(inv, ours.Name); {
		case theirs == nil:
			c.notes = append(c.notes, ours.Name+": the cluster has no such topic")
		case inv.ClusterID == c.view.Inventory.ClusterID && theirs.ID != ours.ID:
			c.notes = append(c.notes, ours.Name+": the topic was deleted and created again, and was not compared")
		case len(theirs.Partitions) < len(ours.Partitions):
			c.faults = append(c.faults, fmt.Sprintf("%s: the cluster has %d partitions, and the backup %d", ours.Name, len(theirs.Partitions), len(ours.Partitions)))
		default:
			c.begin(&ours, theirs)
		}
	}
	return c.starts, nil
}

func (c *comparer) begin(ours, theirs *connectors.Topic) {
	for index, span := range ours.Partitions {
		id, from := connectors.Partition{Topic: ours.Name, Index: int32(index)}, max(span.Start, theirs.Partitions[index].Start)
		if from > span.Start && span.Start < span.End {
			c.expired = append(c.expired, id.String())
		}
		if from < span.End {
			c.pending[id] = &comparand{from, ours.Compacted() || theirs.Compacted()}
			c.starts[id] = connectors.Position{Started: true, Offset: from, TopicID: theirs.ID, LeaderEpoch: -1, CaughtUp: time.Now()}
		}
	}
}

func (c *comparer) Write(ctx context.Context, chunk *connectors.Chunk) error {
	defer chunk.Release()
	id := chunk.Partition
	c.mu.Lock()
	p := c.pending[id]
	c.mu.Unlock()
	if p == nil {
		return nil
	}
	s := *c.view.slices[id]
	end := s.offsets.To
	var same int64
	var err error
	if chunk.Break != nil && chunk.Break.Kind != connectors.Gap {
		err = difference(chunk.Break.String())
	} else {
		if chunk.Break != nil {
			p.next = chunk.Break.To
		}
		s.offsets = catalog.Range{From: p.next, To: min(end, chunk.Next.Offset)}
		same, err = c.match(ctx, &s, chunk.Data, p.compacted)
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	c.records, p.next = c.records+same, chunk.Next.Offset
	if differs, ok := errors.AsType[difference](err); ok {
		c.faults = append(c.faults, fmt.Sprintf("%s: %s", id, differs))
	} else if err != nil || p.next < end {
		return err
	}
	if delete(c.pending, id); len(c.pending) == 0 {
		return errStop
	}
	return nil
}

type difference string

func (d difference) Error() string { return string(d) }

// match walks the slice's records beside the cluster's batches for the same offsets.
func (c *comparer) match(ctx context.Context, s *slice, log []byte, compacted bool) (same int64, err error) {
	var decoder batch.Decoder
	var theirs []batch.Raw
	refill := func() (err error) {
		if len(theirs) == 0 && len(log) > 0 {
			b := batch.Batch(log[:batch.Batch(log).Size()])
			theirs, err = decoder.Raws(b)
			log = log[len(b):]
		}
		return err
	}
	lacks := func(who string, offset int64) error {
		return difference(fmt.Sprintf("the %s lacks the record at offset %d", who, offset))
	}
	err = c.view.each(ctx, s, func(ours batch.Raw) error {
		switch err := refill(); {
		case err != nil:
			return err
		case len(theirs) == 0 || theirs[0].Offset > ours.Offset:
			if compacted {
				return nil
			}
			return lacks("cluster", ours.Offset)
		case theirs[0].Offset < ours.Offset:
			return lacks("backup", theirs[0].Offset)
		case theirs[0].Timestamp != ours.Timestamp || !bytes.Equal(theirs[0].Payload, ours.Payload):
			return difference(fmt.Sprintf("the records at offset %d differ", ours.Offset))
		}
		same, theirs = same+1, theirs[1:]
		return nil
	})
	if err == nil {
		err = refill()
	}
	if err == nil && len(theirs) > 0 && theirs[0].Offset < s.offsets.To {
		err = lacks("backup", theirs[0].Offset)
	}
	return same, err
}
