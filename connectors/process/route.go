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
		Name:    "route",
		Summary: "Sends each record to a topic chosen by its key or content.",
	}, func(r route, env *connectors.Env) (connectors.Processor, error) {
		if env.Faithful {
			return nil, errors.New("a backup, restore or mirror keeps each record in its topic; use rename, or the kafka sink")
		}
		return &r, nil
	})
}

type route struct {
	Topic expression.Expression `yaml:"topic" required:"true" doc:"An expression that gives the topic's name, or nil to leave the record where it was going."`
}

func (p *route) Validate() error {
	if !p.Topic.MayGive(reflect.String) {
		return errors.New(`topic must give a name, such as "orders-" + value.region`)
	}
	return nil
}

func (p *route) Process(_ context.Context, r *connectors.Record) (bool, error) {
	name, err := p.Topic.Bytes(r)
	if err != nil || name == nil {
		return true, err
	}
	r.Topic = string(name)
	return true, connectors.CheckTopic(r.Topic)
}
