package broker

import (
	"errors"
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
func (c *seat) settle() { _ = c.durably(nil) }

// receive waits for a group's answer for as long as this node coordinates it.
func receive[Response any](c *seat, answer <-chan *Response, into *Response) error {
	select {
	case response := <-answer:
		*into = *response
		return nil
	case <-c.ctx.Done():
		return kerr.NotCoordinator
	}
}

func (s *session) joinGroup(r *kmsg.JoinGroupRequest, response *kmsg.JoinGroupResponse) {
	if err := s.consult(s.namedGroup(opRead, r.Group), func(c *seat) error {
		return receive(c, c.groups.Join(r, s.client(), time.Now()), response)
	}); err != nil {
		response.ErrorCode, response.MemberID = refusal.Code(err), r.MemberID
	}
}

func (s *session) syncGroup(r *kmsg.SyncGroupRequest, response *kmsg.SyncGroupResponse) {
	if err := s.consult(s.namedGroup(opRead, r.Group), func(c *seat) error {
		defer c.settle()
		return receive(c, c.groups.Sync(r, time.Now()), response)
	}); errors.Is(err, kerr.CoordinatorLoadInProgress) {
		response.ErrorCode = kerr.RebalanceInProgress.Code // older clients do not expect the other here
	} else if err != nil {
		response.ErrorCode = refusal.Code(err)
	}
}

func (s *session) heartbeat(r *kmsg.HeartbeatRequest, response *kmsg.HeartbeatResponse) {
	err := s.consult(s.namedGroup(opRead, r.Group), func(c *seat) error { return c.groups.Heartbeat(r, time.Now()) })
	if !errors.Is(err, kerr.CoordinatorLoadInProgress) { // the member gets a full session once the group is loaded
		response.ErrorCode = refusal.Code(err)
	}
}

func (s *session) leaveGroup(r *kmsg.LeaveGroupRequest, response *kmsg.LeaveGroupResponse) {
	response.ErrorCode = refusal.Code(s.consult(s.namedGroup(opRead, r.Group), func(c *seat) error {
		defer c.settle()
		if r.Version < 3 {
			return c.groups.Leave(r.Group, r.MemberID, nil, time.Now())
		}
		for _, m := range r.Members {
			err := c.groups.Leave(r.Group, m.MemberID, m.InstanceID, time.Now())
			response.Members = append(response.Members, kmsg.LeaveGroupResponseMember{MemberID: m.MemberID, InstanceID: m.InstanceID, ErrorCode: refusal.Code(err)})
		}
		return nil
	}))
}

func (s *session) consumerGroupHeartbeat(r *kmsg.ConsumerGroupHeartbeatRequest, response *kmsg.ConsumerGroupHeartbeatResponse) {
	denial := s.authorize(opRead, onGroup, r.Group)
	if denial == nil && slices.ContainsFunc(r.SubscribedTopicNames, func(name string) bool { return !s.maySee(name) }) {
		denial = kerr.TopicAuthorizationFailed
	}
	response.ErrorCode, response.ErrorMessage = refusal.Of(s.consult(denial, func(c *seat) error {
		answer, err := c.groups.ConsumerHeartbeat(r, s.client(), s.maySee, time.Now())
		if err != nil {
			return err
		}
		if *response = *answer; answer.Assignment != nil || answer.MemberEpoch != r.MemberEpoch || r.MemberEpoch < 0 {
			c.settle()
		}
		return nil
	}))
}
