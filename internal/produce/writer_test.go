package produce_test

import (
	"errors"
	"fmt"
	"slices"
	"sync/atomic"
	"testing"

	"github.com/twmb/franz-go/pkg/kgo"

	"lifeboat/broker/brokertest"
	"lifeboat/internal/batch"
	"lifeboat/internal/kafkaclient"
	"lifeboat/internal/produce"
)

type fixture struct {
	*testing.T
	addr   string
	client *kafkaclient.Client
	id     [16]byte
	// held counts the parcels that have not been released.
	held atomic.Int64
}

func newFixture(t *testing.T, configs map[string]*string) *fixture {
	f := &fixture{T: t, addr: brokertest.Start(t).Addr()}
	var err error
	f.client, err = kafkaclient.New(kafkaclient.Config{Brokers: []string{f.addr}})
	f.must(err)
	t.Cleanup(f.client.Close)
	created, err := f.client.Admin.CreateTopic(t.Context(), 3, 1, configs, "t")
	f.must(err)
	f.id = created.ID
	t.Cleanup(func() {
		if n := f.held.Load(); n != 0 {
			t.Errorf("%d parcels were not released", n)
		}
	})
	return f
}

func (f *fixture) must(err error) {
	f.Helper()
	if err != nil {
		f.Fatal(err)
	}
}

func (f *fixture) open(options produce.Options) *produce.Writer {
	options.MaxQueued, options.TransactionalID = 1000, "id"
	w, err := produce.Open(f.Context(), f.client, options)
	f.must(err)
	f.Cleanup(w.Close)
	return w
}

func (f *fixture) lane(w *produce.Writer, partition int32) *produce.Lane {
	return w.Lane(produce.Destination{Topic: "t", TopicID: f.id, Partition: partition, Leader: f.addr})
}

// write sends each value as a batch of its own.
func (f *fixture) write(lane *produce.Lane, values ...string) error {
	f.held.Add(1)
	parcel := &produce.Parcel{Release: func() { f.held.Add(-1) }}
	for _, value := range values {
		var b batch.Builder
		b.Add(&batch.Record{Timestamp: 1, Value: []byte(value)})
		parcel.Batches = append(parcel.Batches, b.Batch())
	}
	return lane.Write(f.Context(), parcel)
}

// expect reads partition 0 as a read_committed consumer.
func (f *fixture) expect(want ...string) {
	f.Helper()
	consumer, err := kgo.NewClient(kgo.SeedBrokers(f.addr), kgo.FetchIsolationLevel(kgo.ReadCommitted()),
		kgo.ConsumePartitions(map[string]map[int32]kgo.Offset{"t": {0: kgo.NewOffset().AtStart()}}))
	f.must(err)
	defer consumer.Close()
	var got []string
	for len(got) < len(want) {
		fetches := consumer.PollFetches(f.Context())
		f.must(fetches.Err())
		fetches.EachRecord(func(r *kgo.Record) { got = append(got, string(r.Value)) })
	}
	if !slices.Equal(got, want) {
		f.Fatalf("read %q, want %q", got, want)
	}
}

func TestOrderHoldsAndOffsetsAreReported(t *testing.T) {
	for mode, landed := range map[produce.Mode]string{produce.Idempotent: "[{0 200}]", produce.Transactional: "[{0 100} {101 100}]"} {
		f := newFixture(t, nil)
		w := f.open(produce.Options{Mode: mode})
		lanes := []*produce.Lane{f.lane(w, 0), f.lane(w, 1), f.lane(w, 2)}
		var want []string
		for i := range 100 {
			want = append(want, fmt.Sprint(i, "a"), fmt.Sprint(i, "b"))
			for _, lane := range lanes {
				f.must(f.write(lane, want[2*i:]...))
			}
			if i%50 == 49 {
				f.must(w.Commit(t.Context()))
			}
		}
		f.must(w.Commit(t.Context())) // Kafka would refuse an empty commit
		f.expect(want...)
		if got := fmt.Sprint(lanes[2].Acked()); got != landed {
			t.Errorf("mode %d: the records landed at %s, want %s", mode, got, landed)
		}
	}
}

func TestASuccessorFencesAndAborts(t *testing.T) {
	f := newFixture(t, nil)
	old := f.open(produce.Options{Mode: produce.Transactional})
	f.must(errors.Join(f.write(f.lane(old, 0), "lost"), old.Drain(t.Context())))
	successor := f.open(produce.Options{Mode: produce.Transactional})
	if err := old.Commit(t.Context()); !produce.Fenced(err) {
		t.Fatalf("the old writer's commit: %v", err)
	}
	old.Close()
	f.must(errors.Join(f.write(f.lane(successor, 0), "kept"), successor.Commit(t.Context())))
	f.expect("kept")
}

func TestARefusedBatchStopsTheCommit(t *testing.T) {
	f := newFixture(t, map[string]*string{"max.message.bytes": new("200")})
	w := f.open(produce.Options{Mode: produce.Transactional})
	f.must(errors.Join(f.write(f.lane(w, 0), "lost"), f.write(f.lane(w, 1), string(make([]byte, 300)), "behind it")))
	if err := w.Commit(t.Context()); err == nil || len(w.Failures()) != 1 || w.Failures()[0].Partition != 1 {
		t.Fatalf("the commit returned %v, with the failures %v", err, w.Failures())
	}
	w.Close()
	next := f.open(produce.Options{})
	f.must(errors.Join(f.write(f.lane(next, 0), "kept"), next.Drain(t.Context())))
	f.expect("kept")
}

func TestAlterationsAreNoticed(t *testing.T) {
	f := newFixture(t, map[string]*string{"message.timestamp.type": new("LogAppendTime")})
	w := f.open(produce.Options{KeepTimestamps: true})
	if err := errors.Join(f.write(f.lane(w, 0), "restamped"), w.Drain(t.Context())); !errors.Is(err, produce.ErrRestamped) {
		t.Fatalf("got %v", err)
	}
	w = f.open(produce.Options{})
	late := w.Lane(produce.Destination{Topic: "t", TopicID: f.id, Leader: f.addr, Exclusive: true})
	if err := errors.Join(f.write(late, "second"), w.Drain(t.Context())); !errors.Is(err, produce.ErrInterleaved) {
		t.Fatalf("got %v", err)
	}
}
