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

func (s *session) describeMetadata(r *kmsg.MetadataRequest, response *kmsg.MetadataResponse) {
	for _, n := range s.liveNodes() {
		response.Brokers = append(response.Brokers, kmsg.MetadataResponseBroker{NodeID: n.ID, Host: n.Host, Port: n.Port})
	}
	response.ClusterID, response.ControllerID = new(s.metadata().Identity.ID), s.controller()
	response.AuthorizedOperations = s.allowedOperations(r.IncludeClusterAuthorizedOperations, onCluster, cluster.ClusterResource)
	asked := r.Topics
	var notCreated map[string]error
	if asked == nil || r.Version == 0 && len(asked) == 0 {
		for _, name := range s.visibleTopics() {
			asked = append(asked, kmsg.MetadataRequestTopic{Topic: &name})
		}
	} else if r.Version < 4 || r.AllowAutoTopicCreation {
		notCreated = s.autoCreate(asked)
	}
	described := map[*topic]bool{}
	for _, rt := range asked {
		out := kmsg.NewMetadataResponseTopic()
		out.Topic, out.TopicID = rt.Topic, rt.TopicID
		name := orZero(rt.Topic)
		t, err := s.topicFor(opDescribe, rt.Topic == nil || rt.TopicID != [16]byte{}, name, rt.TopicID)
		if errors.Is(err, kerr.UnknownTopicOrPartition) {
			err = cmp.Or(notCreated[name], cluster.CheckTopicName(name), err)
		}
		if out.ErrorCode = refusal.Code(err); err == nil {
			if described[t] {
				continue
			}
			described[t] = true
			s.describeTopic(t, r.IncludeTopicAuthorizedOperations, &out)
		}
		response.Topics = append(response.Topics, out)
	}
}

func orZero[T any](pointer *T) (value T) {
	if pointer != nil {
		value = *pointer
	}
	return value
}

func (s *session) visibleTopics() []string {
	return slices.DeleteFunc(s.metadata().TopicNames(), func(name string) bool { return !s.maySee(name) })
}

func (s *session) describeTopic(t *topic, withOperations bool, out *kmsg.MetadataResponseTopic) {
	out.Topic, out.TopicID, out.IsInternal = &t.Name, t.ID, t.internal()
	out.AuthorizedOperations = s.allowedOperations(withOperations, onTopic, t.Name)
	out.Partitions = make([]kmsg.MetadataResponseTopicPartition, t.Partitions)
	for p := range t.Partitions {
		out.Partitions[p] = s.describePartition(t, p)
	}
}

func (s *session) describePartition(t *topic, index int32) kmsg.MetadataResponseTopicPartition {
	p := &t.placements[index]
	out := kmsg.MetadataResponseTopicPartition{Partition: index, Leader: p.Leader, LeaderEpoch: p.LeaderEpoch, Replicas: p.Replicas, ISR: p.ISR}
	if len(p.ISR) < len(p.Replicas) {
		out.OfflineReplicas = slices.DeleteFunc(slices.Clone(p.Replicas), s.metadata().Live)
	}
	if p.Leader == cluster.NoLeader {
		out.ErrorCode = kerr.LeaderNotAvailable.Code
	}
	return out
}

// autoCreate creates the topics that do not exist, and says why for those that it could not.
func (s *session) autoCreate(asked []kmsg.MetadataRequestTopic) map[string]error {
	var create kmsg.CreateTopicsRequest
	seen := map[string]bool{}
	for _, rt := range asked {
		if name := orZero(rt.Topic); rt.Topic != nil && !seen[name] && s.view.Load().byName[name] == nil && s.maySee(name) {
			seen[name] = true
			create.Topics = append(create.Topics, kmsg.CreateTopicsRequestTopic{Topic: name, NumPartitions: -1, ReplicationFactor: -1})
		}
	}
	if len(create.Topics) == 0 || s.supplied != nil || !s.limits.Bool("auto.create.topics.enable") {
		return nil
	}
	var created kmsg.CreateTopicsResponse
	s.createTopics(&create, &created)
	failures := map[string]error{}
	for _, t := range created.Topics {
		if t.ErrorCode == kerr.RequestTimedOut.Code {
			failures[t.Topic] = kerr.LeaderNotAvailable
		} else if t.ErrorCode != kerr.TopicAlreadyExists.Code {
			failures[t.Topic] = kerr.ErrorForCode(t.ErrorCode)
		}
	}
	return failures
}

func (s *session) describeTopicPartitions(r *kmsg.DescribeTopicPartitionsRequest, response *kmsg.DescribeTopicPartitionsResponse) {
	const pageSize = 2000
	var names []string
	for _, rt := range r.Topics {
		names = append(names, rt.Topic)
	}
	if slices.Sort(names); len(names) == 0 {
		names = s.visibleTopics()
	}
	cursor, room := orZero(r.Cursor), min(max(r.ResponsePartitionLimit, 1), pageSize)
	for _, name := range slices.Compact(names) {
		var p int32
		if name < cursor.Topic {
			continue
		} else if name == cursor.Topic {
			p = max(cursor.Partition, 0)
		}
		if room == 0 {
			response.NextCursor = &kmsg.DescribeTopicPartitionsResponseNextCursor{Topic: name}
			return
		}
		out := kmsg.DescribeTopicPartitionsResponseTopic{Topic: &name, AuthorizedOperations: s.allowedOperations(true, onTopic, name)}
		t, err := s.topicNamed(opDescribe, name)
		if out.ErrorCode = refusal.Code(err); err == nil {
			for out.TopicID, out.IsInternal = t.ID, t.internal(); t.has(p) && room > 0; p, room = p+1, room-1 {
				d := s.describePartition(t, p)
				out.Partitions = append(out.Partitions, kmsg.DescribeTopicPartitionsResponseTopicPartition{
					Partition: p, LeaderID: d.Leader, LeaderEpoch: d.LeaderEpoch, Replicas: d.Replicas, ISR: d.ISR, OfflineReplicas: d.OfflineReplicas,
					EligibleLeaderReplicas: append([]int32{}, t.placements[p].Eligible...), LastKnownELR: []int32{},
				})
			}
		}
		if response.Topics = append(response.Topics, out); err == nil && t.has(p) {
			response.NextCursor = &kmsg.DescribeTopicPartitionsResponseNextCursor{Topic: name, Partition: p}
			return
		}
	}
}
