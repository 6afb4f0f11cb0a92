package engine

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"

	"lifeboat/broker"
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
	p.embedded = map[string]string{}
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
		running, p.embedded[name] = append(running, b), b.Addr()
	}
	return stop, nil
}

// cluster is [connectors.Env.Cluster]. Before an embedded cluster has started,
// pipelines are only checked, and any address will do.
func (p *Process) cluster(name string) (kafkaclient.Config, error) {
	if c := p.Config.Clusters[name]; c != nil && c.Embedded != nil {
		return c.At(cmp.Or(p.embedded[name], broker.DefaultListen)), nil
	}
	return p.Config.Cluster(name)
}
