package postgres

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"lifeboat/connectors"
)

// SinkConfig configures the postgres sink.
type SinkConfig struct {
	Server        `yaml:",inline"`
	Table         string            `yaml:"table" doc:"The table, which must exist, as name or schema.name. {topic} stands for the record's topic."`
	Key           []string          `yaml:"key" doc:"The columns that identify a row, which need a unique index. By default the primary key; without one, rows are appended."`
	Columns       map[string]string `yaml:"columns" doc:"Columns filled with a part of the record: key, value, topic, partition, offset or timestamp. With value among them, the value is stored whole and need not be JSON."`
	IgnoreUnknown bool              `yaml:"ignore_unknown" doc:"Leave out fields that the table has no column for. Otherwise a record that has one is a bad record."`
	StateSchema   string            `yaml:"state_schema" doc:"The schema for the two tables that hold positions. By default the first in the search path."`
}

var recordParts = []string{"key", "value", "topic", "partition", "offset", "timestamp"}

// Defaults fills in what a config may leave out.
func (c *SinkConfig) Defaults() { c.Table = "{topic}" }

// Validate reports settings that cannot work.
func (c *SinkConfig) Validate() error {
	if name := strings.ReplaceAll(c.Table, "{topic}", "t"); name == "" || strings.ContainsAny(name, "{}") {
		return errors.New("table must be a name, in which only {topic} is replaced")
	}
	for _, name := range slices.Sorted(maps.Keys(c.Columns)) {
		if !slices.Contains(recordParts, c.Columns[name]) {
			return fmt.Errorf("columns: %s must be one of %s", name, strings.Join(recordParts, ", "))
		}
	}
	return c.validate()
}

// A sink parses records into one load while the server works on the one before.
type sink struct {
	SinkConfig
	env    *connectors.Env
	writer writer
	reader connectors.Reader

	session *session
	tables  map[string]*table // by topic, as described in this transaction
	moved   connectors.Positions
	filling *load
	spare   *load
	applied chan error // set while spare is being applied
}

// NewSink returns a postgres sink.
func NewSink(config SinkConfig, env *connectors.Env) (connectors.Sink, error) {
	return &sink{SinkConfig: config, env: env, writer: writer{
		schema: config.StateSchema, pipeline: env.Pipeline, claim: env.Shard.Claim(env.Pipeline), shards: max(env.Shard.Count, 1), id: rand.Text(),
	}}, nil
}

func (*sink) CheckShards() error { return nil }

func (s *sink) Open(ctx context.Context) (connectors.Positions, error) {
	_ = s.Close()
	conn, err := s.connect(ctx, nil)
	if err != nil {
		return nil, err
	}
	s.session = newSession(conn)
	s.tables, s.moved = map[string]*table{}, connectors.Positions{}
	s.filling, s.spare = newLoad(s.env.Memory), newLoad(s.env.Memory)
	return s.writer.takeOver(ctx, conn)
}

func (s *sink) Write(ctx context.Context, c *connectors.Chunk) error {
	defer c.Release()
	if len(s.moved) == 0 {
		if err := s.writer.begin(ctx, s.session.conn); err != nil {
			return err
		}
	}
	s.moved[c.Partition] = c.Next
	return s.reader.Each(c, func(r *connectors.Record) error {
		if err := s.add(ctx, r); err != nil || !s.filling.full() {
			return err
		}
		return s.send(ctx)
	})
}

// add parses a record. A field with no column makes it look at the table again,
// because a column is often added just before the first record that needs it.
func (s *sink) add(ctx context.Context, r *connectors.Record) error {
	if t := s.tables[r.Topic]; t != nil && s.filling.add(t, r, false) {
		return nil
	}
	if err := s.wait(); err != nil {
		return err
	}
	t, err := s.session.describe(ctx, &s.SinkConfig, r.Topic)
	if err != nil {
		return err
	}
	if s.IgnoreUnknown {
		t.onStray = func(field string) {
			s.env.Report.Addf(connectors.Note, "the field %.60q is not stored, because the table %s has no such column", field, t.name)
		}
	}
	s.tables[r.Topic] = t
	s.filling.add(t, r, true)
	return nil
}

// send starts applying the load that was being filled.
func (s *sink) send(ctx context.Context) error {
	if err := s.wait(); err != nil {
		return err
	}
	full, applied := s.filling, make(chan error, 1)
	s.filling, s.spare, s.applied = s.spare, full, applied
	go func() {
		bad, err := s.session.apply(ctx, full.rows, s.env.DeadLetter != nil)
		if err == nil {
			err = s.env.Reject(ctx, bad...)
		}
		full.reset()
		applied <- err
	}()
	return nil
}

// wait frees the connection.
func (s *sink) wait() (err error) {
	if s.applied != nil {
		err, s.applied = <-s.applied, nil
	}
	return err
}

func (s *sink) Flush(ctx context.Context) error {
	if len(s.moved) == 0 {
		return nil
	}
	if err := s.send(ctx); err != nil {
		return err
	}
	if err := s.wait(); err != nil {
		return err
	}
	err := s.writer.commit(ctx, s.session.conn, s.moved)
	clear(s.moved)
	clear(s.tables)
	return err
}

func (s *sink) Close() error {
	if s.session == nil {
		return nil
	}
	if s.applied != nil {
		_ = s.session.conn.PgConn().Conn().Close() // ends the statement under way
		_ = s.wait()
	}
	s.filling.reset()
	hangUp(s.session.conn)
	s.session = nil
	return nil
}
