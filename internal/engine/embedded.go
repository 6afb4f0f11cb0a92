package engine

import (
	"errors"
	"fmt"
	"maps"
	"slices"

	"lifeboat/broker"
	"lifeboat/internal/config"
	"lifeboat/internal/kafkaclient"
)

// startEmbedded starts the config's own brokers, and returns what stops them.
func (p *Process) startEmbedded() (stop func() error, err error) {
	var running []*broker.Broker
	stop = func() error {
		var errs []error
		for _, b := range running {
			errs = append(errs, b.Close())
		}
		return errors.Join(errs...)
	}
	p.embedded = map[string]*broker.Broker{}
	for _, name := range slices.Sorted(maps.Keys(p.Config.Clusters)) {
		if p.Config.Clusters[name].Embedded == nil {
			continue
		}
		settings := *p.Config.Clusters[name].Embedded
		settings.Logger = p.Log.With("cluster", name)
		b, err := broker.Start(settings)
		if err != nil {
			return nil, errors.Join(fmt.Errorf("start the cluster %s: %w", name, err), stop())
		}
		running, p.embedded[name] = append(running, b), b
	}
	return stop, nil
}

// cluster is [connectors.Env.Cluster]. Before an embedded cluster has started,
// pipelines are only checked, and any address will do.
func (p *Process) cluster(cfg *config.Config, name string) (kafkaclient.Config, error) {
	switch c := cfg.Clusters[name]; {
	case c == nil || c.Embedded == nil:
		return cfg.Cluster(name)
	case p.embedded[name] == nil:
		return c.At(broker.DefaultListen), nil
	default:
		return c.At(p.embedded[name].Addr()), nil
	}
}
