package cluster

import (
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"lifeboat/broker/refusal"
)

var topicSettings, brokerSettings = indexSettings()

func indexSettings() (topic, broker map[string]*Setting) {
	topic, broker = map[string]*Setting{}, map[string]*Setting{}
	for i := range Settings {
		s := &Settings[i]
		topic[s.Topic], broker[s.Broker] = s, s
		for _, older := range s.coarser {
			broker[older.name] = s
		}
	}
	delete(topic, "")
	delete(broker, "")
	return topic, broker
}

// TopicSetting finds a setting by its name on a topic.
func TopicSetting(name string) (*Setting, error) {
	if s := topicSettings[name]; s != nil {
		return s, nil
	}
	return nil, refusal.New(kerr.InvalidConfig, "Unknown topic config name: %s", name)
}

// BrokerSetting finds a setting by its name on the broker.
func BrokerSetting(name string) (*Setting, error) {
	if s := brokerSettings[name]; s != nil {
		return s, nil
	}
	hint := "docs/broker.md lists those that exist"
	if s := topicSettings[name]; s != nil && s.Broker != "" {
		hint = "on the broker it is called " + s.Broker
	}
	return nil, refusal.New(kerr.InvalidConfig, "unknown broker setting %q: %s", name, hint)
}

// Check refuses a value that the setting, called name, cannot take.
func (s *Setting) Check(name, value string) error {
	if s.accepts(strings.TrimSpace(value)) {
		return nil
	}
	want := "one of " + strings.Join(s.choices, ", ")
	switch {
	case s.choices != nil:
	case s.max == math.MaxInt64:
		want = fmt.Sprintf("a whole number of at least %.0f", s.min)
	default:
		want = fmt.Sprintf("a number from %.0f to %.0f", s.min, s.max)
	}
	return refusal.New(kerr.InvalidConfig, "Invalid value %s for configuration %s: it must be %s", value, name, want)
}

func (s *Setting) accepts(value string) bool {
	switch s.Type {
	case kmsg.ConfigTypeInt, kmsg.ConfigTypeLong:
		n, err := strconv.ParseInt(value, 10, 64)
		return err == nil && float64(n) >= s.min && float64(n) <= s.max
	case kmsg.ConfigTypeDouble:
		n, err := strconv.ParseFloat(value, 64)
		return err == nil && n >= s.min && n <= s.max
	case kmsg.ConfigTypeBoolean:
		return slices.Contains(s.choices, strings.ToLower(value))
	case kmsg.ConfigTypeList:
		return s.choices == nil || !slices.ContainsFunc(SplitList(value), func(item string) bool { return !slices.Contains(s.choices, item) })
	default:
		return slices.Contains(s.choices, value)
	}
}

// SplitList returns the items of a comma-separated value.
func SplitList(value string) []string {
	return strings.FieldsFunc(value, func(r rune) bool { return r == ',' || r == ' ' })
}

// Layers holds the places where a setting may be given, strongest first.
type Layers struct {
	Topic, Node, Cluster, Static map[string]string
}

// Source is a setting's value in one layer, under the name it has there.
type Source struct {
	Name, Value string
	Kind        kmsg.ConfigSource
	scale       int64
}

// Sources returns every layer's value for s, the one in force first.
func (l Layers) Sources(s *Setting) []Source {
	var found []Source
	look := func(layer map[string]string, name string, kind kmsg.ConfigSource, scale int64) {
		if value, ok := layer[name]; ok {
			found = append(found, Source{name, strings.TrimSpace(value), kind, scale})
		}
	}
	look(l.Topic, s.Topic, kmsg.ConfigSourceDynamicTopicConfig, 1)
	look(l.Node, s.Broker, kmsg.ConfigSourceDynamicBrokerConfig, 1)
	look(l.Cluster, s.Broker, kmsg.ConfigSourceDynamicDefaultBrokerConfig, 1)
	look(l.Static, s.Broker, kmsg.ConfigSourceStaticBrokerConfig, 1)
	for _, older := range s.coarser {
		look(l.Static, older.name, kmsg.ConfigSourceStaticBrokerConfig, older.scale)
	}
	name := s.Broker
	if name == "" {
		name = s.Topic
	}
	return append(found, Source{name, s.Default, kmsg.ConfigSourceDefaultConfig, 1})
}

// Effective returns the value in the setting's own unit.
func (s Source) Effective() string {
	n, err := strconv.ParseInt(s.Value, 10, 64)
	if s.scale == 1 || err != nil || n < 0 {
		return s.Value
	}
	return strconv.FormatInt(min(n, math.MaxInt64/s.scale)*s.scale, 10)
}

// Text returns the value in force of a setting in [Settings], by either name.
func (l Layers) Text(name string) string {
	s := topicSettings[name]
	if s == nil {
		s = brokerSettings[name]
	}
	return l.Sources(s)[0].Effective()
}

// Int is [Layers.Text] as a whole number. Values are checked when they are set.
func (l Layers) Int(name string) int64 {
	n, _ := strconv.ParseInt(l.Text(name), 10, 64)
	return n
}

// Float is [Layers.Text] as a number.
func (l Layers) Float(name string) float64 {
	n, _ := strconv.ParseFloat(l.Text(name), 64)
	return n
}

// Bool is [Layers.Text] as a flag.
func (l Layers) Bool(name string) bool { return strings.EqualFold(l.Text(name), "true") }

// Millis is [Layers.Text] as a duration, cut off at a century.
func (l Layers) Millis(name string) time.Duration {
	const century = 100 * 365 * 24 * hour
	return time.Duration(min(l.Int(name), century)) * time.Millisecond
}
