package tap

import (
	"bufio"
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"strconv"
	"sync/atomic"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"lifeboat/internal/kafkaclient"
)

// maxLine is the longest line that can become a record.
const maxLine = 32 << 20

// A Producer writes lines to a topic, each as one record. Blank lines are passed over.
type Producer struct {
	Topic string
	// Partition is the one to write to, or -1 to choose by key as the Java client does.
	Partition int32
	Headers   []kgo.RecordHeader
	Format    Format
}

// Run returns how many records the cluster has acknowledged.
func (p *Producer) Run(ctx context.Context, cluster kafkaclient.Config, in io.Reader) (int64, error) {
	options := []kgo.Opt{
		kgo.DefaultProduceTopic(p.Topic), kgo.MaxBufferedBytes(2 * maxLine),
		kgo.RecordRetries(15), // a timeout would count from each record's own timestamp
		kgo.ProducerBatchCompression(kgo.Lz4Compression()),
	}
	if p.Partition >= 0 {
		options = append(options, kgo.RecordPartitioner(kgo.ManualPartitioner()))
	}
	limit, err := p.batchLimit(ctx, cluster)
	if err != nil {
		return 0, err
	}
	client, err := kafkaclient.New(cluster, append(options, kgo.ProducerBatchMaxBytes(limit))...)
	if err != nil {
		return 0, err
	}
	defer client.Close()

	sending, fail := context.WithCancelCause(ctx)
	defer fail(nil)
	var written atomic.Int64
	ended := make(chan error, 1)
	go func() { // a read from a terminal cannot be interrupted
		ended <- p.eachLine(in, func(number int, r *kgo.Record) error {
			client.Produce(sending, r, func(_ *kgo.Record, err error) {
				if err != nil {
					fail(fmt.Errorf("line %d: %w", number, err))
				} else {
					written.Add(1)
				}
			})
			return context.Cause(sending)
		})
	}()
	select {
	case err = <-ended:
	case <-sending.Done():
	}
	flushErr := client.Flush(ctx)
	return written.Load(), cmp.Or(context.Cause(sending), err, flushErr)
}

// batchLimit checks the topic, and returns the largest batch that it takes.
func (p *Producer) batchLimit(ctx context.Context, cluster kafkaclient.Config) (int32, error) {
	client, err := kafkaclient.New(cluster)
	if err != nil {
		return 0, err
	}
	defer client.Close()
	meta, err := client.Metadata(ctx, []string{p.Topic})
	if err != nil {
		return 0, err
	}
	if _, _, err := meta.Leader(p.Topic, max(p.Partition, 0)); err != nil && !errors.Is(err, kerr.LeaderNotAvailable) {
		return 0, fmt.Errorf("%s/%d: %w; see 'lifeboat topics --help' to list or create topics", p.Topic, max(p.Partition, 0), err)
	}
	limit := int64(1_000_012) // Kafka's lowest default, for a user who may not read configs
	described, _ := client.Admin.DescribeTopicConfigs(ctx, p.Topic)
	for _, topic := range described {
		for _, c := range topic.Configs {
			if n, err := strconv.ParseInt(c.MaybeValue(), 10, 32); err == nil && c.Key == "max.message.bytes" {
				limit = n
			}
		}
	}
	return int32(min(max(limit, 512), maxLine)), nil
}

func (p *Producer) eachLine(in io.Reader, send func(number int, r *kgo.Record) error) error {
	lines := bufio.NewScanner(transform.NewReader(in, unicode.BOMOverride(transform.Nop)))
	lines.Buffer(make([]byte, 64<<10), maxLine)
	number := 1
	for ; lines.Scan(); number++ {
		if len(lines.Bytes()) == 0 || p.Format.JSON && len(bytes.TrimSpace(lines.Bytes())) == 0 {
			continue
		}
		r, err := p.Format.read(bytes.Clone(lines.Bytes()))
		if err != nil {
			return fmt.Errorf("line %d: %w", number, err)
		}
		r.Partition, r.Headers = max(p.Partition, 0), append(r.Headers, p.Headers...)
		if err := send(number, r); err != nil {
			return err
		}
	}
	if errors.Is(lines.Err(), bufio.ErrTooLong) {
		return fmt.Errorf("line %d is longer than %d MiB", number, maxLine>>20)
	}
	return lines.Err()
}
