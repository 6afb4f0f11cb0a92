package broker

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"time"

	"github.com/twmb/franz-go/pkg/kbin"
	"github.com/twmb/franz-go/pkg/kmsg"

	"lifeboat/broker/log"
	"lifeboat/internal/standby"
)

// serveOne reads one request and answers it, or queues its answer.
func (s *session) serveOne() error {
	size, err := s.nextSize()
	if err != nil {
		return err
	}
	frame, err := s.frames.get(s.ctx, size)
	if err != nil {
		return err
	}
	release := func() {
		if frame != nil {
			s.frames.put(frame)
			frame = nil
		}
	}
	defer release()
	if s.in.Buffered() < size {
		if err := s.conn.SetReadDeadline(time.Now().Add(stallTimeout)); err != nil {
			return err
		}
	}
	if _, err := io.ReadFull(s.in, *frame); err != nil {
		return err
	}
	if s.bareSASL {
		return s.bareToken(*frame)
	}
	return s.dispatch(*frame, release)
}

// nextSize waits for a frame and refuses one that is too large before reading it.
func (s *session) nextSize() (int, error) {
	deadline, limit := time.Now().Add(s.limits.idle), s.limits.requestBytes
	if !s.loggedIn {
		deadline, limit = s.loginBy, maxLoginRequestBytes
	}
	if err := s.conn.SetReadDeadline(deadline); err != nil {
		return 0, err
	}
	head, err := s.in.Peek(4)
	if err != nil {
		return 0, err
	}
	if head[0] == 0x16 && head[1] == 3 && s.tls == nil {
		return 0, errors.New("the client speaks TLS, and the broker has no tls configured")
	}
	size := int64(int32(binary.BigEndian.Uint32(head)))
	if size > maxControlRequestBytes && size <= limit {
		if head, err = s.in.Peek(6); err != nil {
			return 0, err
		}
		if !apis[int16(binary.BigEndian.Uint16(head[4:]))].bulk {
			limit = maxControlRequestBytes
		}
	}
	if size < 1 || size > limit {
		return 0, fmt.Errorf("a request of %d bytes is outside the limit of %d", size, limit)
	}
	_, err = s.in.Discard(4)
	return int(size), err
}

// dispatch handles a frame. It calls release as soon as it is done with the bytes.
func (s *session) dispatch(frame []byte, release func()) error {
	in := kbin.Reader{Src: frame}
	key, version := in.Int16(), in.Int16()
	s.correlation = in.Int32()
	if id := in.Span(int(max(in.Int16(), 0))); string(id) != s.clientID {
		s.clientID = string(id)
	}
	api, known := apis[key]
	switch {
	case !in.Ok():
		return errors.New("a request's header is malformed")
	case key == kmsg.ApiVersions.Int16() && version > api.max:
		s.unanswered.Wait()
		return s.send(s.correlation, tooNewAPIVersions())
	case !known || version < api.min || version > api.max:
		return fmt.Errorf("version %d of request %d (%s) is not supported", version, key, kmsg.NameForKey(key))
	case key != kmsg.ApiVersions.Int16() && !s.awaitJoined():
		return errNotJoined // and the client tries another node
	case !s.loggedIn && !api.beforeLogin:
		return fmt.Errorf("it sent %s without logging in; the broker requires SASL", kmsg.NameForKey(key))
	}
	s.counters.requests.Add(1)
	request := api.newRequest()
	if request.SetVersion(version); request.IsFlexible() {
		kmsg.SkipTags(&in)
	}
	if err := errors.Join(api.decode(request, in.Src), in.Complete()); err != nil {
		return fmt.Errorf("a %s request is refused: %w", kmsg.NameForKey(key), err)
	}
	if !api.bulk {
		release()
		s.unanswered.Wait()
	}
	r := api.handle(s, request)
	release()
	return s.answer(r)
}

func (a *api) decode(request kmsg.Request, body []byte) error {
	if _, own := request.(*standby.Request); !own { // ours allocates only for what is there
		if err := a.shapes[request.GetVersion()]().Check(body); err != nil {
			return err
		}
	}
	if !a.bulk {
		body = bytes.Clone(body) // handlers keep parts of it
	}
	return request.ReadFrom(body)
}

// reply is a handler's outcome.
type reply struct {
	response kmsg.Response // nil if there is nothing more to send
	// With settle set, the reply waits for ticket. settle is then given the
	// outcome; it waits for followers and puts failures into the response.
	ticket      log.Ticket
	settle      func(error)
	correlation int32
}

// answer sends a reply. One that must wait for the disk or for followers is queued, so that the
// writes behind it are read meanwhile and share its sync.
func (s *session) answer(r reply) error {
	r.correlation = s.correlation
	if r.settle == nil || s.config.Fsync != nil && !*s.config.Fsync && s.quorum == nil {
		return s.finish(r)
	}
	if s.waiting == nil {
		s.waiting = make(chan reply, maxPipelined)
		s.running.Go(s.answerWaiting)
	}
	s.unanswered.Add(1)
	s.waiting <- r
	return nil
}

func (s *session) answerWaiting() {
	for r := range s.waiting {
		if s.finish(r) != nil {
			s.disconnect()
		}
		s.unanswered.Done()
	}
}

func (s *session) finish(r reply) error {
	if r.settle != nil {
		r.settle(s.store.Wait(r.ticket))
	}
	if r.response == nil {
		return nil
	}
	return s.send(r.correlation, r.response)
}

// beginFrame returns the session's buffer with a response header in it.
func (s *session) beginFrame(correlation int32, tagged bool) []byte {
	buf := kbin.AppendInt32(append(s.out[:0], 0, 0, 0, 0), correlation)
	if tagged {
		buf = append(buf, 0)
	}
	return buf
}

func (s *session) keepBuffer(buf []byte) {
	const largestKept = 256 << 10
	if cap(buf) <= largestKept {
		s.out = buf
	}
}

func (s *session) send(correlation int32, response kmsg.Response) error {
	// A client reads ApiVersions before it knows whether the broker has tags.
	buf := response.AppendTo(s.beginFrame(correlation, response.IsFlexible() && response.Key() != kmsg.ApiVersions.Int16()))
	binary.BigEndian.PutUint32(buf, uint32(len(buf)-4))
	s.keepBuffer(buf)
	return s.write(buf)
}

func (s *session) write(data []byte) error {
	if err := s.conn.SetWriteDeadline(time.Now().Add(s.limits.idle)); err != nil {
		return err
	}
	_, err := s.conn.Write(data)
	return err
}
