package harness

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// CreateTopic creates a topic with "name=value" configs, waits for its leaders and returns its name.
func (c *Cluster) CreateTopic(t T, topic string, partitions int, configs ...string) string {
	t.Helper()
	c.CreateTopics(t, []string{topic}, partitions, configs...)
	return topic
}

// CreateTopics creates topics that are alike, and waits for their leaders.
func (c *Cluster) CreateTopics(t T, topics []string, partitions int, configs ...string) {
	t.Helper()
	settings := map[string]*string{}
	for _, config := range configs {
		name, value, _ := strings.Cut(config, "=")
		settings[name] = &value
	}
	Eventually(t, "an earlier "+topics[0]+" to be deleted", func() error {
		created, err := c.Admin.CreateTopics(Context(t), int32(partitions), -1, settings, topics...)
		Check(t, err)
		if errors.Is(created.Error(), kerr.TopicAlreadyExists) && c.Partitions(t, topics[0]) == 0 {
			return created.Error() // under ZooKeeper a topic is unlisted before its name is free
		}
		Check(t, created.Error())
		return nil
	})
	Eventually(t, "leaders for "+topics[0], func() error {
		ends, err := c.Admin.ListEndOffsets(Context(t), topics...)
		for _, topic := range topics {
			if err == nil && len(ends[topic]) != partitions {
				err = fmt.Errorf("%s has %d partitions", topic, len(ends[topic]))
			}
		}
		return cmp.Or(err, ends.Error())
	})
}

// DeleteTopics deletes topics and waits until they are gone.
func (c *Cluster) DeleteTopics(t T, topics ...string) {
	t.Helper()
	deleted, err := c.Admin.DeleteTopics(Context(t), topics...)
	Check(t, err)
	Check(t, deleted.Error())
	Eventually(t, "topics to go", func() error {
		if slices.ContainsFunc(c.Topics(t), func(name string) bool { return slices.Contains(topics, name) }) {
			return errors.New("some are still listed")
		}
		return nil
	})
	c.Client.PurgeTopicsFromClient(topics...)
}

// metadata asks a broker, never the client's cache. With no topics it describes them all.
func (c *Cluster) metadata(t T, topics ...string) []kmsg.MetadataResponseTopic {
	t.Helper()
	req := kmsg.NewPtrMetadataRequest()
	for _, topic := range topics {
		req.Topics = append(req.Topics, kmsg.MetadataRequestTopic{Topic: &topic})
	}
	resp, err := req.RequestWith(Context(t), c.Client)
	Check(t, err)
	return resp.Topics
}

// Topics lists every topic, in order.
func (c *Cluster) Topics(t T) []string {
	t.Helper()
	var topics []string
	for _, topic := range c.metadata(t) {
		topics = append(topics, *topic.Topic)
	}
	slices.Sort(topics)
	return topics
}

// Partitions is a topic's partition count, or 0 if there is no such topic.
func (c *Cluster) Partitions(t T, topic string) int {
	t.Helper()
	return len(c.metadata(t, topic)[0].Partitions)
}

// Ends returns the high watermark of each partition of a topic; none if there is no such topic.
func (c *Cluster) Ends(t T, topic string) []int64 {
	t.Helper()
	ends := make([]int64, c.Partitions(t, topic))
	if len(ends) == 0 {
		return nil
	}
	Eventually(t, "the ends of "+topic, func() error {
		listed, err := c.Admin.ListEndOffsets(Context(t), topic)
		for p := range ends {
			ends[p] = listed[topic][int32(p)].Offset
		}
		return cmp.Or(err, listed.Error())
	})
	return ends
}

// Total is the sum of a topic's [Cluster.Ends].
func (c *Cluster) Total(t T, topic string) int64 {
	t.Helper()
	var sum int64
	for _, end := range c.Ends(t, topic) {
		sum += end
	}
	return sum
}

// Config returns a topic's effective settings.
func (c *Cluster) Config(t T, topic string) map[string]string {
	t.Helper()
	described, err := c.Admin.DescribeTopicConfigs(Context(t), topic)
	Check(t, err)
	Check(t, described[0].Err)
	settings := map[string]string{}
	for _, config := range described[0].Configs {
		settings[config.Key] = config.MaybeValue()
	}
	return settings
}

// SetConfig changes one setting of a topic and waits until it shows.
func (c *Cluster) SetConfig(t T, topic, name, value string) {
	t.Helper()
	altered, err := c.Admin.AlterTopicConfigs(Context(t), []kadm.AlterConfig{{Name: name, Value: &value}}, topic)
	Check(t, err)
	Check(t, altered[0].Err)
	Eventually(t, name+" to change", func() error {
		if got := c.Config(t, topic)[name]; got != value {
			return fmt.Errorf("it is %q", got)
		}
		return nil
	})
}

// DeleteRecords moves the start of a partition.
func (c *Cluster) DeleteRecords(t T, topic string, partition int32, before int64) {
	t.Helper()
	var offsets kadm.Offsets
	offsets.AddOffset(topic, partition, before, -1)
	deleted, err := c.Admin.DeleteRecords(Context(t), offsets)
	Check(t, err)
	Check(t, deleted.Error())
}

// Commit sets the position of a group that has no members.
func (c *Cluster) Commit(t T, group, topic string, partition int32, offset int64) {
	t.Helper()
	var offsets kadm.Offsets
	offsets.AddOffset(topic, partition, offset, -1)
	Eventually(t, "a commit for "+group, func() error { return c.Admin.CommitAllOffsets(Context(t), group, offsets) })
}

// Commits returns a group's positions in a topic, by partition.
func (c *Cluster) Commits(t T, group, topic string) map[int32]int64 {
	t.Helper()
	fetched, err := c.Admin.FetchOffsets(Context(t), group)
	if !errors.Is(err, kerr.GroupIDNotFound) {
		Check(t, err)
	}
	commits := map[int32]int64{}
	for partition, offset := range fetched[topic] {
		Check(t, offset.Err)
		commits[partition] = offset.At
	}
	maps.DeleteFunc(commits, func(_ int32, offset int64) bool { return offset < 0 })
	return commits
}

// MoveLeaders hands each partition of a replicated topic to its next replica, and waits for that.
func (c *Cluster) MoveLeaders(t T, topic string) {
	t.Helper()
	var (
		order      kadm.AlterPartitionAssignmentsReq
		partitions kadm.TopicsSet
	)
	for _, p := range c.metadata(t, topic)[0].Partitions {
		next := slices.Index(p.Replicas, p.Leader) + 1
		order.Assign(topic, p.Partition, slices.Concat(p.Replicas[next:], p.Replicas[:next]))
		partitions.Add(topic, p.Partition)
	}
	assigned, err := c.Admin.AlterPartitionAssignments(Context(t), order)
	Check(t, err)
	Check(t, assigned.Error())
	Eventually(t, "new leaders for "+topic, func() error {
		_, err := c.Admin.ElectLeaders(Context(t), kadm.ElectPreferredReplica, partitions)
		for _, p := range c.metadata(t, topic)[0].Partitions {
			if p.Leader != order[topic][p.Partition][0] {
				return fmt.Errorf("partition %d is led by %d (%v)", p.Partition, p.Leader, err)
			}
		}
		return nil
	})
}
