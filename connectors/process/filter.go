package process

import (
	"context"
	"errors"
	"reflect"

	"lifeboat/connectors"
	"lifeboat/internal/expression"
)

func init() {
	connectors.RegisterProcessor(connectors.Info{
		Name:    "filter",
		Summary: "Keeps the records for which a condition holds.",
	}, func(f filter, env *connectors.Env) (connectors.Processor, error) { return &f, repeatable(env, f.When) })
}

type filter struct {
	When expression.Expression `yaml:"when" required:"true" doc:"The condition. A tombstone is kept if the condition needs one of its fields, so that deletions get through; start with value != nil && to drop it."`
}

func (f *filter) Validate() error {
	if !f.When.MayGive(reflect.Bool) {
		return errors.New(`when must be a condition, such as value.status == "paid"`)
	}
	return nil
}

func (f *filter) Process(_ context.Context, r *connectors.Record) (bool, error) {
	holds, decided, err := f.When.Test(r)
	return holds || !decided, err
}
