package recovery

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"sync"
	"sync/atomic"

	"lifeboat/backup"
	"lifeboat/connectors"
	"lifeboat/connectors/kafka"
	"lifeboat/internal/batch"
)

// readBack consumes the restored copy, compares it with the view, and returns the number of records.
func readBack(ctx context.Context, view *backup.View, env *connectors.Env) (int64, error) {
	c := &checker{view: view, tallies: map[connectors.Partition]*tally{}}
	config := kafka.SourceConfig{Cluster: scratchCluster}
	for _, topic := range view.Inventory.Topics {
		config.Topics = append(config.Topics, topic.Name)
		for index := range topic.Partitions {
			c.tallies[connectors.Partition{Topic: topic.Name, Index: int32(index)}] = new(tally)
		}
	}
	source, err := kafka.NewSource(config, env)
	if err != nil {
		return 0, err
	}
	if err := errors.Join(source.Read(ctx, c), source.Close()); err != nil {
		return 0, err
	}
	for p, t := range c.tallies {
		if err := c.load(ctx, p, t); err != nil {
			return 0, err
		}
		if err := t.finish(); err != nil {
			return 0, fmt.Errorf("%s: %w", p, err)
		}
	}
	return c.records.Load(), nil
}

// A checker is the [connectors.Output] that the copy is read into.
type checker struct {
	view    *backup.View
	tallies map[connectors.Partition]*tally
	records atomic.Int64
}

func (*checker) Positions() connectors.Positions { return nil }
func (*checker) Flush(context.Context) error     { return nil }

func (c *checker) Announce(_ context.Context, restored *connectors.Inventory) (connectors.Positions, error) {
	starts := connectors.Positions{}
	for p := range c.tallies {
		starts[p] = connectors.Position{}
	}
	return starts, errors.Join(sameTopics(c.view.Inventory.Topics, restored.Topics), sameGroups(c.view.Inventory.Groups, restored.Groups))
}

var decoders = sync.Pool{New: func() any { return new(batch.Decoder) }}

func (c *checker) Write(ctx context.Context, chunk *connectors.Chunk) error {
	defer chunk.Release()
	t := c.tallies[chunk.Partition]
	if err := c.load(ctx, chunk.Partition, t); err != nil {
		return err
	}
	decoder := decoders.Get().(*batch.Decoder)
	defer decoders.Put(decoder)
	for b := range batch.All(chunk.Data) {
		// A digest shows that the bytes are the same, and only opening them that a consumer can use them.
		unreadable := decoder.Each(b, func(r batch.Raw) error {
			_, _, err := r.KeyValue()
			return err
		})
		if err := errors.Join(unreadable, t.add(b)); err != nil {
			return fmt.Errorf("%s: %w", chunk.Partition, err)
		}
	}
	c.records.Add(chunk.Count())
	return nil
}

func (c *checker) load(ctx context.Context, p connectors.Partition, t *tally) (err error) {
	if !t.loaded {
		t.want, err = c.view.Digests(ctx, p)
		t.loaded = true
	}
	return err
}

// A tally compares one partition's batches, in order, with the digests taken at backup time.
type tally struct {
	loaded bool
	want   []backup.Digest // those not yet matched
	got    *backup.Digest  // for want[0]
}

func (t *tally) add(b batch.Batch) error {
	for len(t.want) > 0 && b.LastOffset() >= t.want[0].Next {
		if err := t.match(); err != nil {
			return err
		}
	}
	if len(t.want) == 0 || b.LastOffset() < t.want[0].From {
		return fmt.Errorf("the copy has records at offset %d that the backup does not", b.BaseOffset())
	}
	return t.current().Add(b)
}

func (t *tally) current() *backup.Digest {
	if t.got == nil {
		t.got = new(t.want[0].Blank())
	}
	return t.got
}

func (t *tally) match() error {
	got, want := *t.current(), t.want[0]
	if t.got, t.want = nil, t.want[1:]; got != want {
		return fmt.Errorf("offsets %d to %d differ from the backup: it has %d records there, and the copy %d", want.From, want.Next-1, want.Records, got.Records)
	}
	return nil
}

func (t *tally) finish() error {
	for len(t.want) > 0 {
		if err := t.match(); err != nil {
			return err
		}
	}
	return nil
}

func sameTopics(want, got []connectors.Topic) error {
	spans := map[string][]connectors.Span{}
	for _, topic := range got {
		spans[topic.Name] = topic.Partitions
	}
	for _, topic := range want {
		if len(spans[topic.Name]) != len(topic.Partitions) {
			return fmt.Errorf("topic %s has %d partitions in the backup, and %d in the copy", topic.Name, len(topic.Partitions), len(spans[topic.Name]))
		}
		for index, span := range topic.Partitions {
			if end := spans[topic.Name][index].End; end != span.End {
				return fmt.Errorf("%s/%d ends at offset %d in the backup, and at %d in the copy", topic.Name, index, span.End, end)
			}
		}
	}
	return nil
}

func sameGroups(want, got []connectors.Group) error {
	commits := map[string]map[connectors.Partition]connectors.Commit{}
	for _, g := range got {
		commits[g.Name] = g.Commits
	}
	for _, g := range want {
		if !maps.Equal(g.Commits, commits[g.Name]) {
			return fmt.Errorf("group %q does not have the positions in the copy that it has in the backup", g.Name)
		}
	}
	return nil
}
