package quorum

import (
	"context"
	"errors"
	"maps"
	"slices"
	"time"

	"github.com/hashicorp/raft"
	"github.com/twmb/franz-go/pkg/kerr"

	"lifeboat/broker/cluster"
	"lifeboat/broker/peer"
	"lifeboat/broker/refusal"
)

// Unconditional is the version of a proposal that holds whatever came before it.
const Unconditional int64 = -1

// ErrOvertaken means that the metadata had moved past a proposal's version. The
// node has caught up, and can plan again.
var ErrOvertaken = errors.New("the metadata has changed")

type proposal struct {
	Version  int64
	Commands []cluster.Command
}

type outcome struct {
	Index     uint64 // 0 if the proposal was not taken
	Overtaken bool
	Refusal   string
}

const proposeMethod = peer.Method[proposal, outcome]("propose")

// Propose has the commands applied, provided that the metadata is at version,
// and returns once this node has applied them. After a timeout they may yet be.
func (q *Quorum) Propose(ctx context.Context, version int64, commands ...cluster.Command) error {
	for ctx.Err() == nil {
		o := q.submit(ctx, proposal{version, commands})
		if o.Refusal != "" {
			return errors.New(o.Refusal)
		}
		if o.Index > 0 && q.machine.reach(ctx, o.Index) == nil {
			if o.Overtaken {
				return ErrOvertaken
			}
			return nil
		}
		pause(ctx, q.config.Session/40)
	}
	return refusal.New(kerr.RequestTimedOut, "The cluster's metadata cannot be changed: most of its nodes must be up and reach each other.")
}

// wait gives up at Close, since Raft leaves some futures unanswered when it shuts down.
func (q *Quorum) wait(future raft.Future) error {
	done := make(chan error, 1)
	go func() { done <- future.Error() }()
	select {
	case err := <-done:
		return err
	case <-q.ctx.Done():
		return raft.ErrRaftShutdown
	}
}

func pause(ctx context.Context, d time.Duration) {
	select {
	case <-ctx.Done():
	case <-time.After(d):
	}
}

// submit makes one attempt. A node that Raft has not reached yet tries all its peers.
func (q *Quorum) submit(ctx context.Context, p proposal) outcome {
	nodes := []int32{q.Controller()}
	if nodes[0] == q.config.Self.ID {
		return q.lead(ctx, p)
	}
	if nodes[0] == cluster.NoLeader {
		nodes = slices.Sorted(maps.Keys(q.config.Peers))
	}
	for _, node := range nodes {
		if node == q.config.Self.ID {
			continue
		}
		attempt, cancel := context.WithTimeout(ctx, q.config.Session)
		o, err := proposeMethod.Call(attempt, q.Network, node, p)
		if cancel(); err == nil && o != (outcome{}) {
			return o
		}
	}
	return outcome{}
}

// lead puts a proposal into the log, if this node is the controller.
func (q *Quorum) lead(_ context.Context, p proposal) outcome {
	if q.raft.State() != raft.Leader || len(p.Commands) == 0 {
		return outcome{}
	}
	first := p.Commands[0]
	if first.Register != nil && !first.Delete {
		if q.wait(q.raft.Barrier(q.config.Session)) != nil { // a new controller's state may be behind
			return outcome{}
		}
		if problem := admissible(q.machine.current(), first.Register); problem != "" {
			return outcome{Refusal: problem}
		}
		q.heard.note(first.Register.ID, first.Register.Run)
	}
	data, err := encode(p)
	if err != nil {
		return outcome{Refusal: err.Error()}
	}
	entry := q.raft.Apply(data, q.config.Session)
	if q.wait(entry) != nil {
		return outcome{}
	}
	// Followers learn of a commit with the next entry, so this one lets them apply it at once.
	_ = q.wait(q.raft.Barrier(q.config.Session))
	if first.Register != nil {
		select {
		case q.poke <- struct{}{}:
		default:
		}
	}
	overtaken, applied := entry.Response().(bool)
	if !applied {
		return outcome{}
	}
	return outcome{Index: entry.Index(), Overtaken: overtaken}
}

func admissible(state *cluster.State, n *cluster.Node) (problem string) {
	switch old := state.Nodes[n.ID]; {
	case state.Identity.ID == "":
		return "the cluster has not been founded yet"
	case old.Status == cluster.Live && old.Voter != n.Voter:
		return "a node with this id and another data folder is running"
	}
	return ""
}
