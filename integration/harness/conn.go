package harness

import (
	"bufio"
	"net"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"
)

// Conn is a bare connection to one broker. Requests go out in order, at the version set on them,
// with no retries. One goroutine may Send while another Receives.
type Conn struct {
	conn   net.Conn
	reader *bufio.Reader
	frame  []byte
	sent   int32
}

// Dial connects to a broker that the test started.
func Dial(t T, addr string) *Conn {
	t.Helper()
	conn, err := net.Dial("tcp", addr)
	Check(t, err)
	t.Cleanup(func() { _ = conn.Close() })
	return &Conn{conn: conn, reader: bufio.NewReader(conn)}
}

var formatter = kmsg.NewRequestFormatter(kmsg.FormatterClientID("harness"))

// Send writes a request without waiting for its response.
func (c *Conn) Send(req kmsg.Request) error {
	c.sent++
	c.frame = formatter.AppendRequest(c.frame[:0], req, c.sent)
	_, err := c.conn.Write(c.frame)
	return err
}

// Receive decodes the next response into resp, whose version must be that of its request.
func (c *Conn) Receive(resp kmsg.Response) error {
	if err := c.conn.SetReadDeadline(time.Now().Add(Patience)); err != nil {
		return err
	}
	frame := readFrame(c.reader)
	if frame == nil {
		return net.ErrClosed
	}
	return resp.ReadFrom(frame[4+headerLength(resp):])
}

// Request sends a request and waits for its response.
func (c *Conn) Request(req kmsg.Request) (kmsg.Response, error) {
	if err := c.Send(req); err != nil {
		return nil, err
	}
	resp := req.ResponseKind()
	return resp, c.Receive(resp)
}

// headerLength covers the correlation id and, where there is one, an empty list of tags.
func headerLength(resp kmsg.Response) int {
	if resp.IsFlexible() && resp.Key() != kmsg.ApiVersions.Int16() {
		return 5
	}
	return 4
}
