package group

import (
	"maps"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"lifeboat/broker/cluster"
	"lifeboat/broker/refusal"
)

func owned(r *kmsg.ConsumerGroupHeartbeatRequest) []topicPartition {
	var all []topicPartition
	for _, t := range r.Topics {
		for _, p := range t.Partitions {
			all = append(all, topicPartition{t.TopicID, p})
		}
	}
	return all
}

func find(grants []grant, p topicPartition) (grant, bool) {
	i, ok := slices.BinarySearchFunc(grants, p, func(g grant, p topicPartition) int { return g.compare(p) })
	if !ok {
		return grant{}, false
	}
	return grants[i], true
}

func holdsAll(grants []grant, partitions []topicPartition) bool {
	return !slices.ContainsFunc(partitions, func(p topicPartition) bool {
		_, ok := find(grants, p)
		return !ok
	})
}

func partitionsOf(grants []grant) []topicPartition {
	partitions := make([]topicPartition, len(grants))
	for i, g := range grants {
		partitions[i] = g.topicPartition
	}
	return partitions
}

func byTopic(sorted []topicPartition) []kmsg.AssignmentTopicPartition {
	var topics []kmsg.AssignmentTopicPartition
	for i, p := range sorted {
		if i == 0 || sorted[i-1].Topic != p.Topic {
			topics = append(topics, kmsg.AssignmentTopicPartition{TopicID: p.Topic})
		}
		last := &topics[len(topics)-1]
		last.Partitions = append(last.Partitions, p.Partition)
	}
	return topics
}

func (g *group) sortedConsumers() []*consumer {
	members := make([]*consumer, 0, len(g.consumers))
	for _, id := range slices.Sorted(maps.Keys(g.consumers)) {
		members = append(members, g.consumers[id])
	}
	return members
}

// retarget works out what each member should own, if members, subscriptions or
// topics have changed. A new outcome is a new group epoch.
func (g *group) retarget(metadata *cluster.State) {
	if g.targetFor == metadata {
		return
	}
	changed := g.targetFor == nil
	members := g.sortedConsumers()
	candidates, votes := make([]candidate, len(members)), 0
	for i, m := range members {
		candidates[i].previous = m.Target
		for _, name := range slices.Compact(slices.Sorted(slices.Values(slices.Concat(m.Topics, m.Matched)))) {
			if t := metadata.Topics[name]; t != nil {
				candidates[i].topics = append(candidates[i].topics, t)
			}
		}
		votes += map[string]int{"range": 1, "uniform": -1}[m.Assignor]
	}
	if g.Protocol = "uniform"; votes > 0 {
		g.Protocol = "range"
	}
	for i, target := range assignors[g.Protocol](candidates) {
		slices.SortFunc(target, topicPartition.compare)
		if m := members[i]; !slices.Equal(m.Target, target) {
			m.Target, changed = target, true
			g.saveConsumer(m)
		}
	}
	if g.targetFor = metadata; changed {
		g.Epoch++
		g.saveHeader()
	}
}

func (g *group) finishRevoking(m *consumer) {
	for _, held := range m.Revoking {
		delete(g.owners, held.topicPartition)
	}
	m.Revoking = nil
}

// reconcile moves a member towards its target and reports whether its
// assignment changed. It must first give up what is no longer its own. Only
// then does it reach the group's epoch and get the partitions that are free.
func (g *group) reconcile(m *consumer, r *kmsg.ConsumerGroupHeartbeatRequest, now time.Time) bool {
	joins := r.MemberEpoch == joinEpoch
	if len(m.Revoking) > 0 {
		stillOwned := slices.ContainsFunc(owned(r), func(p topicPartition) bool { return holdsAll(m.Revoking, []topicPartition{p}) })
		if !joins && r.Topics == nil || stillOwned {
			return false
		}
		g.finishRevoking(m)
		g.saveConsumer(m)
	}
	if m.Epoch == g.Epoch && len(m.Assigned) == len(m.Target) {
		return false
	}
	before := m.Assigned
	m.Assigned = nil
	for _, held := range before {
		if _, keep := slices.BinarySearchFunc(m.Target, held.topicPartition, topicPartition.compare); keep {
			m.Assigned = append(m.Assigned, held)
		} else {
			m.Revoking = append(m.Revoking, held)
		}
	}
	revoked := len(m.Revoking) > 0
	if revoked && !joins {
		m.revokeBy = now.Add(m.Rebalance)
		g.saveConsumer(m)
		return true
	}
	g.finishRevoking(m) // a joining member owns nothing
	if m.Epoch != g.Epoch {
		m.PreviousEpoch, m.Epoch = m.Epoch, g.Epoch
		g.saveConsumer(m)
	}
	return g.grantFree(m) || revoked
}

func (g *group) grantFree(m *consumer) (granted bool) {
	for _, p := range m.Target {
		if _, taken := g.owners[p]; !taken {
			g.owners[p], granted = m.ID, true
			m.Assigned = append(m.Assigned, grant{p, m.Epoch})
		}
	}
	if granted {
		slices.SortFunc(m.Assigned, func(a, b grant) int { return a.compare(b.topicPartition) })
		g.saveConsumer(m)
	}
	return granted
}

// consumerMayCommit accepts an older epoch for partitions that the member has
// held since then: its commit may have crossed the heartbeat that moved it on.
func (g *group) consumerMayCommit(by Committer, offsets map[Partition]Offset, metadata *cluster.State) error {
	m := g.consumers[by.MemberID]
	switch {
	case m == nil:
		return kerr.UnknownMemberID
	case by.Generation == m.Epoch:
		return nil
	case by.Generation > m.Epoch:
		return kerr.StaleMemberEpoch
	}
	for p := range offsets {
		t := metadata.Topics[p.Topic]
		if t == nil {
			return kerr.StaleMemberEpoch
		}
		held, ok := find(m.Assigned, topicPartition{t.ID, p.Partition})
		if !ok {
			held, ok = find(m.Revoking, topicPartition{t.ID, p.Partition})
		}
		if !ok || by.Generation < held.Since {
			return kerr.StaleMemberEpoch
		}
	}
	return nil
}

func (g *group) consumerState() string {
	if g.size() == 0 {
		return "Empty"
	}
	if g.targetFor == nil {
		return "Assigning"
	}
	for _, m := range g.consumers {
		if m.Epoch != g.Epoch || len(m.Assigned) != len(m.Target) {
			return "Reconciling"
		}
	}
	return "Stable"
}

// DescribeConsumers fills in a consumer-protocol group's description, if there is such a group.
func (c *Coordinator) DescribeConsumers(out *kmsg.ConsumerGroupDescribeResponseGroup) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	g := c.groups[out.Group]
	if g == nil {
		return refusal.New(kerr.GroupIDNotFound, "Group %s not found.", out.Group)
	} else if !g.Modern {
		return refusal.New(kerr.GroupIDNotFound, "Group %s is not a consumer group.", out.Group)
	}
	names := map[topicID]string{}
	for name, t := range c.host.Metadata().Topics {
		names[t.ID] = name
	}
	named := func(partitions []topicPartition) kmsg.Assignment {
		topics := byTopic(partitions)
		for i := range topics {
			topics[i].Topic = names[topics[i].TopicID]
		}
		return kmsg.Assignment{TopicPartitions: slices.DeleteFunc(topics, func(t kmsg.AssignmentTopicPartition) bool { return t.Topic == "" })}
	}
	out.State, out.Epoch, out.AssignmentEpoch, out.AssignorName = g.consumerState(), g.Epoch, g.Epoch, g.Protocol
	for _, m := range g.sortedConsumers() {
		out.Members = append(out.Members, kmsg.ConsumerGroupDescribeResponseGroupMember{
			MemberID: m.ID, InstanceID: m.InstanceID, RackID: m.Rack, MemberEpoch: m.Epoch, ClientID: m.Client.ID, ClientHost: m.Client.Host,
			SubscribedTopics: m.Topics, SubscribedTopicRegex: new(m.Regex), MemberType: 1,
			Assignment: named(partitionsOf(m.Assigned)), TargetAssignment: named(m.Target),
		})
	}
	return nil
}
