package http

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"strings"
	"time"

	"golang.org/x/sync/semaphore"

	"lifeboat/connectors"
)

func init() {
	connectors.RegisterSource(connectors.Info{
		Name:      "http",
		Summary:   "Takes a record from each POST, or from each line of one whose type is application/x-ndjson.",
		Guarantee: "At least once: 200 is sent only when the records are durable, and a sender that gets no answer sends again.",
	}, NewSource)
}

// SourceConfig configures the http source.
type SourceConfig struct {
	Listen    string          `yaml:"listen" required:"true" doc:"The host:port to listen on."`
	Path      string          `yaml:"path" doc:"The path that takes records."`
	Token     string          `yaml:"token" required:"true" secret:"true" doc:"What senders give as Authorization: Bearer, or as the password of basic authentication."`
	Topic     string          `yaml:"topic" doc:"The topic that the records belong to."`
	MaxSize   connectors.Size `yaml:"max_size" doc:"The largest body. A larger one is answered with 413."`
	KeyHeader string          `yaml:"key_header" doc:"The request header that holds the record's key."`
	Headers   []string        `yaml:"headers" doc:"Request headers to keep as the record's."`
	CertFile  string          `yaml:"cert_file" path:"true" doc:"A PEM certificate chain, to serve HTTPS."`
	KeyFile   string          `yaml:"key_file" path:"true" doc:"The PEM private key of cert_file."`
}

// Defaults fills in what a config may leave out.
func (c *SourceConfig) Defaults() {
	c.Path, c.Topic, c.MaxSize, c.KeyHeader = "/", "webhooks", 1<<20, "Lifeboat-Key"
}

// Validate reports settings that cannot work.
func (c *SourceConfig) Validate() error {
	switch _, _, err := net.SplitHostPort(c.Listen); {
	case err != nil:
		return errors.New("listen must be host:port, such as 127.0.0.1:8080")
	case !strings.HasPrefix(c.Path, "/"):
		return errors.New("path must start with /")
	case c.MaxSize < 1 || c.MaxSize > 16<<20:
		return errors.New("max_size must be from 1B to 16MiB")
	case (c.CertFile == "") != (c.KeyFile == ""):
		return errors.New("HTTPS needs both cert_file and key_file")
	}
	return connectors.CheckTopic(c.Topic)
}

// A source hands requests to one loop, so that all which arrive during a flush share the next.
type source struct {
	config SourceConfig
	env    *connectors.Env
	server *http.Server
	served chan error
	room   *semaphore.Weighted // bytes of bodies in hand

	requests chan *request
	closed   chan struct{}
	batcher  connectors.Batcher
	offset   int64
}

// A request is one POST's records, and where its outcome goes.
type request struct {
	messages []connectors.Message
	outcome  chan error
}

// NewSource returns a source that listens once it is read.
func NewSource(config SourceConfig, env *connectors.Env) (connectors.Source, error) {
	room := max(env.Memory.Limit()/8, 2*int64(config.MaxSize)+requestOverhead)
	return &source{config: config, env: env, room: semaphore.NewWeighted(room), requests: make(chan *request), closed: make(chan struct{})}, nil
}

func (*source) ResumesItself() bool { return true }

func (s *source) listen() error {
	listener, err := net.Listen("tcp", s.config.Listen)
	if err != nil {
		return err
	}
	if s.config.CertFile != "" {
		cert, err := tls.LoadX509KeyPair(s.config.CertFile, s.config.KeyFile)
		if err != nil {
			return errors.Join(fmt.Errorf("cert_file with key_file: %w", err), listener.Close())
		}
		listener = tls.NewListener(listener, &tls.Config{MinVersion: tls.VersionTLS12, Certificates: []tls.Certificate{cert}})
	}
	s.server = &http.Server{
		Handler: s, MaxHeaderBytes: 32 << 10, ReadHeaderTimeout: 10 * time.Second, ReadTimeout: 30 * time.Second, IdleTimeout: 2 * time.Minute,
		ErrorLog: slog.NewLogLogger(s.env.Log.Handler(), slog.LevelDebug),
	}
	s.served = make(chan error, 1)
	go func() { s.served <- s.server.Serve(listener) }()
	s.env.Log.Info("taking webhooks", "listen", listener.Addr().String())
	return nil
}

func (s *source) Close() error {
	if s.server == nil {
		return nil
	}
	close(s.closed)
	ctx, cancel := context.WithTimeout(context.Background(), 2*time.Second)
	defer cancel()
	if s.server.Shutdown(ctx) != nil {
		return s.server.Close()
	}
	return nil
}

func (s *source) Read(ctx context.Context, out connectors.Output) error {
	if s.env.Once {
		s.env.Report.Addf(connectors.Note, "a webhook has no backlog, so a run with an end takes nothing; run without --once or a schedule")
		return nil
	}
	if s.server == nil {
		if err := s.listen(); err != nil {
			return err
		}
	}
	s.offset = max(s.offset, out.Positions()[connectors.Partition{Topic: s.config.Topic}].Offset)
	for {
		select {
		case first := <-s.requests:
			if err := s.store(ctx, out, first); err != nil {
				return err
			}
		case err := <-s.served:
			return fmt.Errorf("serve %s: %w", s.config.Listen, err)
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}

// store writes the requests that are waiting, flushes, and answers them.
func (s *source) store(ctx context.Context, out connectors.Output, r *request) (err error) {
	const mostPerFlush = 1000
	var written []*request
	for r != nil && err == nil {
		err = s.write(ctx, out, r)
		if bad, ok := err.(*connectors.RecordError); ok { //nolint:errorlint // a wrapped one is the sink's, and ends the attempt
			r.outcome <- bad
			err = nil
		} else {
			written = append(written, r)
		}
		if r = nil; err == nil && len(written) < mostPerFlush {
			select {
			case r = <-s.requests:
			default:
			}
		}
	}
	if err == nil {
		err = out.Flush(ctx)
	}
	for _, r := range written {
		r.outcome <- r.blame(err)
	}
	return err
}

var errUnavailable = errors.New("the records cannot be stored just now; send them again")

// blame returns what a failure means for this request.
func (r *request) blame(err error) error {
	if bad, ok := errors.AsType[*connectors.RecordError](err); ok && bad.Offset >= r.messages[0].Offset && bad.Offset <= r.messages[len(r.messages)-1].Offset {
		return bad
	} else if err != nil {
		return errUnavailable
	}
	return nil
}

func (s *source) write(ctx context.Context, out connectors.Output, r *request) error {
	for i := range r.messages {
		r.messages[i].Offset = s.offset
		s.batcher.Add(&r.messages[i])
		s.offset++
	}
	// With a cursor, a bad record holds back its whole request, which can then be sent again.
	next := connectors.Position{Offset: s.offset, LeaderEpoch: -1, Cursor: "request"}
	c, err := s.batcher.Chunk(ctx, s.env.Memory, connectors.Partition{Topic: s.config.Topic}, next)
	if err != nil {
		return err
	}
	return out.Write(ctx, c)
}
