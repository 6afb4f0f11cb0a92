package kafkaclient

import (
	"context"
	"fmt"
	"net"
	"strconv"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// Metadata is a cluster's layout as one broker saw it.
type Metadata struct {
	ClusterID string
	// Brokers gives each live broker's host:port.
	Brokers map[int32]string
	Topics  map[string]TopicMetadata
}

// TopicMetadata is one topic's layout.
type TopicMetadata struct {
	ID [16]byte
	// Err is kerr.UnknownTopicOrPartition for a topic that does not exist.
	Err error
	// Partitions is indexed by partition number.
	Partitions []PartitionMetadata
}

// PartitionMetadata says where a partition is.
type PartitionMetadata struct {
	// Leader is a broker's id, or -1.
	Leader int32
	// LeaderEpoch is -1 before Kafka 2.1.
	LeaderEpoch   int32
	Replicas, ISR []int32
}

// Metadata asks a broker afresh about the named topics: all of them if topics
// is nil, none if it is empty. It never creates one.
func (c *Client) Metadata(ctx context.Context, topics []string) (*Metadata, error) {
	req := kmsg.NewPtrMetadataRequest()
	if topics != nil {
		req.Topics = make([]kmsg.MetadataRequestTopic, len(topics))
		for i := range topics {
			req.Topics[i].Topic = &topics[i]
		}
	}
	resp, err := req.RequestWith(ctx, c)
	if err != nil {
		return nil, fmt.Errorf("reading the cluster's metadata: %w", err)
	}
	return readMetadata(resp)
}

func readMetadata(resp *kmsg.MetadataResponse) (*Metadata, error) {
	if len(resp.Brokers) == 0 {
		// A broker that has just started under ZooKeeper answers as if the cluster were empty.
		return nil, fmt.Errorf("reading the cluster's metadata: the broker knows of no brokers yet: %w", kerr.BrokerNotAvailable)
	}
	m := &Metadata{Brokers: map[int32]string{}, Topics: make(map[string]TopicMetadata, len(resp.Topics))}
	if resp.ClusterID != nil {
		m.ClusterID = *resp.ClusterID
	}
	for _, b := range resp.Brokers {
		m.Brokers[b.NodeID] = net.JoinHostPort(b.Host, strconv.Itoa(int(b.Port)))
	}
	for _, t := range resp.Topics {
		if t.Topic == nil {
			continue
		}
		topic := TopicMetadata{ID: t.TopicID, Err: kerr.ErrorForCode(t.ErrorCode), Partitions: make([]PartitionMetadata, len(t.Partitions))}
		for _, p := range t.Partitions {
			if p.Partition < 0 || int(p.Partition) >= len(topic.Partitions) {
				return nil, fmt.Errorf("the metadata of topic %s skips a partition: %w", *t.Topic, kerr.LeaderNotAvailable)
			}
			topic.Partitions[p.Partition] = PartitionMetadata{p.Leader, p.LeaderEpoch, p.Replicas, p.ISR}
		}
		m.Topics[*t.Topic] = topic
	}
	return m, nil
}

// Leader returns the address and epoch of a partition's leader.
func (m *Metadata) Leader(topic string, partition int32) (addr string, epoch int32, err error) {
	t, ok := m.Topics[topic]
	switch {
	case t.Err != nil:
		return "", 0, t.Err
	case !ok || int(partition) >= len(t.Partitions):
		return "", 0, kerr.UnknownTopicOrPartition
	}
	p := t.Partitions[partition]
	if addr, ok = m.Brokers[p.Leader]; !ok {
		return "", 0, kerr.LeaderNotAvailable
	}
	return addr, p.LeaderEpoch, nil
}
