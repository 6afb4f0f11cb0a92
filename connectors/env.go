package connectors

import (
	"context"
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
	// Faithful is set for the source and the processors when the sink is a [Copier].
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
	// DeadLetter is nil unless the pipeline has a dead-letter sink. Use [Env.Reject].
	DeadLetter func(context.Context, []*RecordError) error
	// IsDeadLetter is set for the dead-letter sink itself, whose records carry
	// the reason in their headers.
	IsDeadLetter bool
}

// Reject is how a sink or a source gets rid of records that it can never take.
// It returns nil once they are durable in the dead-letter sink, so gather them
// and call it once for a chunk or a flush. Without such a sink it returns the
// first of them. A sink passes that error on, and the engine opens it again and
// stops the record's partition just before it.
func (e *Env) Reject(ctx context.Context, bad ...*RecordError) error {
	switch {
	case len(bad) == 0:
		return nil
	case e.DeadLetter == nil:
		return bad[0]
	}
	return e.DeadLetter(ctx, bad)
}

// Path resolves a path from the config.
func (e *Env) Path(path string) string {
	if filepath.IsAbs(path) {
		return path
	}
	return filepath.Join(e.Dir, path)
}
