package broker

import (
	"bytes"
	"context"
	"fmt"
	"log/slog"
	"sync"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"lifeboat/broker/disk"
	"lifeboat/internal/batch"
	"lifeboat/internal/kafkaclient"
)

// fixture is a broker and a raw connection to it.
type fixture struct {
	*Broker
	t      *testing.T
	memory *disk.Memory // nil if the broker has a real folder
	logs   *logBuffer
	client *kafkaclient.Client
	conn   *kafkaclient.Conn
}

type logBuffer struct {
	mu  sync.Mutex
	buf bytes.Buffer
}

func (l *logBuffer) Write(p []byte) (int, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.buf.Write(p)
}

func (l *logBuffer) String() string {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.buf.String()
}

func testConfig(logs *logBuffer, settings ...string) Config {
	config := Config{Data: "data", Listen: "127.0.0.1:0", Settings: map[string]string{}, Logger: slog.New(slog.NewTextHandler(logs, nil))}
	for i := 0; i < len(settings); i += 2 {
		config.Settings[settings[i]] = settings[i+1]
	}
	return config
}

// inMemory starts a syncing broker on fs. Settings are pairs of name and value.
func inMemory(t *testing.T, fs *disk.Memory, settings ...string) *fixture {
	t.Helper()
	logs := &logBuffer{}
	f := attach(t, must(start(testConfig(logs, settings...), fs, nil)), logs)
	f.memory = fs
	return f
}

func onDisk(t *testing.T, dir string, settings ...string) *fixture {
	t.Helper()
	logs := &logBuffer{}
	config := testConfig(logs, settings...)
	config.Data = dir
	return attach(t, must(Start(config)), logs)
}

// attach connects to a broker and stops it with the test.
func attach(t *testing.T, b *Broker, logs *logBuffer) *fixture {
	t.Helper()
	f := connect(t, b, logs)
	t.Cleanup(f.stop)
	return f
}

func connect(t *testing.T, b *Broker, logs *logBuffer) *fixture {
	t.Helper()
	f := &fixture{Broker: b, t: t, logs: logs, client: must(kafkaclient.New(kafkaclient.Config{Brokers: []string{b.Addr()}}))}
	f.conn = must(f.client.Dial(t.Context(), b.Addr()))
	return f
}

func (f *fixture) stop() {
	f.conn.Close()
	f.client.Close()
	if err := f.Close(); err != nil {
		f.t.Errorf("close: %v", err)
	}
}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func equal[T comparable](t *testing.T, what string, got, want T) {
	t.Helper()
	if got != want {
		t.Fatalf("%s: got %v, want %v", what, got, want)
	}
}

func wantCode(t *testing.T, what string, code int16, want error) {
	t.Helper()
	equal(t, what, kerr.ErrorForCode(code), want)
}

func eventually(t *testing.T, what string, holds func() bool) {
	t.Helper()
	for deadline := time.Now().Add(time.Minute); !holds(); time.Sleep(5 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("gave up waiting until %s", what)
		}
	}
}

// ask sends a request, at no more than the version if one is given.
func ask[Response kmsg.Response](f *fixture, request kmsg.Request, version ...int16) Response {
	f.t.Helper()
	var options []kafkaclient.SendOption
	for _, v := range version {
		options = append(options, kafkaclient.MaxVersion(v))
	}
	ctx, cancel := context.WithTimeout(context.Background(), time.Minute)
	defer cancel()
	response, err := f.conn.Send(ctx, request, options...).Wait(ctx)
	check(f.t, err)
	typed, _ := response.(Response)
	return typed
}

// create makes a topic. Configs are pairs of name and value.
func (f *fixture) create(name string, partitions int32, configs ...string) {
	f.t.Helper()
	rt := kmsg.CreateTopicsRequestTopic{Topic: name, NumPartitions: partitions, ReplicationFactor: 1}
	for i := 0; i < len(configs); i += 2 {
		rt.Configs = append(rt.Configs, kmsg.CreateTopicsRequestTopicConfig{Name: configs[i], Value: &configs[i+1]})
	}
	response := ask[*kmsg.CreateTopicsResponse](f, &kmsg.CreateTopicsRequest{Topics: []kmsg.CreateTopicsRequestTopic{rt}})
	wantCode(f.t, "create "+name, response.Topics[0].ErrorCode, nil)
}

// batchOf returns a batch of records without keys, stamped now.
func batchOf(values ...string) batch.Batch {
	var builder batch.Builder
	for i, value := range values {
		builder.Add(&batch.Record{Offset: int64(i), Timestamp: time.Now().UnixMilli(), Value: []byte(value)})
	}
	return builder.Finish(nil, batch.None)
}

func sequenced(b batch.Batch, id int64, epoch int16, sequence int32, flags batch.Attributes) batch.Batch {
	b.SetProducer(id, epoch, sequence)
	b.SetAttributes(b.Attributes() | flags)
	b.Seal()
	return b
}

func produceRequest(topic string, partition int32, records []byte) *kmsg.ProduceRequest {
	return &kmsg.ProduceRequest{Acks: -1, TimeoutMillis: 60_000, Topics: []kmsg.ProduceRequestTopic{
		{Topic: topic, Partitions: []kmsg.ProduceRequestTopicPartition{{Partition: partition, Records: records}}},
	}}
}

func (f *fixture) produce(topic string, partition int32, records []byte) kmsg.ProduceResponseTopicPartition {
	f.t.Helper()
	return ask[*kmsg.ProduceResponse](f, produceRequest(topic, partition, records), 12).Topics[0].Partitions[0]
}

func (f *fixture) put(topic string, partition int32, records []byte) int64 {
	f.t.Helper()
	result := f.produce(topic, partition, records)
	wantCode(f.t, "produce", result.ErrorCode, nil)
	return result.BaseOffset
}

func fetchRequest(topic string, partition int32, offset int64, maxBytes int32) *kmsg.FetchRequest {
	r := kmsg.NewPtrFetchRequest()
	p := kmsg.NewFetchRequestTopicPartition()
	p.Partition, p.FetchOffset, p.PartitionMaxBytes = partition, offset, maxBytes
	r.IsolationLevel, r.Topics = 1, []kmsg.FetchRequestTopic{{Topic: topic, Partitions: []kmsg.FetchRequestTopicPartition{p}}}
	return r
}

func (f *fixture) fetch(topic string, partition int32, offset int64, maxBytes int32) kmsg.FetchResponseTopicPartition {
	f.t.Helper()
	return ask[*kmsg.FetchResponse](f, fetchRequest(topic, partition, offset, maxBytes), 12).Topics[0].Partitions[0]
}

func (f *fixture) offsetAt(topic string, partition int32, timestamp int64) kmsg.ListOffsetsResponseTopicPartition {
	f.t.Helper()
	return ask[*kmsg.ListOffsetsResponse](f, &kmsg.ListOffsetsRequest{Topics: []kmsg.ListOffsetsRequestTopic{
		{Topic: topic, Partitions: []kmsg.ListOffsetsRequestTopicPartition{{Partition: partition, CurrentLeaderEpoch: -1, Timestamp: timestamp}}},
	}}).Topics[0].Partitions[0]
}

// read returns what a read_committed consumer sees of a partition, each record as "offset:value".
func (f *fixture) read(topic string, partition int32) []string {
	f.t.Helper()
	var seen []string
	for offset := f.offsetAt(topic, partition, -2).Offset; ; {
		p := f.fetch(topic, partition, offset, 1<<20)
		wantCode(f.t, "fetch", p.ErrorCode, nil)
		if len(p.RecordBatches) == 0 {
			equal(f.t, "where the records end", offset, p.LastStableOffset)
			return seen
		}
		var decoded kgo.FetchPartition
		decoded, offset = kgo.ProcessFetchPartition(kgo.ProcessFetchPartitionOpts{Offset: offset, IsolationLevel: kgo.ReadCommitted()}, &p, kgo.DefaultDecompressor(), nil)
		check(f.t, decoded.Err)
		for _, r := range decoded.Records {
			seen = append(seen, fmt.Sprintf("%d:%s", r.Offset, r.Value))
		}
	}
}

func (f *fixture) holds(topic string, partition int32, want ...string) {
	f.t.Helper()
	equal(f.t, fmt.Sprintf("records of %s/%d", topic, partition), fmt.Sprint(f.read(topic, partition)), fmt.Sprint(want))
}

// transactor drives transactions over raw requests, at version 2.
type transactor struct {
	f         *fixture
	id        string
	producer  int64
	epoch     int16
	sequences map[int32]int32
}

func (f *fixture) transactor(id string, timeout time.Duration) *transactor {
	f.t.Helper()
	r := ask[*kmsg.InitProducerIDResponse](f, &kmsg.InitProducerIDRequest{
		TransactionalID: &id, TransactionTimeoutMillis: int32(timeout.Milliseconds()), ProducerID: -1, ProducerEpoch: -1,
	})
	wantCode(f.t, "init", r.ErrorCode, nil)
	return &transactor{f, id, r.ProducerID, r.ProducerEpoch, map[int32]int32{}}
}

func (x *transactor) write(topic string, partition int32, b batch.Batch) error {
	r := produceRequest(topic, partition, sequenced(b, x.producer, x.epoch, x.sequences[partition], batch.Transactional))
	r.TransactionID = &x.id
	x.sequences[partition] += b.Count()
	return kerr.ErrorForCode(ask[*kmsg.ProduceResponse](x.f, r, 12).Topics[0].Partitions[0].ErrorCode)
}

func (x *transactor) commitOffset(group, topic string, offset int64) error {
	return kerr.ErrorForCode(ask[*kmsg.TxnOffsetCommitResponse](x.f, &kmsg.TxnOffsetCommitRequest{
		TransactionalID: x.id, Group: group, ProducerID: x.producer, ProducerEpoch: x.epoch, Generation: -1,
		Topics: []kmsg.TxnOffsetCommitRequestTopic{{Topic: topic, Partitions: []kmsg.TxnOffsetCommitRequestTopicPartition{{Offset: offset}}}},
	}).Topics[0].Partitions[0].ErrorCode)
}

func (x *transactor) end(commit bool) error {
	r := ask[*kmsg.EndTxnResponse](x.f, &kmsg.EndTxnRequest{TransactionalID: x.id, ProducerID: x.producer, ProducerEpoch: x.epoch, Commit: commit})
	if r.ErrorCode == 0 {
		x.producer, x.epoch, x.sequences = r.ProducerID, r.ProducerEpoch, map[int32]int32{}
	}
	return kerr.ErrorForCode(r.ErrorCode)
}

// committed returns a group's stable offset for partition 0.
func (f *fixture) committed(group, topic string) (int64, error) {
	f.t.Helper()
	p := ask[*kmsg.OffsetFetchResponse](f, &kmsg.OffsetFetchRequest{
		Group: group, RequireStable: true, Topics: []kmsg.OffsetFetchRequestTopic{{Topic: topic, Partitions: []int32{0}}},
	}, 7).Topics[0].Partitions[0]
	return p.Offset, kerr.ErrorForCode(p.ErrorCode)
}
