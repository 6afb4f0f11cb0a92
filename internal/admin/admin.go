// Package admin looks at and changes the topics and groups of any cluster, for
// the everyday commands and the console. What it returns is sorted, and a
// partition that cannot be asked shows as -1 rather than hiding the others.
package admin

import (
	"context"
	"errors"
	"fmt"

	"github.com/twmb/franz-go/pkg/kerr"

	"lifeboat/internal/kafkaclient"
)

// Unknown stands for an offset or a lag that the cluster could not give.
const Unknown = -1

// ends holds the first and next offset of each partition of some topics.
type ends struct{ first, next kafkaclient.Offsets }

func listEnds(ctx context.Context, client *kafkaclient.Client, partitions map[string][]int32) (ends, error) {
	e := ends{
		kafkaclient.ListOffsets(ctx, client, partitions, kafkaclient.LogStart),
		kafkaclient.ListOffsets(ctx, client, partitions, kafkaclient.HighWatermark),
	}
	// Kafka's own codes are about some partitions, such as those without a leader.
	if err := e.next.Err; err != nil && !e.next.Answered() && !errors.As(err, new(*kerr.Error)) {
		return e, fmt.Errorf("listing offsets: %w", err)
	}
	return e, nil
}

func (e ends) of(topic string, partition int32) (first, next int64) {
	return known(e.first.Of(topic, partition)), known(e.next.Of(topic, partition))
}

func known(offset int64, err error) int64 {
	if err != nil {
		return Unknown
	}
	return offset
}

// explained adds a broker's own words to its error code.
func explained(err error, message string) error {
	if err == nil || message == "" {
		return err
	}
	return fmt.Errorf("%s (%w)", message, err)
}
