package mirror

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"sync/atomic"
	"time"

	"lifeboat/connectors"
	"lifeboat/internal/batch"
	"lifeboat/internal/produce"
	"lifeboat/mirror/state"
)

func init() {
	connectors.RegisterSink(connectors.Info{
		Name:    "mirror",
		Summary: "Keeps a copy of a live cluster's topics, configs and group offsets in another, ready for failover.",
		Guarantee: "Exactly once: for read_committed consumers of Apache Kafka, and for every consumer of the bundled broker, " +
			"which also keeps the source's offsets.",
	}, func(config Config, env *connectors.Env) (connectors.Sink, error) {
		return &mirrorSink{config: config, env: env, runID: rand.Text(), resynced: map[string]bool{}}, nil
	})
}

const atLeastOnce = "at_least_once"

// Config configures the mirror sink.
type Config struct {
	Cluster           string              `yaml:"cluster" doc:"The cluster to copy into." required:"true" ref:"cluster"`
	Rename            map[string]string   `yaml:"rename" doc:"New names for topics, as old: new."`
	Prefix            string              `yaml:"prefix" doc:"Put before the name of every topic that is not renamed."`
	ReplicationFactor int16               `yaml:"replication_factor" doc:"Replicas of the topics that are created. By default as at the source, as far as the target has brokers."`
	Delivery          string              `yaml:"delivery" doc:"at_least_once is for a target without transactions; a crash may then repeat records." enum:"exactly_once,at_least_once"`
	CommitInterval    time.Duration       `yaml:"commit_interval" doc:"The time between commits, which read_committed consumers of the copy wait for."`
	Compression       string              `yaml:"compression" doc:"Compress batches that the producer did not. Others keep their codec." enum:"none,gzip,snappy,lz4,zstd"`
	Bandwidth         connectors.Size     `yaml:"bandwidth" doc:"The most bytes a second to send, such as 20MiB. By default no limit."`
	ACLs              bool                `yaml:"acls" doc:"Copy the ACLs on the mirrored topics and on groups. Grants to write wait for the failover."`
	KeepDeleted       bool                `yaml:"keep_deleted" doc:"Do not follow the source's log start, so that only the target's own retention deletes records."`
	Failback          bool                `yaml:"failback" doc:"Copy back what the source has gained since it took over from the target."`
	Resync            connectors.Patterns `yaml:"resync" doc:"Topics to copy afresh if they have stopped. The new copy replaces the old one's records."`
}

// Defaults sets the values of the keys that a config leaves out.
func (c *Config) Defaults() {
	c.Delivery, c.CommitInterval, c.Compression = "exactly_once", time.Second, "none"
}

// Validate reports settings that cannot work.
func (c *Config) Validate() error {
	switch {
	case c.CommitInterval < 10*time.Millisecond || c.CommitInterval > 30*time.Second:
		return fmt.Errorf("the commit interval is %s; it must be between 10ms and 30s", c.CommitInterval)
	case c.Bandwidth != 0 && c.Bandwidth < 64<<10:
		return fmt.Errorf("the bandwidth is %s a second; it must be 64KiB or more", c.Bandwidth)
	}
	return errors.Join(c.naming().validate(), checkReplicas(c.ReplicationFactor), c.Resync.Validate())
}

func (c *Config) naming() naming { return naming{c.Rename, c.Prefix} }

// drainSettings are the keys with which a failover runs the mirror one last time.
func (c *Config) drainSettings() map[string]any {
	return map[string]any{
		"rename": c.Rename, "prefix": c.Prefix, "replication_factor": c.ReplicationFactor, "delivery": c.Delivery,
		"compression": c.Compression, "acls": c.ACLs, "keep_deleted": c.KeepDeleted, "failback": c.Failback,
	}
}

// A mirrorSink commits by transaction into Kafka, and at the original offsets into the bundled broker.
type mirrorSink struct {
	config Config
	env    *connectors.Env
	runID  string

	// These outlive a session.
	cluster, source *Cluster
	registered      bool
	predecessor     state.Run       // until it is shut out
	resynced        map[string]bool // by target topic
	troubles        troubles

	*session
	started bool
	// beat is the last look at the source, which the next commit stores if beatDue.
	beat    state.Beat
	beatDue bool
	// refused has the reason for each source partition of a topic that is not followed.
	refused map[connectors.Partition]string
	// resyncDue asks for a new session once the stop of a partition is stored.
	resyncDue atomic.Bool
	upkeep    *upkeep
}

func (m *mirrorSink) Tuning() connectors.Tuning {
	return connectors.Tuning{Concurrent: true, FlushEvery: m.config.CommitInterval}
}

func (m *mirrorSink) Open(ctx context.Context) (_ connectors.Positions, err error) {
	m.endSession()
	if m.cluster == nil {
		m.cluster, err = connect(ctx, m.env, m.config.Cluster)
	} else {
		err = m.cluster.identify(ctx)
	}
	if err != nil {
		return nil, retriableIfTransient(err)
	}
	m.session = newSession(m.cluster, m.env, m.mode())
	m.options.TransactionalID, m.options.BytesPerSecond = m.transactionalID(m.env.Shard), int64(m.config.Bandwidth)
	m.replicas = m.config.ReplicationFactor
	m.compress, err = batch.ParseCodec(m.config.Compression)
	return nil, err
}

func (m *mirrorSink) transactionalID(shard connectors.Shard) string {
	return "lifeboat-mirror-" + shard.Claim(m.env.Pipeline)
}

func (m *mirrorSink) mode() produce.Mode {
	switch {
	case m.cluster.bundled && !m.config.Failback: // after a failover the two sides' offsets have parted
		return produce.Original
	case m.config.Delivery == atLeastOnce:
		return produce.Idempotent
	}
	return produce.Transactional
}

func (m *mirrorSink) endSession() {
	m.upkeep.stop()
	if m.session != nil && m.out != nil {
		for _, f := range m.out.Failures() {
			m.troubles.add(connectors.Partition{Topic: f.Topic, Index: f.Partition}, f.Err, time.Now())
		}
	}
	m.close()
	m.session, m.upkeep, m.started, m.beatDue = nil, nil, false, false
	m.resyncDue.Store(false)
}

func (m *mirrorSink) Write(ctx context.Context, c *connectors.Chunk) error {
	p, err := m.find(c.Partition)
	if err != nil {
		c.Release()
		return err
	}
	if b := c.Break; b != nil && b.Kind == connectors.Gap {
		m.env.Report.Addf(connectors.Missing, "%s: %s", c.Partition, b)
	} else if b != nil {
		m.stopPartition(p, b.String())
	}
	err = m.write(ctx, p, c)
	if unfit, ok := errors.AsType[*unfitError](err); ok && ctx.Err() == nil {
		m.troubles.add(p.target(), unfit.err, time.Now())
		return connectors.Retriable(err)
	}
	return m.retriable(err)
}

// stopPartition ends a partition's copy at what was written so far.
func (m *mirrorSink) stopPartition(p *partition, reason string) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.saved.Stopped != "" {
		return
	}
	p.saved.Stopped, p.dirty = reason, true
	if source := p.source(); m.config.Resync.Match(source.Topic) && !p.topic.replaced {
		m.resyncDue.Store(true)
	} else {
		m.reportStopped(source, p.saved.Stopped)
	}
}

func (m *mirrorSink) reportStopped(source connectors.Partition, reason string) {
	m.env.Report.Addf(connectors.Failed, "%s has stopped: %s; %s", source, reason, resyncHint(source.Topic))
}

func resyncHint(source string) string {
	return fmt.Sprintf("--resync %s copies it afresh, in place of the old copy", source)
}

func (m *mirrorSink) Flush(ctx context.Context) error {
	if !m.started {
		return nil
	}
	if m.original() {
		for _, p := range m.all() {
			if err := p.advance(ctx, 0); err != nil {
				return m.retriable(err)
			}
		}
	}
	err := m.checkpoint(ctx, func(changes *state.Changes) {
		if m.beatDue {
			state.Set(changes, state.BeatKey(m.claim()), m.beat)
		}
	})
	if err != nil {
		return m.retriable(err)
	}
	m.beatDue = false
	m.troubles.forget(m.all())
	if m.resyncDue.Load() {
		return connectors.Retriable(errors.New("a topic has stopped and will be resynced"))
	}
	return nil
}

// retriable marks the errors that a new session gets past. It does so by
// leaving a partition out, or stops on finding that it has been replaced.
func (m *mirrorSink) retriable(err error) error {
	lane, refused := errors.AsType[*produce.LaneError](err)
	if produce.Fenced(err) || refused && lane.Topic != connectors.StateTopic {
		return connectors.Retriable(err)
	}
	return retriableIfTransient(err)
}

// Finish brings groups and the rest up to the last commit, and names what was left out.
func (m *mirrorSink) Finish(ctx context.Context, inv *connectors.Inventory) error {
	if !m.started {
		return nil
	}
	m.upkeep.stop()
	if err := m.awaitCommit(ctx); err != nil {
		return m.retriable(err)
	}
	l, err := m.layout(ctx, m.targetNames())
	if err == nil {
		err = m.reconfigure(ctx, l, m.followed(inv), nil)
	}
	if err == nil {
		err = m.upkeep.run(ctx, m.chores(inv), leaderPatience)
	}
	if err == nil {
		err = m.checkpoint(ctx, nil) // for the offset maps that were trimmed
	}
	for _, p := range m.all() {
		if _, halted := m.beat.Halted[p.topic.name]; p.saved.Stuck != "" && !halted {
			m.env.Report.Addf(connectors.Failed, "%s was not copied: %s", p.source(), p.saved.Stuck)
		}
	}
	return m.retriable(err)
}

// awaitCommit waits until the last transaction shows, which is a moment after Kafka acknowledges it.
func (m *mirrorSink) awaitCommit(ctx context.Context) error {
	return produce.Poll(ctx, leaderPatience, func() (bool, error) {
		if err := m.refresh(ctx); err != nil || m.state.Decided(m.committed) {
			return true, err
		}
		return false, connectors.Retriable(errors.New("the target has not completed the last transaction"))
	})
}

func (m *mirrorSink) Close() error {
	m.endSession()
	for _, c := range []*Cluster{m.cluster, m.source} {
		if c != nil {
			c.Close()
		}
	}
	m.cluster, m.source = nil, nil
	return nil
}
