package config

import (
	"cmp"
	"errors"
	"fmt"
	"net"

	"lifeboat/broker"
	"lifeboat/internal/kafkaclient"
)

// A Cluster is a Kafka cluster that pipelines can name.
type Cluster struct {
	kafkaclient.Config `yaml:",inline"`

	Embedded *broker.Config `yaml:"embedded" doc:"Run the bundled broker in this process, in place of brokers. tls and sasl then say how pipelines reach it."`
}

// Validate reports settings that cannot work, without connecting.
func (c *Cluster) Validate() error {
	client := c.Config
	if c.Embedded != nil {
		if len(c.Brokers) > 0 {
			return errors.New("give brokers or embedded, not both")
		}
		client = c.At(broker.DefaultListen)
	}
	return client.Validate()
}

// At returns how to reach an embedded cluster that listens on addr.
func (c *Cluster) At(addr string) kafkaclient.Config {
	if host, port, _ := net.SplitHostPort(addr); host == "" || net.ParseIP(host).IsUnspecified() {
		addr = net.JoinHostPort("127.0.0.1", port)
	}
	client := c.Config
	client.Brokers = []string{addr}
	return client
}

// Cluster returns how to reach the named cluster from outside the process that runs the config.
func (c *Config) Cluster(name string) (kafkaclient.Config, error) {
	cluster, ok := c.Clusters[name]
	switch {
	case !ok:
		return kafkaclient.Config{}, unknown("cluster", name, keys(c.Clusters))
	case cluster.Embedded == nil:
		return cluster.Config, nil
	}
	listen := cmp.Or(cluster.Embedded.Listen, broker.DefaultListen)
	if _, port, _ := net.SplitHostPort(listen); port == "0" {
		return kafkaclient.Config{}, fmt.Errorf("the cluster %s listens on whatever port is free; give it a fixed one to reach it by name", name)
	}
	return cluster.At(listen), nil
}

// HasEmbedded reports whether running the config starts a broker.
func (c *Config) HasEmbedded() bool {
	for _, cluster := range c.Clusters {
		if cluster.Embedded != nil {
			return true
		}
	}
	return false
}
