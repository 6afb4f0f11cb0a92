package exec

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"sync/atomic"
	"time"

	"lifeboat/connectors"
	"lifeboat/connectors/format"
)

func init() {
	connectors.RegisterSink(connectors.Info{
		Name:      "exec",
		Summary:   "Gives records to a program's standard input.",
		Guarantee: "At least once: a position is stored only after the program has answered a flush.",
	}, NewSink)
}

// SinkConfig configures the exec sink.
type SinkConfig struct {
	Program `yaml:",inline"`

	Timeout time.Duration `yaml:"timeout" doc:"How long the program may take to read on or to answer a flush before it is started again."`
}

// Defaults fills in what a config may leave out.
func (c *SinkConfig) Defaults() { c.Timeout = time.Minute }

// Validate reports settings that cannot work.
func (c *SinkConfig) Validate() error {
	if c.Timeout <= 0 {
		return errors.New("timeout must be above 0")
	}
	return nil
}

// A reply is a line from the program.
type reply struct {
	Type      string `json:"type"`
	Topic     string `json:"topic"`
	Partition int32  `json:"partition"`
	Offset    int64  `json:"offset"`
	Error     string `json:"error"`
}

// An address is a record as the program knows it.
type address struct {
	topic     string
	partition int32
	offset    int64
}

// An answer is all that the program said up to one "flushed".
type answer struct {
	rejected map[address]string
	err      error
}

type sink struct {
	config SinkConfig
	env    *connectors.Env
	reader connectors.Reader
	lines  []byte

	process *process
	answers chan answer
	given   atomic.Int64        // the records in held
	held    []*connectors.Chunk // the program may yet reject their records
}

// NewSink returns a sink that starts its program when it is opened.
func NewSink(config SinkConfig, env *connectors.Env) (connectors.Sink, error) {
	return &sink{config: config, env: env}, nil
}

// CheckShards allows shards, each of which runs the program.
func (*sink) CheckShards() error { return nil }

func (s *sink) Open(ctx context.Context) (connectors.Positions, error) {
	_ = s.Close() // it cannot fail
	p, err := s.config.start(s.env)
	if err != nil {
		return nil, err
	}
	s.process, s.answers = p, make(chan answer, 1)
	go listen(p, &s.given, s.answers)
	start, err := json.Marshal(notice{Type: "start", Version: protocolVersion, Pipeline: s.env.Pipeline})
	if err != nil {
		return nil, err
	}
	return nil, s.send(ctx, append(start, '\n'))
}

// listen keeps reading, so that a program is never stuck writing while the sink is too.
func listen(p *process, given *atomic.Int64, answers chan<- answer) {
	defer close(answers)
	next := answer{rejected: map[address]string{}}
	for m := new(connectors.Message); next.err == nil; {
		var r reply
		unread := p.lines.Next(m)
		if errors.Is(unread, io.EOF) || errors.Is(unread, os.ErrClosed) {
			return
		}
		switch err := json.Unmarshal(m.Value, &r); {
		case unread != nil:
			next.err = fmt.Errorf("read from the program %s: %w", p.name, unread)
		case len(bytes.TrimSpace(m.Value)) == 0:
			continue
		case err == nil && r.Type == "reject" && int64(len(next.rejected)) > given.Load():
			next.err = p.broken(m.Offset, errors.New("it rejects more records than it was given since the last flush"))
		case err == nil && r.Type == "reject":
			next.rejected[address{r.Topic, r.Partition, r.Offset}] = fmt.Sprintf("%.1000s", cmp.Or(r.Error, "the program rejected it"))
			continue
		case err != nil || r.Type != "flushed":
			next.err = p.broken(m.Offset, errors.New(`want {"type":"flushed"} or {"type":"reject",...}; print anything else to standard error`))
		}
		if next.err != nil {
			go p.stop()
		}
		select {
		case answers <- next:
			next.rejected = map[address]string{}
		default: // an answer that nobody asked for is already waiting, and send reports it
			return
		}
	}
}

func (s *sink) Write(ctx context.Context, c *connectors.Chunk) error {
	const enough = 64 << 10
	s.held, s.lines = append(s.held, c), s.lines[:0]
	s.given.Add(c.Count())
	err := s.reader.Each(c, func(r *connectors.Record) (err error) {
		if s.lines = append(format.AppendRecord(s.lines, r), '\n'); len(s.lines) >= enough {
			err, s.lines = s.send(ctx, s.lines), s.lines[:0]
		}
		return err
	})
	if err != nil {
		return err
	}
	return s.send(ctx, s.lines)
}

func (s *sink) send(ctx context.Context, lines []byte) error {
	defer s.process.stopWith(ctx)()
	select {
	case early, open := <-s.answers:
		if open {
			return cmp.Or(early.err, fmt.Errorf(`the program %s said "flushed" without being asked`, s.process.name))
		}
	default:
	}
	err := s.process.stdin.SetWriteDeadline(time.Now().Add(s.config.Timeout))
	if err == nil {
		_, err = s.process.stdin.Write(lines)
	}
	if errors.Is(err, os.ErrDeadlineExceeded) {
		return connectors.Retriable(fmt.Errorf("the program %s read nothing for %s", s.process.name, s.config.Timeout))
	} else if err != nil {
		return s.gone()
	}
	return nil
}

// gone explains a program that has stopped talking.
func (s *sink) gone() error {
	outcome := s.process.outcome()
	return cmp.Or((<-s.answers).err, outcome, connectors.Retriable(fmt.Errorf("the program %s ended before it had answered a flush", s.process.name)))
}

func (s *sink) Flush(ctx context.Context) error {
	if len(s.held) == 0 {
		return nil
	}
	defer s.release()
	if err := s.send(ctx, []byte(`{"type":"flush"}`+"\n")); err != nil {
		return err
	}
	select {
	case a, open := <-s.answers:
		if !open {
			return s.gone()
		} else if a.err != nil {
			return a.err
		}
		return s.reject(ctx, a.rejected)
	case <-time.After(s.config.Timeout):
		return connectors.Retriable(fmt.Errorf(`the program %s did not answer a flush within %s; it must print {"type":"flushed"} and flush its output`, s.process.name, s.config.Timeout))
	case <-ctx.Done():
		return context.Cause(ctx)
	}
}

func (s *sink) reject(ctx context.Context, rejected map[address]string) error {
	if len(rejected) == 0 {
		return nil
	}
	var bad []*connectors.RecordError
	for _, c := range s.held {
		err := s.reader.Each(c, func(r *connectors.Record) error {
			if why, ok := rejected[address{r.Topic, r.Partition.Index, r.Offset}]; ok {
				bad = append(bad, connectors.NewRecordError(r, errors.New(why)))
			}
			return nil
		})
		if err != nil {
			return err
		}
	}
	if len(bad) < len(rejected) {
		return fmt.Errorf("the program %s rejected a record that it was not given since the last flush; copy its topic, partition and offset", s.process.name)
	}
	return s.env.Reject(ctx, bad...)
}

func (s *sink) release() {
	for _, c := range s.held {
		c.Release()
	}
	s.held = nil
	s.given.Store(0)
}

func (s *sink) Close() error {
	if s.release(); s.process != nil {
		s.process.stop()
	}
	return nil
}
