package postgres

import (
	"context"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"lifeboat/connectors"
)

// A listing is a table that the config picks.
type listing struct {
	OID          uint32
	Schema, Name string
	// Index identifies rows in changes. It is 0 if there is none.
	Index     uint32
	Logged    bool
	Published bool
	// Narrowed is set if the publication leaves out rows or columns, which a snapshot would not.
	Narrowed bool
	// Files changes when a partition comes, goes or is emptied. It is empty if the table is not partitioned.
	Files string
}

func (l listing) String() string { return l.Schema + "." + l.Name }

func (l listing) quoted() string { return quote(l.Schema, l.Name) }

// list returns the tables that the config picks. A partitioned table stands for its partitions.
func (p *pass) list(ctx context.Context) ([]listing, error) {
	all, err := query[listing](ctx, p.conn, `
		SELECT c.oid, n.nspname::text, c.relname::text,
			coalesce((SELECT min(indexrelid) FROM pg_index WHERE indrelid = c.oid AND indimmediate AND
				CASE c.relreplident WHEN 'i' THEN indisreplident WHEN 'n' THEN false ELSE indisprimary END), 0),
			c.relpersistence = 'p',
			(n.nspname, c.relname) IN (SELECT schemaname, tablename FROM pg_publication_tables WHERE pubname = $1),
			c.oid IN (SELECT prrelid FROM pg_publication_rel r JOIN pg_publication p ON p.oid = prpubid
				WHERE pubname = $1 AND coalesce(to_jsonb(r)->>'prqual', to_jsonb(r)->>'prattrs') IS NOT NULL),
			CASE c.relkind WHEN 'p' THEN (SELECT md5(concat(array_agg(pg_relation_filenode(relid) ORDER BY relid))) FROM pg_partition_tree(c.oid)) ELSE '' END
		FROM pg_class c JOIN pg_namespace n ON n.oid = c.relnamespace
		WHERE c.relkind IN ('r', 'p') AND NOT c.relispartition AND c.relname::text <> ALL ($2)
			AND n.nspname !~ '^pg_' AND n.nspname <> 'information_schema'
		ORDER BY 2, 3`, p.Publication, []string{writersTable, positionsTable})
	return slices.DeleteFunc(all, func(l listing) bool {
		return !p.Tables.Match(l.String()) || p.Exclude.Match(l.String())
	}), failure("list the tables", err)
}

// findTables makes a feed for each table that can be read, and reports the others.
func (p *pass) findTables(ctx context.Context) (err error) {
	if p.listed, err = p.list(ctx); err != nil {
		return err
	}
	var names []string
	var faults []error
	topics := map[string]listing{}
	for _, l := range p.listed {
		names = append(names, l.String())
		columns, err := p.catalog.columns(ctx, l.OID, l.Index)
		if err != nil {
			return failure("look up the table "+l.String(), err)
		}
		if err := l.readable(columns); err != nil {
			faults = append(faults, fmt.Errorf("the table %s is not read: %w", l, err))
			continue
		}
		topic := topicName(p.Topic, l)
		if other, taken := topics[topic]; taken {
			return fmt.Errorf("the tables %s and %s would share the topic %s; put {schema} and {table} in `topic`, or exclude one", other, l, topic)
		}
		topics[topic] = l
		p.feeds = append(p.feeds, &feed{listing: l, partition: connectors.Partition{Topic: topic}, columns: replicated(columns)})
	}
	for _, pattern := range p.Tables.Unmatched(names) {
		faults = append(faults, fmt.Errorf("no table matches %s; a partition is read by naming its partitioned table", pattern))
	}
	if len(p.feeds) == 0 {
		return errors.Join(faults...)
	}
	for _, fault := range faults {
		p.env.Report.Addf(connectors.Failed, "%v", fault)
	}
	return nil
}

func replicated(columns []column) []column {
	return slices.DeleteFunc(columns, func(c column) bool { return c.Generated })
}

// readable keeps out, above all, a table without a key: once it is in a
// publication, Postgres refuses its application's updates and deletes.
func (l listing) readable(columns []column) error {
	switch {
	case l.Index == 0:
		return errors.New("it has no primary key that replication can use; add one, set REPLICA IDENTITY USING INDEX, or exclude the table")
	case !l.Logged:
		return errors.New("it is unlogged, so its changes cannot be followed; run ALTER TABLE ... SET LOGGED, or exclude it")
	case l.Narrowed:
		return errors.New("the publication has a row filter or a column list for it; remove that, and use a filter or drop processor")
	case slices.ContainsFunc(columns, func(c column) bool { return c.Key && c.Generated }):
		return errors.New("its key has a generated column; set REPLICA IDENTITY USING INDEX with another index, or exclude it")
	}
	return nil
}

var notInTopic = regexp.MustCompile(`[^A-Za-z0-9._-]`)

func topicName(template string, l listing) string {
	return notInTopic.ReplaceAllString(strings.NewReplacer("{schema}", l.Schema, "{table}", l.Name).Replace(template), "_")
}

// checkTables ends the pass if tables have come, gone or changed their key, so that the next starts on the new set.
func (p *pass) checkTables(ctx context.Context) error {
	now, err := p.list(ctx)
	if err == nil && !slices.Equal(now, p.listed) {
		return connectors.Retriable(errors.New("the tables to read have changed"))
	}
	return err
}
