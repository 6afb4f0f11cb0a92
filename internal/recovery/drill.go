package recovery

import (
	"context"
	"errors"
	"fmt"
	"time"

	"lifeboat/backup"
	"lifeboat/connectors"
	"lifeboat/internal/kafkaclient"
	"lifeboat/internal/progress"
	"lifeboat/mirror"
)

func init() {
	connectors.RegisterSink(connectors.Info{
		Name:      "drill",
		Summary:   "Proves that a backup restores, by restoring it into a throwaway broker and reading it back.",
		Guarantee: "Keeps nothing: each run starts from the beginning.",
	}, newDrill)
}

// DrillConfig configures the drill sink.
type DrillConfig struct {
	Dir string `yaml:"dir" path:"true" doc:"Where the throwaway broker keeps its data, which needs room for the restored records. By default the system's temporary folder."`
}

// restorer is what the restore sink is.
type restorer interface {
	connectors.Sink
	connectors.Copier
	connectors.Tuned
}

// A drill is the real restore sink, aimed at a broker of its own, with a check at its end.
type drill struct {
	restorer
	config DrillConfig
	env    *connectors.Env
	// inner is the restore's and the reader's env. Their notes are of no use about a copy that is thrown away.
	inner   *connectors.Env
	scratch *scratch
	began   time.Time
}

const scratchCluster = "the drill's broker"

func newDrill(config DrillConfig, env *connectors.Env) (connectors.Sink, error) {
	if env.Transform != "" {
		return nil, errors.New("a drill compares the copy with the backup, so it cannot have processors")
	}
	d := &drill{config: config, env: env, inner: new(*env)}
	d.inner.Once, d.inner.Faithful = true, true
	d.inner.Cluster = func(string) (kafkaclient.Config, error) { return d.scratch.cluster, nil }
	d.inner.Report = &connectors.Report{OnAdd: func(f connectors.Finding) {
		if f.Severity != connectors.Note {
			env.Report.Addf(f.Severity, "%s", f.Text)
		}
	}}
	spec, _ := connectors.Lookup(connectors.SinkRole, "restore")
	sink, err := spec.New(&mirror.RestoreConfig{Cluster: scratchCluster}, d.inner)
	if err != nil {
		return nil, err
	}
	d.restorer = sink.(restorer)
	return d, nil
}

func (d *drill) Open(ctx context.Context) (_ connectors.Positions, err error) {
	if d.scratch == nil {
		if d.scratch, err = startScratch(d.config.Dir, d.env.Log); err != nil {
			return nil, fmt.Errorf("start %s: %w", scratchCluster, err)
		}
		d.began = time.Now()
	}
	return d.restorer.Open(ctx)
}

func (d *drill) Prepare(ctx context.Context, inv *connectors.Inventory) (connectors.Positions, error) {
	if _, ok := inv.View.(*backup.View); !ok {
		return nil, errors.New("the drill sink needs a backup as its source")
	}
	return d.restorer.Prepare(ctx, inv)
}

func (d *drill) Finish(ctx context.Context, inv *connectors.Inventory) error {
	if err := d.restorer.Finish(ctx, inv); err != nil {
		return err
	}
	restored := time.Now()
	records, err := readBack(ctx, inv.View.(*backup.View), d.inner)
	if err != nil {
		return fmt.Errorf("the drill of snapshot %s failed: %w", inv.Snapshot, err)
	}
	d.env.Report.Addf(connectors.Note, "snapshot %s of %s restored in %s and read back in %s: %s and %s match the backup",
		inv.Snapshot, inv.Time.UTC().Format(time.RFC3339), progress.Duration(restored.Sub(d.began)), progress.Duration(time.Since(restored)),
		progress.Count(records, "record"), progress.Count(int64(len(inv.Groups)), "group"))
	return nil
}

func (d *drill) Close() error {
	err := d.restorer.Close()
	if d.scratch != nil {
		err = errors.Join(err, d.scratch.close())
		d.scratch = nil
	}
	return err
}
