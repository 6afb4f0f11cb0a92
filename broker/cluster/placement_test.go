package cluster

import "testing"

func TestAnUncleanElectionGoesToTheReplicaThatWasInSyncLast(t *testing.T) {
	start := func(id int32, run, store string) Command {
		return Command{Register: &Node{ID: id, Run: run, Store: store}}
	}
	stop := func(id int32) Command { return Command{Presence: &Presence{Node: id, Run: "first", Status: Stopped}} }
	partition := Partition{Topic: "t"}
	down := new(State).Apply(start(1, "first", "own"), start(2, "first", "own"), start(3, "first", "own"),
		Command{Topic: &Topic{Name: "t", Partitions: 1, Factor: 3}, Assignment: [][]int32{{1, 2, 3}}},
		stop(2), stop(3), stop(1), start(1, "second", "wiped"))
	for name, c := range map[string]struct {
		back []Command
		want int32
	}{
		"both others are back":   {[]Command{start(2, "second", "own"), start(3, "second", "own")}, 3},
		"the later one is wiped": {[]Command{start(2, "second", "own"), start(3, "second", "wiped")}, 2},
		"no other is back":       {nil, 1},
	} {
		s := down.Apply(c.back...)
		if p, _ := s.Placement(partition); p.Leader != NoLeader {
			t.Fatalf("%s: node %d leads without an election", name, p.Leader)
		}
		if p, _ := s.Apply(Command{Elect: &Election{partition, true}}).Placement(partition); p.Leader != c.want {
			t.Errorf("%s: node %d was elected, want %d", name, p.Leader, c.want)
		}
	}
}
