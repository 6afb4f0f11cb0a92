package file

import (
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"time"

	"lifeboat/connectors"
	"lifeboat/connectors/format"
)

func init() {
	connectors.RegisterSource(connectors.Info{
		Name:      "file",
		Summary:   "Reads a record from each line of some files, or of standard input, and follows them as they grow and rotate.",
		Guarantee: "Resumes after the last line stored, so each line is delivered as surely as the sink allows. Standard input cannot be resumed.",
	}, NewSource)
}

// SourceConfig configures the file source.
type SourceConfig struct {
	Paths         []string `yaml:"paths" required:"true" path:"true" doc:"Files or patterns such as logs/*.log, or - for standard input. Names that end in .gz or .zst are decompressed."`
	Topic         string   `yaml:"topic" doc:"The topic that the records belong to. Each file is a partition, and a line's number is its offset."`
	format.Config `yaml:",inline"`

	PollEvery time.Duration `yaml:"poll_every" doc:"How often to look for new lines and files."`
}

// Defaults fills in what a config may leave out.
func (c *SourceConfig) Defaults() { c.Topic, c.PollEvery = "lines", 250*time.Millisecond }

// Validate reports settings that cannot work.
func (c *SourceConfig) Validate() error {
	for _, pattern := range c.Paths {
		if _, err := filepath.Match(pattern, ""); err != nil || pattern == "" {
			return fmt.Errorf("%q is not a path or a pattern such as logs/*.log", pattern)
		}
	}
	switch {
	case len(c.Paths) > 1 && slices.Contains(c.Paths, standardStream):
		return errors.New("standard input cannot be read along with files")
	case c.PollEvery < time.Millisecond:
		return errors.New("poll_every must be at least 1ms")
	}
	return errors.Join(c.Check(), connectors.CheckTopic(c.Topic))
}

type source struct {
	config SourceConfig
	env    *connectors.Env
}

// NewSource returns a source that touches nothing until it is read.
func NewSource(config SourceConfig, env *connectors.Env) (connectors.Source, error) {
	if slices.Contains(config.Paths, standardStream) {
		return &stdin{source: source{config, env}}, nil
	}
	return &source{config, env}, nil
}

func (*source) Close() error { return nil }

func (s *source) Read(ctx context.Context, out connectors.Output) error {
	w, err := newWatcher(s, out)
	if err != nil {
		return err
	}
	defer w.close()
	for {
		more, err := w.poll(ctx)
		if err != nil || s.env.Once {
			return err
		}
		pause := s.config.PollEvery
		if more {
			pause = 0
		}
		select {
		case <-time.After(pause):
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}
