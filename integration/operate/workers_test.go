//go:build interop

package operate

import (
	"context"
	"fmt"
	"slices"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"lifeboat/integration/harness"
)

// keepProducing writes to every partition until the function that it returns is called.
func keepProducing(t *testing.T, c *harness.Cluster, topics []string, partitions int32) (stop func()) {
	client := c.NewClient(t)
	ctx, cancel := context.WithCancel(context.Background())
	var load sync.WaitGroup
	load.Go(func() {
		for round := 0; ctx.Err() == nil; round++ {
			var records []*kgo.Record
			for _, topic := range topics {
				for i := range 3 * partitions {
					records = append(records, &kgo.Record{Topic: topic, Partition: i % partitions, Key: fmt.Append(nil, i), Value: fmt.Appendf(nil, `{"id":"%s.%d.%d"}`, topic, round, i)})
				}
			}
			if err := client.ProduceSync(context.WithoutCancel(ctx), records...).FirstErr(); err != nil {
				t.Errorf("the load failed: %v", err)
				return
			}
			select {
			case <-time.After(250 * time.Millisecond):
			case <-ctx.Done():
			}
		}
	})
	stop = func() { cancel(); load.Wait() }
	t.Cleanup(stop)
	return stop
}

// settled waits until the workers hold each shard once, evenly, and the pipeline is as ready wants it.
func settled(t *testing.T, workers []*daemon, name string, shards int, ready func(pipeline) bool) {
	t.Helper()
	harness.Eventually(t, name+" to settle", func() error {
		var held []int
		for i, w := range workers {
			p, err := w.pipeline(name)
			if err != nil {
				return err
			}
			if p.Shards.Workers != len(workers) || len(p.Shards.Here) < shards/len(workers) || len(p.Shards.Here) > 0 && !ready(p) {
				return fmt.Errorf("worker %d has %+v", i, p)
			}
			held = append(held, p.Shards.Here...)
		}
		if slices.Sort(held); len(held) != shards || len(slices.Compact(held)) != shards {
			return fmt.Errorf("the shards held are %v", held)
		}
		return nil
	})
}

func TestWorkersCopyExactlyWhileOneIsKilledOneFrozenAndOneAdded(t *testing.T) {
	t.Parallel()
	const shards = 6
	partitions := 10 // in each of three topics
	if harness.Long() {
		partitions = 100
	}
	source, target, repo := harness.Source(t), harness.Target(t), harness.NewFolder(t)
	prefix := harness.Name("wide")
	topics := []string{prefix + "-a", prefix + "-b", prefix + "-c"}
	source.CreateTopics(t, topics, partitions)
	stopLoad := keepProducing(t, source, topics, int32(partitions))
	config := fmt.Sprintf(`
clusters: {prod: {brokers: [%q]}, standby: {brokers: [%q]}}
x-source: &source {type: kafka, cluster: prod, topics: ["%s*"]}
pipelines:
  mirror: {shards: %d, source: *source, sink: {type: mirror, cluster: standby}}
  backup: {shards: %[4]d, source: *source, sink: {type: backup, url: %q, interval: 1s}}
`, source.Addr, target.Addr, prefix, shards, repo.URL)

	// Work has resumed once all that the source held at the event has been copied.
	after := func(event string, workers ...*daemon) {
		t.Helper()
		began := time.Now()
		for _, name := range []string{"mirror", "backup"} {
			settled(t, workers, name, shards, func(p pipeline) bool { return p.Shards.RecoveryPoint.After(began) })
		}
		t.Logf("%s: every shard had caught up after %.1f s", event, time.Since(began).Seconds())
	}
	killed, frozen, steady := startDaemon(t, config), startDaemon(t, config), startDaemon(t, config)
	after("three started", killed, frozen, steady)
	killed.Kill()
	after("one killed", frozen, steady)
	added := startDaemon(t, config)
	after("one added", frozen, steady, added)
	frozen.Signal(syscall.SIGSTOP)
	after("one frozen", steady, added)
	frozen.Signal(syscall.SIGCONT)
	after("it thawed", frozen, steady, added)
	stopLoad()
	for _, topic := range topics {
		for index := range int32(shards) {
			source.Commit(t, topic+"-reader", topic, index, 7)
		}
	}
	steady.Stop(t)
	after("one stopped", frozen, added)
	stopped := time.Now()
	harness.Eventually(t, "a last snapshot", func() error {
		if all := snapshots(t, repo.URL); all[len(all)-1].Time.Before(stopped) {
			return fmt.Errorf("the last is %+v", all[len(all)-1])
		}
		return nil
	})
	harness.Eventually(t, "the groups' commits", func() error {
		for _, topic := range topics {
			if commits := target.Commits(t, topic+"-reader", topic); len(commits) != shards {
				return fmt.Errorf("%s has %v", topic, commits)
			}
		}
		return nil
	})
	frozen.Stop(t)
	added.Stop(t)

	restored := harness.Bundled(t)
	harness.Run(t, "verify", "--deep", repo.URL)
	harness.Run(t, "restore", "--from", repo.URL, "--to", restored.Addr)
	for _, topic := range topics {
		copied(t, source, target, topic, topic)
		copied(t, source, restored, topic, topic)
	}
}

func TestAScheduledRunHappensOnceAndMakesOneSnapshot(t *testing.T) {
	t.Parallel()
	const shards = 4
	source, repo := harness.Bundled(t), harness.NewFolder(t)
	topic := source.CreateTopic(t, harness.Name("orders"), 10)
	source.Fill(t, topic, 1, 10)
	config := func(schedule string) string {
		return fmt.Sprintf(`
clusters: {prod: {brokers: [%q]}}
pipelines: {nightly: {shards: %d, schedule: %q, source: {type: kafka, cluster: prod, topics: [%s]}, sink: {type: backup, url: %q}}}
`, source.Addr, shards, schedule, topic, repo.URL)
	}
	holds := func(workers []*daemon, since time.Time, want ...int64) {
		t.Helper()
		settled(t, workers, "nightly", shards, func(p pipeline) bool { return p.State == "waiting" && p.Shards.RecoveryPoint.After(since) })
		var got []int64
		for _, s := range snapshots(t, repo.URL) {
			got = append(got, s.Records)
		}
		if !slices.Equal(got, want) {
			t.Fatalf("the snapshots hold %v records, want %v", got, want)
		}
	}
	began := time.Now()
	workers := []*daemon{startDaemon(t, config("@yearly")), startDaemon(t, config("@yearly")), startDaemon(t, config("@yearly"))}
	holds(workers, began, 100)
	source.Fill(t, topic, 1, 10)
	began = time.Now()
	workers[1].control(t, "run-now", "nightly")
	holds(workers, began, 100, 200)
	workers[0].Stop(t)
	holds(workers[1:], began, 100, 200) // the heirs repeat nothing

	const period = 2 * time.Second
	for _, w := range workers[1:] {
		w.write(t, config("@every 2s"))
		w.Signal(syscall.SIGHUP)
	}
	settled(t, workers[1:], "nightly", shards, func(p pipeline) bool { return len(p.Runs) >= 10 })
	ticks := map[time.Time]bool{}
	for _, s := range snapshots(t, repo.URL)[2:] {
		if tick := s.Time.Truncate(period); ticks[tick] || s.Partitions != 10 || s.Records != 200 {
			t.Errorf("the snapshot %+v is partial, or a second one of its run", s)
		}
		ticks[s.Time.Truncate(period)] = true
	}
	if len(ticks) < 2 {
		t.Errorf("there were snapshots at %v", ticks)
	}
}

func TestWorkersKnowTheWholePipelineAndFollowItTogether(t *testing.T) {
	t.Parallel()
	source, repo := harness.Bundled(t), harness.NewFolder(t)
	name, link := source.CreateTopic(t, harness.Name("orders"), 4), source.Proxy(t)
	source.Fill(t, name, 1, 10)
	config := func(addr string) string {
		return fmt.Sprintf(`
clusters: {prod: {brokers: [%q]}, meeting: {brokers: [%q]}}
x-shared: &shared {coordinator: meeting, shards: 2}
pipelines:
  %s: {<<: *shared, schedule: "@yearly", source: {type: kafka, cluster: prod, topics: [%[3]s]}, sink: {type: backup, url: %q}}
  %[3]s-drill: {<<: *shared, shards: 1, after: [%[3]s], source: {type: backup, url: %[4]q}, sink: {type: drill}}
`, addr, source.Addr, name, repo.URL)
	}
	well := startDaemon(t, config(source.Addr))
	well.until(t, name+"-drill", "to follow the first run", func(p pipeline) bool { return len(p.Runs) == 1 && p.Runs[0].Status == "done" })
	cutOff := startDaemon(t, config(link.Addr))
	settled(t, []*daemon{well, cutOff}, name, 2, func(p pipeline) bool { return p.State == "waiting" })

	link.SetDown(true)
	source.Fill(t, name, 1, 10)
	asked := time.Now()
	well.control(t, "run-now", name)
	well.until(t, name, "to tell of the other worker's shard", func(p pipeline) bool {
		if p.RecoveryPoint.IsZero() || p.RecoveryPoint.After(asked) {
			t.Fatalf("with one shard cut off since %v, the pipeline is %+v", asked, p)
		}
		return p.Shards.RecoveryPoint.After(asked) && p.Error != "" && p.Verdict == "watch"
	})
	well.until(t, name+"-drill", "to wait for it", func(p pipeline) bool { return len(p.Runs) == 1 && p.State == "waiting" })

	link.SetDown(false)
	well.shows(t, "/api/v1/pipelines/"+name+"-drill", `"status":"done","records":80,`)
	for _, w := range []*daemon{well, cutOff} {
		w.until(t, name, "to be whole again", func(p pipeline) bool { return p.RecoveryPoint.After(asked) && p.Verdict == "good" && p.Partitions == 4 })
	}
}
