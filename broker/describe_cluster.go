package broker

import (
	"cmp"
	"path/filepath"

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
	host, port := s.advertised()
	response.ClusterID, response.ControllerID = s.metadata().Identity.ID, nodeID
	response.Brokers = []kmsg.DescribeClusterResponseBroker{{NodeID: nodeID, Host: host, Port: port}}
	response.ClusterAuthorizedOperations = s.allowedOperations(r.IncludeClusterAuthorizedOperations, onCluster, cluster.ClusterResource)
}

func (s *session) findCoordinator(r *kmsg.FindCoordinatorRequest, response *kmsg.FindCoordinatorResponse) {
	find := func(key string) kmsg.FindCoordinatorResponseCoordinator {
		var err error = kerr.InvalidRequest
		if on := map[int8]*resource{0: onGroup, 1: onTransaction}[r.CoordinatorType]; on != nil {
			err = s.authorize(opDescribe, on, key)
		}
		if err != nil {
			return kmsg.FindCoordinatorResponseCoordinator{Key: key, NodeID: -1, Port: -1, ErrorCode: refusal.Code(err)}
		}
		host, port := s.advertised()
		return kmsg.FindCoordinatorResponseCoordinator{Key: key, NodeID: nodeID, Host: host, Port: port}
	}
	for _, key := range r.CoordinatorKeys {
		response.Coordinators = append(response.Coordinators, find(key))
	}
	if r.Version < 4 {
		c := find(r.CoordinatorKey)
		response.ErrorCode, response.NodeID, response.Host, response.Port = c.ErrorCode, c.NodeID, c.Host, c.Port
	}
}

// listPartitionReassignments has none to list on one node. kafka-topics asks when it describes.
func (s *session) listPartitionReassignments(_ *kmsg.ListPartitionReassignmentsRequest, response *kmsg.ListPartitionReassignmentsResponse) {
	response.ErrorCode = refusal.Code(s.authorizeCluster(opDescribe))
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
		for p, l := range v.byName[name].logs {
			if r.Topics == nil || wanted[name][int32(p)] {
				out.Partitions = append(out.Partitions, kmsg.DescribeLogDirsResponseDirTopicPartition{Partition: int32(p), Size: l.Size()})
			}
		}
		if len(out.Partitions) > 0 {
			dir.Topics = append(dir.Topics, out)
		}
	}
	response.Dirs = append(response.Dirs, dir)
}
