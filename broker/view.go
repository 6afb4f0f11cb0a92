package broker

import (
	"crypto/rand"
	"encoding/base64"
	"fmt"
	"slices"
	"strconv"

	"github.com/twmb/franz-go/pkg/kerr"

	"lifeboat/broker/cluster"
	"lifeboat/broker/log"
	"lifeboat/broker/refusal"
	"lifeboat/broker/table"
)

// view is the metadata at one moment, joined to the partitions that it names.
type view struct {
	*cluster.State
	byName map[string]*topic
	byID   map[[16]byte]*topic
}

type topic struct {
	*cluster.Topic
	logs    []*log.Log // empty on a read-only broker
	readers []reader
	policy  log.Policy
	intake  intake
}

// reader is how handlers read a partition. *log.Log documents the methods.
type reader interface {
	Watermarks() log.Watermarks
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

func (t *topic) writable(partition int32) (*log.Log, error) {
	switch {
	case !t.has(partition):
		return nil, kerr.UnknownTopicOrPartition
	case len(t.logs) == 0:
		return nil, errReadOnly
	}
	return t.logs[partition], nil
}

// readable returns a partition for a client that believes in a leader epoch, or in none with -1.
func (b *Broker) readable(t *topic, partition, leaderEpoch int32) (reader, error) {
	switch current := b.store.LeaderEpoch(); {
	case !t.has(partition):
		return nil, kerr.UnknownTopicOrPartition
	case leaderEpoch > current:
		return nil, kerr.UnknownLeaderEpoch
	case leaderEpoch != -1 && leaderEpoch < current:
		return nil, kerr.FencedLeaderEpoch
	}
	return t.readers[partition], nil
}

// newID returns a random id whose text form Kafka's tools will not take for an option.
func newID() (id [16]byte) {
	_, _ = rand.Read(id[:]) // never fails
	id[0] &= 0x7f
	return id
}

func (b *Broker) loadMetadata() error {
	open := func(folder string) table.Table { return table.Table{Log: b.store.Log(log.Name{Folder: folder})} }
	b.metadataTable, b.groupTable, b.txnTable = open("__cluster_metadata"), open("__consumer_offsets"), open("__transaction_state")
	commands, err := table.Load[cluster.Command](b.metadataTable)
	if err != nil {
		return err
	}
	b.view.Store(&view{State: &cluster.State{}})
	b.advance(commands)
	named := map[*log.Log]bool{b.metadataTable.Log: true, b.groupTable.Log: true, b.txnTable.Log: true}
	for _, t := range b.view.Load().byName {
		for _, l := range t.logs {
			named[l] = true
		}
	}
	for _, l := range b.store.Logs() {
		if !named[l] { // its topic was deleted just before a crash
			b.store.Drop(l)
		}
	}
	if b.metadata().Identity.ID != "" {
		return nil
	}
	id := newID()
	return b.apply(cluster.Command{Identity: &cluster.Identity{ID: base64.RawURLEncoding.EncodeToString(id[:])}})
}

// apply stores commands and puts them into effect. The caller holds b.admin.
// Commands whose commit fails stay queued in the store, so they take effect too.
func (b *Broker) apply(commands ...cluster.Command) error {
	if len(commands) == 0 {
		return nil
	}
	entries := make([]table.Entry, len(commands))
	for i, c := range commands {
		if entries[i].Key = c.Key(); !c.Delete {
			entries[i].Value = c
		}
	}
	if err := b.metadataTable.Put(entries...); err != nil {
		return err
	}
	defer b.advance(commands)
	return b.store.Commit()
}

func (b *Broker) advance(commands []cluster.Command) {
	old := b.view.Load()
	next := &view{old.Apply(commands...), make(map[string]*topic, len(old.byName)), make(map[[16]byte]*topic, len(old.byName))}
	newDefaults := slices.ContainsFunc(commands, func(c cluster.Command) bool { return c.Overrides != nil })
	for name, meta := range next.Topics {
		t := old.byName[name]
		if t == nil || t.Topic != meta || newDefaults {
			t = b.openTopic(meta, b.layers(next.State, meta.Configs))
		}
		next.byName[name], next.byID[meta.ID] = t, t
	}
	b.view.Store(next)
	for id, t := range old.byID {
		if next.byID[id] == nil {
			for _, l := range t.logs {
				b.store.Drop(l)
			}
		}
	}
}

func (b *Broker) layers(state *cluster.State, overrides map[string]string) cluster.Layers {
	return cluster.Layers{
		Topic: overrides, Node: state.Overrides[strconv.Itoa(nodeID)].Values,
		Cluster: state.Overrides[""].Values, Static: b.config.Settings,
	}
}

func (b *Broker) openTopic(meta *cluster.Topic, settings cluster.Layers) *topic {
	t := &topic{Topic: meta, policy: policyOf(settings)}
	t.intake = intakeOf(settings, t.policy)
	if b.supplied != nil {
		for _, p := range b.supplied[meta.Name] {
			t.readers = append(t.readers, suppliedReader{b, p})
		}
		return t
	}
	// The id keeps a new topic clear of the files of a deleted one, and the name is for people.
	folder := fmt.Sprintf("%.200s-%x", meta.Name, meta.ID)
	for p := range meta.Partitions {
		l := b.store.Log(log.Name{Folder: folder, Partition: p})
		t.logs, t.readers = append(t.logs, l), append(t.readers, l)
	}
	return t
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
