//go:build bench

package main

import (
	"context"
	"encoding/binary"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"lifeboat/integration/harness"
)

const (
	delayRate    = 10_000 // records a second
	delayWarmUp  = 5 * delayRate
	delayRecords = 10 * delayRate
	javaLinger   = 5 * time.Millisecond // the Java producer's default
)

// A mirrorStarter starts a continuous mirror of the topics that match glob.
type mirrorStarter func(t harness.T, from, to *harness.Cluster, glob string) *harness.Process

func startOurMirror(t harness.T, from, to *harness.Cluster, glob string) *harness.Process {
	return harness.Spawn(t, lifeboat(t, "mirror", "--from", from.Addr, "--to", to.Addr, "--topics", glob))
}

func startPeerMirror(t harness.T, from, to *harness.Cluster, glob string) *harness.Process {
	return startMirrorMaker(t, from.Addr, to.Addr, glob, harness.None)
}

func prepareDelay(t harness.T) (ours, peer contender) {
	source, target := plain.source(t).Cluster, targetKafka(t)
	contend := func(start mirrorStarter) contender {
		return func(t harness.T, _ bool) sample {
			topic := source.CreateTopic(t, harness.Name("delay"), 12)
			source.Produce(t, topic, 0, harness.None, harness.Numbered(0, 1)...)
			mirror := start(t, source, target, topic)
			mirror.Await(t, "the first record", func() error {
				if target.Total(t, topic) == 0 {
					return fmt.Errorf("%s is empty", topic)
				}
				return nil
			})
			cpu, servers := mirror.CPU(), source.CPU()+target.CPU()
			s := measureDelay(t, source, target, topic)
			s.CPU, s.ServerCPU, s.PeakRSS = mirror.CPU()-cpu, source.CPU()+target.CPU()-servers, mirror.PeakRSS()
			mirror.Stop(t)
			source.DeleteTopics(t, topic)
			target.DeleteTopics(t, topic)
			return s
		}
	}
	return contend(startOurMirror), contend(startPeerMirror)
}

// measureDelay times records from the producer's call to their arrival at two consumers of the copy.
func measureDelay(t harness.T, source, target *harness.Cluster, topic string) sample {
	ctx, epoch := harness.Context(t), time.Now()
	var median, p99 [2]float64
	var reading sync.WaitGroup
	for i, level := range []kgo.IsolationLevel{kgo.ReadUncommitted(), kgo.ReadCommitted()} {
		consumer := target.NewClient(t, kgo.ConsumeTopics(topic), kgo.FetchIsolationLevel(level))
		reading.Go(func() { median[i], p99[i] = readDelays(ctx, consumer, epoch) })
	}
	producer := source.NewClient(t, kgo.ProducerLinger(javaLinger), kgo.ProducerBatchCompression(kgo.NoCompression()))
	pool, began := orders(), time.Now()
	for n := range delayWarmUp + delayRecords {
		if n%10 == 0 {
			time.Sleep(time.Until(began.Add(time.Duration(n) * time.Second / delayRate)))
		}
		var key []byte
		if n >= delayWarmUp {
			key = binary.AppendVarint([]byte{0}, int64(time.Since(epoch)))
		}
		producer.Produce(ctx, &kgo.Record{Topic: topic, Partition: int32(n % 12), Key: key, Value: pool[n%len(pool)].Value}, nil)
	}
	reading.Wait()
	harness.Check(t, ctx.Err())
	return sample{Figure: p99[0], Note: fmt.Sprintf("median %.0f ms, read_committed p99 %.0f ms", median[0], p99[1])}
}

// readDelays returns the median and 99th percentile, in milliseconds, of the records whose key is a zero and a time.
func readDelays(ctx context.Context, consumer *kgo.Client, epoch time.Time) (median, p99 float64) {
	var delays []time.Duration
	for len(delays) < delayRecords {
		fetches := consumer.PollFetches(ctx)
		if ctx.Err() != nil {
			return 0, 0
		}
		now := time.Since(epoch)
		fetches.EachRecord(func(r *kgo.Record) {
			if len(r.Key) > 1 && r.Key[0] == 0 {
				sent, _ := binary.Varint(r.Key[1:])
				delays = append(delays, now-time.Duration(sent))
			}
		})
	}
	slices.Sort(delays)
	return delays[len(delays)/2].Seconds() * 1000, delays[len(delays)*99/100].Seconds() * 1000
}
