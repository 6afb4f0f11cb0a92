package group

import (
	"maps"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kbin"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"lifeboat/broker/refusal"
)

// phase is a classic group's state, under Kafka's name for it.
type phase string

const (
	empty      phase = "Empty"
	preparing  phase = "PreparingRebalance"
	completing phase = "CompletingRebalance"
	stable     phase = "Stable"
)

const consumerProtocol = "consumer"

type protocol struct {
	Name     string
	Metadata []byte
}

// member belongs to a classic group.
type member struct {
	ID                 string
	InstanceID         *string
	Client             Client
	Session, Rebalance time.Duration
	Protocols          []protocol
	Assignment         []byte

	seen    time.Time
	synced  bool // has asked for this generation's assignment
	joining chan<- *kmsg.JoinGroupResponse
	syncing chan<- *kmsg.SyncGroupResponse
}

func (m *member) metadata(name string) ([]byte, bool) {
	for _, p := range m.Protocols {
		if p.Name == name {
			return p.Metadata, true
		}
	}
	return nil, false
}

// subscription reads the topics, which every version of a consumer's metadata starts with.
func (m *member) subscription() (topics []string, ok bool) {
	in := kbin.Reader{Src: m.Protocols[0].Metadata}
	in.Int16()
	for n := in.ArrayLen(); n > 0 && in.Ok(); n-- {
		topics = append(topics, in.String())
	}
	return topics, in.Ok()
}

func (m *member) answerJoin(response *kmsg.JoinGroupResponse, now time.Time) {
	if m.joining != nil {
		m.joining <- response
		m.joining, m.seen = nil, now
	}
}

func (m *member) answerSync(response *kmsg.SyncGroupResponse, now time.Time) {
	if m.syncing != nil {
		m.syncing <- response
		m.syncing, m.seen = nil, now
	}
}

// dismiss fails whatever the member is waiting for.
func (m *member) dismiss(err error, now time.Time) {
	m.answerJoin(joinRefusal(m.ID, err), now)
	m.answerSync(&kmsg.SyncGroupResponse{ErrorCode: refusal.Code(err)}, now)
}

func (g *group) staticMember(instanceID *string) *member {
	if instanceID == nil {
		return nil
	}
	for _, m := range g.Members {
		if m.InstanceID != nil && *m.InstanceID == *instanceID {
			return m
		}
	}
	return nil
}

func (g *group) identify(id string, instanceID *string) (*member, error) {
	m := g.Members[id]
	switch {
	case m != nil && (instanceID == nil || m.InstanceID != nil && *m.InstanceID == *instanceID):
		return m, nil
	case g.staticMember(instanceID) != nil:
		return nil, kerr.FencedInstanceID
	}
	return nil, kerr.UnknownMemberID
}

// classicMember finds a member of the current generation. The group may be nil.
func (g *group) classicMember(id string, instanceID *string, generation int32) (*member, error) {
	if g == nil {
		return nil, kerr.UnknownMemberID
	}
	m, err := g.identify(id, instanceID)
	if err == nil && generation != g.Epoch {
		return nil, kerr.IllegalGeneration
	}
	return m, err
}

func (g *group) rebalanceTimeout() (longest time.Duration) {
	for _, m := range g.Members {
		longest = max(longest, m.Rebalance)
	}
	return longest
}

// rebalance asks every member to join again.
func (g *group) rebalance(now time.Time) {
	if g.phase == preparing {
		return
	}
	for _, m := range g.Members {
		m.answerSync(&kmsg.SyncGroupResponse{ErrorCode: kerr.RebalanceInProgress.Code}, now)
	}
	g.phase, g.deadline = preparing, now.Add(g.rebalanceTimeout())
}

func (g *group) evict(m *member, now time.Time) {
	m.dismiss(kerr.UnknownMemberID, now)
	delete(g.Members, m.ID)
	g.rebalance(now)
}

// Heartbeat keeps a classic member alive and tells it when to join again.
func (c *Coordinator) Heartbeat(r *kmsg.HeartbeatRequest, now time.Time) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	g := c.groups[r.Group]
	m, err := g.classicMember(r.MemberID, r.InstanceID, r.Generation)
	if err != nil {
		return err
	}
	if m.seen = now; g.phase == preparing {
		return kerr.RebalanceInProgress
	}
	return nil
}

// Leave removes a classic member. A static one may be named by its instance alone.
func (c *Coordinator) Leave(id, memberID string, instanceID *string, now time.Time) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	g := c.groups[id]
	if g == nil || g.Modern {
		return kerr.UnknownMemberID
	}
	if m := g.staticMember(instanceID); m != nil && memberID == "" {
		memberID = m.ID
	}
	if _, expected := g.expected[memberID]; expected {
		delete(g.expected, memberID)
	} else if m, err := g.identify(memberID, instanceID); err != nil {
		return err
	} else {
		g.evict(m, now)
	}
	g.tryCompleteJoin(now)
	c.flush(g)
	return nil
}

func (c *Coordinator) tickClassic(g *group, now time.Time) {
	maps.DeleteFunc(g.expected, func(_ string, until time.Time) bool { return now.After(until) })
	late := g.phase != preparing && now.After(g.deadline)
	var gone []*member
	for _, m := range g.Members {
		waiting := m.joining != nil || m.syncing != nil
		if !waiting && now.Sub(m.seen) > m.Session || late && !m.synced {
			gone = append(gone, m)
		}
	}
	for _, m := range gone {
		g.evict(m, now)
	}
	g.tryCompleteJoin(now)
}

// Sync hands out the leader's assignment. The answer comes once the leader has sent it.
func (c *Coordinator) Sync(r *kmsg.SyncGroupRequest, now time.Time) <-chan *kmsg.SyncGroupResponse {
	c.mu.Lock()
	defer c.mu.Unlock()
	answer := make(chan *kmsg.SyncGroupResponse, 1)
	g := c.groups[r.Group]
	m, err := g.classicMember(r.MemberID, r.InstanceID, r.Generation)
	switch {
	case err != nil:
	case r.ProtocolType != nil && *r.ProtocolType != g.ProtocolType, r.Protocol != nil && *r.Protocol != g.Protocol:
		err = kerr.InconsistentGroupProtocol
	case g.phase == preparing:
		err = kerr.RebalanceInProgress
	}
	if err != nil {
		answer <- &kmsg.SyncGroupResponse{ErrorCode: refusal.Code(err)}
		return answer
	}
	m.answerSync(&kmsg.SyncGroupResponse{ErrorCode: kerr.RebalanceInProgress.Code}, now)
	m.syncing, m.synced = answer, true
	if g.phase == completing && m.ID == g.Leader {
		for _, a := range r.GroupAssignment {
			if assignee := g.Members[a.MemberID]; assignee != nil {
				assignee.Assignment = a.MemberAssignment
			}
		}
		g.phase = stable
		g.saveHeader()
		c.flush(g)
	}
	for _, m := range g.Members {
		if g.phase == stable && m.syncing != nil {
			m.answerSync(&kmsg.SyncGroupResponse{ProtocolType: new(g.ProtocolType), Protocol: new(g.Protocol), MemberAssignment: m.Assignment}, now)
		}
	}
	return answer
}

func (g *group) sortedMembers() []*member {
	members := make([]*member, 0, len(g.Members))
	for _, id := range slices.Sorted(maps.Keys(g.Members)) {
		members = append(members, g.Members[id])
	}
	return members
}

// DescribeClassic fills in a classic group's description, if there is such a group.
func (c *Coordinator) DescribeClassic(out *kmsg.DescribeGroupsResponseGroup) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	g := c.groups[out.Group]
	if g == nil {
		return refusal.New(kerr.GroupIDNotFound, "Group %s not found.", out.Group)
	} else if g.Modern {
		return refusal.New(kerr.GroupIDNotFound, "Group %s is not a classic group.", out.Group)
	}
	out.State, out.ProtocolType = string(g.phase), g.ProtocolType
	for _, m := range g.sortedMembers() {
		one := kmsg.DescribeGroupsResponseGroupMember{MemberID: m.ID, InstanceID: m.InstanceID, ClientID: m.Client.ID, ClientHost: m.Client.Host}
		if g.phase == stable {
			out.Protocol, one.MemberAssignment = g.Protocol, m.Assignment
			one.ProtocolMetadata, _ = m.metadata(g.Protocol)
		}
		out.Members = append(out.Members, one)
	}
	return nil
}
