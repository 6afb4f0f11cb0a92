package cluster

import (
	"slices"
	"strconv"
)

// NoLeader is the leader of a partition that is offline.
const NoLeader int32 = -1

// Partition names a partition of one life of a topic.
type Partition struct {
	Topic   string
	TopicID [16]byte
	Index   int32
}

// Placement is where a partition is. Its slices are replaced, never changed.
//
// Every member of ISR and of Eligible holds all committed records. That is true
// of Eligible, the replicas that left while the ISR was below its minimum,
// because nothing is committed in that time (KIP-966).
type Placement struct {
	Replicas    []int32 // the preferred leader first
	ISR         []int32
	Eligible    []int32
	Leader      int32
	LeaderEpoch int32
	// Version rises with every change, and whenever one of the replicas restarts.
	Version int32
	// Last is the latest leader. It leads again if a power loss leaves no replica known to be whole.
	Last int32
	// Former are the replicas that have left the ISR and kept their logs, the latest to leave first.
	Former []int32
	// During a reassignment, Replicas is the union of these.
	Before, Target []int32
}

// ISRChange is a leader's request. It counts only if the placement is still at Version.
type ISRChange struct {
	Partition Partition
	Version   int32
	ISR       []int32
	Unfit     []int32 // replicas that are to be neither in sync nor eligible
}

// Damage says that a node's copy of a partition cannot be trusted.
type Damage struct {
	Partition Partition
	Node      int32
}

// Reassignment moves a partition to other nodes. An empty Target cancels one.
type Reassignment struct {
	Partition Partition
	Target    []int32
}

// Election hands a partition to its preferred replica, if that is in sync. An
// unclean one gives an offline partition to the live replica that was in sync
// last, or else to any, and may lose records.
type Election struct {
	Partition Partition
	Unclean   bool
}

func without(nodes []int32, gone ...int32) []int32 {
	return slices.DeleteFunc(slices.Clone(nodes), func(n int32) bool { return slices.Contains(gone, n) })
}

func within(nodes, allowed []int32) []int32 { return without(nodes, without(nodes, allowed...)...) }

// Adding returns the replicas that a reassignment brings in.
func (p *Placement) Adding() []int32 { return without(p.Target, p.Before...) }

// Removing returns the replicas that a reassignment takes away.
func (p *Placement) Removing() []int32 { return without(p.Before, p.Target...) }

// MinISR returns how many in-sync replicas a commit needs, given the topic's
// setting. As in Kafka, that is never more than the partition has.
func (p *Placement) MinISR(setting int) int {
	if len(p.Before) > 0 {
		return min(setting, len(p.Before))
	}
	return min(setting, len(p.Replicas))
}

// MinISR returns a topic's min.insync.replicas.
func (s *State) MinISR(t *Topic) int {
	founded := map[string]string{"min.insync.replicas": strconv.Itoa(max(s.Identity.MinISR, 1))}
	return int(Layers{Topic: t.Configs, Cluster: s.Overrides[""].Values, Static: founded}.Int("min.insync.replicas"))
}

// Placement finds a partition, unless its topic is gone.
func (s *State) Placement(id Partition) (*Placement, bool) {
	if t := s.Topics[id.Topic]; t == nil || t.ID != id.TopicID || id.Index < 0 || id.Index >= t.Partitions {
		return nil, false
	}
	return &s.Placements[id.Topic][id.Index], true
}

// own returns a topic's placements in memory that earlier states do not share.
func (s *State) own(topic string) []Placement {
	if !s.copied[topic] {
		s.copied[topic], s.Placements[topic] = true, slices.Clone(s.Placements[topic])
	}
	return s.Placements[topic]
}

func (s *State) edit(id Partition, change func(p *Placement, minISR int)) {
	if _, exists := s.Placement(id); exists {
		s.revise(&s.own(id.Topic)[id.Index], s.MinISR(s.Topics[id.Topic]), change)
	}
}

func (s *State) editAll(chosen func(*Placement) bool, change func(p *Placement, minISR int)) {
	for name, t := range s.Topics {
		setting := s.MinISR(t)
		for i := range s.Placements[name] {
			if chosen(&s.Placements[name][i]) {
				s.revise(&s.own(name)[i], setting, change)
			}
		}
	}
}

// revise makes a change and then all that follows from it.
func (s *State) revise(p *Placement, setting int, change func(*Placement, int)) {
	led := p.Leader != NoLeader
	change(p, p.MinISR(setting))
	if len(p.Target) > 0 && len(without(p.Target, p.ISR...)) == 0 {
		p.Replicas, p.Before, p.Target = p.Target, nil, nil
	}
	p.ISR, p.Eligible = within(p.Replicas, p.ISR), without(within(p.Eligible, p.Replicas), p.ISR...)
	p.Former = without(within(p.Former, p.Replicas), p.ISR...)
	if !slices.Contains(p.ISR, p.Leader) {
		if p.Leader = s.successor(p); p.Leader != NoLeader || led {
			p.lead(p.Leader)
		}
	}
	if len(p.ISR) >= p.MinISR(setting) {
		p.Eligible = nil
	}
	p.Version++
}

func (s *State) successor(p *Placement) int32 {
	candidates := slices.Concat(p.ISR, p.Eligible)
	if len(candidates) == 0 {
		candidates = within([]int32{p.Last}, p.Replicas)
	}
	if i := slices.IndexFunc(candidates, s.Live); i >= 0 {
		return candidates[i]
	}
	return NoLeader
}

func (p *Placement) lead(node int32) {
	if p.Leader, p.LeaderEpoch = node, p.LeaderEpoch+1; node == NoLeader {
		return
	}
	if p.Last, p.Eligible = node, without(p.Eligible, node); len(p.ISR) == 0 {
		p.ISR = []int32{node}
	}
}

// drop takes a replica out of the ISR.
func (p *Placement) drop(node int32, minISR int) {
	if !slices.Contains(p.ISR, node) {
		return
	}
	p.Former = append([]int32{node}, without(p.Former, node)...)
	if p.ISR = without(p.ISR, node); len(p.ISR) < minISR {
		p.Eligible = append(slices.Clone(p.Eligible), node)
	}
}

// giveUp disqualifies a damaged replica, provided that a sound one can lead.
func (p *Placement) giveUp(node int32) {
	if len(without(p.ISR, node)) > 0 {
		p.ISR, p.Eligible = without(p.ISR, node), without(p.Eligible, node)
	}
}

// changeISR raises the version even if it admits nobody, which tells the leader
// that its request has been dealt with.
func (s *State) changeISR(change ISRChange) {
	if p, exists := s.Placement(change.Partition); !exists || p.Version != change.Version {
		return
	}
	s.edit(change.Partition, func(p *Placement, minISR int) {
		leaving := without(p.ISR, change.ISR...)
		p.ISR = slices.Concat(p.ISR, slices.DeleteFunc(without(change.ISR, p.ISR...), func(n int32) bool { return !s.Live(n) }))
		for _, node := range leaving {
			p.drop(node, minISR)
		}
		p.Eligible = without(p.Eligible, change.Unfit...)
	})
}

func (s *State) elect(p *Placement, unclean bool) {
	candidates := slices.Concat(p.Former, p.Replicas)
	live := slices.IndexFunc(candidates, s.Live)
	switch {
	case unclean && p.Leader == NoLeader && live >= 0:
		p.Eligible = nil
		p.lead(candidates[live])
	case !unclean && p.Leader != p.Replicas[0] && slices.Contains(p.ISR, p.Replicas[0]):
		p.lead(p.Replicas[0])
	}
}

// reassign adds the new replicas first. The old ones go when all the new are in sync.
func (p *Placement) reassign(target []int32) {
	if len(p.Before) == 0 {
		p.Before = p.Replicas
	}
	// The replicas of an earlier reassignment stay if they are all that is left to lead.
	kept := p.Before
	if len(within(p.ISR, slices.Concat(target, kept))) == 0 {
		kept = p.Replicas
	}
	if len(target) == 0 {
		p.Replicas, p.Before, p.Target = kept, nil, nil
		return
	}
	p.Replicas, p.Target = slices.Concat(target, without(kept, target...)), target
}

// place gives a topic's new partitions their replicas, going round the nodes
// from where the last topic stopped, so that leaders spread evenly.
func (s *State) place(t *Topic, assignment [][]int32) {
	setting, factor := s.MinISR(t), max(t.Factor, 1)
	placements := s.own(t.Name)
	for i := range placements {
		s.revise(&placements[i], setting, func(*Placement, int) {}) // the minimum ISR may have changed
	}
	nodes := s.NodeIDs()
	if live := slices.DeleteFunc(slices.Clone(nodes), func(n int32) bool { return !s.Live(n) }); len(live) >= factor {
		nodes = live
	}
	for added := 0; len(placements) < int(t.Partitions); added, s.partitions = added+1, s.partitions+1 {
		p := Placement{Replicas: spread(nodes, factor, s.partitions), Leader: NoLeader, LeaderEpoch: s.FirstEpoch - 1}
		if added < len(assignment) {
			p.Replicas = assignment[added]
		}
		p.Last, p.Eligible = NoLeader, p.Replicas // an empty replica holds all that there is
		s.revise(&p, setting, func(p *Placement, _ int) {
			p.ISR = slices.DeleteFunc(slices.Clone(p.Replicas), func(n int32) bool { return !s.Live(n) })
		})
		placements = append(placements, p)
	}
	s.Placements[t.Name] = placements
}

// spread also varies the second replica, so that a dead node's partitions do not all fall to one heir.
func spread(nodes []int32, factor, turn int) []int32 {
	first := nodes[turn%len(nodes)]
	replicas, others := []int32{first}, without(nodes, first)
	for i := range min(factor-1, len(others)) {
		replicas = append(replicas, others[(turn/len(nodes)+i)%len(others)])
	}
	return replicas
}

// Grow returns the metadata of a single node as the first state of a cluster of
// the given nodes. Its partitions stay on the founder and begin to spread from there.
func (s *State) Grow(founder int32, nodes []Node, factor, minISR int) *State {
	seed := s.Apply()
	seed.Nodes, seed.FirstEpoch, seed.Identity.MinISR = map[int32]Node{}, 0, minISR
	for _, n := range nodes {
		seed.Nodes[n.ID] = n
	}
	ids, turn := seed.NodeIDs(), 0
	for _, name := range seed.TopicNames() {
		t := *seed.Topics[name]
		t.Factor = min(factor, len(ids))
		placements := make([]Placement, t.Partitions)
		for i := range placements {
			p := Placement{Replicas: []int32{founder}, Eligible: []int32{founder}, Leader: NoLeader, LeaderEpoch: s.FirstEpoch, Last: founder}
			p.reassign(spread(ids, t.Factor, turn))
			placements[i], turn = p, turn+1
		}
		seed.Topics[name], seed.Placements[name] = &t, placements
	}
	return seed
}
