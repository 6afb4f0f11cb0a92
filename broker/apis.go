package broker

import (
	"maps"
	"slices"
	"sync"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"lifeboat/broker/shape"
)

// api is one request that the broker implements.
type api struct {
	min, max    int16
	bulk        bool // carries records: may be large, and is pipelined
	beforeLogin bool
	newRequest  func() kmsg.Request
	handle      func(*session, kmsg.Request) reply
	shapes      []func() *shape.Shape // by version, each learned at its first use
}

type requestPointer[R any] interface {
	*R
	kmsg.Request
}

// replying describes a request whose handler decides how it is answered.
func replying[R any, P requestPointer[R]](lowest, highest int16, handle func(*session, P) reply) api {
	shapes := make([]func() *shape.Shape, highest+1)
	for version := lowest; version <= highest; version++ {
		shapes[version] = sync.OnceValue(func() *shape.Shape {
			request := P(new(R))
			request.SetVersion(version)
			return shape.Of(request)
		})
	}
	return api{
		min: lowest, max: highest, shapes: shapes,
		newRequest: func() kmsg.Request { return P(new(R)) },
		handle: func(s *session, request kmsg.Request) reply {
			typed, _ := request.(P)
			return handle(s, typed)
		},
	}
}

// plain describes a request whose handler fills in a response.
func plain[R any, P requestPointer[R], Response kmsg.Response](lowest, highest int16, handle func(*session, P, Response)) api {
	return replying(lowest, highest, func(s *session, request P) reply {
		response, _ := request.ResponseKind().(Response)
		handle(s, request, response)
		response.SetVersion(request.GetVersion())
		return reply{response: response}
	})
}

func (a api) asBulk() api {
	a.bulk = true
	return a
}

func (a api) asLogin() api {
	a.beforeLogin = true
	return a
}

// apis is filled by init because the ApiVersions handler refers back to it.
var apis = map[int16]api{}

func init() {
	for _, a := range []api{
		replying(3, 13, (*session).produce).asBulk(),
		replying(0, 0, (*session).standby).asBulk(),
		replying(4, 17, (*session).fetch),
		plain(1, 8, (*session).listOffsets),
		plain(0, 13, (*session).describeMetadata),
		plain(2, 4, (*session).offsetForLeaderEpoch),
		plain(0, 4, (*session).apiVersions).asLogin(),

		plain(0, 6, (*session).findCoordinator),
		plain(2, 10, (*session).offsetCommit),
		plain(1, 10, (*session).offsetFetch),
		plain(0, 0, (*session).offsetDelete),
		plain(0, 9, (*session).joinGroup),
		plain(0, 5, (*session).syncGroup),
		plain(0, 4, (*session).heartbeat),
		plain(0, 5, (*session).leaveGroup),
		plain(0, 1, (*session).consumerGroupHeartbeat),
		plain(0, 1, (*session).consumerGroupDescribe),
		plain(0, 6, (*session).describeGroups),
		plain(0, 5, (*session).listGroups),
		plain(0, 2, (*session).deleteGroups),

		plain(0, 5, (*session).initProducerID),
		plain(0, 3, (*session).addPartitionsToTxn),
		plain(0, 4, (*session).addOffsetsToTxn),
		plain(0, 5, (*session).txnOffsetCommit),
		plain(0, 5, (*session).endTxn),
		plain(0, 0, (*session).describeProducers),
		plain(0, 0, (*session).describeTransactions),
		plain(0, 2, (*session).listTransactions),

		plain(0, 7, (*session).createTopics),
		plain(0, 3, (*session).createPartitions),
		plain(0, 6, (*session).deleteTopics),
		plain(0, 2, (*session).deleteRecords),
		plain(0, 0, (*session).describeTopicPartitions),
		plain(1, 4, (*session).describeConfigs),
		plain(0, 2, (*session).alterConfigs),
		plain(0, 1, (*session).incrementalAlterConfigs),
		plain(1, 4, (*session).describeLogDirs),
		plain(0, 2, (*session).describeCluster),
		plain(0, 0, (*session).alterPartitionAssignments),
		plain(0, 0, (*session).listPartitionReassignments),
		plain(0, 2, (*session).electLeaders),
		plain(0, 0, (*session).unregisterBroker),

		plain(0, 1, (*session).saslHandshake).asLogin(),
		plain(0, 2, (*session).saslAuthenticate).asLogin(),
		plain(1, 3, (*session).describeACLs),
		plain(1, 3, (*session).createACLs),
		plain(1, 3, (*session).deleteACLs),
		plain(0, 0, (*session).describeUserSCRAMCredentials),
		plain(0, 0, (*session).alterUserSCRAMCredentials),
	} {
		apis[a.newRequest().Key()] = a
	}
}

func (s *session) apiVersions(_ *kmsg.ApiVersionsRequest, response *kmsg.ApiVersionsResponse) {
	for _, key := range slices.Sorted(maps.Keys(apis)) {
		entry := kmsg.ApiVersionsResponseApiKey{ApiKey: key, MinVersion: apis[key].min, MaxVersion: apis[key].max}
		if key == kmsg.Produce.Int16() {
			entry.MinVersion = 0 // as Kafka does: librdkafka before 2.11.1 will not compress otherwise
		}
		response.ApiKeys = append(response.ApiKeys, entry)
	}
	response.FinalizedFeaturesEpoch = 1
	for _, f := range []kmsg.ApiVersionsResponseFinalizedFeature{
		{Name: "group.version", MinVersionLevel: 1, MaxVersionLevel: 1},
		{Name: "transaction.version", MinVersionLevel: 2, MaxVersionLevel: 2},
	} {
		response.FinalizedFeatures = append(response.FinalizedFeatures, f)
		response.SupportedFeatures = append(response.SupportedFeatures,
			kmsg.ApiVersionsResponseSupportedFeature{Name: f.Name, MinVersion: f.MinVersionLevel, MaxVersion: f.MaxVersionLevel})
	}
}

// tooNewAPIVersions tells a client, in version 0, which version to ask again with.
func tooNewAPIVersions() kmsg.Response {
	key := kmsg.ApiVersions.Int16()
	return &kmsg.ApiVersionsResponse{
		ErrorCode: kerr.UnsupportedVersion.Code,
		ApiKeys:   []kmsg.ApiVersionsResponseApiKey{{ApiKey: key, MaxVersion: apis[key].max}},
	}
}
