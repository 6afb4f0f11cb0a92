//go:build interop

// Package mirror_test runs the built binary's mirror, failover and failback against real clusters.
package mirror_test

import (
	"encoding/json"
	"fmt"
	"maps"
	"testing"

	"lifeboat/integration/harness"
)

func TestMain(m *testing.M) { harness.Main(m) }

// intoEachTarget runs a test into Apache Kafka and into the bundled broker, beside other tests.
func intoEachTarget(t *testing.T, test func(t *testing.T, p *pair)) {
	t.Parallel()
	for name, target := range map[string]func(harness.T) *harness.Cluster{"kafka": harness.Target, "bundled": harness.Bundled} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			test(t, newPair(t, harness.Source(t), target(t)))
		})
	}
}

// A pair is one mirror of the topics whose names start with topic.
type pair struct {
	t              *testing.T
	source, target *harness.Cluster
	from, to       string // what the commands are given
	topic, name    string
}

func newPair(t *testing.T, source, target *harness.Cluster) *pair {
	return &pair{t, source, target, source.Addr, target.Addr, harness.Name("m"), harness.Name("pipeline")}
}

// reversed returns the mirror the other way, under a name of its own.
func (p *pair) reversed() *pair {
	return &pair{p.t, p.target, p.source, p.to, p.from, p.topic, p.name + "-back"}
}

// fill creates the topic at the source, with ten batches of ten records in each partition.
func (p *pair) fill(partitions int, configs ...string) {
	p.source.CreateTopic(p.t, p.topic, partitions, configs...)
	p.source.Fill(p.t, p.topic, 10, 10)
}

func (p *pair) args(more ...string) []string {
	return append([]string{"mirror", "--from", p.from, "--to", p.to, "--name", p.name, "--topics", p.topic + "*"}, more...)
}

func (p *pair) once(code int, more ...string) string {
	p.t.Helper()
	return harness.RunExit(p.t, code, p.args(append(more, "--once")...)...).Output()
}

func (p *pair) start(more ...string) *harness.Process {
	return harness.Start(p.t, p.args(append(more, "--commit-interval", "200ms")...)...)
}

func (p *pair) failover(code int, more ...string) string {
	p.t.Helper()
	return harness.RunExit(p.t, code, append([]string{"failover", "--to", p.target.Addr, "--name", p.name}, more...)...).Output()
}

// same fails unless the copy is the same as the source's topic, and returns the copy.
func (p *pair) same() harness.Log {
	p.t.Helper()
	return p.target.Holds(p.t, p.topic, p.source.Read(p.t, p.topic))
}

// catchUp waits until a running mirror has made the copy of a topic the same.
func (p *pair) catchUp(mirror *harness.Process, topic string) {
	p.t.Helper()
	want := p.source.Read(p.t, topic)
	mirror.Await(p.t, "the copy of "+topic, func() error { return harness.Differ(want, p.target.Read(p.t, topic), p.target.Bundled) })
}

// sameGroup says how a group would resume at different records on the two sides.
func (p *pair) sameGroup(group string) error {
	want := p.source.Resume(p.t, group, p.topic, p.source.Read(p.t, p.topic))
	if got := p.target.Resume(p.t, group, p.topic, p.target.Read(p.t, p.topic)); !maps.Equal(want, got) || len(want) == 0 {
		return fmt.Errorf("group %s has passed %v records at the target and %v at the source", group, got, want)
	}
	return nil
}

type status struct {
	LagRecords int64    `json:"lag_records"`
	LagSeconds float64  `json:"lag_seconds"`
	Problems   []string `json:"problems"`
	Partitions []struct {
		Position int64
		Gaps     []struct{ From, To int64 }
	} `json:"partitions"`
}

func (p *pair) status(more ...string) status {
	p.t.Helper()
	result := harness.Start(p.t, append([]string{"status", "--json", "--to", p.target.Addr, "--name", p.name}, more...)...).Wait(p.t)
	var all []status
	if err := json.Unmarshal([]byte(result.Stdout), &all); err != nil || len(all) != 1 {
		p.t.Fatalf("status printed %s", result.Output())
	}
	if (result.Code == 1) != (len(all[0].Problems) > 0) {
		p.t.Fatalf("status exited %d with %s", result.Code, result.Stdout)
	}
	return all[0]
}

func equal[T comparable](t *testing.T, what string, got, want T) {
	t.Helper()
	if got != want {
		t.Fatalf("%s: got %v, want %v", what, got, want)
	}
}
