package postgres

import (
	"cmp"
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"net"
	"sync"
	"time"

	"github.com/jackc/pglogrepl"
	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/pgproto3"

	"lifeboat/connectors"
)

const (
	// statusEvery is how often the server is told what is durable and asked how far its log goes.
	statusEvery = 500 * time.Millisecond
	// Idle tables' positions follow the log after either of these. They cannot follow every
	// step, because storing a position in the same server is itself a step.
	idleBytes = 1 << 20
	idleTime  = 30 * time.Second
	// tablesEvery is how often the tables are listed again.
	tablesEvery = 5 * time.Second
	// waitingBytes bounds the records that have not been written yet.
	waitingBytes = 512 << 10
)

// A stream follows the slot.
type stream struct {
	*pass
	link    *pgconn.PgConn
	socket  net.Conn
	changes changes

	// reached is a point in the log before which every commit has been read.
	reached, stored    pglogrepl.LSN
	storedAt, listedAt time.Time
}

func (p *pass) stream(ctx context.Context) error {
	link, err := p.replicate(ctx)
	if err != nil {
		return err
	}
	defer hangUp(link)
	if err := p.watch(ctx); err != nil {
		return err
	}
	s := &stream{pass: p, link: link, socket: link.Conn(), changes: newChanges(p, p.feeds...), storedAt: time.Now(), listedAt: time.Now()}
	s.reached, s.stored = p.confirmed(), p.confirmed()
	system, err := pglogrepl.IdentifySystem(ctx, link)
	if err == nil {
		err = pglogrepl.StartReplication(ctx, link, p.Slot, s.reached, pglogrepl.StartReplicationOptions{
			PluginArgs: []string{"proto_version '1'", "publication_names '" + p.Publication + "'"},
		})
	}
	if err != nil {
		return failure("read the replication slot "+p.Slot, err)
	}
	defer context.AfterFunc(ctx, func() { _ = s.socket.Close() })()
	following, stop := context.WithCancel(ctx)
	var reporter sync.WaitGroup
	reporter.Go(func() { s.keepReporting(following) })
	err = s.follow(ctx, system.XLogPos)
	if stop(); err != nil {
		_ = s.socket.Close() // the reporter may be stuck in a write
	}
	reporter.Wait()
	if err != nil {
		return cmp.Or(ctx.Err(), err)
	}
	return s.finish(ctx)
}

// watch makes the snapshot durable, and from then on takes note of what else is.
func (p *pass) watch(ctx context.Context) error {
	if err := p.out.Flush(ctx); err != nil {
		return err
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	p.durable = map[connectors.Partition]pglogrepl.LSN{}
	for _, f := range p.feeds {
		p.durable[f.partition] = f.at.LSN
	}
	return nil
}

// keepReporting goes on while the sink holds the reader up, or the server would
// hang up. The server's answers are the reader's clock.
func (s *stream) keepReporting(ctx context.Context) {
	for ctx.Err() == nil {
		_ = s.report() // the reader finds out about a broken link
		select {
		case <-ctx.Done():
		case <-time.After(statusEvery):
		}
	}
}

// report sends a standby status update. It writes to the socket, because the connection is busy reading.
func (s *stream) report() error {
	const postgresEpoch, replyWanted = 946684800e6, 1
	lsn := uint64(s.confirmed())
	status := []byte{pglogrepl.StandbyStatusUpdateByteID}
	for _, word := range []uint64{lsn, lsn, lsn, uint64(time.Now().UnixMicro() - postgresEpoch)} {
		status = binary.BigEndian.AppendUint64(status, word)
	}
	frame, err := (&pgproto3.CopyData{Data: append(status, replyWanted)}).Encode(nil)
	if err == nil {
		_, err = s.socket.Write(frame)
	}
	return err
}

// follow reads until it fails or, in a run with an end, has passed end.
func (s *stream) follow(ctx context.Context, end pglogrepl.LSN) error {
	for !s.env.Once || s.reached < end {
		data, err := s.receive()
		switch {
		case err != nil:
			return failure("read the replication slot "+s.Slot, err)
		case data[0] == pglogrepl.PrimaryKeepaliveMessageByteID:
			err = s.keepalive(ctx, data[1:])
		case data[0] == pglogrepl.XLogDataByteID:
			err = s.logData(ctx, data[1:])
		}
		if err == nil {
			err = s.tend(ctx)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func (s *stream) receive() ([]byte, error) {
	for {
		// Watching a context would cost more than the rest of a message.
		message, err := s.link.ReceiveMessage(context.Background())
		if err != nil {
			return nil, err
		}
		switch m := message.(type) {
		case *pgproto3.CopyData:
			if len(m.Data) > 0 {
				return m.Data, nil
			}
		case *pgproto3.ErrorResponse:
			return nil, pgconn.ErrorResponseToPgError(m)
		case *pgproto3.CopyDone, *pgproto3.CommandComplete:
			return nil, errors.New("the server ended the stream")
		}
	}
}

func (s *stream) keepalive(ctx context.Context, data []byte) error {
	m, err := pglogrepl.ParsePrimaryKeepaliveMessage(data)
	if err != nil || s.changes.open != nil {
		return err
	}
	s.reached = max(s.reached, m.ServerWALEnd)
	if m.ReplyRequested && s.confirmed() < s.reached { // a server that is shutting down waits for this
		return s.confirm(ctx)
	}
	return nil
}

func (s *stream) logData(ctx context.Context, data []byte) error {
	entry, err := pglogrepl.ParseXLogData(data)
	if err != nil {
		return err
	}
	message, err := pglogrepl.Parse(entry.WALData)
	if err != nil {
		return fmt.Errorf("read the change at %s: %w", entry.WALStart, err)
	}
	if commit, ok := message.(*pglogrepl.CommitMessage); ok {
		s.reached = max(s.reached, commit.TransactionEndLSN)
	}
	return s.changes.take(ctx, message)
}

// tend does what is due between two messages.
func (s *stream) tend(ctx context.Context) error {
	between := s.changes.open == nil
	if s.changes.waiting < waitingBytes && (!between || s.link.Frontend().ReadBufferLen() > 0) {
		return nil
	}
	if err := s.changes.emit(ctx); err != nil {
		return err
	}
	if since := time.Since(s.storedAt); s.reached > s.stored && since > statusEvery && (s.reached-s.stored > idleBytes || since > idleTime) {
		if err := s.store(ctx); err != nil {
			return err
		}
	}
	if s.env.Once || time.Since(s.listedAt) < tablesEvery {
		return nil
	}
	s.listedAt = time.Now()
	return s.checkTables(ctx)
}

// store moves every table's position up to the point reached.
func (s *stream) store(ctx context.Context) error {
	s.stored, s.storedAt = s.reached, time.Now()
	for _, f := range s.feeds {
		f.at.reach(s.reached)
		if err := s.emit(ctx, f); err != nil {
			return err
		}
	}
	return nil
}

// confirm moves the slot up to the point reached.
func (s *stream) confirm(ctx context.Context) error {
	if err := s.store(ctx); err != nil {
		return err
	}
	if err := s.out.Flush(ctx); err != nil {
		return err
	}
	_ = s.report() // a broken link shows in the next read, and the next run repeats the news
	return nil
}

// finish confirms the end of a run, and waits briefly for the server to hang up, which frees the slot.
func (s *stream) finish(ctx context.Context) error {
	if err := s.confirm(ctx); err != nil {
		return err
	}
	_ = s.socket.SetDeadline(time.Now().Add(time.Second))
	if goodbye, err := new(pgproto3.Terminate).Encode(nil); err == nil {
		_, _ = s.socket.Write(goodbye)
		_, _ = io.Copy(io.Discard, s.socket)
	}
	return nil
}
