package broker

import (
	"cmp"
	"path/filepath"
	"slices"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"lifeboat/broker/cluster"
	"lifeboat/broker/refusal"
)

func (s *session) describeCluster(r *kmsg.DescribeClusterRequest, response *kmsg.DescribeClusterResponse) {
	const brokers = 1
	if r.EndpointType != brokers {
		response.ErrorCode = kerr.MismatchedEndpointType.Code
		return
	}
	state := s.metadata()
	response.ClusterID, response.ControllerID = state.Identity.ID, s.controller()
	for _, n := range s.liveNodes() {
		response.Brokers = append(response.Brokers, kmsg.DescribeClusterResponseBroker{NodeID: n.ID, Host: n.Host, Port: n.Port})
	}
	for _, id := range state.NodeIDs() {
		if n := state.Nodes[id]; r.IncludeFencedBrokers && !state.Live(id) {
			response.Brokers = append(response.Brokers, kmsg.DescribeClusterResponseBroker{NodeID: id, Host: n.Host, Port: n.Port, IsFenced: true})
		}
	}
	response.ClusterAuthorizedOperations = s.allowedOperations(r.IncludeClusterAuthorizedOperations, onCluster, cluster.ClusterResource)
}

func (s *session) findCoordinator(r *kmsg.FindCoordinatorRequest, response *kmsg.FindCoordinatorResponse) {
	nodes, leader := s.liveNodes(), s.metadata().Placements[cluster.StateTopic][0].Leader
	at := slices.IndexFunc(nodes, func(n cluster.Node) bool { return n.ID == leader })
	find := func(key string) kmsg.FindCoordinatorResponseCoordinator {
		var err error = kerr.InvalidRequest
		if on := map[int8]*resource{0: onGroup, 1: onTransaction}[r.CoordinatorType]; on != nil {
			err = s.authorize(opDescribe, on, key)
		}
		if err == nil && at < 0 {
			err = kerr.CoordinatorNotAvailable
		}
		if err != nil {
			return kmsg.FindCoordinatorResponseCoordinator{Key: key, NodeID: -1, Port: -1, ErrorCode: refusal.Code(err)}
		}
		return kmsg.FindCoordinatorResponseCoordinator{Key: key, NodeID: leader, Host: nodes[at].Host, Port: nodes[at].Port}
	}
	for _, key := range r.CoordinatorKeys {
		response.Coordinators = append(response.Coordinators, find(key))
	}
	if r.Version < 4 {
		c := find(r.CoordinatorKey)
		response.ErrorCode, response.NodeID, response.Host, response.Port = c.ErrorCode, c.NodeID, c.Host, c.Port
	}
}

func (s *session) describeLogDirs(r *kmsg.DescribeLogDirsRequest, response *kmsg.DescribeLogDirsResponse) {
	if response.ErrorCode = refusal.Code(s.authorizeCluster(opDescribe)); response.ErrorCode != 0 || s.supplied != nil {
		return
	}
	wanted := map[string]map[int32]bool{}
	for _, rt := range r.Topics {
		wanted[rt.Topic] = map[int32]bool{}
		for _, p := range rt.Partitions {
			wanted[rt.Topic][p] = true
		}
	}
	absolute, _ := filepath.Abs(s.config.Data)
	dir := kmsg.DescribeLogDirsResponseDir{Dir: cmp.Or(absolute, s.config.Data)}
	dir.TotalBytes, dir.UsableBytes = s.fs.Space()
	v := s.view.Load()
	for _, name := range v.TopicNames() {
		out := kmsg.DescribeLogDirsResponseDirTopic{Topic: name}
		for p, replica := range v.byName[name].replicas {
			if replica != nil && (r.Topics == nil || wanted[name][int32(p)]) {
				out.Partitions = append(out.Partitions, kmsg.DescribeLogDirsResponseDirTopicPartition{Partition: int32(p), Size: replica.Log.Size()})
			}
		}
		if len(out.Partitions) > 0 {
			dir.Topics = append(dir.Topics, out)
		}
	}
	response.Dirs = append(response.Dirs, dir)
}
