package kafka

import (
	"testing"

	"lifeboat/connectors"
	"lifeboat/internal/batch"
)

func TestAWitnessTellsCleaningFromAnotherTopic(t *testing.T) {
	at := func(time int64, offsets ...int64) []byte {
		var b batch.Builder
		for _, offset := range offsets {
			b.Add(&batch.Record{Offset: offset, Timestamp: time})
		}
		return b.Finish(nil, batch.None)
	}
	stored := connectors.Position{Started: true, Offset: 10, Cursor: parseWitness(atLogStart).after(at(200, 0), false).after(at(100, 7, 8, 9), false).String()}
	topic := func(policy string, start int64) *connectors.Topic {
		return &connectors.Topic{Overrides: map[string]string{"cleanup.policy": policy}, Partitions: []connectors.Span{{Start: start, End: 20, HighWatermark: 20}}}
	}
	for name, test := range map[string]struct {
		policy    string
		fetched   [][]byte // from offset 9, and then from 0
		recreated bool
	}{
		"unchanged":                       {"delete", [][]byte{at(100, 7, 8, 9)}, false},
		"thinned without a cleaner":       {"delete", [][]byte{at(100, 7, 9)}, true},
		"thinned":                         {"compact", [][]byte{at(100, 7, 9)}, false},
		"thinned, with settings unknown":  {"", [][]byte{at(100, 7, 9)}, false},
		"other records":                   {"compact", [][]byte{at(99, 7, 8, 9)}, true},
		"fewer but later":                 {"compact", [][]byte{at(101, 9)}, true},
		"another span":                    {"compact", [][]byte{at(100, 9, 10)}, true},
		"cleaned away":                    {"compact", [][]byte{at(300, 12), at(200, 0)}, false},
		"cleaned away with all before it": {"compact", [][]byte{at(300, 12), at(300, 12)}, false},
		"cleaned away in a new topic":     {"compact", [][]byte{at(300, 12), at(201, 3)}, true},
	} {
		c, _ := newCursor(topic(test.policy, 0), 0, stored, cursorTime, true)
		recreated := false
		for i, records := range test.fetched {
			if want := []int64{9, 0}[i]; c.fetchOffset() != want {
				t.Errorf("%s: fetch %d is from offset %d", name, i, c.fetchOffset())
			}
			recreated = c.contradicts(records, 0)
		}
		if recreated != test.recreated || c.doubted {
			t.Errorf("%s: recreated is %v, and doubted %v", name, recreated, c.doubted)
		}
	}
	emptied, _ := newCursor(topic("delete", 10), 0, connectors.Position{}, cursorTime, true)
	for start, recreated := range map[int64]bool{0: true, 10: false, 15: false} {
		if _, jump := newCursor(topic("delete", start), 0, emptied.position, cursorTime, true); (jump != nil) != recreated {
			t.Errorf("a log that started at 10 and now starts at %d gives %v", start, jump)
		}
	}
}
