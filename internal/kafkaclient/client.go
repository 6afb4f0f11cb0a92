package kafkaclient

import (
	"crypto/tls"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/sasl"
)

const (
	clientID    = "lifeboat"
	dialTimeout = 10 * time.Second
)

// A Client is a franz-go client that can also open data connections.
type Client struct {
	*kgo.Client
	Admin *kadm.Client

	tls       *tls.Config
	mechanism sasl.Mechanism
}

// New returns a client for a cluster. It connects on first use.
func New(config Config, extra ...kgo.Opt) (*Client, error) {
	if err := config.Validate(); err != nil {
		return nil, err
	}
	c := new(Client)
	opts := []kgo.Opt{
		kgo.SeedBrokers(config.Brokers...),
		kgo.ClientID(clientID),
		kgo.DialTimeout(dialTimeout),
		kgo.DisableClientMetrics(),
		// kadm answers from cached metadata, and a copy must not act on a stale view.
		kgo.MetadataMinAge(10 * time.Millisecond),
	}
	var err error
	if c.tls, err = config.TLS.Load(); err != nil {
		return nil, err
	} else if c.tls != nil {
		opts = append(opts, kgo.DialTLSConfig(c.tls))
	}
	if config.SASL != nil {
		if c.mechanism, err = config.SASL.mechanism(); err != nil {
			return nil, err
		}
		opts = append(opts, kgo.SASL(c.mechanism))
	}
	if c.Client, err = kgo.NewClient(append(opts, extra...)...); err != nil {
		return nil, err
	}
	c.Admin = kadm.NewClient(c.Client)
	return c, nil
}
