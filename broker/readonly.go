package broker

import (
	"context"
	"fmt"
	"maps"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"

	"lifeboat/broker/cluster"
	"lifeboat/broker/disk"
	"lifeboat/broker/group"
	"lifeboat/broker/log"
	"lifeboat/internal/batch"
)

// Partition is a fixed run of records for a read-only broker to serve. Its
// methods are called concurrently, and the context ends when the broker closes.
// An error is logged and reaches the client as one to retry, unless it wraps a
// *kerr.Error such as kerr.CorruptMessage.
type Partition interface {
	// Bounds returns the first offset and the one after the last.
	Bounds() (start, end int64)
	// Read returns whole batches, the first being the one that holds offset or
	// follows it, or nothing if no record does. They are sealed and carry no
	// producer, transaction or leader epoch. The broker cuts the result to
	// maxBytes, which is only a hint, and neither changes nor reuses it.
	Read(ctx context.Context, offset int64, maxBytes int) ([]byte, error)
	// OffsetForTime returns the first record whose timestamp is at least the
	// given one, or -1 for both. With [LatestTime] it returns the first record
	// that has the highest timestamp.
	OffsetForTime(ctx context.Context, timestamp int64) (offset, found int64, err error)
}

// LatestTime asks [Partition.OffsetForTime] for the highest timestamp.
const LatestTime int64 = -3

// Topic is one topic of a read-only broker.
type Topic struct {
	Name       string
	ID         [16]byte          // random if zero
	Configs    map[string]string // only reported; those that the broker does not know are left out
	Partitions []Partition
}

// Commit is a group's starting position on a read-only broker.
type Commit struct {
	Group, Topic string
	Partition    int32
	Offset       int64
	Metadata     string
}

// StartReadOnly serves the given topics and refuses every change to them.
// Groups work as usual, from the given commits on, and are kept in memory.
// The config's data folder, fsync and peers are not used.
func StartReadOnly(config Config, topics []Topic, commits []Commit) (*Broker, error) {
	if err := config.validateServing(); err != nil {
		return nil, err
	}
	config.Fsync, config.Peers = new(false), nil
	return start(config, disk.NewMemory(), func(b *Broker) error {
		if err := b.supplyTopics(topics); err != nil {
			return err
		}
		return b.supplyCommits(commits)
	})
}

func (b *Broker) supplyTopics(topics []Topic) error {
	b.supplied = map[string][]Partition{}
	ids := map[[16]byte]bool{{}: true}
	commands := make([]cluster.Command, len(topics))
	for i, t := range topics {
		if b.supplied[t.Name] != nil || len(t.Partitions) == 0 || t.Name == cluster.StateTopic {
			return fmt.Errorf("topic %s is given twice, has no partitions or has a reserved name", t.Name)
		}
		if ids[t.ID] {
			t.ID = newID()
		}
		configs := maps.Clone(t.Configs)
		maps.DeleteFunc(configs, func(name, value string) bool { return checkTopicSetting(name, value) != nil })
		b.supplied[t.Name], ids[t.ID] = t.Partitions, true
		commands[i].Topic = &cluster.Topic{Name: t.Name, ID: t.ID, Partitions: int32(len(t.Partitions)), Configs: configs}
	}
	return b.amend(func() []cluster.Command { return commands })
}

func (b *Broker) supplyCommits(commits []Commit) error {
	byGroup := map[string]map[group.Partition]group.Offset{}
	for _, c := range commits {
		if byGroup[c.Group] == nil {
			byGroup[c.Group] = map[group.Partition]group.Offset{}
		}
		byGroup[c.Group][group.Partition{Topic: c.Topic, Partition: c.Partition}] = group.Offset{Offset: c.Offset, LeaderEpoch: -1, Metadata: c.Metadata}
	}
	for id, offsets := range byGroup {
		if err := b.seat.Load().groups.Commit(group.Committer{Group: id, Generation: -1, Producer: group.NoProducer}, offsets, time.Now()); err != nil {
			return err
		}
	}
	return nil
}

// suppliedReader makes a [Partition] look like a log that never changes.
type suppliedReader struct {
	broker    *Broker
	partition Partition
}

func (s suppliedReader) Watermarks() log.Watermarks {
	start, end := s.partition.Bounds()
	return log.Watermarks{Start: start, Stable: end, End: end}
}

func (s suppliedReader) Read(q log.Query) (log.Records, error) {
	r := log.Records{Watermarks: s.Watermarks()}
	if q.Offset < r.Start || q.Offset > r.End {
		return r, kerr.OffsetOutOfRange
	}
	if r.More = q.Offset < r.End; !r.More || q.MaxBytes < batch.HeaderSize && !q.AtLeast1 {
		return r, nil
	}
	data, err := s.partition.Read(s.broker.ctx, q.Offset, int(q.MaxBytes))
	if err != nil {
		return r, s.report(err)
	}
	if len(data) == 0 {
		data = log.Filler(r.End, 0)
	}
	for rest := data; len(rest) > 0; r.Bytes = data[:len(data)-len(rest)] {
		if _, rest, err = batch.Next(rest); err != nil {
			return log.Records{}, s.report(err)
		}
		if int64(len(data)-len(rest)) > q.MaxBytes && (r.Bytes != nil || !q.AtLeast1) {
			break
		}
	}
	return r, nil
}

func (s suppliedReader) report(err error) error {
	if err != nil && s.broker.ctx.Err() == nil {
		s.broker.logger.Error("a partition cannot be read", "error", err)
	}
	return err
}

func (s suppliedReader) OffsetForTime(timestamp int64) (offset, found int64, err error) {
	offset, found, err = s.partition.OffsetForTime(s.broker.ctx, timestamp)
	return offset, found, s.report(err)
}

func (s suppliedReader) Latest() (offset, timestamp int64, err error) {
	return s.OffsetForTime(LatestTime)
}

func (s suppliedReader) EpochEnd(epoch int32) (int32, int64) {
	if epoch != 0 {
		return -1, -1
	}
	return 0, s.Watermarks().End
}

func (suppliedReader) Settled() bool           { return true }
func (suppliedReader) EpochAt(int64) int32     { return 0 }
func (suppliedReader) Watch(chan<- struct{})   {}
func (suppliedReader) Unwatch(chan<- struct{}) {}
