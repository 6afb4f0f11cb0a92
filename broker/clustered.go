package broker

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"lifeboat/broker/cluster"
	"lifeboat/broker/disk"
	"lifeboat/broker/link"
	"lifeboat/broker/log"
	"lifeboat/broker/peer"
	"lifeboat/broker/quorum"
	"lifeboat/broker/replica"
)

// startClustered joins the cluster in the background. alone is the metadata
// that the folder had as a single node, which a new cluster grows from.
func (b *Broker) startClustered(alone *cluster.State) (err error) {
	history, l := b.store.History(), b.limits
	self := cluster.Node{ID: b.node, Peer: b.config.Peers[b.node], Store: history.ID, Losses: history.Losses}
	self.Host, self.Port = b.advertised(b.Addr())
	if isUnspecified(self.Host) {
		self.Host, _, _ = splitAddress(self.Peer)
	}
	config := quorum.Config{
		Self: self, Peers: b.config.Peers, FS: b.fs, Dir: b.config.Data, Alone: alone.Identity.ID,
		Peer:    peer.Config{Node: b.node, Listen: self.Peer, Secret: b.config.Secret, TLS: b.tls, Logger: b.logger},
		Seed:    func(nodes []cluster.Node) *cluster.State { return b.seed(alone, nodes) },
		Changed: b.follow, Healthy: b.store.Healthy, Session: l.Millis("broker.session.timeout.ms"), Logger: b.logger,
	}
	if l.Bool("auto.leader.rebalance.enable") {
		config.Rebalance = time.Duration(l.Int("leader.imbalance.check.interval.seconds")) * time.Second
	}
	if b.quorum, err = quorum.Open(config); err != nil {
		return err
	}
	b.hub = link.NewHub(b.ctx, linkHost{b}, b.node, b.quorum.Network, b.logger)
	enlistMethod.Handle(b.quorum.Network, b.enlistHere)
	markMethod.Handle(b.quorum.Network, b.markHere)
	b.running.Go(b.keepInSync)
	b.running.Go(b.keepSeat)
	b.quorum.Join()
	return nil
}

func (b *Broker) follow(state *cluster.State) {
	if b.view.Load().byID == nil {
		b.report("write a checkpoint", b.store.Share())
		defer close(b.welcomed)
	}
	b.advance(state)
}

// DeclareLastSurvivor makes a stopped node able to run without the other nodes
// of its cluster, whose data folders must be gone for good. It returns the
// partitions for which the node is not known to hold every acknowledged record.
func DeclareLastSurvivor(data string, node int32) (doubtful []string, err error) {
	fs, err := disk.Open(data)
	if err != nil {
		return nil, fmt.Errorf("open data folder %s: %w", data, err)
	}
	state, err := quorum.DeclareLastSurvivor(fs, data, node)
	if err = errors.Join(err, fs.Close()); err != nil {
		return nil, fmt.Errorf("data folder %s: %w", data, err)
	}
	for _, name := range state.TopicNames() {
		for i, p := range state.Placements[name] {
			if !slices.Contains(p.ISR, node) && !slices.Contains(p.Eligible, node) {
				doubtful = append(doubtful, fmt.Sprintf("%s/%d", name, i))
			}
		}
	}
	return doubtful, nil
}

func (b *Broker) seed(alone *cluster.State, nodes []cluster.Node) *cluster.State {
	factor, minISR := min(int(b.limits.Int("default.replication.factor")), len(nodes)), int(b.limits.Int("min.insync.replicas"))
	if alone.Identity.ID != "" {
		return alone.Grow(b.node, nodes, factor, minISR)
	}
	const stateFactor = 3
	return new(cluster.State).Grow(b.node, nodes, factor, minISR).Apply(founding(min(stateFactor, len(nodes)), minISR)...)
}

// Done is closed if the broker can no longer serve, because it is no longer a
// member of its cluster. [Broker.Close] then says why.
func (b *Broker) Done() <-chan struct{} {
	if b.quorum == nil {
		return b.ctx.Done()
	}
	return b.quorum.Context().Done()
}

// joined reports whether the node has metadata that it may act on.
func (b *Broker) joined() bool {
	return b.quorum == nil || b.view.Load().byID != nil && b.quorum.Context().Err() == nil
}

// awaitJoined gives a starting node time to join. Clients take a hang-up straight
// after they connect for a wrong security setting, and some then do not retry.
func (b *Broker) awaitJoined() bool {
	if b.joined() {
		return true
	}
	select {
	case <-b.welcomed:
	case <-b.Done():
	case <-time.After(2 * b.limits.Millis("broker.session.timeout.ms")):
	}
	return b.joined()
}

func (b *Broker) leaveCluster() error {
	err := context.Cause(b.quorum.Context())
	if b.quorum.Leave(); errors.Is(err, context.Canceled) {
		return nil
	}
	return err
}

// controller returns the node to send admin requests to, though any will do.
func (b *Broker) controller() int32 {
	if b.quorum != nil && b.metadata().Live(b.quorum.Controller()) {
		return b.quorum.Controller()
	}
	return b.node
}

// keepInSync proposes the changes that this node's replicas call for.
func (b *Broker) keepInSync() {
	maxLag := b.limits.Millis("replica.lag.time.max.ms")
	for tick := time.Tick(min(maxLag/4, 500*time.Millisecond)); ; {
		select {
		case <-b.ctx.Done():
			return
		case <-tick:
		case <-b.review:
		}
		var commands []cluster.Command
		var damaged []*replica.Replica
		for _, r := range b.view.Load().replicas() {
			if damage := r.Damage(); damage != nil {
				commands, damaged = append(commands, cluster.Command{Damage: damage}), append(damaged, r)
			} else if change := r.Review(maxLag, time.Now()); change != nil {
				commands = append(commands, cluster.Command{ISR: change})
			}
		}
		ctx, cancel := context.WithTimeout(b.ctx, maxLag)
		if len(commands) > 0 && b.quorum.Propose(ctx, quorum.Unconditional, commands...) == nil {
			b.copyAfresh(damaged)
		}
		cancel()
	}
}

func (b *Broker) copyAfresh(damaged []*replica.Replica) {
	for _, r := range damaged {
		b.report("empty a damaged replica", r.StartOver(time.Now()))
		if p, exists := b.metadata().Placement(r.ID); exists && !r.Log.Damaged() {
			b.logger.Warn("a damaged replica is being copied again", "topic", r.ID.Topic, "partition", r.ID.Index, "from", p.Leader)
			b.hub.Placed(r, p.Leader)
		}
	}
}

type linkHost struct{ *Broker }

func (h linkHost) Replica(p cluster.Partition) (*replica.Replica, *log.Policy) {
	if t := h.view.Load().byID[p.TopicID]; t != nil && t.has(p.Index) {
		return t.replicas[p.Index], &t.policy
	}
	return nil, nil
}

func (h linkHost) Replicas() []*replica.Replica { return h.view.Load().replicas() }
func (h linkHost) Metadata() *cluster.State     { return h.metadata() }
func (h linkHost) Commit() error                { return h.store.Commit() }
func (h linkHost) Review()                      { nudge(h.review) }

func nudge(c chan<- struct{}) {
	select {
	case c <- struct{}{}:
	default:
	}
}

// liveNodes returns the nodes that clients may use.
func (s *session) liveNodes() []cluster.Node {
	if s.quorum == nil {
		self := cluster.Node{ID: s.node}
		self.Host, self.Port = s.advertised(s.socket.LocalAddr().String())
		return []cluster.Node{self}
	}
	state := s.metadata()
	var nodes []cluster.Node
	for _, id := range slices.DeleteFunc(state.NodeIDs(), func(id int32) bool { return !state.Live(id) }) {
		nodes = append(nodes, state.Nodes[id])
	}
	return nodes
}
