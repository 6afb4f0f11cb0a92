package quorum

import (
	"context"
	"slices"
	"sync"
	"time"

	"github.com/hashicorp/raft"

	"lifeboat/broker/cluster"
	"lifeboat/broker/peer"
)

type heartbeat struct {
	Node int32
	Run  string
}

const heartbeatMethod = peer.Method[heartbeat, bool]("heartbeat")

// heartbeats is when the controller last heard from each node.
type heartbeats struct {
	mu   sync.Mutex
	last map[int32]heard
}

type heard struct {
	run string
	at  time.Time
}

func (h *heartbeats) note(node int32, run string) {
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.last == nil {
		h.last = map[int32]heard{}
	}
	h.last[node] = heard{run, time.Now()}
}

func (h *heartbeats) of(n cluster.Node) time.Time {
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.last[n.ID].run != n.Run {
		return time.Time{}
	}
	return h.last[n.ID].at
}

func (q *Quorum) hear(_ context.Context, beat heartbeat) bool {
	q.heard.note(beat.Node, beat.Run)
	return true
}

func (q *Quorum) beat() {
	ctx, cancel := context.WithTimeout(q.ctx, q.config.Session/4)
	defer cancel()
	beat := heartbeat{q.config.Self.ID, q.config.Self.Run}
	if controller := q.Controller(); controller == beat.Node {
		q.hear(ctx, beat)
	} else if controller != cluster.NoLeader {
		_, _ = heartbeatMethod.Call(ctx, q.Network, controller, beat) // the next one follows soon
	}
}

// control does the controller's work whenever this node leads the quorum.
func (q *Quorum) control() {
	var term uint64
	var since, lastRound, balanced time.Time
	for tick := time.Tick(q.config.Session / 20); ; lastRound = time.Now() {
		select {
		case <-q.ctx.Done():
			return
		case <-tick:
		case <-q.poke:
		}
		if q.raft.State() != raft.Leader {
			continue
		}
		// A controller that is new, or was itself held up, has not been listening.
		if now := q.raft.CurrentTerm(); now != term || time.Since(lastRound) > q.config.Session/2 {
			if q.wait(q.raft.Barrier(q.config.Session)) != nil {
				continue
			}
			term, since = now, time.Now()
		}
		state := q.machine.current()
		commands := q.presence(state, since)
		rebalance := q.config.Rebalance > 0 && time.Since(balanced) > q.config.Rebalance
		if rebalance {
			balanced = time.Now()
		}
		q.lead(q.ctx, proposal{Unconditional, append(commands, state.Elections(rebalance)...)})
		q.reconcileVoters(state)
	}
}

func (q *Quorum) presence(state *cluster.State, listeningSince time.Time) []cluster.Command {
	var commands []cluster.Command
	for _, n := range state.Nodes {
		recent := time.Since(q.heard.of(n)) < q.config.Session
		switch {
		case n.Status == cluster.Silent && recent:
			n.Status = cluster.Live
			q.config.Logger.Info("a node is back", "node", n.ID)
		case n.Status == cluster.Live && !recent && time.Since(listeningSince) > q.config.Session:
			n.Status = cluster.Silent
			q.config.Logger.Warn("a node has fallen silent; others take over its partitions", "node", n.ID)
		default:
			continue
		}
		commands = append(commands, cluster.Command{Presence: &cluster.Presence{Node: n.ID, Run: n.Run, Status: n.Status}})
	}
	return commands
}

// reconcileVoters makes Raft's voters the nodes of the metadata. A step that
// fails is tried again in the next round.
func (q *Quorum) reconcileVoters(state *cluster.State) {
	future := q.raft.GetConfiguration()
	if future.Error() != nil || len(state.Nodes) == 0 {
		return
	}
	voters := future.Configuration().Servers
	for _, v := range voters {
		if state.Nodes[nodeOf(string(v.ID))].Voter != string(v.ID) && q.wait(q.raft.RemoveServer(v.ID, 0, q.config.Session)) != nil {
			return
		}
	}
	for _, n := range state.Nodes {
		if !slices.ContainsFunc(voters, func(v raft.Server) bool { return string(v.ID) == n.Voter }) && time.Since(q.heard.of(n)) < q.config.Session {
			_ = q.wait(q.raft.AddVoter(raft.ServerID(n.Voter), raft.ServerAddress(n.Voter), 0, q.config.Session))
		}
	}
}
