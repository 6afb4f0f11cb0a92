package link

import (
	"bufio"
	"context"
	"encoding/gob"
	"errors"
	"fmt"
	"io"
	"net"
	"slices"
	"time"

	"lifeboat/broker/cluster"
	"lifeboat/broker/replica"
)

// follow is the follower's end of a link.
type follow struct {
	*Hub
	leader int32
	due    *agenda // to report
	warned time.Time
}

func (f *follow) run() {
	const shortest, longest = 20 * time.Millisecond, 500 * time.Millisecond
	for wait := shortest; f.ctx.Err() == nil; wait = min(2*wait, longest) {
		if f.host.Metadata().Live(f.leader) {
			if conn, err := f.network.Dial(f.ctx, f.leader, service); err == nil {
				err := duplex(f.ctx, conn, func() error { return f.listen(conn) }, func(ctx context.Context) error { return f.talk(ctx, conn) })
				f.logger.Debug("the link to a leader has ended", "node", f.leader, "reason", err)
				wait = shortest
			}
		}
		select {
		case <-f.ctx.Done():
		case <-f.due.wake: // the metadata has news of this leader
			time.Sleep(shortest)
		case <-time.After(wait):
		}
	}
}

func (f *follow) talk(ctx context.Context, conn net.Conn) error {
	encoder := gob.NewEncoder(conn)
	for _, r := range f.host.Replicas() {
		f.due.add(r.ID)
	}
	for tick := time.Tick(pulse); ; {
		var reports []replica.Report
		select {
		case <-ctx.Done():
			return nil
		case <-tick:
		case <-f.due.wake:
			if reports = f.reports(); len(reports) == 0 {
				continue
			}
			if err := f.host.Commit(); err != nil {
				return err
			}
		}
		if err := errors.Join(conn.SetWriteDeadline(time.Now().Add(time.Minute)), encoder.Encode(reports)); err != nil {
			return err
		}
	}
}

func (f *follow) reports() []replica.Report {
	var reports []replica.Report
	for _, p := range f.due.take() {
		if r, _ := f.host.Replica(p); r != nil {
			if report, follows := r.Report(f.leader); follows {
				report.Metadata = f.host.Metadata().Version
				reports = append(reports, report)
			}
		}
	}
	return reports
}

// patient gives up on a connection only when no byte at all arrives for a while.
type patient struct{ net.Conn }

func (p patient) Read(buf []byte) (int, error) {
	if err := p.SetReadDeadline(time.Now().Add(quietTime)); err != nil {
		return 0, err
	}
	return p.Conn.Read(buf)
}

func (f *follow) listen(conn net.Conn) error {
	const largest = 1 << 31
	in := bufio.NewReader(patient{conn})
	decoder := gob.NewDecoder(in)
	var data []byte
	for {
		var updates []replica.Update
		if err := decoder.Decode(&updates); err != nil {
			return err
		}
		if len(updates) == 0 {
			data = nil // idle, so let go of it
		}
		applied := make([]cluster.Partition, 0, len(updates))
		for i := range updates {
			u := &updates[i]
			if u.Size < 0 || u.Size > largest {
				return fmt.Errorf("an update claims %d bytes", u.Size)
			}
			data = slices.Grow(data[:0], int(u.Size))[:u.Size]
			if _, err := io.ReadFull(in, data); err != nil {
				return err
			}
			if f.apply(u, data) {
				applied = append(applied, u.Partition)
			}
		}
		f.due.add(applied...)
	}
}

// apply reports whether the partition is ready for its next update. One that
// failed rests for a while, and the others go on.
func (f *follow) apply(u *replica.Update, data []byte) bool {
	r, policy := f.host.Replica(u.Partition)
	if r == nil {
		return false
	}
	err := r.Apply(u, data, policy, time.Now())
	if err == nil {
		return true
	}
	if time.Since(f.warned) > quietTime {
		f.warned = time.Now()
		f.logger.Error("a partition cannot be copied from its leader", "topic", u.Partition.Topic, "partition", u.Partition.Index, "error", err)
	}
	time.AfterFunc(pulse, func() { f.due.add(r.ID) })
	return false
}
