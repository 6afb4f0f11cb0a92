//go:build interop

package mirror_test

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"lifeboat/integration/harness"
)

// load writes numbered records to the pair's topic, some in transactions that abort, until stop is called.
func load(p *pair) (stop func()) {
	partitions := p.source.Partitions(p.t, p.topic)
	client := p.source.NewClient(p.t, kgo.TransactionalID(harness.Name("load")))
	ctx, cancel := context.WithCancel(context.Background())
	var running sync.WaitGroup
	var err error
	running.Go(func() {
		pace := time.NewTicker(25 * time.Millisecond)
		defer pace.Stop()
		for n := 0; ctx.Err() == nil && err == nil; n++ {
			<-pace.C
			var records []*kgo.Record
			for i := range 5 * partitions {
				records = append(records, &kgo.Record{Topic: p.topic, Partition: int32(i % partitions), Value: fmt.Appendf(nil, "%d.%d", n, i)})
			}
			whole := context.WithoutCancel(ctx)
			err = errors.Join(client.BeginTransaction(), client.ProduceSync(whole, records...).FirstErr(), client.EndTransaction(whole, n%7 != 3))
		}
		// Kafka writes the last markers after it answers, and before it lets the next transaction begin.
		if err == nil {
			other := p.source.CreateTopic(p.t, harness.Name("load-end"), 1)
			whole := context.WithoutCancel(ctx)
			err = errors.Join(client.BeginTransaction(), client.ProduceSync(whole, &kgo.Record{Topic: other}).FirstErr(), client.EndTransaction(whole, kgo.TryCommit))
		}
	})
	stop = sync.OnceFunc(func() {
		cancel()
		running.Wait()
		harness.Check(p.t, err)
	})
	p.t.Cleanup(stop)
	return stop
}

// abuse kills, freezes and cuts off a mirror under load, and then checks the copy.
func abuse(p *pair, rounds int) {
	t, random := p.t, rand.New(rand.NewPCG(4, uint64(rounds)))
	p.source.CreateTopic(t, p.topic, 4)
	from, to := p.source.Proxy(t), p.target.Proxy(t)
	p.from, p.to = from.Addr, to.Addr
	stop, mirror := load(p), p.start()
	goesOn := func() {
		before := p.target.Total(t, p.topic)
		mirror.Await(t, "the copy to go on", func() error { return grown(p.target, t, p.topic, before) })
		time.Sleep(time.Duration(random.IntN(250)) * time.Millisecond) // to hit any moment between two commits
	}
	goesOn()
	takenOver := takeovers(p)
	takenOver()
	for round := range rounds {
		goesOn()
		switch round % 5 {
		case 0, 3:
			mirror.Kill()
			mirror = p.start()
			takenOver()
		case 1:
			frozen := mirror
			frozen.Signal(syscall.SIGSTOP)
			mirror = p.start()
			takenOver()
			goesOn()
			frozen.Signal(syscall.SIGCONT)
			harness.Mentions(t, frozen.Expect(t, 1).Output(), "another has taken over")
		case 2:
			from.Cut()
			to.Cut()
		case 4:
			loseAnswer(p, to, mirror, round%2 == 0)
		}
	}
	goesOn()
	stop()
	p.catchUp(mirror, p.topic)
	group := harness.Name("g")
	for partition, end := range p.source.Ends(t, p.topic) {
		p.source.Commit(t, group, p.topic, int32(partition), random.Int64N(end))
	}
	mirror.Kill()
	p.once(0)
	p.same()
	harness.Check(t, p.sameGroup(group))
}

// takeovers returns a function that waits for one more process to have named itself as the pipeline's
// owner. A copy that grows does not show that, since it may be the last one's writes arriving.
func takeovers(p *pair) (await func()) {
	consumer, seen := p.target.NewClient(p.t, kgo.ConsumeTopics("_lifeboat_state")), map[string]bool{}
	return func() {
		for ctx, before := harness.Context(p.t), len(seen); len(seen) == before; {
			consumer.PollFetches(ctx).EachRecord(func(r *kgo.Record) {
				if string(r.Key) == "v1/run/"+p.name {
					seen[string(r.Value)] = true
				}
			})
			harness.Check(p.t, ctx.Err())
		}
	}
}

// loseAnswer cuts the link after the target has acted on a write or a commit, and before the mirror hears of it.
func loseAnswer(p *pair, proxy *harness.Proxy, mirror *harness.Process, commit bool) {
	const appendAtOriginalOffsets = 19522
	key := int16(kmsg.Produce)
	if p.target.Bundled {
		key = appendAtOriginalOffsets
	} else if commit {
		key = int16(kmsg.EndTxn)
	}
	var lost atomic.Bool
	proxy.SetFilter(func(x *harness.Exchange) bool { return x.Key != key || !lost.CompareAndSwap(false, true) })
	mirror.Await(p.t, "an answer to lose", func() error {
		if !lost.Load() {
			return errors.New("none so far")
		}
		return nil
	})
	proxy.SetFilter(nil)
}

func TestKillsFreezesAndCutLinks(t *testing.T) {
	intoEachTarget(t, func(_ *testing.T, p *pair) { abuse(p, 50) })
}

func TestShardsWhoseNumberChanges(t *testing.T) {
	intoEachTarget(t, func(t *testing.T, p *pair) {
		p.source.CreateTopic(t, p.topic, 6)
		start := func(shards int) *harness.Process {
			return harness.Start(t, "run", harness.WriteFile(t, "shards.yaml", fmt.Sprintf(`
http: {listen: %q}
clusters:
  from: {brokers: [%q]}
  to: {brokers: [%q]}
pipelines:
  %s:
    shards: %d
    source: {type: kafka, cluster: from, topics: [%s]}
    sink: {type: mirror, cluster: to, commit_interval: 200ms}
`, harness.FreeAddr(t), p.from, p.to, p.name, shards, p.topic)))
		}
		stop := load(p)
		var daemon *harness.Process
		for _, shards := range []int{3, 2, 4} {
			if daemon != nil {
				daemon.Kill()
			}
			before := p.target.Ends(t, p.topic)
			daemon = start(shards)
			daemon.Await(t, "every partition to go on", func() error {
				ends := p.target.Ends(t, p.topic)
				for i := range 6 {
					if len(ends) < 6 || ends[i] < 20 || before != nil && ends[i] < before[i]+20 {
						return fmt.Errorf("their ends are %v", ends)
					}
				}
				return nil
			})
			if strings.Contains(daemon.Output(), "fenced") {
				t.Fatalf("one of %d new shards was fenced:\n%s", shards, daemon.Output())
			}
		}
		stop()
		group := harness.Name("g")
		for partition := range int32(6) {
			p.source.Commit(t, group, p.topic, partition, 17)
		}
		p.catchUp(daemon, p.topic)
		daemon.Await(t, "the group", func() error { return p.sameGroup(group) })
		harness.Mentions(t, p.failover(0, "--from", p.from), "nothing is left")
		p.same()
	})
}

func TestConfigChangedAtTheTarget(t *testing.T) {
	t.Parallel()
	p := newPair(t, harness.Source(t), harness.Target(t))
	p.fill(1)
	stuck := p.source.CreateTopic(t, p.topic+"-stuck", 1)
	mirror := p.start()
	p.catchUp(mirror, p.topic)

	p.target.SetConfig(t, stuck, "max.message.bytes", "200")
	p.source.Fill(t, stuck, 2, 10)
	p.source.Fill(t, p.topic, 2, 10)
	p.catchUp(mirror, p.topic)
	p.catchUp(mirror, stuck) // the mirror has put the setting back
}

func TestOnePartitionIsRefusedForAWhile(t *testing.T) {
	t.Parallel()
	p := newPair(t, harness.Source(t), harness.Target(t))
	p.fill(3)
	proxy := p.target.Proxy(t)
	p.to = proxy.Addr
	proxy.SetFilter(func(x *harness.Exchange) bool {
		return x.Key != int16(kmsg.Produce) || x.Edit(func(r kmsg.Response) {
			for _, topic := range r.(*kmsg.ProduceResponse).Topics {
				for i := range topic.Partitions {
					if topic.Partitions[i].Partition == 2 {
						topic.Partitions[i].ErrorCode = 56 // KAFKA_STORAGE_ERROR
					}
				}
			}
		}) == nil
	})
	mirror, want := p.start(), p.source.Read(t, p.topic)
	want[2] = nil
	mirror.Await(t, "the other partitions", func() error { return harness.Differ(want, p.target.Read(t, p.topic), false) })
	s := p.status()
	mirror.Await(t, "the state topic's marker", func() error { // which may come after the other partitions'
		if s = p.status(); len(s.Problems) == 0 {
			return errors.New("the status names no problem")
		}
		return nil
	})
	harness.Mentions(t, strings.Join(s.Problems, "\n"), p.topic+"/2", "KAFKA_STORAGE_ERROR")
	equal(t, "lag", s.LagRecords, 100)

	proxy.SetFilter(nil)
	p.catchUp(mirror, p.topic)
	equal(t, "problems", len(p.status().Problems), 0)
	equal(t, "exit status", mirror.Stop(t).Code, 0)
}
