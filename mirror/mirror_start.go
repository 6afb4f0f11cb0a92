package mirror

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"

	"lifeboat/connectors"
	"lifeboat/internal/produce"
	"lifeboat/mirror/state"
)

// start makes this process the pipeline's one writer.
//
// It names itself in the state topic before it fences anyone. A predecessor
// that is fenced, or thawed much later, reads that name and stops instead of
// taking the pipeline back.
func (m *mirrorSink) start(ctx context.Context, inv *connectors.Inventory, origins map[string]state.Topic) error {
	if err := m.checkRequest(inv, origins); err != nil {
		return err
	}
	var changes state.Changes
	if err := m.reviveForFailback(origins, &changes); err != nil {
		return err
	}
	if changes.Empty() {
		if err := m.checkOwner(m.registered); err != nil {
			return err
		}
	}
	l, err := m.layout(ctx, nil)
	if err != nil {
		return err
	}
	if err := m.ensureState(ctx, l); err != nil {
		return err
	}
	if !m.registered {
		if err := m.register(ctx, inv, &changes); err != nil {
			return err
		}
	}
	if err := m.fence(ctx, l); err != nil {
		return err
	}
	if m.beat, err = m.state.Beat(m.env.Pipeline, m.env.Shard); err != nil {
		return err
	}
	m.upkeep, m.started = newUpkeep(m), true
	return nil
}

// register writes the process's name, after some other changes.
func (m *mirrorSink) register(ctx context.Context, inv *connectors.Inventory, changes *state.Changes) error {
	if err := m.settleShards(ctx); err != nil {
		return err
	}
	earlier, _, err := state.Get(m.state, state.RunKey(m.claim()))
	if err != nil {
		return err
	}
	if earlier.ID != m.runID { // or else an earlier try got through unanswered
		m.predecessor = earlier
	}
	state.Set(changes, state.RunKey(m.claim()), m.run(inv))
	if err := m.put(ctx, changes); err != nil {
		return err
	}
	m.registered = true
	return nil
}

// outlastPredecessor shuts out a process that opening this one's writer does not, because either has no transactions.
func (m *mirrorSink) outlastPredecessor(ctx context.Context) error {
	if m.options.Mode == produce.Transactional {
		m.predecessor.TransactionalID = ""
	}
	err := m.shutOut(ctx, m.predecessor)
	if err != nil && !noTransactions(err) { // then it never began to write
		return err
	}
	m.predecessor = state.Run{}
	return nil
}

func noTransactions(err error) bool {
	return errors.Is(err, produce.ErrNoTransactions) || errors.Is(err, kerr.TransactionalIDAuthorizationFailed)
}

func (m *mirrorSink) checkRequest(inv *connectors.Inventory, origins map[string]state.Topic) error {
	earlier, ok, err := state.Get(m.state, state.RunKey(m.env.Pipeline))
	switch {
	case err != nil:
		return err
	case inv.Snapshot != "":
		return errors.New("the mirror sink needs a live source; to write a backup into a cluster use the restore sink")
	case inv.ClusterID != "" && inv.ClusterID == m.id:
		return fmt.Errorf("the source and the target are the same cluster (id %s); a mirror needs two", m.id)
	case ok && earlier.SourceCluster != inv.ClusterID:
		return fmt.Errorf("the target already has a mirror named %s, of the cluster %s and not of %s; give this one another name",
			m.env.Pipeline, earlier.SourceCluster, inv.ClusterID)
	case int(m.replicas) > m.brokers:
		return fmt.Errorf("the replication factor is %d, but the target has %d brokers", m.replicas, m.brokers)
	case m.config.Failback && failbackRound(origins, m.id) == 0:
		return errors.New("there is nothing to fail back: none of these topics was mirrored from the target and then failed over; " +
			"run `lifeboat failover` on the side that has taken over first")
	}
	for _, source := range m.config.naming().unused(inv.Topics) {
		m.env.Report.Addf(connectors.Note, "the rename of %s applies to no topic so far", source)
	}
	return nil
}

// reviveForFailback lifts the pipeline's fence if the roles have changed back since it was set.
func (m *mirrorSink) reviveForFailback(origins map[string]state.Topic, changes *state.Changes) error {
	fence, fenced, err := state.Get(m.state, state.FailoverKey(m.env.Pipeline))
	if fenced && fence.Done && m.config.Failback && !m.registered && failbackRound(origins, m.id) > fence.Round+1 {
		state.Delete(changes, state.FailoverKey(m.env.Pipeline))
	}
	return err
}

func (m *mirrorSink) run(inv *connectors.Inventory) state.Run {
	run := state.Run{
		ID: m.runID, Pipeline: m.env.Pipeline, Shards: m.shards(),
		SourceCluster: inv.ClusterID, Include: inv.Include, Exclude: inv.Exclude, Groups: inv.IncludeGroups,
		Transform: m.env.Transform, Sink: m.config.drainSettings(), Leased: m.options.Mode == produce.Idempotent,
	}
	if m.options.Mode == produce.Transactional {
		run.TransactionalID = m.options.TransactionalID
	}
	return run
}

// fence shuts out earlier writers, and then reads what they committed.
func (m *mirrorSink) fence(ctx context.Context, l *layout) error {
	m.commitBegan, m.stillOwner = time.Now(), func() error { return m.checkOwner(true) }
	if s, held := m.session, new(lease); s.options.Mode == produce.Idempotent {
		s.options.BeforeSend = func(ctx context.Context) error { return held.hold(ctx, s.recheckOwner) }
	}
	if err := m.outlastPredecessor(ctx); err != nil {
		return err
	}
	err := m.openWriter(ctx)
	if noTransactions(err) {
		return fmt.Errorf("%w; allow the transactional id %s, or accept repeats after a crash with --delivery at_least_once", err, m.options.TransactionalID)
	}
	if err == nil && m.options.Mode == produce.Transactional {
		err = m.openStateLane(l)
	}
	if err == nil {
		err = m.refresh(ctx)
	}
	if err != nil {
		return err
	}
	return m.checkOwner(true)
}

// checkOwner fails if the pipeline has been failed over or, with registered, taken by another process.
func (m *mirrorSink) checkOwner(registered bool) error {
	fence, fenced, err := state.Get(m.cluster.state, state.FailoverKey(m.env.Pipeline))
	if err != nil {
		return err
	}
	if fenced {
		return connectors.Superseded(fmt.Errorf("the mirror %s is fenced for good: its target took over in a failover at %s; to bring the old source up to date, mirror the other way with --failback",
			m.env.Pipeline, fence.Time.UTC().Format(time.RFC3339)))
	}
	run, ok, err := state.Get(m.cluster.state, state.RunKey(m.claim()))
	switch {
	case err != nil || !registered:
		return err
	case !ok:
		return fmt.Errorf("the target has lost the topic %s, and with it the record of what was copied", connectors.StateTopic)
	}
	// A shard that names itself while its siblings are being retired is missed, and has to see that for itself.
	agreed, err := m.leadShardAgrees()
	if err == nil && (run.ID != m.runID || !agreed) {
		return connectors.Superseded(fmt.Errorf("this process is fenced: another has taken over the mirror %s", m.env.Pipeline))
	}
	return err
}

// origins returns, for each of the source's topics that is itself a mirror's copy, its record there.
// It is nil if the source does not tell.
func (m *mirrorSink) origins(ctx context.Context, inv *connectors.Inventory) (origins map[string]state.Topic, err error) {
	if inv.Cluster == nil {
		return nil, nil
	}
	if m.source == nil {
		m.source, err = Connect(ctx, *inv.Cluster)
	} else {
		err = m.source.refresh(ctx)
	}
	if errors.Is(err, kerr.TopicAuthorizationFailed) && !m.config.Failback {
		m.env.Report.Addf(connectors.Note, "the source does not let the mirror read %s, so topics that were copied there from the target are not recognised; "+
			"exclude them if you mirror both ways", connectors.StateTopic)
		return nil, nil
	} else if err != nil {
		return nil, fmt.Errorf("at the source: %w", err)
	}
	origins = map[string]state.Topic{}
	for i := range inv.Topics {
		t := &inv.Topics[i]
		record, ok, err := state.Get(m.source.state, state.TopicKey(t.Name))
		if err != nil {
			return nil, fmt.Errorf("at the source: %w", err)
		}
		if ok && record.Plan == nil && (!record.Ready || record.ID == t.ID) {
			origins[t.Name] = record
		}
	}
	return origins, nil
}
