package bucket

import (
	"cmp"
	"context"

	"lifeboat/connectors"
	"lifeboat/connectors/format"
	"lifeboat/internal/store"
)

type sink struct {
	SinkConfig
	env    *connectors.Env
	reader connectors.Reader
	log    *commitLog

	moved  connectors.Positions
	packer *packer
}

// NewSink returns a bucket sink.
func NewSink(config SinkConfig, env *connectors.Env) (connectors.Sink, error) {
	if env.IsDeadLetter {
		config.Format = cmp.Or(config.Format, format.Records)
	}
	return &sink{SinkConfig: config, env: env, log: newCommitLog(env)}, nil
}

func (s *sink) Tuning() connectors.Tuning { return connectors.Tuning{FlushEvery: s.Interval} }

func (*sink) CheckShards() error { return nil }

func (s *sink) Probe(ctx context.Context) error { return s.probe(ctx, s.env) }

func (s *sink) Open(ctx context.Context) (positions connectors.Positions, err error) {
	_ = s.Close()
	if s.log.store, err = store.Open(ctx, s.URL, s.env.Dir); err != nil {
		s.log.store = nil
		return nil, err
	}
	last, err := s.log.takeOver(ctx)
	if err != nil {
		return nil, failure(err)
	}
	s.moved = connectors.Positions{}
	s.packer = newPacker(ctx, &s.SinkConfig, s.env, newEncoder(&s.SinkConfig, last.Schemas), s.log)
	return last.Positions, nil
}

func (s *sink) Write(_ context.Context, c *connectors.Chunk) error {
	defer c.Release()
	s.moved[c.Partition] = c.Next
	return failure(s.reader.Each(c, s.packer.add))
}

func (s *sink) Flush(ctx context.Context) error {
	if len(s.moved) == 0 {
		return nil
	}
	staged, err := s.packer.finish()
	if err != nil {
		return failure(err)
	}
	last, err := s.log.commit(ctx, s.moved, staged, s.packer.encoder.schemas())
	if err != nil {
		return failure(err)
	}
	clear(s.moved)
	s.packer.encoder = newEncoder(&s.SinkConfig, last.Schemas) // with what other shards have learnt
	return nil
}

func (s *sink) Close() (err error) {
	if s.packer != nil {
		s.packer.drop()
		s.packer = nil
	}
	if s.log.store != nil {
		err, s.log.store = s.log.store.Close(), nil
	}
	return err
}
