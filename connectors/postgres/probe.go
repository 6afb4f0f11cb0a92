package postgres

import (
	"context"
	"strings"
)

// Probe checks that the server answers and, if every topic goes to the same table, that the table will do.
func (s *sink) Probe(ctx context.Context) error {
	conn, err := s.connect(ctx, nil)
	if err != nil {
		return err
	}
	defer hangUp(conn)
	if !strings.Contains(s.Table, "{topic}") {
		_, err = newSession(conn).describe(ctx, &s.SinkConfig, "")
	}
	return err
}

// Probe checks that the server allows replication and has tables to read.
func (s *source) Probe(ctx context.Context) error {
	conn, err := s.connect(ctx, nil)
	if err != nil {
		return err
	}
	defer hangUp(conn)
	p := &pass{source: s, conn: conn, catalog: newCatalog(conn)}
	if err := p.checkServer(ctx); err != nil {
		return err
	}
	link, err := s.replicate(ctx)
	if err != nil {
		return err
	}
	hangUp(link)
	return p.findTables(ctx)
}
