package kafka

import (
	"context"
	"log/slog"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"

	"lifeboat/broker/brokertest"
	"lifeboat/connectors"
	"lifeboat/internal/batch"
	"lifeboat/internal/kafkaclient"
)

// A countingOutput has no positions, and counts the records that it is given.
type countingOutput struct {
	connectors.Output
	records atomic.Int64
}

func (*countingOutput) Announce(_ context.Context, inv *connectors.Inventory) (connectors.Positions, error) {
	starts := connectors.Positions{}
	for _, topic := range inv.Topics {
		starts[connectors.Partition{Topic: topic.Name}] = connectors.Position{}
	}
	return starts, nil
}

func (o *countingOutput) Write(_ context.Context, c *connectors.Chunk) error {
	o.records.Add(c.Count())
	c.Release()
	return nil
}

// sourceOfCopy returns a source for one run into a backup or mirror, on a broker
// of its own whose topics hold three records each.
func sourceOfCopy(t *testing.T, config SourceConfig, topics ...string) *source {
	t.Helper()
	addr := brokertest.Start(t).Addr()
	built, err := NewSource(config, &connectors.Env{
		Once: true, Faithful: true, Log: slog.New(slog.DiscardHandler), Memory: connectors.NewMemory(connectors.DefaultMemory), Report: new(connectors.Report),
		Cluster: func(string) (kafkaclient.Config, error) { return kafkaclient.Config{Brokers: []string{addr}}, nil },
	})
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = built.Close() })
	s := built.(*source)
	for _, topic := range topics {
		if _, err := s.client.Admin.CreateTopic(t.Context(), 1, 1, nil, topic); err != nil {
			t.Fatal(err)
		}
		if err := s.client.ProduceSync(t.Context(), &kgo.Record{Topic: topic}, &kgo.Record{Topic: topic}, &kgo.Record{Topic: topic}).FirstErr(); err != nil {
			t.Fatal(err)
		}
	}
	return s
}

func TestACopyReadsAPartitionWholeWhereverItsGroupIs(t *testing.T) {
	s, out := sourceOfCopy(t, SourceConfig{Group: "lag"}, "t"), new(countingOutput)
	if err := s.Ack(t.Context(), connectors.Positions{{Topic: "t"}: {Started: true, Offset: 2, LeaderEpoch: -1}}); err != nil {
		t.Fatal(err)
	}
	if err := s.Read(t.Context(), out); err != nil || out.records.Load() != 3 {
		t.Fatalf("read %d of 3 records: %v", out.records.Load(), err)
	}
}

func TestACopyRefusesALaterStart(t *testing.T) {
	if _, err := NewSource(SourceConfig{Start: "latest"}, &connectors.Env{Faithful: true}); err == nil || !strings.Contains(err.Error(), "whole partitions") {
		t.Fatalf("got %v", err)
	}
}

func TestACopyOfNoTopicsFails(t *testing.T) {
	if err := sourceOfCopy(t, SourceConfig{}).Read(t.Context(), new(countingOutput)); err == nil || connectors.IsRetriable(err) {
		t.Fatalf("got %v", err)
	}
}

func TestANamedTopicThatIsGoneOnARetryFailsTheRun(t *testing.T) {
	s := sourceOfCopy(t, SourceConfig{Topics: connectors.Patterns{"a", "b"}}, "a", "b")
	if err := s.Read(t.Context(), new(countingOutput)); err != nil {
		t.Fatal(err)
	}
	if _, err := s.client.Admin.DeleteTopic(t.Context(), "b"); err != nil {
		t.Fatal(err)
	}
	err := s.Read(t.Context(), new(countingOutput))
	if findings := s.env.Report.Findings(); err != nil || !slices.ContainsFunc(findings, func(f connectors.Finding) bool { return f.Severity == connectors.Failed }) {
		t.Fatalf("got %v and %v", findings, err)
	}
}

func TestGroupsThatMayBeHiddenAreMentioned(t *testing.T) {
	s := &source{env: &connectors.Env{Faithful: true, Report: new(connectors.Report)}}
	for want, refusal := range []error{nil, kerr.ClusterAuthorizationFailed} {
		if s.reportHiddenGroups(&connectors.Inventory{ACLsErr: refusal}); len(s.env.Report.Findings()) != want {
			t.Fatalf("after %v: %v", refusal, s.env.Report.Findings())
		}
	}
}

func TestADroppedPartitionWaitsForAPositionThatCountsItsLastChunks(t *testing.T) {
	s := sourceOfCopy(t, SourceConfig{}, "t")
	r, p := newReader(s, new(countingOutput)), connectors.Partition{Topic: "t"}
	inv, meta, err := s.describe(t.Context())
	if err != nil {
		t.Fatal(err)
	}
	old := &cursor{partition: p}
	old.dropped.Store(true)
	r.cursors[p] = &entry{cursor: old}
	r.takeBack([]*cursor{old})

	clear(meta.Brokers) // so that a new cursor waits, and needs no lane
	v := view{inv, meta, connectors.Positions{p: {Started: true, Offset: 1, LeaderEpoch: -1}}}
	for want, taken := range []time.Time{inv.Time, time.Now().Add(time.Second)} {
		inv.Time = taken
		if err := r.reconcile(t.Context(), v); err != nil || len(r.cursors) != want {
			t.Fatalf("%d cursors, want %d: %v", len(r.cursors), want, err)
		}
	}
}

func TestAStopInsideAHoleTakesTheEpochBeyondIt(t *testing.T) {
	var w batch.Builder
	w.Add(&batch.Record{Offset: 20})
	beyond := batch.Batch(w.Finish(nil, batch.None))
	beyond.SetLeaderEpoch(4)
	s := sifter{decoder: new(batch.Decoder), next: 5, stop: 10, epoch: 3}
	if err := s.sift(beyond, nil); err != nil || len(s.pieces) != 1 || s.pieces[0].next != 10 || s.pieces[0].epoch != 4 {
		t.Fatalf("got %+v and %v", s.pieces, err)
	}
}

func TestACommitWhoseTopicHasNoNameIsNotPassedOver(t *testing.T) {
	resp := kadm.FetchOffsetsResponse{Fetched: kadm.OffsetResponses{"": {0: {Err: kerr.UnknownTopicID}}}}
	if commits, err := wantedCommits(resp, func(p connectors.Partition) bool { return p.Topic == "t" }); !kafkaclient.Transient(err) {
		t.Fatalf("got %v and %v, want an error that may pass", commits, err)
	}
}
