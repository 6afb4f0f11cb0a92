//go:build bench

package main

import (
	"fmt"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"lifeboat/integration/harness"
)

// 10,000 records a second, for five seconds.
const (
	delayTick      = time.Millisecond
	perTick, ticks = 10, 5000
)

// ackDelay sends records at a steady rate, and gives the 99th percentile of the time from when each was due
// to its acknowledgement. Like a producer that does not linger, it sends whatever is due as one
// batch, to one of twelve partitions in turn, whenever fewer than five requests are in flight.
func ackDelay(t harness.T, c *harness.Cluster, _ bool) sample {
	plain.create(t, c)
	defer plain.remove(t, c)
	conn := harness.Dial(t, c.Addr)
	var delays []time.Duration
	orders()
	s := cost(c, func() { delays = pace(t, conn) })
	if written := c.Total(t, plain.name); written != int64(ticks*perTick) {
		t.Fatalf("%d records were written, want %d", written, ticks*perTick)
	}
	slices.Sort(delays)
	at := func(q float64) float64 { return delays[int(q*float64(len(delays)))].Seconds() * 1000 }
	s.Figure, s.Note = at(0.99), fmt.Sprintf("median %.2f, p99.9 %.2f", at(0.5), at(0.999))
	return s
}

// pace returns the delay of each tick's records.
func pace(t harness.T, conn *harness.Conn) (delays []time.Duration) {
	sent := make(chan []time.Time, ticks) // for each request, when its ticks fell due
	slots, failed := make(chan struct{}, 5), make(chan error, 1)
	go func() {
		defer close(failed)
		for dues := range sent {
			if err := acknowledged(conn); err != nil {
				failed <- err
				return
			}
			for _, due := range dues {
				delays = append(delays, time.Since(due))
			}
			<-slots
		}
	}()
	start := time.Now()
	for tick, request := 0, 0; tick < ticks; request++ {
		time.Sleep(time.Until(start.Add(time.Duration(tick) * delayTick)))
		woke := time.Now() // a late timer is the load's fault, so delay counts from here
		select {
		case slots <- struct{}{}:
		case err := <-failed:
			harness.Check(t, err)
		}
		var dues []time.Time
		var records []harness.Record
		for ; tick < ticks && len(dues) < 100 && time.Since(start) >= time.Duration(tick)*delayTick; tick++ {
			dues = append(dues, later(woke, start.Add(time.Duration(tick)*delayTick)))
			records = append(records, orders()[tick*perTick:][:perTick]...)
		}
		for i := range records {
			records[i].Timestamp = woke.UnixMilli()
		}
		harness.Check(t, conn.Send(produceRequest(kmsg.ProduceRequestTopic{Topic: plain.name, Partitions: []kmsg.ProduceRequestTopicPartition{
			{Partition: int32(request % plain.partitions), Records: harness.Seal(harness.NewBatch(harness.None, records...))},
		}})))
		sent <- dues
	}
	close(sent)
	harness.Check(t, <-failed)
	return delays
}

func later(a, b time.Time) time.Time {
	if a.After(b) {
		return a
	}
	return b
}
