//go:build interop

package clients_test

import (
	"context"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/IBM/sarama"

	h "lifeboat/integration/harness"
)

// Sarama picks request versions by the Kafka version that it is told, so old ones reach old requests.
func TestSarama(t *testing.T) {
	t.Parallel()
	for _, version := range []sarama.KafkaVersion{sarama.V2_1_0_0, sarama.V2_8_0_0, sarama.MaxVersion} {
		t.Run(version.String(), func(t *testing.T) {
			s := saramaRun{t: t, c: broker(t), version: version, topic: h.Name("sarama"), start: time.Now().Add(-time.Minute)}
			admin, err := sarama.NewClusterAdmin(strings.Split(s.c.Addr, ","), s.config())
			h.Check(t, err)
			defer admin.Close()
			h.Check(t, admin.CreateTopic(s.topic, &sarama.TopicDetail{NumPartitions: 1, ReplicationFactor: 1}, false))
			s.produce()
			s.transact()
			equal(t, "the group's records", s.consume(4), "[none gzip snappy lz4]")
			equal(t, "the next member's records", s.consume(2), "[zstd committed]")
			shows(t, s.c, s.topic, 0, "none", "gzip", "snappy", "lz4", "zstd", "committed")

			groups, err := admin.DescribeConsumerGroups([]string{s.topic})
			h.Check(t, err)
			equal(t, "the group's state", groups[0].State, "Empty")
			topics, err := admin.ListTopics()
			h.Check(t, err)
			equal(t, "partitions", topics[s.topic].NumPartitions, 1)
			h.Check(t, admin.DeleteConsumerGroup(s.topic))
			h.Check(t, admin.DeleteTopic(s.topic))
		})
	}
}

type saramaRun struct {
	t       *testing.T
	c       *h.Cluster
	version sarama.KafkaVersion
	topic   string
	start   time.Time
}

func (s saramaRun) config() *sarama.Config {
	config := sarama.NewConfig()
	config.Version = s.version
	config.Metadata.AllowAutoTopicCreation, config.Metadata.Retry.Max = false, 100
	config.Net.MaxOpenRequests = 1
	config.Producer.Idempotent, config.Producer.RequiredAcks, config.Producer.Return.Successes = true, sarama.WaitForAll, true
	config.Consumer.IsolationLevel, config.Consumer.Offsets.Initial = sarama.ReadCommitted, sarama.OffsetOldest
	config.Consumer.MaxWaitTime = 100 * time.Millisecond
	return config
}

func (s saramaRun) produce() {
	for codec := sarama.CompressionNone; codec <= sarama.CompressionZSTD; codec++ {
		config := s.config()
		config.Producer.Compression = codec
		client, err := sarama.NewClient(strings.Split(s.c.Addr, ","), config)
		h.Check(s.t, err)
		producer, err := sarama.NewSyncProducerFromClient(client)
		h.Check(s.t, err)
		at := s.start.Add(time.Duration(codec) * time.Second)
		_, offset, err := producer.SendMessage(&sarama.ProducerMessage{Topic: s.topic, Value: sarama.StringEncoder(codec.String()), Timestamp: at})
		h.Check(s.t, err)
		equal(s.t, "the acknowledged offset", offset, int64(codec))
		found, err := client.GetOffset(s.topic, 0, at.UnixMilli()-1)
		h.Check(s.t, err)
		equal(s.t, "a lookup by time", found, offset)
		h.Check(s.t, producer.Close())
		h.Check(s.t, client.Close())
	}
}

func (s saramaRun) transact() {
	config := s.config()
	config.Producer.Transaction.ID = s.topic
	producer, err := sarama.NewSyncProducer(strings.Split(s.c.Addr, ","), config)
	h.Check(s.t, err)
	defer producer.Close()
	for i, end := range []func() error{producer.AbortTxn, producer.CommitTxn} {
		h.Check(s.t, producer.BeginTxn())
		_, _, err := producer.SendMessage(&sarama.ProducerMessage{Topic: s.topic, Value: sarama.StringEncoder([]string{"aborted", "committed"}[i])})
		h.Check(s.t, err)
		h.Check(s.t, end())
	}
}

// consume joins the group, takes n records, commits them and leaves.
func (s saramaRun) consume(n int) string {
	group, err := sarama.NewConsumerGroup(strings.Split(s.c.Addr, ","), s.topic, s.config())
	h.Check(s.t, err)
	defer group.Close()
	ctx, done := context.WithCancel(h.Context(s.t))
	defer done()
	handler := &taker{left: n, done: done}
	h.Check(s.t, group.Consume(ctx, []string{s.topic}, handler))
	return fmt.Sprint(handler.values)
}

type taker struct {
	left   int
	done   func()
	values []string
}

func (*taker) Setup(sarama.ConsumerGroupSession) error   { return nil }
func (*taker) Cleanup(sarama.ConsumerGroupSession) error { return nil }

func (k *taker) ConsumeClaim(session sarama.ConsumerGroupSession, claim sarama.ConsumerGroupClaim) error {
	defer k.done()
	for message := range claim.Messages() {
		k.values = append(k.values, string(message.Value))
		session.MarkMessage(message, "")
		if k.left--; k.left == 0 {
			break
		}
	}
	return nil
}
