//go:build interop

package mirror_test

import (
	"fmt"
	"math/rand/v2"
	"strings"
	"testing"
	"time"

	"lifeboat/integration/cases"
	"lifeboat/integration/harness"
)

// copyCases mirrors every awkward topic, fails over, and checks records, groups and settings.
func copyCases(p *pair, more ...string) {
	all := cases.Records(p.t)
	p.topic = strings.TrimSuffix(cases.Pattern, "*")
	prefix := harness.Name("copy") + "."
	more = append(more, "--prefix", prefix)
	p.once(0, more...)
	harness.Mentions(p.t, p.once(0, more...), " 0 records")
	p.failover(0)
	for _, c := range all {
		c.Check(p.t, p.target, prefix+c.Topic)
	}
}

func TestRecords(t *testing.T) {
	intoEachTarget(t, func(t *testing.T, p *pair) {
		cases.Records(t)
		proxy := p.source.Proxy(t)
		emptied := proxy.EmptyFetches(3)
		p.from = proxy.Addr
		copyCases(p)
		equal(t, "fetches that came back empty", emptied.Load(), 3)
	})
}

func TestRecordsCompressedOverASlowLink(t *testing.T) {
	intoEachTarget(t, func(t *testing.T, p *pair) {
		proxy := p.target.Proxy(t)
		proxy.SetDelay(10 * time.Millisecond)
		p.to = proxy.Addr
		copyCases(p, "--compression", "zstd")
	})
}

func TestRecordsAtLeastOnce(t *testing.T) {
	t.Parallel()
	copyCases(newPair(t, harness.Source(t), harness.Target(t)), "--delivery", "at_least_once")
}

func TestOlderTransactionProtocol(t *testing.T) {
	t.Parallel()
	target := harness.StartKafka(t, harness.KafkaOptions{Features: []string{"transaction.version=0"}})
	copyCases(newPair(t, harness.Source(t), target))
	abuse(newPair(t, harness.Source(t), target), 6)
}

func TestNullKeysFromBeforeCompaction(t *testing.T) {
	intoEachTarget(t, func(t *testing.T, p *pair) {
		p.source.CreateTopic(t, p.topic, 1)
		records := harness.Numbered(0, 20)
		records[3].Key, records[11].Key = nil, nil
		p.source.Produce(t, p.topic, 0, harness.LZ4, records...)
		p.source.SetConfig(t, p.topic, "cleanup.policy", "compact")
		output := p.once(0)
		if !p.target.Bundled {
			harness.Mentions(t, output, "2 records with a null key")
		}
		p.same()
		equal(t, "cleanup.policy", p.target.Config(t, p.topic)["cleanup.policy"], "compact")
	})
}

func TestLimitLoweredAtTheSource(t *testing.T) {
	intoEachTarget(t, func(t *testing.T, p *pair) {
		p.source.CreateTopic(t, p.topic, 1)
		records := harness.Numbered(0, 2000)
		records[1500].Value = make([]byte, 300_000)
		_, _ = rand.NewChaCha8([32]byte{}).Read(records[1500].Value)
		p.source.Produce(t, p.topic, 0, harness.None, records...)
		p.source.Produce(t, p.topic, 0, harness.Gzip, records...)
		p.source.SetConfig(t, p.topic, "max.message.bytes", "10000")
		p.once(0)
		p.failover(0)
		p.same()
		equal(t, "max.message.bytes", p.target.Config(t, p.topic)["max.message.bytes"], "10000")
	})
}

func TestBandwidthCap(t *testing.T) {
	intoEachTarget(t, func(t *testing.T, p *pair) {
		p.source.CreateTopic(t, p.topic, 1)
		for range 6 {
			p.source.Produce(t, p.topic, 0, harness.None, harness.Record{Timestamp: time.Now().UnixMilli(), Value: make([]byte, 100<<10)})
		}
		if took := harness.Run(t, p.args("--once", "--bandwidth", "200KiB")...).Wall; took < 2500*time.Millisecond {
			t.Fatalf("600 KiB passed at 200 KiB a second in %s", took)
		}
		p.same()
	})
}

func TestThreeBrokersWhoseLeadersMove(t *testing.T) {
	t.Parallel()
	three := harness.StartKafka(t, harness.KafkaOptions{Nodes: 3})
	copyCases(newPair(t, harness.Source(t), three))

	// The three brokers are one mirror's target and, at the same time, the source of two more.
	in := newPair(t, harness.Source(t), three)
	in.source.CreateTopic(t, in.topic, 6)
	stop := load(in)
	pairs, mirrors := []*pair{in}, []*harness.Process{in.start("--replication-factor", "3")}
	mirrors[0].Await(t, "the topic", func() error { return grown(three, t, in.topic, 0) })
	for i, target := range []*harness.Cluster{harness.Target(t), harness.Bundled(t)} {
		out := &pair{t, three, target, three.Addr, target.Addr, in.topic, fmt.Sprint(in.name, "-", i)}
		pairs, mirrors = append(pairs, out), append(mirrors, out.start())
	}
	for round := range 3 {
		if three.MoveLeaders(t, in.topic); round == 1 {
			three.MoveLeaders(t, "_lifeboat_state")
			loseOneBroker(newPair(t, harness.Source(t), three))
		}
		for i, p := range pairs {
			before := p.target.Total(t, in.topic)
			mirrors[i].Await(t, "the copy to go on", func() error { return grown(p.target, t, in.topic, before) })
		}
	}
	stop()
	group := harness.Name("g")
	in.source.Commit(t, group, in.topic, 2, in.source.Ends(t, in.topic)[2]/2)
	for i, p := range pairs {
		p.catchUp(mirrors[i], in.topic)
		mirrors[i].Await(t, "the group", func() error { return p.sameGroup(group) })
	}
}

// loseOneBroker stops a broker that alone holds one partition of a copy, while a transaction includes that partition.
func loseOneBroker(p *pair) {
	t := p.t
	p.source.CreateTopic(t, p.topic, 3)
	stop, mirror := load(p), p.start("--replication-factor", "1")
	mirror.Await(t, "the copy to begin", func() error { return grown(p.target, t, p.topic, 0) })
	p.target.Nodes[1].Stop(t)
	var before status
	mirror.Await(t, "status to name the partition", func() error {
		if before = p.status(); len(before.Problems) != 1 {
			return fmt.Errorf("its problems are %q", before.Problems)
		}
		return nil
	})
	mirror.Await(t, "the other partitions to go on", func() error {
		moved := 0
		for i, now := range p.status().Partitions {
			if now.Position > before.Partitions[i].Position {
				moved++
			}
		}
		if moved != 2 {
			return fmt.Errorf("%d have", moved)
		}
		return nil
	})
	p.target.Nodes[1].Start(t)
	stop()
	p.catchUp(mirror, p.topic)
	equal(t, "exit status", mirror.Stop(t).Code, 0)
}

func grown(c *harness.Cluster, t *testing.T, topic string, beyond int64) error {
	if total := c.Total(t, topic); total <= beyond {
		return fmt.Errorf("%s is still at %d offsets", topic, total)
	}
	return nil
}
