package schema

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"sync"

	"github.com/twmb/franz-go/pkg/sr"

	"lifeboat/connectors"
	"lifeboat/internal/kafkaclient"
)

// idSize is the length of the zero byte and the id that start a record.
const idSize = 5

var wire = new(sr.ConfluentHeader)

// Registry says how to reach a Schema Registry.
type Registry struct {
	URL      string           `yaml:"url" required:"true" doc:"The registry's address, such as https://registry:8081."`
	Username string           `yaml:"username" json:"-" doc:"For basic authentication."`
	Password string           `yaml:"password" json:"-" secret:"true" doc:"For basic authentication."`
	Token    string           `yaml:"token" json:"-" secret:"true" doc:"Sent as Authorization: Bearer."`
	TLS      *kafkaclient.TLS `yaml:"tls" json:"-" doc:"Certificates for an https address."`
}

// Validate reports settings that cannot work.
func (r *Registry) Validate() error {
	if u, err := url.Parse(r.URL); err != nil || u.Host == "" || u.Scheme != "http" && u.Scheme != "https" || u.User != nil || u.RawQuery != "" {
		return errors.New("url must be in the form https://host:port, with credentials in username and password")
	}
	return nil
}

type registryClient struct {
	*sr.Client
	url  string
	kind sr.SchemaType
}

func (r *Registry) connect(format string) (*registryClient, error) {
	if r == nil {
		return nil, nil
	}
	options := []sr.ClientOpt{sr.URLs(r.URL), sr.UserAgent("lifeboat")}
	if r.Username != "" {
		options = append(options, sr.BasicAuth(r.Username, r.Password))
	}
	if r.Token != "" {
		options = append(options, sr.BearerToken(r.Token))
	}
	if tls, err := r.TLS.Load(); err != nil {
		return nil, err
	} else if tls != nil {
		options = append(options, sr.DialTLSConfig(tls))
	}
	c := &registryClient{url: r.URL, kind: sr.TypeProtobuf}
	if format == avroFormat {
		c.kind = sr.TypeAvro
	}
	var err error
	c.Client, err = sr.NewClient(options...)
	return c, err
}

func (c *registryClient) byID(ctx context.Context, id int) (source, error) {
	schema, err := c.SchemaByID(ctx, id)
	if err != nil {
		return source{}, c.failed(err)
	}
	return c.resolve(ctx, schema)
}

// bySubject registers text or, if there is none, takes the subject's latest schema.
func (c *registryClient) bySubject(ctx context.Context, subject, text string) (id int, _ source, err error) {
	const latest, automatic = -1, -1
	found := sr.SubjectSchema{Schema: sr.Schema{Schema: text, Type: c.kind}}
	if text == "" {
		found, err = c.SchemaByVersion(ctx, subject, latest)
	} else {
		found.ID, err = c.RegisterSchema(ctx, subject, found.Schema, automatic, automatic)
	}
	if err != nil {
		return 0, source{}, c.failed(err)
	}
	s, err := c.resolve(ctx, found.Schema)
	return found.ID, s, err
}

func (c *registryClient) resolve(ctx context.Context, schema sr.Schema) (source, error) {
	if schema.Type != c.kind {
		return source{}, fmt.Errorf("it is %s, not %s", schema.Type, c.kind)
	}
	s := source{name: "registered-schema.proto", text: schema.Schema}
	return s, c.follow(ctx, &s, schema.References, map[sr.SchemaReference]bool{})
}

func (c *registryClient) follow(ctx context.Context, into *source, references []sr.SchemaReference, seen map[sr.SchemaReference]bool) error {
	const mostReferences = 1000
	for _, ref := range references {
		if seen[ref] {
			continue
		} else if seen[ref] = true; len(seen) > mostReferences {
			return fmt.Errorf("it refers to more than %d other schemas", mostReferences)
		}
		found, err := c.SchemaByVersion(ctx, ref.Subject, ref.Version)
		if err != nil {
			return fmt.Errorf("its reference %s: %w", ref.Name, c.failed(err))
		}
		if err := c.follow(ctx, into, found.References, seen); err != nil {
			return err
		}
		into.references = append(into.references, source{name: ref.Name, text: found.Schema.Schema})
	}
	return nil
}

// failed sorts out whose fault an error is. Only an id that the registry says it does not have is the record's.
func (c *registryClient) failed(err error) error {
	answer, answered := errors.AsType[*sr.ResponseError](err)
	if !answered {
		return connectors.Retriable(fmt.Errorf("the registry %s: %w", c.url, err))
	}
	err = fmt.Errorf("the registry %s answered %d: %.200s", c.url, answer.StatusCode, answer.Message)
	switch {
	case answer.ErrorCode == sr.ErrSchemaNotFound.Code:
		return err
	case answer.StatusCode >= http.StatusInternalServerError || slices.Contains([]int{http.StatusRequestTimeout, http.StatusTooManyRequests}, answer.StatusCode):
		return connectors.Retriable(err)
	}
	return connectors.Fatal(err)
}

// A cache keeps what loaded without an error.
type cache[K comparable, V any] struct {
	loaded  sync.Map
	loading sync.Mutex
}

func (c *cache[K, V]) get(key K, load func() (V, error)) (V, error) {
	if v, ok := c.loaded.Load(key); ok {
		return v.(V), nil
	}
	c.loading.Lock()
	defer c.loading.Unlock()
	if v, ok := c.loaded.Load(key); ok {
		return v.(V), nil
	}
	v, err := load()
	if err == nil {
		c.loaded.Store(key, v)
	}
	return v, err
}
