// Package kafka reads from and writes to any Kafka cluster.
//
// The source hands on committed data batches at their source offsets, CRC
// checked and undecoded. A reader owns one cursor per partition and lends each
// to a lane, which is one connection fetching from the partition's leader. A
// cursor has one owner at a time, so a partition's chunks stay in order. It
// never moves past an offset that it did not read without a [connectors.Break].
package kafka

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"lifeboat/connectors"
	"lifeboat/internal/kafkaclient"
)

func init() {
	connectors.RegisterSource(connectors.Info{
		Name:      "kafka",
		Summary:   "Reads the committed records of a cluster's topics.",
		Guarantee: "Resumes from the sink's stored position, or else from the group's.",
	}, NewSource)
}

// SourceConfig configures the kafka source.
type SourceConfig struct {
	Cluster string              `yaml:"cluster" required:"true" ref:"cluster" doc:"The cluster to read."`
	Topics  connectors.Patterns `yaml:"topics" doc:"Topic names or patterns such as orders*. By default every topic but those starting with __, which only a pattern starting with __ selects."`
	Exclude connectors.Patterns `yaml:"exclude" doc:"Topic names or patterns to leave out."`
	Groups  connectors.Patterns `yaml:"groups" doc:"Consumer groups whose positions a backup or mirror copies: all by default, or none."`
	Start   string              `yaml:"start" doc:"Where a partition with no stored position starts: earliest (the default), latest, or an RFC 3339 time. A backup or mirror always starts at the earliest."`
	Group   string              `yaml:"group" doc:"A consumer group to start from and commit to. It must have no other members. A backup or mirror only commits to it."`
}

// Validate reports settings that cannot work.
func (c *SourceConfig) Validate() error {
	_, err := parseStart(c.Start)
	return errors.Join(err, c.Topics.Validate(), c.Exclude.Validate(), c.Groups.Validate())
}

// selects reports whether the source reads a topic.
func (c *SourceConfig) selects(topic string) bool {
	if topic == connectors.StateTopic || c.Exclude.Match(topic) {
		return false
	}
	if !strings.HasPrefix(topic, "__") {
		return len(c.Topics) == 0 || c.Topics.Match(topic)
	}
	for _, pattern := range c.Topics {
		if strings.HasPrefix(pattern, "__") && (connectors.Patterns{pattern}).Match(topic) {
			return true
		}
	}
	return false
}

type source struct {
	config  SourceConfig
	env     *connectors.Env
	cluster kafkaclient.Config
	client  *kafkaclient.Client
	// first is the first inventory's partitions. Only they begin at config.Start:
	// one that appears later is read whole.
	first map[connectors.Partition]connectors.TopicID
	acls  aclReader
}

// NewSource returns a source that connects when it is first read.
func NewSource(config SourceConfig, env *connectors.Env) (connectors.Source, error) {
	if start, _ := parseStart(config.Start); env.Faithful && start != earliest { // Validate reports a malformed one
		return nil, fmt.Errorf("start is %q, but a backup or mirror copies whole partitions; remove start", config.Start)
	}
	client, cluster, err := newClient(env, config.Cluster)
	if err != nil {
		return nil, err
	}
	return &source{config: config, env: env, cluster: cluster, client: client}, nil
}

func (s *source) Read(ctx context.Context, out connectors.Output) error {
	return newReader(s, out).run(ctx)
}

func (s *source) ResumesItself() bool { return s.config.Group != "" }

func (s *source) Close() error {
	s.client.Close()
	return nil
}

// failed names the cluster in an error from it, and marks the error if it may pass.
func (s *source) failed(err error) error {
	if err == nil {
		return nil
	}
	err = fmt.Errorf("cluster %s: %w", s.config.Cluster, err)
	if kafkaclient.Transient(err) {
		return connectors.Retriable(err)
	}
	return err
}
