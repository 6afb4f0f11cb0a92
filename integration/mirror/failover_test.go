//go:build interop

package mirror_test

import (
	"fmt"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/twmb/franz-go/pkg/kadm"

	"lifeboat/integration/harness"
)

func TestPlannedFailover(t *testing.T) {
	intoEachTarget(t, func(t *testing.T, p *pair) {
		p.fill(2, "message.timestamp.type=LogAppendTime")
		p.once(0)
		stop := load(p)
		harness.Mentions(t, p.failover(1, "--from", p.from), "still writing")
		stop()
		late := p.source.CreateTopic(t, p.topic+"-late", 1)
		p.source.Fill(t, late, 1, 5)
		group := harness.Name("g")
		p.source.Commit(t, group, p.topic, 1, 105)

		before := p.target.Total(t, p.topic)
		harness.Mentions(t, p.failover(0, "--from", p.from, "--dry-run"), "nothing was changed", "would be copied first")
		equal(t, "offsets after a dry run", p.target.Total(t, p.topic), before)

		open := p.source.BeginTransaction(t).Produce(t, p.topic, 0, harness.Numbered(0, 3)...)
		harness.Mentions(t, p.failover(1, "--from", p.from), "open transactions", p.topic+"/0")
		open.Commit(t)
		harness.Eventually(t, "the commit", func() error {
			if r := harness.Start(t, "failover", "--from", p.from, "--to", p.to, "--name", p.name).Wait(t); !strings.Contains(r.Stdout, "nothing is left") {
				return fmt.Errorf("%s", r.Output())
			}
			return nil
		})
		p.same()
		p.target.Holds(t, late, p.source.Read(t, late))
		harness.Check(t, p.sameGroup(group))
		equal(t, "the config that was held back", p.target.Config(t, p.topic)["message.timestamp.type"], "LogAppendTime")
		harness.Mentions(t, p.failover(0), "already failed over")
	})
}

func TestFailoverWithTheSourceGoneStaysFenced(t *testing.T) {
	intoEachTarget(t, func(t *testing.T, p *pair) {
		p.fill(2)
		group := harness.Name("g")
		p.source.Commit(t, group, p.topic, 0, 42)
		proxy := p.source.Proxy(t)
		p.from = proxy.Addr
		mirror := p.start()
		p.catchUp(mirror, p.topic)
		mirror.Await(t, "the group", func() error { return p.sameGroup(group) })

		proxy.SetDown(true)
		p.source.Fill(t, p.topic, 2, 5)
		harness.Mentions(t, p.failover(0), "fenced", "stale")
		harness.Check(t, p.sameGroup(group))
		p.target.Produce(t, p.topic, 0, harness.None, harness.Numbered(1000, 7)...)
		want := p.target.Read(t, p.topic)

		proxy.SetDown(false)
		harness.Mentions(t, mirror.Expect(t, 1).Output(), "fenced for good")
		harness.Mentions(t, p.once(1), "fenced for good", "--failback")
		p.name += "-other"
		harness.Mentions(t, p.once(1), "not from this mirror")
		p.target.Holds(t, p.topic, want)
	})
}

func TestAMirrorWithoutTransactionsWritesNothingOnceThawed(t *testing.T) {
	t.Parallel()
	p := newPair(t, harness.Source(t), harness.Target(t))
	p.fill(2)
	mirror := p.start("--delivery", "at_least_once")
	p.catchUp(mirror, p.topic)
	mirror.Signal(syscall.SIGSTOP)
	p.source.Fill(t, p.topic, 2, 5) // which its pending fetch brings it
	p.failover(0)
	p.target.Fill(t, p.topic, 1, 7)
	want := p.target.Read(t, p.topic)
	mirror.Signal(syscall.SIGCONT)
	harness.Mentions(t, mirror.Expect(t, 1).Output(), "fenced for good")
	p.target.Holds(t, p.topic, want)
}

func TestApplicationsMoveBeforeTheFailover(t *testing.T) {
	t.Parallel()
	p := newPair(t, harness.Source(t), harness.Target(t))
	p.fill(2)
	mirror := p.start()
	p.catchUp(mirror, p.topic)
	p.target.Produce(t, p.topic, 0, harness.None, harness.Numbered(1000, 7)...)
	p.target.BeginTransaction(t).Produce(t, p.topic, 1, harness.Numbered(2000, 7)...).Commit(t)
	p.source.Fill(t, p.topic, 1, 5)
	mirror.Await(t, "both partitions to stop", func() error {
		if problems := p.status().Problems; len(problems) != 2 || !strings.Contains(problems[1], "applications have written") {
			return fmt.Errorf("the problems are %q", problems)
		}
		return nil
	})
	equal(t, "records in the copy", p.target.Read(t, p.topic).Count(), 214)
	p.failover(0)
	harness.Mentions(t, p.reversed().once(0, "--failback"), "14 records", "offsets 100 to 104 are stranded")
	equal(t, "records at the old source", p.source.Read(t, p.topic).Count(), 224)
}

// next returns the record that a group reads next in partition 0.
func next(t *testing.T, c *harness.Cluster, group, topic string) string {
	log := c.Read(t, topic)
	if i := c.Resume(t, group, topic, log)[0]; i < len(log[0]) {
		return string(log[0][i].Value)
	}
	return "the end"
}

func TestFailOverAndBackTwice(t *testing.T) {
	intoEachTarget(t, func(t *testing.T, p *pair) {
		p.fill(1)
		p.source.BeginTransaction(t).Produce(t, p.topic, 0, harness.Numbered(100, 4)...).Abort(t)
		p.source.Produce(t, p.topic, 0, harness.None, harness.Numbered(200, 10)...)
		groups := []string{harness.Name("shared"), harness.Name("boundary"), harness.Name("new")}
		for _, group := range groups {
			p.source.Commit(t, group, p.topic, 0, 5)
		}
		p.once(0)
		harness.Mentions(t, p.reversed().once(1, "--failback"), "nothing to fail back")
		p.failover(0)

		for round, back := range []*pair{p.reversed(), p} {
			copied := back.source.Read(t, p.topic)[0]
			from := back.target.Ends(t, p.topic)[0]
			back.target.Produce(t, p.topic, 0, harness.None, harness.Numbered(1000*round+300, 6)...)
			old := back.target.Read(t, p.topic)[0]
			back.source.Produce(t, p.topic, 0, harness.LZ4, harness.Numbered(1000*round+400, 20)...)
			all := back.source.Read(t, p.topic)[0]
			for i, record := range []int{105, len(copied), len(copied) + 11} {
				back.source.Commit(t, groups[i], p.topic, 0, all[record].Offset)
			}

			harness.Mentions(t, back.once(1), "failback")
			harness.Mentions(t, back.once(0, "--failback"), "20 records", "stranded", fmt.Sprintf(" to %d ", from+5))
			harness.Check(t, harness.Differ(harness.Log{slices.Concat(old, all[len(copied):])}, back.target.Read(t, p.topic), false))
			for _, group := range groups {
				equal(t, "the next record of "+group, next(t, back.target, group, p.topic), next(t, back.source, group, p.topic))
			}
			harness.Mentions(t, back.failover(0, "--from", back.from), "nothing is left")
		}
	})
}

func TestACLs(t *testing.T) {
	t.Parallel()
	options := harness.KafkaOptions{Properties: []string{
		"authorizer.class.name=org.apache.kafka.metadata.authorizer.StandardAuthorizer", "super.users=User:ANONYMOUS",
	}}
	p := newPair(t, harness.StartKafka(t, options), harness.StartKafka(t, options))
	p.topic = "mirrored"
	p.fill(1)
	rule := func(user string, op kadm.ACLOperation) *kadm.ACLBuilder {
		return kadm.NewACLs().Topics(p.topic[:1]).ResourcePatternType(kadm.ACLPatternPrefixed).Allow("User:" + user).AllowHosts("*").Operations(op)
	}
	awaitRules := func(c *harness.Cluster, want ...string) {
		harness.Eventually(t, "the ACLs", func() error {
			found, err := c.Admin.DescribeACLs(harness.Context(t), kadm.NewACLs().AnyResource().ResourcePatternType(kadm.ACLPatternAny).Allow().AllowHosts().Operations())
			harness.Check(t, err)
			var got []string
			for _, acl := range found[0].Described {
				got = append(got, fmt.Sprint(acl.Principal, " ", acl.Operation, " ", acl.Name))
			}
			if slices.Sort(got); !slices.Equal(got, want) {
				return fmt.Errorf("they are %q, want %q", got, want)
			}
			return nil
		})
	}
	for _, r := range []*kadm.ACLBuilder{rule("a", kadm.OpRead), rule("b", kadm.OpRead), rule("c", kadm.OpWrite)} {
		_, err := p.source.Admin.CreateACLs(harness.Context(t), r)
		harness.Check(t, err)
	}
	awaitRules(p.source, "User:a READ m", "User:b READ m", "User:c WRITE m")
	p.once(0, "--acls")
	awaitRules(p.target, "User:a READ "+p.topic, "User:b READ "+p.topic)

	_, err := p.source.Admin.DeleteACLs(harness.Context(t), rule("b", kadm.OpRead))
	harness.Check(t, err)
	awaitRules(p.source, "User:a READ m", "User:c WRITE m")
	p.failover(0, "--from", p.from)
	awaitRules(p.target, "User:a READ "+p.topic, "User:c WRITE "+p.topic)
}
