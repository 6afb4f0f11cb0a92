package broker

import (
	"cmp"
	"errors"
	"slices"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"lifeboat/broker/cluster"
	"lifeboat/broker/refusal"
)

// planned is the outcome for one item of an admin request, before it is stored.
type planned struct {
	commands []cluster.Command
	err      error
}

// change plans each of n items and stores the commands of all that passed as
// one step. It returns each item's error. The items must not depend on each other.
func (s *session) change(n int, validateOnly bool, plan func(i int) planned) []error {
	s.admin.Lock()
	defer s.admin.Unlock()
	errs := make([]error, n)
	var commands []cluster.Command
	for i := range n {
		p := plan(i)
		if errs[i] = p.err; p.err == nil && s.supplied != nil {
			errs[i] = errReadOnly
		} else if p.err == nil && !validateOnly {
			commands = append(commands, p.commands...)
		}
	}
	err := s.apply(commands...)
	if slices.ContainsFunc(commands, func(c cluster.Command) bool { return c.Topic != nil && c.Delete }) {
		err = errors.Join(err, s.groups.ForgetDeletedTopics())
	}
	for i := range errs {
		errs[i] = cmp.Or(errs[i], err)
	}
	return errs
}

func planTopic(t *cluster.Topic, err error) planned {
	return planned{[]cluster.Command{{Topic: t}}, err}
}

var errRepeated = refusal.New(kerr.InvalidRequest, "The request names it more than once.")

// repeated returns the keys that more than one item has.
func repeated[T any, K comparable](items []T, key func(T) K) map[K]bool {
	found := map[K]bool{}
	for _, item := range items {
		_, seen := found[key(item)]
		found[key(item)] = seen
	}
	return found
}

// partitionRoom counts down to the broker's limit on partitions.
type partitionRoom struct {
	left    int64
	counted bool
}

func (r *partitionRoom) take(s *session, n int32) error {
	limit := s.limits.Int("max.partitions")
	if !r.counted {
		r.left, r.counted = limit, true
		for _, t := range s.metadata().Topics {
			r.left -= int64(t.Partitions)
		}
	}
	if int64(n) > r.left {
		return refusal.New(kerr.PolicyViolation, "%d more partitions would pass the broker's max.partitions of %d", n, limit)
	}
	r.left -= int64(n)
	return nil
}

func (s *session) createTopics(r *kmsg.CreateTopicsRequest, response *kmsg.CreateTopicsResponse) {
	twice := repeated(r.Topics, func(t kmsg.CreateTopicsRequestTopic) string { return t.Topic })
	topics := make([]*cluster.Topic, len(r.Topics))
	var room partitionRoom
	var taken map[string]string
	errs := s.change(len(r.Topics), r.ValidateOnly, func(i int) planned {
		if taken == nil {
			taken = map[string]string{}
			for name := range s.metadata().Topics {
				taken[cluster.CollisionKey(name)] = name
			}
		}
		if twice[r.Topics[i].Topic] {
			return planned{err: errRepeated}
		}
		t, err := s.newTopic(&r.Topics[i], taken)
		if err == nil {
			err = room.take(s, t.Partitions)
		}
		if topics[i] = t; err == nil {
			taken[cluster.CollisionKey(t.Name)] = t.Name
		}
		return planTopic(t, err)
	})
	for i, err := range errs {
		out := kmsg.NewCreateTopicsResponseTopic()
		out.Topic = r.Topics[i].Topic
		if out.ErrorCode, out.ErrorMessage = refusal.Of(err); err == nil {
			s.describeCreated(topics[i], r.Version >= 5, &out)
		}
		response.Topics = append(response.Topics, out)
	}
}

func (s *session) describeCreated(t *cluster.Topic, withConfigs bool, out *kmsg.CreateTopicsResponseTopic) {
	out.TopicID, out.NumPartitions, out.ReplicationFactor = t.ID, t.Partitions, 1
	if out.ConfigErrorCode = refusal.Code(s.authorize(opDescribeConfigs, onTopic, t.Name)); out.ConfigErrorCode != 0 || !withConfigs {
		return
	}
	for _, c := range describeSettings(s.layers(s.metadata(), t.Configs), true) {
		out.Configs = append(out.Configs, kmsg.CreateTopicsResponseTopicConfig{Name: c.Name, Value: c.Value, Source: int8(c.Source)})
	}
}

func (s *session) newTopic(rt *kmsg.CreateTopicsRequestTopic, taken map[string]string) (*cluster.Topic, error) {
	if s.authorizeCluster(opCreate) != nil && s.authorize(opCreate, onTopic, rt.Topic) != nil {
		return nil, kerr.TopicAuthorizationFailed
	}
	if err := cluster.CheckTopicName(rt.Topic); err != nil {
		return nil, err
	}
	switch other := taken[cluster.CollisionKey(rt.Topic)]; {
	case cluster.Reserved(rt.Topic):
		return nil, refusal.New(kerr.InvalidTopicException, "Topic name '%s' is reserved for the broker's own state.", rt.Topic)
	case other == rt.Topic:
		return nil, refusal.New(kerr.TopicAlreadyExists, "Topic '%s' already exists.", rt.Topic)
	case other != "":
		return nil, refusal.New(kerr.InvalidTopicException, "Topic '%s' collides with existing topic: %s", rt.Topic, other)
	}
	t := &cluster.Topic{Name: rt.Topic, ID: newID(), Configs: map[string]string{}}
	for _, c := range rt.Configs {
		if c.Value == nil {
			return nil, refusal.New(kerr.InvalidConfig, "Null value not supported for topic configs: %s", c.Name)
		}
		t.Configs[c.Name] = *c.Value
	}
	err := checkTopicSettings(t.Configs)
	if err == nil {
		t.Partitions, err = s.partitionCount(rt)
	}
	return t, err
}

func (s *session) partitionCount(rt *kmsg.CreateTopicsRequestTopic) (int32, error) {
	assigned := int32(len(rt.ReplicaAssignment))
	switch {
	case assigned > 0 && (rt.NumPartitions != -1 || rt.ReplicationFactor != -1):
		return 0, refusal.New(kerr.InvalidRequest, "With a replica assignment, the partition count and replication factor must be -1.")
	case assigned > 0:
		seen := map[int32]bool{}
		for _, a := range rt.ReplicaAssignment {
			if a.Partition < 0 || a.Partition >= assigned || seen[a.Partition] || !slices.Equal(a.Replicas, thisNode) {
				return 0, errAssignment
			}
			seen[a.Partition] = true
		}
		return assigned, nil
	case rt.ReplicationFactor == 0 || rt.ReplicationFactor < -1:
		return 0, refusal.New(kerr.InvalidReplicationFactor, "Replication factor must be larger than 0, or -1 to use the default value.")
	case rt.NumPartitions == 0 || rt.NumPartitions < -1:
		return 0, refusal.New(kerr.InvalidPartitions, "Number of partitions was set to an invalid non-positive value.")
	case rt.ReplicationFactor > 1 && !s.limits.Bool("replication.factor.ignore"):
		return 0, refusal.New(kerr.InvalidReplicationFactor, "Replication factor %d needs more than this one broker. "+
			"Ask for 1, or start the broker with the setting replication.factor.ignore=true.", rt.ReplicationFactor)
	case rt.NumPartitions == -1:
		return int32(s.limits.Int("num.partitions")), nil
	}
	return rt.NumPartitions, nil
}

var errAssignment = refusal.New(kerr.InvalidReplicaAssignment, "An assignment must give each new partition, once, to broker %d alone.", nodeID)

func (s *session) createPartitions(r *kmsg.CreatePartitionsRequest, response *kmsg.CreatePartitionsResponse) {
	twice := repeated(r.Topics, func(t kmsg.CreatePartitionsRequestTopic) string { return t.Topic })
	var room partitionRoom
	errs := s.change(len(r.Topics), r.ValidateOnly, func(i int) planned {
		rt := r.Topics[i]
		t, err := s.topicNamed(opAlter, rt.Topic)
		elsewhere := func(a kmsg.CreatePartitionsRequestTopicAssignment) bool { return !slices.Equal(a.Replicas, thisNode) }
		switch {
		case twice[rt.Topic]:
			return planned{err: errRepeated}
		case err != nil:
			return planned{err: err}
		case rt.Count <= t.Partitions:
			return planned{err: refusal.New(kerr.InvalidPartitions, "Topic already has %d partition(s); %d would not be an increase.", t.Partitions, rt.Count)}
		case rt.Assignment != nil && (int32(len(rt.Assignment)) != rt.Count-t.Partitions || slices.ContainsFunc(rt.Assignment, elsewhere)):
			return planned{err: errAssignment}
		}
		grown := *t.Topic
		grown.Partitions = rt.Count
		return planTopic(&grown, room.take(s, rt.Count-t.Partitions))
	})
	for i, err := range errs {
		response.Topics = append(response.Topics,
			kmsg.CreatePartitionsResponseTopic{Topic: r.Topics[i].Topic, ErrorCode: refusal.Code(err), ErrorMessage: refusal.Message(err)})
	}
}
