package http

import (
	"bytes"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"time"

	"lifeboat/connectors"
	"lifeboat/internal/kafkaclient"
)

const (
	// patience is how long one request is retried before the engine is told. The
	// engine goes on trying, but from the last flush, which repeats records.
	patience = 10 * time.Second
	// longestWait bounds what Retry-After can ask for.
	longestWait = time.Hour
)

// A refusal is an answer that blames the request's content.
type refusal struct{ error }

func newClient(config *SinkConfig) (*http.Client, error) {
	transport := http.DefaultTransport.(*http.Transport).Clone()
	transport.MaxIdleConnsPerHost = 32
	var err error
	transport.TLSClientConfig, err = (&kafkaclient.TLS{CAFile: config.CAFile}).Load()
	return &http.Client{
		Transport: transport, Timeout: config.Timeout,
		// A redirected POST becomes a GET, whose 200 would pass for a delivery.
		CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
	}, err
}

// holdOff waits for d, or for as long as the receiver has asked if that is longer.
func (s *sink) holdOff(ctx context.Context, d time.Duration) error {
	if d = max(d, s.asked()); d <= 0 {
		return nil
	}
	select {
	case <-time.After(d):
		return nil
	case <-ctx.Done():
		return context.Cause(ctx)
	}
}

func (s *sink) asked() time.Duration { return time.Until(time.Unix(0, s.notBefore.Load())) }

func (s *sink) send(ctx context.Context, body []byte) error {
	if s.config.Format == arrayFormat {
		body = slices.Concat([]byte("["), bytes.ReplaceAll(body[:len(body)-1], []byte("\n"), []byte(",")), []byte("]"))
	}
	deadline := time.Now().Add(patience)
	for pause := time.Duration(0); ; pause = min(2*pause+50*time.Millisecond, 2*time.Second) {
		if err := s.holdOff(ctx, pause/2+rand.N(pause/2+1)); err != nil {
			return err
		}
		err := s.try(ctx, body)
		if !connectors.IsRetriable(err) || time.Until(deadline) < max(s.asked(), 0) {
			return err
		}
		s.env.Log.Debug("sending again", "error", err)
	}
}

func (s *sink) try(ctx context.Context, body []byte) error {
	req, err := http.NewRequestWithContext(ctx, s.config.Method, s.config.URL, bytes.NewReader(body))
	if err != nil {
		return errors.New("url is not valid")
	}
	s.describe(req)
	resp, err := s.client.Do(req)
	if untrusted, ok := errors.AsType[*tls.CertificateVerificationError](err); ok {
		return fmt.Errorf("send to %s: %w; check url and ca_file", s.host, untrusted)
	} else if failed, ok := errors.AsType[*url.Error](err); ok {
		return connectors.Retriable(fmt.Errorf("send to %s: %w", s.host, failed.Err))
	} else if err != nil {
		return err
	}
	defer resp.Body.Close()
	said, _ := io.ReadAll(io.LimitReader(resp.Body, 64<<10)) // the status has decided already
	if resp.StatusCode/100 == 2 {
		return nil
	}
	err = fmt.Errorf("%s answered %d %s", s.host, resp.StatusCode, http.StatusText(resp.StatusCode))
	switch resp.StatusCode {
	case http.StatusBadRequest, http.StatusConflict, http.StatusRequestEntityTooLarge, http.StatusUnprocessableEntity:
		return refusal{fmt.Errorf("%w: %.200q", err, s.redact(req, strings.TrimSpace(string(said))))}
	case http.StatusRequestTimeout, http.StatusTooEarly, http.StatusTooManyRequests:
	default:
		if resp.StatusCode < http.StatusInternalServerError {
			return fmt.Errorf("%w; check url, method, format and the credentials", err)
		}
	}
	if wait := retryAfter(resp.Header.Get("Retry-After"), time.Now()); wait > s.asked() {
		s.notBefore.Store(time.Now().Add(wait).UnixNano())
	}
	return connectors.Retriable(err)
}

func (s *sink) describe(req *http.Request) {
	switch s.config.Format {
	case arrayFormat:
		req.Header.Set("Content-Type", "application/json")
	case rawFormat:
		req.Header.Set("Content-Type", "application/octet-stream")
	default:
		req.Header.Set("Content-Type", linesType)
	}
	req.Header.Set("User-Agent", "lifeboat")
	if s.config.Token != "" {
		req.Header.Set("Authorization", "Bearer "+s.config.Token)
	}
	for name, value := range s.config.Headers {
		req.Header.Set(name, value)
	}
	req.Host = req.Header.Get("Host")
}

// redact hides secrets that a receiver has echoed.
func (s *sink) redact(req *http.Request, text string) string {
	const shortest = 4
	password, _ := req.URL.User.Password()
	secrets := []string{s.config.Token, password, req.URL.RawQuery, req.URL.Path}
	for _, value := range s.config.Headers {
		secrets = append(secrets, strings.Fields(value)...)
	}
	for _, values := range req.URL.Query() {
		secrets = append(secrets, values...)
	}
	for _, secret := range secrets {
		if len(secret) >= shortest {
			text = strings.ReplaceAll(text, secret, "***")
		}
	}
	return text
}

// retryAfter reads a number of seconds or a date.
func retryAfter(header string, now time.Time) time.Duration {
	if seconds, err := strconv.ParseInt(header, 10, 32); err == nil {
		return min(time.Duration(seconds)*time.Second, longestWait)
	}
	if at, err := http.ParseTime(header); err == nil {
		return min(at.Sub(now), longestWait)
	}
	return 0
}
