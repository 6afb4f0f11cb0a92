// Package config turns YAML into checked settings for the engine.
//
// Structs are the whole definition: their tags (yaml, doc, required, enum, ref,
// path, secret) drive decoding, and their Defaults and Validate methods run
// around it. Unknown keys are errors, every error names its file and line, and
// no error quotes a secret or what a ${...} reference expanded to.
package config

import (
	"cmp"
	"errors"
	"fmt"
	"path/filepath"
	"time"

	"lifeboat/connectors"
)

// Config is a whole config file.
type Config struct {
	Memory    connectors.Size      `yaml:"memory" doc:"The budget for record data, shared by all pipelines."`
	StateDir  string               `yaml:"state_dir" path:"true" doc:"Where to keep pauses, drill results and the positions of pipelines whose sinks store none. By default .lifeboat beside the config."`
	HTTP      *HTTP                `yaml:"http" doc:"Where a daemon serves its console, API and metrics. By default 127.0.0.1:9480, if that is free."`
	Webhook   *Webhook             `yaml:"webhook" doc:"A URL to tell when a pipeline fails, finds data missing or recovers."`
	Clusters  map[string]*Cluster  `yaml:"clusters" doc:"Kafka clusters, by the names that pipelines and commands use."`
	Pipelines map[string]*Pipeline `yaml:"pipelines" doc:"Pipelines by name. Sinks keep their positions under this name."`

	// Dir is the folder that relative paths start at.
	Dir string `yaml:"-"`
}

// Defaults fills in what a config may leave out.
func (c *Config) Defaults() { c.Memory = connectors.DefaultMemory }

// StateFolder returns state_dir, or its default.
func (c *Config) StateFolder() string { return cmp.Or(c.StateDir, filepath.Join(c.Dir, ".lifeboat")) }

const minMemory connectors.Size = 16 << 20

// Validate checks what no single setting shows.
func (c *Config) Validate() error {
	if c.Memory < minMemory {
		return &keyError{[]string{"memory"}, fmt.Errorf("the budget must be at least %s", minMemory)}
	}
	if err := c.validateOrder(); err != nil {
		return err
	}
	return c.validateShards()
}

// A Pipeline moves records from one source to one sink.
type Pipeline struct {
	Source      Connector     `yaml:"source" role:"source" required:"true" doc:"Where records come from."`
	Processors  []Connector   `yaml:"processors" role:"processor" doc:"What is done to each record, in order."`
	Sink        Connector     `yaml:"sink" role:"sink" required:"true" doc:"Where records go."`
	DeadLetter  *Connector    `yaml:"dead_letter" role:"sink" doc:"A sink for records that a processor or the sink refuses. Without one, such a record stops its partition."`
	Schedule    Schedule      `yaml:"schedule" doc:"When to run, as cron's five fields, @daily or @every 15m. Without it the pipeline runs continuously."`
	Timezone    Zone          `yaml:"timezone" doc:"The zone of the schedule, such as Europe/Paris. UTC by default."`
	After       []string      `yaml:"after" ref:"pipeline" doc:"Pipelines that must finish before this one starts."`
	GiveUpAfter time.Duration `yaml:"give_up_after" doc:"How long a run that has an end keeps retrying without progress. One without an end is reported as failed after as long."`
	Objective   time.Duration `yaml:"recovery_objective" doc:"The most data that it is acceptable to lose, as a time. The console and the alerts judge by it. By default 5m, or a little more than the time between runs."`
	Shards      int           `yaml:"shards" doc:"Share the pipeline between daemons that have the same config, cut into this many parts. With 1, the others stand by."`
	Coordinator string        `yaml:"coordinator" ref:"cluster" doc:"The cluster where those daemons meet. By default the sink's, or else the source's."`
}

// DefaultGiveUpAfter outlasts a broker's restart or a change of leader.
const DefaultGiveUpAfter = 2 * time.Minute

// Defaults fills in what a pipeline may leave out.
func (p *Pipeline) Defaults() { p.GiveUpAfter = DefaultGiveUpAfter }

// Validate checks what no single setting shows.
func (p *Pipeline) Validate() error {
	if p.Timezone.location != nil && !p.Schedule.IsSet() {
		return &keyError{[]string{"timezone"}, errors.New("there is no schedule for it to apply to")}
	}
	return nil
}

// WritesStdout reports whether the pipeline puts records on standard output.
func (p *Pipeline) WritesStdout() bool {
	return p.Sink.writesStdout() || p.DeadLetter != nil && p.DeadLetter.writesStdout()
}

func (c *Connector) writesStdout() bool {
	s, ok := c.Settings.(interface{ WritesStdout() bool })
	return ok && s.WritesStdout()
}

// A Connector is a registered type with its decoded settings.
type Connector struct {
	Spec     connectors.Spec
	Settings any
}

// Build constructs the connector, without I/O.
func (c *Connector) Build(env *connectors.Env) (any, error) {
	built, err := c.Spec.New(c.Settings, env)
	if err != nil {
		return nil, fmt.Errorf("%s %s: %w", c.Spec.Name, c.Spec.Role, err)
	}
	return built, nil
}

// A keyError is a Validate error that belongs to a key below the validated value.
type keyError struct {
	path []string
	error
}

// Select returns the names of the pipelines asked for, or of all if none is.
func (c *Config) Select(names []string) ([]string, error) {
	if len(names) == 0 {
		return keys(c.Pipelines), nil
	}
	chosen := map[string]bool{}
	var errs []error
	for _, name := range names {
		if c.Pipelines[name] == nil {
			errs = append(errs, unknown("pipeline", name, keys(c.Pipelines)))
		}
		chosen[name] = true
	}
	return keys(chosen), errors.Join(errs...)
}
