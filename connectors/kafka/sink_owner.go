package kafka

import (
	"context"
	"crypto/rand"
	"fmt"

	"lifeboat/connectors"
	"lifeboat/internal/produce"
	"lifeboat/mirror/state"
)

// CheckShards allows shards, each with a transactional id of its own.
func (*sink) CheckShards() error { return nil }

func (s *sink) transactionalID(shard connectors.Shard) string {
	return "lifeboat.sink." + shard.Claim(s.env.Pipeline)
}

// claim names this process as the owner at first, and later gives way to a
// successor, which opening the transactional id again would fence.
func (s *sink) claim(ctx context.Context) error {
	if err := s.state.Refresh(ctx); err != nil {
		return err
	}
	key, count := state.OwnerKey(s.env.Shard.Claim(s.env.Pipeline)), max(s.env.Shard.Count, 1)
	shards, _, err := state.Get(s.state, state.ShardsKey(s.env.Pipeline))
	if err != nil {
		return err
	}
	if s.id == "" {
		id := rand.Text()
		if err := s.retire(ctx, shards, count); err != nil {
			return err
		}
		if err := put(ctx, s.state, key, id); err != nil {
			return err
		}
		s.id = id
		return nil
	}
	owner, claimed, err := state.Get(s.state, key)
	if err == nil && claimed && (owner != s.id || shards.Count != count) {
		return connectors.Superseded(fmt.Errorf("another process has taken over the pipeline %s; if that is another job, give it another name", s.env.Pipeline))
	}
	return err
}

// retire fences the writers of another number of shards, whose partitions overlap this one's.
func (s *sink) retire(ctx context.Context, was state.Shards, count int) error {
	key := state.ShardsKey(s.env.Pipeline)
	if was.Count != count {
		was = state.Shards{Count: count, Unfenced: max(was.Count, was.Unfenced)}
		if err := put(ctx, s.state, key, was); err != nil {
			return err
		}
	}
	if was.Unfenced == 0 || !s.transactional() {
		return nil
	}
	for index := range was.Unfenced {
		w, err := produce.Open(ctx, s.client, produce.Options{Mode: produce.Transactional, TransactionalID: s.transactionalID(connectors.Shard{Index: index})})
		if err != nil {
			return err
		}
		w.Close()
	}
	return put(ctx, s.state, key, state.Shards{Count: count})
}

func put[T any](ctx context.Context, store *state.Store, key state.Key[T], value T) error {
	var changes state.Changes
	state.Set(&changes, key, value)
	return store.Put(ctx, &changes)
}
