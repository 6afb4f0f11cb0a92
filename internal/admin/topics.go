package admin

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kmsg"

	"lifeboat/connectors"
	"lifeboat/internal/kafkaclient"
)

// A Topic is a topic's layout, offsets and own configs.
type Topic struct {
	Name       string             `json:"name"`
	ID         connectors.TopicID `json:"id"`
	Partitions []Partition        `json:"partitions"`
	// Configs are those set on the topic itself.
	Configs map[string]string `json:"configs"`
}

// A Partition is where a partition lives and which offsets it holds.
type Partition struct {
	Index    int32   `json:"partition"`
	Leader   int32   `json:"leader"`
	Replicas []int32 `json:"replicas"`
	InSync   []int32 `json:"in_sync"`
	Start    int64   `json:"start"`
	End      int64   `json:"end"`
}

// Offsets returns how many offsets the topic spans, which is its number of
// records unless it is compacted or transactional.
func (t *Topic) Offsets() (n int64) {
	for _, p := range t.Partitions {
		if p.Start != Unknown && p.End != Unknown {
			n += p.End - p.Start
		}
	}
	return n
}

// UnderReplicated counts the partitions with a replica out of sync.
func (t *Topic) UnderReplicated() (n int) {
	for _, p := range t.Partitions {
		if len(p.InSync) < len(p.Replicas) {
			n++
		}
	}
	return n
}

// Topics describes the topics that match, or without patterns all but Kafka's own.
func Topics(ctx context.Context, client *kafkaclient.Client, patterns connectors.Patterns) ([]Topic, error) {
	meta, err := client.Metadata(ctx, nil)
	if err != nil {
		return nil, err
	}
	names := slices.DeleteFunc(slices.Sorted(maps.Keys(meta.Topics)), func(name string) bool {
		return !patterns.Match(name) && (len(patterns) > 0 || strings.HasPrefix(name, "__"))
	})
	if unmatched := patterns.Unmatched(names); len(unmatched) > 0 {
		return nil, fmt.Errorf("no topic matches %q", unmatched[0])
	}
	partitions := map[string][]int32{}
	for _, name := range names {
		for index := range meta.Topics[name].Partitions {
			partitions[name] = append(partitions[name], int32(index))
		}
	}
	offsets, err := listEnds(ctx, client, partitions)
	if err != nil {
		return nil, err
	}
	configs, err := ownConfigs(ctx, client, names)
	if err != nil {
		return nil, err
	}
	topics := make([]Topic, len(names))
	for i, name := range names {
		topics[i] = Topic{Name: name, ID: meta.Topics[name].ID, Configs: configs[name]}
		for index, p := range meta.Topics[name].Partitions {
			start, end := offsets.of(name, int32(index))
			topics[i].Partitions = append(topics[i].Partitions, Partition{int32(index), p.Leader, p.Replicas, p.ISR, start, end})
		}
	}
	return topics, nil
}

// ownConfigs leaves out topics whose configs this user may not read. kadm would drop every topic after the first of those.
func ownConfigs(ctx context.Context, client *kafkaclient.Client, topics []string) (map[string]map[string]string, error) {
	own := map[string]map[string]string{}
	for some := range slices.Chunk(topics, 500) {
		req := kmsg.NewPtrDescribeConfigsRequest()
		for _, name := range some {
			req.Resources = append(req.Resources, kmsg.DescribeConfigsRequestResource{ResourceType: kmsg.ConfigResourceTypeTopic, ResourceName: name})
		}
		resp, err := req.RequestWith(ctx, client)
		if err != nil {
			return nil, fmt.Errorf("reading topic configs: %w", err)
		}
		for _, topic := range resp.Resources {
			if topic.ErrorCode == 0 {
				own[topic.ResourceName] = map[string]string{}
			}
			for _, c := range topic.Configs {
				if topic.ErrorCode == 0 && c.Source == kmsg.ConfigSourceDynamicTopicConfig {
					own[topic.ResourceName][c.Name] = *cmp.Or(c.Value, new(string))
				}
			}
		}
	}
	return own, nil
}

// CreateTopic makes a topic. A count or factor of -1 takes the cluster's default.
func CreateTopic(ctx context.Context, client *kafkaclient.Client, name string, partitions int32, replicas int16, configs map[string]string) error {
	values := map[string]*string{}
	for key, value := range configs {
		values[key] = &value
	}
	resp, err := client.Admin.CreateTopic(ctx, partitions, replicas, values, name)
	if err != nil {
		return fmt.Errorf("create topic %q: %w", name, explained(err, resp.ErrMessage))
	}
	return nil
}

// DeleteTopic deletes a topic and its records.
func DeleteTopic(ctx context.Context, client *kafkaclient.Client, name string) error {
	resp, err := client.Admin.DeleteTopic(ctx, name)
	if err != nil {
		return fmt.Errorf("delete topic %q: %w", name, explained(err, resp.ErrMessage))
	}
	return nil
}

// GrowTopic adds partitions until the topic has count.
func GrowTopic(ctx context.Context, client *kafkaclient.Client, name string, count int) error {
	resp, err := client.Admin.UpdatePartitions(ctx, count, name)
	if err = cmp.Or(err, explained(resp[name].Err, resp[name].ErrMessage)); err != nil {
		return fmt.Errorf("grow topic %q: %w", name, err)
	}
	return nil
}

// ConfigureTopic sets some of a topic's configs and returns others to their defaults.
func ConfigureTopic(ctx context.Context, client *kafkaclient.Client, name string, set map[string]string, unset []string) error {
	var changes []kadm.AlterConfig
	for key, value := range set {
		changes = append(changes, kadm.AlterConfig{Op: kadm.SetConfig, Name: key, Value: &value})
	}
	for _, key := range unset {
		changes = append(changes, kadm.AlterConfig{Op: kadm.DeleteConfig, Name: key})
	}
	responses, err := client.Admin.AlterTopicConfigs(ctx, changes, name)
	for _, resp := range responses {
		err = cmp.Or(err, explained(resp.Err, resp.ErrMessage))
	}
	if err != nil {
		return fmt.Errorf("configure topic %q: %w", name, err)
	}
	return nil
}
