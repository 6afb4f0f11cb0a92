package broker

import (
	"maps"
	"slices"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"lifeboat/broker/group"
	"lifeboat/broker/refusal"
)

func (s *session) offsetFetch(r *kmsg.OffsetFetchRequest, response *kmsg.OffsetFetchResponse) {
	for _, rg := range distinctBy(r.Groups, func(rg kmsg.OffsetFetchRequestGroup) string { return rg.Group }) {
		response.Groups = append(response.Groups, s.fetchOffsets(r, rg))
	}
	if r.Version >= 8 {
		return
	}
	only := kmsg.OffsetFetchRequestGroup{Group: r.Group, MemberEpoch: -1}
	if r.Topics != nil {
		only.Topics = []kmsg.OffsetFetchRequestGroupTopic{}
	}
	for _, rt := range r.Topics {
		only.Topics = append(only.Topics, kmsg.OffsetFetchRequestGroupTopic{Topic: rt.Topic, Partitions: rt.Partitions})
	}
	result := s.fetchOffsets(r, only)
	response.ErrorCode = result.ErrorCode
	for _, t := range result.Topics {
		out := kmsg.OffsetFetchResponseTopic{Topic: t.Topic}
		for _, p := range t.Partitions {
			out.Partitions = append(out.Partitions, kmsg.OffsetFetchResponseTopicPartition(p))
		}
		response.Topics = append(response.Topics, out)
	}
}

func (s *session) fetchOffsets(r *kmsg.OffsetFetchRequest, rg kmsg.OffsetFetchRequestGroup) kmsg.OffsetFetchResponseGroup {
	var committed map[group.Partition]group.Offset
	var unstable map[group.Partition]bool
	groupErr := s.consult(s.authorize(opDescribe, onGroup, rg.Group), func(c *seat) (err error) {
		committed, unstable, err = c.groups.Offsets(group.Committer{Group: rg.Group, MemberID: orZero(rg.MemberID), Generation: rg.MemberEpoch})
		return err
	})
	result := kmsg.OffsetFetchResponseGroup{Group: rg.Group, ErrorCode: refusal.Code(groupErr)}
	if groupErr != nil && r.Version >= 2 { // version 1 can only report it for each partition
		return result
	}
	if rg.Topics == nil {
		rg.Topics = s.topicsWithOffsets(committed)
	}
	answered := map[group.Partition]bool{} // or a small request could ask for one commit's metadata without end
	for _, rt := range rg.Topics {
		out := kmsg.OffsetFetchResponseGroupTopic{Topic: rt.Topic, TopicID: rt.TopicID}
		name, code := s.offsetTopic(rt, r.Version >= 10, groupErr)
		for _, number := range rt.Partitions {
			p := group.Partition{Topic: name, Partition: number}
			if code == 0 && answered[p] {
				continue
			}
			answered[p] = true
			one := kmsg.OffsetFetchResponseGroupTopicPartition{Partition: number, Offset: -1, LeaderEpoch: -1, Metadata: new(""), ErrorCode: code}
			if o, found := committed[p]; code == 0 && r.RequireStable && unstable[p] {
				one.ErrorCode = kerr.UnstableOffsetCommit.Code
			} else if code == 0 && found {
				one.Offset, one.LeaderEpoch, one.Metadata = o.Offset, o.LeaderEpoch, &o.Metadata
			}
			out.Partitions = append(out.Partitions, one)
		}
		result.Topics = append(result.Topics, out)
	}
	return result
}

// offsetTopic resolves a topic whose offsets are asked for. By name, it need not exist.
func (s *session) offsetTopic(rt kmsg.OffsetFetchRequestGroupTopic, byID bool, groupErr error) (name string, code int16) {
	if groupErr != nil {
		return "", refusal.Code(groupErr)
	}
	if !byID {
		return rt.Topic, refusal.Code(s.authorize(opDescribe, onTopic, rt.Topic))
	}
	t, err := s.topicFor(opDescribe, true, "", rt.TopicID)
	if err != nil {
		return "", refusal.Code(err)
	}
	return t.Name, 0
}

func (s *session) topicsWithOffsets(committed map[group.Partition]group.Offset) []kmsg.OffsetFetchRequestGroupTopic {
	partitions := map[string][]int32{}
	for p := range committed {
		partitions[p.Topic] = append(partitions[p.Topic], p.Partition)
	}
	var topics []kmsg.OffsetFetchRequestGroupTopic
	for _, name := range slices.Sorted(maps.Keys(partitions)) {
		if t, err := s.topicNamed(opDescribe, name); err == nil {
			slices.Sort(partitions[name])
			topics = append(topics, kmsg.OffsetFetchRequestGroupTopic{Topic: name, TopicID: t.ID, Partitions: partitions[name]})
		}
	}
	return topics
}
