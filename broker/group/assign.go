package group

import (
	"bytes"
	"cmp"
	"encoding/hex"
	"slices"

	"lifeboat/broker/cluster"
)

// topicID is stored as text, which is far shorter than JSON's list of numbers.
type topicID [16]byte

func (id topicID) MarshalText() ([]byte, error) { return hex.AppendEncode(nil, id[:]), nil }

func (id *topicID) UnmarshalText(text []byte) error {
	raw, err := hex.DecodeString(string(text))
	copy(id[:], raw)
	return err
}

type topicPartition struct {
	Topic     topicID
	Partition int32
}

func (p topicPartition) compare(other topicPartition) int {
	return cmp.Or(bytes.Compare(p.Topic[:], other.Topic[:]), cmp.Compare(p.Partition, other.Partition))
}

// candidate is a member as an assignor sees it.
type candidate struct {
	topics   []*cluster.Topic
	previous []topicPartition
}

// assignors give every partition of a subscribed topic to one of its subscribers.
var assignors = map[string]func([]candidate) [][]topicPartition{"uniform": assignUniform, "range": assignRange}

// audience is a topic and the candidates that subscribe to it.
type audience struct {
	*cluster.Topic
	members []int
}

// audiences lists the topics, those with the fewest subscribers first.
func audiences(candidates []candidate) []*audience {
	byID := map[topicID]*audience{}
	var all []*audience
	for i, c := range candidates {
		for _, t := range c.topics {
			if byID[t.ID] == nil {
				byID[t.ID] = &audience{Topic: t}
				all = append(all, byID[t.ID])
			}
			byID[t.ID].members = append(byID[t.ID].members, i)
		}
	}
	slices.SortStableFunc(all, func(a, b *audience) int { return cmp.Compare(len(a.members), len(b.members)) })
	return all
}

// assignRange cuts each topic into runs, so that equal topics are split alike and can be joined.
func assignRange(candidates []candidate) [][]topicPartition {
	targets := make([][]topicPartition, len(candidates))
	for _, a := range audiences(candidates) {
		for p := range a.Partitions {
			owner := a.members[int(p)*len(a.members)/int(a.Partitions)]
			targets[owner] = append(targets[owner], topicPartition{a.ID, p})
		}
	}
	return targets
}

// assignUniform leaves partitions where they are, unless another subscriber has
// at least two fewer than their owner.
func assignUniform(candidates []candidate) [][]topicPartition {
	owner, load := map[topicPartition]int{}, make([]int, len(candidates))
	for i, c := range candidates {
		size := map[topicID]int32{}
		for _, t := range c.topics {
			size[t.ID] = t.Partitions
		}
		for _, p := range c.previous {
			if p.Partition < size[p.Topic] {
				owner[p] = i
				load[i]++
			}
		}
	}
	topics := audiences(candidates)
	for place(topics, owner, load) {
	}
	targets := make([][]topicPartition, len(candidates))
	for p, i := range owner {
		targets[i] = append(targets[i], p)
	}
	return targets
}

// place gives out the partitions that have no owner. If there are none, it
// evens out the load, taking only from the busiest members that can give, so
// that no partition moves needlessly. It reports whether it changed anything.
func place(topics []*audience, owner map[topicPartition]int, load []int) bool {
	idlest := func(a *audience) int {
		return slices.MinFunc(a.members, func(x, y int) int { return cmp.Compare(load[x], load[y]) })
	}
	placed, busiest := false, 0
	for _, a := range topics {
		least := load[idlest(a)]
		for n := range a.Partitions {
			if from, ok := owner[topicPartition{a.ID, n}]; !ok {
				to := idlest(a)
				owner[topicPartition{a.ID, n}], placed = to, true
				load[to]++
			} else if load[from] > least+1 {
				busiest = max(busiest, load[from])
			}
		}
	}
	if placed || busiest == 0 {
		return placed
	}
	// Far from even, take a share of the surplus at once rather than one partition a round.
	floor := busiest - max((busiest-mean(load))/2, 1)
	for _, a := range topics {
		for n := range a.Partitions {
			if from := owner[topicPartition{a.ID, n}]; load[from] > floor {
				if to := idlest(a); load[from] > load[to]+1 {
					owner[topicPartition{a.ID, n}] = to
					load[from]--
					load[to]++
				}
			}
		}
	}
	return true
}

func mean(numbers []int) int {
	sum := 0
	for _, n := range numbers {
		sum += n
	}
	return sum / len(numbers)
}
