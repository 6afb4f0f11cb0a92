package config

import (
	"errors"
	"fmt"
	"net"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"time"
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

// Console returns the http section, or its defaults.
func (c *Config) Console() *HTTP {
	if c.HTTP == nil {
		return &HTTP{Listen: DefaultListen}
	}
	return c.HTTP
}

// Pace returns the pipeline whose schedule makes the named one run: itself, or
// one that it follows through those among. It is nil if there is none.
func (c *Config) Pace(name string, among []string) *Pipeline {
	queue := []string{name}
	for i := 0; i < len(queue); i++ {
		p := c.Pipelines[queue[i]]
		if p.Schedule.IsSet() {
			return p
		}
		for _, earlier := range p.After {
			if slices.Contains(among, earlier) && !slices.Contains(queue, earlier) {
				queue = append(queue, earlier)
			}
		}
	}
	return nil
}

// Objective returns how old a pipeline's recovery point may grow. Unless it is
// set, a scheduled pipeline has until its next run and then time to make it.
func (c *Config) Objective(name string, point time.Time) time.Duration {
	const least, longestRun = 5 * time.Minute, 6 * time.Hour
	p := c.Pipelines[name]
	if p.Objective > 0 {
		return p.Objective
	}
	if pace := c.Pace(name, keys(c.Pipelines)); pace != nil {
		due := pace.Schedule.Next(point, pace.Timezone)
		period := pace.Schedule.Next(due, pace.Timezone).Sub(due)
		return (due.Sub(point) + min(max(period, least), longestRun)).Round(time.Minute)
	}
	interval, _ := flatten(p.Sink.Settings)["interval"].value.(time.Duration)
	return max(least, 3*interval)
}
