// Package http takes records from webhooks and posts them to receivers.
//
// The source answers 200 only once a request's records are durable in the sink.
// The sink counts a record as delivered only on a 2xx answer, and its errors
// never quote the URL's path or query, which may be secret.
package http

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"sync/atomic"
	"time"

	"golang.org/x/net/http/httpguts"

	"lifeboat/connectors"
	"lifeboat/connectors/format"
)

func init() {
	connectors.RegisterSink(connectors.Info{
		Name:      "http",
		Summary:   "Sends batches of records to a URL, with retries that honour Retry-After.",
		Guarantee: "At least once, in order within a partition. A record that the receiver answers with 400, 409, 413 or 422 is a bad record.",
	}, NewSink)
}

// SinkConfig configures the http sink.
type SinkConfig struct {
	URL       string            `yaml:"url" required:"true" secret:"true" doc:"Where to send. Redirects are not followed."`
	Method    string            `yaml:"method" enum:"POST,PUT,PATCH" doc:"The request's method."`
	Token     string            `yaml:"token" secret:"true" doc:"Sent as Authorization: Bearer."`
	Headers   map[string]string `yaml:"headers" secret:"true" doc:"Further request headers."`
	CAFile    string            `yaml:"ca_file" path:"true" doc:"PEM certificates to trust in place of the system's."`
	Format    string            `yaml:"format" enum:"jsonl,json,records,raw" doc:"The body: a JSON value a line (the default), a JSON array, a line with each whole record, or one record's value as it is."`
	BatchSize int               `yaml:"batch_size" doc:"The most records in a request."`
	MaxSize   connectors.Size   `yaml:"max_size" doc:"The largest body, unless one record is larger."`
	Timeout   time.Duration     `yaml:"timeout" doc:"How long to wait for an answer before trying again."`
}

// Defaults fills in what a config may leave out.
func (c *SinkConfig) Defaults() {
	c.Method, c.BatchSize, c.MaxSize, c.Timeout = http.MethodPost, 500, 1<<20, 30*time.Second
}

// Validate reports settings that cannot work.
func (c *SinkConfig) Validate() error {
	if u, err := url.Parse(c.URL); err != nil || u.Host == "" || u.Scheme != "http" && u.Scheme != "https" {
		return errors.New("url must be in the form https://host/path")
	}
	for name, value := range c.Headers {
		if !httpguts.ValidHeaderFieldName(name) || !httpguts.ValidHeaderFieldValue(value) {
			return fmt.Errorf("the header %q has characters that HTTP does not allow", name)
		}
	}
	switch {
	case !httpguts.ValidHeaderFieldValue(c.Token):
		return errors.New("token has characters that HTTP does not allow")
	case c.BatchSize < 1 || c.MaxSize < 1 || c.Timeout <= 0:
		return errors.New("batch_size, max_size and timeout must be above 0")
	}
	return nil
}

const (
	arrayFormat = "json"
	rawFormat   = "raw"
)

// A sink sends each chunk within Write, so it has nothing to flush.
type sink struct {
	config    SinkConfig
	env       *connectors.Env
	lines     format.Config
	host      string
	client    *http.Client
	notBefore atomic.Int64 // when the receiver last asked to be left alone until, in Unix nanoseconds
}

// NewSink returns a sink that connects when it has something to send.
func NewSink(config SinkConfig, env *connectors.Env) (connectors.Sink, error) {
	if env.IsDeadLetter {
		config.Format = cmp.Or(config.Format, format.Records)
	}
	s := &sink{config: config, env: env, lines: format.Config{Format: format.JSONL}}
	switch config.Format {
	case format.Records:
		s.lines.Format = format.Records
	case rawFormat:
		s.config.BatchSize = 1
	}
	u, err := url.Parse(config.URL)
	if err != nil {
		return nil, errors.New("url is not valid")
	}
	s.host = u.Scheme + "://" + u.Host
	return s, nil
}

func (*sink) Tuning() connectors.Tuning   { return connectors.Tuning{Concurrent: true} }
func (*sink) Flush(context.Context) error { return nil }

// CheckShards allows shards: there is nothing stored for them to fight over.
func (*sink) CheckShards() error { return nil }

func (s *sink) Open(ctx context.Context) (_ connectors.Positions, err error) {
	if s.client == nil {
		if s.client, err = newClient(&s.config); err != nil {
			return nil, err
		}
	}
	return nil, s.holdOff(ctx, 0)
}

func (s *sink) Close() error {
	if s.client != nil {
		s.client.CloseIdleConnections()
	}
	return nil
}

// A parcel is some records of one chunk, encoded back to back.
type parcel struct {
	body    []byte
	ends    []int // where each record ends in body
	offsets []int64
	refused map[int64]error // by offset
}

func (s *sink) Write(ctx context.Context, c *connectors.Chunk) error {
	defer c.Release()
	p := &parcel{refused: map[int64]error{}}
	var reader connectors.Reader
	err := reader.Each(c, func(r *connectors.Record) error { return s.add(ctx, p, r) })
	if err == nil {
		err = s.dispatch(ctx, p)
	}
	if len(p.refused) == 0 || err != nil && !errors.Is(err, errStop) {
		return err
	}
	var bad []*connectors.RecordError
	err = reader.Each(c, func(r *connectors.Record) error {
		if why := p.refused[r.Offset]; why != nil {
			bad = append(bad, connectors.NewRecordError(r, why))
		}
		return nil
	})
	return cmp.Or(err, s.env.Reject(ctx, bad...))
}

// errStop keeps the records after a bad one from being sent, when there is no dead-letter sink.
var errStop = errors.New("a bad record stops the partition")

func (s *sink) refuse(p *parcel, offset int64, why error) error {
	if p.refused[offset] = why; s.env.DeadLetter == nil {
		return errStop
	}
	return nil
}

func (s *sink) add(ctx context.Context, p *parcel, r *connectors.Record) (err error) {
	before := len(p.body)
	if s.config.Format == rawFormat {
		p.body = append(p.body, r.Value...)
	} else if p.body, err = s.lines.Append(p.body, r); err != nil {
		return s.refuse(p, r.Offset, err)
	}
	if len(p.ends) == s.config.BatchSize || len(p.ends) > 0 && len(p.body) >= int(s.config.MaxSize) {
		last := p.body[before:]
		if err := s.dispatch(ctx, p); err != nil {
			return err
		}
		p.body = append(p.body, last...)
	}
	p.ends, p.offsets = append(p.ends, len(p.body)), append(p.offsets, r.Offset)
	return nil
}

func (s *sink) dispatch(ctx context.Context, p *parcel) error {
	err := s.deliver(ctx, p, 0, len(p.ends))
	// The transport may still be reading a body that was answered early, so it is not reused.
	p.body, p.ends, p.offsets = make([]byte, 0, len(p.body)), p.ends[:0], p.offsets[:0]
	return err
}

// deliver sends a range of the records. If they are refused it halves the range to find which.
func (s *sink) deliver(ctx context.Context, p *parcel, from, to int) error {
	if from == to {
		return nil
	}
	start := 0
	if from > 0 {
		start = p.ends[from-1]
	}
	err := s.send(ctx, p.body[start:p.ends[to-1]])
	switch {
	case !errors.As(err, new(refusal)):
		return err
	case to-from == 1:
		return s.refuse(p, p.offsets[from], err)
	}
	if err := s.deliver(ctx, p, from, (from+to)/2); err != nil {
		return err
	}
	return s.deliver(ctx, p, (from+to)/2, to)
}
