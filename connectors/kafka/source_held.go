package kafka

import (
	"context"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"

	"lifeboat/connectors"
)

// A hold is an open transaction keeping a partition's readable end in place.
type hold struct {
	end   int64
	since time.Time
	// told is the age at which the user last heard of it.
	told time.Duration
}

// reportHolds tells of open transactions: at once in a run that ends, and
// otherwise after a minute and at each doubling of that. It takes what it
// returned for the last inventory.
func (s *source) reportHolds(ctx context.Context, inv *connectors.Inventory, before map[connectors.Partition]hold) map[connectors.Partition]hold {
	holds := map[connectors.Partition]hold{}
	due := map[connectors.Partition]connectors.Span{}
	var asked kadm.TopicsSet
	for _, topic := range inv.Topics {
		for index, span := range topic.Partitions {
			if span.HighWatermark <= span.End {
				continue
			}
			p := connectors.Partition{Topic: topic.Name, Index: int32(index)}
			h, known := before[p]
			if !known || h.end != span.End {
				h = hold{end: span.End, since: inv.Time}
			}
			if age := inv.Time.Sub(h.since); s.env.Once || age > max(time.Minute, 2*h.told) {
				h.told, due[p] = age, span
				asked.Add(p.Topic, p.Index)
			}
			holds[p] = h
		}
	}
	if len(due) == 0 {
		return holds
	}
	// Without an answer, as before Kafka 3.0, the age is counted from the first sighting.
	producers, _ := s.client.Admin.DescribeProducers(ctx, asked)
	for p, span := range due {
		since := holds[p].since
		for _, producer := range producers[p.Topic].Partitions[p.Index].ActiveProducers {
			if wrote := time.UnixMilli(producer.LastTimestamp); producer.CurrentTxnStartOffset == span.End && wrote.Before(since) {
				since = wrote
			}
		}
		s.env.Report.Addf(connectors.Note, "%s: an open transaction has held back offsets %d to %d for at least %s; they are read once it ends",
			p, span.End, span.HighWatermark-1, inv.Time.Sub(since).Round(time.Second))
	}
	return holds
}
