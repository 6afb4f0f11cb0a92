package engine

import (
	"testing"
	"time"

	"pgregory.net/rapid"

	"lifeboat/connectors"
)

func inventoryOf(at time.Time, id byte, ends ...int64) (*connectors.Inventory, connectors.Positions) {
	topic, starts := connectors.Topic{Name: "t", ID: connectors.TopicID{id}}, connectors.Positions{}
	for i, end := range ends {
		topic.Partitions = append(topic.Partitions, connectors.Span{End: end})
		starts[connectors.Partition{Topic: "t", Index: int32(i)}] = connectors.Position{}
	}
	return &connectors.Inventory{Time: at, Topics: []connectors.Topic{topic}}, starts
}

func movedTo(id byte, offsets ...int64) connectors.Positions {
	moved := connectors.Positions{}
	for i, offset := range offsets {
		moved[connectors.Partition{Topic: "t", Index: int32(i)}] = connectors.Position{Started: true, Offset: offset, TopicID: connectors.TopicID{id}}
	}
	return moved
}

// The point never claims a record that is not saved, and reaches the last inventory once all are.
func TestTheRecoveryPointIsNeverTooLate(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		var tr tracker
		now, ends, saved := time.Unix(1000, 0), []int64{0}, []int64{0}
		endsAt := map[time.Time][]int64{}
		for range rapid.IntRange(1, 150).Draw(t, "steps") {
			if now = now.Add(time.Second); len(ends) < 4 && rapid.IntRange(0, 9).Draw(t, "grow") == 0 {
				ends, saved = append(ends, 0), append(saved, 0)
			}
			for i := range ends {
				ends[i] += rapid.Int64Range(0, 9).Draw(t, "written")
				saved[i] = min(ends[i], saved[i]+rapid.Int64Range(0, 6).Draw(t, "saved"))
			}
			inv, starts := inventoryOf(now, 1, ends...)
			endsAt[now] = append([]int64(nil), ends...)
			tr.survey(inv, starts, connectors.Shard{}, false)
			tr.flushed(movedTo(1, saved...), nil)
			for i, end := range endsAt[tr.point()] {
				if saved[i] < end {
					t.Fatalf("partition %d ended at %d at the point, but only %d is saved", i, end, saved[i])
				}
			}
			if n := len(tr.parts[connectors.Partition{Topic: "t"}].marks); n > mostMarks {
				t.Fatalf("%d marks are kept", n)
			}
		}
		if tr.flushed(movedTo(1, ends...), nil); !tr.point().Equal(now) {
			t.Fatalf("with all saved the point is %v, want %v", tr.point(), now)
		}
	})
}

func TestWhatHoldsTheRecoveryPointBack(t *testing.T) {
	first, second := time.Unix(1000, 0), time.Unix(1002, 0)
	zero := connectors.Partition{Topic: "t"}
	for name, then := range map[string]func(*tracker){
		"a partition that the sink holds back": func(tr *tracker) {
			inv, starts := inventoryOf(second, 1, 20)
			tr.survey(inv, starts, connectors.Shard{}, false)
			tr.flushed(movedTo(1, 20), map[connectors.Partition]string{zero: "stuck"})
		},
		"a recreated topic that is shorter than the old position": func(tr *tracker) {
			inv, starts := inventoryOf(second, 2, 3)
			tr.survey(inv, starts, connectors.Shard{}, false)
		},
		"records behind an open transaction": func(tr *tracker) {
			inv, starts := inventoryOf(second, 1, 10)
			inv.Topics[0].Partitions[0].HighWatermark = 500
			tr.survey(inv, starts, connectors.Shard{}, false)
		},
		"a partition without a leader": func(tr *tracker) {
			inv, starts := inventoryOf(second, 1, 0)
			inv.Topics[0].Partitions[0].Unavailable = true
			tr.survey(inv, starts, connectors.Shard{}, false)
		},
	} {
		var tr tracker
		inv, starts := inventoryOf(first, 1, 10)
		tr.survey(inv, starts, connectors.Shard{}, true)
		tr.flushed(movedTo(1, 10), nil)
		before := tr.point()
		if then(&tr); !before.Equal(first) || !tr.point().Equal(first) {
			t.Errorf("%s: the point went from %v to %v, want it to stay at %v", name, before, tr.point(), first)
		}
	}
}

func TestATransactionThatOutlastsARunHoldsThePointBack(t *testing.T) {
	var tr tracker
	for night, c := range []struct{ end, watermark, want int64 }{{10, 12, 0}, {20, 25, 1}, {20, 90, 1}, {20, 90, 1}, {95, 95, 4}} {
		inv, starts := inventoryOf(time.Unix(int64(night), 0), 1, c.end)
		inv.Topics[0].Partitions[0].HighWatermark = c.watermark
		if tr.survey(inv, starts, connectors.Shard{}, true); tr.pointAtEnd().Unix() != c.want {
			t.Errorf("after night %d the point is night %d, want %d", night, tr.pointAtEnd().Unix(), c.want)
		}
	}
}
