// Package generate makes up JSON orders, for trying a pipeline out. A record's
// key and value depend only on the seed, its partition and its offset, so a run
// that resumes goes on with the same records.
package generate

import (
	"context"
	"errors"
	"time"

	"golang.org/x/time/rate"

	"lifeboat/connectors"
)

func init() {
	connectors.RegisterSource(connectors.Info{
		Name:      "generate",
		Summary:   "Makes up a given number of JSON orders.",
		Guarantee: "Resumes from the stored position, with the same keys and values.",
	}, New)
}

// Config configures the generate source.
type Config struct {
	Count      int64  `yaml:"count" required:"true" doc:"How many records there are in all. Raise it to get more from the next run."`
	Topic      string `yaml:"topic" doc:"The topic that the records belong to."`
	Partitions int32  `yaml:"partitions" doc:"How many partitions the records are spread over."`
	Rate       int    `yaml:"rate" doc:"The most records a second; 0 is no limit."`
	Seed       uint64 `yaml:"seed" doc:"Another seed gives other orders."`
}

// Defaults fills in what a config may leave out.
func (c *Config) Defaults() { c.Topic, c.Partitions = "orders", 3 }

// Validate reports settings that cannot work.
func (c *Config) Validate() error {
	switch {
	case c.Count < 0 || c.Rate < 0:
		return errors.New("count and rate cannot be negative")
	case c.Partitions < 1 || c.Partitions > 10_000:
		return errors.New("partitions must be from 1 to 10000")
	}
	return connectors.CheckTopic(c.Topic)
}

type source struct {
	Config
	memory  *connectors.Memory
	batcher connectors.Batcher
}

// New returns a generate source.
func New(config Config, env *connectors.Env) (connectors.Source, error) {
	return &source{Config: config, memory: env.Memory}, nil
}

func (*source) Close() error { return nil }

func (s *source) Read(ctx context.Context, out connectors.Output) error {
	spans := make([]connectors.Span, s.Partitions)
	for i := range spans {
		end := s.Count / int64(s.Partitions)
		if int64(i) < s.Count%int64(s.Partitions) {
			end++
		}
		spans[i] = connectors.Span{End: end, HighWatermark: end}
	}
	next, err := out.Announce(ctx, &connectors.Inventory{
		ClusterID: "generate", Time: time.Now(),
		Topics: []connectors.Topic{{Name: s.Topic, ReplicationFactor: 1, Partitions: spans}},
	})
	if err != nil {
		return err
	}
	step, limiter := s.pace()
	for more := true; more; {
		more = false
		for i, span := range spans {
			p := connectors.Partition{Topic: s.Topic, Index: int32(i)}
			from, wanted := next[p]
			n := min(step, span.End-from.Offset)
			if !wanted || n <= 0 {
				continue
			}
			more, next[p] = true, connectors.Position{Started: true, Offset: from.Offset + n, LeaderEpoch: -1}
			if err := limiter.WaitN(ctx, int(n)); err != nil {
				return err
			}
			if err := s.write(ctx, out, p, from.Offset, next[p]); err != nil {
				return err
			}
		}
	}
	return nil
}

// pace returns how many records go in a batch, and what holds them to the rate.
func (s *source) pace() (int64, *rate.Limiter) {
	const fullBatch, batchesPerSecond = 512, 50
	if s.Rate == 0 {
		return fullBatch, rate.NewLimiter(rate.Inf, 0)
	}
	step := min(max(s.Rate/batchesPerSecond, 1), fullBatch)
	return int64(step), rate.NewLimiter(rate.Limit(s.Rate), step)
}

func (s *source) write(ctx context.Context, out connectors.Output, p connectors.Partition, from int64, next connectors.Position) error {
	r := connectors.Message{Timestamp: time.Now().UnixMilli()}
	for r.Offset = from; r.Offset < next.Offset; r.Offset++ {
		r.Key, r.Value = order(r.Key[:0], r.Value[:0], s.Seed, r.Offset*int64(s.Partitions)+int64(p.Index))
		s.batcher.Add(&r)
	}
	c, err := s.batcher.Chunk(ctx, s.memory, p, next)
	if err != nil {
		return err
	}
	return out.Write(ctx, c)
}
