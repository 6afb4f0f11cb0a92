package broker

import (
	"slices"
	"strconv"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"lifeboat/broker/cluster"
	"lifeboat/broker/refusal"
)

type describedSetting = kmsg.DescribeConfigsResponseResourceConfig

func (s *session) describeConfigs(r *kmsg.DescribeConfigsRequest, response *kmsg.DescribeConfigsResponse) {
	for _, rr := range distinctBy(r.Resources, func(rr kmsg.DescribeConfigsRequestResource) [2]any { return [2]any{rr.ResourceType, rr.ResourceName} }) {
		out := kmsg.DescribeConfigsResponseResource{ResourceType: rr.ResourceType, ResourceName: rr.ResourceName}
		all, err := s.settingsOf(rr.ResourceType, rr.ResourceName)
		out.ErrorCode, out.ErrorMessage = refusal.Of(err)
		for _, c := range all {
			if !r.IncludeSynonyms {
				c.ConfigSynonyms = nil
			}
			if len(rr.ConfigNames) == 0 || slices.Contains(rr.ConfigNames, c.Name) {
				out.Configs = append(out.Configs, c)
			}
		}
		response.Resources = append(response.Resources, out)
	}
}

func (s *session) settingsOf(kind kmsg.ConfigResourceType, name string) ([]describedSetting, error) {
	if kind == kmsg.ConfigResourceTypeTopic {
		t, err := s.topicNamed(opDescribeConfigs, name)
		if err != nil {
			return nil, err
		}
		return describeSettings(s.layers(s.metadata(), t.Configs), true), nil
	}
	if err := s.checkBrokerResource(opDescribeConfigs, kind, name); err != nil {
		return nil, err
	}
	layers := s.layers(s.metadata(), nil)
	if name != "" {
		return describeSettings(layers, false), nil
	}
	return slices.DeleteFunc(describeSettings(cluster.Layers{Cluster: layers.Cluster}, false), func(c describedSetting) bool {
		return c.Source != kmsg.ConfigSourceDynamicDefaultBrokerConfig
	}), nil
}

func (s *session) checkBrokerResource(op kmsg.ACLOperation, kind kmsg.ConfigResourceType, name string) error {
	id, err := strconv.ParseInt(name, 10, 32)
	switch _, known := s.metadata().Nodes[int32(id)]; {
	case kind != kmsg.ConfigResourceTypeBroker:
		return refusal.New(kerr.InvalidRequest, "Only topics and the broker have configs here.")
	case name != "" && (err != nil || !known || name != strconv.FormatInt(id, 10)):
		return refusal.New(kerr.InvalidRequest, "Unexpected broker id: expected one of %v or an empty string, but received %s", s.metadata().NodeIDs(), name)
	}
	return s.authorizeCluster(op)
}

// describeSettings lists the settings of a topic or of the broker, with their sources.
func describeSettings(layers cluster.Layers, ofTopic bool) []describedSetting {
	all := make([]describedSetting, 0, len(cluster.Settings))
	for i := range cluster.Settings {
		setting := &cluster.Settings[i]
		out := describedSetting{Name: setting.Broker, ReadOnly: setting.Static, ConfigType: setting.Type}
		if ofTopic {
			out.Name = setting.Topic
		}
		if out.Name == "" {
			continue
		}
		sources := layers.Sources(setting)
		out.Value, out.Source = new(sources[0].Effective()), sources[0].Kind
		for _, source := range sources {
			out.ConfigSynonyms = append(out.ConfigSynonyms,
				kmsg.DescribeConfigsResponseResourceConfigConfigSynonym{Name: source.Name, Value: new(source.Value), Source: source.Kind})
		}
		all = append(all, out)
	}
	return all
}
