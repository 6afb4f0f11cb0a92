package produce

import (
	"cmp"
	"context"
	"errors"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"lifeboat/internal/batch"
	"lifeboat/internal/kafkaclient"
)

const (
	// requestSize is where a request stops growing.
	requestSize = 2 << 20
	maxWindow   = 256
)

// A link is one connection to a broker, and the lanes that use it.
type link struct {
	writer  *Writer
	addr    string
	flights chan *flight
	conn    *kafkaclient.Conn // used by send alone

	// Guarded by the writer's lock.
	work     sync.Cond
	ready    []*Lane
	inFlight int
	answers  int
	ping     time.Duration // the shortest round trip of any kind
	fastest  time.Duration // the shortest that carried data
}

// A flight is one request.
type flight struct {
	parts []part
	size  int
	call  *kafkaclient.Call
	sent  time.Time
	// near is set on a link known to be short, and hasTurn once the flight may join partitions.
	near, hasTurn bool
}

// A part is one lane's share of a request.
type part struct {
	lane     *Lane
	pieces   []piece
	sequence int32
	first    bool  // of its transaction
	end      int64 // before the part, in Original mode
}

func newLink(w *Writer, addr string) *link {
	l := &link{writer: w, addr: addr, flights: make(chan *flight, maxWindow)}
	l.work.L = &w.mu
	return l
}

// window is how many requests may await their answers: enough to fill the
// wire, and no more, since what waits here shares a request.
func (l *link) window() int {
	return min(2+int(l.ping/(250*time.Microsecond)), maxWindow)
}

// offer lists a lane that has something to send.
func (l *link) offer(lane *Lane) {
	if !lane.listed && lane.sendable() {
		lane.listed = true
		l.ready = append(l.ready, lane)
		l.work.Signal()
	}
}

func (l *link) send(ctx context.Context) {
	defer close(l.flights)
	for f := l.take(); f != nil; f = l.take() {
		if err := l.launch(ctx, f); err != nil {
			l.failFlight(f, err)
			break
		}
		l.flights <- f
	}
	if l.conn != nil {
		l.conn.Close()
	}
}

// take waits for work and forms the next request. It is nil once the writer has ended.
func (l *link) take() *flight {
	w := l.writer
	w.mu.Lock()
	defer w.mu.Unlock()
	for w.err == nil && (len(l.ready) == 0 || l.inFlight >= l.window()) {
		l.work.Wait()
	}
	if w.err != nil {
		return nil
	}
	f := &flight{near: l.answers > 0 && l.ping < shortLink}
	for len(f.parts) < len(l.ready) && f.size < requestSize {
		f.add(l.ready[len(f.parts)], w.options.Mode)
	}
	l.ready = append(l.ready[:0], l.ready[len(f.parts):]...)
	for _, p := range f.parts {
		p.lane.listed = false
		l.offer(p.lane)
	}
	l.inFlight++
	w.open = w.options.Mode == Transactional
	return f
}

func (f *flight) add(lane *Lane, mode Mode) {
	p := part{lane: lane, sequence: lane.sequence, first: mode == Transactional && !lane.joined, end: lane.end}
	from := lane.sent
	for more := true; more; more = mode == Original && lane.sent < len(lane.pieces) && f.size < requestSize {
		f.size += lane.pieces[lane.sent].size
		lane.sent++
	}
	p.pieces = lane.pieces[from:lane.sent]
	if last := p.pieces[len(p.pieces)-1]; mode == Original {
		lane.end = last.parcel.NewEnd
	} else {
		lane.sequence = batch.AddSequence(lane.sequence, last.batch.Count())
	}
	f.parts = append(f.parts, p)
}

func (l *link) launch(ctx context.Context, f *flight) error {
	w := l.writer
	if err := w.pace(ctx, f.size); err != nil {
		return err
	}
	if err := l.connect(ctx); err != nil {
		return err
	}
	if w.options.Mode == Original {
		f.sent, f.call = time.Now(), l.conn.Send(ctx, appendRequest(f))
		return nil
	}
	if err := cmp.Or(w.producer.awaitTurn(ctx, f), w.producer.enlist(ctx, f.parts)); err != nil {
		return err
	}
	req := w.producer.produceRequest(f)
	if check := w.options.BeforeSend; check != nil {
		if err := check(ctx); err != nil {
			return err
		}
	}
	f.sent = time.Now()
	f.call = l.conn.Send(ctx, req, kafkaclient.MaxVersion(w.producer.maxProduceVersion()))
	return nil
}

// connect dials at first, and again after the broker has closed an idle connection.
func (l *link) connect(ctx context.Context) error {
	w := l.writer
	if l.conn != nil {
		w.mu.Lock()
		alone := l.inFlight == 1
		w.mu.Unlock()
		if err := l.conn.Err(); err == nil || !alone {
			return err
		}
	}
	conn, err := w.client.Dial(ctx, l.addr)
	if err != nil {
		return err
	}
	l.conn = conn
	began := time.Now()
	if _, err := conn.Send(ctx, kmsg.NewPtrApiVersionsRequest(), kafkaclient.MaxVersion(0)).Wait(ctx); err != nil {
		return err
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	l.ping, l.answers = time.Since(began), 0
	return nil
}

func (l *link) receive(ctx context.Context) {
	for f := range l.flights {
		resp, err := f.call.Wait(ctx)
		took := time.Since(f.sent)
		l.writer.producer.endTurn(f)
		var answers []answer
		if err == nil {
			answers, err = readAnswers(f, resp)
		}
		if err == nil && deferred(f, answers) {
			err = Sleep(ctx, deferPause)
		}
		if err != nil {
			l.failFlight(f, err)
			continue
		}
		l.settle(f, answers, took)
	}
}

// settle applies a request's answers to its lanes.
func (l *link) settle(f *flight, answers []answer, took time.Duration) {
	w := l.writer
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.err != nil {
		return
	}
	if l.answers == 0 || took < l.fastest {
		l.fastest, l.ping = took, min(l.ping, took)
	}
	l.answers++
	l.inFlight--
	var failures []*LaneError
	for i := range f.parts {
		p := &f.parts[i]
		if err := p.settle(answers[i], w.options); err != nil {
			failures = append(failures, p.lane.failure(err))
		}
		l.offer(p.lane)
	}
	if len(failures) > 0 {
		w.fail(failures[0], failures...)
	}
	l.work.Signal()
	w.progress.Broadcast()
}

func (l *link) failFlight(f *flight, err error) {
	failures := make([]*LaneError, len(f.parts))
	for i, p := range f.parts {
		failures[i] = p.lane.failure(err)
	}
	if culprit, ok := errors.AsType[*LaneError](err); ok {
		failures = []*LaneError{culprit}
	}
	l.writer.mu.Lock()
	defer l.writer.mu.Unlock()
	l.writer.fail(failures[0], failures...)
}

func (l *Lane) failure(err error) *LaneError { return &LaneError{l.to.Topic, l.to.Partition, err} }
