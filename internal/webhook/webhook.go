// Package webhook posts notices about pipelines to a URL.
//
// Sending never holds a pipeline up, notices go out in order, and no error
// quotes the URL, whose path is often the credential.
package webhook

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"net/http"
	"net/url"
	"os"
	"strings"
	"time"

	"lifeboat/internal/config"
	"lifeboat/internal/engine"
)

const (
	tries      = 8
	tryTimeout = 10 * time.Second
	// closeTimeout and a sink's 25 seconds fit in the 30 that Kubernetes allows after SIGTERM.
	closeTimeout = 4 * time.Second
)

// A Sender posts notices until it is closed.
type Sender struct {
	log   *slog.Logger
	queue chan delivery
	abort context.CancelFunc
	done  chan struct{}
}

type delivery struct {
	hook   *config.Webhook
	notice engine.Notice
}

// Start returns a running Sender.
func Start(log *slog.Logger) *Sender {
	ctx, abort := context.WithCancel(context.Background())
	s := &Sender{log: log, queue: make(chan delivery, 256), abort: abort, done: make(chan struct{})}
	go func() {
		defer close(s.done)
		for d := range s.queue {
			if err := d.deliver(ctx); err != nil {
				s.undelivered(d, err)
			}
		}
	}()
	return s
}

// Send queues a notice for a hook, which may be nil for none.
func (s *Sender) Send(hook *config.Webhook, notice engine.Notice) {
	if hook == nil {
		return
	}
	select {
	case s.queue <- delivery{hook, notice}:
	default:
		s.undelivered(delivery{hook, notice}, errors.New("too many notices are waiting"))
	}
}

func (s *Sender) undelivered(d delivery, err error) {
	s.log.Error("the webhook was not told", "pipeline", d.notice.Pipeline, "event", d.notice.Event, "error", err)
}

// Close waits for what is queued: for longer if the process is not being hurried by stop.
func (s *Sender) Close(stop context.Context) {
	close(s.queue)
	defer s.abort()
	defer time.AfterFunc(3*tryTimeout, s.abort).Stop()
	defer context.AfterFunc(stop, func() { time.AfterFunc(closeTimeout, s.abort) })()
	<-s.done
}

// body is a notice with the machine's name, and a line that chat services show as it stands.
func (d delivery) body() ([]byte, error) {
	host, _ := os.Hostname() // a notice without it is still worth sending
	line := fmt.Sprintf("Lifeboat on %s: %s: %s: %s", host, d.notice.Pipeline, strings.ReplaceAll(d.notice.Event, "_", " "), d.notice.Message)
	return json.Marshal(struct {
		engine.Notice
		Host string `json:"host"`
		Text string `json:"text"`
	}{d.notice, host, strings.NewReplacer("&", "&amp;", "<", "&lt;", ">", "&gt;").Replace(line)})
}

func (d delivery) deliver(ctx context.Context) error {
	body, err := d.body()
	if err != nil {
		return err
	}
	for try, pause := 1, 250*time.Millisecond; ; try, pause = try+1, 2*pause {
		again, err := d.post(ctx, body)
		if !again || try == tries {
			return err
		}
		select {
		case <-time.After(pause):
		case <-ctx.Done():
			return err
		}
	}
}

// client follows no redirect, which would drop the body or carry the headers elsewhere.
var client = &http.Client{Timeout: tryTimeout, CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse }}

func (d delivery) post(ctx context.Context, body []byte) (again bool, err error) {
	req, err := http.NewRequestWithContext(ctx, http.MethodPost, d.hook.URL, bytes.NewReader(body))
	if err != nil {
		return false, errors.New("its URL is not valid")
	}
	req.Header.Set("Content-Type", "application/json")
	for name, value := range d.hook.Headers {
		req.Header.Set(name, value)
	}
	resp, err := client.Do(req)
	if failure, ok := errors.AsType[*url.Error](err); ok {
		return true, failure.Err
	}
	defer resp.Body.Close()
	if code := resp.StatusCode; code/100 != 2 {
		return code >= 500 || code == http.StatusTooManyRequests || code == http.StatusRequestTimeout, fmt.Errorf("it answered %d %s", code, http.StatusText(code))
	}
	return false, nil
}
