// Package postgres reads tables out of PostgreSQL and writes records into them.
//
// The source sends each table as one partition: its rows as of one moment in
// the write-ahead log, then the changes committed from that moment on. The
// replication slot is never moved past a position that is not yet durable.
//
// The sink commits rows and positions in one transaction, and only while it is
// the pipeline's latest writer. Whatever it merges or reorders for speed leaves
// the tables as applying the records one at a time would.
//
// Values cross in Postgres's own text form, so no number passes through a float.
package postgres

import (
	"bufio"
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/pgproto3"

	"lifeboat/connectors"
)

func init() {
	connectors.RegisterSource(connectors.Info{
		Name:      "postgres",
		Summary:   "Reads the rows of Postgres tables, then their changes by logical replication.",
		Guarantee: "Resumes from the stored position, also inside a snapshot or a transaction.",
	}, NewSource)
	connectors.RegisterSink(connectors.Info{
		Name:      "postgres",
		Summary:   "Upserts JSON records into Postgres tables, and deletes rows on tombstones.",
		Guarantee: "Exactly once: positions are stored in the same transaction as the rows.",
	}, NewSink)
}

// Server says how to reach a database.
type Server struct {
	URL string `yaml:"url" required:"true" secret:"true" doc:"The database, as postgres://user:password@host:5432/name?sslmode=verify-full or in libpq's key=value form. The PG* environment variables and ~/.pgpass apply."`
}

// validate leaves the files that the URL may name for connect to read.
func (s Server) validate() error {
	if !strings.HasPrefix(s.URL, "postgres://") && !strings.HasPrefix(s.URL, "postgresql://") &&
		(!strings.Contains(s.URL, "=") || strings.HasPrefix(s.URL, "jdbc:")) {
		return errors.New("url must look like postgres://user:password@host:5432/database")
	}
	return nil
}

func (s Server) config(settings map[string]string) (*pgx.ConnConfig, error) {
	config, err := pgx.ParseConfig(s.URL)
	if path, ok := errors.AsType[*fs.PathError](err); ok {
		return nil, fmt.Errorf("read a file that the Postgres url names: %w", path)
	} else if err != nil { // its text may quote the password
		return nil, errors.New("the Postgres url cannot be read; check its port and options, and percent-encode special characters in the password")
	}
	config.ConnectTimeout = cmp.Or(config.ConnectTimeout, 30*time.Second)
	config.RuntimeParams["application_name"] = cmp.Or(config.RuntimeParams["application_name"], "lifeboat")
	maps.Copy(config.RuntimeParams, map[string]string{"client_encoding": "UTF8", "timezone": "UTC", "standard_conforming_strings": "on"})
	maps.Copy(config.RuntimeParams, settings)
	return config, nil
}

func (s Server) connect(ctx context.Context, settings map[string]string) (*pgx.Conn, error) {
	config, err := s.config(settings)
	if err != nil {
		return nil, err
	}
	config.BuildFrontend = func(r io.Reader, w io.Writer) *pgproto3.Frontend {
		return pgproto3.NewFrontend(bufio.NewReaderSize(r, 128<<10), w)
	}
	conn, err := pgx.ConnectConfig(ctx, config)
	return conn, failure("connect to Postgres", err)
}

// hangUp closes a connection without waiting long for a server that may be gone.
func hangUp(conn interface{ Close(context.Context) error }) {
	ctx, cancel := context.WithTimeout(context.Background(), time.Second)
	defer cancel()
	_ = conn.Close(ctx) // the server rolls back either way
}

// failure says what a call on a connection was for, and marks its error as
// retriable unless the server gave a reason that will not pass by itself.
func failure(doing string, err error) error {
	if err == nil {
		return nil
	}
	err = fmt.Errorf("%s: %w", doing, err)
	if state := sqlState(err); state != "" && !hasPrefix(state, "08", "40", "53", "57", "58", "55006", "55P03", "25006", "25P03", "25P04") ||
		errors.As(err, new(*tls.CertificateVerificationError)) {
		return err
	}
	return connectors.Retriable(err)
}

// sqlState returns the server's code for an error, or "" if it is not the server's.
func sqlState(err error) string {
	if refusal, ok := errors.AsType[*pgconn.PgError](err); ok {
		return refusal.Code
	}
	return ""
}

func hasPrefix(text string, prefixes ...string) bool {
	return slices.ContainsFunc(prefixes, func(prefix string) bool { return strings.HasPrefix(text, prefix) })
}

func quote(name ...string) string { return pgx.Identifier(name).Sanitize() }

// query returns every row of a result, its columns in the order of T's fields.
func query[T any](ctx context.Context, conn *pgx.Conn, sql string, args ...any) ([]T, error) {
	rows, _ := conn.Query(ctx, sql, args...) // the rows carry the error
	return pgx.CollectRows(rows, pgx.RowToStructByPos[T])
}

// list joins what spell makes of each item with a separator.
func list[T any](items []T, separator string, spell func(i int, item T) string) string {
	parts := make([]string, len(items))
	for i, item := range items {
		parts[i] = spell(i, item)
	}
	return strings.Join(parts, separator)
}
