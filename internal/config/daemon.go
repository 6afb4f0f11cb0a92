package config

import (
	"errors"
	"fmt"
	"net"
	"net/url"
	"strconv"
	"strings"
	"time"

	"github.com/robfig/cron/v3"
)

// DefaultListen is where a daemon serves its console unless told otherwise.
const DefaultListen = "127.0.0.1:9480"

const shortestToken = 16

// HTTP configures the console, the API and the metrics.
type HTTP struct {
	Listen   string `yaml:"listen" doc:"The host:port to serve on, or off. Any host but a loopback one needs a token."`
	Token    string `yaml:"token" secret:"true" doc:"A bearer token of 16 characters or more, which the API and the metrics then ask for."`
	CertFile string `yaml:"cert_file" path:"true" doc:"PEM certificate chain, to serve HTTPS."`
	KeyFile  string `yaml:"key_file" path:"true" doc:"PEM private key of cert_file."`
}

// Defaults fills in what the section may leave out.
func (h *HTTP) Defaults() { h.Listen = DefaultListen }

// Off reports whether nothing is to be served.
func (h *HTTP) Off() bool { return strings.EqualFold(h.Listen, "off") }

// Validate checks what no single setting shows.
func (h *HTTP) Validate() error {
	if h.Off() {
		return nil
	}
	host, port, err := net.SplitHostPort(h.Listen)
	_, portErr := strconv.ParseUint(port, 10, 16)
	switch {
	case err != nil || portErr != nil:
		return &keyError{[]string{"listen"}, errors.New("want host:port, such as " + DefaultListen + ", or off")}
	case h.Token == "" && !Loopback(host):
		return &keyError{[]string{"listen"}, errors.New("other machines can reach this address, so it needs a `token`; make one with: openssl rand -hex 16")}
	case h.Token != "" && (len(h.Token) < shortestToken || strings.ContainsFunc(h.Token, func(r rune) bool { return r <= ' ' || r > '~' })):
		return &keyError{[]string{"token"}, fmt.Errorf("want %d or more ASCII characters without spaces; make one with: openssl rand -hex 16", shortestToken)}
	case (h.CertFile == "") != (h.KeyFile == ""):
		return errors.New("HTTPS needs both cert_file and key_file")
	}
	return nil
}

// Loopback reports whether a host name or address can only mean this machine.
func Loopback(host string) bool {
	return strings.EqualFold(host, "localhost") || net.ParseIP(host).IsLoopback()
}

// A Webhook is told when a pipeline fails, and when it is well again.
type Webhook struct {
	URL     string            `yaml:"url" required:"true" secret:"true" doc:"The http:// or https:// URL to POST each event to, as JSON."`
	Headers map[string]string `yaml:"headers" secret:"true" doc:"Headers to send, such as Authorization."`
}

// Validate checks the URL, without quoting it: its path is often the credential.
func (w *Webhook) Validate() error {
	if u, err := url.Parse(w.URL); err != nil || u.Scheme != "http" && u.Scheme != "https" || u.Host == "" {
		return &keyError{[]string{"url"}, errors.New("want an http:// or https:// URL")}
	}
	for name, value := range w.Headers {
		if name == "" || strings.ContainsAny(name, " :\r\n") || strings.ContainsAny(value, "\r\n") {
			return &keyError{[]string{"headers"}, fmt.Errorf("%q is not a header's name, or its value spans lines", name)}
		}
	}
	return nil
}

const mostShards = 256

// validateShards checks the settings of the pipelines that workers share.
func (c *Config) validateShards() error {
	for _, name := range keys(c.Pipelines) {
		if key, err := c.checkShards(c.Pipelines[name]); err != nil {
			return &keyError{[]string{"pipelines", name, key}, err}
		}
	}
	return nil
}

func (c *Config) checkShards(p *Pipeline) (key string, err error) {
	for _, earlier := range p.After {
		if p.Shards > 0 || c.Pipelines[earlier].Shards > 0 {
			return "after", errors.New("a worker does not know when the others have finished, so `after` cannot involve a pipeline with shards; use a schedule")
		}
	}
	switch {
	case p.Shards < 0 || p.Shards > mostShards:
		return "shards", fmt.Errorf("want 1 to %d", mostShards)
	case p.Shards == 0 && p.Coordinator != "":
		return "coordinator", errors.New("it is used only with `shards`")
	case p.Shards > 1 && p.Source.Spec.Name != "kafka":
		return "shards", errors.New("only a kafka source can be cut into shards; with 1, the other workers stand by")
	case p.Shards > 0 && p.GroupCluster() == "":
		return "shards", errors.New("the pipeline uses no cluster where its workers could meet; name one as `coordinator`")
	}
	return "", nil
}

// GroupCluster names the cluster that holds the group of the pipeline's workers:
// the coordinator, or else the sink's cluster, or else the source's.
func (p *Pipeline) GroupCluster() string {
	for _, name := range []string{p.Coordinator, p.Sink.Text("cluster"), p.Source.Text("cluster")} {
		if name != "" {
			return name
		}
	}
	return ""
}

// GroupName is the group of the workers that share a pipeline.
func GroupName(pipeline string) string { return "lifeboat." + pipeline }

// Latest returns the last time up to t that the schedule names. It is the same
// on every worker, because intervals count from a fixed moment.
func (s *Schedule) Latest(t time.Time, zone Zone) time.Time {
	if every := s.interval(); every > 0 {
		return t.Truncate(every)
	}
	const longestGap = 9 * 366 * 24 * time.Hour // between two leap days
	latest := t
	for back := time.Minute; back < 2*longestGap; back *= 2 {
		if first := s.Next(t.Add(-back), zone); !first.IsZero() && !first.After(t) {
			for at := first; !at.IsZero() && !at.After(t); at = s.Next(at, zone) {
				latest = at
			}
			break
		}
	}
	return latest
}

func (s *Schedule) interval() time.Duration {
	every, _ := s.cron.(cron.ConstantDelaySchedule)
	return every.Delay
}
