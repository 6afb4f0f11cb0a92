package console

import (
	"context"
	"fmt"
	"io"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"lifeboat/connectors"
	_ "lifeboat/connectors/kafka"
	"lifeboat/internal/admin"
	"lifeboat/internal/config"
	"lifeboat/internal/engine"
)

const token = "0123456789abcdef"

// serve runs a daemon whose one pipeline backs up an empty embedded cluster.
func serve(t *testing.T, settings string) *Server {
	file := filepath.Join(t.TempDir(), "c.yaml")
	must(t, os.WriteFile(file, []byte(`
http: {listen: "127.0.0.1:0", `+settings+`}
clusters: {prod: {embedded: {data: data, listen: "127.0.0.1:0", fsync: false}}}
pipelines:
  nightly: {schedule: "@daily", source: {type: kafka, cluster: prod}, sink: {type: backup, url: repo}}
`), 0o600))
	cfg, err := config.Load(file)
	must(t, err)
	log := slog.New(slog.DiscardHandler)
	process := &engine.Process{Config: cfg, Daemon: true, Log: log}
	ctx, stop := context.WithCancel(context.Background())
	must(t, process.Start(ctx, []string{"nightly"}))
	listener, err := Listen(cfg.HTTP)
	must(t, err)
	s := Serve(listener, Options{Daemon: process, Log: log})
	t.Cleanup(func() {
		must(t, s.Close())
		stop()
		_, err := process.Wait()
		must(t, err)
	})
	return s
}

func must(t *testing.T, err error) {
	if t.Helper(); err != nil {
		t.Fatal(err)
	}
}

// expect sends "METHOD PATH" with headers given as "Name: value".
func expect(t *testing.T, s *Server, status int, want, request string, headers ...string) {
	t.Helper()
	method, path, _ := strings.Cut(request, " ")
	req, err := http.NewRequestWithContext(t.Context(), method, s.URL()+path, nil)
	must(t, err)
	for _, header := range headers {
		name, value, _ := strings.Cut(header, ": ")
		if req.Header.Set(name, value); name == "Host" {
			req.Host = value
		}
	}
	resp, err := http.DefaultClient.Do(req)
	must(t, err)
	defer resp.Body.Close()
	body, err := io.ReadAll(resp.Body)
	must(t, err)
	if resp.StatusCode != status || !strings.Contains(string(body), want) || strings.Contains(string(body), token) {
		t.Errorf("%s %q: got %d %.300s, want %d with %q", request, headers, resp.StatusCode, body, status, want)
	}
}

func TestOtherSitesCannotReadOrDriveIt(t *testing.T) {
	s := serve(t, "")
	const pause = "POST /api/v1/pipelines/nightly/pause"
	expect(t, s, 403, "", pause, "Origin: http://other.example")
	expect(t, s, 403, "", pause, "Sec-Fetch-Site: cross-site")
	expect(t, s, 403, "", pause, "Sec-Fetch-Site: same-site") // another port of this machine
	expect(t, s, 403, "only as localhost", pause, "Host: other.example", "Sec-Fetch-Site: same-origin")
	expect(t, s, 403, "only as localhost", "GET /api/v1/status", "Host: localhost.other.example:9480")
	expect(t, s, 404, "", "GET /api/v1/pipelines/nightly/pause")
	if state := s.status(t.Context()).Pipelines[0].State; state == engine.Paused {
		t.Fatal("a refused request took effect")
	}
	expect(t, s, 200, `"state":"paused"`, pause, "Sec-Fetch-Site: same-origin", "Host: localhost:9480")
	expect(t, s, 409, "resume it first", "POST /api/v1/pipelines/nightly/run")
	expect(t, s, 404, "no pipeline named", "POST /api/v1/pipelines/other/run")
	expect(t, s, 404, "no cluster named", "GET /api/v1/clusters/other/topics")
	expect(t, s, 200, "[]", "GET /api/v1/clusters/prod/groups")
}

func TestATokenGuardsAllButThePageAndTheHealthChecks(t *testing.T) {
	s := serve(t, "token: "+token)
	for _, request := range []string{"GET /metrics", "GET /api/v1/status", "GET /api/v1/pipelines/nightly", "POST /api/v1/pipelines/nightly/pause"} {
		expect(t, s, 401, "token", request)
		expect(t, s, 401, "token", request, "Authorization: Bearer "+token[1:])
		expect(t, s, 200, "nightly", request, "Authorization: Bearer "+token, "Host: lifeboat.example")
	}
	expect(t, s, 200, "ok", "GET /healthz", "Host: 10.0.0.1")
	expect(t, s, 200, "ok", "GET /readyz")
	expect(t, s, 200, "<title>Lifeboat", "GET /")
}

func TestVerdicts(t *testing.T) {
	now := time.Now()
	for name, c := range map[string]struct {
		health engine.Health
		loss   *float64
		drill  *Drill
		want   Verdict
	}{
		"within the objective":     {engine.Health{State: engine.Running}, new(5.0), nil, Good},
		"past it":                  {engine.Health{State: engine.Running}, new(61.0), nil, Bad},
		"paused past it":           {engine.Health{State: engine.Paused}, new(61.0), nil, Bad},
		"failing within it":        {engine.Health{State: engine.Failing}, new(5.0), nil, Watch},
		"failing with no point":    {engine.Health{State: engine.Failing}, nil, nil, Bad},
		"held back with no point":  {engine.Health{State: engine.Running, HeldBack: 1}, nil, nil, Bad},
		"the first run":            {engine.Health{State: engine.Running}, nil, nil, Watch},
		"a recent gap":             {engine.Health{State: engine.Running, LastGap: now.Add(-time.Hour)}, new(5.0), nil, Watch},
		"a partition held back":    {engine.Health{State: engine.Running, HeldBack: 1}, new(5.0), nil, Watch},
		"a pattern without topics": {engine.Health{State: engine.Running, Warning: "no topic matches"}, new(5.0), nil, Watch},
		"a failed drill":           {engine.Health{State: engine.Waiting}, new(5.0), &Drill{}, Bad},
	} {
		if got := judge(&Pipeline{Health: c.health, Protects: true, Loss: c.loss, Objective: 60, Drill: c.drill}, now); got != c.want {
			t.Errorf("%s: got %s, want %s", name, got, c.want)
		}
	}
}

func TestAGroupIsStalledOnlyWhileRecordsWaitAndItsCommitStands(t *testing.T) {
	var s stalls
	now := time.Now()
	for i, step := range []struct {
		offset, lag int64
		want        bool
	}{{5, 0, false}, {5, 0, false}, {5, 3, false}, {5, 9, true}, {6, 8, false}, {6, 8, true}} {
		now = now.Add(stalledAfter)
		g := admin.Group{Name: "g", Commits: []admin.Commit{{Partition: connectors.Partition{Topic: "t"}, Offset: step.offset, Lag: step.lag}}}
		if got := s.observe("prod", []admin.Group{g}, now)[0]; got.Stalled != step.want {
			t.Errorf("step %d: got %+v", i, got)
		}
	}
}

func TestGroupSeriesAreBoundedAndTheirNamesStayText(t *testing.T) {
	s := serve(t, "")
	s.groups.load = func(context.Context, string) ([]Group, error) {
		groups := []Group{{Group: admin.Group{Name: "a\n\xff"}}, {Group: admin.Group{Name: `"a\n\xff"`}}}
		for i := range 5000 {
			groups = append(groups, Group{Group: admin.Group{Name: fmt.Sprint("g", i)}})
		}
		return groups, nil
	}
	expect(t, s, 200, "g4999", "GET /api/v1/clusters/prod/groups")
	page := httptest.NewRecorder()
	s.metrics().ServeHTTP(page, httptest.NewRequest(http.MethodGet, "/metrics", nil))
	if text := page.Body.String(); strings.Count(text, "\nlifeboat_group_lag_offsets{") != mostGroups || !strings.Contains(text, `lifeboat_cluster_groups{cluster="prod"} 5002`) {
		t.Errorf("the metrics are:\n%.3000s", text)
	}
}
