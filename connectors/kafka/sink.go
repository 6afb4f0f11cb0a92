package kafka

import (
	"context"
	"errors"
	"fmt"
	"reflect"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"

	"lifeboat/connectors"
	"lifeboat/internal/batch"
	"lifeboat/internal/expression"
	"lifeboat/internal/kafkaclient"
	"lifeboat/internal/produce"
	"lifeboat/mirror/state"
)

func init() {
	connectors.RegisterSink(connectors.Info{
		Name:      "kafka",
		Summary:   "Produces records to topics, which it creates if need be.",
		Guarantee: "Exactly once for read_committed consumers: records and positions commit in one transaction.",
	}, NewSink)
}

// SinkConfig configures the kafka sink.
type SinkConfig struct {
	Cluster           string                `yaml:"cluster" required:"true" ref:"cluster" doc:"The cluster to write to."`
	Topic             string                `yaml:"topic" doc:"The topic for records that no processor has routed. By default each record's own."`
	Partitioner       string                `yaml:"partitioner" enum:"key,round_robin,source" doc:"How to choose a partition: by the Java client's murmur2 of the key, in turn, or by the source partition's number. With key, records that have none go as with source."`
	Partition         expression.Expression `yaml:"partition" doc:"An expression that gives the partition's number, in place of partitioner."`
	Partitions        int32                 `yaml:"partitions" doc:"The partition count of topics that the sink creates. By default the source topic's, or else the broker's."`
	ReplicationFactor int16                 `yaml:"replication_factor" doc:"The replication factor of topics that the sink creates. By default the broker's."`
	Compression       string                `yaml:"compression" enum:"none,gzip,snappy,lz4,zstd" doc:"How batches are compressed."`
	Delivery          string                `yaml:"delivery" enum:"exactly_once,at_least_once" doc:"at_least_once uses no transactions, and may repeat records after a crash."`
	CommitInterval    time.Duration         `yaml:"commit_interval" doc:"The time between commits, which is how long consumers may wait for a record."`
}

// Defaults fills in what a config may leave out.
func (c *SinkConfig) Defaults() {
	c.Partitioner, c.Compression, c.Delivery, c.CommitInterval = "key", "none", "exactly_once", time.Second
}

// Validate reports settings that cannot work.
func (c *SinkConfig) Validate() error {
	switch {
	case c.Partitions < 0 || c.ReplicationFactor < 0:
		return errors.New("partitions and replication_factor cannot be negative")
	case c.CommitInterval < time.Millisecond || c.CommitInterval > 30*time.Second:
		return errors.New("commit_interval must be from 1ms to 30s")
	case c.Partition.IsSet() && c.Partitioner != "key":
		return errors.New("give partition or partitioner, not both")
	case c.Partition.IsSet() && !c.Partition.MayGive(reflect.Int):
		return errors.New("partition must give a whole number")
	case c.Topic != "":
		return checkWritable(c.Topic)
	}
	return nil
}

// A sink writes records and their positions. Positions go to the state topic:
// in the records' transaction or, without one, after the records are acknowledged.
type sink struct {
	config SinkConfig
	env    *connectors.Env
	codec  batch.Codec
	client *kafkaclient.Client
	state  *state.Store
	id     string // names this process as the pipeline's owner, once it has claimed it
	source *connectors.Inventory
	reader connectors.Reader

	// These last from one Open to the next.
	clusterID string
	writer    *produce.Writer
	stateLane *produce.Lane
	topics    map[string]*outTopic
	waiting   []*outPartition
	held      int
	moved     connectors.Positions
}

// NewSink returns a sink that connects when it is opened.
func NewSink(config SinkConfig, env *connectors.Env) (connectors.Sink, error) {
	if env.IsDeadLetter && config.Topic == "" {
		return nil, errors.New("dead letters need a topic of their own; set topic")
	}
	codec, err := batch.ParseCodec(config.Compression)
	if err != nil {
		return nil, err
	}
	client, _, err := newClient(env, config.Cluster)
	if err != nil {
		return nil, err
	}
	return &sink{config: config, env: env, codec: codec, client: client, state: state.New(client)}, nil
}

func (s *sink) Tuning() connectors.Tuning {
	return connectors.Tuning{FlushEvery: s.config.CommitInterval}
}

func (s *sink) transactional() bool { return s.config.Delivery == "exactly_once" }

func (s *sink) Open(ctx context.Context) (connectors.Positions, error) {
	s.disconnect()
	s.topics, s.waiting, s.held, s.moved = map[string]*outTopic{}, nil, 0, connectors.Positions{}
	if err := s.open(ctx); err != nil {
		return nil, s.failed(err)
	}
	return s.state.Positions(s.env.Pipeline)
}

// open claims the pipeline, fences whoever had it, and only then reads its positions.
func (s *sink) open(ctx context.Context) error {
	stateTopic, err := s.ensureState(ctx)
	if err != nil {
		return err
	}
	if err := s.claim(ctx); err != nil {
		return err
	}
	options := produce.Options{MaxQueued: s.share()}
	if s.transactional() {
		options.Mode, options.TransactionalID = produce.Transactional, s.transactionalID(s.env.Shard)
	}
	if s.writer, err = produce.Open(ctx, s.client, options); err != nil {
		return err
	}
	s.stateLane = s.writer.Lane(stateTopic)
	return s.state.Refresh(ctx)
}

// share bounds both the records that wait to fill a batch and those in flight.
func (s *sink) share() int { return int(min(s.env.Memory.Limit()/16, 16<<20)) }

func (s *sink) Preview(_ context.Context, inv *connectors.Inventory) error {
	s.source = inv
	for name := range s.topics {
		if err := s.refuseLoop(name); err != nil {
			return err
		}
	}
	return nil
}

func (s *sink) Flush(ctx context.Context) error {
	if len(s.moved) == 0 {
		return nil
	}
	if err := s.commit(ctx); err != nil {
		return s.failed(err)
	}
	clear(s.moved)
	return s.failed(s.followGrowth(ctx))
}

func (s *sink) commit(ctx context.Context) error {
	if err := s.shipAll(ctx); err != nil {
		return err
	}
	if !s.transactional() {
		if err := s.writer.Drain(ctx); err != nil {
			return err
		}
	}
	var changes state.Changes
	changes.SetPositions(s.env.Pipeline, s.moved)
	if err := s.stateLane.Write(ctx, &produce.Parcel{Batches: changes.Batches()}); err != nil {
		return err
	}
	return s.writer.Commit(ctx)
}

func (s *sink) disconnect() {
	if s.writer != nil {
		s.writer.Close()
		s.writer = nil
	}
}

func (s *sink) Close() error {
	s.disconnect()
	s.state.Close()
	s.client.Close()
	return nil
}

// failed names the cluster in an error from it, and marks the error if opening again may help.
func (s *sink) failed(err error) error {
	switch {
	case err == nil:
		return nil
	case errors.Is(err, produce.ErrNoTransactions):
		return fmt.Errorf("cluster %s: %w; set delivery: at_least_once", s.config.Cluster, err)
	case produce.Transient(err) || produce.Fenced(err) || errors.Is(err, kerr.TopicAlreadyExists):
		err = connectors.Retriable(err)
	}
	return fmt.Errorf("cluster %s: %w", s.config.Cluster, err)
}
