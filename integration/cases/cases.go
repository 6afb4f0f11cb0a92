// Package cases fills Apache Kafka with the kinds of records that have broken other copying tools.
// Backup, restore and mirror tests all copy these topics and check the copy the same way.
package cases

import (
	"fmt"
	"maps"

	"lifeboat/integration/harness"
)

// Case is one awkward topic at the source.
type Case struct {
	Name  string
	Topic string
	Want  harness.Log // what a read_committed consumer sees there

	source *harness.Cluster
	groups []string
	config map[string]string
}

// Records returns every case, filled once into [harness.Source]. Tests must not change them.
// The cases that are faults, not data, are made with [harness.Proxy.EmptyFetches],
// [harness.Cluster.MoveLeaders] and [harness.Node.Restart].
var Records = harness.Shared(func(t harness.T) []*Case {
	source := harness.Source(t)
	var all []*Case
	for _, kind := range kinds {
		c := &Case{Name: kind.name, Topic: "case-" + kind.name, source: source}
		source.CreateTopic(t, c.Topic, kind.partitions, kind.configs...)
		count := kind.fill(t, c)
		harness.Eventually(t, c.Topic+" to settle", func() error {
			if c.Want = source.Read(t, c.Topic); c.Want.Count() != count {
				return fmt.Errorf("it shows %d records, want %d", c.Want.Count(), count)
			}
			return nil
		})
		c.config = source.Config(t, c.Topic)
		all = append(all, c)
	}
	return all
})

// Pattern matches the topics of [Records] and no others.
const Pattern = "case-*"

// Check fails the test unless a topic at the target is a finished copy: the same records, groups
// that resume at the same record, and the source's settings.
func (c *Case) Check(t harness.T, target *harness.Cluster, topic string) {
	t.Helper()
	c.CheckGroups(t, target, topic, target.Holds(t, topic, c.Want))
	got := target.Config(t, topic)
	for _, name := range []string{"retention.ms", "cleanup.policy", "message.timestamp.type"} {
		if got[name] != c.config[name] {
			t.Fatalf("topic %s has %s=%s, want %s", topic, name, got[name], c.config[name])
		}
	}
}

// CheckGroups fails the test unless the case's groups resume at the same record of the copy.
func (c *Case) CheckGroups(t harness.T, target *harness.Cluster, topic string, copied harness.Log) {
	t.Helper()
	for _, group := range c.groups {
		want, got := c.source.Resume(t, group, c.Topic, c.Want), target.Resume(t, group, topic, copied)
		if !maps.Equal(want, got) {
			t.Fatalf("group %s has passed %v records of each partition of %s, want %v", group, got, topic, want)
		}
	}
}

func (c *Case) produce(t harness.T, partition int32, codec harness.Codec, records ...harness.Record) int {
	c.source.Produce(t, c.Topic, partition, codec, records...)
	return len(records)
}

// commit adds one group for each offset.
func (c *Case) commit(t harness.T, partition int32, offsets ...int64) {
	for _, offset := range offsets {
		group := fmt.Sprintf("%s-p%d-at-%d", c.Topic, partition, offset)
		c.source.Commit(t, group, c.Topic, partition, offset)
		c.groups = append(c.groups, group)
	}
}
