package broker

import (
	"bufio"
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"io"
	"net"
	"runtime/debug"
	"slices"
	"sync"
	"time"

	"lifeboat/broker/cluster"
	"lifeboat/broker/sasl"
)

func (b *Broker) accept() {
	slots := make(chan struct{}, b.limits.Int("max.connections"))
	var lastWarning time.Time
	warn := func(message string, args ...any) {
		if time.Since(lastWarning) > 10*time.Second {
			lastWarning = time.Now()
			b.logger.Warn(message, args...)
		}
	}
	for {
		conn, err := b.listener.Accept()
		if errors.Is(err, net.ErrClosed) {
			return
		} else if err != nil {
			warn("the broker cannot accept connections", "error", err)
			time.Sleep(50 * time.Millisecond) // most likely out of file descriptors
			continue
		}
		select {
		case slots <- struct{}{}:
			b.running.Go(func() {
				b.counters.connections.Add(1)
				b.serve(conn)
				b.counters.connections.Add(-1)
				<-slots
			})
		default:
			warn("the broker is turning connections away; raise max.connections", "limit", cap(slots))
			_ = conn.Close()
		}
	}
}

// session is one client connection. One goroutine reads and handles its
// requests; a second answers the writes that are waiting for a commit.
type session struct {
	*Broker
	socket net.Conn // beneath TLS
	conn   net.Conn
	in     *bufio.Reader
	out    []byte

	who      cluster.Client
	acls     knownRules
	isAdmin  bool
	loggedIn bool
	loginBy  time.Time
	login    sasl.Exchange
	bareSASL bool // the next frames are SASL tokens without a request header
	hangUp   error

	clientID    string
	correlation int32

	waiting    chan reply
	unanswered sync.WaitGroup
	wake       chan struct{}
}

func (b *Broker) serve(socket net.Conn) {
	s := &session{Broker: b, socket: socket, conn: socket, loggedIn: b.users == nil, loginBy: time.Now().Add(stallTimeout)}
	stop := context.AfterFunc(b.ctx, s.disconnect)
	defer func() {
		if cause := recover(); cause != nil {
			b.logger.Error("a request hit a bug; its connection is closed", "panic", cause, "stack", string(debug.Stack()))
		}
		if s.waiting != nil {
			close(s.waiting)
		}
		s.unanswered.Wait()
		stop()
		s.disconnect()
	}()
	err := s.greet()
	for err == nil {
		if err = s.serveOne(); err == nil {
			err = s.hangUp
		}
	}
	if !routine(err) && b.ctx.Err() == nil {
		b.logger.Warn("the broker closed a connection", "client", socket.RemoteAddr(), "client_id", s.clientID, "reason", err)
	}
}

var errNotJoined = errors.New("the node is not part of its cluster yet")

func routine(err error) bool {
	_, network := errors.AsType[net.Error](err)
	return network || errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF) || errors.Is(err, errNotJoined)
}

func (s *session) disconnect() { _ = s.socket.Close() }

func (s *session) greet() error {
	s.who.Host, _, _ = net.SplitHostPort(s.socket.RemoteAddr().String())
	s.who.Principal = "User:ANONYMOUS"
	if s.tls != nil {
		secure := tls.Server(s.socket, s.tls)
		if err := errors.Join(secure.SetDeadline(s.loginBy), secure.HandshakeContext(s.ctx)); err != nil {
			return err
		}
		if chain := secure.ConnectionState().PeerCertificates; len(chain) > 0 {
			s.identify(chain[0].Subject.String())
		}
		s.conn = secure
	}
	s.in = bufio.NewReader(s.conn)
	return nil
}

func (s *session) identify(user string) {
	s.who.Principal = "User:" + user
	s.isAdmin = slices.Contains(s.config.Admins, user) || slices.Contains(s.config.Admins, s.who.Principal)
}

// advertised returns the address for clients that reached the broker at local.
// On a wildcard address, that one is known to work.
func (b *Broker) advertised(local string) (host string, port int32) {
	host, port, _ = splitAddress(cmp.Or(b.config.Advertise, local))
	if given, _, _ := splitAddress(b.config.listen()); !isUnspecified(given) && b.config.Advertise == "" {
		host = given
	}
	return host, port
}
