package state

import (
	"context"
	"strconv"
	"strings"

	"lifeboat/connectors"
)

// Topics returns every topic record, by target topic.
func (s *Store) Topics() (map[string]Topic, error) { return list[Topic](s, key("topic")) }

// Runs returns every run record, by claim.
func (s *Store) Runs() (map[string]Run, error) { return list[Run](s, key("run")) }

// Commits calls visit with every commit record.
func (s *Store) Commits(visit func(group string, p connectors.Partition, commit Commit)) error {
	all, err := list[Commit](s, key("commit"))
	for name, commit := range all {
		topic, rest, _ := strings.Cut(name, "/") // only a group's name can hold a slash
		number, group, _ := strings.Cut(rest, "/")
		if index, err := strconv.ParseInt(number, 10, 32); err == nil {
			visit(group, connectors.Partition{Topic: topic, Index: int32(index)}, commit)
		}
	}
	return err
}

// Beat returns a shard's last look at the source, which is empty if that was with another number of shards.
func (s *Store) Beat(pipeline string, shard connectors.Shard) (Beat, error) {
	beat, _, err := Get(s, BeatKey(shard.Claim(pipeline)))
	if beat.Shards != max(shard.Count, 1) {
		beat = Beat{}
	}
	return beat, err
}

// Partition returns a partition's checkpoint, or that of a copy which has not begun.
func (s *Store) Partition(name string, topic *Topic, index int32) (Partition, error) {
	p, ok, err := Get(s, PartitionKey(name, index))
	if !ok || p.Serial != topic.Serial {
		p = Partition{Progress: Progress{Serial: topic.Serial, End: topic.FloorOf(index)}}
	}
	return p, err
}

// Translate returns the target offset of the first copied record at or after a
// source offset, or the copy's end if there is none.
func (s *Store) Translate(ctx context.Context, name string, topic *Topic, index int32, p *Partition, source int64) (int64, error) {
	if topic.Original {
		return min(source+topic.FloorOf(index), p.End), nil
	}
	target, found, err := p.Map.Translate(source, s.Chunks(ctx, connectors.Partition{Topic: name, Index: index}))
	if !found {
		target = p.End
	}
	return target, err
}
