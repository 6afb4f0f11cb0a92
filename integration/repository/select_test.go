//go:build interop

package repository_test

import (
	"maps"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"

	h "lifeboat/integration/harness"
)

func TestRestoreToATimeWithDisorderedTimestamps(t *testing.T) {
	j := newJob(t, h.MinIO(t).NewBucket(t).URL, 2)
	base := time.Now().Add(-time.Hour).UnixMilli()
	for n := range 24 {
		records := h.Numbered(n*10, 10)
		for i := range records {
			records[i].Timestamp = base + int64((n*10+i)*7919%1000)
		}
		j.Produce(t, j.topic, int32(n/12), h.Codec(n%int(h.Codecs)), records...)
	}
	h.Run(t, j.backup()...)
	all := j.Read(t, j.topic)
	since, until := all[0][3].Timestamp-400, all[0][3].Timestamp
	want := only(all, func(r h.Record) bool { return r.Timestamp >= since && r.Timestamp <= until })
	for _, target := range []*h.Cluster{h.Target(t), h.Bundled(t)} {
		as, _ := j.restore(t, target, 0, "--since", stamp(since), "--until", stamp(until))
		target.Holds(t, as, want)
	}

	part := only(all, func(r h.Record) bool { return r.Offset >= 13 && r.Offset <= 47 })
	part[0] = nil
	as, _ := j.restore(t, h.Target(t), 0, "--partitions", "1", "--offsets", "13-47", "--bandwidth", "10MB")
	h.Target(t).Holds(t, as, part)

	as, r := j.restore(t, h.Bundled(t), 3, "--until", stamp(time.Now().Add(time.Minute).UnixMilli()))
	h.Mentions(t, r.Output(), "ends at")
	h.Bundled(t).Holds(t, as, all)
}

func TestGroupsStandAsTheyDidThen(t *testing.T) {
	j, group := newJob(t, h.NewFolder(t).URL, 1), h.Name("group")
	j.Produce(t, j.topic, 0, h.None, at(time.Now().Add(-time.Minute), h.Numbered(0, 10))...)
	j.Commit(t, group, j.topic, 0, 4)
	h.Run(t, j.backup()...)
	then, want := time.Now(), j.Read(t, j.topic)
	j.Produce(t, j.topic, 0, h.None, at(then.Add(time.Second), h.Numbered(10, 10))...)
	j.Commit(t, group, j.topic, 0, 17)
	h.Run(t, j.backup()...)

	for until, resume := range map[time.Time]int{then: 4, then.Add(-30 * time.Second): 10} { // the second is before any snapshot
		for _, target := range []*h.Cluster{h.Target(t), h.Bundled(t)} {
			as, _ := j.restore(t, target, 0, "--until", until.Format(time.RFC3339Nano))
			if got := target.Resume(t, group, as, target.Holds(t, as, want)); !maps.Equal(got, map[int32]int{0: resume}) {
				t.Errorf("until %s the group resumes at %v, want %d", until, got, resume)
			}
		}
	}
}

func at(when time.Time, records []h.Record) []h.Record {
	for i := range records {
		records[i].Timestamp = when.UnixMilli()
	}
	return records
}

// guarded is Apache Kafka with an authorizer that lets the tests do anything.
var guarded = h.Shared(func(t h.T) *h.Cluster {
	return h.StartKafka(t, h.KafkaOptions{Properties: []string{
		"authorizer.class.name=org.apache.kafka.metadata.authorizer.StandardAuthorizer", "super.users=User:ANONYMOUS",
	}})
})

func TestACLsAreRestoredOnRequest(t *testing.T) {
	c := guarded(t)
	j := job{c, c.CreateTopic(t, h.Name("topic"), 1), h.NewFolder(t).URL}
	rule := func(topic string) *kadm.ACLBuilder {
		return kadm.NewACLs().Topics(topic).Allow("User:reader").AllowHosts("*").Operations(kadm.OpRead).ResourcePatternType(kadm.ACLPatternLiteral)
	}
	rules := func(topic string) int {
		described, err := c.Admin.DescribeACLs(h.Context(t), rule(topic))
		h.Check(t, err)
		return len(described[0].Described)
	}
	_, err := c.Admin.CreateACLs(h.Context(t), rule(j.topic))
	h.Check(t, err)
	h.Run(t, j.backup()...)
	without, _ := j.restore(t, c, 0)
	with, _ := j.restore(t, c, 0, "--acls")
	if rules(without) != 0 || rules(with) != 1 {
		t.Errorf("there are %d rules without --acls and %d with it", rules(without), rules(with))
	}
}
