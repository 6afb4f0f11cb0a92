package process

import (
	"context"
	"errors"
	"fmt"
	"sync/atomic"

	"lifeboat/connectors"
	"lifeboat/internal/jsonedit"
)

func init() {
	connectors.RegisterProcessor(connectors.Info{
		Name:    "drop",
		Summary: "Removes fields and headers.",
	}, func(c dropConfig, env *connectors.Env) (connectors.Processor, error) {
		remove := func(dst, _ []byte) []byte { return dst }
		return &drop{newFieldEditor("drop", c.Fields, remove, env), c.Headers}, nil
	})
}

type dropConfig struct {
	Fields  []jsonedit.Path `yaml:"fields" doc:"Fields of the value, such as address.city. A step reaches into every item of an array, and * matches any key."`
	Headers []string        `yaml:"headers" doc:"Names of headers."`
}

func (c *dropConfig) Validate() error {
	if len(c.Fields)+len(c.Headers) == 0 {
		return errors.New("give fields or headers to remove; to drop whole records, use filter")
	}
	return nil
}

type drop struct {
	*fieldEditor
	headers []string
}

func (d *drop) Process(_ context.Context, r *connectors.Record) (bool, error) {
	r.Headers = withoutHeaders(r.Headers, d.headers)
	return true, d.edit(r)
}

// A fieldEditor applies one change to several fields. It names those that no
// record has, since a misspelt one would let through what was meant to be hidden.
type fieldEditor struct {
	name    string
	paths   []jsonedit.Path
	change  jsonedit.Change
	report  *connectors.Report
	matched []atomic.Bool
	seen    atomic.Int64
}

const recordsBeforeDoubt = 1000

func newFieldEditor(name string, paths []jsonedit.Path, change jsonedit.Change, env *connectors.Env) *fieldEditor {
	return &fieldEditor{name: name, paths: paths, change: change, report: env.Report, matched: make([]atomic.Bool, len(paths))}
}

func (e *fieldEditor) edit(r *connectors.Record) error {
	if r.Value == nil {
		return nil
	}
	for i, path := range e.paths {
		value, matched, err := jsonedit.Edit(r.Value, path, e.change)
		if err != nil {
			return fmt.Errorf("%s: the value is %w", e.name, err)
		}
		if r.Value = value; matched && !e.matched[i].Load() {
			e.matched[i].Store(true)
		}
	}
	if e.seen.Load() < recordsBeforeDoubt && e.seen.Add(1) == recordsBeforeDoubt {
		e.nameUnmatched()
	}
	return nil
}

func (e *fieldEditor) nameUnmatched() {
	for i, path := range e.paths {
		if !e.matched[i].Load() {
			e.report.Addf(connectors.Note, "%s: the first records had no field %s; check its spelling and letter case", e.name, path)
		}
	}
}

func (e *fieldEditor) Close() error {
	if e.seen.Load() > 0 {
		e.nameUnmatched()
	}
	return nil
}
