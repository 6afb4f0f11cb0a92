package cmd

import (
	"cmp"
	"context"
	"slices"
	"time"

	"github.com/spf13/cobra"

	"lifeboat/connectors"
	"lifeboat/internal/config"
	"lifeboat/internal/engine"
	"lifeboat/internal/progress"
)

// pipelineOptions are the flags of every command that runs one pipeline.
type pipelineOptions struct {
	name        string
	memory      connectors.Size
	giveUpAfter time.Duration
}

// pipelineFlags adds --name, --memory, --give-up-after, --config, --webhook and --json.
func (a *app) pipelineFlags(cmd *cobra.Command) {
	a.pipeline.memory = connectors.DefaultMemory
	cmd.Flags().StringVar(&a.pipeline.name, "name", "", "the pipeline's `name`, by default made from the source cluster's id, the patterns and the renames")
	cmd.Flags().Var(&a.pipeline.memory, "memory", "the budget for record data")
	cmd.Flags().DurationVar(&a.pipeline.giveUpAfter, "give-up-after", config.DefaultGiveUpAfter, "how long a run that has an end keeps retrying without progress")
	a.configFlag(cmd)
	a.webhookFlag(cmd)
	a.jsonFlag(cmd)
}

// settings are a connector's keys as YAML would give them, "type" included,
// except that "cluster" is BROKERS. Empty strings, lists and maps count as left out.
type settings = map[string]any

// A job is a pipeline that a command has put together.
type job struct {
	name         string
	once         bool
	source, sink settings
}

// runJob runs a job with progress and the closing summary. Its error carries the exit status.
func (a *app) runJob(ctx context.Context, j job) error {
	results, err := a.doJob(ctx, j)
	if err != nil {
		return err
	}
	return a.summarize(results[0], results)
}

// doJob is runJob without the summary.
func (a *app) doJob(ctx context.Context, j job) ([]engine.Result, error) {
	cfg := &config.Config{Dir: ".", Memory: a.pipeline.memory, Clusters: map[string]*config.Cluster{}}
	for _, side := range []settings{j.source, j.sink} {
		if brokers, ok := side["cluster"].(string); ok {
			cluster, err := a.cluster(brokers)
			if err != nil {
				return nil, err
			}
			cfg.Clusters[brokers] = &config.Cluster{Config: cluster}
		}
	}
	source, sourceErr := config.NewConnector(connectors.SourceRole, j.source, cfg.Dir)
	sink, sinkErr := config.NewConnector(connectors.SinkRole, j.sink, cfg.Dir)
	cfg.Pipelines = map[string]*config.Pipeline{j.name: {Source: source, Sink: sink, GiveUpAfter: a.pipeline.giveUpAfter}}
	if err := cmp.Or(sourceErr, sinkErr, cfg.Validate()); err != nil {
		return nil, usage(err)
	}
	names := []string{j.name}
	process, err := a.newProcess(cfg, names, j.once)
	if err != nil {
		return nil, err
	}
	return process.Run(ctx, names)
}

func (a *app) newProcess(cfg *config.Config, names []string, once bool) (*engine.Process, error) {
	fitRuntime(cfg.Memory)
	if slices.ContainsFunc(names, func(name string) bool { return cfg.Pipelines[name].WritesStdout() }) {
		a.stdout = a.display // the summary must not mix with records
	}
	process := &engine.Process{Config: cfg, Once: once, Log: a.log, Watch: a.watch, Notify: a.notify}
	return process, usage(process.Check(names))
}

func (a *app) watch(p *engine.Pipeline) (stop func()) {
	return a.display.Track(progress.Job{
		Name: p.Env.Pipeline, Endless: !p.Env.Once, Log: p.Env.Log,
		Read: func() progress.Reading {
			c := p.Counts()
			return progress.Reading{Records: c.Records, Bytes: c.Bytes, Done: c.Done, Total: c.Total}
		},
	})
}
