// Package quorum replicates the cluster's metadata with hashicorp/raft. The
// Raft leader is the controller: it turns missing heartbeats into commands, and
// package cluster does all the deciding.
//
// Invariants:
//   - A node is shown no metadata older than its own registration.
//   - A node that lost its folder is a new voter, which Raft adds only after it
//     has removed the old one. It cannot be mistaken for a voter that forgot.
//   - A cluster is founded only when every listed node has answered that it knows of none.
package quorum

import (
	"cmp"
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"path/filepath"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/hashicorp/go-hclog"
	"github.com/hashicorp/raft"
	raftboltdb "github.com/hashicorp/raft-boltdb/v2"

	"lifeboat/broker/cluster"
	"lifeboat/broker/disk"
	"lifeboat/broker/peer"
)

// Folder is where in the data folder the quorum keeps its files.
const Folder = "raft"

const (
	membershipName = Folder + "/member.json"
	logName        = "log.db"
	keptSnapshots  = 2
)

// Config describes one node's part in the quorum.
type Config struct {
	Self  cluster.Node     // all but Voter, Run and Status
	Peers map[int32]string // these addresses outrank those in the metadata
	Peer  peer.Config      // all but Address and Cluster
	FS    disk.FS
	Dir   string // the path of FS

	// Alone is the id of the cluster of one that this folder served before, if any.
	Alone string
	// Seed returns the first state of a new cluster.
	Seed func(nodes []cluster.Node) *cluster.State
	// Changed is given each new state, in order.
	Changed func(*cluster.State)
	// Healthy reports whether the node's storage works.
	Healthy func() bool

	Session   time.Duration // how long a node may be silent
	Rebalance time.Duration // how often leaders return to their preferred node; 0 for never
	Logger    *slog.Logger
}

// membership is what a folder remembers of its place in a cluster.
type membership struct {
	Format  int
	Node    int32
	Voter   string
	Cluster string
}

// Quorum is a running node's part in the quorum.
type Quorum struct {
	// Network reaches the other nodes, and is there for the broker's own services too.
	Network *peer.Network

	config    Config
	member    atomic.Pointer[membership]
	machine   *machine
	store     *raftboltdb.BoltStore
	transport *raft.NetworkTransport
	raft      *raft.Raft
	heard     heartbeats
	poke      chan struct{}

	ctx     context.Context
	cancel  context.CancelCauseFunc
	running sync.WaitGroup
	closing sync.Once
	closed  error
}

// Open starts listening to the other nodes. [Quorum.Join] then makes it a member.
func Open(config Config) (*Quorum, error) {
	q := &Quorum{config: config, poke: make(chan struct{}, 1)}
	q.ctx, q.cancel = context.WithCancelCause(context.Background())
	if err := q.open(); err != nil {
		return nil, errors.Join(err, q.Close())
	}
	return q, nil
}

func (q *Quorum) open() (err error) {
	if err := q.loadMembership(); err != nil {
		return err
	}
	c := &q.config
	c.Self.Voter, c.Self.Run = q.member.Load().Voter, rand.Text()
	q.machine = newMachine(c.Self, c.Changed)
	c.Peer.Address, c.Peer.Cluster = q.address, func() string { return q.member.Load().Cluster }
	if q.Network, err = peer.Listen(c.Peer); err != nil {
		return err
	}
	dir, logger := filepath.Join(c.Dir, Folder), hclog.New(&hclog.LoggerOptions{Level: hclog.Warn, Output: debugWriter{c.Logger}, DisableTime: true})
	if q.store, err = raftboltdb.NewBoltStore(filepath.Join(dir, logName)); err != nil {
		return fmt.Errorf("open %s: %w", dir, err)
	}
	snapshots, err := raft.NewFileSnapshotStoreWithLogger(dir, keptSnapshots, logger)
	if err = errors.Join(err, c.FS.SyncDir(Folder)); err != nil {
		return err
	}
	q.transport = raft.NewNetworkTransportWithConfig(&raft.NetworkTransportConfig{
		Stream: newStreams(q.Network, c.Self.Voter), MaxPool: 3, Timeout: c.Session, Logger: logger, MsgpackUseNewTimeFormat: true,
	})
	settings := raft.DefaultConfig()
	settings.LocalID, settings.Logger, settings.ShutdownOnRemove, settings.NoLegacyTelemetry = raft.ServerID(c.Self.Voter), logger, false, true
	settings.HeartbeatTimeout, settings.ElectionTimeout, settings.LeaderLeaseTimeout = c.Session/4, c.Session/4, c.Session/4
	settings.SnapshotThreshold, settings.TrailingLogs = 1024, 1024
	if q.raft, err = raft.NewRaft(settings, q.machine, q.store, q.store, snapshots, q.transport); err != nil {
		return fmt.Errorf("open %s: %w", dir, cmp.Or(q.machine.unreadable, err))
	}
	statusMethod.Handle(q.Network, q.status)
	proposeMethod.Handle(q.Network, q.lead)
	heartbeatMethod.Handle(q.Network, q.hear)
	return nil
}

// debugWriter takes Raft's own log, which complains at length whenever a node is down.
type debugWriter struct{ logger *slog.Logger }

func (w debugWriter) Write(line []byte) (int, error) {
	w.logger.Debug("raft", "said", string(line))
	return len(line), nil
}

func newVoter(node int32) string { return fmt.Sprintf("%d/%s", node, rand.Text()) }

func (q *Quorum) loadMembership() error {
	const format = 1
	id := q.config.Self.ID
	var m membership
	data, err := disk.ReadFile(q.config.FS, membershipName)
	if errors.Is(err, fs.ErrNotExist) {
		m = membership{format, id, newVoter(id), q.config.Alone}
		return errors.Join(q.config.FS.Mkdir(Folder), q.config.FS.SyncDir("."), q.saveMembership(m))
	}
	if err == nil {
		err = json.Unmarshal(data, &m)
	}
	switch {
	case err != nil:
		return fmt.Errorf("read %s: %w", membershipName, err)
	case m.Format > format:
		return fmt.Errorf("%s has format %d, and this Lifeboat reads up to %d; use a newer Lifeboat", membershipName, m.Format, format)
	case m.Node != id:
		return fmt.Errorf("the data folder is that of node %d, not of node %d", m.Node, id)
	}
	if names, err := q.config.FS.List(Folder); err != nil || !slices.Contains(names, logName) {
		m.Voter = newVoter(id) // the old one has forgotten its votes
		return cmp.Or(err, q.saveMembership(m))
	}
	q.member.Store(&m)
	return nil
}

func (q *Quorum) saveMembership(m membership) error {
	data, err := json.Marshal(m)
	if err == nil {
		err = disk.Replace(q.config.FS, membershipName, data)
	}
	if err == nil {
		q.member.Store(&m)
	}
	return err
}

func (q *Quorum) address(node int32) string {
	if address := q.config.Peers[node]; address != "" {
		return address
	}
	return q.machine.current().Nodes[node].Peer
}

// Controller returns the node that leads the quorum, as far as this one knows.
func (q *Quorum) Controller() int32 {
	_, voter := q.raft.LeaderWithID()
	return nodeOf(string(voter))
}

// Context ends with Close, or when this node is no longer a member; its cause says which.
func (q *Quorum) Context() context.Context { return q.ctx }

// Leave hands the node's partitions, and the quorum, to other nodes, as far as
// that can be done in a short time.
func (q *Quorum) Leave() {
	const attempts = 4
	self := q.config.Self
	stop := cluster.Command{Presence: &cluster.Presence{Node: self.ID, Run: self.Run, Status: cluster.Stopped}}
	for i, stopped := 0, false; !stopped; i++ {
		state := q.machine.current()
		heirs := slices.ContainsFunc(state.NodeIDs(), func(id int32) bool { return id != self.ID && state.Live(id) })
		if i == attempts || q.ctx.Err() != nil || !q.machine.registered() || !heirs || i > 0 && q.Controller() == cluster.NoLeader {
			return
		}
		ctx, cancel := context.WithTimeout(q.ctx, q.config.Session/2)
		stopped = q.Propose(ctx, Unconditional, stop) == nil
		cancel()
	}
	state := q.machine.current()
	for _, id := range state.NodeIDs() {
		if voter := state.Nodes[id].Voter; q.raft.State() == raft.Leader && state.Live(id) {
			_ = q.raft.LeadershipTransferToServer(raft.ServerID(voter), raft.ServerAddress(voter)).Error() // else the next, or an election
		}
	}
}

// Close stops the node's part in the quorum, and its network.
func (q *Quorum) Close() error {
	q.closing.Do(func() { q.closed = q.shutDown() })
	return q.closed
}

func (q *Quorum) shutDown() error {
	var errs []error
	q.cancel(nil)
	if q.transport != nil {
		errs = append(errs, q.transport.Close())
	}
	if q.raft != nil {
		errs = append(errs, q.raft.Shutdown().Error())
		q.transport.CloseStreams()
	}
	q.running.Wait()
	if q.Network != nil {
		errs = append(errs, q.Network.Close())
	}
	if q.store != nil {
		errs = append(errs, q.store.Close())
	}
	return errors.Join(errs...)
}
