//go:build interop

package endurance_test

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"sync"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	h "lifeboat/integration/harness"
)

const partitions, perRound = 4, 20

// An event is a record's value.
type event struct {
	Round     int  `json:"round"`
	Index     int  `json:"index"`
	Partition int  `json:"partition"`
	Paid      bool `json:"paid"`
}

func values(log h.Log) (all []string) {
	for _, records := range log {
		for _, r := range records {
			all = append(all, string(r.Value))
		}
	}
	return all
}

func parse(t *testing.T, values []string) []event {
	events := make([]event, len(values))
	for i, value := range values {
		h.Check(t, json.Unmarshal([]byte(value), &events[i]))
	}
	return events
}

type outcome int

const (
	unknown outcome = iota // a fault hid it
	committed
	aborted
)

// A load writes five transactions a second, aborts one in seven, and moves a group along behind them.
type load struct {
	cluster *h.Cluster
	topic   string
	rounds  []outcome
	stop    func()
}

func reader(topic string) string { return topic + "-reader" }

func startLoad(t *testing.T, cluster *h.Cluster, topic string) *load {
	l := &load{cluster: cluster, topic: topic}
	ctx, cancel := context.WithCancel(context.Background())
	var running sync.WaitGroup
	running.Go(func() {
		for l.produce(ctx, t) != nil && !t.Failed() { // a new producer ends what the last one left open
		}
	})
	l.stop = func() { cancel(); running.Wait() }
	t.Cleanup(l.stop)
	return l
}

// produce runs one producer until it fails, or has ended a transaction after the load was stopped.
func (l *load) produce(stopped context.Context, t *testing.T) error {
	client := l.cluster.NewClient(t, kgo.TransactionalID("load-"+l.topic), kgo.ProducerLinger(0))
	defer client.Close()
	pace := time.NewTicker(200 * time.Millisecond)
	defer pace.Stop()
	for range pace.C {
		l.rounds = append(l.rounds, unknown)
		if err := l.round(client, len(l.rounds)-1); err != nil {
			return err
		}
		if stopped.Err() != nil {
			break
		}
	}
	return nil
}

func (l *load) round(client *kgo.Client, n int) error {
	ctx, cancel := context.WithTimeout(context.Background(), h.Patience)
	defer cancel()
	var records []*kgo.Record
	for i := range perRound {
		value, _ := json.Marshal(event{n, i, i % partitions, (n+i)%3 == 0}) // it always encodes
		records = append(records, &kgo.Record{Topic: l.topic, Partition: int32(i % partitions), Key: fmt.Append(nil, i%partitions), Value: value})
	}
	if err := client.BeginTransaction(); err != nil {
		return err
	}
	if err := client.ProduceSync(ctx, records...).FirstErr(); err != nil {
		return err
	}
	want := committed
	if n%7 == 3 {
		want = aborted
	}
	if err := client.EndTransaction(ctx, want == committed); err != nil {
		return err
	}
	if l.rounds[n] = want; n%5 != 0 {
		return nil
	}
	var offsets kadm.Offsets
	for _, r := range records[:partitions] {
		offsets.AddOffset(r.Topic, r.Partition, r.Offset/2, -1)
	}
	return l.cluster.Admin.CommitAllOffsets(ctx, reader(l.topic), offsets)
}

// finish stops the load and returns the topic, once that holds each committed record once and no aborted one.
func (l *load) finish(t *testing.T) (log h.Log) {
	l.stop()
	h.Eventually(t, "the last markers in "+l.topic, func() (err error) {
		log = l.cluster.Read(t, l.topic)
		seen, counts := map[event]bool{}, make([]int, len(l.rounds))
		for _, e := range parse(t, values(log)) {
			if seen[e] {
				t.Fatalf("%s holds %+v twice", l.topic, e)
			}
			seen[e] = true
			counts[e.Round]++
		}
		for n, count := range counts {
			if whole, absent := count == perRound && l.rounds[n] != aborted, count == 0 && l.rounds[n] != committed; !whole && !absent {
				err = errors.Join(err, fmt.Errorf("round %d has the outcome %d and %d records", n, l.rounds[n], count))
			}
		}
		return err
	})
	return log
}
