// Package kafkaclient is the one way that Lifeboat reaches a Kafka cluster.
//
// Metadata, groups and admin requests go through franz-go. Record data goes
// over a [Conn], which adds what bulk copying needs and franz-go's request API
// does not offer: requests pipelined in a fixed order, batches sent without a
// copy, and responses read into the caller's memory.
package kafkaclient

import (
	"errors"
	"fmt"
	"net"
	"strconv"
)

// Config says how to reach a cluster. Paths in it are used as they stand.
type Config struct {
	Brokers []string `yaml:"brokers" doc:"Bootstrap brokers, each as host:port."`
	TLS     *TLS     `yaml:"tls" doc:"Connect with TLS. An empty map trusts the system's roots."`
	SASL    *SASL    `yaml:"sasl" doc:"Authenticate with SASL."`
}

// Validate reports settings that cannot work, without connecting.
func (c *Config) Validate() error {
	if len(c.Brokers) == 0 {
		return errors.New("no brokers are given; list at least one as host:port")
	}
	for _, addr := range c.Brokers {
		host, port, err := net.SplitHostPort(addr)
		if n, portErr := strconv.ParseUint(port, 10, 16); err != nil || portErr != nil || n == 0 || host == "" {
			return fmt.Errorf("the broker %q is not in the form host:port", addr)
		}
	}
	return errors.Join(c.TLS.validate(), c.SASL.validate())
}
