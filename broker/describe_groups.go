package broker

import (
	"cmp"
	"errors"
	"slices"
	"strings"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"lifeboat/broker/cluster"
	"lifeboat/broker/refusal"
)

func (s *session) describeGroups(r *kmsg.DescribeGroupsRequest, response *kmsg.DescribeGroupsResponse) {
	for _, id := range distinct(r.Groups) {
		out := kmsg.DescribeGroupsResponseGroup{Group: id, AuthorizedOperations: s.allowedOperations(r.IncludeAuthorizedOperations, onGroup, id)}
		err := s.consult(s.authorize(opDescribe, onGroup, id), func(c *seat) error { return c.groups.DescribeClassic(&out) })
		if errors.Is(err, kerr.GroupIDNotFound) {
			if out.State = "Dead"; r.Version < 6 {
				err = nil
			}
		}
		out.ErrorCode, out.ErrorMessage = refusal.Of(err)
		response.Groups = append(response.Groups, out)
	}
}

func (s *session) consumerGroupDescribe(r *kmsg.ConsumerGroupDescribeRequest, response *kmsg.ConsumerGroupDescribeResponse) {
	hidden := func(t kmsg.AssignmentTopicPartition) bool { return !s.maySee(t.Topic) }
	for _, id := range distinct(r.Groups) {
		out := kmsg.ConsumerGroupDescribeResponseGroup{Group: id, AuthorizedOperations: s.allowedOperations(r.IncludeAuthorizedOperations, onGroup, id)}
		err := s.consult(s.namedGroup(opDescribe, id), func(c *seat) error { return c.groups.DescribeConsumers(&out) })
		for _, m := range out.Members {
			if slices.ContainsFunc(slices.Concat(m.Assignment.TopicPartitions, m.TargetAssignment.TopicPartitions), hidden) {
				out.Members, err = nil, kerr.TopicAuthorizationFailed
			}
		}
		out.ErrorCode, out.ErrorMessage = refusal.Of(err)
		response.Groups = append(response.Groups, out)
	}
}

// listingCode answers a listing on a node without coordinators. Clients ask
// every node, so having nothing to list is no error, unless no node could.
func (s *session) listingCode(err error) int16 {
	if !errors.Is(err, kerr.NotCoordinator) {
		return refusal.Code(err)
	}
	if s.metadata().Placements[cluster.StateTopic][0].Leader == cluster.NoLeader {
		return kerr.CoordinatorNotAvailable.Code
	}
	return 0
}

func (s *session) listGroups(r *kmsg.ListGroupsRequest, response *kmsg.ListGroupsResponse) {
	passes := func(filter []string, value string) bool {
		return len(filter) == 0 || slices.ContainsFunc(filter, func(want string) bool { return strings.EqualFold(strings.TrimSpace(want), value) })
	}
	seesAll := s.authorizeCluster(opDescribe) == nil
	c, err := s.coordinator()
	if err != nil {
		response.ErrorCode = s.listingCode(err)
		return
	}
	for _, g := range c.groups.List() {
		if passes(r.StatesFilter, g.State) && passes(r.TypesFilter, g.Type) && (seesAll || s.authorize(opDescribe, onGroup, g.ID) == nil) {
			response.Groups = append(response.Groups, kmsg.ListGroupsResponseGroup{Group: g.ID, ProtocolType: g.ProtocolType, GroupState: g.State, GroupType: g.Type})
		}
	}
}

// deleteGroups has all deletions share one commit.
func (s *session) deleteGroups(r *kmsg.DeleteGroupsRequest, response *kmsg.DeleteGroupsResponse) {
	c, absent := s.coordinator()
	for _, id := range distinct(r.Groups) {
		err := cmp.Or(s.authorize(opDelete, onGroup, id), absent)
		if err == nil {
			err = c.groups.Delete(id)
		}
		response.Groups = append(response.Groups, kmsg.DeleteGroupsResponseGroup{Group: id, ErrorCode: refusal.Code(err)})
	}
	if absent != nil {
		return
	}
	stored := refusal.Code(c.durably(nil))
	for i := range response.Groups {
		response.Groups[i].ErrorCode = cmp.Or(response.Groups[i].ErrorCode, stored)
	}
}
