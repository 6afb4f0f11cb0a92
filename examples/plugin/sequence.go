package main

import (
	"context"
	"fmt"
	"time"

	"lifeboat/connectors"
)

func init() {
	connectors.RegisterSource(connectors.Info{
		Name:      "sequence",
		Summary:   "Counts from 0.",
		Guarantee: "Resumes from the stored position.",
	}, func(s sequence, env *connectors.Env) (connectors.Source, error) {
		s.memory = env.Memory
		return &s, nil
	})
}

// A sequence is both the source and its settings.
type sequence struct {
	Count int64 `yaml:"count" required:"true" doc:"How many numbers there are."`

	memory *connectors.Memory
}

func (*sequence) Close() error { return nil }

func (s *sequence) Read(ctx context.Context, out connectors.Output) error {
	partition := connectors.Partition{Topic: "numbers"}
	var batcher connectors.Batcher
	for n := out.Positions()[partition].Offset; n < s.Count; n++ {
		batcher.Add(&connectors.Message{Offset: n, Timestamp: time.Now().UnixMilli(), Value: fmt.Appendf(nil, `{"id":%d}`, n)})
		if !batcher.Full() && n+1 < s.Count {
			continue
		}
		chunk, err := batcher.Chunk(ctx, s.memory, partition, connectors.Position{Offset: n + 1})
		if err != nil {
			return err
		}
		if err := out.Write(ctx, chunk); err != nil {
			return err
		}
	}
	return nil
}
