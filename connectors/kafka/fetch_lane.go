package kafka

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"lifeboat/connectors"
	"lifeboat/internal/batch"
	"lifeboat/internal/kafkaclient"
)

// A lane fetches some of one broker's partitions over one connection. It sends
// the next fetch before handing on the last, so the broker and the sink work at
// the same time. A cursor that ends or fails goes back to the reader.
type lane struct {
	reader   *reader
	addr     string
	incoming *mailbox

	conn    *kafkaclient.Conn
	session session
	decoder batch.Decoder
	cursors []*cursor
	index   map[fetchKey]*cursor

	ready    []*connectors.Chunk
	leaving  []*cursor
	lastData time.Time
	lastRest time.Time
}

// A fetchKey finds a cursor from a response, which has either the topic's name or its id.
type fetchKey struct {
	topic string
	id    connectors.TopicID
	index int32
}

// A fetch is a request in flight.
type fetch struct {
	call   *kafkaclient.Call
	sent   time.Time
	buffer *connectors.Buffer // set by the connection's reader
}

func (l *lane) run(ctx context.Context) error {
	ctx, cancel := context.WithCancel(ctx)
	var inFlight *fetch
	defer func() {
		cancel()
		l.disconnect()
		for _, chunk := range l.ready {
			chunk.Release()
		}
		if inFlight != nil {
			inFlight.buffer.Release()
		}
	}()
	for ctx.Err() == nil {
		l.adopt(ctx)
		inFlight = l.send(ctx)
		if err := l.deliver(ctx); err != nil {
			return err
		}
		if inFlight != nil {
			l.receive(ctx, inFlight)
			inFlight.buffer.Release()
			inFlight = nil
		}
	}
	return context.Cause(ctx)
}

// adopt lets go of cursors that should leave and takes in new ones, waiting for
// some if there is nothing else to do.
func (l *lane) adopt(ctx context.Context) {
	before := len(l.leaving)
	l.cursors = slices.DeleteFunc(l.cursors, func(c *cursor) bool {
		leaves := c.finished() || c.leave || c.dropped.Load()
		if leaves {
			l.leaving = append(l.leaving, c)
			delete(l.index, c.byName())
			delete(l.index, c.byID())
		}
		return leaves
	})
	if len(l.leaving) > before {
		l.session.renew()
	}
	if len(l.cursors)+len(l.leaving) == 0 {
		select {
		case <-l.incoming.filled:
		case <-ctx.Done():
		}
	}
	for _, c := range l.incoming.take() {
		c.leave, l.lastData = false, time.Now()
		l.cursors, l.index[c.byName()], l.index[c.byID()] = append(l.cursors, c), c, c
	}
}

func (c *cursor) byName() fetchKey {
	return fetchKey{topic: c.partition.Topic, index: c.partition.Index}
}
func (c *cursor) byID() fetchKey { return fetchKey{id: c.position.TopicID, index: c.partition.Index} }

func (l *lane) send(ctx context.Context) *fetch {
	if len(l.cursors) == 0 {
		return nil
	}
	if l.conn == nil || l.conn.Err() != nil {
		l.disconnect()
		var err error
		if l.conn, err = l.reader.client.Dial(ctx, l.addr); err != nil {
			l.failAll(err)
			return nil
		}
	}
	asked := l.cursors
	if !l.session.wanted {
		// All have data, and the broker would look up each of them to return a few.
		asked = asked[:min(len(asked), 256)]
	}
	f := &fetch{sent: time.Now()}
	options := []kafkaclient.SendOption{kafkaclient.Into(func(size int) (_ []byte, err error) {
		if f.buffer, err = l.reader.env.Memory.Acquire(ctx, size); err != nil {
			return nil, err
		}
		return f.buffer.Bytes, nil
	})}
	if asked[0].position.TopicID == noID {
		const lastWithNames = 12
		options = append(options, kafkaclient.MaxVersion(lastWithNames))
	}
	f.call = l.conn.Send(ctx, l.session.request(asked, int(l.reader.fetchBytes.Load())), options...)
	return f
}

func (l *lane) deliver(ctx context.Context) error {
	for len(l.ready) > 0 {
		chunk := l.ready[0]
		l.ready[0], l.ready = nil, l.ready[1:]
		if err := l.reader.out.Write(ctx, chunk); err != nil {
			return err
		}
	}
	l.reader.returned.put(l.leaving...)
	l.leaving = nil
	return nil
}

var errNoRecords = fmt.Errorf("the broker returns no records although the log's end has not been reached: %w", kerr.OffsetNotAvailable)

func (l *lane) receive(ctx context.Context, f *fetch) {
	answer, err := f.call.Wait(ctx)
	if err != nil {
		l.disconnect()
		l.failAll(err)
		return
	}
	resp := answer.(*kmsg.FetchResponse)
	if err := kerr.ErrorForCode(resp.ErrorCode); err != nil {
		l.session = session{wanted: l.session.wanted}
		if !errors.Is(err, kerr.FetchSessionIDNotFound) && !errors.Is(err, kerr.InvalidFetchSessionEpoch) {
			l.failAll(err)
		}
		return
	}
	l.session.answered(resp.SessionID)
	now := time.Now()
	dry := !slices.ContainsFunc(resp.Topics, hasRecords)
	var last *cursor
	for _, topic := range resp.Topics {
		for i := range topic.Partitions {
			p := &topic.Partitions[i]
			c, ok := l.index[fetchKey{topic.Topic, topic.TopicID, p.Partition}]
			if ok && dry && !c.neverCleaned {
				c.doubted = false // the cleaner has left nothing from the witness on
			}
			if ok && !c.dropped.Load() && l.take(c, p, f, now) {
				last, l.lastData = c, now
			}
		}
	}
	if l.session.wanted && f.sent.Sub(l.lastRest) > time.Second {
		// A session's answer leaves out idle partitions, which are still caught up.
		l.lastRest = f.sent
		for _, c := range l.cursors {
			if c.failure == nil {
				c.rest(f.sent)
			}
		}
	}
	switch {
	case !l.session.wanted && last == nil && f.sent.Sub(l.lastData) > patience:
		l.failAll(errNoRecords)
	case l.session.wanted && resp.SessionID == 0 && last != nil:
		// With no session to take turns for us, those who got nothing go first next time.
		cut := slices.Index(l.cursors, last) + 1
		l.cursors = append(l.cursors[cut:], l.cursors[:cut]...)
	}
}

func hasRecords(t kmsg.FetchResponseTopic) bool {
	return slices.ContainsFunc(t.Partitions, func(p kmsg.FetchResponseTopicPartition) bool { return len(p.RecordBatches) > 0 })
}

// take turns one partition's answer into chunks, and reports whether the cursor moved.
func (l *lane) take(c *cursor, p *kmsg.FetchResponseTopicPartition, f *fetch, now time.Time) bool {
	s := sifter{decoder: &l.decoder, next: c.position.Offset, stop: c.stop, epoch: c.position.LeaderEpoch}
	if c.position.TopicID == noID {
		s.witness = new(parseWitness(c.position.Cursor))
	}
	err := kerr.ErrorForCode(p.ErrorCode)
	if err == nil && c.contradicts(p.RecordBatches, p.LogStartOffset) {
		l.ready = append(l.ready, c.mark(c.jump(connectors.Recreated, max(p.LogStartOffset, 0), now)))
		return true
	}
	if err == nil && !c.doubted {
		err = s.sift(p.RecordBatches, p.AbortedTransactions)
	}
	if err != nil {
		c.fail(fmt.Errorf("fetching from offset %d: %w", c.position.Offset, err), now)
		return false
	}
	c.succeed()
	if s.holes && c.tombstonesAtRisk(now) {
		if !c.firstPass {
			l.ready = append(l.ready, c.mark(c.jump(connectors.MissedTombstones, max(p.LogStartOffset, 0), now)))
			return true
		}
		// Starting again would meet the same, without end.
		l.reader.env.Report.Addf(connectors.Note, "topic %s: reading it takes longer than its delete.retention.ms, so a key deleted meanwhile may remain in the copy; raise that setting", c.partition.Topic)
	}
	c.aim(p.LastStableOffset, f.sent)
	for _, piece := range s.pieces {
		c.advance(piece.next, piece.epoch)
		c.position.Cursor = piece.witness
		chunk := c.mark(nil)
		if len(piece.data) > 0 {
			chunk.Data, chunk.Buffer = piece.data, f.buffer.Retain()
		}
		l.ready = append(l.ready, chunk)
	}
	return len(s.pieces) > 0
}

func (l *lane) failAll(err error) {
	now := time.Now()
	for _, c := range l.cursors {
		c.fail(err, now)
	}
}

func (l *lane) disconnect() {
	if l.conn != nil {
		l.conn.Close()
	}
	l.conn, l.session = nil, session{wanted: l.session.wanted}
}
