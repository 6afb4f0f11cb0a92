package broker

import (
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"lifeboat/broker/group"
	"lifeboat/broker/refusal"
)

// namedGroup is authorize for the requests that refuse an empty group id.
func (s *session) namedGroup(op kmsg.ACLOperation, id string) error {
	if err := s.authorize(op, onGroup, id); err != nil || id != "" {
		return err
	}
	return kerr.InvalidGroupID
}

func (s *session) client() group.Client { return group.Client{ID: s.clientID, Host: "/" + s.who.Host} }

// settle commits a change of membership before its member hears of it. Failure
// is not passed on, so that groups go on reading while the disk is full; the
// worst that a crash can then cause is one more rebalance.
func (s *session) settle() { _ = s.store.Commit() }

func (s *session) joinGroup(r *kmsg.JoinGroupRequest, response *kmsg.JoinGroupResponse) {
	if err := s.namedGroup(opRead, r.Group); err != nil {
		response.ErrorCode, response.MemberID = refusal.Code(err), r.MemberID
		return
	}
	select {
	case answer := <-s.groups.Join(r, s.client(), time.Now()):
		*response = *answer
	case <-s.ctx.Done():
		response.ErrorCode = kerr.CoordinatorNotAvailable.Code
	}
}

func (s *session) syncGroup(r *kmsg.SyncGroupRequest, response *kmsg.SyncGroupResponse) {
	if response.ErrorCode = refusal.Code(s.namedGroup(opRead, r.Group)); response.ErrorCode != 0 {
		return
	}
	select {
	case answer := <-s.groups.Sync(r, time.Now()):
		*response = *answer
		s.settle()
	case <-s.ctx.Done():
		response.ErrorCode = kerr.CoordinatorNotAvailable.Code
	}
}

func (s *session) heartbeat(r *kmsg.HeartbeatRequest, response *kmsg.HeartbeatResponse) {
	err := s.namedGroup(opRead, r.Group)
	if err == nil {
		err = s.groups.Heartbeat(r, time.Now())
	}
	response.ErrorCode = refusal.Code(err)
}

func (s *session) leaveGroup(r *kmsg.LeaveGroupRequest, response *kmsg.LeaveGroupResponse) {
	if response.ErrorCode = refusal.Code(s.namedGroup(opRead, r.Group)); response.ErrorCode != 0 {
		return
	}
	if r.Version < 3 {
		response.ErrorCode = refusal.Code(s.groups.Leave(r.Group, r.MemberID, nil, time.Now()))
	}
	for _, m := range r.Members {
		err := s.groups.Leave(r.Group, m.MemberID, m.InstanceID, time.Now())
		response.Members = append(response.Members, kmsg.LeaveGroupResponseMember{MemberID: m.MemberID, InstanceID: m.InstanceID, ErrorCode: refusal.Code(err)})
	}
	s.settle()
}

func (s *session) consumerGroupHeartbeat(r *kmsg.ConsumerGroupHeartbeatRequest, response *kmsg.ConsumerGroupHeartbeatResponse) {
	err := s.authorize(opRead, onGroup, r.Group)
	if err == nil && slices.ContainsFunc(r.SubscribedTopicNames, func(name string) bool { return !s.maySee(name) }) {
		err = kerr.TopicAuthorizationFailed
	}
	var answer *kmsg.ConsumerGroupHeartbeatResponse
	if err == nil {
		answer, err = s.groups.ConsumerHeartbeat(r, s.client(), s.maySee, time.Now())
	}
	if err != nil {
		response.ErrorCode, response.ErrorMessage = refusal.Of(err)
		return
	}
	if *response = *answer; answer.Assignment != nil || answer.MemberEpoch != r.MemberEpoch || r.MemberEpoch < 0 {
		s.settle()
	}
}
