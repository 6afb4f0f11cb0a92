package harness

import (
	"bytes"
	"encoding/binary"
	"io"
	"net"
	"net/netip"
	"strings"
	"sync"
	"sync/atomic"
	"time"
)

// Proxy stands between clients and servers that the test started, and delays or cuts their links.
type Proxy struct {
	Addr string // what clients are given in place of the servers' addresses

	kafka   bool
	moved   map[string]string // a server's address, as responses encode it, to ours
	delay   atomic.Int64
	trickle atomic.Int64
	down    atomic.Bool
	filter  atomic.Pointer[Filter]
	conns   sync.Map
}

// Exchange is one Kafka response, and the kind of request that it answers.
type Exchange struct {
	Key, Version int16
	Response     []byte // the frame after its length
}

// Filter sees each response on its way to a client, and may hold it up or replace its bytes. If it
// returns false the link is cut: the server has acted, and the client never hears of it.
type Filter func(*Exchange) (deliver bool)

// NewProxy forwards plain TCP to one address.
func NewProxy(t T, addr string) *Proxy {
	t.Helper()
	return newProxy(t, addr, false)
}

// Proxy forwards Kafka's protocol to every node of the cluster. It rewrites the addresses in
// metadata, so clients that start from it stay on it.
func (c *Cluster) Proxy(t T) *Proxy {
	t.Helper()
	return newProxy(t, c.Addr, true)
}

func newProxy(t T, servers string, kafka bool) *Proxy {
	p := &Proxy{kafka: kafka, moved: map[string]string{}}
	listeners := map[string]net.Listener{}
	var addrs []string
	for server := range strings.SplitSeq(servers, ",") {
		l, err := net.Listen("tcp", "127.0.0.1:0")
		Check(t, err)
		t.Cleanup(func() { _ = l.Close() })
		listeners[server] = l
		addrs = append(addrs, l.Addr().String())
		p.moved[onWire(server)] = onWire(l.Addr().String())
	}
	for server, l := range listeners {
		go p.accept(l, server)
	}
	p.Addr = strings.Join(addrs, ",")
	t.Cleanup(func() { p.SetDown(true) })
	return p
}

func onWire(addr string) string {
	parsed := netip.MustParseAddrPort(addr)
	return string(binary.BigEndian.AppendUint32([]byte(parsed.Addr().String()), uint32(parsed.Port())))
}

// SetDelay adds to every round trip, half in each direction, without limiting bandwidth.
func (p *Proxy) SetDelay(roundTrip time.Duration) { p.delay.Store(int64(roundTrip / 2)) }

// SetFilter installs a filter on a cluster's proxy; nil removes it.
func (p *Proxy) SetFilter(f Filter) { p.filter.Store(&f) }

// Cut drops the open links. New ones are accepted.
func (p *Proxy) Cut() {
	for conn := range p.conns.Range {
		_ = conn.(net.Conn).Close()
	}
}

// SetDown drops the open links and every new one, until it is called with false.
func (p *Proxy) SetDown(down bool) {
	if p.down.Store(down); down {
		p.Cut()
	}
}

func (p *Proxy) accept(l net.Listener, server string) {
	for {
		client, err := l.Accept()
		if err != nil {
			return
		}
		go p.link(client, server)
	}
}

func (p *Proxy) link(client net.Conn, addr string) {
	defer client.Close()
	p.conns.Store(client, true)
	defer p.conns.Delete(client)
	if p.down.Load() {
		return
	}
	server, err := net.Dial("tcp", addr)
	if err != nil {
		return
	}
	defer server.Close()
	if !p.kafka {
		go p.pump(server, chunks(client))
		p.pump(client, chunks(server))
		return
	}
	var asked sync.Map // correlation id to Exchange
	go p.pump(server, func() []byte {
		frame := readFrame(client)
		if len(frame) >= 12 {
			key, version := binary.BigEndian.Uint16(frame[4:]), binary.BigEndian.Uint16(frame[6:])
			asked.Store(string(frame[8:12]), &Exchange{Key: int16(key), Version: int16(version)})
		}
		return frame
	})
	p.pump(client, func() []byte { return p.response(readFrame(server), &asked) })
}

func (p *Proxy) response(frame []byte, asked *sync.Map) []byte {
	if len(frame) < 8 {
		return nil
	}
	request, ok := asked.LoadAndDelete(string(frame[4:8]))
	if !ok {
		return nil
	}
	x := request.(*Exchange)
	x.Response = frame[4:]
	const metadata, findCoordinator, describeCluster = 3, 10, 60
	// Produce and Fetch responses name a new leader's address in their last bytes.
	names := x.Response[max(0, len(x.Response)-100):]
	if x.Key == metadata || x.Key == findCoordinator || x.Key == describeCluster {
		names = x.Response
	}
	for from, to := range p.moved {
		copy(names, bytes.ReplaceAll(names, []byte(from), []byte(to)))
	}
	if p.shorten(x) != nil {
		return nil
	}
	if filter := p.filter.Load(); filter != nil && *filter != nil && !(*filter)(x) {
		return nil
	}
	if len(x.Response) == len(frame)-4 && &x.Response[0] == &frame[4] {
		return frame
	}
	return append(binary.BigEndian.AppendUint32(nil, uint32(len(x.Response))), x.Response...)
}

// pump writes what next returns, each piece after the delay, until next returns nil.
func (p *Proxy) pump(to net.Conn, next func() []byte) {
	type piece struct {
		data []byte
		due  time.Time
	}
	queue := make(chan piece, 1024)
	go func() {
		defer close(queue)
		for data := next(); data != nil; data = next() {
			queue <- piece{data, time.Now().Add(time.Duration(p.delay.Load()))}
		}
	}()
	defer to.Close()
	for piece := range queue {
		time.Sleep(time.Until(piece.due))
		if _, err := to.Write(piece.data); err != nil {
			_ = to.Close() // which ends the other direction, and so this one
		}
	}
}

func chunks(from io.Reader) func() []byte {
	buf := make([]byte, 256<<10)
	return func() []byte {
		if n, _ := from.Read(buf); n > 0 {
			return bytes.Clone(buf[:n])
		}
		return nil
	}
}

// readFrame returns a length-prefixed frame with its prefix, or nil if the link has ended.
func readFrame(from io.Reader) []byte {
	var prefix [4]byte
	if _, err := io.ReadFull(from, prefix[:]); err != nil {
		return nil
	}
	frame := make([]byte, 4+int(binary.BigEndian.Uint32(prefix[:])))
	copy(frame, prefix[:])
	if _, err := io.ReadFull(from, frame[4:]); err != nil {
		return nil
	}
	return frame
}
