package mirror

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"lifeboat/connectors"
	"lifeboat/internal/kafkaclient"
	"lifeboat/internal/produce"
)

const (
	adminTimeoutMillis = 60_000
	// maxAdminWeight keeps one request's partitions and configs under the
	// 10,000 metadata records that a KRaft controller writes at once.
	maxAdminWeight = 4000
)

// topicErrors holds the topics for which a step failed.
type topicErrors map[string]error

func (e topicErrors) first() error {
	for _, name := range slices.Sorted(maps.Keys(e)) {
		return fmt.Errorf("topic %s: %w", name, e[name])
	}
	return nil
}

// A topicSpec is how a topic should be.
type topicSpec struct {
	name       string
	partitions int32
	replicas   int16
	configs    configs
	// before are the configs that were copied earlier, and go if they are no longer wanted.
	before configs
}

// inPortions calls do with runs of specs that are each small enough for one request.
func inPortions(specs []topicSpec, do func([]topicSpec) error) error {
	for len(specs) > 0 {
		n := 0
		for weight := 0; n < len(specs) && weight < maxAdminWeight; n++ {
			weight += 1 + int(specs[n].partitions) + len(specs[n].configs) + len(essential)
		}
		if err := do(specs[:n]); err != nil {
			return err
		}
		specs = specs[n:]
	}
	return nil
}

// ensureState creates the state topic if need be, and learns from it which
// topic configs the cluster knows and what their defaults are.
func (c *Cluster) ensureState(ctx context.Context, l *layout) error {
	spec := topicSpec{name: connectors.StateTopic, partitions: 1, replicas: int16(min(len(l.Brokers), 3)), configs: configs{
		cleanupPolicy: "compact", segmentBytes: "16777216",
	}}
	if !l.exists(spec.name) {
		failed := topicErrors{}
		if err := c.create(ctx, []topicSpec{spec}, failed); err != nil {
			return err
		}
		if refusesConfig(failed[spec.name]) { // a managed service may insist on larger segments
			delete(spec.configs, segmentBytes)
			clear(failed)
			if err := c.create(ctx, []topicSpec{spec}, failed); err != nil {
				return err
			}
		}
		if err := failed.first(); err != nil && !errors.Is(err, kerr.TopicAlreadyExists) {
			return err
		}
	}
	if err := c.offsets(ctx, l, partitionsOf(spec.name, 1), kafkaclient.HighWatermark, leaderPatience).err(); err != nil {
		return err
	}
	return persist(ctx, func() error {
		described, err := c.describe(ctx, c.client, []string{spec.name})
		if err != nil {
			return err
		}
		d := described[spec.name]
		if d.err == nil && d.overrides.effective(cleanupPolicy, d.defaults) != "compact" {
			return fmt.Errorf("the topic %s must have cleanup.policy=compact, or the record of what was copied would expire", spec.name)
		}
		c.defaults = d.defaults
		return d.err
	})
}

func createRequest(specs []topicSpec) *kmsg.CreateTopicsRequest {
	req := kmsg.NewPtrCreateTopicsRequest()
	req.TimeoutMillis = adminTimeoutMillis
	for _, s := range specs {
		t := kmsg.CreateTopicsRequestTopic{Topic: s.name, NumPartitions: s.partitions, ReplicationFactor: s.replicas}
		for name, value := range s.configs {
			t.Configs = append(t.Configs, kmsg.CreateTopicsRequestTopicConfig{Name: name, Value: &value})
		}
		req.Topics = append(req.Topics, t)
	}
	return req
}

func (c *Cluster) create(ctx context.Context, specs []topicSpec, failed topicErrors) error {
	return inPortions(specs, func(specs []topicSpec) error {
		resp, err := createRequest(specs).RequestWith(ctx, c.client)
		if err != nil {
			return fmt.Errorf("creating topics: %w", err)
		}
		for _, t := range resp.Topics {
			if err := kafkaclient.Error(t.ErrorCode, t.ErrorMessage); err != nil {
				failed[t.Topic] = fmt.Errorf("creating it: %w", err)
			}
		}
		return nil
	})
}

func (c *Cluster) grow(ctx context.Context, specs []topicSpec, failed topicErrors) error {
	return inPortions(specs, func(specs []topicSpec) error {
		req := kmsg.NewPtrCreatePartitionsRequest()
		req.TimeoutMillis = adminTimeoutMillis
		for _, s := range specs {
			req.Topics = append(req.Topics, kmsg.CreatePartitionsRequestTopic{Topic: s.name, Count: s.partitions})
		}
		resp, err := req.RequestWith(ctx, c.client)
		if err != nil {
			return fmt.Errorf("adding partitions: %w", err)
		}
		for _, t := range resp.Topics {
			if err := kafkaclient.Error(t.ErrorCode, t.ErrorMessage); err != nil {
				failed[t.Topic] = fmt.Errorf("adding partitions: %w", err)
			}
		}
		return nil
	})
}

// described is a topic's configs. defaults has every name, with "" for an overridden one.
type described struct {
	overrides, defaults configs
	err                 error
}

// describe reads topics' configs: all of them, or only those named.
func (*Cluster) describe(ctx context.Context, from kmsg.Requestor, topics []string, names ...string) (map[string]described, error) {
	req := kmsg.NewPtrDescribeConfigsRequest()
	for _, topic := range topics {
		req.Resources = append(req.Resources, kmsg.DescribeConfigsRequestResource{ResourceType: kmsg.ConfigResourceTypeTopic, ResourceName: topic, ConfigNames: names})
	}
	resp, err := req.RequestWith(ctx, from)
	if err != nil {
		return nil, fmt.Errorf("reading topic configs: %w", err)
	}
	all := make(map[string]described, len(topics))
	for _, r := range resp.Resources {
		d := described{configs{}, configs{}, kafkaclient.Error(r.ErrorCode, r.ErrorMessage)}
		for _, config := range r.Configs {
			switch d.defaults[config.Name] = ""; {
			case config.Value == nil:
			case config.Source == kmsg.ConfigSourceDynamicTopicConfig:
				d.overrides[config.Name] = *config.Value
			default:
				d.defaults[config.Name] = *config.Value
			}
		}
		all[r.ResourceName] = d
	}
	return all, nil
}

// configure gives existing topics their configs, and waits until the brokers have them.
func (c *Cluster) configure(ctx context.Context, specs []topicSpec, failed topicErrors) error {
	return inPortions(specs, func(specs []topicSpec) error {
		topics, names := make([]string, len(specs)), configs{}
		for i, s := range specs {
			topics[i] = s.name
			maps.Copy(names, s.configs)
			maps.Copy(names, s.before)
		}
		current, err := c.describe(ctx, c.client, topics, slices.AppendSeq(slices.Clone(essential), maps.Keys(names))...)
		if err != nil {
			return err
		}
		req := kmsg.NewPtrIncrementalAlterConfigsRequest()
		var changed []topicSpec
		for _, s := range specs {
			if err := current[s.name].err; err != nil {
				failed[s.name] = fmt.Errorf("reading its configs: %w", err)
			} else if changes := edits(current[s.name].overrides, s.configs, s.before); len(changes) > 0 {
				req.Resources, changed = append(req.Resources, alteration(s.name, changes)), append(changed, s)
			}
		}
		if len(changed) == 0 {
			return nil
		}
		return c.alter(ctx, req, changed, failed)
	})
}

func alteration(topic string, changes map[string]*string) kmsg.IncrementalAlterConfigsRequestResource {
	r := kmsg.IncrementalAlterConfigsRequestResource{ResourceType: kmsg.ConfigResourceTypeTopic, ResourceName: topic}
	for name, value := range changes {
		op := kmsg.IncrementalAlterConfigOpSet
		if value == nil {
			op = kmsg.IncrementalAlterConfigOpDelete
		}
		r.Configs = append(r.Configs, kmsg.IncrementalAlterConfigsRequestResourceConfig{Name: name, Op: op, Value: value})
	}
	return r
}

func (c *Cluster) alter(ctx context.Context, req *kmsg.IncrementalAlterConfigsRequest, changed []topicSpec, failed topicErrors) error {
	resp, err := req.RequestWith(ctx, c.client)
	if err != nil {
		return fmt.Errorf("setting topic configs: %w", err)
	}
	for _, r := range resp.Resources {
		if err := kafkaclient.Error(r.ErrorCode, r.ErrorMessage); err != nil {
			failed[r.ResourceName] = fmt.Errorf("setting its configs: %w", err)
		}
	}
	// Brokers learn of changes in order, so the last one stands for all.
	for _, s := range slices.Backward(changed) {
		if failed[s.name] == nil {
			return c.awaitConfigs(ctx, s)
		}
	}
	return nil
}

// awaitConfigs gives each broker a moment to show a topic's new configs. One
// that takes longer refuses a batch or says that it restamped it, so nothing
// is altered unnoticed.
func (c *Cluster) awaitConfigs(ctx context.Context, s topicSpec) error {
	md, err := c.client.Metadata(ctx, []string{})
	if err != nil {
		return err
	}
	for _, addr := range md.Brokers {
		conn, err := c.conn(ctx, addr)
		if err != nil {
			continue
		}
		if err := produce.Poll(ctx, 2*time.Second, func() (bool, error) {
			now, err := c.describe(ctx, conn, []string{s.name})
			return err != nil || len(edits(now[s.name].overrides, s.configs, s.before)) == 0, nil
		}); err != nil {
			return err
		}
	}
	return nil
}

// configureAll is configure for callers to whom one topic's failure is a failure.
func (c *Cluster) configureAll(ctx context.Context, specs ...topicSpec) error {
	failed := topicErrors{}
	if err := c.configure(ctx, specs, failed); err != nil {
		return err
	}
	return failed.first()
}
