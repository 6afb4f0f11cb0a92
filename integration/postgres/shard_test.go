//go:build interop

package postgres

import (
	"errors"
	"fmt"
	"testing"

	"golang.org/x/sync/errgroup"

	"lifeboat/connectors"
	pg "lifeboat/connectors/postgres"
	"lifeboat/integration/harness"
)

const partitions = 6

// A shard is an open sink that appends a row to each of its partitions in turn.
type shard struct {
	connectors.Sink
	env *connectors.Env
	at  connectors.Positions
}

// openTogether opens sinks at the same moment, as workers do after a rebalance.
func openTogether(t *testing.T, url string, shards ...connectors.Shard) []*shard {
	opened := make([]*shard, len(shards))
	var all errgroup.Group
	for i, part := range shards {
		env := &connectors.Env{Pipeline: "p", Shard: part, Memory: connectors.NewMemory(16 << 20)}
		sink, err := pg.NewSink(pg.SinkConfig{Server: pg.Server{URL: url}, Table: "t"}, env)
		harness.Check(t, err)
		t.Cleanup(func() { _ = sink.Close() })
		opened[i] = &shard{Sink: sink, env: env}
		all.Go(func() (err error) {
			opened[i].at, err = sink.Open(t.Context())
			return err
		})
	}
	harness.Check(t, all.Wait())
	return opened
}

func (s *shard) write(t *testing.T) error {
	for i := range int32(partitions) {
		p := connectors.Partition{Topic: "t", Index: i}
		if !s.env.Shard.Owns(p) {
			continue
		}
		var batcher connectors.Batcher
		offset := s.at[p].Offset
		s.at[p] = connectors.Position{Offset: offset + 1}
		batcher.Add(&connectors.Message{Offset: offset, Value: fmt.Appendf(nil, `{"p":%d,"o":%d}`, i, offset)})
		c, err := batcher.Chunk(t.Context(), s.env.Memory, p, s.at[p])
		if err = errors.Join(err, s.Write(t.Context(), c)); err != nil {
			return err
		}
	}
	return nil
}

func TestTheNumberOfShardsChangesUnderOpenTransactions(t *testing.T) {
	db := harness.Postgres(t).NewDatabase(t, "CREATE TABLE t (p int, o int)")
	counts := []int{3, 6, 2, 1, 4, 4}
	var stale []*shard
	for _, count := range counts {
		var parts []connectors.Shard
		for i := range count {
			parts = append(parts, connectors.Shard{Index: i, Count: count})
		}
		fresh := openTogether(t, db.URL, parts...)
		for _, s := range stale {
			if s.Flush(t.Context()) == nil {
				t.Fatalf("the shard %+v committed after %d others took over", s.env.Shard, count)
			} else if _, err := s.Open(t.Context()); !connectors.IsSuperseded(err) {
				t.Fatalf("the shard %+v opened again: %v", s.env.Shard, err)
			}
			harness.Check(t, s.Close())
		}
		for _, s := range fresh {
			harness.Check(t, errors.Join(s.write(t), s.Flush(t.Context()), s.write(t)))
		}
		stale = fresh
	}
	holds(t, db, "SELECT count(*), count(DISTINCT (p, o)), max(o) FROM t", fmt.Sprintf("%d|%[1]d|%d", partitions*len(counts), len(counts)-1))
}

func TestOfShardsOfTwoCountsThatStartTogetherOneIsShutOut(t *testing.T) {
	for range 5 {
		db := harness.Postgres(t).NewDatabase(t, "CREATE TABLE t (p int, o int)")
		both := openTogether(t, db.URL, connectors.Shard{Index: 1, Count: 2}, connectors.Shard{Index: 2, Count: 3})
		if one, other := both[0].write(t), both[1].write(t); connectors.IsSuperseded(one) == connectors.IsSuperseded(other) {
			t.Fatalf("their writes gave %v and %v", one, other)
		}
	}
}
