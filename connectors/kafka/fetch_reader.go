package kafka

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"

	"lifeboat/connectors"
	"lifeboat/internal/kafkaclient"
)

const (
	// lanesPerBroker is how many fetches are in flight to one broker.
	lanesPerBroker = 4
	// patience is how long the source deals with a failure by itself before the engine hears of it.
	patience = 20 * time.Second
)

// A reader is one run of the source. It keeps a cursor for each wanted
// partition, and finds each a lane to its leader.
type reader struct {
	*source
	out        connectors.Output
	tasks      *errgroup.Group
	returned   *mailbox
	fetchBytes atomic.Int64

	cursors map[connectors.Partition]*entry
	waiting []*cursor // in no lane
	lanes   map[string][]*slot
	// dropped is when each unwanted cursor came to rest. The answer to an
	// earlier inventory may not count its last chunks.
	dropped map[connectors.Partition]time.Time
	// abandoned is why a run that ends has given up on a partition.
	abandoned error
}

// An entry is what the reader knows of a cursor without owning it.
type entry struct {
	cursor *cursor
	id     connectors.TopicID
	slot   *slot
}

// A slot is the reader's handle on a lane.
type slot struct {
	incoming *mailbox
	load     int
}

func newReader(s *source, out connectors.Output) *reader {
	return &reader{
		source: s, out: out, returned: newMailbox(),
		cursors: map[connectors.Partition]*entry{}, lanes: map[string][]*slot{}, dropped: map[connectors.Partition]time.Time{},
	}
}

var errFinished = errors.New("every partition has been read")

func (r *reader) run(ctx context.Context) error {
	r.tasks, ctx = errgroup.WithContext(ctx)
	views := make(chan view)
	r.tasks.Go(func() error { return r.watch(ctx, views) })
	r.tasks.Go(func() error { return r.direct(ctx, views) })
	if err := r.tasks.Wait(); !errors.Is(err, errFinished) {
		return err
	}
	return r.abandoned
}

func (r *reader) direct(ctx context.Context, views <-chan view) error {
	for {
		var err error
		select {
		case v := <-views:
			err = r.reconcile(ctx, v)
		case <-r.returned.filled:
			r.takeBack(r.returned.take())
		case <-r.nextTry():
			err = r.retry(ctx)
		case <-ctx.Done():
			err = context.Cause(ctx)
		}
		if err != nil {
			return err
		}
		if r.env.Once && len(r.cursors) == 0 {
			return errFinished
		}
	}
}

// reconcile starts and stops cursors to match the sink's answer to an inventory.
func (r *reader) reconcile(ctx context.Context, v view) error {
	for p, e := range r.cursors {
		if _, wanted := v.positions[p]; !wanted || v.meta.Topics[p.Topic].ID != e.id {
			e.cursor.dropped.Store(true)
		}
	}
	maps.DeleteFunc(r.dropped, func(_ connectors.Partition, at time.Time) bool { return at.Before(v.inv.Time) })
	var started, unplaced []*cursor
	for i := range v.inv.Topics {
		topic := &v.inv.Topics[i]
		for index, span := range topic.Partitions {
			p := connectors.Partition{Topic: topic.Name, Index: int32(index)}
			stored, wanted := v.positions[p]
			if e, running := r.cursors[p]; running {
				e.cursor.follow(topic)
				continue
			} else if _, stale := r.dropped[p]; !wanted || span.Unavailable || stale {
				continue
			}
			c, jump := newCursor(topic, p.Index, stored, v.inv.Time, r.env.Once)
			r.cursors[p], started = &entry{cursor: c, id: topic.ID}, append(started, c)
			if !stored.Started {
				unplaced = append(unplaced, c)
			} else if jump != nil {
				if err := r.out.Write(ctx, c.mark(jump)); err != nil {
					return err
				}
			}
		}
	}
	if err := r.begin(ctx, unplaced); err != nil {
		return err
	}
	return r.locate(ctx, started, v.meta)
}

// begin positions new cursors. One with nothing to read yet still tells the
// sink where it stands, or a restart would choose the start anew.
func (r *reader) begin(ctx context.Context, cursors []*cursor) error {
	if err := r.startCursors(ctx, cursors); err != nil {
		return r.failed(err)
	}
	for _, c := range cursors {
		c.unconfirmed = c.position.Offset > c.span.HighWatermark
		if c.position.Offset == c.span.End {
			if err := r.out.Write(ctx, c.mark(nil)); err != nil {
				return err
			}
		}
	}
	return nil
}

// takeBack retires cursors that have ended, and has the others wait for another try.
func (r *reader) takeBack(cursors []*cursor) {
	for _, c := range cursors {
		if e := r.cursors[c.partition]; e.slot != nil {
			e.slot.load--
			e.slot = nil
		}
		switch {
		case c.dropped.Load():
			delete(r.cursors, c.partition)
			r.dropped[c.partition] = time.Now()
		case c.failure == nil && c.finished(), r.givesUp(c):
			delete(r.cursors, c.partition)
		default:
			r.waiting = append(r.waiting, c)
		}
	}
}

// givesUp reports a failure that has lasted or cannot pass. A run that ends
// then goes on without the partition and fails at its end; others keep trying.
func (r *reader) givesUp(c *cursor) bool {
	lasting := time.Since(c.failingSince) > patience || errors.Is(c.failure, errChanged)
	if !lasting && (kafkaclient.Transient(c.failure) || outOfRange(c)) {
		return false
	}
	err := r.failed(fmt.Errorf("reading %s: %w", c.partition, c.failure))
	if r.env.Once {
		r.abandoned = cmp.Or(r.abandoned, err)
	} else if !errors.Is(err, errChanged) {
		r.env.Report.Addf(connectors.Note, "%v; still trying", err)
	}
	return r.env.Once
}

func (r *reader) nextTry() <-chan time.Time {
	if len(r.waiting) == 0 {
		return nil
	}
	return time.After(time.Until(slices.MinFunc(r.waiting, func(a, b *cursor) int { return a.due.Compare(b.due) }).due))
}

func (r *reader) retry(ctx context.Context) error {
	cursors := r.waiting
	r.waiting = nil
	var topics []string
	for topic := range byTopic(partitionsOf(cursors)) {
		topics = append(topics, topic)
	}
	meta, err := r.client.Metadata(ctx, topics)
	if err != nil {
		r.failAll(cursors, err)
		return nil
	}
	return r.locate(ctx, cursors, meta)
}

func (r *reader) failAll(cursors []*cursor, err error) {
	now := time.Now()
	for _, c := range cursors {
		c.fail(err, now)
	}
	r.takeBack(cursors)
}

// dispatch spreads cursors over a broker's lanes.
func (r *reader) dispatch(ctx context.Context, addr string, cursors []*cursor) {
	shares := map[*slot][]*cursor{}
	for _, c := range cursors {
		s := r.leastLoaded(ctx, addr)
		s.load++
		r.cursors[c.partition].slot, shares[s] = s, append(shares[s], c)
	}
	// Each lane holds two responses, and together they get a quarter of the budget.
	lanes := int64(len(r.lanes) * lanesPerBroker)
	r.fetchBytes.Store(min(max(r.env.Memory.Limit()/4/(2*lanes), 256<<10), 4<<20))
	for s, share := range shares {
		s.incoming.put(share...)
	}
}

func (r *reader) leastLoaded(ctx context.Context, addr string) *slot {
	if slots := r.lanes[addr]; len(slots) > 0 {
		s := slices.MinFunc(slots, func(a, b *slot) int { return a.load - b.load })
		if s.load == 0 || len(slots) == lanesPerBroker {
			return s
		}
	}
	l := &lane{reader: r, addr: addr, incoming: newMailbox(), session: session{wanted: !r.env.Once}, index: map[fetchKey]*cursor{}}
	r.tasks.Go(func() error { return l.run(ctx) })
	s := &slot{incoming: l.incoming}
	r.lanes[addr] = append(r.lanes[addr], s)
	return s
}
