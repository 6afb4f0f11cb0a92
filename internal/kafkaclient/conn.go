package kafkaclient

import (
	"bufio"
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"net"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kbin"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// maxResponse is far above any real response, and stops a peer that does not
// speak Kafka from having its greeting read as a length.
const maxResponse = 256 << 20

// A Conn is one connection to one broker. Requests reach the broker in the
// order of the Send calls, and any number may await their answers. The first
// failure ends the connection and fails every unanswered call: nothing is ever
// sent twice. It is safe for concurrent use.
type Conn struct {
	addr   string
	client *Client
	socket net.Conn
	done   chan struct{} // closed when the reader has ended

	versions map[int16]versionRange
	features map[string]int16

	sending      sync.Mutex // guards the fields below, and the order on the wire
	frame        frame
	correlation  int32
	authenticate time.Time // when the SASL session must be renewed; zero for never
	last         *Call

	mu      sync.Mutex
	pending []*Call
	err     error
}

// A Call is a request that has been sent.
type Call struct {
	correlation int32
	response    kmsg.Response
	alloc       func(size int) ([]byte, error)
	err         error
	done        chan struct{}
}

// Done is closed when Wait would no longer block.
func (c *Call) Done() <-chan struct{} { return c.done }

// Wait returns the answer. Giving up through ctx leaves the connection as it is.
func (c *Call) Wait(ctx context.Context) (kmsg.Response, error) {
	select {
	case <-c.done:
		if c.err != nil {
			return nil, c.err
		}
		return c.response, nil
	case <-ctx.Done():
		return nil, context.Cause(ctx)
	}
}

func failedCall(err error) *Call {
	call := &Call{err: err, done: make(chan struct{})}
	close(call.done)
	return call
}

// A SendOption adjusts one request.
type SendOption func(*sendOptions)

type sendOptions struct {
	maxVersion int16
	alloc      func(size int) ([]byte, error)
}

// MaxVersion caps the request's version, which is otherwise the highest that both sides know.
func MaxVersion(version int16) SendOption {
	return func(o *sendOptions) { o.maxVersion = min(o.maxVersion, version) }
}

// Into has the response read into the bytes that alloc returns, which the
// response's records then point into. While alloc blocks, nothing is read.
func Into(alloc func(size int) ([]byte, error)) SendOption {
	return func(o *sendOptions) { o.alloc = alloc }
}

// Send writes a request that expects an answer, and sets its version. When Send
// returns, the caller may reuse the request and its batches. If ctx ends during
// the write, so does the connection.
func (c *Conn) Send(ctx context.Context, req kmsg.Request, options ...SendOption) *Call {
	c.sending.Lock()
	defer c.sending.Unlock()
	if !c.authenticate.IsZero() && time.Now().After(c.authenticate) {
		if err := c.renewSession(ctx); err != nil {
			c.fail(err)
		}
	}
	return c.send(ctx, req, options...)
}

// Request sends a request and waits for its answer.
func (c *Conn) Request(ctx context.Context, req kmsg.Request) (kmsg.Response, error) {
	return c.Send(ctx, req).Wait(ctx)
}

func (c *Conn) send(ctx context.Context, req kmsg.Request, options ...SendOption) *Call {
	o := sendOptions{maxVersion: req.MaxVersion()}
	for _, apply := range options {
		apply(&o)
	}
	if err := c.setVersion(req, o.maxVersion); err != nil {
		return failedCall(err)
	}
	c.correlation++
	call := &Call{correlation: c.correlation, response: req.ResponseKind(), alloc: o.alloc, done: make(chan struct{})}
	buffers, size := c.frame.encode(req, c.correlation)
	if err := c.enqueue(call, size); err != nil {
		return failedCall(err)
	}
	c.last = call
	defer context.AfterFunc(ctx, func() { c.fail(context.Cause(ctx)) })()
	if _, err := buffers.WriteTo(c.socket); err != nil {
		c.fail(err)
	}
	return call
}

func (c *Conn) enqueue(call *Call, size int) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.err != nil {
		return c.err
	}
	c.pending = append(c.pending, call)
	return c.socket.SetDeadline(deadline(size))
}

// deadline allows a broker its own request timeout, and a slow link its time for size bytes.
func deadline(size int) time.Time {
	const slowestBytesPerSecond = 32 << 10
	return time.Now().Add(45*time.Second + time.Duration(size/slowestBytesPerSecond)*time.Second)
}

// Err returns why the connection has ended, or nil while it is usable. A
// broker closes connections that stay idle.
func (c *Conn) Err() error {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.err
}

// Close ends the connection and fails unanswered calls. It waits for a running
// [Into] function to return.
func (c *Conn) Close() {
	c.fail(net.ErrClosed)
	<-c.done
}

func (c *Conn) fail(err error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.err == nil {
		c.err = fmt.Errorf("broker %s: %w", c.addr, err)
		_ = c.socket.Close() // the first error is the one that counts
	}
}

// read answers the pending calls in order until the connection ends.
func (c *Conn) read() {
	defer close(c.done)
	in := bufio.NewReaderSize(c.socket, 16<<10)
	var err error
	for err == nil {
		err = c.readResponse(in)
	}
	c.fail(err)
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, call := range c.pending {
		call.err = c.err
		close(call.done)
	}
	c.pending = nil
}

var errNotKafka = errors.New("the answer is not Kafka's protocol; check the port and the tls setting")

func (c *Conn) readResponse(in io.Reader) error {
	var head [8]byte
	if _, err := io.ReadFull(in, head[:]); err != nil {
		return err
	}
	size, correlation := int(binary.BigEndian.Uint32(head[:]))-4, int32(binary.BigEndian.Uint32(head[4:]))
	call := c.oldest()
	if call == nil || call.correlation != correlation || size < 0 || size > maxResponse {
		return errNotKafka
	}
	body, err := call.allocate(size)
	if err != nil {
		return err
	}
	if err := c.socket.SetDeadline(deadline(size)); err != nil {
		return err
	}
	if _, err := io.ReadFull(in, body); err != nil {
		return err
	}
	if err := decode(call.response, body); err != nil {
		return fmt.Errorf("%w: %w", errNotKafka, err)
	}
	return c.answer(call)
}

func (c *Call) allocate(size int) ([]byte, error) {
	if c.alloc == nil {
		return make([]byte, size), nil
	}
	return c.alloc(size)
}

func (c *Conn) oldest() *Call {
	c.mu.Lock()
	defer c.mu.Unlock()
	if len(c.pending) == 0 {
		return nil
	}
	return c.pending[0]
}

func (c *Conn) answer(call *Call) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.pending[0], c.pending = nil, c.pending[1:]
	close(call.done)
	if len(c.pending) == 0 {
		return c.socket.SetDeadline(time.Time{})
	}
	return nil
}

func decode(response kmsg.Response, body []byte) error {
	if versions, ok := response.(*kmsg.ApiVersionsResponse); ok {
		return decodeVersions(versions, body)
	}
	if response.IsFlexible() {
		header := kbin.Reader{Src: body}
		kmsg.SkipTags(&header)
		body = header.Src
	}
	return response.ReadFrom(body)
}
