package mirror

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"lifeboat/connectors"
	"lifeboat/mirror/state"
)

// A Translation is a source offset's counterpart at the target.
type Translation struct {
	Topic     string `json:"topic"`
	Partition int32  `json:"partition"`
	Offset    int64  `json:"offset"`
	// Ahead is set when the copy has not reached the source offset. Offset is then the copy's end.
	Ahead bool `json:"ahead"`
}

// Translate returns where to go on at the target for a consumer that would read
// offset next at the source. The topic goes by its name on either side, and
// pipeline may be empty if only one has copied it.
func (c *Cluster) Translate(ctx context.Context, pipeline, topic string, index int32, offset int64) (*Translation, error) {
	name, record, err := c.copyOf(pipeline, topic)
	if err != nil {
		return nil, err
	}
	if index >= record.Partitions {
		return nil, fmt.Errorf("the copy of %s has %d partitions, so there is no partition %d", topic, record.Partitions, index)
	}
	l, err := c.layout(ctx, []string{name})
	if err != nil {
		return nil, err
	}
	if !l.exists(name) || l.Topics[name].Err == nil && l.Topics[name].ID != record.ID {
		return nil, fmt.Errorf("the copy %s has been deleted at the target", name)
	}
	p := connectors.Partition{Topic: name, Index: index}
	translate := c.translators(ctx, l, map[string]state.Topic{name: record}, []connectors.Partition{p}, leaderPatience)[p]
	saved, err := c.state.Partition(name, &record, index)
	if err := errors.Join(err, translate.err); err != nil {
		return nil, fmt.Errorf("%s: %w", p, err)
	}
	t := &Translation{Topic: name, Partition: index, Ahead: offset > saved.Position.Offset}
	t.Offset, err = translate.value(offset)
	return t, err
}

func (c *Cluster) copyOf(pipeline, topic string) (string, state.Topic, error) {
	records, err := c.state.Topics()
	if err != nil {
		return "", state.Topic{}, err
	}
	maps.DeleteFunc(records, func(_ string, r state.Topic) bool { return !r.Ready || pipeline != "" && r.Pipeline != pipeline })
	var names, choices []string
	for name := range records {
		if records[name].SourceTopic == topic {
			names, choices = append(names, name), append(choices, fmt.Sprintf("%s (--name %s)", name, records[name].Pipeline))
		}
	}
	if _, ok := records[topic]; ok && len(names) == 0 {
		names = []string{topic}
	}
	switch slices.Sort(choices); len(names) {
	case 0:
		return "", state.Topic{}, fmt.Errorf("the cluster holds no mirrored or restored copy of %s", topic)
	case 1:
		return names[0], records[names[0]], nil
	}
	return "", state.Topic{}, fmt.Errorf("the cluster holds several copies of %s; choose one: %s", topic, strings.Join(choices, ", "))
}
