package peer

import (
	"context"
	"encoding/gob"
	"errors"
	"net"
)

const callService = "call"

// line is a connection that carries one call at a time.
type line struct {
	net.Conn
	out *gob.Encoder
	in  *gob.Decoder
}

func newLine(conn net.Conn) *line { return &line{conn, gob.NewEncoder(conn), gob.NewDecoder(conn)} }

type method func(ctx context.Context, l *line) error

// Method names a call and fixes its types. Calls must be safe to repeat.
type Method[Args, Result any] string

// Handle has the node answer the method.
func (m Method[Args, Result]) Handle(n *Network, handle func(context.Context, Args) Result) {
	n.mu.Lock()
	defer n.mu.Unlock()
	n.methods[string(m)] = func(ctx context.Context, l *line) error {
		var args Args
		if err := l.in.Decode(&args); err != nil {
			return err
		}
		return l.out.Encode(handle(ctx, args))
	}
}

func (n *Network) answer(ctx context.Context, _ int32, conn net.Conn) {
	l := newLine(conn)
	for {
		var name string
		if l.in.Decode(&name) != nil {
			return
		}
		n.mu.Lock()
		handle := n.methods[name]
		n.mu.Unlock()
		if handle == nil || handle(ctx, l) != nil {
			return
		}
	}
}

// Call runs the method on a node. After an error it may or may not have run.
func (m Method[Args, Result]) Call(ctx context.Context, n *Network, node int32, args Args) (result Result, err error) {
	l := n.takeLine(node)
	if l != nil {
		if err = n.exchange(ctx, node, l, string(m), args, &result); err == nil || ctx.Err() != nil {
			return result, err
		}
	}
	conn, err := n.Dial(ctx, node, callService) // a kept line may have died with the other node's last run
	if err != nil {
		return result, err
	}
	err = n.exchange(ctx, node, newLine(conn), string(m), args, &result)
	return result, err
}

func (n *Network) exchange(ctx context.Context, node int32, l *line, name string, args, result any) error {
	const maxIdle = 16
	stop := context.AfterFunc(ctx, func() { _ = l.Close() })
	err := errors.Join(l.out.Encode(name), l.out.Encode(args))
	if err == nil {
		err = l.in.Decode(result)
	}
	n.mu.Lock()
	defer n.mu.Unlock()
	if stop() && err == nil && len(n.idle[node]) < maxIdle && n.ctx.Err() == nil {
		n.idle[node] = append(n.idle[node], l)
		return nil
	}
	if _ = l.Close(); err != nil {
		n.hangUp(node)
	}
	return err
}

func (n *Network) takeLine(node int32) *line {
	n.mu.Lock()
	defer n.mu.Unlock()
	lines := n.idle[node]
	if len(lines) == 0 {
		return nil
	}
	n.idle[node] = lines[:len(lines)-1]
	return lines[len(lines)-1]
}

func (n *Network) hangUp(node int32) {
	for _, l := range n.idle[node] {
		_ = l.Close()
	}
	delete(n.idle, node)
}
