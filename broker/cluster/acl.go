package cluster

import (
	"fmt"
	"slices"
	"strings"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"lifeboat/broker/refusal"
)

// ClusterResource is the name of the one resource of type cluster.
const ClusterResource = "kafka-cluster"

// ACL allows or denies one operation, as in Kafka.
type ACL struct {
	Resource   kmsg.ACLResourceType
	Name       string
	Pattern    kmsg.ACLResourcePatternType
	Principal  string
	Host       string
	Operation  kmsg.ACLOperation
	Permission kmsg.ACLPermissionType
}

func (a ACL) key() string {
	return fmt.Sprintf("%d/%d/%d/%d/%q/%q/%q", a.Resource, a.Pattern, a.Operation, a.Permission, a.Name, a.Principal, a.Host)
}

// Check refuses an ACL that is a filter rather than a rule.
func (a ACL) Check() error {
	var problem string
	switch {
	case a.Resource <= kmsg.ACLResourceTypeAny || a.Resource > kmsg.ACLResourceTypeUser:
		problem = "needs a specific resource type"
	case a.Pattern != kmsg.ACLResourcePatternTypeLiteral && a.Pattern != kmsg.ACLResourcePatternTypePrefixed:
		problem = "needs a literal or prefixed pattern"
	case a.Operation <= kmsg.ACLOperationAny || a.Operation > kmsg.ACLOperationDescribeTokens:
		problem = "needs a specific operation"
	case a.Permission != kmsg.ACLPermissionTypeAllow && a.Permission != kmsg.ACLPermissionTypeDeny:
		problem = "must allow or deny"
	case a.Name == "":
		problem = "needs a resource name"
	case a.Resource == kmsg.ACLResourceTypeCluster && a.Name != ClusterResource:
		problem = "on the cluster must name it " + ClusterResource
	case !strings.Contains(a.Principal, ":"):
		problem = "needs a principal such as User:alice"
	default:
		return nil
	}
	return refusal.New(kerr.InvalidRequest, "an ACL %s", problem)
}

func (a ACL) covers(name string) bool {
	if a.Pattern == kmsg.ACLResourcePatternTypePrefixed {
		return strings.HasPrefix(name, a.Name)
	}
	return a.Name == name || a.Name == "*"
}

// decides reports whether a speaks to op. Leave to use a resource implies leave to describe it.
func (a ACL) decides(op kmsg.ACLOperation) bool {
	if a.Operation == op || a.Operation == kmsg.ACLOperationAll {
		return true
	}
	if a.Permission == kmsg.ACLPermissionTypeDeny {
		return false
	}
	if op == kmsg.ACLOperationDescribeConfigs {
		return a.Operation == kmsg.ACLOperationAlterConfigs
	}
	return op == kmsg.ACLOperationDescribe && (a.Operation == kmsg.ACLOperationRead ||
		a.Operation == kmsg.ACLOperationWrite || a.Operation == kmsg.ACLOperationDelete || a.Operation == kmsg.ACLOperationAlter)
}

// Client is who asks, and from where.
type Client struct{ Principal, Host string }

// Rules is the ACLs that bind one client.
type Rules []ACL

// Rules returns a client's. They hold for as long as the state's Version does.
func (s *State) Rules(who Client) Rules {
	var rules Rules
	for a := range s.ACLs {
		if (a.Principal == who.Principal || a.Principal == "User:*") && (a.Host == who.Host || a.Host == "*") {
			rules = append(rules, a)
		}
	}
	return rules
}

// Allow reports whether some rule allows the operation and none denies it.
func (r Rules) Allow(op kmsg.ACLOperation, resource kmsg.ACLResourceType, name string) bool {
	allowed := false
	for i := range r {
		if a := &r[i]; a.Resource == resource && a.covers(name) && a.decides(op) {
			if a.Permission == kmsg.ACLPermissionTypeDeny {
				return false
			}
			allowed = true
		}
	}
	return allowed
}

// AllowSome reports whether the operation is allowed on any resource of a type.
func (r Rules) AllowSome(op kmsg.ACLOperation, resource kmsg.ACLResourceType) bool {
	return slices.ContainsFunc(r, func(a ACL) bool { return a.Resource == resource && r.Allow(op, resource, a.Name) })
}

// ACLFilter selects ACLs to describe or delete. A nil string matches all.
type ACLFilter struct {
	Resource   kmsg.ACLResourceType
	Name       *string
	Pattern    kmsg.ACLResourcePatternType
	Principal  *string
	Host       *string
	Operation  kmsg.ACLOperation
	Permission kmsg.ACLPermissionType
}

func (f ACLFilter) matches(a ACL) bool {
	same := func(want *string, have string) bool { return want == nil || *want == have }
	named := same(f.Name, a.Name) && (f.Pattern == kmsg.ACLResourcePatternTypeAny || f.Pattern == a.Pattern)
	if f.Pattern == kmsg.ACLResourcePatternTypeMatch {
		named = f.Name == nil || a.covers(*f.Name)
	}
	return named && same(f.Principal, a.Principal) && same(f.Host, a.Host) &&
		(f.Resource == kmsg.ACLResourceTypeAny || f.Resource == a.Resource) &&
		(f.Operation == kmsg.ACLOperationAny || f.Operation == a.Operation) &&
		(f.Permission == kmsg.ACLPermissionTypeAny || f.Permission == a.Permission)
}

// MatchACLs returns the ACLs that f selects.
func (s *State) MatchACLs(f ACLFilter) []ACL {
	var found []ACL
	for a := range s.ACLs {
		if f.matches(a) {
			found = append(found, a)
		}
	}
	return found
}
