package broker

import (
	"slices"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"lifeboat/broker/cluster"
	"lifeboat/broker/refusal"
)

// checkReplicas refuses a list of replicas that is empty, repeats a node or names an unknown one.
func checkReplicas(state *cluster.State, replicas []int32) error {
	nodes := state.NodeIDs()
	for i, node := range replicas {
		if !slices.Contains(nodes, node) || slices.Contains(replicas[:i], node) {
			replicas = nil
			break
		}
	}
	if len(replicas) == 0 {
		return refusal.New(kerr.InvalidReplicaAssignment, "A partition's replicas must be one or more of the brokers %v, each once.", nodes)
	}
	return nil
}

// placementFor finds a partition for a request that needs leave to alter the cluster.
func (s *session) placementFor(name string, index int32) (cluster.Partition, *cluster.Placement, error) {
	if err := s.authorizeCluster(opAlter); err != nil {
		return cluster.Partition{}, nil, err
	}
	t := s.view.Load().byName[name]
	if t == nil || !t.has(index) {
		return cluster.Partition{}, nil, kerr.UnknownTopicOrPartition
	}
	return t.partition(index), &t.placements[index], nil
}

func (s *session) alterPartitionAssignments(r *kmsg.AlterPartitionAssignmentsRequest, response *kmsg.AlterPartitionAssignmentsResponse) {
	type item struct{ topic, partition int }
	var items []item
	for i, rt := range r.Topics {
		response.Topics = append(response.Topics, kmsg.AlterPartitionAssignmentsResponseTopic{Topic: rt.Topic})
		for j := range rt.Partitions {
			items = append(items, item{i, j})
		}
	}
	for i, err := range s.change(len(items), false, func(i int) planned {
		rt := r.Topics[items[i].topic]
		return s.planReassignment(rt.Topic, rt.Partitions[items[i].partition])
	}) {
		out := &response.Topics[items[i].topic]
		out.Partitions = append(out.Partitions, kmsg.AlterPartitionAssignmentsResponseTopicPartition{
			Partition: r.Topics[items[i].topic].Partitions[items[i].partition].Partition, ErrorCode: refusal.Code(err), ErrorMessage: refusal.Message(err),
		})
	}
}

func (s *session) planReassignment(name string, rp kmsg.AlterPartitionAssignmentsRequestTopicPartition) planned {
	id, p, err := s.placementFor(name, rp.Partition)
	switch {
	case err != nil:
	case rp.Replicas != nil:
		err = checkReplicas(s.metadata(), rp.Replicas)
	case len(p.Target) == 0:
		err = kerr.NoReassignmentInProgress
	}
	if err != nil || len(p.Target) == 0 && slices.Equal(p.Replicas, rp.Replicas) {
		return planned{err: err}
	}
	return planned{commands: []cluster.Command{{Reassign: &cluster.Reassignment{Partition: id, Target: rp.Replicas}}}}
}

func (s *session) listPartitionReassignments(r *kmsg.ListPartitionReassignmentsRequest, response *kmsg.ListPartitionReassignmentsResponse) {
	if response.ErrorCode = refusal.Code(s.authorizeCluster(opDescribe)); response.ErrorCode != 0 {
		return
	}
	wanted := map[string][]int32{}
	for _, rt := range r.Topics {
		wanted[rt.Topic] = rt.Partitions
	}
	state := s.metadata()
	for _, name := range state.TopicNames() {
		out := kmsg.ListPartitionReassignmentsResponseTopic{Topic: name}
		for i, p := range state.Placements[name] {
			if len(p.Target) > 0 && (r.Topics == nil || slices.Contains(wanted[name], int32(i))) {
				out.Partitions = append(out.Partitions, kmsg.ListPartitionReassignmentsResponseTopicPartition{
					Partition: int32(i), Replicas: p.Replicas, AddingReplicas: p.Adding(), RemovingReplicas: p.Removing(),
				})
			}
		}
		if len(out.Partitions) > 0 {
			response.Topics = append(response.Topics, out)
		}
	}
}

func (s *session) electLeaders(r *kmsg.ElectLeadersRequest, response *kmsg.ElectLeadersResponse) {
	var asked []cluster.Partition
	for _, rt := range r.Topics {
		for _, p := range rt.Partitions {
			asked = append(asked, cluster.Partition{Topic: rt.Topic, Index: p})
		}
	}
	if r.Topics == nil {
		if response.ErrorCode = refusal.Code(s.authorizeCluster(opAlter)); response.ErrorCode != 0 {
			return
		}
		for _, p := range s.Placements() {
			asked = append(asked, cluster.Partition{Topic: p.Topic, Index: p.Partition})
		}
	}
	for i, err := range s.change(len(asked), false, func(i int) planned { return s.planElection(asked[i], r.ElectionType == 1) }) {
		if r.Topics == nil && refusal.Code(err) == kerr.ElectionNotNeeded.Code {
			continue
		}
		if n := len(response.Topics); n == 0 || response.Topics[n-1].Topic != asked[i].Topic {
			response.Topics = append(response.Topics, kmsg.ElectLeadersResponseTopic{Topic: asked[i].Topic})
		}
		out := &response.Topics[len(response.Topics)-1]
		out.Partitions = append(out.Partitions,
			kmsg.ElectLeadersResponseTopicPartition{Partition: asked[i].Index, ErrorCode: refusal.Code(err), ErrorMessage: refusal.Message(err)})
	}
}

func (s *session) planElection(asked cluster.Partition, unclean bool) planned {
	id, p, err := s.placementFor(asked.Topic, asked.Index)
	switch {
	case err != nil:
	case unclean && p.Leader != cluster.NoLeader, !unclean && p.Leader == p.Replicas[0]:
		err = kerr.ElectionNotNeeded
	case unclean && !slices.ContainsFunc(p.Replicas, s.metadata().Live):
		err = kerr.EligibleLeadersNotAvailable
	case !unclean && !slices.Contains(p.ISR, p.Replicas[0]):
		err = kerr.PreferredLeaderNotAvailable
	}
	return planned{[]cluster.Command{{Elect: &cluster.Election{Partition: id, Unclean: unclean}}}, err}
}

// unregisterBroker removes a node for good, once it is stopped and holds nothing.
func (s *session) unregisterBroker(r *kmsg.UnregisterBrokerRequest, response *kmsg.UnregisterBrokerResponse) {
	response.ErrorCode, response.ErrorMessage = refusal.Of(s.change(1, false, func(int) planned {
		node, known := s.metadata().Nodes[r.BrokerID]
		all := s.Placements()
		held := slices.IndexFunc(all, func(p Placement) bool { return slices.Contains(p.Replicas, node.ID) })
		err := s.authorizeCluster(opAlter)
		switch {
		case err != nil:
		case !known:
			err = kerr.BrokerIDNotRegistered
		case held >= 0:
			err = refusal.New(kerr.InvalidRequest, "Node %d still has replicas, such as of %s/%d. Reassign them first.", node.ID, all[held].Topic, all[held].Partition)
		case node.Status == cluster.Live:
			err = refusal.New(kerr.InvalidRequest, "Node %d is running. Stop it first.", node.ID)
		}
		return planned{[]cluster.Command{{Register: &node, Delete: true}}, err}
	})[0])
}
