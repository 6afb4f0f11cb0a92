package quorum

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/hashicorp/raft"

	"lifeboat/broker/cluster"
	"lifeboat/broker/peer"
)

// status is what a node says of itself to one that is looking for its cluster.
type status struct {
	Node    cluster.Node
	HasData bool // from its time as a single node
	Voting  bool
	Founded bool
}

const statusMethod = peer.Method[bool, status]("status")

func (q *Quorum) status(context.Context, bool) status {
	// A folder that was a single node has an id before any cluster does.
	remembers := q.member.Load().Cluster != q.config.Alone
	return status{q.config.Self, q.config.Alone != "", q.raft.LastIndex() > 0, remembers || q.machine.current().Identity.ID != ""}
}

// Join registers the node in the background, founding the cluster first if
// there is none, and keeps it a member until Close.
func (q *Quorum) Join() {
	q.running.Go(q.control)
	q.running.Go(func() {
		for q.ctx.Err() == nil {
			q.register()
			if err := q.stayRegistered(); !errors.Is(err, errSuperseded) {
				q.cancel(err)
			}
		}
	})
}

func (q *Quorum) register() {
	began := time.Now()
	for reported := began; q.ctx.Err() == nil; pause(q.ctx, q.config.Session/20) {
		if err := q.machine.failure(); err != nil {
			q.cancel(err)
		}
		err := q.tryToRegister()
		if err == nil {
			q.config.Logger.Info("the node has joined its cluster", "node", q.config.Self.ID, "after", time.Since(began).Round(time.Millisecond))
			return
		}
		if time.Since(reported) > 5*time.Second && q.ctx.Err() == nil {
			reported = time.Now()
			q.config.Logger.Warn("the node is waiting to join its cluster", "node", q.config.Self.ID, "reason", err)
		}
	}
}

func (q *Quorum) tryToRegister() error {
	ctx, cancel := context.WithTimeout(q.ctx, 4*q.config.Session)
	defer cancel()
	if !q.status(ctx, true).Founded {
		if err := q.found(ctx); err != nil {
			return err
		}
	}
	if err := q.Propose(ctx, Unconditional, cluster.Command{Register: &q.config.Self}); err != nil {
		return err
	}
	m := *q.member.Load()
	if id := q.machine.current().Identity.ID; m.Cluster != id {
		m.Cluster = id
		return q.saveMembership(m)
	}
	return nil
}

// survey returns the status of each listed node that answers, by id.
func (q *Quorum) survey(ctx context.Context) (answers []status, silent []int32) {
	ctx, cancel := context.WithTimeout(ctx, q.config.Session/2)
	defer cancel()
	ids := slices.Sorted(maps.Keys(q.config.Peers))
	all, errs := make([]status, len(ids)), make([]error, len(ids))
	var asking sync.WaitGroup
	for i, id := range ids {
		if all[i] = q.status(ctx, true); id != q.config.Self.ID {
			asking.Go(func() { all[i], errs[i] = statusMethod.Call(ctx, q.Network, id, true) })
		}
	}
	asking.Wait()
	for i, id := range ids {
		if errs[i] == nil {
			answers = append(answers, all[i])
		} else {
			silent = append(silent, id)
		}
	}
	return answers, silent
}

// found returns nil once there is a cluster to register with. It is founded by
// the node that has data, or else by the one with the lowest id.
func (q *Quorum) found(ctx context.Context) error {
	answers, silent := q.survey(ctx)
	if slices.ContainsFunc(answers, func(s status) bool { return s.Founded }) {
		return nil
	}
	voting := slices.ContainsFunc(answers, func(s status) bool { return s.Voting })
	if len(silent) > 0 {
		return fmt.Errorf("nodes %v do not answer; a new cluster needs all of its nodes, and an old one most of them", silent)
	}
	founder := answers[max(slices.IndexFunc(answers, func(s status) bool { return s.HasData }), 0)].Node.ID
	if founder != q.config.Self.ID {
		return fmt.Errorf("node %d has yet to found the cluster", founder)
	}
	var voters raft.Configuration
	var nodes []cluster.Node
	for _, s := range answers {
		voters.Servers = append(voters.Servers, raft.Server{ID: raft.ServerID(s.Node.Voter), Address: raft.ServerAddress(s.Node.Voter)})
		s.Node.Run = ""
		nodes = append(nodes, s.Node)
	}
	if !voting {
		if err := q.raft.BootstrapCluster(voters).Error(); err != nil {
			return err
		}
	}
	return q.Propose(ctx, Unconditional, cluster.Command{Seed: q.config.Seed(nodes)})
}

// errSuperseded makes the node register again.
var errSuperseded = errors.New("an earlier run's registration arrived late")

// stayRegistered sends heartbeats until the node is no longer a member, and returns why.
func (q *Quorum) stayRegistered() error {
	self := q.config.Self
	for ; q.ctx.Err() == nil; pause(q.ctx, q.config.Session/8) {
		state := q.machine.current()
		switch entry, known := state.Nodes[self.ID]; {
		case q.machine.failure() != nil:
			return q.machine.failure()
		case !known:
			return fmt.Errorf("node %d was removed from the cluster", self.ID)
		case entry.Voter != self.Voter:
			return fmt.Errorf("another process has joined the cluster as node %d", self.ID)
		case entry.Run != self.Run:
			return errSuperseded
		}
		// A node with failing storage falls silent, so that others take over, unless that would leave too few.
		othersDown := slices.ContainsFunc(state.NodeIDs(), func(id int32) bool { return id != self.ID && !state.Live(id) })
		if q.config.Healthy() || othersDown || len(state.Nodes) == 1 {
			q.beat()
		}
	}
	return nil
}
