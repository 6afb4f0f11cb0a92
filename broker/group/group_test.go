package group

import (
	"encoding/json"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"lifeboat/broker/cluster"
	"lifeboat/broker/table"
)

// world is a coordinator, its storage and a clock.
type world struct {
	*Coordinator
	t      *testing.T
	now    time.Time
	state  *cluster.State
	stored map[string][]byte
}

var testLimits = Limits{MaxSession: time.Hour, ConsumerSession: 45 * time.Second, OffsetRetention: 24 * time.Hour, MaxMembers: 10}

func newWorld(t *testing.T) *world {
	w := &world{t: t, now: time.UnixMilli(1e12), state: &cluster.State{Nodes: map[int32]cluster.Node{1: {}}}, stored: map[string][]byte{}}
	w.setTopic("a", 4)
	w.setTopic("b", 3)
	w.restart()
	return w
}

func (w *world) setTopic(name string, partitions int32) {
	w.state = w.state.Apply(cluster.Command{Topic: &cluster.Topic{Name: name, ID: [16]byte{name[0]}, Partitions: partitions}})
}

func (w *world) Metadata() *cluster.State { return w.state }

func (w *world) Put(entries ...table.Entry) (err error) {
	for _, e := range entries {
		if w.stored[e.Key], err = json.Marshal(e.Value); e.Value == nil {
			delete(w.stored, e.Key)
		}
	}
	return err
}

func (w *world) restart() {
	var records []Record
	for _, data := range w.stored {
		var r Record
		w.want(json.Unmarshal(data, &r), nil)
		records = append(records, r)
	}
	w.Coordinator = New(w, testLimits, records, w.now)
}

func (w *world) want(got, want error) {
	w.t.Helper()
	if !errors.Is(got, want) {
		w.t.Fatalf("got %v, want %v", got, want)
	}
}

func (w *world) pass(d time.Duration) {
	w.now = w.now.Add(d)
	w.Tick(w.now)
}

func (w *world) join(id string, instance *string, protocols ...string) <-chan *kmsg.JoinGroupResponse {
	r := &kmsg.JoinGroupRequest{Version: 3, Group: "g", MemberID: id, InstanceID: instance, SessionTimeoutMillis: 10_000, RebalanceTimeoutMillis: 30_000, ProtocolType: "consumer"}
	for _, name := range protocols {
		r.Protocols = append(r.Protocols, kmsg.JoinGroupRequestProtocol{Name: name, Metadata: (&kmsg.ConsumerMemberMetadata{Topics: []string{"a"}}).AppendTo(nil)})
	}
	return w.Join(r, Client{}, w.now)
}

// answered fails unless the answer has come.
func answered[T any](w *world, answer <-chan T) T {
	w.t.Helper()
	if len(answer) == 0 {
		w.t.Fatal("there is no answer yet")
	}
	return <-answer
}

// sync has each member assigned its own id, if the caller leads.
func (w *world) sync(m *kmsg.JoinGroupResponse) <-chan *kmsg.SyncGroupResponse {
	r := &kmsg.SyncGroupRequest{Group: "g", Generation: m.Generation, MemberID: m.MemberID}
	for _, other := range m.Members {
		r.GroupAssignment = append(r.GroupAssignment, kmsg.SyncGroupRequestGroupAssignment{MemberID: other.MemberID, MemberAssignment: []byte(other.MemberID)})
	}
	return w.Sync(r, w.now)
}

func (w *world) beat(m *kmsg.JoinGroupResponse, instance *string) error {
	return w.Heartbeat(&kmsg.HeartbeatRequest{Group: "g", Generation: m.Generation, MemberID: m.MemberID, InstanceID: instance}, w.now)
}

func (w *world) commit(by Committer, topic string, offset int64) error {
	by.Group = "g"
	return w.Commit(by, map[Partition]Offset{{topic, 0}: {Offset: offset}}, w.now)
}

func (w *world) wantOffsets(want string) {
	w.t.Helper()
	committed, _, err := w.Offsets(Committer{Group: "g", Generation: -1})
	got := map[string]int64{}
	for p, o := range committed {
		got[p.Topic] = o.Offset
	}
	if w.want(err, nil); fmt.Sprint(got) != want {
		w.t.Fatalf("the offsets are %v, not %s", got, want)
	}
}

var outsider = Committer{Generation: -1, Producer: NoProducer}

func TestAClassicRebalance(t *testing.T) {
	w := newWorld(t)
	first := answered(w, w.join("", nil, "range", "sticky"))
	answered(w, w.sync(first))
	w.want(kerr.ErrorForCode(answered(w, w.join("", nil, "other")).ErrorCode), kerr.InconsistentGroupProtocol)
	w.want(w.commit(outsider, "a", 1), kerr.UnknownMemberID)

	joining := w.join("", nil, "sticky")
	w.want(w.beat(first, nil), kerr.RebalanceInProgress)
	w.want(w.commit(Committer{MemberID: first.MemberID, Generation: 1, Producer: NoProducer}, "a", 1), nil)
	leader, second := answered(w, w.join(first.MemberID, nil, "range", "sticky")), answered(w, joining)
	w.want(w.beat(first, nil), kerr.IllegalGeneration)
	waiting := w.sync(second)
	answered(w, w.sync(leader))
	if got := string(answered(w, waiting).MemberAssignment); got != second.MemberID || *second.Protocol != "sticky" || len(second.Members) > 0 {
		t.Fatalf("the second member got %q from %+v", got, second)
	}

	w.restart()
	w.pass(9 * time.Second)
	w.want(w.beat(second, nil), nil)
	w.pass(2 * time.Second) // the leader's session ends
	w.want(w.beat(leader, nil), kerr.UnknownMemberID)
	if alone := answered(w, w.join(second.MemberID, nil, "sticky")); alone.LeaderID != second.MemberID || alone.Generation != 3 {
		t.Fatalf("the survivor got %+v", alone)
	}
}

func TestAMemberThatBeatsButNeverJoinsIsDropped(t *testing.T) {
	w := newWorld(t)
	stuck := answered(w, w.join("", nil, "range"))
	answered(w, w.sync(stuck))
	joining := w.join("", nil, "range")
	for range 4 {
		w.want(w.beat(stuck, nil), kerr.RebalanceInProgress)
		w.pass(8 * time.Second)
	}
	if members := answered(w, joining).Members; len(members) != 1 {
		t.Fatal(members)
	}
}

func TestAStaticMemberReturnsWithoutARebalance(t *testing.T) {
	w, instance := newWorld(t), new("host-1")
	old := answered(w, w.join("", instance, "range"))
	answered(w, w.sync(old))
	back := answered(w, w.join("", instance, "range"))
	if got := string(answered(w, w.sync(back)).MemberAssignment); back.Generation != old.Generation || got != old.MemberID {
		t.Fatalf("it got %q in generation %d", got, back.Generation)
	}
	w.want(w.beat(old, instance), kerr.FencedInstanceID)
}

func TestOffsetsExpireOnlyOutOfUse(t *testing.T) {
	w := newWorld(t)
	w.want(errors.Join(w.commit(outsider, "a", 1), w.commit(outsider, "b", 2)), nil)
	m := answered(w, w.join("", nil, "range"))
	answered(w, w.sync(m))
	for i, want := range []string{"map[a:1]", "map[a:1]", "map[]"} { // read, just left, long left
		if w.now = w.now.Add(25 * time.Hour); i == 1 {
			w.want(w.Leave("g", m.MemberID, nil, w.now), nil)
		}
		w.want(w.Expire(w.now), nil)
		w.wantOffsets(want)
	}
	if len(w.stored) > 0 || len(w.List()) > 0 {
		t.Fatalf("the group left %s behind", w.stored)
	}
}

func TestOffsetsFollowCommitOrderAndTopicIdentity(t *testing.T) {
	w := newWorld(t)
	inTransaction := Committer{Generation: -1, Producer: 7}
	w.want(errors.Join(w.commit(inTransaction, "a", 1), w.commit(outsider, "a", 2), w.commit(inTransaction, "b", 3)), nil)
	w.restart()
	w.want(w.EndTransaction("g", 7, true), nil)
	w.wantOffsets("map[a:2 b:3]")
	w.state = w.state.Apply(cluster.Command{Topic: &cluster.Topic{Name: "a", ID: [16]byte{1}, Partitions: 4}})
	w.wantOffsets("map[b:3]")
}

// client is a member under the consumer protocol, as it sees itself.
type client struct {
	id     string
	epoch  int32
	topics []string
	owns   []kmsg.ConsumerGroupHeartbeatRequestTopic
}

func (w *world) heartbeat(c *client, assignor string, hearsReply bool) {
	r := &kmsg.ConsumerGroupHeartbeatRequest{
		Version: 1, Group: "g", MemberID: c.id, MemberEpoch: c.epoch, RebalanceTimeoutMillis: 60_000,
		SubscribedTopicNames: c.topics, ServerAssignor: &assignor, Topics: append([]kmsg.ConsumerGroupHeartbeatRequestTopic{}, c.owns...),
	}
	response, err := w.ConsumerHeartbeat(r, Client{}, func(string) bool { return true }, w.now)
	switch {
	case errors.Is(err, kerr.FencedMemberEpoch):
		c.epoch, c.owns = 0, nil
	case err != nil:
		w.t.Fatal(err)
	case hearsReply:
		if c.epoch = response.MemberEpoch; response.Assignment != nil {
			c.owns = nil
			for _, t := range response.Assignment.Topics {
				c.owns = append(c.owns, kmsg.ConsumerGroupHeartbeatRequestTopic(t))
			}
		}
	}
}

func TestConsumersNeverShareAPartitionAndConverge(t *testing.T) {
	for seed := range uint64(150) {
		w, random, assignor := newWorld(t), rand.New(rand.NewPCG(seed, 0)), []string{"uniform", "range"}[seed%2]
		clients := make([]client, 4)
		holdings := func() (counts []int, total int32) {
			seen := map[topicPartition]bool{}
			for _, c := range clients {
				mine := owned(&kmsg.ConsumerGroupHeartbeatRequest{Topics: c.owns})
				for _, p := range mine {
					if seen[p] {
						t.Fatalf("seed %d: two members own %v", seed, p)
					}
					seen[p] = true
				}
				counts = append(counts, len(mine))
			}
			return counts, int32(len(seen))
		}
		for i := range clients {
			clients[i] = client{id: fmt.Sprint(i), topics: []string{"a"}}
		}
		for range 100 {
			switch c, roll := &clients[random.IntN(4)], random.IntN(20); {
			case roll == 0:
				w.restart()
			case roll == 1:
				w.setTopic("a", w.state.Topics["a"].Partitions+1)
			case roll == 2:
				c.topics = [][]string{{"a"}, {"b"}, {"a", "b"}}[random.IntN(3)]
			case roll == 3 && c.epoch > 0:
				c.epoch, c.owns = leaveEpoch, nil
				w.heartbeat(c, assignor, false)
				c.epoch = joinEpoch
			default:
				w.heartbeat(c, assignor, roll > 6)
			}
			holdings()
		}
		for i := range 24 {
			clients[i%4].topics = []string{"a", "b"}
			w.heartbeat(&clients[i%4], assignor, true)
		}
		counts, total := holdings()
		if total != w.state.Topics["a"].Partitions+3 || w.List()[0].State != "Stable" || slices.Max(counts)-slices.Min(counts) > 1+int(seed%2) {
			t.Fatalf("seed %d: the group is %s with %v partitions", seed, w.List()[0].State, counts)
		}
	}
}

func TestUniformMovesOnlyWhatItMust(t *testing.T) {
	topics := []*cluster.Topic{{ID: [16]byte{1}, Partitions: 700}, {ID: [16]byte{2}, Partitions: 500}}
	var candidates []candidate
	for n := 1; n <= 40; n++ {
		candidates = append(candidates, candidate{topics: topics})
		for i, target := range assignUniform(candidates) {
			gained := slices.ContainsFunc(target, func(p topicPartition) bool { return !slices.Contains(candidates[i].previous, p) })
			if len(target) < 1200/n || len(target) > 1200/n+1 || gained && i < n-1 {
				t.Fatalf("member %d of %d has %d partitions; gained some: %v", i, n, len(target), gained)
			}
			candidates[i].previous = target
		}
	}
}
