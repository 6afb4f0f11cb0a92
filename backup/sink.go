package backup

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"time"

	"lifeboat/backup/catalog"
	"lifeboat/backup/object"
	"lifeboat/connectors"
	"lifeboat/internal/store"
)

// SinkConfig configures the `backup` sink.
type SinkConfig struct {
	URL         string        `yaml:"url" required:"true" doc:"The repository: a folder, or a file://, s3://, gs:// or azblob:// URL."`
	Compression string        `yaml:"compression" enum:"gzip,zstd,none" doc:"How objects are compressed. Batches that their producer compressed are not compressed again."`
	Recompress  bool          `yaml:"recompress" doc:"Open batches that their producer compressed and compress them together: a smaller backup for more CPU."`
	ExactTimes  bool          `yaml:"exact_times" doc:"Open gzip and zstd batches too, to index their earliest timestamps, so that a restore until a time reads less. A continuous backup always does."`
	Interval    time.Duration `yaml:"interval" doc:"The time between commits. A continuous backup makes a snapshot at each."`
	Recipients  []string      `yaml:"recipients" doc:"age public keys to encrypt to. They are fixed by the first backup to a repository."`
	Keep        Keep          `yaml:"keep" doc:"Which of this pipeline's snapshots to keep. Without it nothing is ever deleted."`
}

// Defaults sets the values that a config may leave out.
func (c *SinkConfig) Defaults() { c.Compression, c.Interval = "gzip", time.Minute }

// Validate reports what is wrong with the config.
func (c *SinkConfig) Validate() error {
	switch {
	case c.Compression != "gzip" && c.Compression != "zstd" && c.Compression != "none":
		return fmt.Errorf("unknown compression %q; use gzip, zstd or none", c.Compression)
	case c.Recompress && c.Compression == "none":
		return errors.New("recompress needs gzip or zstd compression")
	case c.Interval < 10*time.Millisecond:
		return errors.New("the interval must be 10ms or more")
	}
	_, err := parseRecipients(c.Recipients)
	return errors.Join(store.Validate(c.URL), err, c.Keep.Validate())
}

func init() {
	connectors.RegisterSink(connectors.Info{
		Name:      "backup",
		Summary:   "Keeps topics, their settings and their groups' offsets as snapshots in a folder or bucket.",
		Guarantee: "Exactly once: positions are committed with the data.",
	}, func(c SinkConfig, env *connectors.Env) (connectors.Sink, error) {
		return &sink{config: c, env: env, owner: rand.Text()}, nil
	})
}

// A sink outlives its runs: each Open begins one.
type sink struct {
	config SinkConfig
	env    *connectors.Env
	owner  string

	repo    *Repository
	run     *run
	claimed bool // by an Open since the last Close
	pruned  time.Time
}

func (s *sink) Tuning() connectors.Tuning {
	return connectors.Tuning{Concurrent: true, FlushEvery: s.config.Interval}
}

// CheckShards finds nothing against shards, which share one snapshot.
func (s *sink) CheckShards() error { return nil }

func (s *sink) location() Location {
	return Location{URL: s.config.URL, Dir: s.env.Dir, Memory: s.env.Memory}
}

func (s *sink) Open(ctx context.Context) (_ connectors.Positions, err error) {
	s.abandon()
	if s.repo == nil {
		s.repo, err = connect(ctx, s.location(), func(r *Repository) error {
			err := r.readManifest(ctx)
			if errors.Is(err, ErrNoRepository) {
				return r.create(ctx, s.config.Recipients)
			}
			return err
		})
		if err != nil {
			return nil, classify(err)
		}
	}
	s.run, err = s.begin(ctx)
	return connectors.Positions{}, classify(err)
}

// begin claims the pipeline's name, which fences any earlier run.
func (s *sink) begin(ctx context.Context) (*run, error) {
	recipients, err := s.repo.recipients(s.config.Recipients)
	if err != nil {
		return nil, err
	}
	log, err := s.repo.loadHead(ctx)
	if err == nil && log.Seq == 0 {
		err = s.repo.checkExclusive(ctx)
	}
	if err != nil {
		return nil, err
	}
	r := &run{repo: s.repo, env: s.env, log: log, partitions: map[connectors.Partition]*partition{}}
	name := s.env.Shard.Claim(s.env.Pipeline)
	err = r.append(ctx, func() (*catalog.Entry, error) {
		// A run that is only retrying must not take the name back from its successor.
		if other := log.Runs[name]; s.claimed && other != nil && other.Owner != s.owner {
			return nil, r.fenced()
		}
		r.claim = catalog.Run{Name: name, Epoch: log.Seq + 1, Owner: s.owner, Seen: time.Now().UTC()}
		claim := r.claim
		return &catalog.Entry{Run: &claim}, nil
	})
	if err != nil {
		return nil, err
	}
	s.claimed = true
	format := object.Gzip
	if s.config.Compression == "zstd" {
		format = object.Zstd
	}
	r.packer = newPacker(ctx, s.env.Pipeline, r.claim.Epoch, s.repo.remote(),
		&object.Encoder{
			Format: format, Uncompressed: s.config.Compression == "none", Recompress: s.config.Recompress,
			ExactTimes: s.config.ExactTimes || !s.env.Once, Memory: s.env.Memory,
		},
		&object.Destination{Store: s.repo.store, Format: format, Recipients: recipients, Memory: s.env.Memory})
	return r, nil
}

func (s *sink) Prepare(_ context.Context, inv *connectors.Inventory) (connectors.Positions, error) {
	return s.run.prepare(inv), nil
}

func (s *sink) Write(ctx context.Context, c *connectors.Chunk) error {
	defer c.Release()
	return classify(s.run.write(ctx, c))
}

// pruneEvery is how often a continuous backup applies its keep rules.
const pruneEvery = time.Hour

func (s *sink) Flush(ctx context.Context) error {
	if s.env.Once {
		return classify(s.run.flush(ctx, dataOnly))
	}
	if err := s.run.flush(ctx, withSnapshot); err != nil || s.run.inventory == nil {
		return classify(err)
	}
	if time.Since(s.pruned) >= min(pruneEvery, 60*s.config.Interval) {
		s.applyKeep(ctx, connectors.Note)
	}
	return s.run.renewal()
}

func (s *sink) Finish(ctx context.Context, inv *connectors.Inventory) error {
	if inv == nil {
		return errNoInventory
	}
	s.run.prepare(inv)
	if err := s.run.flush(ctx, final); err != nil {
		return classify(err)
	}
	s.applyKeep(ctx, connectors.Failed)
	return nil
}

// applyKeep prunes. The snapshot is safe by now, so a failure is only reported.
func (s *sink) applyKeep(ctx context.Context, severity connectors.Severity) {
	if s.config.Keep.IsZero() || !s.run.madeSnapshot {
		return
	}
	s.pruned = time.Now()
	result, err := s.repo.Prune(ctx, PruneOptions{Pipeline: s.env.Pipeline, Keep: s.config.Keep, Grace: s.config.Keep.grace()})
	if err != nil {
		s.env.Report.Addf(severity, "the backup was made, but its keep rules were not applied: %v", err)
		return
	}
	s.env.Log.Info("applied the keep rules", "dropped_snapshots", len(result.Dropped), "deleted_objects", result.Deleted)
}

// LastSuccess returns the time of the shard's last share, or else of the pipeline's
// last snapshot. It is zero if there is none, or if that was behind. It needs no Open.
func (s *sink) LastSuccess(ctx context.Context) (time.Time, error) {
	repo, err := Open(ctx, s.location())
	if errors.Is(err, ErrNoRepository) {
		return time.Time{}, nil
	} else if err != nil {
		return time.Time{}, classify(err)
	}
	defer repo.Close()
	log, err := repo.loadHead(ctx)
	if err != nil {
		return time.Time{}, classify(err)
	}
	last := cmp.Or(log.Latest[s.env.Pipeline], new(catalog.Snapshot))
	if shard := s.env.Shard; !shard.Whole() {
		last = &cmp.Or(log.SharesOf(s.env.Pipeline, shard.Count)[shard.Index], new(catalog.Share)).Snapshot
	}
	for _, part := range last.Parts {
		if part.Behind {
			return time.Time{}, nil
		}
	}
	return last.Time, nil
}

func (s *sink) abandon() {
	if s.run != nil {
		s.run.abandon()
		s.run = nil
	}
}

func (s *sink) Close() error {
	s.abandon()
	repo := s.repo
	if s.repo, s.claimed = nil, false; repo == nil {
		return nil
	}
	return repo.Close()
}
