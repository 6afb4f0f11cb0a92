package postgres

import (
	"context"
	"fmt"
	"hash/crc32"
	"time"

	"lifeboat/connectors"
)

// A census sums up a table's partitions, in a size that does not grow with them.
// Rows that come or go with a whole partition are not in the log, and can only be reported.
type census struct {
	// Newest is the highest id among them, and Sum a checksum of their ids and files.
	Newest uint32 `json:"newest"`
	Sum    uint32 `json:"sum"`
}

type partition struct {
	OID, File uint32
	Name      string
}

func (c *census) add(p partition) {
	c.Newest, c.Sum = p.OID, crc32.Update(c.Sum, crc32.IEEETable, fmt.Append(nil, p.OID, p.File))
}

func (p *pass) partitions(ctx context.Context, f *feed) ([]partition, error) {
	if f.Files == "" {
		return nil, nil
	}
	found, err := query[partition](ctx, p.conn, `
		SELECT oid, relfilenode, oid::regclass::text FROM pg_partition_tree($1) JOIN pg_class ON oid = relid WHERE isleaf ORDER BY 1`, f.OID)
	return found, failure("list the partitions of "+f.String(), err)
}

// countPartitions takes a table's first census.
func (p *pass) countPartitions(ctx context.Context, f *feed) error {
	found, err := p.partitions(ctx, f)
	for _, one := range found {
		f.at.Partitions.add(one)
	}
	return err
}

// checkPartitions reports what has happened since each table's last census, and takes a new one.
func (p *pass) checkPartitions(ctx context.Context) error {
	for _, f := range p.feeds {
		found, err := p.partitions(ctx, f)
		if err != nil {
			return err
		}
		var older, all census
		for _, one := range found {
			if all.add(one); one.OID <= f.at.Partitions.Newest {
				older = all
			} else if err := p.checkNewPartition(ctx, f, one); err != nil {
				return err
			}
		}
		if older != f.at.Partitions {
			p.env.Report.Addf(connectors.Missing, "partitions of %s were dropped, detached, attached, truncated or rewritten before %s; rows that went or came with them are not sent",
				f, time.Now().UTC().Format(time.RFC3339))
		}
		if all != f.at.Partitions {
			f.at.Partitions = all
			if err := p.emit(ctx, f); err != nil {
				return err
			}
		}
	}
	return nil
}

func (p *pass) checkNewPartition(ctx context.Context, f *feed, one partition) error {
	var hadRows bool
	err := p.conn.QueryRow(ctx, "SELECT EXISTS (SELECT FROM ONLY "+one.Name+
		" WHERE age(xmin) >= (SELECT age(xmin) FROM pg_inherits WHERE inhrelid = $1))", one.OID).Scan(&hadRows)
	if hadRows {
		p.env.Report.Addf(connectors.Missing, "the partition %s joined %s with rows in it, which Postgres may not have sent; update them to have them sent", one.Name, f)
	}
	return failure("read the partition "+one.Name, err)
}
