package postgres

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"hash/crc32"
	"maps"
	"regexp"
	"slices"
	"strings"
	"sync"

	"github.com/jackc/pglogrepl"
	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"

	"lifeboat/connectors"
)

// SourceConfig configures the postgres source.
type SourceConfig struct {
	Server      `yaml:",inline"`
	Tables      connectors.Patterns `yaml:"tables" required:"true" doc:"The tables to read, as names or patterns such as sales.*. One without a schema means public."`
	Exclude     connectors.Patterns `yaml:"exclude" doc:"Tables to leave out."`
	Topic       string              `yaml:"topic" doc:"The topic of a table's records, with {schema} and {table} replaced."`
	Snapshot    bool                `yaml:"snapshot" doc:"Whether to read the rows that a table already holds before its changes."`
	Slot        string              `yaml:"slot" doc:"The replication slot, made if missing. By default lifeboat_ and the pipeline's name."`
	Publication string              `yaml:"publication" doc:"The publication, made and extended as needed. By default the slot's name."`
}

var plainName = regexp.MustCompile(`^[a-z_][a-z0-9_]{0,62}$`)

// Defaults fills in what a config may leave out.
func (c *SourceConfig) Defaults() { c.Topic, c.Snapshot = "{schema}.{table}", true }

// Validate reports settings that cannot work.
func (c *SourceConfig) Validate() error {
	for _, name := range []string{c.Slot, c.Publication} {
		if name != "" && !plainName.MatchString(name) {
			return fmt.Errorf("%.70q cannot name a slot or a publication; use up to 63 lower-case letters, digits and underscores", name)
		}
	}
	if err := connectors.CheckTopic(strings.NewReplacer("{schema}", "s", "{table}", "t").Replace(c.Topic)); err != nil {
		return fmt.Errorf("topic: %w; {schema} and {table} may stand in it", err)
	}
	return c.validate()
}

// slotName derives a slot's name. Pipelines whose names differ get different slots.
func slotName(pipeline string) string {
	name := "lifeboat_" + pipeline
	if plainName.MatchString(name) {
		return name
	}
	name = regexp.MustCompile(`[^a-z0-9]+`).ReplaceAllString(strings.ToLower(name), "_")
	return fmt.Sprintf("%.54s_%08x", name, crc32.ChecksumIEEE([]byte(pipeline)))
}

type source struct {
	SourceConfig
	env *connectors.Env

	mu      sync.Mutex
	durable map[connectors.Partition]pglogrepl.LSN // of the tables being read
}

// NewSource returns a postgres source.
func NewSource(config SourceConfig, env *connectors.Env) (connectors.Source, error) {
	config.Slot = cmp.Or(config.Slot, slotName(env.Pipeline))
	config.Publication = cmp.Or(config.Publication, config.Slot)
	config.Tables, config.Exclude = qualified(config.Tables), qualified(config.Exclude)
	return &source{SourceConfig: config, env: env}, nil
}

func qualified(patterns connectors.Patterns) (full connectors.Patterns) {
	for _, p := range patterns {
		if !strings.Contains(p, ".") {
			p = "public." + p
		}
		full = append(full, p)
	}
	return full
}

func (*source) Close() error { return nil }

// A pass is one call of Read.
type pass struct {
	*source
	out     connectors.Output
	conn    *pgx.Conn
	catalog *catalog
	listed  []listing
	feeds   []*feed
}

// readSettings keep a scan in physical order, whole, and safe from the time limits meant for applications.
var readSettings = map[string]string{
	"synchronize_seqscans": "off", "max_parallel_workers_per_gather": "0", "row_security": "off",
	"statement_timeout": "0", "idle_in_transaction_session_timeout": "0",
}

func (s *source) connectToRead(ctx context.Context) (*pgx.Conn, error) {
	settings := maps.Clone(outputSettings)
	maps.Copy(settings, readSettings)
	return s.connect(ctx, settings)
}

func (s *source) Read(ctx context.Context, out connectors.Output) error {
	conn, err := s.connectToRead(ctx)
	if err != nil {
		return err
	}
	defer hangUp(conn)
	p := &pass{source: s, out: out, conn: conn, catalog: newCatalog(conn)}
	for _, stage := range []func(context.Context) error{p.checkServer, p.findTables, p.prepare, p.snapshot, p.checkPartitions, p.stream} {
		if err := stage(ctx); err != nil {
			return err
		}
	}
	return nil
}

func (p *pass) checkServer(ctx context.Context) error {
	var version int
	var level string
	err := p.conn.QueryRow(ctx, "SELECT current_setting('server_version_num')::int, current_setting('wal_level')").Scan(&version, &level)
	switch {
	case err != nil:
		return failure("read the server's settings", err)
	case version < 130000:
		return errors.New("the postgres source needs PostgreSQL 13 or later")
	case level != "logical":
		return fmt.Errorf("the server's wal_level is %s; run ALTER SYSTEM SET wal_level = logical, and restart it", level)
	}
	return nil
}

// replicate opens a connection that speaks the replication protocol.
func (s *source) replicate(ctx context.Context) (*pgconn.PgConn, error) {
	config, err := s.config(outputSettings)
	if err != nil {
		return nil, err
	}
	config.RuntimeParams["replication"], config.RuntimeParams["idle_in_transaction_session_timeout"] = "database", "0"
	conn, err := pgconn.ConnectConfig(ctx, &config.Config)
	if sqlState(err) == "42501" {
		return nil, fmt.Errorf("connect for replication: %w; run ALTER ROLE %s REPLICATION", err, quote(config.User))
	}
	return conn, failure("connect for replication", err)
}

// Ack notes how far the slot may be moved.
func (s *source) Ack(_ context.Context, durable connectors.Positions) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	for p, at := range durable {
		if _, read := s.durable[p]; read {
			c, err := parseCursor(at)
			if err != nil {
				return err
			}
			s.durable[p] = c.LSN
		}
	}
	return nil
}

// confirmed returns the point in the log before which no table needs anything.
func (s *source) confirmed() pglogrepl.LSN {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.Min(slices.Collect(maps.Values(s.durable)))
}
