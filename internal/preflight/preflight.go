// Package preflight tries a config's clusters and stores, and says what to change.
//
// It fences nobody and writes no record, so it is safe beside running pipelines.
// Rights are learnt by asking the cluster what this user may do, which needs no
// right of its own.
package preflight

import (
	"context"
	"maps"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"

	"lifeboat/connectors"
	"lifeboat/internal/config"
	"lifeboat/internal/engine"
	"lifeboat/internal/trial"
)

const (
	clusterTimeout  = 15 * time.Second
	pipelineTimeout = 45 * time.Second
	atOnce          = 8
)

// A Result is what was found about one cluster or pipeline.
type Result struct {
	// Kind is cluster or pipeline.
	Kind string `json:"kind"`
	Name string `json:"name"`
	// Problems would stop a run; Notes would not.
	Problems []string `json:"problems,omitempty"`
	Notes    []string `json:"notes,omitempty"`
}

// Run tries every cluster, and then every pipeline.
func Run(ctx context.Context, process *engine.Process) []Result {
	cfg := process.Config
	clusters := map[string]*cluster{}
	for name, settings := range cfg.Clusters {
		clusters[name] = &cluster{name: name, settings: settings}
		defer clusters[name].close()
	}
	return slices.Concat(
		each(ctx, "cluster", clusters, clusterTimeout, func(ctx context.Context, r *Result) { clusters[r.Name].connect(ctx, cfg, r) }),
		each(ctx, "pipeline", cfg.Pipelines, pipelineTimeout, func(ctx context.Context, r *Result) { tryPipeline(ctx, process, clusters, r) }))
}

func each[V any](ctx context.Context, kind string, named map[string]V, limit time.Duration, try func(context.Context, *Result)) []Result {
	results := make([]Result, len(named))
	var all errgroup.Group
	all.SetLimit(atOnce)
	for i, name := range slices.Sorted(maps.Keys(named)) {
		results[i] = Result{Kind: kind, Name: name}
		all.Go(func() error {
			ctx, cancel := context.WithTimeout(ctx, limit)
			defer cancel()
			try(ctx, &results[i])
			return nil
		})
	}
	_ = all.Wait() // what goes wrong is in the results
	return results
}

func tryPipeline(ctx context.Context, process *engine.Process, clusters map[string]*cluster, r *Result) {
	settings := process.Config.Pipelines[r.Name]
	var demands connectors.Demands
	needsState := settings.Sink.Spec.Name == "http" || settings.Sink.Spec.Name == "exec" || settings.Sink.Text("path") == "-"
	err := process.Inspect(r.Name, func(part any, c *config.Connector, report *connectors.Report) {
		if source, ok := part.(connectors.SelfResuming); ok && source.ResumesItself() {
			needsState = false
		}
		if used := clusters[c.Text("cluster")]; used != nil && used.client == nil {
			r.Notes = append(r.Notes, "its "+string(c.Spec.Role)+" was not tried, because the cluster "+used.name+" is not answering")
			return
		}
		if !canTry(part) {
			r.Notes = append(r.Notes, "its "+c.Spec.Name+" "+string(c.Spec.Role)+" is of a kind that is not tried")
			return
		}
		known := len(report.Findings())
		switch err := tryPart(ctx, part, &demands); {
		case err == nil:
		case c.Spec.Role == connectors.SourceRole && len(settings.After) > 0:
			r.Notes = append(r.Notes, "unless an earlier pipeline mends this: "+err.Error())
		default:
			r.Problems = append(r.Problems, err.Error())
		}
		for _, f := range report.Findings()[known:] {
			r.Notes = append(r.Notes, f.Text)
		}
	})
	if err != nil {
		r.Problems = append(r.Problems, err.Error())
	}
	if needsState {
		if err := trial.Write(process.Config.StateFolder()); err != nil {
			r.Problems = append(r.Problems, "state_dir, which keeps its positions: "+err.Error())
		}
	}
	if settings.Shards > 0 {
		demands.Need(settings.GroupCluster(), connectors.GroupResource, []string{config.GroupName(r.Name)}, "Read")
	}
	for _, right := range demands.Rights {
		if c := clusters[right.Cluster]; c.client != nil && len(right.Names) > 0 {
			c.tryRight(ctx, right, r)
		}
	}
}

func canTry(part any) bool {
	switch part.(type) {
	case connectors.Demander, connectors.Prober:
		return true
	}
	return false
}

func tryPart(ctx context.Context, part any, demands *connectors.Demands) error {
	if demander, ok := part.(connectors.Demander); ok {
		if err := demander.Demand(ctx, demands); err != nil {
			return err
		}
	}
	if prober, ok := part.(connectors.Prober); ok {
		return prober.Probe(ctx)
	}
	return nil
}
