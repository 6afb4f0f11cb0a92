package exec

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"io"
	"sync"

	"lifeboat/connectors"
	"lifeboat/connectors/format"
	"lifeboat/internal/jsonscan"
)

func init() {
	connectors.RegisterSource(connectors.Info{
		Name:      "exec",
		Summary:   "Takes records from a program's standard output.",
		Guarantee: "The program is started with the cursor of the last record stored, so each record is delivered as surely as the sink allows.",
	}, NewSource)
}

// SourceConfig configures the exec source.
type SourceConfig struct {
	Program `yaml:",inline"`

	Topic string `yaml:"topic" doc:"The topic that the records belong to."`
}

// Defaults fills in what a config may leave out.
func (c *SourceConfig) Defaults() { c.Topic = "exec" }

// Validate reports settings that cannot work.
func (c *SourceConfig) Validate() error { return connectors.CheckTopic(c.Topic) }

// A notice is a line to the program that is not a record.
type notice struct {
	Type     string  `json:"type"`
	Version  int     `json:"version,omitempty"`
	Pipeline string  `json:"pipeline,omitempty"`
	Once     *bool   `json:"once,omitempty"`
	Cursor   *string `json:"cursor,omitempty"`
}

type source struct {
	config    SourceConfig
	env       *connectors.Env
	partition connectors.Partition
	batcher   connectors.Batcher
	acks      chan string // holds the latest, so that a program need not read them
}

// NewSource returns a source that starts its program when it is read.
func NewSource(config SourceConfig, env *connectors.Env) (connectors.Source, error) {
	return &source{config: config, env: env, partition: connectors.Partition{Topic: config.Topic}, acks: make(chan string, 1)}, nil
}

func (*source) Close() error { return nil }

func (s *source) Ack(_ context.Context, durable connectors.Positions) error {
	select {
	case <-s.acks:
	default:
	}
	if cursor := durable[s.partition].Cursor; cursor != "" {
		s.acks <- cursor
	}
	return nil
}

func (s *source) Read(ctx context.Context, out connectors.Output) error {
	p, err := s.config.start(s.env)
	if err != nil {
		return err
	}
	at := out.Positions()[s.partition]
	var telling sync.WaitGroup
	defer telling.Wait()
	defer p.stop()
	defer p.stopWith(ctx)()
	telling.Go(func() { s.tell(p, at.Cursor) })
	for {
		if at, err = s.next(ctx, out, p, at); errors.Is(err, io.EOF) {
			return p.outcome()
		} else if err != nil {
			return err
		}
	}
}

// tell writes to the program for as long as it listens.
func (s *source) tell(p *process, cursor string) {
	to := json.NewEncoder(p.stdin)
	err := to.Encode(notice{Type: "start", Version: protocolVersion, Pipeline: s.env.Pipeline, Once: &s.env.Once, Cursor: &cursor})
	for err == nil {
		select {
		case cursor = <-s.acks:
			err = to.Encode(notice{Type: "ack", Cursor: &cursor})
		case <-p.ended:
			return
		}
	}
}

// next sends the records that are in hand, and returns the position after them.
func (s *source) next(ctx context.Context, out connectors.Output, p *process, at connectors.Position) (connectors.Position, error) {
	at.Started, at.LeaderEpoch = true, -1
	var before []connectors.Position
	var end error
	for p.lines.Growing = true; end == nil && (len(before) == 0 || p.lines.Ready() && !s.batcher.Full()); {
		next := at
		if end = s.take(p, &next); next.Offset > at.Offset {
			before, at = append(before, at), next
		}
	}
	if len(before) == 0 {
		return at, end
	}
	c, err := s.batcher.Chunk(ctx, s.env.Memory, s.partition, at)
	if err != nil {
		return at, err
	}
	c.Before = func(offset int64) connectors.Position { return before[offset-before[0].Offset] }
	if err := out.Write(ctx, c); err != nil {
		return at, err
	}
	return at, end
}

// take reads a line and, if it is a record, adds it and moves at past it.
func (s *source) take(p *process, at *connectors.Position) error {
	var m connectors.Message
	err := p.lines.Next(&m)
	if errors.Is(err, io.EOF) && p.lines.Unfinished() && p.outcome() == nil {
		return p.broken(p.lines.Place().Lines+1, errors.New("it has no line break"))
	} else if err != nil || len(bytes.TrimSpace(m.Value)) == 0 {
		return err
	}
	cursor := at.Cursor
	err = format.ParseRecord(m.Value, &m, func(name []byte, in *jsonscan.Scanner) error {
		if string(name) != "cursor" {
			return format.ErrUnknownMember
		}
		text, err := in.Text()
		cursor = string(text)
		return err
	})
	if err != nil {
		return p.broken(m.Offset, err)
	}
	m.Offset = at.Offset
	s.batcher.Add(&m)
	at.Offset, at.Cursor = at.Offset+1, cursor
	return nil
}
