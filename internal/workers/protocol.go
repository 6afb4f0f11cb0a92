package workers

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"
)

const (
	// protocolType keeps ordinary consumers out of the group.
	protocolType = "lifeboat"
	// sessionTimeout is the least that Kafka allows by default.
	sessionTimeout   = 6 * time.Second
	rebalanceTimeout = 10 * time.Second
)

// A session is one membership of the group, in Kafka's classic group protocol.
type session struct {
	client          kmsg.Requestor
	group, protocol string
	member          string
	generation      int32
}

// join takes part in one round of dealing out count shards.
func (s *session) join(ctx context.Context, count int, mine offer) (share, error) {
	ctx, cancel := context.WithTimeout(ctx, rebalanceTimeout+2*sessionTimeout)
	defer cancel()
	joined, err := s.enter(ctx, mine)
	if errors.Is(err, kerr.MemberIDRequired) {
		joined, err = s.enter(ctx, mine)
	}
	if err != nil {
		return share{}, err
	}
	req := kmsg.NewPtrSyncGroupRequest()
	req.Group, req.MemberID, req.Generation = s.group, s.member, s.generation
	req.ProtocolType, req.Protocol = new(protocolType), &s.protocol
	if joined.LeaderID == s.member {
		if req.GroupAssignment, err = lead(count, joined.Members); err != nil {
			return share{}, err
		}
	}
	resp, err := req.RequestWith(ctx, s.client)
	if err == nil {
		err = kerr.ErrorForCode(resp.ErrorCode)
	}
	if err != nil {
		return share{}, err
	}
	var given share
	return given, decode(resp.MemberAssignment, &given)
}

func (s *session) enter(ctx context.Context, mine offer) (*kmsg.JoinGroupResponse, error) {
	metadata, err := json.Marshal(mine)
	if err != nil {
		return nil, err
	}
	req := kmsg.NewPtrJoinGroupRequest()
	req.Group, req.MemberID, req.ProtocolType = s.group, s.member, protocolType
	req.SessionTimeoutMillis, req.RebalanceTimeoutMillis = int32(sessionTimeout.Milliseconds()), int32(rebalanceTimeout.Milliseconds())
	req.Protocols = []kmsg.JoinGroupRequestProtocol{{Name: s.protocol, Metadata: metadata}}
	resp, err := req.RequestWith(ctx, s.client)
	if err != nil {
		return nil, err
	}
	if err = kerr.ErrorForCode(resp.ErrorCode); err == nil || errors.Is(err, kerr.MemberIDRequired) {
		s.member, s.generation = resp.MemberID, resp.Generation
	}
	return resp, err
}

func lead(count int, members []kmsg.JoinGroupResponseMember) ([]kmsg.SyncGroupRequestGroupAssignment, error) {
	offers := make(map[string]offer, len(members))
	for _, m := range members {
		var o offer
		if err := decode(m.ProtocolMetadata, &o); err != nil {
			return nil, err
		}
		offers[m.MemberID] = o
	}
	var assignments []kmsg.SyncGroupRequestGroupAssignment
	for member, given := range assign(count, offers) {
		encoded, err := json.Marshal(given)
		if err != nil {
			return nil, err
		}
		assignments = append(assignments, kmsg.SyncGroupRequestGroupAssignment{MemberID: member, MemberAssignment: encoded})
	}
	return assignments, nil
}

func decode(message []byte, into any) error {
	var head struct{ Version int }
	if json.Unmarshal(message, &head) != nil || head.Version != version || json.Unmarshal(message, into) != nil {
		return fmt.Errorf("another worker's message is not of version %d; run the same release on every worker", version)
	}
	return nil
}

func (s *session) heartbeat(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, sessionTimeout)
	defer cancel()
	req := kmsg.NewPtrHeartbeatRequest()
	req.Group, req.MemberID, req.Generation = s.group, s.member, s.generation
	resp, err := req.RequestWith(ctx, s.client)
	if err != nil {
		return err
	}
	return kerr.ErrorForCode(resp.ErrorCode)
}

// leave lets the others take over now, and not when the session has timed out.
func (s *session) leave(ctx context.Context) {
	if s.member == "" {
		return
	}
	ctx, cancel := context.WithTimeout(ctx, 2*time.Second)
	defer cancel()
	req := kmsg.NewPtrLeaveGroupRequest()
	req.Group, req.MemberID, req.Members = s.group, s.member, []kmsg.LeaveGroupRequestMember{{MemberID: s.member}}
	_, _ = req.RequestWith(ctx, s.client) // the timeout does the same
	s.member = ""
}

// explain adds what to do about a refusal.
func (s *session) explain(err error) error {
	switch {
	case errors.Is(err, kerr.InconsistentGroupProtocol):
		return fmt.Errorf("the group %s has workers whose pipeline of this name has other settings; this one waits until they are reloaded or gone, so rename the pipeline if they are meant to differ", s.group)
	case errors.Is(err, kerr.GroupAuthorizationFailed):
		return fmt.Errorf("join the workers' group %s: allow Read on that group: %w", s.group, err)
	case errors.Is(err, kerr.InvalidSessionTimeout):
		return fmt.Errorf("join the workers' group %s: set the brokers' group.min.session.timeout.ms to %d or less: %w", s.group, sessionTimeout.Milliseconds(), err)
	}
	return fmt.Errorf("join the workers' group %s: %w", s.group, err)
}
