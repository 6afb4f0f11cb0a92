package broker

import (
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"lifeboat/broker/cluster"
	"lifeboat/broker/refusal"
)

func (s *session) authorizeACLs(op kmsg.ACLOperation) error {
	if len(s.config.Admins) == 0 {
		return refusal.New(kerr.SecurityDisabled, "ACLs are off; name admins in the broker's config to turn them on.")
	}
	return s.authorizeCluster(op)
}

func (s *session) describeACLs(r *kmsg.DescribeACLsRequest, response *kmsg.DescribeACLsResponse) {
	if response.ErrorCode, response.ErrorMessage = refusal.Of(s.authorizeACLs(opDescribe)); response.ErrorCode != 0 {
		return
	}
	position := map[cluster.ACL]int{}
	for _, a := range s.metadata().MatchACLs(cluster.ACLFilter{
		Resource: r.ResourceType, Name: r.ResourceName, Pattern: r.ResourcePatternType,
		Principal: r.Principal, Host: r.Host, Operation: r.Operation, Permission: r.PermissionType,
	}) {
		key := cluster.ACL{Resource: a.Resource, Name: a.Name, Pattern: a.Pattern}
		if _, listed := position[key]; !listed {
			position[key] = len(response.Resources)
			response.Resources = append(response.Resources, kmsg.DescribeACLsResponseResource{ResourceType: a.Resource, ResourceName: a.Name, ResourcePatternType: a.Pattern})
		}
		out := &response.Resources[position[key]]
		out.ACLs = append(out.ACLs, kmsg.DescribeACLsResponseResourceACL{Principal: a.Principal, Host: a.Host, Operation: a.Operation, PermissionType: a.Permission})
	}
}

func (s *session) createACLs(r *kmsg.CreateACLsRequest, response *kmsg.CreateACLsResponse) {
	denial := s.authorizeACLs(opAlter)
	for _, err := range s.change(len(r.Creations), false, func(i int) planned {
		c := r.Creations[i]
		a := cluster.ACL{
			Resource: c.ResourceType, Name: c.ResourceName, Pattern: c.ResourcePatternType,
			Principal: c.Principal, Host: c.Host, Operation: c.Operation, Permission: c.PermissionType,
		}
		if denial != nil {
			return planned{err: denial}
		}
		return planned{[]cluster.Command{{ACL: &a}}, a.Check()}
	}) {
		response.Results = append(response.Results, kmsg.CreateACLsResponseResult{ErrorCode: refusal.Code(err), ErrorMessage: refusal.Message(err)})
	}
}

func (s *session) deleteACLs(r *kmsg.DeleteACLsRequest, response *kmsg.DeleteACLsResponse) {
	denial := s.authorizeACLs(opAlter)
	response.Results = make([]kmsg.DeleteACLsResponseResult, len(r.Filters))
	for i, err := range s.change(len(r.Filters), false, func(i int) (p planned) {
		if p.err = denial; denial != nil {
			return p
		}
		f := r.Filters[i]
		response.Results[i].MatchingACLs = nil // planning may start over
		for _, a := range s.metadata().MatchACLs(cluster.ACLFilter{
			Resource: f.ResourceType, Name: f.ResourceName, Pattern: f.ResourcePatternType,
			Principal: f.Principal, Host: f.Host, Operation: f.Operation, Permission: f.PermissionType,
		}) {
			p.commands = append(p.commands, cluster.Command{ACL: &a, Delete: true})
			response.Results[i].MatchingACLs = append(response.Results[i].MatchingACLs, kmsg.DeleteACLsResponseResultMatchingACL{
				ResourceType: a.Resource, ResourceName: a.Name, ResourcePatternType: a.Pattern,
				Principal: a.Principal, Host: a.Host, Operation: a.Operation, PermissionType: a.Permission,
			})
		}
		return p
	}) {
		response.Results[i].ErrorCode, response.Results[i].ErrorMessage = refusal.Of(err)
	}
}
