package mirror

import (
	"context"
	"errors"
	"sync"
	"sync/atomic"
	"time"

	"lifeboat/connectors"
	"lifeboat/internal/batch"
	"lifeboat/internal/produce"
	"lifeboat/mirror/state"
)

// A session writes to the target from one Open of a sink to its first failure.
type session struct {
	*Cluster
	env      *connectors.Env
	options  produce.Options
	compress batch.Codec
	replicas int16 // as the user chose, or 0

	out       *produce.Writer // nil until something is to be written
	stateLane *produce.Lane   // in Transactional mode
	// committed is the state topic's offset of the last transaction's last record.
	committed int64
	// commitBegan is when the last commit did, and stillOwner fails once the pipeline is another's.
	commitBegan time.Time
	stillOwner  func() error
	// reconfigured is when configs last changed, in Unix nanoseconds.
	reconfigured atomic.Int64

	mu     sync.RWMutex
	topics map[string]*topic // by source name
}

// A topic is a source topic and its copy.
type topic struct {
	name string // at the target
	// limit is the size of the largest batch that the target accepts now.
	limit atomic.Int64
	// replaced is set if this process has already started the copy afresh.
	replaced bool
	// unsettled is set while the target's configs may not be as they should.
	unsettled bool

	// mu guards the fields below. Prepare, which alone changes source, record
	// and partitions, may read those without it.
	mu         sync.Mutex
	source     *connectors.Topic
	record     state.Topic
	partitions []*partition
	// held are the settings in force instead of the final ones.
	held configs
	// uncleanedUntil, if set, is the source's ends up to which compaction is held back.
	uncleanedUntil []connectors.Span
}

// A partition is a source partition and its copy.
type partition struct {
	topic *topic
	index int32

	mu   sync.Mutex
	lane *produce.Lane // nil while the partition is not being written
	// saved is the checkpoint to come: it is ahead of the stored one while dirty.
	saved state.Partition
	dirty bool
	// strays are the numbers of the chunks that an earlier copy's offset map has left.
	strays []int64
	// written is set once the session has sent records.
	written bool
	// sent are the source offsets of the records written since the last checkpoint.
	sent []produce.Extent
	// skip is how many of the coming records the target already holds, and
	// skipped how many of those in sent it did.
	skip, skipped int64
	// start is the source's log start if it is followed, and appliedStart the
	// last one given to the bundled broker.
	start, appliedStart int64
	// keepChunk is the first chunk of the offset map that is still needed.
	keepChunk int64
}

func (p *partition) source() connectors.Partition {
	return connectors.Partition{Topic: p.topic.record.SourceTopic, Index: p.index}
}

func (p *partition) snapshot() state.Partition {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.saved
}

func (p *partition) target() connectors.Partition {
	return connectors.Partition{Topic: p.topic.name, Index: p.index}
}

func newSession(c *Cluster, env *connectors.Env, mode produce.Mode) *session {
	return &session{Cluster: c, env: env, topics: map[string]*topic{}, committed: -1, options: produce.Options{
		Mode: mode, MaxQueued: int(env.Memory.Limit() / 8), KeepTimestamps: true,
	}}
}

func (s *session) original() bool { return s.options.Mode == produce.Original }

func (s *session) openWriter(ctx context.Context) (err error) {
	if s.options.Mode == produce.Transactional {
		s.out, err = s.openTransactional(ctx, s.options)
	} else {
		s.out, err = produce.Open(ctx, s.client, s.options)
	}
	return err
}

func (s *session) close() {
	if s != nil && s.out != nil {
		s.out.Close()
	}
}

// all returns every partition that the session knows.
func (s *session) all() (partitions []*partition) {
	s.mu.RLock()
	defer s.mu.RUnlock()
	for _, t := range s.topics {
		t.mu.Lock()
		partitions = append(partitions, t.partitions...)
		t.mu.Unlock()
	}
	return partitions
}

func targetsOf(partitions []*partition) []connectors.Partition {
	targets := make([]connectors.Partition, len(partitions))
	for i, p := range partitions {
		targets[i] = p.target()
	}
	return targets
}

// classify marks an error as retriable if a new session may succeed.
func (s *session) classify(err error) error {
	const configsSpread = 5 * time.Second
	refused := errors.As(err, new(*produce.LaneError)) && !errors.Is(err, produce.ErrInterleaved)
	// A restamped batch is in the log for good, unless a transaction takes it back.
	altered := errors.Is(err, produce.ErrRestamped) && s.options.Mode != produce.Transactional
	if refused && !altered && time.Since(time.Unix(0, s.reconfigured.Load())) < configsSpread {
		return connectors.Retriable(err)
	}
	return retriableIfTransient(err)
}

func retriableIfTransient(err error) error {
	if err != nil && produce.Transient(err) {
		return connectors.Retriable(err)
	}
	return err
}

// connect reaches the cluster that a sink names.
func connect(ctx context.Context, env *connectors.Env, name string) (*Cluster, error) {
	config, err := env.Cluster(name)
	if err != nil {
		return nil, err
	}
	return Connect(ctx, config)
}
