package http

import (
	"bytes"
	"context"
	"errors"
	"io"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"lifeboat/connectors"
	"lifeboat/connectors/file"
	"lifeboat/connectors/format"
	"lifeboat/connectors/generate"
	"lifeboat/internal/engine"
)

func newEnv(once bool) *connectors.Env {
	return &connectors.Env{Pipeline: "test", Once: once, Log: slog.New(slog.DiscardHandler), Memory: connectors.NewMemory(16 << 20), Report: new(connectors.Report)}
}

func fileSink(t *testing.T, env *connectors.Env, kind string) (_ connectors.Sink, read func() string) {
	path := filepath.Join(t.TempDir(), "out")
	s, err := file.NewSink(file.SinkConfig{Path: path, Config: format.Config{Format: kind}}, env)
	must(t, err)
	return s, func() string {
		text, _ := os.ReadFile(path)
		return string(text)
	}
}

// sending returns a pipeline that sends 100 orders to a handler.
func sending(t *testing.T, handler http.HandlerFunc) *engine.Pipeline {
	server := httptest.NewServer(handler)
	t.Cleanup(server.Close)
	env := newEnv(true)
	var config SinkConfig
	config.Defaults()
	config.URL, config.Token, config.BatchSize = server.URL+"/hook?signature=hunter2", "sesame", 30
	from, err := generate.New(generate.Config{Count: 100, Topic: "orders", Partitions: 1}, env)
	must(t, err)
	to, err := NewSink(config, env)
	must(t, err)
	return &engine.Pipeline{Env: env, Source: from, Sink: to, GiveUpAfter: time.Minute}
}

func TestAnOutageAndARejectedRecord(t *testing.T) {
	var mu sync.Mutex
	var calls []time.Time
	var stored []byte
	p := sending(t, func(w http.ResponseWriter, req *http.Request) {
		body, _ := io.ReadAll(req.Body)
		mu.Lock()
		defer mu.Unlock()
		switch calls = append(calls, time.Now()); {
		case len(calls) == 2:
			panic(http.ErrAbortHandler)
		case len(calls) == 3:
			w.WriteHeader(http.StatusBadGateway)
		case len(calls) == 4:
			w.Header().Set("Retry-After", "1")
			w.WriteHeader(http.StatusTooManyRequests)
		case bytes.Contains(body, []byte(`{"id":41,`)):
			http.Error(w, "no such customer, says "+req.Header.Get("Authorization")+req.URL.String(), http.StatusUnprocessableEntity)
		default:
			stored = append(stored, body...)
		}
	})
	letters, readLetters := fileSink(t, p.Env, format.Records)
	p.SetDeadLetter(letters)
	must(t, p.Run(t.Context()))
	if n := bytes.Count(stored, []byte("\n")); n != 99 || calls[4].Sub(calls[3]) < time.Second {
		t.Errorf("%d records arrived, and the sink waited %s when asked for a second", n, calls[4].Sub(calls[3]))
	}
	text := readLetters()
	if strings.Count(text, "\n") != 1 || !strings.Contains(text, `{"id":41,`) || !strings.Contains(text, "no such customer") ||
		strings.Contains(text, "sesame") || strings.Contains(text, "hunter2") {
		t.Errorf("the dead letters are %s", text)
	}
}

func TestAnswersThatAreNoRecordsFault(t *testing.T) {
	for _, status := range []int{http.StatusFound, http.StatusUnauthorized, http.StatusNotFound} {
		p := sending(t, func(w http.ResponseWriter, req *http.Request) {
			if req.Method == http.MethodPost {
				w.Header().Set("Location", "/login")
				w.WriteHeader(status)
			}
		})
		letters, readLetters := fileSink(t, p.Env, format.Records)
		p.SetDeadLetter(letters)
		if err := p.Run(t.Context()); err == nil || !strings.Contains(err.Error(), "check url") || strings.Contains(err.Error(), "hunter2") || readLetters() != "" {
			t.Errorf("%d gives %v", status, err)
		}
	}
}

func TestRetryAfter(t *testing.T) {
	now := time.Date(2026, 3, 1, 0, 0, 0, 0, time.UTC)
	for header, want := range map[string]time.Duration{"7": 7 * time.Second, "Sun, 01 Mar 2026 00:02:00 GMT": 2 * time.Minute, "999999": time.Hour, "soon": 0} {
		if got := retryAfter(header, now); got != want {
			t.Errorf("%q gives %s", header, got)
		}
	}
}

func TestARequestThatWouldSwellIsRefused(t *testing.T) {
	var config SourceConfig
	config.Defaults()
	from, err := NewSource(config, newEnv(false))
	must(t, err)
	for header, want := range map[string]int{config.KeyHeader: http.StatusRequestEntityTooLarge, "Content-Encoding": http.StatusUnsupportedMediaType} {
		req, answer := httptest.NewRequest(http.MethodPost, "/", strings.NewReader(strings.Repeat("1\n", mostLines))), httptest.NewRecorder()
		req.Header.Set("Content-Type", linesType)
		req.Header.Set(header, strings.Repeat("k", 30_000))
		if from.(*source).ServeHTTP(answer, req); answer.Code != want {
			t.Errorf("with %s the answer is %d", header, answer.Code)
		}
	}
}

func TestACertificateThatIsNotTrustedIsNotRetried(t *testing.T) {
	server := httptest.NewTLSServer(http.NotFoundHandler())
	defer server.Close()
	p := sending(t, nil)
	p.Sink.(*sink).config.URL = server.URL
	if err := p.Run(t.Context()); err == nil || connectors.IsRetriable(err) || !strings.Contains(err.Error(), "ca_file") {
		t.Errorf("the run ends with %v", err)
	}
}

func TestTheWebhooksAnswers(t *testing.T) {
	env := newEnv(false)
	var config SourceConfig
	config.Defaults()
	config.Listen, config.Token, config.MaxSize = freeAddress(t), "sesame", 100
	from, err := NewSource(config, env)
	must(t, err)
	to, read := fileSink(t, env, format.JSONL)
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	ended := make(chan error)
	go func() { ended <- (&engine.Pipeline{Env: env, Source: from, Sink: to}).Run(ctx) }()
	url := "http://" + config.Listen
	for ctx.Err() == nil && post(ctx, url+"/wait", nil) == 0 {
		time.Sleep(time.Millisecond)
	}
	stored := ""
	for _, c := range []struct {
		body    string
		headers []string
		want    int
	}{
		{`{"n":1}`, nil, http.StatusOK},
		{`{"n":2}`, []string{"Authorization", "Bearer wrong"}, http.StatusUnauthorized},
		{`{"n":3}`, []string{"Authorization", "Basic dXNlcjpzZXNhbWU="}, http.StatusOK},
		{strings.Repeat("4", 101), nil, http.StatusRequestEntityTooLarge},
		{"5\n{oops", []string{"Content-Type", linesType}, http.StatusBadRequest},
		{"not what the sink takes", nil, http.StatusUnprocessableEntity},
		{"7\n8", []string{"Content-Type", linesType + "; charset=utf-8"}, http.StatusOK},
	} {
		if c.want == http.StatusOK {
			stored += c.body + "\n"
		}
		if got := post(ctx, url, []byte(c.body), c.headers...); got != c.want || c.want == http.StatusOK && read() != stored {
			t.Errorf("%q is answered with %d while the file holds %q", c.body, got, read())
		}
	}
	if cancel(); !errors.Is(<-ended, engine.ErrStopped) || read() != stored {
		t.Errorf("the file holds %q", read())
	}
}
