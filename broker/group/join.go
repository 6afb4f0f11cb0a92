package group

import (
	"bytes"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"lifeboat/broker/refusal"
)

func joinRefusal(memberID string, err error) *kmsg.JoinGroupResponse {
	return &kmsg.JoinGroupResponse{ErrorCode: refusal.Code(err), Generation: -1, MemberID: memberID}
}

// Join adds a classic member or renews one. The answer comes when the
// rebalance that this may start has gathered every member.
func (c *Coordinator) Join(r *kmsg.JoinGroupRequest, from Client, now time.Time) <-chan *kmsg.JoinGroupResponse {
	c.mu.Lock()
	defer c.mu.Unlock()
	answer := make(chan *kmsg.JoinGroupResponse, 1)
	m := &member{
		ID: r.MemberID, InstanceID: r.InstanceID, Client: from, seen: now, joining: answer,
		Session: time.Duration(r.SessionTimeoutMillis) * time.Millisecond, Rebalance: time.Duration(r.RebalanceTimeoutMillis) * time.Millisecond,
	}
	if m.Rebalance < 0 {
		m.Rebalance = m.Session
	}
	for _, p := range r.Protocols {
		m.Protocols = append(m.Protocols, protocol{p.Name, p.Metadata})
	}
	g, err := c.groupToJoin(r, m)
	if err == nil {
		err = c.join(g, m, r, now)
	}
	if err != nil {
		answer <- joinRefusal(m.ID, err)
		return answer
	}
	g.tryCompleteJoin(now)
	c.flush(g)
	return answer
}

func (c *Coordinator) groupToJoin(r *kmsg.JoinGroupRequest, m *member) (*group, error) {
	const maxProtocols = 64 // choosing one compares every member's list
	switch {
	case r.Group == "":
		return nil, kerr.InvalidGroupID
	case m.Session < c.limits.MinSession || m.Session > c.limits.MaxSession:
		return nil, kerr.InvalidSessionTimeout
	case c.groups[r.Group] == nil && m.ID != "":
		return nil, kerr.UnknownMemberID
	case r.ProtocolType == "" || len(m.Protocols) == 0 || len(m.Protocols) > maxProtocols:
		return nil, kerr.InconsistentGroupProtocol
	}
	g := c.ensure(r.Group)
	fits := slices.ContainsFunc(m.Protocols, func(p protocol) bool { return g.allSupport(p.Name) })
	if g.size() > 0 && (g.Modern || g.ProtocolType != r.ProtocolType || !fits) {
		return nil, kerr.InconsistentGroupProtocol
	}
	g.Modern = false
	return g, nil
}

func (g *group) allSupport(name string) bool {
	for _, m := range g.Members {
		if _, ok := m.metadata(name); !ok {
			return false
		}
	}
	return true
}

func (c *Coordinator) join(g *group, m *member, r *kmsg.JoinGroupRequest, now time.Time) error {
	_, expected := g.expected[m.ID]
	predecessor := g.staticMember(m.InstanceID)
	switch {
	case m.ID == "" && predecessor != nil:
		g.replaceStatic(predecessor, m, r.Version, now)
		return nil
	case m.ID != "" && (!expected || predecessor != nil):
		return g.rejoin(m, now)
	case !expected && g.size()+len(g.expected) >= c.limits.MaxMembers:
		return kerr.GroupMaxSizeReached
	case m.ID == "" && m.InstanceID != nil:
		m.ID = newMemberID(*m.InstanceID)
	case m.ID == "":
		// A client that knows its id before it joins leaves no ghost behind when it retries.
		if m.ID = newMemberID(m.Client.ID); r.Version >= 4 {
			g.expected[m.ID] = now.Add(m.Session)
			return kerr.MemberIDRequired
		}
	}
	delete(g.expected, m.ID)
	if g.phase == empty || now.Before(g.notUntil) {
		g.notUntil = now.Add(c.limits.InitialDelay)
	}
	if g.size() == 0 {
		g.ProtocolType, g.Leader = r.ProtocolType, m.ID
	}
	g.Members[m.ID] = m
	g.rebalance(now)
	return nil
}

func (g *group) rejoin(m *member, now time.Time) error {
	old, err := g.identify(m.ID, m.InstanceID)
	if err != nil {
		return err
	}
	same := slices.EqualFunc(old.Protocols, m.Protocols, func(a, b protocol) bool { return a.Name == b.Name && bytes.Equal(a.Metadata, b.Metadata) })
	old.dismiss(kerr.RebalanceInProgress, now)
	m.InstanceID, m.Assignment, m.synced = old.InstanceID, old.Assignment, old.synced
	g.Members[m.ID] = m
	// A leader that joins a stable group has seen the topics change.
	if same && (g.phase == completing || g.phase == stable && m.ID != g.Leader) {
		m.answerJoin(g.joinResult(m), now)
	} else {
		g.rebalance(now)
	}
	return nil
}

// replaceStatic lets a restarted instance take over its partitions without a rebalance.
func (g *group) replaceStatic(old, m *member, version int16, now time.Time) {
	old.dismiss(kerr.FencedInstanceID, now)
	delete(g.Members, old.ID)
	m.ID, m.Assignment, m.synced = newMemberID(*m.InstanceID), old.Assignment, true
	g.Members[m.ID] = m
	if g.Leader == old.ID {
		g.Leader = m.ID
	}
	if g.phase != stable || g.chooseProtocol() != g.Protocol {
		g.rebalance(now)
		return
	}
	result := g.joinResult(m)
	if result.SkipAssignment = g.Leader == m.ID; result.SkipAssignment && version < 9 {
		// An older client cannot be told to skip assigning, so it must not learn that it leads.
		result.LeaderID, result.Members = old.ID, nil
	}
	g.saveHeader()
	m.answerJoin(result, now)
}

// tryCompleteJoin starts the next generation once all have joined or time is up.
func (g *group) tryCompleteJoin(now time.Time) {
	if g.phase != preparing {
		return
	}
	waits := len(g.expected) > 0 || now.Before(g.notUntil)
	for _, m := range g.Members {
		waits = waits || m.joining == nil
	}
	if waits && g.size() > 0 && now.Before(g.deadline) {
		return
	}
	var joined []*member
	for _, m := range g.sortedMembers() {
		if m.joining != nil {
			joined = append(joined, m)
		} else if m.InstanceID == nil { // a static member keeps its place for its whole session
			delete(g.Members, m.ID)
		}
	}
	switch {
	case g.size() == 0:
		g.phase, g.Protocol, g.Leader, g.EmptySince = empty, "", "", now
		g.Epoch++
		g.saveHeader()
	case len(joined) == 0:
		g.deadline = now.Add(g.rebalanceTimeout())
	default:
		g.startGeneration(joined, now)
	}
}

func (g *group) startGeneration(joined []*member, now time.Time) {
	if leader := g.Members[g.Leader]; leader == nil || leader.joining == nil {
		g.Leader = joined[0].ID
	}
	g.Epoch++
	g.phase, g.Protocol, g.deadline, g.notUntil = completing, g.chooseProtocol(), now.Add(g.rebalanceTimeout()), time.Time{}
	for _, m := range g.Members {
		m.Assignment, m.synced = nil, m.joining == nil
	}
	for _, m := range joined {
		m.answerJoin(g.joinResult(m), now)
	}
}

// chooseProtocol has each member vote for its favourite among those that all support.
func (g *group) chooseProtocol() string {
	votes, common, best := map[string]int{}, map[string]bool{}, ""
	members := g.sortedMembers()
	for _, p := range members[0].Protocols {
		common[p.Name] = g.allSupport(p.Name)
	}
	for _, m := range members {
		if i := slices.IndexFunc(m.Protocols, func(p protocol) bool { return common[p.Name] }); i >= 0 {
			name := m.Protocols[i].Name
			if votes[name]++; votes[name] > votes[best] {
				best = name
			}
		}
	}
	return best
}

func (g *group) joinResult(m *member) *kmsg.JoinGroupResponse {
	result := &kmsg.JoinGroupResponse{
		Generation: g.Epoch, ProtocolType: new(g.ProtocolType), Protocol: new(g.Protocol), LeaderID: g.Leader, MemberID: m.ID,
	}
	if m.ID != g.Leader {
		return result
	}
	for _, other := range g.sortedMembers() {
		metadata, _ := other.metadata(g.Protocol)
		result.Members = append(result.Members, kmsg.JoinGroupResponseMember{MemberID: other.ID, InstanceID: other.InstanceID, ProtocolMetadata: metadata})
	}
	return result
}
