// Package link carries replication between nodes. Each node keeps one
// connection to every other, on which it reports its positions in the
// partitions that the other leads, and is sent their updates. Idle partitions
// cost no traffic.
//
// Invariants:
//   - A position is reported only once the store has committed it.
//   - A report is answered by at most one update, and every update by a report.
package link

import (
	"context"
	"log/slog"
	"sync"
	"time"

	"lifeboat/broker/cluster"
	"lifeboat/broker/log"
	"lifeboat/broker/peer"
	"lifeboat/broker/replica"
)

const (
	service = "replicate"
	// Each side sends something every pulse, and gives up on a link that is quiet for much longer.
	pulse     = time.Second
	quietTime = 10 * pulse
)

// Host is the broker, as links see it.
type Host interface {
	// Replica returns this node's copy of a partition, or nil.
	Replica(cluster.Partition) (*replica.Replica, *log.Policy)
	Replicas() []*replica.Replica
	Metadata() *cluster.State
	Commit() error
	// Review asks for the in-sync sets to be looked at soon.
	Review()
}

// Hub is all of a node's links.
type Hub struct {
	host    Host
	node    int32
	network *peer.Network
	logger  *slog.Logger
	ctx     context.Context
	running sync.WaitGroup

	mu        sync.RWMutex
	feeds     map[*feed]bool
	following map[int32]*follow
}

// NewHub offers replication on the network. Its links end with ctx.
func NewHub(ctx context.Context, host Host, node int32, network *peer.Network, logger *slog.Logger) *Hub {
	h := &Hub{host: host, node: node, network: network, logger: logger, ctx: ctx, feeds: map[*feed]bool{}, following: map[int32]*follow{}}
	network.Offer(service, h.serve)
	return h
}

// Wait returns once the links that this node opened have ended.
func (h *Hub) Wait() {
	h.mu.Lock() // no link is opened after this, since the context has ended
	clear(h.following)
	h.mu.Unlock()
	h.running.Wait()
}

// Changed tells the followers' links that a replica which this node leads may have news.
func (h *Hub) Changed(r *replica.Replica) {
	h.mu.RLock()
	defer h.mu.RUnlock()
	for f := range h.feeds {
		f.due.add(r.ID)
	}
}

// Placed tells the links that a replica's placement has changed.
func (h *Hub) Placed(r *replica.Replica, leader int32) {
	if leader == h.node {
		h.Changed(r)
		return
	}
	h.mu.Lock()
	defer h.mu.Unlock()
	if leader == cluster.NoLeader || h.ctx.Err() != nil {
		return
	}
	if h.following[leader] == nil {
		f := &follow{Hub: h, leader: leader, due: newAgenda()}
		h.following[leader] = f
		h.running.Go(f.run)
	}
	h.following[leader].due.add(r.ID)
}

// agenda is the partitions that a link has yet to look at.
type agenda struct {
	mu   sync.Mutex
	set  map[cluster.Partition]bool
	wake chan struct{}
}

func newAgenda() *agenda {
	return &agenda{set: map[cluster.Partition]bool{}, wake: make(chan struct{}, 1)}
}

func (a *agenda) add(partitions ...cluster.Partition) {
	a.mu.Lock()
	defer a.mu.Unlock()
	for _, p := range partitions {
		a.set[p] = true
	}
	select {
	case a.wake <- struct{}{}:
	default:
	}
}

func (a *agenda) take() []cluster.Partition {
	a.mu.Lock()
	defer a.mu.Unlock()
	partitions := make([]cluster.Partition, 0, len(a.set))
	for p := range a.set {
		partitions = append(partitions, p)
	}
	if len(partitions) > 64 {
		a.set = map[cluster.Partition]bool{} // walking a map costs its largest size ever
	} else {
		clear(a.set)
	}
	return partitions
}
