package broker

import (
	"maps"
	"slices"
	"strings"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"lifeboat/broker/cluster"
	"lifeboat/broker/refusal"
)

type (
	alteration = kmsg.IncrementalAlterConfigsRequestResource
	edit       = kmsg.IncrementalAlterConfigsRequestResourceConfig
)

// alterConfigs replaces all overrides of each resource.
func (s *session) alterConfigs(r *kmsg.AlterConfigsRequest, response *kmsg.AlterConfigsResponse) {
	alterations := make([]alteration, len(r.Resources))
	for i, rr := range r.Resources {
		alterations[i] = alteration{ResourceType: rr.ResourceType, ResourceName: rr.ResourceName}
		for _, c := range rr.Configs {
			alterations[i].Configs = append(alterations[i].Configs, edit{Name: c.Name, Op: kmsg.IncrementalAlterConfigOpSet, Value: c.Value})
		}
	}
	for _, out := range s.alter(alterations, true, r.ValidateOnly) {
		response.Resources = append(response.Resources, kmsg.AlterConfigsResponseResource(out))
	}
}

func (s *session) incrementalAlterConfigs(r *kmsg.IncrementalAlterConfigsRequest, response *kmsg.IncrementalAlterConfigsResponse) {
	response.Resources = s.alter(r.Resources, false, r.ValidateOnly)
}

func (s *session) alter(alterations []alteration, replace, validateOnly bool) []kmsg.IncrementalAlterConfigsResponseResource {
	key := func(a alteration) [2]any { return [2]any{a.ResourceType, a.ResourceName} }
	twice := repeated(alterations, key)
	results := make([]kmsg.IncrementalAlterConfigsResponseResource, len(alterations))
	for i, err := range s.change(len(alterations), validateOnly, func(i int) planned {
		switch a := alterations[i]; {
		case twice[key(a)]:
			return planned{err: errRepeated}
		case a.ResourceType == kmsg.ConfigResourceTypeTopic:
			return s.alterTopic(a, replace)
		default:
			return s.alterBroker(a, replace)
		}
	}) {
		results[i].ResourceType, results[i].ResourceName = alterations[i].ResourceType, alterations[i].ResourceName
		results[i].ErrorCode, results[i].ErrorMessage = refusal.Of(err)
	}
	return results
}

func (s *session) alterTopic(a alteration, replace bool) planned {
	t, err := s.topicNamed(opAlterConfigs, a.ResourceName)
	if err != nil {
		return planned{err: err}
	}
	// Only how it is replicated may change. Tools also clear throttles on every topic that they move.
	risky := func(e edit) bool {
		return e.Name != "min.insync.replicas" && !strings.HasSuffix(e.Name, ".throttled.replicas")
	}
	if t.internal() && (replace || slices.ContainsFunc(a.Configs, risky)) {
		return planned{err: t.open(0)}
	}
	altered := *t.Topic
	if replace {
		altered.Configs = nil
	}
	if altered.Configs, err = applyEdits(altered.Configs, a.Configs, cluster.TopicSetting); err != nil {
		return planned{err: err}
	}
	return planned{[]cluster.Command{{Topic: &altered}}, checkTopicSettings(altered.Configs)}
}

func (s *session) alterBroker(a alteration, replace bool) planned {
	if err := s.checkBrokerResource(opAlterConfigs, a.ResourceType, a.ResourceName); err != nil {
		return planned{err: err}
	}
	var values map[string]string
	if !replace {
		values = s.metadata().Overrides[a.ResourceName].Values
	}
	values, err := applyEdits(values, a.Configs, func(name string) (*cluster.Setting, error) {
		setting, err := cluster.BrokerSetting(name)
		if err == nil && (setting.Static || setting.Broker != name) {
			err = refusal.New(kerr.InvalidRequest, "Cannot update these configs dynamically: %s", name)
		}
		if err == nil && name == "min.insync.replicas" && a.ResourceName != "" {
			err = refusal.New(kerr.InvalidConfig, "min.insync.replicas must be the same on all brokers; set it as the cluster's default.")
		}
		return setting, err
	})
	return planned{[]cluster.Command{{Overrides: &cluster.Overrides{Scope: a.ResourceName, Values: values}}}, err}
}

// applyEdits returns a changed copy of overrides.
func applyEdits(overrides map[string]string, edits []edit, find func(string) (*cluster.Setting, error)) (map[string]string, error) {
	next := map[string]string{}
	maps.Copy(next, overrides)
	twice := repeated(edits, func(e edit) string { return e.Name })
	for _, e := range edits {
		setting, err := find(e.Name)
		switch {
		case twice[e.Name]:
			return nil, errRepeated
		case e.Op == kmsg.IncrementalAlterConfigOpDelete:
			delete(next, e.Name)
			continue
		case e.Value == nil || e.Op < 0 || e.Op > kmsg.IncrementalAlterConfigOpSubtract:
			return nil, refusal.New(kerr.InvalidRequest, "Config %s needs a value and a known operation.", e.Name)
		case err != nil:
			return nil, err
		case e.Op == kmsg.IncrementalAlterConfigOpSet:
			next[e.Name] = *e.Value
		case setting.Type != kmsg.ConfigTypeList:
			return nil, refusal.New(kerr.InvalidConfig, "Config %s is not a list, so nothing can be appended to it or subtracted from it.", e.Name)
		default:
			current, set := next[e.Name]
			if !set {
				current = setting.Default
			}
			next[e.Name] = editList(current, e)
		}
		if err := setting.Check(e.Name, next[e.Name]); err != nil {
			return nil, err
		}
	}
	return next, nil
}

func editList(current string, e edit) string {
	items := cluster.SplitList(current)
	for _, item := range cluster.SplitList(*e.Value) {
		if at := slices.Index(items, item); at < 0 && e.Op == kmsg.IncrementalAlterConfigOpAppend {
			items = append(items, item)
		} else if at >= 0 && e.Op == kmsg.IncrementalAlterConfigOpSubtract {
			items = slices.Delete(items, at, at+1)
		}
	}
	return strings.Join(items, ",")
}

func checkTopicSetting(name, value string) error {
	setting, err := cluster.TopicSetting(name)
	if err != nil {
		return err
	}
	return setting.Check(name, value)
}

func checkTopicSettings(overrides map[string]string) error {
	for name, value := range overrides {
		if err := checkTopicSetting(name, value); err != nil {
			return err
		}
	}
	if l := (cluster.Layers{Topic: overrides}); l.Int("min.compaction.lag.ms") > l.Int("max.compaction.lag.ms") {
		return refusal.New(kerr.InvalidConfig, "min.compaction.lag.ms must not be above max.compaction.lag.ms")
	}
	return nil
}
