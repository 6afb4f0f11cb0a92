package process

import (
	"context"
	"errors"
	"maps"
	"slices"
	"strings"

	"lifeboat/connectors"
	"lifeboat/internal/expression"
	"lifeboat/internal/jsonedit"
)

func init() {
	connectors.RegisterProcessor(connectors.Info{
		Name:    "set",
		Summary: "Sets a record's key, value, headers or fields from expressions, all of which see the record as it came.",
	}, newSet)
}

type setConfig struct {
	Key     expression.Expression                   `yaml:"key" doc:"An expression for the key. Text stands as it is, nil is no key, and anything else is written as JSON."`
	Value   expression.Expression                   `yaml:"value" doc:"An expression for the whole value, written as the key is. A tombstone stays one."`
	Headers map[string]expression.Expression        `yaml:"headers" doc:"An expression for each header, which replaces any of that name."`
	Fields  map[jsonedit.Path]expression.Expression `yaml:"fields" doc:"An expression for each field of the value, such as address.city."`
}

func (c *setConfig) expressions() []expression.Expression {
	return slices.AppendSeq(slices.Collect(maps.Values(c.Headers)), maps.Values(c.Fields))
}

func (c *setConfig) Validate() error {
	listed := c.expressions()
	switch {
	case slices.ContainsFunc(listed, func(e expression.Expression) bool { return !e.IsSet() }):
		return errors.New("a header or field has no expression; write nil for null")
	case !c.Key.IsSet() && !c.Value.IsSet() && len(listed) == 0:
		return errors.New("give at least one of key, value, headers and fields")
	}
	return nil
}

type set struct {
	setConfig
	headerNames []string
	paths       []jsonedit.Path
}

func newSet(c setConfig, env *connectors.Env) (connectors.Processor, error) {
	paths := slices.SortedFunc(maps.Keys(c.Fields), func(a, b jsonedit.Path) int { return strings.Compare(a.String(), b.String()) })
	return &set{c, slices.Sorted(maps.Keys(c.Headers)), paths}, repeatable(env, append(c.expressions(), c.Key, c.Value)...)
}

func (s *set) Process(_ context.Context, r *connectors.Record) (_ bool, err error) {
	out := r.Record
	if s.Key.IsSet() {
		if out.Key, err = s.Key.Bytes(r); err != nil {
			return false, err
		}
	}
	if out.Headers, err = s.headers(r); err != nil {
		return false, err
	}
	if r.Value != nil {
		if out.Value, err = s.value(r); err != nil {
			return false, err
		}
	}
	r.Record = out
	return true, nil
}

func (s *set) headers(r *connectors.Record) ([]connectors.Header, error) {
	headers := withoutHeaders(r.Headers, s.headerNames)
	for _, name := range s.headerNames {
		e := s.Headers[name]
		value, err := e.Bytes(r)
		if err != nil {
			return nil, err
		}
		headers = append(slices.Clip(headers), connectors.Header{Key: name, Value: value})
	}
	return headers, nil
}

func (s *set) value(r *connectors.Record) (value []byte, err error) {
	if value = r.Value; s.Value.IsSet() {
		if value, err = s.Value.Bytes(r); value == nil {
			return nil, err
		}
	}
	for _, path := range s.paths {
		e := s.Fields[path]
		raw, err := e.JSON(r)
		if err != nil {
			return nil, err
		}
		if value, err = jsonedit.Set(value, path, raw); err != nil {
			return nil, err
		}
	}
	return value, nil
}

func withoutHeaders(headers []connectors.Header, names []string) []connectors.Header {
	named := func(h connectors.Header) bool { return slices.Contains(names, h.Key) }
	if !slices.ContainsFunc(headers, named) {
		return headers
	}
	return slices.DeleteFunc(slices.Clone(headers), named)
}
