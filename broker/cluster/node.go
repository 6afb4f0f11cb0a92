package cluster

import (
	"maps"
	"slices"
)

// Status says whether a node may hold a place in an in-sync set.
type Status int8

// A silent node comes back with its next heartbeat, a stopped one only by registering again.
const (
	Stopped Status = iota
	Silent
	Live
)

// Node is one broker.
type Node struct {
	ID     int32
	Host   string // where clients reach it
	Port   int32
	Peer   string // where other nodes do
	Voter  string // its name in Raft, which a wiped node does not keep
	Run    string // drawn at each start
	Store  string // drawn when its logs were made
	Losses int32  // how often that store may have lost acknowledged records
	Status Status
}

// Presence changes the status of one run of a node.
type Presence struct {
	Node   int32
	Run    string
	Status Status
}

// Live reports whether a node is up.
func (s *State) Live(node int32) bool { return s.Nodes[node].Status == Live }

// NodeIDs returns every node's id, sorted.
func (s *State) NodeIDs() []int32 { return slices.Sorted(maps.Keys(s.Nodes)) }

// register admits a new run of a node. Whatever it led gets a new epoch, since
// the node may have lost records that its followers have.
func (s *State) register(n Node) {
	old := s.Nodes[n.ID]
	if old.Run == n.Run {
		return
	}
	wiped := old.Store != n.Store
	n.Status = Live
	s.Nodes[n.ID] = n
	s.editAll(func(p *Placement) bool { return slices.Contains(p.Replicas, n.ID) }, func(p *Placement, minISR int) {
		p.drop(n.ID, minISR)
		if wiped || old.Losses != n.Losses {
			p.Eligible = without(p.Eligible, n.ID)
		}
		if wiped {
			p.Former = without(p.Former, n.ID)
		}
		if wiped && p.Last == n.ID && len(p.Replicas) > 1 {
			p.Last = NoLeader
		}
	})
}

func (s *State) setPresence(change Presence) {
	n := s.Nodes[change.Node]
	if n.Run != change.Run || n.Status == Stopped || n.Status == change.Status {
		return
	}
	n.Status = change.Status
	s.Nodes[n.ID] = n
	s.editAll(func(p *Placement) bool { return slices.Contains(p.Replicas, n.ID) }, func(p *Placement, minISR int) {
		if n.Status != Live {
			p.drop(n.ID, minISR)
		}
	})
}

// Elections returns the unclean ones that topics ask for and, with rebalance,
// those that give partitions back to their preferred nodes.
func (s *State) Elections(rebalance bool) []Command {
	var commands []Command
	for name, t := range s.Topics {
		for i := range s.Placements[name] {
			p := &s.Placements[name][i]
			unclean := p.Leader == NoLeader && slices.ContainsFunc(p.Replicas, s.Live) && Layers{Topic: t.Configs}.Bool("unclean.leader.election.enable")
			if unclean || rebalance && p.Leader != p.Replicas[0] && slices.Contains(p.ISR, p.Replicas[0]) {
				commands = append(commands, Command{Elect: &Election{Partition{name, t.ID, int32(i)}, unclean}})
			}
		}
	}
	return commands
}
