package group

import (
	"fmt"
	"regexp"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"lifeboat/broker/cluster"
	"lifeboat/broker/refusal"
)

// The epochs with which a member of the consumer protocol joins and leaves.
const (
	joinEpoch   = 0
	leaveEpoch  = -1
	absentEpoch = -2 // a static member that will be back
)

// consumer is a member under the consumer protocol. Its slices are sorted, and
// replaced rather than changed.
type consumer struct {
	ID                   string
	InstanceID, Rack     *string
	Client               Client
	Epoch, PreviousEpoch int32
	Rebalance            time.Duration
	Topics               []string
	Regex                string
	Matched              []string // the topics that Regex finds and the member may see
	Assignor             string
	Target               []topicPartition
	Assigned             []grant
	Revoking             []grant // still owned, until the member reports that it let go

	seen, revokeBy time.Time
	matchedFor     *cluster.State
}

// grant is a partition and the epoch in which the member got it.
type grant struct {
	topicPartition
	Since int32
}

func (g *group) consumerKey(id string) string { return fmt.Sprintf("consumer/%q/%s", id, g.id) }

func (g *group) saveConsumer(m *consumer) {
	g.dirty[g.consumerKey(m.ID)] = Record{Group: g.id, Consumer: m}
}

func (g *group) restoreConsumer(m *consumer, now time.Time) {
	m.seen, m.revokeBy = now, now.Add(m.Rebalance)
	g.consumers[m.ID] = m
	for _, held := range slices.Concat(m.Assigned, m.Revoking) {
		g.owners[held.topicPartition] = m.ID
	}
}

func (g *group) removeConsumer(m *consumer, now time.Time) {
	for _, held := range slices.Concat(m.Assigned, m.Revoking) {
		delete(g.owners, held.topicPartition)
	}
	delete(g.consumers, m.ID)
	g.dirty[g.consumerKey(m.ID)], g.targetFor = nil, nil
	if g.size() == 0 {
		g.EmptySince = now
		g.Epoch++
		g.saveHeader()
	}
}

func (c *Coordinator) tickConsumers(g *group, now time.Time) {
	for _, m := range g.consumers {
		if now.Sub(m.seen) > c.limits.ConsumerSession || len(m.Revoking) > 0 && now.After(m.revokeBy) {
			g.removeConsumer(m, now)
		}
	}
}

// ConsumerHeartbeat joins, renews or removes a member and moves it one step
// towards its target. A regex finds only the topics that visible accepts.
func (c *Coordinator) ConsumerHeartbeat(
	r *kmsg.ConsumerGroupHeartbeatRequest, from Client, visible func(topic string) bool, now time.Time,
) (*kmsg.ConsumerGroupHeartbeatResponse, error) {
	if err := checkHeartbeat(r); err != nil {
		return nil, err
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	g := c.groups[r.Group]
	switch {
	case r.MemberEpoch == joinEpoch && (g == nil || g.size() == 0):
		g = c.ensure(r.Group)
		g.Modern, g.ProtocolType = true, consumerProtocol
	case g == nil || g.size() == 0: // unlike Kafka's answer, this makes a consumer that has failed over join
		return nil, refusal.New(kerr.UnknownMemberID, "Member %s is not a member of group %s.", r.MemberID, r.Group)
	case !g.Modern:
		return nil, refusal.New(kerr.GroupIDNotFound, "Group %s uses the classic protocol; stop its members before changing to the consumer protocol.", r.Group)
	}
	defer c.flush(g)
	m, err := c.findConsumer(g, r, now)
	if err != nil {
		return nil, err
	}
	m.seen, m.Client = now, from
	response := &kmsg.ConsumerGroupHeartbeatResponse{MemberID: new(m.ID), MemberEpoch: r.MemberEpoch}
	if r.MemberEpoch < 0 {
		g.leave(m, r.MemberEpoch, now)
		return response, nil
	}
	metadata := c.host.Metadata()
	g.subscribe(m, r, metadata, visible)
	g.retarget(metadata)
	full := r.MemberEpoch != m.Epoch || r.MemberEpoch == joinEpoch || r.Topics != nil && r.RebalanceTimeoutMillis != -1
	if g.reconcile(m, r, now) || full {
		response.Assignment = &kmsg.ConsumerGroupHeartbeatResponseAssignment{}
		for _, t := range byTopic(partitionsOf(m.Assigned)) {
			response.Assignment.Topics = append(response.Assignment.Topics,
				kmsg.ConsumerGroupHeartbeatResponseAssignmentTopic{TopicID: t.TopicID, Partitions: t.Partitions})
		}
	}
	response.MemberEpoch, response.HeartbeatIntervalMillis = m.Epoch, int32(c.heartbeatInterval(m).Milliseconds())
	return response, nil
}

// heartbeatInterval hurries a member that waits for partitions, which shortens
// the time in which nobody reads them.
func (c *Coordinator) heartbeatInterval(m *consumer) time.Duration {
	const hurried = 500 * time.Millisecond
	if len(m.Assigned) < len(m.Target) {
		return min(c.limits.ConsumerHeartbeat, hurried)
	}
	return c.limits.ConsumerHeartbeat
}

func checkHeartbeat(r *kmsg.ConsumerGroupHeartbeatRequest) error {
	joins, problem := r.MemberEpoch == joinEpoch, ""
	switch {
	case r.Group == "":
		problem = "GroupId can't be empty."
	case r.MemberID == "" && (r.Version > 0 || !joins):
		problem = "MemberId can't be empty."
	case r.InstanceID != nil && *r.InstanceID == "", r.InstanceID == nil && r.MemberEpoch == absentEpoch:
		problem = "InstanceId can't be empty."
	case r.MemberEpoch < absentEpoch:
		problem = "MemberEpoch is invalid."
	case joins && (r.RebalanceTimeoutMillis == -1 || len(r.Topics) > 0 || r.SubscribedTopicNames == nil && r.SubscribedTopicRegex == nil):
		problem = "A joining member must give a rebalance timeout and a subscription, and own no partitions."
	case r.ServerAssignor != nil && assignors[*r.ServerAssignor] == nil:
		return refusal.New(kerr.UnsupportedAssignor, "ServerAssignor %s is not supported. Supported assignors: uniform, range.", *r.ServerAssignor)
	case r.SubscribedTopicRegex != nil:
		if _, err := regexp.Compile(*r.SubscribedTopicRegex); err != nil {
			return refusal.New(kerr.InvalidRegularExpression, "SubscribedTopicRegex is not valid: %v", err)
		}
	}
	if problem != "" {
		return refusal.New(kerr.InvalidRequest, "%s", problem)
	}
	return nil
}

func (g *group) staticConsumer(instanceID *string) *consumer {
	if instanceID == nil {
		return nil
	}
	for _, m := range g.consumers {
		if m.InstanceID != nil && *m.InstanceID == *instanceID {
			return m
		}
	}
	return nil
}

func (c *Coordinator) findConsumer(g *group, r *kmsg.ConsumerGroupHeartbeatRequest, now time.Time) (*consumer, error) {
	m, holder := g.consumers[r.MemberID], g.staticConsumer(r.InstanceID)
	switch {
	case r.MemberEpoch == joinEpoch:
		return c.admitConsumer(g, r, m, holder, now)
	case holder != nil && holder != m:
		return nil, refusal.New(kerr.FencedInstanceID, "Another member has taken over instance id %s.", *r.InstanceID)
	case m == nil:
		return nil, refusal.New(kerr.UnknownMemberID, "Member %s is not a member of group %s.", r.MemberID, g.id)
	case r.MemberEpoch < 0 || r.MemberEpoch == m.Epoch:
		return m, nil
	case r.MemberEpoch == m.PreviousEpoch && m.Epoch > 0 && r.Topics != nil && holdsAll(m.Assigned, owned(r)):
		return m, nil // it missed the reply that moved it on
	}
	return nil, refusal.New(kerr.FencedMemberEpoch, "The member has epoch %d, not %d. It must give up its partitions and join again.", m.Epoch, r.MemberEpoch)
}

func (c *Coordinator) admitConsumer(g *group, r *kmsg.ConsumerGroupHeartbeatRequest, m, holder *consumer, now time.Time) (*consumer, error) {
	id := r.MemberID
	if id == "" {
		id = newMemberID("member")
	}
	switch {
	case holder != nil && holder != m && holder.Epoch != absentEpoch:
		return nil, refusal.New(kerr.UnreleasedInstanceID, "Instance id %s is still in use by member %s.", *r.InstanceID, holder.ID)
	case holder != nil && holder != m:
		if m != nil {
			g.removeConsumer(m, now)
		}
		targetFor := g.targetFor
		g.removeConsumer(holder, now)
		holder.ID, m, g.targetFor = id, holder, targetFor
		g.restoreConsumer(m, now)
	case m == nil && g.size() >= c.limits.MaxMembers:
		return nil, refusal.New(kerr.GroupMaxSizeReached, "The group has its limit of %d members.", c.limits.MaxMembers)
	case m == nil:
		m = &consumer{ID: id}
		g.consumers[id], g.targetFor = m, nil
	}
	m.InstanceID, m.Epoch = r.InstanceID, joinEpoch
	return m, nil
}

func (g *group) leave(m *consumer, epoch int32, now time.Time) {
	if epoch == leaveEpoch {
		g.removeConsumer(m, now)
		return
	}
	g.finishRevoking(m)
	m.Epoch = absentEpoch
	g.saveConsumer(m)
}

// subscribe takes over the fields that the request sets.
func (g *group) subscribe(m *consumer, r *kmsg.ConsumerGroupHeartbeatRequest, metadata *cluster.State, visible func(string) bool) {
	old := *m
	if r.RackID != nil {
		m.Rack = r.RackID
	}
	if r.RebalanceTimeoutMillis != -1 {
		m.Rebalance = time.Duration(r.RebalanceTimeoutMillis) * time.Millisecond
	}
	if r.SubscribedTopicNames != nil {
		m.Topics = slices.Compact(slices.Sorted(slices.Values(r.SubscribedTopicNames)))
	}
	if r.ServerAssignor != nil {
		m.Assignor = *r.ServerAssignor
	}
	if r.SubscribedTopicRegex != nil {
		m.Regex = *r.SubscribedTopicRegex
	}
	if m.Regex != old.Regex || m.matchedFor != metadata {
		m.Matched, m.matchedFor = matchTopics(m.Regex, metadata, visible), metadata
	}
	if m.Assignor != old.Assignor || m.Regex != old.Regex || !slices.Equal(m.Topics, old.Topics) || !slices.Equal(m.Matched, old.Matched) {
		g.targetFor = nil
		g.saveConsumer(m)
	}
}

func matchTopics(expression string, metadata *cluster.State, visible func(string) bool) []string {
	if expression == "" {
		return nil
	}
	pattern, err := regexp.Compile(expression)
	if err != nil {
		return nil // it was checked when it came in
	}
	pattern.Longest()
	return slices.DeleteFunc(metadata.TopicNames(), func(name string) bool { return pattern.FindString(name) != name || !visible(name) })
}
