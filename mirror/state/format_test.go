package state

import (
	"encoding/json"
	"os"
	"reflect"
	"testing"

	"github.com/google/go-cmp/cmp"

	"lifeboat/connectors"
)

// openFixture reads a segment of a state topic from Apache Kafka. Users' clusters hold the like, so
// it is never made again: a new format gets a fixture of its own.
//
// The source's orders/0 had 80 one-record transactions, and orders/1 20 records, of which the first 15
// were deleted after the mirror "standby" had copied 10. Then came the mirror "loose", without
// transactions and failed over; a restore; the kafka sink "copy"; and an aborted and an open transaction.
func openFixture(t *testing.T) *Store {
	segment, err := os.ReadFile("testdata/v1.segment")
	must(t, err)
	batches, err := split(segment)
	must(t, err)
	s := NewWithMaps(nil)
	for _, b := range batches {
		must(t, s.consume(b))
	}
	return s
}

func expect[T any](t *testing.T, what string, got, want T) {
	t.Helper()
	if diff := cmp.Diff(want, got); diff != "" {
		t.Errorf("%s (-want +got):\n%s", what, diff)
	}
}

func get[T any](t *testing.T, s *Store, key Key[T]) T {
	t.Helper()
	v, ok, err := Get(s, key)
	if !ok || err != nil {
		t.Fatalf("%s: found %v, %v", key, ok, err)
	}
	return v
}

func TestVersion1StillOpens(t *testing.T) {
	s, orders := openFixture(t), connectors.Partition{Topic: "orders"}
	expect(t, "the owner of orders", get(t, s, TopicKey("orders")).Pipeline, "standby")
	expect(t, "the transactional id", get(t, s, RunKey("standby")).TransactionalID, "lifeboat-mirror-standby")
	expect(t, "the commit", get(t, s, CommitKey(orders, "billing/eu")), Commit{Serial: 1, Source: 21, Sent: 11, Replaced: 11})
	expect(t, "the gaps", get(t, s, PartitionKey("orders", 1)).Gaps, []connectors.Break{{Kind: connectors.Gap, From: 10, To: 15}})
	expect(t, "the failover is done", get(t, s, FailoverKey("loose")).Done, true)
	expect(t, "the plan", get(t, s, TopicKey("restored")).Plan, &Plan{Snapshot: "20270102-150814-q4gzwd", Spans: "9409dc26a85153347478c5d6"})
	positions, err := s.Positions("copy")
	must(t, err)
	expect(t, "the sink's position", positions[orders].Offset, 160)

	for _, c := range []struct {
		topic          string
		index          int32
		source, target int64
	}{
		{"orders", 0, 0, 0}, {"orders", 0, 21, 11}, {"orders", 0, 138, 69}, {"orders", 0, 139, 71}, {"orders", 0, 160, 81},
		{"orders", 1, 9, 9}, {"orders", 1, 12, 11}, {"loose.orders", 0, 139, 70}, {"restored", 0, 157, 79}, {"restored", 1, 17, 2},
	} {
		record := get(t, s, TopicKey(c.topic))
		p, err := s.Partition(c.topic, &record, c.index)
		must(t, err)
		if got, err := s.Translate(t.Context(), c.topic, &record, c.index, &p, c.source); err != nil || got != c.target {
			t.Errorf("%+v: got %d, %v", c, got, err)
		}
	}
}

// A field that was renamed or dropped would be read as zero without any error.
func TestNoFieldOfVersion1IsLost(t *testing.T) {
	types := map[string]any{
		"topic": Topic{}, "partition": Partition{}, "commit": Commit{}, "run": Run{}, "beat": Beat{},
		"failover": Failover{}, "position": connectors.Positions{}, "owner": "", "shards": Shards{},
	}
	s := openFixture(t)
	expect(t, "kinds of record", len(s.entries), len(types))
	for kind, entries := range s.entries {
		for key, e := range entries {
			typed := reflect.New(reflect.TypeOf(types[kind])).Interface()
			must(t, json.Unmarshal(e.value, typed))
			written, err := json.Marshal(typed)
			must(t, err)
			var stored, again any
			must(t, json.Unmarshal(e.value, &stored))
			must(t, json.Unmarshal(written, &again))
			expect(t, key, again, stored)
		}
	}
}
