package mirror

import (
	"context"
	"errors"
	"fmt"
	"time"

	"lifeboat/connectors"
	"lifeboat/internal/produce"
	"lifeboat/internal/standby"
)

func init() {
	connectors.RegisterSink(connectors.Info{
		Name:      "restore",
		Summary:   "Writes a backup's topics, configs and group offsets into a cluster.",
		Guarantee: "Exactly once for every consumer: a rerun goes on from what the target holds.",
	}, func(config RestoreConfig, env *connectors.Env) (connectors.Sink, error) {
		return &restoreSink{config: config, env: env}, nil
	})
}

// RestoreConfig configures the restore sink.
type RestoreConfig struct {
	Cluster           string            `yaml:"cluster" doc:"The cluster to restore into." required:"true" ref:"cluster"`
	Rename            map[string]string `yaml:"rename" doc:"New names for topics, as old: new."`
	Prefix            string            `yaml:"prefix" doc:"Put before the name of every topic that is not renamed."`
	ReplicationFactor int16             `yaml:"replication_factor" doc:"Replicas of the topics that are created. By default as at the source, as far as the target has brokers."`
	GroupsOnly        bool              `yaml:"groups_only" doc:"Only set the groups' offsets, on topics whose restore has finished."`
	DryRun            bool              `yaml:"dry_run" doc:"Make the checks and say what would be done, without writing anything."`
}

// Validate reports settings that cannot work.
func (c *RestoreConfig) Validate() error {
	return errors.Join(c.naming().validate(), checkReplicas(c.ReplicationFactor))
}

func (c *RestoreConfig) naming() naming { return naming{c.Rename, c.Prefix} }

func checkReplicas(factor int16) error {
	if factor < 0 {
		return fmt.Errorf("the replication factor is %d; it must be 1 or more", factor)
	}
	return nil
}

// A restoreSink commits by count into Kafka, and at the original offsets into the bundled broker.
type restoreSink struct {
	config RestoreConfig
	env    *connectors.Env

	cluster *Cluster
	*session
	// finished are the topics, by source name, whose restore had ended before.
	finished map[string]*topic
	// positions is the answer to the session's first Prepare.
	positions connectors.Positions
}

func (r *restoreSink) Tuning() connectors.Tuning {
	// A checkpoint only spares a rerun some reading, and each one empties the pipeline.
	return connectors.Tuning{Concurrent: true, FlushEvery: 5 * time.Second}
}

func (r *restoreSink) Open(ctx context.Context) (_ connectors.Positions, err error) {
	_ = r.Close()
	if r.cluster, err = connect(ctx, r.env, r.config.Cluster); err != nil {
		return nil, retriableIfTransient(err)
	}
	mode := produce.Idempotent
	if r.cluster.bundled {
		mode = produce.Original
	}
	r.session, r.finished, r.positions = newSession(r.cluster, r.env, mode), map[string]*topic{}, nil
	r.replicas = r.config.ReplicationFactor
	return nil, nil
}

func (r *restoreSink) Prepare(ctx context.Context, inv *connectors.Inventory) (connectors.Positions, error) {
	if r.positions != nil {
		return r.positions, nil
	}
	l, topics, err := r.plan(ctx, inv)
	if err != nil {
		return nil, r.classify(err)
	}
	positions := connectors.Positions{}
	if len(topics) > 0 && !r.config.DryRun {
		if err := r.begin(ctx, l, topics, positions); err != nil {
			return nil, r.classify(err)
		}
	}
	r.positions = positions
	return positions, nil
}

// begin readies the topics for their records, and fills in where each partition resumes.
func (r *restoreSink) begin(ctx context.Context, l *layout, topics []*topic, positions connectors.Positions) error {
	var resumed []connectors.Partition
	for _, t := range topics {
		if t.held = keepAll; t.record.Ready && !r.original() {
			resumed = append(resumed, partitionsOf(t.name, int(t.record.Partitions))...)
		}
	}
	if err := r.ensureState(ctx, l); err != nil {
		return err
	}
	if err := r.openWriter(ctx); err != nil {
		return err
	}
	if failed, err := r.establish(ctx, l, topics); err != nil || len(failed) > 0 {
		return errors.Join(err, failed.first())
	}
	if err := r.settle(ctx, l, resumed); err != nil {
		return err
	}
	for _, t := range topics {
		if err := r.load(t); err != nil {
			return err
		}
	}
	partitions := r.all()
	ends := r.attach(ctx, l, partitions, true, leaderPatience)
	for _, p := range partitions {
		switch end := ends[p.target()]; {
		case errors.Is(end.err, standby.ErrReleased): // by a run that died in its very last step
		case end.err != nil:
			return fmt.Errorf("restore %s: %w", p.target(), end.err)
		default:
			p.skip, p.start = end.value-p.saved.End, p.topic.source.Partitions[p.index].Start
			positions[p.source()] = p.saved.Position
		}
	}
	return nil
}

func (r *restoreSink) Write(ctx context.Context, c *connectors.Chunk) error {
	p, err := r.find(c.Partition)
	if err != nil {
		c.Release()
		return err
	}
	return r.classify(r.write(ctx, p, c))
}

func (r *restoreSink) Flush(ctx context.Context) error {
	if r.positions == nil || r.out == nil {
		return nil
	}
	return r.classify(r.checkpoint(ctx, nil))
}

func (r *restoreSink) Close() error {
	r.close()
	if r.cluster != nil {
		r.cluster.Close()
	}
	r.cluster, r.session = nil, nil
	return nil
}
