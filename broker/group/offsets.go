package group

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"

	"lifeboat/broker/cluster"
	"lifeboat/broker/refusal"
	"lifeboat/broker/table"
)

// Partition names one partition of a topic.
type Partition struct {
	Topic     string
	Partition int32
}

// Offset is a committed position.
type Offset struct {
	Offset      int64
	LeaderEpoch int32
	Metadata    string `json:",omitempty"`
	Time        int64  // of the commit, in Unix milliseconds
	Order       int64  `json:",omitempty"` // rises with each commit to the partition
	TopicID     topicID
}

// NoProducer marks an offset that is not part of a transaction.
const NoProducer int64 = -1

type storedOffset struct {
	Producer  int64
	Partition Partition
	Offset    Offset
}

func (g *group) offsetKey(producer int64, p Partition) string {
	return fmt.Sprintf("offset/%d/%s/%d/%s", producer, p.Topic, p.Partition, g.id)
}

func (g *group) offsetEntry(producer int64, p Partition, o Offset) table.Entry {
	return table.Entry{Key: g.offsetKey(producer, p), Value: Record{Group: g.id, Offset: &storedOffset{producer, p, o}}}
}

func (g *group) setOffset(producer int64, p Partition, o Offset) {
	if producer == NoProducer {
		g.offsets[p] = o
		return
	}
	if g.pending[producer] == nil {
		g.pending[producer] = map[Partition]Offset{}
	}
	g.pending[producer][p] = o
}

// Committer is who commits or fetches offsets. One from outside the group has
// a Generation below 0.
type Committer struct {
	Group      string
	MemberID   string
	InstanceID *string
	Generation int32
	Producer   int64 // NoProducer, or the one whose transaction the offsets join
}

// Commit stores offsets. Those in a transaction wait for [Coordinator.EndTransaction].
func (c *Coordinator) Commit(by Committer, offsets map[Partition]Offset, now time.Time) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.groups[by.Group] == nil && by.Generation >= 0 {
		return kerr.GroupIDNotFound
	}
	g := c.ensure(by.Group)
	if err := g.mayCommit(by, offsets, c.host.Metadata(), now); err != nil {
		return err
	}
	entries, topics := make([]table.Entry, 0, len(offsets)), c.host.Metadata().Topics
	for p, o := range offsets {
		o.Time, o.Order = now.UnixMilli(), g.offsets[p].Order+1
		for _, held := range g.pending {
			o.Order = max(o.Order, held[p].Order+1)
		}
		if t := topics[p.Topic]; t != nil {
			o.TopicID = t.ID
		}
		offsets[p] = o
		entries = append(entries, g.offsetEntry(by.Producer, p, o))
	}
	if err := c.host.Put(entries...); err != nil {
		return refusal.Unavailable(err)
	}
	for p, o := range offsets {
		g.setOffset(by.Producer, p, o)
	}
	return nil
}

func (g *group) mayCommit(by Committer, offsets map[Partition]Offset, metadata *cluster.State, now time.Time) error {
	outsider := by.Generation < 0 && by.MemberID == "" && by.InstanceID == nil
	switch {
	case by.Generation < 0 && g.size() == 0, outsider && by.Producer != NoProducer:
		return nil
	case g.Modern:
		return g.consumerMayCommit(by, offsets, metadata)
	}
	m, err := g.classicMember(by.MemberID, by.InstanceID, by.Generation)
	switch {
	case err != nil:
		return err
	case g.phase == completing && by.Producer == NoProducer:
		return kerr.RebalanceInProgress
	}
	m.seen = now
	return nil
}

// EndTransaction applies or drops the offsets that a producer's transaction
// holds. A commit that was made after theirs stays. It may be repeated.
func (c *Coordinator) EndTransaction(id string, producer int64, commit bool) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	g := c.groups[id]
	if g == nil {
		return nil
	}
	var entries []table.Entry
	applied := map[Partition]Offset{}
	for p, o := range g.pending[producer] {
		entries = append(entries, table.Entry{Key: g.offsetKey(producer, p)})
		if commit && o.Order > g.offsets[p].Order {
			entries, applied[p] = append(entries, g.offsetEntry(NoProducer, p, o)), o
		}
	}
	if err := c.host.Put(entries...); err != nil {
		return err
	}
	maps.Copy(g.offsets, applied)
	delete(g.pending, producer)
	return nil
}

// Offsets returns a group's commits, and the partitions for which an open
// transaction holds another.
func (c *Coordinator) Offsets(by Committer) (committed map[Partition]Offset, unstable map[Partition]bool, err error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	g := c.groups[by.Group]
	if g == nil {
		return nil, nil, nil
	}
	if g.Modern && (by.MemberID != "" || by.Generation >= 0) {
		if m := g.consumers[by.MemberID]; m == nil {
			return nil, nil, kerr.UnknownMemberID
		} else if m.Epoch != by.Generation {
			return nil, nil, kerr.StaleMemberEpoch
		}
	}
	unstable = map[Partition]bool{}
	for _, held := range g.pending {
		for p := range held {
			unstable[p] = true
		}
	}
	committed, topics := maps.Clone(g.offsets), c.host.Metadata().Topics
	maps.DeleteFunc(committed, func(p Partition, o Offset) bool { return !o.belongsTo(topics[p.Topic]) })
	return committed, unstable, nil
}

// dropOffsets deletes the chosen offsets, committed or held by a transaction.
func (c *Coordinator) dropOffsets(g *group, chosen func(Partition, Offset) bool) error {
	all := maps.Clone(g.pending)
	all[NoProducer] = g.offsets
	var entries []table.Entry
	for producer, offsets := range all {
		for p, o := range offsets {
			if chosen(p, o) {
				entries = append(entries, table.Entry{Key: g.offsetKey(producer, p)})
			}
		}
	}
	if err := c.host.Put(entries...); err != nil || len(entries) == 0 {
		return refusal.Unavailable(err)
	}
	for _, offsets := range all {
		maps.DeleteFunc(offsets, chosen)
	}
	return nil
}

// DeleteOffsets deletes commits, except in the topics that the group's members
// read, which it returns.
func (c *Coordinator) DeleteOffsets(id string, partitions map[Partition]bool) (inUse map[string]bool, err error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	g := c.groups[id]
	if g == nil {
		return nil, kerr.GroupIDNotFound
	}
	inUse, known := g.subscriptions()
	if !known {
		return nil, kerr.NonEmptyGroup
	}
	return inUse, c.dropOffsets(g, func(p Partition, _ Offset) bool { return partitions[p] && !inUse[p.Topic] })
}

// belongsTo keeps a new topic from inheriting the offsets of a deleted one of the same name.
func (o Offset) belongsTo(t *cluster.Topic) bool { return t != nil && t.ID == o.TopicID }

// ForgetDeletedTopics deletes the offsets of topics that no longer exist.
func (c *Coordinator) ForgetDeletedTopics() error {
	c.mu.Lock()
	defer c.mu.Unlock()
	topics := c.host.Metadata().Topics
	var errs []error
	for _, g := range c.groups {
		errs = append(errs, c.dropOffsets(g, func(p Partition, o Offset) bool { return !o.belongsTo(topics[p.Topic]) }))
	}
	return errors.Join(errs...)
}

// Expire deletes offsets that have been out of use for the retention time,
// and then the groups that are left with nothing.
func (c *Coordinator) Expire(now time.Time) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	cutoff := now.Add(-c.limits.OffsetRetention)
	var errs []error
	for _, g := range slices.Collect(maps.Values(c.groups)) {
		inUse, known := g.subscriptions()
		settled := g.phase == stable || g.Modern && g.size() > 0 || g.size() == 0 && g.EmptySince.Before(cutoff)
		maps.DeleteFunc(g.pending, func(_ int64, held map[Partition]Offset) bool { return len(held) == 0 })
		if len(g.pending) > 0 {
			continue
		}
		if known && settled {
			errs = append(errs, c.dropOffsets(g, func(p Partition, o Offset) bool { return !inUse[p.Topic] && o.Time < cutoff.UnixMilli() }))
		}
		if g.size()+len(g.offsets)+len(g.expected) == 0 {
			errs = append(errs, c.remove(g))
		}
	}
	return errors.Join(errs...)
}

// subscriptions returns the topics that the members read, unless they are not consumers.
func (g *group) subscriptions() (topics map[string]bool, known bool) {
	topics = map[string]bool{}
	for _, m := range g.consumers {
		for _, name := range slices.Concat(m.Topics, m.Matched) {
			topics[name] = true
		}
	}
	for _, m := range g.Members {
		names, ok := m.subscription()
		if !ok || g.ProtocolType != consumerProtocol {
			return nil, false
		}
		for _, name := range names {
			topics[name] = true
		}
	}
	return topics, true
}
