package replica

import (
	"errors"
	"slices"
	"time"

	"lifeboat/broker/cluster"
	"lifeboat/broker/log"
)

// follower is what a leader knows of another replica.
type follower struct {
	acked uint64 // the last change that it is known to hold
	// It is lagging if it takes too long, from since, to reach target.
	target uint64
	since  time.Time

	// These last for one version of the placement.
	joining  bool // is outside the ISR but close, and commits wait for it so that it can catch up
	proposed bool
	unfit    bool // cannot be made whole in one update
}

// regroup follows a new version of the placement.
func (r *Replica) regroup(old cluster.Placement, now time.Time) {
	before := r.followers
	r.followers = make(map[int32]*follower, len(r.placement.Replicas)-1)
	for _, node := range r.placement.Replicas {
		if f := before[node]; f != nil && slices.Contains(r.placement.ISR, node) && (f.proposed || slices.Contains(old.ISR, node)) {
			r.followers[node] = &follower{acked: f.acked, target: f.target, since: f.since}
		} else if node != r.node {
			r.followers[node] = &follower{since: now}
		}
	}
	r.acknowledge()
}

func (r *Replica) counts(node int32, f *follower) bool {
	return f.joining || slices.Contains(r.placement.ISR, node)
}

func (r *Replica) acknowledge() (committed, last uint64) {
	least := log.Alone
	for node, f := range r.followers {
		if r.counts(node, f) {
			least = min(least, f.acked)
		}
	}
	return r.Log.Acknowledge(least, len(r.placement.ISR) < r.minISR)
}

// follower returns the sender of a report that this leader can act on. A
// follower that knows a later placement must wait for the leader to learn it.
func (r *Replica) follower(node int32, report *Report) *follower {
	if report.LeaderEpoch != r.placement.LeaderEpoch || report.Version > r.placement.Version {
		return nil
	}
	return r.followers[node]
}

// Hear takes in a follower's report, which may commit changes. It returns
// whether the follower has just become ready for [Replica.Review] to propose.
// Only a node that the metadata calls live may join.
func (r *Replica) Hear(node int32, live bool, report *Report, now time.Time) (ready bool) {
	r.mu.Lock()
	defer r.mu.Unlock()
	f := r.follower(node, report)
	if f == nil || report.Seq == 0 {
		return false
	}
	if !r.counts(node, f) {
		if report.Version != r.placement.Version || !live {
			return false
		}
		*f = follower{joining: true, since: now}
	}
	f.acked = max(f.acked, report.Seq)
	committed, _ := r.acknowledge()
	if ready = f.joining && !f.proposed && f.acked >= committed; ready {
		f.proposed = true
	}
	return ready
}

// Feed returns the update that answers a report, or nil if there is none yet.
// The ration's Whole applies only to a follower that may be elected.
func (r *Replica) Feed(node int32, report *Report, ration log.Ration, news bool) (*Update, []log.Records, error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	f := r.follower(node, report)
	if f == nil || f.unfit {
		return nil, nil, nil
	}
	if !r.electable(node) && !f.proposed {
		ration.Whole = 0
	}
	u, records, err := r.Log.Feed(report.Position, ration, news)
	if errors.Is(err, log.ErrTooFar) {
		f.unfit = true
		return nil, nil, nil
	}
	if u == nil || err != nil {
		return nil, nil, err
	}
	if u.Seq == 0 && f.joining {
		f.joining = false
		r.acknowledge()
	}
	return &Update{r.ID, report.LeaderEpoch, report.Serial, *u}, records, nil
}

// Review returns the change that the ISR needs, if any. It returns it again
// until the placement's version moves, so a lost proposal needs no other retry.
func (r *Replica) Review(maxLag time.Duration, now time.Time) *cluster.ISRChange {
	r.mu.Lock()
	defer r.mu.Unlock()
	if len(r.followers) == 0 {
		return nil
	}
	_, last := r.acknowledge()
	change := &cluster.ISRChange{Partition: r.ID, Version: r.placement.Version}
	needed := false
	for _, node := range r.placement.Replicas {
		f := r.followers[node]
		if f == nil {
			change.ISR = append(change.ISR, node)
			continue
		}
		if f.acked >= f.target {
			f.target, f.since = last, now
		}
		keeps, in := !f.unfit && now.Sub(f.since) <= maxLag, slices.Contains(r.placement.ISR, node)
		if keeps && (in || f.proposed) {
			change.ISR = append(change.ISR, node)
		} else if f.unfit {
			change.Unfit = append(change.Unfit, node)
		}
		f.joining = f.joining && (keeps || f.proposed)
		needed = needed || f.proposed || f.unfit || in && !keeps
	}
	if r.acknowledge(); !needed {
		return nil
	}
	return change
}
