// Package tap moves records between a topic and a terminal or pipe, for the
// produce and consume commands. A record is a line: its value as it is, or JSON
// that keeps everything about it.
package tap

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"sync"

	"lifeboat/connectors"
	"lifeboat/connectors/kafka"
	"lifeboat/internal/admin"
	"lifeboat/internal/kafkaclient"
)

// A Consumer prints a topic's committed records. It joins no group.
type Consumer struct {
	Topic string
	// Partitions are those to read, or nil for all.
	Partitions []int32
	From       admin.Place
	// Limit is the most records to print, or 0 for no limit.
	Limit  int64
	Format Format

	env    *connectors.Env
	client *kafkaclient.Client
	starts connectors.Positions

	mu      sync.Mutex
	out     *bufio.Writer
	reader  connectors.Reader
	printed int64
}

var errEnough = errors.New("enough records")

// Run prints until the limit, the end of ctx or, with env.Once, the ends seen at its start.
func (c *Consumer) Run(ctx context.Context, env *connectors.Env, cluster string, client *kafkaclient.Client, out io.Writer) error {
	c.env, c.client, c.out = env, client, bufio.NewWriterSize(out, 256<<10)
	source, err := kafka.NewSource(kafka.SourceConfig{Cluster: cluster, Topics: []string{c.Topic}}, env)
	if err != nil {
		return err
	}
	if err = source.Read(ctx, c); errors.Is(err, errEnough) || ctx.Err() != nil && !env.Once {
		err = nil
	}
	return errors.Join(err, c.out.Flush(), source.Close())
}

// Positions is part of connectors.Output.
func (*Consumer) Positions() connectors.Positions { return nil }

// Flush is part of connectors.Output. Every Write is flushed.
func (*Consumer) Flush(context.Context) error { return nil }

// Announce starts the partitions first seen at From, and later ones at their start.
func (c *Consumer) Announce(ctx context.Context, inv *connectors.Inventory) (connectors.Positions, error) {
	starts := connectors.Positions{}
	for _, topic := range inv.Topics {
		spans, err := admin.Choose(topic.Name, topic.Partitions, c.Partitions)
		if err != nil && c.starts != nil {
			return c.starts, nil // a leader is away, and the source waits for it
		} else if err != nil {
			return nil, err
		}
		var offsets map[int32]int64
		if c.starts == nil {
			if offsets, err = c.From.Resolve(ctx, c.client, topic.Name, spans); err != nil {
				return nil, err
			}
		}
		for index := range spans {
			offset, placed := offsets[index]
			starts[connectors.Partition{Topic: topic.Name, Index: index}] = connectors.Position{Started: placed, Offset: offset, LeaderEpoch: -1}
		}
	}
	c.starts = starts
	return starts, nil
}

// Write prints a chunk's records.
func (c *Consumer) Write(_ context.Context, chunk *connectors.Chunk) error {
	defer chunk.Release()
	c.mu.Lock()
	defer c.mu.Unlock()
	if chunk.Break != nil {
		c.env.Report.Addf(connectors.Missing, "%s: %s", chunk.Partition, chunk.Break)
	}
	err := c.reader.Each(chunk, func(r *connectors.Record) error {
		if c.full() {
			return errEnough
		}
		c.printed++
		return c.Format.write(c.out, chunk.Partition, &r.Record)
	})
	switch {
	case err != nil:
		return fmt.Errorf("%s: %w", chunk.Partition, err)
	case c.full():
		return errEnough
	}
	return c.out.Flush()
}

func (c *Consumer) full() bool { return c.Limit > 0 && c.printed >= c.Limit }
