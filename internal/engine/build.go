package engine

import (
	"context"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"path/filepath"

	"lifeboat/connectors"
	"lifeboat/internal/config"
	"lifeboat/internal/kafkaclient"
)

var levels = map[connectors.Severity]slog.Level{connectors.Note: slog.LevelInfo, connectors.Missing: slog.LevelWarn, connectors.Failed: slog.LevelError}

// build constructs a pipeline's connectors, without I/O.
func (p *Process) build(cfg *config.Config, name string, once bool, shard connectors.Shard) (*Pipeline, error) {
	settings, log := cfg.Pipelines[name], p.Log.With("pipeline", name)
	if !shard.Whole() {
		log = log.With("shard", shard.Index)
	}
	transform, err := identify(settings.Processors)
	if err != nil {
		return nil, err
	}
	env := &connectors.Env{
		Pipeline: name, Shard: shard, Once: once, Transform: transform, Dir: cfg.Dir,
		Log: log, Memory: p.budget(), Report: new(connectors.Report),
		Cluster: func(name string) (kafkaclient.Config, error) { return p.cluster(cfg, name) },
	}
	if !p.Once { // there may never be a closing summary
		env.Report.OnAdd = func(f connectors.Finding) { log.Log(context.Background(), levels[f.Severity], f.Text) }
	}
	pipeline := &Pipeline{
		Env: env, GiveUpAfter: settings.GiveUpAfter,
		Checkpoint: filepath.Join(cfg.StateFolder(), name+".json"),
	}
	if err := pipeline.connect(settings); err != nil {
		return nil, errors.Join(err, pipeline.Close())
	}
	return pipeline, nil
}

func (p *Process) budget() *connectors.Memory {
	p.makeMemory.Do(func() { p.memory = connectors.NewMemory(int64(p.Config.Memory)) })
	return p.memory
}

func (p *Pipeline) connect(settings *config.Pipeline) (err error) {
	if settings.DeadLetter != nil {
		env := *p.Env
		env.Pipeline, env.IsDeadLetter = env.Pipeline+".dead-letter", true
		sink, err := construct[connectors.Sink](settings.DeadLetter, &env)
		if err != nil {
			return fmt.Errorf("dead_letter: %w", err)
		}
		p.SetDeadLetter(sink)
		if err := checkShards(env.Shard, sink, settings.DeadLetter.Spec.Name); err != nil {
			return fmt.Errorf("dead_letter: %w", err)
		}
		if _, copies := sink.(connectors.Copier); copies {
			return fmt.Errorf("dead_letter: a %s sink copies whole topics and cannot take dead letters; use kafka or file", settings.DeadLetter.Spec.Name)
		}
	}
	if p.Sink, err = construct[connectors.Sink](&settings.Sink, p.Env); err != nil {
		return err
	}
	if err := checkShards(p.Env.Shard, p.Sink, settings.Sink.Spec.Name); err != nil {
		return err
	}
	_, p.Env.Faithful = p.Sink.(connectors.Copier)
	for i := range settings.Processors {
		processor, err := construct[connectors.Processor](&settings.Processors[i], p.Env)
		if err != nil {
			return err
		}
		p.Processors = append(p.Processors, processor)
	}
	p.Source, err = construct[connectors.Source](&settings.Source, p.Env)
	return err
}

func construct[T any](c *config.Connector, env *connectors.Env) (built T, err error) {
	v, err := c.Build(env)
	if err != nil {
		return built, err
	}
	return v.(T), nil
}

// identify returns a digest that differs whenever the processors' settings do.
func identify(processors []config.Connector) (string, error) {
	if len(processors) == 0 {
		return "", nil
	}
	digest := sha256.New()
	for _, c := range processors {
		if err := json.NewEncoder(digest).Encode([]any{c.Spec.Name, c.Settings}); err != nil {
			return "", fmt.Errorf("the settings of the %s processor: %w", c.Spec.Name, err)
		}
	}
	return fmt.Sprintf("%x", digest.Sum(nil)[:8]), nil
}
