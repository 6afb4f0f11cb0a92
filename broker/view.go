package broker

import (
	"fmt"
	"maps"
	"slices"
	"strconv"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"

	"lifeboat/broker/cluster"
	"lifeboat/broker/log"
	"lifeboat/broker/refusal"
	"lifeboat/broker/replica"
)

// view is the metadata at one moment, joined to the partitions that it names.
type view struct {
	*cluster.State
	byName map[string]*topic
	byID   map[[16]byte]*topic
}

type topic struct {
	*cluster.Topic
	node       int32
	placements []cluster.Placement
	replicas   []*replica.Replica // nil where this node has none
	supplied   []reader           // in place of replicas, on a read-only broker
	policy     log.Policy
	intake     intake
}

// reader is how handlers read a partition. *log.Log documents the methods.
type reader interface {
	Watermarks() log.Watermarks
	Settled() bool
	Read(log.Query) (log.Records, error)
	OffsetForTime(timestamp int64) (offset, found int64, err error)
	Latest() (offset, timestamp int64, err error)
	EpochEnd(epoch int32) (int32, int64)
	EpochAt(offset int64) int32
	Watch(chan<- struct{})
	Unwatch(chan<- struct{})
}

var errReadOnly = refusal.New(kerr.PolicyViolation, "this broker serves a backup and is read-only")

func (b *Broker) metadata() *cluster.State { return b.view.Load().State }

func (t *topic) has(partition int32) bool { return partition >= 0 && partition < t.Partitions }

func (t *topic) internal() bool { return t.Name == cluster.StateTopic }

func (t *topic) partition(index int32) cluster.Partition {
	return cluster.Partition{Topic: t.Name, TopicID: t.ID, Index: index}
}

// open refuses a partition that clients may not write to, on whichever node.
func (t *topic) open(partition int32) error {
	switch {
	case !t.has(partition):
		return kerr.UnknownTopicOrPartition
	case t.internal():
		return refusal.New(kerr.InvalidTopicException, "%s holds the broker's own state, and only the broker changes it", t.Name)
	case t.supplied != nil:
		return errReadOnly
	}
	return nil
}

// writable returns a partition that this node leads, and the terms for changing it.
func (t *topic) writable(partition int32, now time.Time) (*log.Log, log.Write, error) {
	if err := t.open(partition); err != nil {
		return nil, log.Write{}, err
	}
	p := &t.placements[partition]
	if p.Leader != t.node {
		return nil, log.Write{}, kerr.NotLeaderForPartition
	}
	return t.replicas[partition].Log, log.Write{Policy: &t.policy, LeaderEpoch: p.LeaderEpoch, Now: now}, nil
}

// readable returns a partition for a client that believes in a leader epoch, or in none with -1.
func (t *topic) readable(partition, leaderEpoch int32) (reader, error) {
	if !t.has(partition) {
		return nil, kerr.UnknownTopicOrPartition
	}
	switch p := &t.placements[partition]; {
	case leaderEpoch > p.LeaderEpoch:
		return nil, kerr.UnknownLeaderEpoch
	case leaderEpoch != -1 && leaderEpoch < p.LeaderEpoch:
		return nil, kerr.FencedLeaderEpoch
	case p.Leader != t.node:
		return nil, kerr.NotLeaderForPartition
	case t.supplied != nil:
		return t.supplied[partition], nil
	}
	return t.replicas[partition].Log, nil
}

func (v *view) replicas() []*replica.Replica {
	var all []*replica.Replica
	for _, t := range v.byID {
		for _, r := range t.replicas {
			if r != nil {
				all = append(all, r)
			}
		}
	}
	return all
}

// advance puts new metadata into effect. Calls do not overlap.
func (b *Broker) advance(state *cluster.State) {
	old := b.view.Load()
	next := &view{state, make(map[string]*topic, len(state.Topics)), make(map[[16]byte]*topic, len(state.Topics))}
	sameDefaults := maps.EqualFunc(old.Overrides, state.Overrides, func(a, b cluster.Overrides) bool { return maps.Equal(a.Values, b.Values) })
	moved, lost := map[*replica.Replica]int32{}, false
	for name, meta := range state.Topics {
		t := old.byID[meta.ID]
		if t == nil || t.Topic != meta || &t.placements[0] != &state.Placements[name][0] || !sameDefaults {
			before := t
			t = b.openTopic(state, meta)
			lost = b.placeReplicas(t, before, state.MinISR(meta), moved) || lost
		}
		next.byName[name], next.byID[meta.ID] = t, t
	}
	b.view.Store(next)
	deleted := false
	for id := range old.byID {
		deleted = deleted || next.byID[id] == nil
	}
	if lost || deleted || old.byID == nil {
		b.dropUnnamed(next)
	}
	for r, leader := range moved {
		if b.hub != nil {
			b.hub.Placed(r, leader)
		}
	}
	b.reseat(deleted)
}

// dropUnnamed deletes the logs that the metadata does not give to this node.
func (b *Broker) dropUnnamed(v *view) {
	named := map[*log.Log]bool{b.metadataTable.Log: true}
	for _, r := range v.replicas() {
		named[r.Log] = true
	}
	for _, l := range b.store.Logs() {
		if !named[l] {
			b.store.Drop(l)
		}
	}
}

func (b *Broker) layers(state *cluster.State, overrides map[string]string) cluster.Layers {
	return cluster.Layers{
		Topic: overrides, Node: state.Overrides[strconv.Itoa(int(b.node))].Values,
		Cluster: state.Overrides[""].Values, Static: b.config.Settings,
	}
}

func (b *Broker) openTopic(state *cluster.State, meta *cluster.Topic) *topic {
	settings := b.layers(state, meta.Configs)
	t := &topic{Topic: meta, node: b.node, placements: state.Placements[meta.Name], policy: policyOf(settings)}
	t.intake, t.replicas = intakeOf(settings, t.policy), make([]*replica.Replica, meta.Partitions)
	for _, p := range b.supplied[meta.Name] {
		t.supplied = append(t.supplied, suppliedReader{b, p})
	}
	return t
}

// placeReplicas gives a topic this node's replicas, and notes in moved the
// leader of each whose placement changed. It reports whether the node lost any.
func (b *Broker) placeReplicas(t, before *topic, minISR int, moved map[*replica.Replica]int32) (lost bool) {
	if before != nil {
		copy(t.replicas, before.replicas)
	}
	// The id keeps a new topic clear of the files of a deleted one, and the name is for people.
	folder, now := fmt.Sprintf("%.200s-%x", t.Name, t.ID), time.Now()
	for i, p := range t.placements {
		if !slices.Contains(p.Replicas, b.node) || t.supplied != nil {
			t.replicas[i], lost = nil, lost || t.replicas[i] != nil
			continue
		}
		if t.replicas[i] == nil {
			t.replicas[i] = replica.New(t.partition(int32(i)), b.node, b.store.Log(log.Name{Folder: folder, Partition: int32(i)}), b.replicaChanged)
		}
		if t.replicas[i].Place(p, minISR, now) {
			moved[t.replicas[i]] = p.Leader
		}
	}
	return lost
}

func (b *Broker) replicaChanged(r *replica.Replica) {
	if b.hub != nil {
		b.hub.Changed(r)
	}
}

func policyOf(l cluster.Layers) log.Policy {
	cleanup := cluster.SplitList(l.Text("cleanup.policy"))
	return log.Policy{
		SegmentBytes: l.Int("segment.bytes"), SegmentAge: l.Millis("segment.ms"),
		Delete: slices.Contains(cleanup, "delete"), RetentionBytes: l.Int("retention.bytes"), Retention: l.Millis("retention.ms"),
		Compact: slices.Contains(cleanup, "compact"), DirtyRatio: l.Float("min.cleanable.dirty.ratio"),
		MinLag: l.Millis("min.compaction.lag.ms"), MaxLag: l.Millis("max.compaction.lag.ms"), KeepTombstones: l.Millis("delete.retention.ms"),
	}
}
