package broker

import (
	"cmp"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"lifeboat/broker/cluster"
	"lifeboat/broker/refusal"
)

var (
	errRepeated      = refusal.New(kerr.InvalidRequest, "The request names it more than once.")
	errTooManyTopics = refusal.New(kerr.PolicyViolation, "A request may create at most %d topics.", maxNewTopics)
)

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
		if i == 0 {
			taken, room = map[string]string{}, partitionRoom{}
			for name := range s.metadata().Topics {
				taken[cluster.CollisionKey(name)] = name
			}
		}
		if twice[r.Topics[i].Topic] {
			return planned{err: errRepeated}
		} else if len(r.Topics) > maxNewTopics {
			return planned{err: errTooManyTopics}
		}
		var assignment [][]int32
		t, err := s.newTopic(&r.Topics[i], taken)
		if err == nil {
			assignment, err = s.layOut(t, &r.Topics[i])
		}
		if err == nil {
			err = room.take(s, t.Partitions)
		}
		if topics[i] = t; err == nil {
			taken[cluster.CollisionKey(t.Name)] = t.Name
		}
		return planned{[]cluster.Command{{Topic: t, Assignment: assignment}}, err}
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
	out.TopicID, out.NumPartitions, out.ReplicationFactor = t.ID, t.Partitions, int16(t.Factor)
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
	case other == rt.Topic:
		return nil, refusal.New(kerr.TopicAlreadyExists, "Topic '%s' already exists.", rt.Topic)
	case cluster.Reserved(rt.Topic):
		return nil, refusal.New(kerr.InvalidTopicException, "Topic name '%s' is reserved for the broker's own state.", rt.Topic)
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
	return t, checkTopicSettings(t.Configs)
}

// layOut sets a new topic's size, and returns the replicas that the request chose, if it did.
func (s *session) layOut(t *cluster.Topic, rt *kmsg.CreateTopicsRequestTopic) ([][]int32, error) {
	nodes := len(s.metadata().Nodes)
	switch {
	case len(rt.ReplicaAssignment) > 0:
		return s.assigned(t, rt)
	case rt.ReplicationFactor == 0 || rt.ReplicationFactor < -1:
		return nil, refusal.New(kerr.InvalidReplicationFactor, "Replication factor must be larger than 0, or -1 to use the default value.")
	case rt.NumPartitions == 0 || rt.NumPartitions < -1:
		return nil, refusal.New(kerr.InvalidPartitions, "Number of partitions was set to an invalid non-positive value.")
	case int(rt.ReplicationFactor) > nodes && !s.limits.Bool("replication.factor.ignore"):
		return nil, refusal.New(kerr.InvalidReplicationFactor, "Replication factor %d is more than the %d broker(s) that there are. "+
			"Ask for fewer, or start the broker with the setting replication.factor.ignore=true.", rt.ReplicationFactor, nodes)
	}
	t.Partitions = cmp.Or(max(rt.NumPartitions, 0), int32(s.limits.Int("num.partitions")))
	t.Factor = min(cmp.Or(max(int(rt.ReplicationFactor), 0), int(s.limits.Int("default.replication.factor"))), nodes)
	return nil, nil
}

func (s *session) assigned(t *cluster.Topic, rt *kmsg.CreateTopicsRequestTopic) ([][]int32, error) {
	if rt.NumPartitions != -1 || rt.ReplicationFactor != -1 {
		return nil, refusal.New(kerr.InvalidRequest, "With a replica assignment, the partition count and replication factor must be -1.")
	}
	assignment := make([][]int32, len(rt.ReplicaAssignment))
	t.Partitions, t.Factor = int32(len(assignment)), len(rt.ReplicaAssignment[0].Replicas)
	for _, a := range rt.ReplicaAssignment {
		if a.Partition >= 0 && a.Partition < t.Partitions {
			assignment[a.Partition] = a.Replicas
		}
	}
	return assignment, s.checkAssignment(assignment, len(assignment), t.Factor)
}

func (s *session) checkAssignment(assignment [][]int32, partitions, factor int) error {
	errShape := refusal.New(kerr.InvalidReplicaAssignment, "An assignment must list each of the %d new partition(s) once, with %d replica(s).", partitions, factor)
	if len(assignment) != partitions {
		return errShape
	}
	for _, replicas := range assignment {
		if len(replicas) != factor {
			return errShape
		}
		if err := checkReplicas(s.metadata(), replicas); err != nil {
			return err
		}
	}
	return nil
}

func (s *session) createPartitions(r *kmsg.CreatePartitionsRequest, response *kmsg.CreatePartitionsResponse) {
	twice := repeated(r.Topics, func(t kmsg.CreatePartitionsRequestTopic) string { return t.Topic })
	var room partitionRoom
	errs := s.change(len(r.Topics), r.ValidateOnly, func(i int) planned {
		if room.counted = room.counted && i > 0; twice[r.Topics[i].Topic] {
			return planned{err: errRepeated}
		}
		return s.planGrowth(&r.Topics[i], &room)
	})
	for i, err := range errs {
		response.Topics = append(response.Topics,
			kmsg.CreatePartitionsResponseTopic{Topic: r.Topics[i].Topic, ErrorCode: refusal.Code(err), ErrorMessage: refusal.Message(err)})
	}
}

func (s *session) planGrowth(rt *kmsg.CreatePartitionsRequestTopic, room *partitionRoom) planned {
	t, err := s.topicNamed(opAlter, rt.Topic)
	if err == nil {
		err = t.open(0)
	}
	if err != nil {
		return planned{err: err}
	}
	if rt.Count <= t.Partitions {
		return planned{err: refusal.New(kerr.InvalidPartitions, "Topic already has %d partition(s); %d would not be an increase.", t.Partitions, rt.Count)}
	}
	grown := *t.Topic
	grown.Partitions, grown.Factor = rt.Count, cmp.Or(len(t.placements[0].Target), len(t.placements[0].Replicas))
	command := cluster.Command{Topic: &grown}
	for _, a := range rt.Assignment {
		command.Assignment = append(command.Assignment, a.Replicas)
	}
	if rt.Assignment != nil {
		err = s.checkAssignment(command.Assignment, int(rt.Count-t.Partitions), grown.Factor)
	}
	if err == nil {
		err = room.take(s, rt.Count-t.Partitions)
	}
	return planned{[]cluster.Command{command}, err}
}
