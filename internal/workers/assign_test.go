package workers

import (
	"fmt"
	"slices"
	"testing"
	"time"

	"pgregory.net/rapid"
)

// However workers come and go, no shard is given to one while another runs it,
// two rounds settle on an even deal, and a third changes nothing.
func TestDealsSettleWithoutOverlap(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		count := rapid.IntRange(1, 20).Draw(t, "shards")
		offers := map[string]offer{}
		round := func() (changed bool) {
			shares := assign(count, offers)
			for name, given := range shares {
				for other, o := range offers {
					if other != name && slices.ContainsFunc(given.Shards, func(s int) bool { return slices.Contains(o.Running, s) }) {
						t.Fatalf("%s is given %v while %s runs %v", name, given.Shards, other, o.Running)
					}
				}
			}
			for name, given := range shares {
				changed = changed || !slices.Equal(offers[name].Running, given.Shards)
				offers[name] = offer{Running: given.Shards}
			}
			return changed
		}
		for _, step := range rapid.SliceOfN(rapid.SliceOfN(rapid.IntRange(0, 6), 1, 3), 1, 12).Draw(t, "steps") {
			for _, n := range step {
				name := fmt.Sprint("worker", n)
				if _, there := offers[name]; there && len(offers) > 1 {
					delete(offers, name)
				} else if !there {
					offers[name] = offer{}
				}
			}
			round()
			round()
			var all []int
			for name, o := range offers {
				if n := len(o.Running); n < count/len(offers) || n > count/len(offers)+1 {
					t.Fatalf("%s has %d of %d shards among %d workers", name, n, count, len(offers))
				}
				all = append(all, o.Running...)
			}
			if slices.Sort(all); len(all) != count || len(slices.Compact(all)) != count {
				t.Fatalf("the deal of %d shards is %v", count, offers)
			}
			if round() {
				t.Fatal("a settled deal changed")
			}
		}
	})
}

func TestAShardClaimedTwiceStaysWithOne(t *testing.T) {
	shares := assign(2, map[string]offer{"a": {Running: []int{0, 7, -1}}, "b": {Running: []int{0}}})
	if a, b := shares["a"].Shards, shares["b"].Shards; !slices.Equal(a, []int{0}) || !slices.Equal(b, []int{1}) {
		t.Errorf("a has %v and b has %v", a, b)
	}
}

func TestTheWholeIsAsFarBehindAsItsWorstShard(t *testing.T) {
	at := func(seconds int64, shards ...int) offer {
		return offer{Report: Report{Shards: shards, RecoveryPoint: time.Unix(seconds, 0)}}
	}
	for name, c := range map[string]struct {
		offers map[string]offer
		want   time.Time
	}{
		"beside an idle worker":    {map[string]offer{"a": {}, "b": at(9, 0), "c": at(5, 1, 2)}, time.Unix(5, 0)},
		"a shard without a worker": {map[string]offer{"a": at(9, 0), "b": at(5, 0, 1)}, time.Time{}},
		"a shard without a point":  {map[string]offer{"a": {Report: Report{Shards: []int{0}}}, "b": at(5, 1, 2)}, time.Time{}},
	} {
		if got := combine(3, c.offers).RecoveryPoint; !got.Equal(c.want) {
			t.Errorf("%s: the point is %v, want %v", name, got, c.want)
		}
	}
}

func TestANewerMessageIsRefused(t *testing.T) {
	for _, message := range []string{`{"version":2}`, ``, `{"version":1,"running":"x"}`} {
		if decode([]byte(message), new(offer)) == nil {
			t.Errorf("%q was accepted", message)
		}
	}
}
