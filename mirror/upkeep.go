package mirror

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"lifeboat/connectors"
	"lifeboat/internal/kafkaclient"
	"lifeboat/mirror/state"
)

const (
	trimEvery   = time.Minute
	forgetEvery = time.Hour
)

// An upkeep does what a mirror does besides copying records. It works beside
// the writer, and from committed state alone.
type upkeep struct {
	sink   *mirrorSink
	target *Cluster
	groups groupSync
	// followed is each partition's source log start that the target has been brought up to.
	followed map[connectors.Partition]int64
	// trimmedTo is the log start at the target that its offset map has been trimmed for.
	trimmedTo       map[connectors.Partition]int64
	trimmed, forgot time.Time
	acls            aclSet // as last applied

	latest  chan chores
	cancel  context.CancelFunc
	running sync.WaitGroup
}

// chores are what one look at the source leaves to do.
type chores struct {
	inv    *connectors.Inventory
	copies map[string]state.Topic
	// partitions are by target, and starts has the source's log start of those that follow it.
	partitions map[connectors.Partition]*partition
	starts     map[connectors.Partition]int64
}

func newUpkeep(m *mirrorSink) *upkeep {
	return &upkeep{
		sink: m, target: m.cluster, groups: groupSync{Cluster: m.cluster, sent: map[string]sentCommits{}},
		followed: map[connectors.Partition]int64{}, trimmedTo: map[connectors.Partition]int64{}, latest: make(chan chores, 1),
	}
}

func (m *mirrorSink) chores(inv *connectors.Inventory) chores {
	c := chores{inv, map[string]state.Topic{}, map[connectors.Partition]*partition{}, map[connectors.Partition]int64{}}
	for _, t := range m.followed(inv) {
		c.copies[t.name] = t.record
		// Kafka moves no log start of a topic that is only compacted, and a failback destroys nothing.
		follows := !t.record.Original && !t.record.Continues && (!t.source.Compacted() || strings.Contains(t.source.Config(cleanupPolicy), "delete"))
		for _, p := range m.owned(t) {
			if c.partitions[p.target()] = p; follows {
				c.starts[p.target()] = p.start
			}
		}
	}
	return c
}

// offer has the chores done in the background, in place of any that are still waiting.
func (u *upkeep) offer(ctx context.Context, c chores) {
	if u.cancel == nil {
		ctx, u.cancel = context.WithCancel(ctx)
		u.running.Go(func() { u.serve(ctx) })
	}
	select {
	case <-u.latest:
	default:
	}
	u.latest <- c
}

func (u *upkeep) serve(ctx context.Context) {
	for {
		select {
		case <-ctx.Done():
			return
		case c := <-u.latest:
			if err := u.run(ctx, c, 0); err != nil && ctx.Err() == nil {
				u.sink.env.Log.Warn("could not bring groups, log starts or ACLs up to date; trying again shortly", "error", err)
			}
		}
	}
}

func (u *upkeep) stop() {
	if u != nil && u.cancel != nil {
		u.cancel()
		u.running.Wait()
	}
}

func (u *upkeep) run(ctx context.Context, c chores, patience time.Duration) error {
	if err := u.target.refresh(ctx); err != nil {
		return err
	}
	if err := u.sink.checkOwner(true); err != nil {
		return err
	}
	l, err := u.target.layout(ctx, slices.Collect(maps.Keys(c.copies)))
	if err != nil {
		return err
	}
	return errors.Join(u.followStarts(ctx, l, c, patience), u.syncGroups(ctx, l, c, patience), u.syncACLs(ctx, c),
		u.trimMaps(ctx, l, c), u.forgetGroups(ctx, c))
}

func (u *upkeep) syncGroups(ctx context.Context, l *layout, c chores, patience time.Duration) error {
	commits := renameCommits(c.inv.Groups, c.copies)
	for _, group := range commits {
		maps.DeleteFunc(group, func(p connectors.Partition, _ state.Commit) bool { return c.partitions[p] == nil })
	}
	outcome, err := u.groups.sync(ctx, l, c.copies, commits, patience)
	if len(outcome.Active) > 0 {
		u.sink.env.Report.Addf(connectors.Note, "these groups are active at the target, and their offsets there are left alone: %s", listed(outcome.Active))
	}
	if len(outcome.Moved) > 0 {
		u.sink.env.Report.Addf(connectors.Note, "these groups have offsets of their own at the target, which are left alone: %s", listed(outcome.Moved))
	}
	return err
}

// forgetGroups drops the records of commits that neither side has any longer.
func (u *upkeep) forgetGroups(ctx context.Context, c chores) error {
	if time.Since(u.forgot) < forgetEvery {
		return nil
	}
	gone, err := u.target.recordedGroups(c.copies)
	if err != nil {
		return err
	}
	for _, g := range c.inv.Groups {
		delete(gone, g.Name)
	}
	current, err := u.target.fetchCommits(ctx, slices.Collect(maps.Keys(gone)))
	if err != nil {
		return err
	}
	var changes state.Changes
	for name, commits := range gone {
		delete(u.groups.sent, name)
		for p := range commits {
			if _, kept := current[name][p]; !kept && c.partitions[p] != nil {
				state.Delete(&changes, state.CommitKey(p, name))
			}
		}
	}
	u.forgot = time.Now()
	return u.target.put(ctx, &changes)
}

// followStarts deletes the target's records that the source has deleted.
func (u *upkeep) followStarts(ctx context.Context, l *layout, c chores, patience time.Duration) error {
	targets, reached := map[connectors.Partition]int64{}, map[connectors.Partition]int64{}
	for p, start := range c.starts {
		if start <= u.followed[p] {
			continue
		}
		record := c.copies[p.Topic]
		saved, err := u.target.state.Partition(p.Topic, &record, p.Index)
		if err != nil {
			return err
		}
		if saved.Stopped != "" {
			continue
		}
		offset, err := u.target.state.Translate(ctx, p.Topic, &record, p.Index, &saved, start)
		if err != nil {
			return err
		}
		if reached[p] = min(start, saved.Position.Offset); offset > 0 {
			targets[p] = offset
		}
	}
	deleted := u.target.deleteRecords(ctx, l, targets, patience)
	for p, start := range reached {
		if err := deleted[p].err; errors.Is(err, kerr.PolicyViolation) || errors.Is(err, kerr.TopicAuthorizationFailed) {
			u.sink.env.Report.Addf(connectors.Note, "%s keeps records that the source has deleted: %v", p.Topic, err)
			delete(deleted, p)
		}
		if deleted[p].err == nil {
			u.followed[p] = start
		}
	}
	return deleted.err()
}

// deleteRecords moves partitions' log starts.
func (c *Cluster) deleteRecords(ctx context.Context, l *layout, starts map[connectors.Partition]int64, patience time.Duration) results[int64] {
	return askLeaders(ctx, c, l, slices.Collect(maps.Keys(starts)), patience, func(conn *kafkaclient.Conn, led []connectors.Partition) (results[int64], error) {
		req := kmsg.NewPtrDeleteRecordsRequest()
		for topic, indexes := range byTopic(led) {
			t := kmsg.DeleteRecordsRequestTopic{Topic: topic}
			for _, index := range indexes {
				t.Partitions = append(t.Partitions, kmsg.DeleteRecordsRequestTopicPartition{Partition: index, Offset: starts[connectors.Partition{Topic: topic, Index: index}]})
			}
			req.Topics = append(req.Topics, t)
		}
		resp, err := conn.Request(ctx, req)
		if err != nil {
			return nil, err
		}
		moved := results[int64]{}
		for _, t := range resp.(*kmsg.DeleteRecordsResponse).Topics {
			for _, p := range t.Partitions {
				moved[connectors.Partition{Topic: t.Topic, Index: p.Partition}] = result[int64]{p.LowWatermark, kerr.ErrorForCode(p.ErrorCode)}
			}
		}
		return moved, nil
	})
}

// trimMaps has the next commit drop the chunks of offset maps that lie below the target's log starts.
func (u *upkeep) trimMaps(ctx context.Context, l *layout, c chores) error {
	if time.Since(u.trimmed) < trimEvery {
		return nil
	}
	u.trimmed = time.Now()
	stored := map[connectors.Partition]state.Partition{}
	for p := range c.partitions {
		record := c.copies[p.Topic]
		if saved, err := u.target.state.Partition(p.Topic, &record, p.Index); err == nil && saved.Map.First < saved.Map.Next {
			stored[p] = saved
		}
	}
	for p, start := range u.target.offsets(ctx, l, slices.Collect(maps.Keys(stored)), kafkaclient.LogStart, 0) {
		if start.err != nil || start.value == u.trimmedTo[p] {
			continue
		}
		m := stored[p].Map
		first, err := m.FirstNeeded(start.value, u.target.state.Chunks(ctx, p))
		if err != nil {
			return fmt.Errorf("%s: %w", p, err)
		}
		c.partitions[p].trimMap(first)
		u.trimmedTo[p] = start.value
	}
	return nil
}

func (p *partition) trimMap(first int64) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.keepChunk, p.dirty = first, p.dirty || first > p.saved.Map.First
}
