package broker

import (
	"math"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"lifeboat/broker/cluster"
)

const (
	opRead            = kmsg.ACLOperationRead
	opWrite           = kmsg.ACLOperationWrite
	opCreate          = kmsg.ACLOperationCreate
	opDelete          = kmsg.ACLOperationDelete
	opAlter           = kmsg.ACLOperationAlter
	opDescribe        = kmsg.ACLOperationDescribe
	opDescribeConfigs = kmsg.ACLOperationDescribeConfigs
	opAlterConfigs    = kmsg.ACLOperationAlterConfigs
)

// resource is a kind of thing that ACLs guard.
type resource struct {
	kind       kmsg.ACLResourceType
	denial     error
	operations []kmsg.ACLOperation
}

var (
	onTopic = &resource{kmsg.ACLResourceTypeTopic, kerr.TopicAuthorizationFailed,
		[]kmsg.ACLOperation{opRead, opWrite, opCreate, opDelete, opAlter, opDescribe, opDescribeConfigs, opAlterConfigs}}
	onGroup = &resource{kmsg.ACLResourceTypeGroup, kerr.GroupAuthorizationFailed,
		[]kmsg.ACLOperation{opRead, opDelete, opDescribe, opDescribeConfigs, opAlterConfigs}}
	onTransaction = &resource{kmsg.ACLResourceTypeTransactionalId, kerr.TransactionalIDAuthorizationFailed, nil}
	onCluster     = &resource{kmsg.ACLResourceTypeCluster, kerr.ClusterAuthorizationFailed, []kmsg.ACLOperation{
		opCreate, opAlter, opDescribe, kmsg.ACLOperationClusterAction, opDescribeConfigs, opAlterConfigs, kmsg.ACLOperationIdempotentWrite,
	}}
)

func (s *session) unrestricted() bool { return s.isAdmin || len(s.config.Admins) == 0 }

// rules spares each request a walk through every other client's ACLs.
func (s *session) rules() cluster.Rules {
	if state := s.metadata(); s.acls.version != state.Version || s.acls.who != s.who {
		s.acls = knownRules{state.Rules(s.who), state.Version, s.who}
	}
	return s.acls.rules
}

type knownRules struct {
	rules   cluster.Rules
	version int64
	who     cluster.Client
}

// authorize returns the resource's denial unless the client may do op to it.
func (s *session) authorize(op kmsg.ACLOperation, on *resource, name string) error {
	if s.unrestricted() || s.rules().Allow(op, on.kind, name) {
		return nil
	}
	return on.denial
}

func (s *session) authorizeCluster(op kmsg.ACLOperation) error {
	return s.authorize(op, onCluster, cluster.ClusterResource)
}

func (s *session) maySee(topic string) bool { return s.authorize(opDescribe, onTopic, topic) == nil }

// allowedOperations returns Kafka's bit set of what the client may do, if it was asked for.
func (s *session) allowedOperations(asked bool, on *resource, name string) int32 {
	if !asked {
		return math.MinInt32
	}
	var set int32
	for _, op := range on.operations {
		if s.authorize(op, on, name) == nil {
			set |= 1 << op
		}
	}
	return set
}

// topicNamed finds a topic for op. A client without leave does not learn whether it exists.
func (s *session) topicNamed(op kmsg.ACLOperation, name string) (*topic, error) {
	if err := s.authorize(op, onTopic, name); err != nil {
		return nil, err
	}
	if t := s.view.Load().byName[name]; t != nil {
		return t, nil
	}
	return nil, kerr.UnknownTopicOrPartition
}

// topicFor is topicNamed for requests whose later versions give an id instead.
func (s *session) topicFor(op kmsg.ACLOperation, byID bool, name string, id [16]byte) (*topic, error) {
	if !byID {
		return s.topicNamed(op, name)
	}
	t := s.view.Load().byID[id]
	if t == nil {
		return nil, kerr.UnknownTopicID
	}
	if err := s.authorize(op, onTopic, t.Name); err != nil {
		return nil, err
	}
	return t, nil
}
