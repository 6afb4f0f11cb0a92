package kafka_test

import (
	"context"
	"fmt"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"lifeboat/broker/brokertest"
	"lifeboat/connectors/conformance"
	_ "lifeboat/connectors/kafka"
)

func TestMain(m *testing.M) { conformance.Main(m) }

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func connect(t *testing.T, addr string, options ...kgo.Opt) *kgo.Client {
	client, err := kgo.NewClient(append(options, kgo.SeedBrokers(addr))...)
	must(t, err)
	t.Cleanup(client.Close)
	return client
}

// committed reads a whole topic as a read_committed consumer.
func committed(t *testing.T, addr, topic string) (records []*kgo.Record) {
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	defer cancel()
	client := connect(t, addr, kgo.ConsumeTopics(topic), kgo.FetchIsolationLevel(kgo.ReadCommitted()), kgo.KeepControlRecords())
	ends, err := kadm.NewClient(client).ListEndOffsets(ctx, topic)
	must(t, err)
	left := 0
	ends.Each(func(end kadm.ListedOffset) { left += int(min(end.Offset, 1)) })
	for left > 0 {
		fetches := client.PollFetches(ctx)
		must(t, fetches.Err())
		for _, r := range fetches.Records() {
			if !r.Attrs.IsControl() {
				records = append(records, r)
			}
			if r.Offset+1 == ends[topic][r.Partition].Offset {
				left--
			}
		}
	}
	return records
}

func TestSinkConformance(t *testing.T) {
	for _, delivery := range []string{"exactly_once", "at_least_once"} {
		t.Run(delivery, conformance.Sink{ExactlyOnce: delivery == "exactly_once", New: func(t *testing.T) conformance.Target {
			addr := brokertest.Start(t).Addr()
			return conformance.Target{
				Clusters: conformance.Settings{"c": conformance.Settings{"brokers": addr}},
				Settings: conformance.Settings{"type": "kafka", "cluster": "c", "partitions": 3, "partitioner": "source", "delivery": delivery},
				Read: func() (values [][]byte) {
					for _, r := range committed(t, addr, "conformance") {
						values = append(values, r.Value)
					}
					return values
				},
			}
		}}.Run)
	}
}

func TestSourceConformance(t *testing.T) {
	conformance.Source{ExactlyOnce: true, New: func(t *testing.T, values [][]byte) conformance.Origin {
		addr := brokertest.Start(t).Addr()
		client := connect(t, addr, kgo.ProducerBatchCompression(kgo.NoCompression()), kgo.ProducerBatchMaxBytes(64<<10))
		_, err := kadm.NewClient(client).CreateTopic(t.Context(), 6, 1, nil, "in")
		must(t, err)
		var records []*kgo.Record
		for i, value := range values {
			records = append(records, &kgo.Record{Topic: "in", Key: fmt.Append(nil, i), Value: value})
		}
		must(t, client.ProduceSync(t.Context(), records...).FirstErr())
		return conformance.Origin{
			Clusters: conformance.Settings{"c": conformance.Settings{"brokers": addr}},
			Settings: conformance.Settings{"type": "kafka", "cluster": "c"},
		}
	}}.Run(t)
}
