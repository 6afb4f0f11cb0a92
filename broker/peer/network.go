// Package peer connects the nodes of a cluster to each other.
//
// No byte of a connection reaches a service before both ends have proved that
// they hold the cluster's secret, speak the same version and belong to the same
// cluster. Under TLS the proofs cover the session's keys, so the secret also
// vouches for the other end's certificate and no authority is needed.
package peer

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"sync"
	"time"
)

// Config describes one node's end.
type Config struct {
	Node   int32
	Listen string
	Secret string
	TLS    *tls.Config // the server's side, or nil for none
	// Address returns where a node listens, or "".
	Address func(node int32) string
	// Cluster returns the cluster's id, or "" while this node does not know it.
	Cluster func() string
	Logger  *slog.Logger
}

// Service handles a connection from another node. It need not close it.
type Service func(ctx context.Context, from int32, conn net.Conn)

// Network is a node's listener and its connections.
type Network struct {
	config   Config
	listener net.Listener
	ctx      context.Context
	cancel   context.CancelFunc
	running  sync.WaitGroup

	mu       sync.Mutex
	services map[string]Service
	methods  map[string]method
	idle     map[int32][]*line
	warned   time.Time
}

// Listen begins to accept other nodes. A service is refused until it is offered.
func Listen(config Config) (*Network, error) {
	n := &Network{config: config, methods: map[string]method{}, idle: map[int32][]*line{}}
	n.services = map[string]Service{callService: n.answer}
	n.ctx, n.cancel = context.WithCancel(context.Background())
	var err error
	if n.listener, err = new(net.ListenConfig).Listen(n.ctx, "tcp", config.Listen); err != nil {
		n.cancel()
		return nil, fmt.Errorf("%w; this node's entry in peers must be an address of its own", err)
	}
	n.running.Go(n.accept)
	return n, nil
}

// Offer makes a service available under a name.
func (n *Network) Offer(name string, service Service) {
	n.mu.Lock()
	defer n.mu.Unlock()
	n.services[name] = service
}

func (n *Network) accept() {
	const maxHandshakes = 64
	handshakes := make(chan struct{}, maxHandshakes)
	for {
		handshakes <- struct{}{}
		socket, err := n.listener.Accept()
		if errors.Is(err, net.ErrClosed) {
			return
		} else if err != nil {
			<-handshakes
			time.Sleep(50 * time.Millisecond) // most likely out of file descriptors
			continue
		}
		n.running.Go(func() {
			defer socket.Close()
			defer context.AfterFunc(n.ctx, func() { _ = socket.Close() })()
			conn, from, service, err := n.admit(socket)
			if <-handshakes; err == nil {
				service(n.ctx, from, conn)
			} else {
				n.warn("a connection to the peer address was refused", socket.RemoteAddr().String(), err)
			}
		})
	}
}

// warn reports a refusal that somebody must mend, at most once in a while.
func (n *Network) warn(message, address string, err error) {
	n.mu.Lock()
	defer n.mu.Unlock()
	if _, lasting := errors.AsType[mismatch](err); lasting && time.Since(n.warned) > 10*time.Second {
		n.warned = time.Now()
		n.config.Logger.Warn(message, "address", address, "reason", err)
	}
}

// Dial connects to a service of another node. The context bounds only the dialling.
func (n *Network) Dial(ctx context.Context, node int32, service string) (net.Conn, error) {
	address := n.config.Address(node)
	if address == "" {
		return nil, fmt.Errorf("the address of node %d is not known", node)
	}
	socket, err := (&net.Dialer{Timeout: handshakeTimeout}).DialContext(ctx, "tcp", address)
	if err != nil {
		return nil, err
	}
	stop := context.AfterFunc(ctx, func() { _ = socket.Close() })
	conn, err := n.introduce(socket, node, service)
	if stopped := stop(); err != nil || !stopped {
		n.warn("another node refused this one", address, err)
		return nil, errors.Join(err, ctx.Err(), socket.Close())
	}
	return conn, nil
}

// Close ends every connection that it accepted or keeps for calls, and waits for the services.
func (n *Network) Close() error {
	n.cancel()
	err := n.listener.Close()
	n.running.Wait()
	n.mu.Lock()
	defer n.mu.Unlock()
	for node := range n.idle {
		n.hangUp(node)
	}
	return err
}
