package admin

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"math"
	"slices"
	"strconv"
	"strings"
	"time"

	"lifeboat/connectors"
	"lifeboat/internal/kafkaclient"
)

// A Place is a point in a partition as a user names it: start, end, an offset or
// a time. The zero value is the start. It is a pflag.Value.
type Place struct {
	text   string
	offset int64
	at     time.Time
	// exact is set for an offset, which must lie within the partition.
	exact bool
}

// Set reads a place.
func (p *Place) Set(text string) error {
	*p = Place{text: text}
	offset, offsetErr := strconv.ParseInt(text, 10, 64)
	at, timeErr := time.Parse(time.RFC3339, text)
	switch word := strings.ToLower(text); {
	case word == "start" || word == "earliest":
	case word == "end" || word == "latest":
		p.offset = math.MaxInt64
	case offsetErr == nil && offset >= 0:
		p.offset, p.exact = offset, true
	case timeErr == nil:
		p.at = at
	default:
		return errors.New("use start, end, an offset, or a time with its zone such as 2026-05-01T08:00:00Z")
	}
	return nil
}

func (p *Place) String() string { return cmp.Or(p.text, "start") }

// Type names the flag's kind in help.
func (*Place) Type() string { return "place" }

// Resolve finds the place in each of a topic's partitions. A time gives the
// first record at or after it, or else the end.
func (p *Place) Resolve(ctx context.Context, client *kafkaclient.Client, topic string, spans map[int32]connectors.Span) (map[int32]int64, error) {
	var byTime kafkaclient.Offsets
	indexes := slices.Sorted(maps.Keys(spans))
	if !p.at.IsZero() {
		byTime = kafkaclient.ListOffsets(ctx, client, map[string][]int32{topic: indexes}, kafkaclient.Edge{Timestamp: max(p.at.UnixMilli(), 0)})
	}
	offsets := make(map[int32]int64, len(spans))
	for _, index := range indexes {
		span, offset := spans[index], p.offset
		if !p.at.IsZero() {
			var err error
			if offset, err = byTime.Of(topic, index); err != nil {
				return nil, fmt.Errorf("looking up %s in %s/%d: %w", p, topic, index, err)
			} else if offset < 0 {
				offset = span.End
			}
		}
		offsets[index] = min(max(offset, span.Start), span.End)
		if p.exact && offsets[index] != offset {
			return nil, fmt.Errorf("%s/%d has no offset %d: it starts at %d and ends at %d; choose partitions with --partitions", topic, index, offset, span.Start, span.End)
		}
	}
	return offsets, nil
}

// Choose returns the spans of the wanted partitions, or of all if none is named.
func Choose(topic string, spans []connectors.Span, wanted []int32) (map[int32]connectors.Span, error) {
	for _, index := range wanted {
		if index < 0 || int(index) >= len(spans) {
			return nil, fmt.Errorf("topic %s has no partition %d: they run from 0 to %d", topic, index, len(spans)-1)
		}
	}
	chosen := map[int32]connectors.Span{}
	for index, span := range spans {
		if len(wanted) > 0 && !slices.Contains(wanted, int32(index)) {
			continue
		}
		if span.Unavailable {
			return nil, fmt.Errorf("%s/%d has no leader", topic, index)
		}
		chosen[int32(index)] = span
	}
	return chosen, nil
}
