package quorum

import (
	"context"
	"net"
	"strconv"
	"strings"
	"time"

	"github.com/hashicorp/raft"

	"lifeboat/broker/cluster"
	"lifeboat/broker/peer"
)

// nodeOf returns the node that a voter's name begins with.
func nodeOf(voter string) int32 {
	text, _, _ := strings.Cut(voter, "/")
	id, err := strconv.ParseInt(text, 10, 32)
	if err != nil {
		return cluster.NoLeader
	}
	return int32(id)
}

// streams carries Raft over the peer network. A voter's address is its name,
// and a node offers Raft only under its present name.
type streams struct {
	network  *peer.Network
	voter    string
	accepted chan net.Conn
	ctx      context.Context
	cancel   context.CancelFunc
}

func newStreams(network *peer.Network, voter string) *streams {
	s := &streams{network: network, voter: voter, accepted: make(chan net.Conn)}
	s.ctx, s.cancel = context.WithCancel(context.Background())
	network.Offer("raft "+voter, func(_ context.Context, _ int32, conn net.Conn) {
		ctx, done := context.WithCancel(s.ctx)
		defer done()
		select {
		case s.accepted <- watched{conn, done}:
			<-ctx.Done()
		case <-ctx.Done():
		}
	})
	return s
}

// watched is a connection that tells when it is closed.
type watched struct {
	net.Conn
	closed func()
}

func (w watched) Close() error {
	w.closed()
	return w.Conn.Close()
}

func (s *streams) Accept() (net.Conn, error) {
	select {
	case conn := <-s.accepted:
		return conn, nil
	case <-s.ctx.Done():
		return nil, net.ErrClosed
	}
}

// Dial returns a connection that ends with the streams, so that a frozen peer cannot hold up a stop.
func (s *streams) Dial(address raft.ServerAddress, timeout time.Duration) (net.Conn, error) {
	ctx, cancel := context.WithTimeout(s.ctx, timeout)
	defer cancel()
	conn, err := s.network.Dial(ctx, nodeOf(string(address)), "raft "+string(address))
	if err != nil {
		return nil, err
	}
	stop := context.AfterFunc(s.ctx, func() { _ = conn.Close() })
	return watched{conn, func() { stop() }}, nil
}

func (s *streams) Close() error {
	s.cancel()
	return nil
}

func (s *streams) Addr() net.Addr { return s }
func (*streams) Network() string  { return "lifeboat" }
func (s *streams) String() string { return s.voter }
