//go:build interop

package faults_test

import (
	"context"
	"math/rand/v2"
	"strconv"
	"strings"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
)

const (
	plain         = "plain"
	transactional = "transactional"
	group         = "readers"
)

// client gives up quickly on a node that does not answer, and never on a record.
func (r *rig) client(options ...kgo.Opt) *kgo.Client {
	client, err := kgo.NewClient(append([]kgo.Opt{
		kgo.SeedBrokers(strings.Split(r.Addr, ",")...), kgo.RecordPartitioner(kgo.ManualPartitioner()), kgo.ProducerLinger(0),
		kgo.ProduceRequestTimeout(500 * time.Millisecond), kgo.RequestTimeoutOverhead(time.Second), kgo.UnknownTopicRetries(-1),
		kgo.MetadataMinAge(100 * time.Millisecond), kgo.RetryBackoffFn(func(int) time.Duration { return 100 * time.Millisecond }),
		kgo.RetryTimeout(3 * time.Second), kgo.FetchMaxWait(250 * time.Millisecond), kgo.AlwaysRetryEOF(),
	}, options...)...)
	if err != nil {
		panic(err)
	}
	return client
}

func record(topic string, partition int32, number int) *kgo.Record {
	return &kgo.Record{Topic: topic, Partition: partition, Value: strconv.AppendInt(nil, int64(number), 10)}
}

func entryOf(r *kgo.Record) entry {
	number, _ := strconv.Atoi(string(r.Value))
	return entry{place{r.Topic, r.Partition, r.Offset}, number}
}

// produce keeps several batches in flight, so that a failover finds some at every stage.
func (r *rig) produce(ctx context.Context) {
	client := r.client()
	defer client.Close()
	for number, pace := 1, time.Tick(10*time.Millisecond); ctx.Err() == nil; number++ {
		<-pace
		client.Produce(context.Background(), record(plain, int32(number%partitions), number), func(sent *kgo.Record, err error) {
			if err == nil {
				r.note(func() {
					r.acknowledged = append(r.acknowledged, entryOf(sent))
					r.progress[place{plain, sent.Partition, 0}]++
				})
			}
		})
	}
}

// transact starts afresh after any error, as an application would.
func (r *rig) transact(ctx context.Context, random *rand.Rand) {
	for number, pace := 0, time.Tick(50*time.Millisecond); ctx.Err() == nil; {
		client := r.client(kgo.TransactionalID("writer"), kgo.TransactionTimeout(10*time.Second))
		for ok := true; ok && ctx.Err() == nil; {
			<-pace
			number++
			ok = r.transaction(client, number, random.IntN(3) > 0)
		}
		client.Close()
	}
}

func (r *rig) transaction(client *kgo.Client, number int, commit bool) bool {
	ctx, cancel := context.WithTimeout(context.Background(), 8*time.Second)
	defer cancel()
	defer context.AfterFunc(ctx, client.Close)()
	r.note(func() { r.transactions[number] = aborted }) // until a commit is asked for
	var records []*kgo.Record
	for p := range int32(partitions) {
		records = append(records, record(transactional, p, number))
	}
	if client.BeginTransaction() != nil || client.ProduceSync(ctx, records...).FirstErr() != nil {
		return false
	}
	if commit {
		r.note(func() { r.transactions[number] = unknown })
	}
	if client.EndTransaction(ctx, kgo.TransactionEndTry(commit)) != nil {
		return false
	}
	r.note(func() {
		if r.progress[place{topic: transactional}]++; commit {
			r.transactions[number] = committed
			for _, sent := range records {
				r.acknowledged = append(r.acknowledged, entryOf(sent))
			}
		}
	})
	return true
}

func (r *rig) consume(ctx context.Context) {
	client := r.client(kgo.ConsumerGroup(group), kgo.ConsumeTopics(plain, transactional), kgo.FetchIsolationLevel(kgo.ReadCommitted()),
		kgo.DisableAutoCommit(), kgo.BlockRebalanceOnPoll(), kgo.SessionTimeout(6*time.Second), kgo.RebalanceTimeout(6*time.Second), kgo.HeartbeatInterval(500*time.Millisecond))
	defer client.CloseAllowingRebalance()
	for pace := time.Tick(100 * time.Millisecond); ctx.Err() == nil; client.AllowRebalance() {
		<-pace
		records := client.PollFetches(ctx).Records()
		err := client.CommitRecords(ctx, records...)
		r.note(func() {
			for _, read := range records {
				if r.consumed = append(r.consumed, entryOf(read)); err == nil {
					r.commits[place{read.Topic, read.Partition, 0}] = read.Offset + 1
				}
			}
		})
	}
}
