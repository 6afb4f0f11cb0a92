package preflight

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"io"
	"maps"
	"net"
	"slices"
	"strings"
	"sync"
	"syscall"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"lifeboat/internal/config"
	"lifeboat/internal/kafkaclient"
	"lifeboat/internal/standby"
)

const dialTimeout = 6 * time.Second

type cluster struct {
	name     string
	settings *config.Cluster
	// client is set once every broker has answered.
	client  *kafkaclient.Client
	bundled bool
}

func (c *cluster) close() {
	if c.client != nil {
		c.client.Close()
	}
}

// connect reaches the bootstrap brokers, and then each broker where the cluster says that it is.
func (c *cluster) connect(ctx context.Context, cfg *config.Config, r *Result) {
	embedded := c.settings.Embedded != nil
	if embedded && !c.tryEmbedded(r) {
		return
	}
	settings, err := cfg.Cluster(c.name)
	var client *kafkaclient.Client
	if err == nil {
		client, err = kafkaclient.New(settings)
	}
	if err != nil {
		r.Problems = append(r.Problems, err.Error())
		return
	}
	advertised := map[string]bool{}
	var failures []string
	for _, a := range askAll(ctx, client, settings.Brokers) {
		if a.err != nil {
			failures = append(failures, fmt.Sprintf("%v; %s", a.err, advise(a.err, &settings)))
		}
		for _, b := range a.brokers {
			advertised[net.JoinHostPort(b.Host, fmt.Sprint(b.Port))] = true
		}
		c.bundled = c.bundled || a.bundled
	}
	switch {
	case embedded && !c.bundled:
		r.Problems = append(failures, "its address is in use, and not by a bundled broker that these settings can reach; stop that, or choose another `listen`")
		clear(advertised)
	case len(advertised) == 0:
		r.Problems = failures
	default:
		r.Notes = failures
	}
	for _, a := range askAll(ctx, client, slices.Sorted(maps.Keys(advertised))) {
		if a.err != nil {
			r.Problems = append(r.Problems, fmt.Sprintf("the cluster answers, but advertises a broker at %s, which cannot be used from here: %v; "+
				"set that broker's advertised.listeners (--advertise in the bundled one) to an address that this machine can reach", a.addr, a.err))
		}
	}
	if len(r.Problems) > 0 {
		client.Close()
		return
	}
	c.client = client
}

type answer struct {
	addr    string
	brokers []kmsg.MetadataResponseBroker
	bundled bool
	err     error
}

func askAll(ctx context.Context, client *kafkaclient.Client, addrs []string) []answer {
	ctx, cancel := context.WithTimeout(ctx, dialTimeout)
	defer cancel()
	answers := make([]answer, len(addrs))
	var all sync.WaitGroup
	for i, addr := range addrs {
		all.Go(func() { answers[i] = ask(ctx, client, addr) })
	}
	all.Wait()
	return answers
}

// errHungUp is how a broker treats a client that goes on without authenticating.
var errHungUp = errors.New("it speaks Kafka's protocol, but hung up on the first request")

func ask(ctx context.Context, client *kafkaclient.Client, addr string) answer {
	conn, err := client.Dial(ctx, addr)
	if err != nil {
		if !strings.Contains(err.Error(), addr) {
			err = fmt.Errorf("broker %s: %w", addr, err)
		}
		return answer{addr: addr, err: err}
	}
	defer conn.Close()
	resp, err := conn.Request(ctx, &kmsg.MetadataRequest{Topics: []kmsg.MetadataRequestTopic{}})
	if err != nil && ctx.Err() == nil {
		err = errHungUp
	}
	if err != nil {
		return answer{addr: addr, err: fmt.Errorf("broker %s: %w", addr, err)}
	}
	return answer{addr, resp.(*kmsg.MetadataResponse).Brokers, conn.Supports(standby.Key), nil}
}

// advise says what to change after a failure to connect.
func advise(err error, c *kafkaclient.Config) string {
	op, _ := errors.AsType[*net.OpError](err)
	switch {
	case errors.As(err, new(*net.DNSError)):
		return "correct the host's name in `brokers`"
	case errors.Is(err, syscall.ECONNREFUSED):
		return "nothing listens there, so start the broker or correct the port in `brokers`"
	case errors.As(err, new(x509.HostnameError)):
		return "use a name that the certificate carries, or set tls.server_name"
	case errors.As(err, new(*tls.CertificateVerificationError)):
		return "set tls.ca_file to the authority that signed the broker's certificate, and see that it has not expired"
	case op != nil && op.Op == "remote error":
		return "the broker refused the TLS handshake, so set tls.cert_file and tls.key_file to a client certificate that it trusts"
	case errors.Is(err, kerr.SaslAuthenticationFailed):
		return "correct the credentials under `sasl`"
	case errors.Is(err, kerr.UnsupportedSaslMechanism):
		return "set sasl.mechanism to one that it offers"
	case errors.Is(err, kerr.IllegalSaslState):
		return "this port does not use SASL, so remove `sasl` or use another port"
	case errors.Is(err, errHungUp) && c.SASL == nil:
		return "it probably wants credentials, so add `sasl`"
	case op != nil && op.Op == "dial":
		return "check the address, and any firewall on the way"
	case c.TLS == nil:
		return "if this port uses TLS, add `tls: {}`; otherwise check that it is a Kafka broker's"
	case errors.Is(err, io.EOF), errors.Is(err, syscall.ECONNRESET), errors.As(err, new(tls.RecordHeaderError)):
		return "if this port does not use TLS, remove `tls`; if it wants a client certificate, set tls.cert_file and tls.key_file"
	}
	return "check the address, and the settings under `tls` and `sasl`"
}
