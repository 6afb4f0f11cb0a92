package kafka

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"
	"golang.org/x/sync/errgroup"

	"lifeboat/connectors"
	"lifeboat/internal/kafkaclient"
)

// describe takes an inventory of the selected topics.
func (s *source) describe(ctx context.Context) (*connectors.Inventory, *kafkaclient.Metadata, error) {
	inv := &connectors.Inventory{Time: time.Now(), Cluster: &s.cluster, Include: s.config.Topics, Exclude: s.config.Exclude, IncludeGroups: s.config.Groups}
	meta, err := s.client.Metadata(ctx, nil)
	if err != nil {
		return nil, nil, err
	}
	inv.ClusterID = meta.ClusterID
	for _, name := range slices.Sorted(maps.Keys(meta.Topics)) {
		t := meta.Topics[name]
		if !s.config.selects(name) || errors.Is(t.Err, kerr.UnknownTopicOrPartition) {
			continue
		}
		if len(t.Partitions) == 0 {
			return nil, nil, fmt.Errorf("topic %s is not ready: %w", name, errors.Join(t.Err, kerr.LeaderNotAvailable))
		}
		inv.Topics = append(inv.Topics, connectors.Topic{
			Name: name, ID: t.ID,
			ReplicationFactor: int16(len(t.Partitions[0].Replicas)),
			Partitions:        make([]connectors.Span, len(t.Partitions)),
		})
	}

	tasks, ctx := errgroup.WithContext(ctx)
	if s.env.Faithful {
		tasks.Go(func() error { return s.describeConfigs(ctx, inv.Topics) })
		tasks.Go(func() error { return s.acls.read(ctx, s.client, inv) })
	}
	tasks.Go(func() error {
		// Groups come first, so that no commit is past the ends.
		if err := s.describeGroups(ctx, inv); err != nil {
			return err
		}
		return s.describeSpans(ctx, inv.Topics)
	})
	if err := tasks.Wait(); err != nil {
		return nil, nil, err
	}
	s.reportHiddenGroups(inv)
	return inv, meta, nil
}

func (s *source) describeSpans(ctx context.Context, topics []connectors.Topic) error {
	var all []connectors.Partition
	for i := range topics {
		for index := range topics[i].Partitions {
			all = append(all, connectors.Partition{Topic: topics[i].Name, Index: int32(index)})
		}
	}
	spans, err := s.listSpans(ctx, all)
	if err != nil && (s.env.Once || len(spans) == 0) {
		return err
	}
	for i := range topics {
		for index := range topics[i].Partitions {
			span, ok := spans[connectors.Partition{Topic: topics[i].Name, Index: int32(index)}]
			span.Unavailable = !ok
			topics[i].Partitions[index] = span
		}
	}
	return nil
}

func (s *source) describeConfigs(ctx context.Context, topics []connectors.Topic) error {
	if len(topics) == 0 {
		return nil
	}
	req := kmsg.NewPtrDescribeConfigsRequest()
	byName := make(map[string]*connectors.Topic, len(topics))
	for i := range topics {
		byName[topics[i].Name] = &topics[i]
		req.Resources = append(req.Resources, kmsg.DescribeConfigsRequestResource{ResourceType: kmsg.ConfigResourceTypeTopic, ResourceName: topics[i].Name})
	}
	resp, err := req.RequestWith(ctx, s.client)
	if err != nil {
		return fmt.Errorf("reading topic configs: %w", err)
	}
	for _, resource := range resp.Resources {
		if err := kafkaclient.Error(resource.ErrorCode, resource.ErrorMessage); err != nil {
			return fmt.Errorf("reading the configs of topic %s, which takes DescribeConfigs on it: %w", resource.ResourceName, err)
		}
		topic, ok := byName[resource.ResourceName]
		if !ok {
			continue
		}
		topic.Overrides, topic.Inherited = map[string]string{}, make(map[string]string, len(resource.Configs))
		for _, config := range resource.Configs {
			switch {
			case config.Value == nil:
			case config.Source == kmsg.ConfigSourceDynamicTopicConfig:
				topic.Overrides[config.Name] = *config.Value
			default:
				topic.Inherited[config.Name] = *config.Value
			}
		}
	}
	return nil
}

// reportSelection names the patterns that match nothing. A run that goes on may
// yet see their topics, so only one that ends has failed.
func (s *source) reportSelection(inv *connectors.Inventory, meta *kafkaclient.Metadata) error {
	unmatched := s.config.Topics.Unmatched(slices.Collect(maps.Keys(meta.Topics)))
	if s.env.Once && len(inv.Topics) == 0 && len(s.config.Topics) > 0 {
		return fmt.Errorf("cluster %s has no topic that matches %q, or none that this user may describe", s.config.Cluster, []string(s.config.Topics))
	}
	if s.env.Once && len(inv.Topics) == 0 && s.env.Faithful {
		return fmt.Errorf("cluster %s has no topic to copy, or none that this user may describe", s.config.Cluster)
	}
	for _, pattern := range unmatched {
		if s.env.Once {
			s.env.Report.Addf(connectors.Failed, "cluster %s has no topic that matches %q, or none that this user may describe", s.config.Cluster, pattern)
		} else {
			s.env.Report.Addf(connectors.Note, "cluster %s has no topic that matches %q yet", s.config.Cluster, pattern)
		}
	}
	return nil
}
