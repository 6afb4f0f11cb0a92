// Package file reads and writes local files of lines, and standard input and output.
//
// The sink commits a file's length together with its positions, and cuts off
// whatever a crash left beyond that length. The source knows a file by its inode
// and by checksums of what it has read, so it follows one through a rename or a
// copy and never takes another's content for it.
package file

import (
	"context"
	"errors"
	"io"
	"sync"
	"sync/atomic"
	"time"

	"lifeboat/connectors"
	"lifeboat/connectors/format"
)

func init() {
	connectors.RegisterSink(connectors.Info{
		Name:      "file",
		Summary:   "Appends a line for each record to a file, or to standard output.",
		Guarantee: "Exactly once: positions and length are kept in PATH.state, and an uncommitted tail is cut on restart. At least once on standard output.",
	}, NewSink)
}

// standardStream is the path that stands for standard input or output.
const standardStream = "-"

// SinkConfig configures the file sink.
type SinkConfig struct {
	Path          string `yaml:"path" required:"true" path:"true" doc:"The file, or - for standard output. A name that ends in .gz or .zst is compressed."`
	format.Config `yaml:",inline"`

	Rotate Rotation `yaml:"rotate" doc:"When to rename the file, out.jsonl to out.000001.jsonl and so on, and begin a new one. A renamed file is complete."`
}

// Rotation says when a file is complete.
type Rotation struct {
	Size  connectors.Size `yaml:"size" doc:"Once the file has reached this size."`
	Every time.Duration   `yaml:"every" doc:"Once its first record was written this long ago."`
}

// Validate reports settings that cannot work.
func (c *SinkConfig) Validate() error {
	switch {
	case c.For(c.Path).Format == format.CSV && len(c.Columns) == 0:
		return errors.New("a CSV file needs columns: the fields to write, in order")
	case c.WritesStdout() && c.Rotate != Rotation{}:
		return errors.New("standard output cannot be rotated")
	}
	return c.Check()
}

// WritesStdout reports whether standard output carries the records.
func (c *SinkConfig) WritesStdout() bool { return c.Path == standardStream }

// A destination is where a sink's lines go.
type destination interface {
	io.WriteCloser
	open() (connectors.Positions, error)
	// commit makes what was written durable, along with the positions that moved.
	commit(moved connectors.Positions) error
	// full reports whether it is time to commit, without waiting for a flush.
	full() bool
}

type sink struct {
	format format.Config
	env    *connectors.Env

	// A commit holds whole alone, so that it never takes in part of a chunk.
	whole  sync.RWMutex
	failed atomic.Pointer[error] // nothing is committed after a failure

	mu    sync.Mutex
	out   destination
	moved connectors.Positions
}

// NewSink returns a sink that touches nothing until it is opened.
func NewSink(config SinkConfig, env *connectors.Env) (connectors.Sink, error) {
	s := &sink{format: config.For(config.Path), env: env}
	switch {
	case config.Format != "" || s.format.Format == format.CSV:
	case env.IsDeadLetter:
		s.format.Format = format.Records
	default:
		s.format.Format = format.Lines // JSON values give JSON Lines without being checked
	}
	if config.WritesStdout() {
		s.out = &stdout{header: s.format.Header()}
		return s, nil
	}
	compressor, err := format.NewCompressor(config.Path)
	s.out = &appender{config: config, env: env, header: s.format.Header(), compressor: compressor}
	return s, err
}

// CheckShards refuses, since nothing could keep a frozen worker from appending when it wakes.
func (*sink) CheckShards() error {
	return errors.New("a file has one writer; use `shards: 1`, or a bucket sink whose url is a folder")
}

func (*sink) Tuning() connectors.Tuning { return connectors.Tuning{Concurrent: true} }

func (s *sink) Open(context.Context) (connectors.Positions, error) {
	s.failed.Store(nil)
	s.moved = connectors.Positions{}
	return s.out.open()
}

type encoder struct {
	reader connectors.Reader
	lines  []byte
}

var encoders = sync.Pool{New: func() any { return new(encoder) }}

func (s *sink) Write(ctx context.Context, c *connectors.Chunk) error {
	defer c.Release()
	s.whole.RLock()
	full, err := s.write(ctx, c)
	if err != nil {
		s.failed.CompareAndSwap(nil, &err)
	}
	s.whole.RUnlock()
	if err != nil || !full {
		return err
	}
	return s.Flush(ctx)
}

func (s *sink) write(ctx context.Context, c *connectors.Chunk) (full bool, err error) {
	const enough = 256 << 10 // it stays in the processor's cache
	e := encoders.Get().(*encoder)
	defer encoders.Put(e)
	e.lines = e.lines[:0]
	var bad []*connectors.RecordError
	err = e.reader.Each(c, func(r *connectors.Record) (err error) {
		if e.lines, err = s.format.Append(e.lines, r); err != nil {
			if bad = append(bad, connectors.NewRecordError(r, err)); s.env.DeadLetter == nil {
				return bad[0]
			}
		}
		if len(e.lines) < enough {
			return nil
		}
		return s.put(e)
	})
	if err == nil {
		err = errors.Join(s.put(e), s.env.Reject(ctx, bad...))
	}
	if err != nil {
		return false, err
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.moved[c.Partition] = c.Next
	return s.out.full(), nil
}

func (s *sink) put(e *encoder) (err error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if len(e.lines) > 0 {
		_, err = s.out.Write(e.lines)
	}
	e.lines = e.lines[:0]
	return err
}

func (s *sink) Flush(context.Context) error {
	s.whole.Lock()
	defer s.whole.Unlock()
	if err := s.failed.Load(); err != nil {
		return *err
	}
	if err := s.out.commit(s.moved); err != nil {
		s.failed.Store(&err)
		return err
	}
	clear(s.moved)
	return nil
}

func (s *sink) Close() error { return s.out.Close() }
