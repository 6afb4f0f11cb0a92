//go:build interop

// Package endurance_test runs the bundled broker, continuous backups, mirrors and connectors together
// under a light load and seeded faults. At the end every copy must be exact, and the two processes that
// were never killed must hold no more than they did at the start.
//
// LIFEBOAT_ENDURE sets how long the faults go on, and LIFEBOAT_SEED picks them.
package endurance_test

import (
	"cmp"
	"encoding/json"
	"fmt"
	"maps"
	"math/rand/v2"
	"os"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	h "lifeboat/integration/harness"
)

func TestMain(m *testing.M) { h.Main(m) }

func TestEndurance(t *testing.T) {
	length, err := time.ParseDuration(cmp.Or(os.Getenv("LIFEBOAT_ENDURE"), "8s"))
	h.Check(t, err)
	seed, err := strconv.ParseUint(cmp.Or(os.Getenv("LIFEBOAT_SEED"), "1"), 10, 64)
	h.Check(t, err)
	beat := min(length/30, 6*time.Second)

	w := newWorld(t, beat/2)
	loads := []*load{startLoad(t, w.kafka, "orders"), startLoad(t, w.broker, "events")}
	w.steady.awaitCopies(t, time.Now())
	w.victim.awaitCopies(t, time.Now())
	watched := []*watch{w.watchDaemon(), w.watchBroker()}

	random, faults, dealt := rand.New(rand.NewPCG(seed, 0)), w.faults(length >= time.Minute), map[string]int{}
	about := func(d time.Duration) time.Duration { return d/4 + time.Duration(random.Int64N(int64(d)*3/2)) }
	started := time.Now()
	for round := 0; time.Since(started) < length || round < len(faults); round++ {
		if round%len(faults) == 0 {
			random.Shuffle(len(faults), func(i, j int) { faults[i], faults[j] = faults[j], faults[i] })
		}
		time.Sleep(about(beat))
		for _, p := range watched {
			p.sample(t)
		}
		f, hold := faults[round%len(faults)], about(beat)
		if random.IntN(15) == 0 {
			hold *= 7 // in a long run, past the timeouts of requests and transactions
		}
		t.Logf("%s: %s for %s", time.Now().Format(time.TimeOnly), f.name, hold.Round(time.Millisecond))
		f.begin()
		time.Sleep(hold)
		f.end()
		dealt[f.name]++
	}
	t.Logf("faults in %s: %v", time.Since(started).Round(time.Second), dealt)

	for _, p := range watched {
		p.mustBeFlat(t)
	}
	orders, events := loads[0].finish(t), loads[1].finish(t)
	ended := time.Now()
	w.steady.awaitCopies(t, ended)
	w.victim.awaitCopies(t, ended)
	w.checkMirror(w.kafka, w.broker, "orders", "orders", orders)
	w.checkMirror(w.kafka, w.standby, "orders", "orders", orders)
	w.checkMirror(w.broker, w.kafka, "events", "events", events)
	w.checkMirror(w.broker, w.kafka, "events", "second.events", events)
	for _, d := range []*daemon{w.steady, w.victim} {
		if result := d.Stop(t); result.Code != 0 {
			t.Errorf("after SIGTERM the exit status is %d:\n%s", result.Code, result.Output())
		}
	}
	w.checkConnectors(orders, events)
	w.checkBackup(w.ordersBucket.URL, "orders", orders)
	w.checkBackup(w.eventsFolder.URL, "events", events)
	w.checkBackup(w.eventsBucket.URL, "events", events)
	t.Logf("compared nine copies with %d and %d source records", orders.Count(), events.Count())
}

type fault struct {
	name       string
	begin, end func()
}

func (w *world) faults(long bool) []fault {
	drop := func(name string, link *h.Proxy) fault {
		return fault{"drop the link to " + name, func() { link.SetDown(true) }, func() { link.SetDown(false) }}
	}
	freeze := func(name string, p **h.Process) fault {
		return fault{"freeze " + name, func() { (*p).Signal(syscall.SIGSTOP) }, func() { (*p).Signal(syscall.SIGCONT) }}
	}
	kill := func(name string, n *h.Node) fault {
		return fault{"kill " + name, func() { n.Kill() }, func() { n.Start(w.t) }}
	}
	faults := []fault{
		drop("Kafka", w.kafkaLink), drop("the broker", w.brokerLink), drop("the store", w.storeLink),
		freeze("Kafka", &w.kafka.Nodes[0].Process), freeze("the broker", &w.broker.Nodes[0].Process),
		freeze("the store", &w.store.Process), freeze("the steady daemon", &w.steady.Process),
		kill("the standby", w.standby.Nodes[0]),
		{"kill the other daemon", func() { w.victim.Kill() }, func() { w.victim.start(w.t) }},
	}
	if long { // Kafka's start takes as long as a short run, and costs more than all else
		faults = append(slices.Repeat(faults, 3), kill("Kafka", w.kafka.Nodes[0]))
	}
	return faults
}

func (w *world) checkMirror(source, target *h.Cluster, topic, copied string, want h.Log) {
	w.t.Helper()
	got, resumes := target.Holds(w.t, copied, want), source.Resume(w.t, reader(topic), topic, want)
	h.Eventually(w.t, "the group on "+copied, func() error {
		if at := target.Resume(w.t, reader(topic), copied, got); len(at) == 0 || !maps.Equal(at, resumes) {
			return fmt.Errorf("it has passed %v records, and %v at the source", at, resumes)
		}
		return nil
	})
}

func (w *world) checkBackup(url, topic string, want h.Log) {
	w.t.Helper()
	restored := h.Name("restored")
	h.Run(w.t, "verify", "--deep", url)
	h.Run(w.t, "restore", "--from", url, "--to", w.standby.Addr, "--rename", topic+"="+restored, "--groups", "none")
	w.standby.Holds(w.t, restored, want)
	var snapshots []struct{}
	h.Check(w.t, json.Unmarshal([]byte(h.Run(w.t, "snapshots", url, "--json").Stdout), &snapshots))
	if len(snapshots) > 70 { // five are kept, and a prune comes every 60
		w.t.Errorf("%s holds %d snapshots", url, len(snapshots))
	}
}

// checkConnectors compares each partition's paid records with those that the two connectors wrote.
func (w *world) checkConnectors(orders, events h.Log) {
	w.t.Helper()
	file, err := os.ReadFile(w.paidFile)
	h.Check(w.t, err)
	for name, c := range map[string]struct{ source, got []string }{
		"the file":  {values(orders), strings.Fields(string(file))},
		"the topic": {values(events), values(w.kafka.Read(w.t, "paid"))},
	} {
		var want, got [partitions][]event
		for _, e := range parse(w.t, c.source) {
			if e.Paid {
				want[e.Partition] = append(want[e.Partition], e)
			}
		}
		for _, e := range parse(w.t, c.got) {
			got[e.Partition] = append(got[e.Partition], e)
		}
		for p := range want {
			if len(want[p]) == 0 || !slices.Equal(want[p], got[p]) {
				w.t.Errorf("the %d records of partition %d in %s are not the source's %d", len(got[p]), p, name, len(want[p]))
			}
		}
	}
}
