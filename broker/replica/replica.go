// Package replica holds the rules of replication for one node's copy of one
// partition. It uses no network and no clock: the broker and the simulation
// both drive it with messages and the time.
//
// Followers report their position and the leader answers with the next update.
// The leader shows a change to readers once the whole ISR has it.
//
// Invariants:
//   - The ISR changes only through the metadata. A follower that the leader has
//     proposed counts from then on, and one that it proposed to drop counts
//     until the metadata says so.
//   - Nothing is committed while the ISR is below its minimum.
//   - A follower is proposed only on a report made at the placement's current
//     version. A restart raises that version, so a wiped node's old reports do not count.
//   - A replica that may be elected goes only from one whole state to another.
package replica

import (
	"slices"
	"sync"
	"time"

	"lifeboat/broker/cluster"
	"lifeboat/broker/log"
)

// Report is a follower's position.
type Report struct {
	Partition   cluster.Partition
	LeaderEpoch int32
	Version     int32  // of the placement that the follower knows
	Serial      uint64 // changes whenever the position does
	Metadata    int64  // the version of the follower's metadata, for the link to fill in
	log.Position
}

// Update answers the report with the same serial.
type Update struct {
	Partition   cluster.Partition
	LeaderEpoch int32
	Serial      uint64
	log.Update
}

// Replica is one node's copy of a partition. It is safe for concurrent use.
type Replica struct {
	ID  cluster.Partition
	Log *log.Log

	node    int32
	changed func(*Replica)

	mu        sync.Mutex
	placement cluster.Placement
	minISR    int
	followers map[int32]*follower // while it leads

	serial, seq uint64 // while it follows
}

// New returns a replica that neither leads nor follows yet. While it leads,
// changed is called whenever it may have something new for its followers. That
// function must not block or call back.
func New(id cluster.Partition, node int32, l *log.Log, changed func(*Replica)) *Replica {
	return &Replica{ID: id, Log: l, node: node, changed: changed, placement: cluster.Placement{Leader: cluster.NoLeader, LeaderEpoch: -1}}
}

// Place tells the replica what the metadata now says, with the topic's
// min.insync.replicas. It reports whether that is news.
func (r *Replica) Place(p cluster.Placement, minISRSetting int, now time.Time) bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	old := r.placement
	if p.Version == old.Version {
		return false
	}
	r.placement, r.minISR = p, p.MinISR(minISRSetting)
	if p.LeaderEpoch != old.LeaderEpoch {
		// Each start has a new version, so no answer to an earlier run's report can match.
		r.followers, r.seq, r.serial = nil, 0, uint64(p.Version)<<32
		if r.leads() {
			r.followers = map[int32]*follower{}
			r.Log.Lead(p.LeaderEpoch, func() { r.changed(r) })
		} else {
			r.Log.StepDown()
		}
	}
	if r.leads() {
		r.regroup(old, now)
		r.changed(r)
	}
	return true
}

func (r *Replica) leads() bool { return r.placement.Leader == r.node }

func (r *Replica) electable(node int32) bool {
	return slices.Contains(r.placement.ISR, node) || slices.Contains(r.placement.Eligible, node)
}

// Report returns the replica's position, if it follows the given leader. The
// caller must commit the store before it sends it.
func (r *Replica) Report(leader int32) (Report, bool) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.placement.Leader != leader || r.Log.Damaged() {
		return Report{}, false
	}
	return Report{r.ID, r.placement.LeaderEpoch, r.placement.Version, r.serial, 0, r.Log.Position(r.seq)}, true
}

// Apply takes in an update, unless the replica has moved on since the report that it answers.
func (r *Replica) Apply(u *Update, data []byte, policy *log.Policy, now time.Time) error {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.leads() || u.LeaderEpoch != r.placement.LeaderEpoch || u.Serial != r.serial {
		return nil
	}
	if err := r.Log.Apply(&u.Update, data, policy, now); err != nil {
		return err
	}
	r.serial, r.seq = r.serial+1, u.Seq
	return nil
}

// Damage returns the command that takes a damaged replica out of service, if
// it is damaged and another can serve.
func (r *Replica) Damage() *cluster.Damage {
	r.mu.Lock()
	defer r.mu.Unlock()
	if !r.Log.Damaged() || !slices.ContainsFunc(r.placement.ISR, func(n int32) bool { return n != r.node }) {
		return nil
	}
	return &cluster.Damage{Partition: r.ID, Node: r.node}
}

// StartOver empties a damaged replica. It must be called only once the node
// has applied the replica's [Replica.Damage], which voids its earlier reports.
func (r *Replica) StartOver(now time.Time) error {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.electable(r.node) || len(r.placement.ISR) == 0 {
		return nil
	}
	r.serial, r.seq = r.serial+1, 0
	return r.Log.Empty(now)
}
