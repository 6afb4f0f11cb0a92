// Package admin looks at and changes the topics and groups of any cluster, for
// the everyday commands and the console. What it returns is sorted, and a
// partition that cannot be asked shows as -1 rather than hiding the others.
package admin

import (
	"context"
	"errors"
	"fmt"

	"github.com/twmb/franz-go/pkg/kadm"

	"lifeboat/internal/kafkaclient"
)

// Unknown stands for an offset or a lag that the cluster could not give.
const Unknown = -1

// ends holds the first and next offset of each partition of some topics.
type ends struct{ first, next kadm.ListedOffsets }

func listEnds(ctx context.Context, client *kafkaclient.Client, topics []string) (e ends, err error) {
	if len(topics) == 0 {
		return e, nil // kadm would take that for all topics
	}
	if e.first, err = client.Admin.ListStartOffsets(ctx, topics...); whole(err) == nil {
		e.next, err = client.Admin.ListEndOffsets(ctx, topics...)
	}
	if err := whole(err); err != nil {
		return e, fmt.Errorf("listing offsets: %w", err)
	}
	return e, nil
}

// whole drops an error that leaves other brokers' answers usable.
func whole(err error) error {
	if shards, ok := errors.AsType[*kadm.ShardErrors](err); ok && !shards.AllFailed {
		return nil
	}
	return err
}

func (e ends) of(topic string, partition int32) (first, next int64) {
	return offsetOf(e.first, topic, partition), offsetOf(e.next, topic, partition)
}

func offsetOf(listed kadm.ListedOffsets, topic string, partition int32) int64 {
	if o, ok := listed.Lookup(topic, partition); ok && o.Err == nil {
		return o.Offset
	}
	return Unknown
}

// explained adds a broker's own words to its error code.
func explained(err error, message string) error {
	if err == nil || message == "" {
		return err
	}
	return fmt.Errorf("%s (%w)", message, err)
}
