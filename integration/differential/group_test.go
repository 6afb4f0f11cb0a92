//go:build interop

package differential_test

import (
	"fmt"
	"strings"

	"github.com/twmb/franz-go/pkg/kmsg"
)

func (e *episode) group() string { return e.name + rarely(e, "-g", "-h") }

func (e *episode) commit() step {
	topic, metadata := e.topic(), rarely(e, "", "note", strings.Repeat("m", 5000))
	at := kmsg.OffsetCommitRequestTopicPartition{Partition: e.partition(), Offset: e.offset(), LeaderEpoch: e.leaderEpoch(), Metadata: &metadata}
	req := &kmsg.OffsetCommitRequest{Version: e.version(2, 9), Group: e.group(), Generation: -1, RetentionTimeMillis: -1,
		Topics: []kmsg.OffsetCommitRequestTopic{{Topic: topic, Partitions: []kmsg.OffsetCommitRequestTopicPartition{at}}}}
	if e.IntN(8) == 0 {
		req.MemberID, req.Generation, metadata = "stranger", 4, ""
	}
	if len(metadata) > 4096 {
		req.Group += "-verbose" // Kafka creates the group even as it refuses the commit
	}
	what := fmt.Sprintf("%s by %q at %s/%d offset %d, %d bytes of metadata", req.Group, req.MemberID, topic, at.Partition, at.Offset, len(metadata))
	return asking(what, req, func(resp *kmsg.OffsetCommitResponse) string { return code(resp.Topics[0].Partitions[0].ErrorCode) })
}

func (e *episode) fetchCommits() step {
	topic := e.topic()
	req := &kmsg.OffsetFetchRequest{Version: e.version(1, 7), Group: e.group(), RequireStable: e.IntN(2) == 0,
		Topics: []kmsg.OffsetFetchRequestTopic{{Topic: topic, Partitions: []int32{0, 1, 2}}}}
	return asking(fmt.Sprintf("%s in %s, stable %t", req.Group, topic, req.RequireStable), req, func(resp *kmsg.OffsetFetchResponse) string {
		return code(resp.ErrorCode) + each(resp.Topics, func(t kmsg.OffsetFetchResponseTopic) string {
			return each(t.Partitions, func(p kmsg.OffsetFetchResponseTopicPartition) string {
				metadata := "null"
				if p.Metadata != nil {
					metadata = fmt.Sprintf("%q", *p.Metadata)
				}
				return fmt.Sprintf("%d %s offset %d epoch %d %s", p.Partition, code(p.ErrorCode), p.Offset, p.LeaderEpoch, metadata)
			})
		})
	})
}

func (e *episode) deleteCommits() step {
	topic, partition := e.topic(), e.partition()
	req := &kmsg.OffsetDeleteRequest{Group: e.group(),
		Topics: []kmsg.OffsetDeleteRequestTopic{{Topic: topic, Partitions: []kmsg.OffsetDeleteRequestTopicPartition{{Partition: partition}}}}}
	return asking(fmt.Sprintf("%s at %s/%d", req.Group, topic, partition), req, func(resp *kmsg.OffsetDeleteResponse) string {
		return code(resp.ErrorCode) + each(resp.Topics, func(t kmsg.OffsetDeleteResponseTopic) string { return code(t.Partitions[0].ErrorCode) })
	})
}

func (e *episode) deleteGroup() step {
	req := &kmsg.DeleteGroupsRequest{Version: e.version(0, 2), Groups: []string{e.group()}}
	return asking(req.Groups[0], req, func(resp *kmsg.DeleteGroupsResponse) string { return code(resp.Groups[0].ErrorCode) })
}

// strayMember is a group request from someone who is not a member, or cannot become one.
func (e *episode) strayMember() step {
	group := rarely(e, e.group(), "")
	switch e.IntN(6) {
	case 0:
		req := &kmsg.HeartbeatRequest{Version: e.version(0, 4), Group: group, MemberID: "stranger", Generation: 1}
		return asking(group, req, func(resp *kmsg.HeartbeatResponse) string { return code(resp.ErrorCode) })
	case 1:
		req := &kmsg.SyncGroupRequest{Version: e.version(0, 5), Group: group, MemberID: "stranger", Generation: 1,
			ProtocolType: new("consumer"), Protocol: new("range")}
		return asking(group, req, func(resp *kmsg.SyncGroupResponse) string { return code(resp.ErrorCode) })
	case 2:
		req := &kmsg.LeaveGroupRequest{Version: e.version(0, 5), Group: group, MemberID: "stranger", Members: []kmsg.LeaveGroupRequestMember{{MemberID: "stranger"}}}
		return asking(group, req, func(resp *kmsg.LeaveGroupResponse) string {
			return code(resp.ErrorCode) + each(resp.Members, func(m kmsg.LeaveGroupResponseMember) string { return code(m.ErrorCode) })
		})
	case 3:
		req := &kmsg.JoinGroupRequest{Version: e.version(2, 9), Group: group, MemberID: "stranger", ProtocolType: "consumer",
			SessionTimeoutMillis: one(e, int32(1), 30_000), RebalanceTimeoutMillis: 30_000, Protocols: []kmsg.JoinGroupRequestProtocol{{Name: "range"}}}
		return asking(fmt.Sprint(group, " session ", req.SessionTimeoutMillis), req, func(resp *kmsg.JoinGroupResponse) string { return code(resp.ErrorCode) })
	case 4:
		req := &kmsg.ConsumerGroupHeartbeatRequest{Version: e.version(0, 1), Group: group, MemberID: "stranger", MemberEpoch: one(e, int32(0), 3), RebalanceTimeoutMillis: -1}
		return asking(fmt.Sprint(group, " epoch ", req.MemberEpoch), req, func(resp *kmsg.ConsumerGroupHeartbeatResponse) string {
			// Where Kafka does not know the group, the bundled broker says that it does not know
			// the member, so that a consumer which has just failed over joins again.
			return strings.Replace(code(resp.ErrorCode), "GROUP_ID_NOT_FOUND", "UNKNOWN_MEMBER_ID", 1)
		})
	}
	req := &kmsg.DescribeGroupsRequest{Version: e.version(0, 5), Groups: []string{e.group()}}
	return asking(req.Groups[0], req, func(resp *kmsg.DescribeGroupsResponse) string {
		return code(resp.Groups[0].ErrorCode) + " " + resp.Groups[0].State
	})
}
