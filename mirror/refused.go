package mirror

import (
	"context"
	"errors"
	"maps"
	"slices"
	"sync"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"lifeboat/internal/kafkaclient"
)

type setting struct{ name, value string }

// refusals are the target's verdicts on single settings: nil, or why it will
// not take one. An older source, or a policy at the target, leads to those.
type refusals struct {
	mu       sync.Mutex
	verdicts map[setting]error
}

// drop removes the refused settings from c, and returns them.
func (r *refusals) drop(c configs) map[setting]error {
	r.mu.Lock()
	defer r.mu.Unlock()
	dropped := map[setting]error{}
	for name, value := range c {
		if err := r.verdicts[setting{name, value}]; err != nil {
			dropped[setting{name, value}] = err
			delete(c, name)
		}
	}
	return dropped
}

func refusesConfig(err error) bool {
	return errors.Is(err, kerr.InvalidConfig) || errors.Is(err, kerr.PolicyViolation)
}

// dispensable reports whether a copy can do without a setting and lose no record
// unnoticed. Without a widened timestamp limit, the target refuses the batch.
func dispensable(s setting) bool {
	return !slices.Contains(essential, s.name) || s.name == "compression.type" || s.value == unlimited && asWritten[s.name] == unlimited
}

// learnRefusals tries a refused topic's dispensable settings one by one, without
// changing anything.
func (c *Cluster) learnRefusals(ctx context.Context, spec topicSpec, exists bool) error {
	c.refusals.mu.Lock()
	defer c.refusals.mu.Unlock()
	if c.refusals.verdicts == nil {
		c.refusals.verdicts = map[setting]error{}
	}
	// A policy may insist on some settings, so each is tried on top of those that must stay.
	base := maps.Clone(spec.configs)
	maps.DeleteFunc(base, func(name, value string) bool { return dispensable(setting{name, value}) })
	if verdict, err := c.validate(ctx, spec, base, exists); err != nil || verdict != nil {
		return err
	}
	for name, value := range spec.configs {
		s := setting{name, value}
		if _, tried := c.refusals.verdicts[s]; !tried && dispensable(s) {
			verdict, err := c.validate(ctx, spec, base.with(configs{name: value}, c.defaults), exists)
			if err != nil {
				return err
			}
			c.refusals.verdicts[s] = verdict
		}
	}
	return nil
}

// validate returns why the target would refuse a topic with these configs, if it would.
func (c *Cluster) validate(ctx context.Context, spec topicSpec, try configs, exists bool) (verdict, err error) {
	if spec.configs = try; exists {
		req := kmsg.NewPtrIncrementalAlterConfigsRequest()
		req.ValidateOnly, req.Resources = true, append(req.Resources, alteration(spec.name, edits(nil, try, nil)))
		resp, err := req.RequestWith(ctx, c.client)
		if err != nil || len(resp.Resources) == 0 {
			return nil, err
		}
		verdict = kafkaclient.Error(resp.Resources[0].ErrorCode, resp.Resources[0].ErrorMessage)
	} else {
		req := createRequest([]topicSpec{spec})
		req.ValidateOnly = true
		resp, err := req.RequestWith(ctx, c.client)
		if err != nil || len(resp.Topics) == 0 {
			return nil, err
		}
		verdict = kafkaclient.Error(resp.Topics[0].ErrorCode, resp.Topics[0].ErrorMessage)
	}
	if !refusesConfig(verdict) {
		return nil, verdict
	}
	return verdict, nil
}
