// Package schema holds the decode and encode processors, which convert between
// JSON and Avro or Protobuf under a schema from a file or a Schema Registry.
//
// A conversion is exact or it is an error: no integer or decimal is rounded and
// no field is passed over, unless the config says that it may be. A tombstone
// stays a tombstone.
//
// The libraries parse the schemas, but records are converted here. On the
// benchmark's orders, hamba/avro by way of Go values and encoding/json took
// about seven times the CPU, and rounds decimals and reorders fields besides;
// protojson with dynamicpb took about seven times too.
package schema

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"lifeboat/connectors"
)

func init() {
	connectors.RegisterProcessor(connectors.Info{Name: "decode", Summary: "Turns Avro or Protobuf into JSON."}, newDecoder)
	connectors.RegisterProcessor(connectors.Info{Name: "encode", Summary: "Turns JSON into Avro or Protobuf."}, newEncoder)
}

const avroFormat = "avro"

// Config is what decode and encode share.
type Config struct {
	Format        string    `yaml:"format" required:"true" enum:"avro,protobuf" doc:"The binary format."`
	SchemaFile    string    `yaml:"schema_file" path:"true" doc:"An .avsc or .proto file. Without registry, records are bare, with no schema id before them."`
	Message       string    `yaml:"message" doc:"For protobuf: the message's name, if the schema has several. When decoding with registry, each record names its own."`
	Registry      *Registry `yaml:"registry" doc:"A Schema Registry. Records then start with a zero byte and their schema's id."`
	Part          string    `yaml:"part" enum:"value,key" doc:"Which part of the record to convert."`
	IgnoreUnknown bool      `yaml:"ignore_unknown" doc:"Leave out fields that the schema lacks. Otherwise a record that has one is a bad record."`

	// Schema is the text of SchemaFile, so that a change to it counts as a change of the processor.
	Schema string `yaml:"-"`
	codec  codec
}

// Defaults fills in what a config may leave out.
func (c *Config) Defaults() { c.Part = "value" }

// Validate compiles the schema file.
func (c *Config) Validate() error {
	switch {
	case c.SchemaFile == "" && c.Registry == nil:
		return errors.New("give schema_file or registry")
	case c.Message != "" && c.Format == avroFormat:
		return errors.New("message is only for protobuf")
	case c.SchemaFile == "":
		return nil
	}
	text, err := os.ReadFile(c.SchemaFile)
	if err != nil {
		return fmt.Errorf("schema_file: %w", err)
	}
	c.Schema = strings.TrimPrefix(string(text), "\uFEFF")
	compiled, err := c.compile(source{name: filepath.Base(c.SchemaFile), text: c.Schema, dir: filepath.Dir(c.SchemaFile)})
	if err == nil {
		c.codec, _, err = compiled.byName(c.Message)
	}
	if err != nil {
		return fmt.Errorf("schema_file %s: %w", c.SchemaFile, err)
	}
	return nil
}

// A source is a schema's text with those that it refers to, each after its own.
type source struct {
	name, text string
	references []source
	dir        string // where else to look for imports
}

// A compiled schema has one type of record in Avro, and may have many in Protobuf.
type compiled interface {
	// byName also returns the indexes that follow the schema's id in a record.
	byName(message string) (_ codec, indexes []int, _ error)
	// byPrefix reads those indexes.
	byPrefix(data []byte) (_ codec, rest []byte, _ error)
}

// A codec converts one type of record. It is safe for concurrent use.
type codec interface {
	toJSON(data []byte) ([]byte, error)
	// fromJSON appends to dst.
	fromJSON(dst, text []byte) ([]byte, error)
}

func (c *Config) compile(s source) (compiled, error) {
	if c.Format == avroFormat {
		return compileAvro(s, c.IgnoreUnknown)
	}
	return compileProto(s, c.IgnoreUnknown)
}

func (c *Config) part(r *connectors.Record) *[]byte {
	if c.Part == "key" {
		return &r.Key
	}
	return &r.Value
}

type decodeConfig struct {
	Config `yaml:",inline"`
}

func (c *decodeConfig) Validate() error {
	if c.SchemaFile != "" && c.Registry != nil {
		return errors.New("give schema_file or registry, not both: with a registry, each record names its schema")
	}
	return c.Config.Validate()
}

type decoder struct {
	Config
	registry *registryClient
	schemas  cache[int, compiled]
}

func newDecoder(c decodeConfig, _ *connectors.Env) (_ connectors.Processor, err error) {
	d := &decoder{Config: c.Config}
	d.registry, err = c.Registry.connect(c.Format)
	return d, err
}

func (d *decoder) Process(ctx context.Context, r *connectors.Record) (bool, error) {
	part := d.part(r)
	if *part == nil {
		return true, nil
	}
	c, data, err := d.codecFor(ctx, *part)
	if err == nil {
		data, err = c.toJSON(data)
	}
	if err != nil {
		if d.registry == nil && len(*part) >= idSize && (*part)[0] == 0 && (*part)[1] == 0 {
			err = fmt.Errorf("%w; it seems to start with a schema id, which needs registry in place of schema_file", err)
		}
		return false, fmt.Errorf("decode the %s as %s: %w", d.Part, d.Format, err)
	}
	*part = data
	return true, nil
}

func (d *decoder) codecFor(ctx context.Context, data []byte) (codec, []byte, error) {
	if d.registry == nil {
		return d.codec, data, nil
	}
	id, data, err := wire.DecodeID(data)
	if err != nil {
		return nil, nil, errors.New("it does not start with a zero byte and a schema id; for bare records use schema_file")
	}
	schema, err := d.schemas.get(id, func() (compiled, error) {
		s, err := d.registry.byID(ctx, id)
		if err != nil {
			return nil, err
		}
		return d.compile(s)
	})
	if err != nil {
		return nil, nil, fmt.Errorf("schema %d: %w", id, err)
	}
	return schema.byPrefix(data)
}

type encodeConfig struct {
	Config `yaml:",inline"`

	Subject string `yaml:"subject" doc:"With registry: the subject whose latest schema is used, or under which schema_file is registered. By default the record's topic with -value or -key."`
}

func (c *encodeConfig) Validate() error {
	if c.Subject != "" && c.Registry == nil {
		return errors.New("subject needs registry")
	}
	return c.Config.Validate()
}

type encoder struct {
	encodeConfig
	registry *registryClient
	targets  cache[string, target] // by topic
}

// A target is a codec with what goes before each of its records.
type target struct {
	codec
	prefix []byte
}

func newEncoder(c encodeConfig, _ *connectors.Env) (_ connectors.Processor, err error) {
	e := &encoder{encodeConfig: c}
	e.registry, err = c.Registry.connect(c.Format)
	return e, err
}

func (e *encoder) Process(ctx context.Context, r *connectors.Record) (_ bool, err error) {
	part := e.part(r)
	if *part == nil {
		return true, nil
	}
	t := target{codec: e.codec}
	if e.registry != nil {
		if t, err = e.targets.get(r.Topic, func() (target, error) { return e.lookUp(ctx, r.Topic) }); err != nil {
			return false, err
		}
	}
	data, err := t.fromJSON(append(make([]byte, 0, len(t.prefix)+len(*part)), t.prefix...), *part)
	if err != nil {
		return false, fmt.Errorf("encode the %s as %s: %w", e.Part, e.Format, err)
	}
	*part = data
	return true, nil
}

// lookUp fails for the whole run, since no record is to blame.
func (e *encoder) lookUp(ctx context.Context, topic string) (t target, err error) {
	subject := e.Subject
	if subject == "" {
		subject = topic + "-" + e.Part
	}
	defer func() {
		if err != nil {
			err = connectors.Fatal(fmt.Errorf("subject %s: %w", subject, err))
		}
	}()
	id, s, err := e.registry.bySubject(ctx, subject, e.Schema)
	if err != nil {
		return t, err
	}
	schema, err := e.compile(s)
	if err != nil {
		return t, err
	}
	var indexes []int
	if t.codec, indexes, err = schema.byName(e.Message); err != nil {
		return t, err
	}
	t.prefix, err = wire.AppendEncode(nil, id, indexes)
	return t, err
}
