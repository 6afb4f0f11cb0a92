package kafka

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"

	"lifeboat/connectors"
	"lifeboat/internal/batch"
	"lifeboat/internal/kafkaclient"
	"lifeboat/internal/produce"
)

const (
	leaderPatience = 30 * time.Second
	growthCheck    = 10 * time.Second
)

// An outTopic is a topic that the sink writes to.
type outTopic struct {
	name       string
	partitions []*outPartition
	largest    int // max.message.bytes
	compacted  bool
	turn       int // for round_robin
	checked    time.Time
}

// An outPartition gathers the next batch for one partition.
type outPartition struct {
	lane    *produce.Lane
	builder batch.Builder
	waiting bool
}

func checkWritable(topic string) error {
	if topic == connectors.StateTopic || topic == "__consumer_offsets" || topic == "__transaction_state" {
		return fmt.Errorf("the topic %s is not for records; choose another", topic)
	}
	return connectors.CheckTopic(topic)
}

// refuseLoop stops a pipeline from feeding on its own output.
func (s *sink) refuseLoop(topic string) error {
	inv := s.source
	if inv == nil || inv.Cluster == nil || inv.ClusterID != s.clusterID {
		return nil
	}
	if reads := (&SourceConfig{Topics: inv.Include, Exclude: inv.Exclude}); reads.selects(topic) {
		return fmt.Errorf("the pipeline would read what it writes to %s, without end; set the sink's topic, or leave that topic out of the source", topic)
	}
	return nil
}

func (s *sink) ensureState(ctx context.Context) (produce.Destination, error) {
	md, err := s.client.Metadata(ctx, []string{})
	if err != nil {
		return produce.Destination{}, err
	}
	s.clusterID = md.ClusterID
	configs := map[string]*string{"cleanup.policy": new("compact"), "segment.bytes": new("16777216")}
	leaders, err := s.ensure(ctx, connectors.StateTopic, 1, int16(min(len(md.Brokers), 3)), configs)
	if err != nil {
		return produce.Destination{}, err
	}
	return leaders[0], nil
}

// ensure creates a topic if it is not there, and returns the way to each of its partitions.
func (s *sink) ensure(ctx context.Context, name string, partitions int32, replicas int16, configs map[string]*string) (leaders []produce.Destination, err error) {
	created := false
	err = produce.Poll(ctx, leaderPatience, func() (bool, error) {
		md, err := s.client.Metadata(ctx, []string{name})
		if err != nil {
			return true, err
		}
		if leaders, err = destinations(md, name); errors.Is(err, kerr.UnknownTopicOrPartition) && !created {
			created = true
			if _, err := s.client.Admin.CreateTopic(ctx, partitions, replicas, configs, name); err != nil && !errors.Is(err, kerr.TopicAlreadyExists) {
				return true, fmt.Errorf("creating it: %w", err)
			}
		}
		if err == nil && created {
			err = s.leadersReady(ctx, name)
		}
		return err == nil || !kafkaclient.Transient(err), err
	})
	if err != nil {
		return nil, fmt.Errorf("topic %s: %w", name, err)
	}
	return leaders, nil
}

// leadersReady asks a new topic's leaders themselves, which metadata names a moment before they take writes.
func (s *sink) leadersReady(ctx context.Context, name string) error {
	ends, err := s.client.Admin.ListEndOffsets(ctx, name)
	if err != nil {
		return err
	}
	return ends.Error()
}

func destinations(md *kafkaclient.Metadata, name string) ([]produce.Destination, error) {
	topic := md.Topics[name]
	all := make([]produce.Destination, max(len(topic.Partitions), 1))
	for i := range all {
		leader, _, err := md.Leader(name, int32(i))
		if err != nil {
			return nil, err
		}
		all[i] = produce.Destination{Topic: name, TopicID: topic.ID, Partition: int32(i), Leader: leader}
	}
	return all, nil
}

// openTopic makes a topic ready for records that came from the topic named from.
func (s *sink) openTopic(ctx context.Context, name, from string) (*outTopic, error) {
	if err := s.refuseLoop(name); err != nil {
		return nil, err
	}
	partitions := int32(-1)
	if s.source != nil {
		if i := slices.IndexFunc(s.source.Topics, func(t connectors.Topic) bool { return t.Name == from }); i >= 0 {
			partitions = int32(len(s.source.Topics[i].Partitions))
		}
	}
	leaders, err := s.ensure(ctx, name, cmp.Or(s.config.Partitions, partitions), cmp.Or(s.config.ReplicationFactor, -1), nil)
	if err != nil {
		return nil, err
	}
	t := &outTopic{name: name}
	if err := s.readLimits(ctx, t); err != nil {
		return nil, fmt.Errorf("topic %s: reading its configs: %w", name, err)
	}
	s.grow(t, leaders)
	s.topics[name] = t
	return t, nil
}

// readLimits learns what the topic would refuse, so that one record does not fail a whole batch.
func (s *sink) readLimits(ctx context.Context, t *outTopic) error {
	const kafkaDefault = 1<<20 + batch.PrefixSize
	t.largest = kafkaDefault
	described, err := s.client.Admin.DescribeTopicConfigs(ctx, t.name)
	for _, resource := range described {
		err = cmp.Or(err, resource.Err)
		for _, c := range resource.Configs {
			switch c.Key {
			case "max.message.bytes":
				n, _ := strconv.Atoi(c.MaybeValue())
				t.largest = cmp.Or(n, kafkaDefault)
			case "cleanup.policy":
				t.compacted = strings.Contains(c.MaybeValue(), "compact")
			}
		}
	}
	if errors.Is(err, kerr.TopicAuthorizationFailed) { // a producer need not be allowed to read configs
		return nil
	}
	return err
}

func (s *sink) grow(t *outTopic, leaders []produce.Destination) {
	for i := len(t.partitions); i < len(leaders); i++ {
		t.partitions = append(t.partitions, &outPartition{lane: s.writer.Lane(leaders[i])})
	}
	t.checked = time.Now()
}

// followGrowth takes up added partitions, so that keys land where other producers put them.
func (s *sink) followGrowth(ctx context.Context) error {
	stale := maps.Clone(s.topics)
	maps.DeleteFunc(stale, func(_ string, t *outTopic) bool { return time.Since(t.checked) < growthCheck })
	if len(stale) == 0 {
		return nil
	}
	md, err := s.client.Metadata(ctx, slices.Collect(maps.Keys(stale)))
	if err != nil {
		return err
	}
	for name, t := range stale {
		if leaders, err := destinations(md, name); err == nil { // otherwise a write will tell
			s.grow(t, leaders)
		}
	}
	return nil
}
