// Package console is a daemon's face: the web console, the JSON API under it,
// Prometheus metrics and the health checks.
//
// No answer holds a secret, and neither the metrics nor the health checks ever
// wait for a cluster or a bucket. Clusters and repositories are looked at only
// while somebody is asking about them.
package console

import (
	"context"
	"crypto/tls"
	"embed"
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"net"
	"net/http"
	"sync"
	"time"

	"lifeboat/backup"
	"lifeboat/broker"
	"lifeboat/internal/admin"
	"lifeboat/internal/config"
	"lifeboat/internal/engine"
	"lifeboat/internal/kafkaclient"
)

//go:embed web/*.html web/*.css web/*.js web/*.svg
var web embed.FS

// A Daemon is what the console shows and steers.
type Daemon interface {
	Overview() engine.Overview
	Canvass(ctx context.Context)
	Current() *config.Config
	Cluster(name string) (kafkaclient.Config, error)
	Brokers() map[string]*broker.Broker
	History(pipeline string) engine.History
	Control(pipeline string, action engine.Action) error
}

// Options say what to serve.
type Options struct {
	Daemon  Daemon
	Version string
	Log     *slog.Logger
}

// A Server serves until it is closed.
type Server struct {
	Options
	http    http.Server
	url     string
	started time.Time
	stop    context.CancelFunc
	work    sync.WaitGroup

	samples   samples
	stalls    stalls
	topics    cache[[]admin.Topic]
	groups    cache[[]Group]
	snapshots cache[[]backup.SnapshotInfo]
}

// Listen opens the address of settings, with TLS if they say so.
func Listen(settings *config.HTTP) (net.Listener, error) {
	// Read at each handshake, so that a renewed certificate needs no restart.
	certificate := func(*tls.ClientHelloInfo) (*tls.Certificate, error) {
		pair, err := tls.LoadX509KeyPair(settings.CertFile, settings.KeyFile)
		return &pair, err
	}
	if settings.CertFile != "" {
		if _, err := certificate(nil); err != nil {
			return nil, fmt.Errorf("http: cert_file with key_file: %w", err)
		}
	}
	listener, err := net.Listen("tcp", settings.Listen)
	if err != nil {
		return nil, fmt.Errorf("serve the console: %w; give it another address", err)
	}
	if settings.CertFile != "" {
		listener = tls.NewListener(listener, &tls.Config{MinVersion: tls.VersionTLS12, GetCertificate: certificate})
	}
	return listener, nil
}

// Serve takes over a listener.
func Serve(listener net.Listener, options Options) *Server {
	ctx, stop := context.WithCancel(context.Background())
	s := &Server{Options: options, started: time.Now(), stop: stop, url: "http://" + listener.Addr().String()}
	if s.settings().CertFile != "" {
		s.url = "https://" + listener.Addr().String()
	}
	background := func(load func(context.Context)) { go load(ctx) }
	s.topics = cache[[]admin.Topic]{fresh: 10 * time.Second, background: background, load: s.loadTopics}
	s.groups = cache[[]Group]{fresh: 10 * time.Second, background: background, load: s.loadGroups}
	s.snapshots = cache[[]backup.SnapshotInfo]{fresh: time.Minute, background: background, load: s.loadSnapshots}
	s.http = http.Server{
		Handler: s.routes(), ErrorLog: slog.NewLogLogger(s.Log.Handler(), slog.LevelDebug),
		ReadTimeout: 10 * time.Second, WriteTimeout: time.Minute, IdleTimeout: 2 * time.Minute, MaxHeaderBytes: 64 << 10,
	}
	s.work.Go(func() { s.samples.keepTaking(ctx, s.Daemon) })
	s.work.Go(func() {
		if err := s.http.Serve(listener); !errors.Is(err, http.ErrServerClosed) {
			s.Log.Error("the console has stopped", "error", err)
		}
	})
	return s
}

// URL returns where the console is.
func (s *Server) URL() string { return s.url }

// Close stops serving.
func (s *Server) Close() error {
	s.stop()
	defer s.work.Wait()
	return s.http.Close()
}

func (s *Server) settings() *config.HTTP { return s.Daemon.Current().Console() }

func (s *Server) routes() http.Handler {
	files, _ := fs.Sub(web, "web") // the name is valid
	mux := http.NewServeMux()
	mux.Handle("GET /", http.FileServerFS(files))
	mux.HandleFunc("GET /healthz", func(w http.ResponseWriter, _ *http.Request) { fmt.Fprintln(w, "ok") })
	mux.HandleFunc("GET /readyz", s.ready)
	mux.Handle("GET /metrics", s.guarded(s.metrics()))
	for pattern, handler := range map[string]endpoint{
		"GET /api/":                              refusing(http.StatusNotFound, "there is no such request"),
		"POST /api/":                             refusing(http.StatusNotFound, "there is no such request"),
		"GET /api/v1/status":                     s.getStatus,
		"GET /api/v1/pipelines/{name}":           s.getPipeline,
		"GET /api/v1/pipelines/{name}/snapshots": s.getSnapshots,
		"POST /api/v1/pipelines/{name}/{action}": s.postAction,
		"GET /api/v1/clusters/{name}/topics":     s.getTopics,
		"GET /api/v1/clusters/{name}/topic":      s.getTopic,
		"GET /api/v1/clusters/{name}/groups":     s.getGroups,
		"GET /api/v1/clusters/{name}/group":      s.getGroup,
	} {
		mux.Handle(pattern, s.guarded(handler))
	}
	return sealed(mux)
}

// ready says whether the daemon is doing its work, or standing by to.
func (s *Server) ready(w http.ResponseWriter, _ *http.Request) {
	overview := s.Daemon.Overview()
	troubled := 0
	for _, p := range overview.Pipelines {
		if p.State == engine.Failing || p.State == engine.Halted || p.State == engine.Starting {
			troubled++
		}
	}
	switch {
	case overview.Stopping:
		http.Error(w, "stopping", http.StatusServiceUnavailable)
	case troubled > 0:
		http.Error(w, fmt.Sprintf("%d of %d pipelines are starting or failing", troubled, len(overview.Pipelines)), http.StatusServiceUnavailable)
	default:
		fmt.Fprintln(w, "ok")
	}
}
