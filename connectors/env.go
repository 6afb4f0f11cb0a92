package connectors

import (
	"log/slog"
	"path/filepath"

	"lifeboat/internal/kafkaclient"
)

// Env is what a connector is told about the pipeline that it runs in.
type Env struct {
	// Pipeline is the pipeline's name, under which sinks keep their state.
	Pipeline string
	// Shard is the part of the pipeline that this run does.
	Shard Shard
	// Once asks the source to stop at the ends that it first sees.
	Once bool
	// Faithful is set for the source when the sink is a [Copier].
	Faithful bool
	// Transform identifies the pipeline's processors; it is empty if there are none.
	Transform string
	// Dir is the folder that relative paths start at.
	Dir    string
	Log    *slog.Logger
	Memory *Memory
	Report *Report
	// Cluster returns how to reach a cluster named in the config.
	Cluster func(name string) (kafkaclient.Config, error)
}

// Path resolves a path from the config.
func (e *Env) Path(path string) string {
	if filepath.IsAbs(path) {
		return path
	}
	return filepath.Join(e.Dir, path)
}
