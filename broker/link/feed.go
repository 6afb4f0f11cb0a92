package link

import (
	"bufio"
	"context"
	"encoding/gob"
	"errors"
	"net"
	"sync"
	"time"

	"lifeboat/broker/cluster"
	"lifeboat/broker/log"
	"lifeboat/broker/replica"
)

// ration bounds one partition's update, and Bytes roughly a whole message too.
var ration = log.Ration{Bytes: 8 << 20, Whole: 128 << 20}

// feed is the leader's end of a link.
type feed struct {
	*Hub
	follower int32
	conn     net.Conn
	out      *bufio.Writer
	encoder  *gob.Encoder
	due      *agenda

	mu      sync.Mutex
	reports map[cluster.Partition]*replica.Report // those not answered yet
}

func (h *Hub) serve(_ context.Context, follower int32, conn net.Conn) {
	f := &feed{Hub: h, follower: follower, conn: conn, out: bufio.NewWriterSize(conn, 64<<10), due: newAgenda(), reports: map[cluster.Partition]*replica.Report{}}
	f.encoder = gob.NewEncoder(f.out)
	h.mu.Lock()
	h.feeds[f] = true
	h.mu.Unlock()
	_ = duplex(h.ctx, conn, f.listen, f.talk) // the follower reports a broken link, and dials again
	h.mu.Lock()
	delete(h.feeds, f)
	h.mu.Unlock()
}

// duplex runs both directions of a connection until either fails.
func duplex(ctx context.Context, conn net.Conn, in func() error, out func(context.Context) error) error {
	ctx, cancel := context.WithCancelCause(ctx)
	context.AfterFunc(ctx, func() { _ = conn.Close() })
	var both sync.WaitGroup
	both.Go(func() { cancel(in()) })
	cancel(out(ctx))
	both.Wait()
	return context.Cause(ctx)
}

func (f *feed) listen() error {
	decoder := gob.NewDecoder(f.conn)
	for {
		var reports []replica.Report
		if err := errors.Join(f.conn.SetReadDeadline(time.Now().Add(quietTime)), decoder.Decode(&reports)); err != nil {
			return err
		}
		partitions := make([]cluster.Partition, len(reports))
		for i := range reports {
			report := &reports[i]
			partitions[i] = report.Partition
			f.hear(report)
			f.mu.Lock()
			f.reports[report.Partition] = report
			f.mu.Unlock()
		}
		f.due.add(partitions...)
	}
}

func (f *feed) hear(report *replica.Report) *replica.Replica {
	r, _ := f.host.Replica(report.Partition)
	if r != nil && r.Hear(f.follower, f.host.Metadata().Live(f.follower), report, time.Now()) {
		f.host.Review()
	}
	return r
}

func (f *feed) talk(ctx context.Context) error {
	for tick := time.Tick(pulse); ; {
		var err error
		select {
		case <-ctx.Done():
			return nil
		case <-f.due.wake:
			err = f.answer(f.due.take(), false)
		case <-tick:
			err = f.answer(f.waiting(), true)
		}
		if err != nil {
			return err
		}
	}
}

// waiting returns partitions with an unanswered report, and forgets the reports
// of deleted ones. The metadata of an unknown topic may be on its way. Nothing
// urgent waits for a pulse, so each takes a bounded share, which a map picks at random.
func (f *feed) waiting() (partitions []cluster.Partition) {
	const share = 1000
	f.mu.Lock()
	defer f.mu.Unlock()
	state := f.host.Metadata()
	for p, report := range f.reports {
		if _, exists := state.Placement(p); !exists && state.Version > report.Metadata {
			delete(f.reports, p)
		} else if partitions = append(partitions, p); len(partitions) == share {
			break
		}
	}
	return partitions
}

// answer sends the updates that the partitions have. On a pulse it also passes
// on high watermarks, and sends even if there is nothing.
func (f *feed) answer(partitions []cluster.Partition, isPulse bool) error {
	var updates []replica.Update
	var records []log.Records
	var size int64
	defer func() { log.ReleaseAll(records) }()
	for i, p := range partitions {
		if size >= ration.Bytes {
			f.due.add(partitions[i:]...)
			break
		}
		if u, more := f.update(p, isPulse); u != nil {
			updates, records, size = append(updates, *u), append(records, more...), size+u.Size
		}
	}
	if len(updates) == 0 && !isPulse {
		return nil
	}
	return f.send(updates, records)
}

func (f *feed) update(p cluster.Partition, news bool) (*replica.Update, []log.Records) {
	f.mu.Lock()
	report := f.reports[p]
	f.mu.Unlock()
	if report == nil {
		return nil, nil
	}
	r := f.hear(report) // again, since it may have come before the metadata that it rests on
	if r == nil {
		return nil, nil
	}
	u, records, err := r.Feed(f.follower, report, ration, news)
	if err != nil && !errors.Is(err, log.ErrDamaged) { // the log names damage itself
		f.logger.Error("a partition cannot be read for its follower", "topic", p.Topic, "partition", p.Index, "error", err)
	}
	f.mu.Lock()
	defer f.mu.Unlock()
	if u != nil && f.reports[p] == report {
		delete(f.reports, p)
	}
	return u, records
}

// send writes the updates and then their batches, the large ones straight from their files.
func (f *feed) send(updates []replica.Update, records []log.Records) error {
	const copiedBytes = 8 << 10
	if err := errors.Join(f.conn.SetWriteDeadline(time.Now().Add(time.Minute)), f.encoder.Encode(updates)); err != nil {
		return err
	}
	for i := range records {
		var err error
		if r := &records[i]; r.Size() > copiedBytes {
			err = errors.Join(f.out.Flush(), r.Send(f.conn))
		} else if data, failed := r.AppendTo(f.out.AvailableBuffer()); failed != nil {
			err = failed
		} else {
			_, err = f.out.Write(data)
		}
		if err != nil {
			return err
		}
	}
	return f.out.Flush()
}
