package workers

import (
	"fmt"
	"slices"
	"testing"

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

func TestANewerMessageIsRefused(t *testing.T) {
	for _, message := range []string{`{"version":2}`, ``, `{"version":1,"running":"x"}`} {
		if decode([]byte(message), new(offer)) == nil {
			t.Errorf("%q was accepted", message)
		}
	}
}
