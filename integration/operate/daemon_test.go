//go:build interop

package operate

import (
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"syscall"
	"testing"

	"lifeboat/integration/harness"
)

// A receiver is a webhook whose URL is a secret.
type receiver struct {
	url string
	mu  sync.Mutex
	got string
}

const hookSecret = "not-a-real-hook-path"

func newReceiver(t *testing.T) *receiver {
	r := new(receiver)
	server := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, req *http.Request) {
		body, _ := io.ReadAll(req.Body)
		r.mu.Lock()
		defer r.mu.Unlock()
		r.got += string(body) + "\n"
	}))
	t.Cleanup(server.Close)
	r.url = server.URL + "/" + hookSecret
	return r
}

func (r *receiver) text() string {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.got
}

func (r *receiver) hears(t *testing.T, event, pipeline string) {
	t.Helper()
	harness.Eventually(t, "the webhook", func() error {
		if want := fmt.Sprintf(`{"event":%q,"pipeline":%q`, event, pipeline); !strings.Contains(r.text(), want) {
			return fmt.Errorf("no %s in %s", want, r.text())
		}
		return nil
	})
}

func TestADaemonOutlastsClustersThatAreDownOrRefuseIt(t *testing.T) {
	const password = "not-the-real-password"
	secure, hook := guarded(t).Secure, newReceiver(t)
	d := startDaemon(t, fmt.Sprintf(`
webhook: {url: %q}
clusters:
  down: {brokers: [%q]}
  refusing: {brokers: [%q], tls: {ca_file: %q}, sasl: {mechanism: scram-sha-512, username: backup, password: %s}}
pipelines:
  unreachable: {give_up_after: 1s, source: {type: kafka, cluster: down}, sink: {type: backup, url: a}}
  refused: {source: {type: kafka, cluster: refusing}, sink: {type: backup, url: b}}
  nightly: {schedule: "@daily", source: {type: kafka, cluster: refusing}, sink: {type: backup, url: c}}
  shared: {shards: 2, give_up_after: 1s, source: {type: kafka, cluster: down}, sink: {type: mirror, cluster: refusing}}
  bucket: {source: {type: kafka, cluster: down}, sink: {type: backup, url: "s3://b?endpoint=http://%[2]s&use_path_style=true"}}
`, hook.url, harness.FreeAddr(t), secure.SASL, secure.CA, password))
	names := []string{"unreachable", "refused", "nightly", "shared", "bucket"}
	for _, name := range names {
		harness.Check(t, d.answers("/metrics", http.StatusOK, fmt.Sprintf(`lifeboat_pipeline_recovery_point_age_seconds{pipeline=%q} +Inf`, name)))
	}
	for _, name := range names[:4] {
		d.shows(t, "/metrics", fmt.Sprintf(`lifeboat_pipeline_state{pipeline=%q,state="failing"} 1`, name))
		hook.hears(t, "failed", name)
	}
	harness.Check(t, d.answers("/healthz", http.StatusOK))
	harness.Check(t, d.answers("/readyz", http.StatusServiceUnavailable))

	said := harness.RunExit(t, 1, "status", "--config", d.file).Output()
	harness.Mentions(t, said, "refused", "failing", "unknown", "SASL_AUTHENTICATION_FAILED")
	harness.Mentions(t, harness.RunExit(t, 1, "status", "--daemon", d.addr).Output(), "LIFEBOAT_TOKEN")
	for _, path := range []string{"/metrics", "/api/v1/status", "/api/v1/pipelines/refused", "/api/v1/clusters/refusing/topics"} {
		_, body, err := d.get(path)
		harness.Check(t, err)
		said += body
	}
	result := d.Stop(t)
	if result.Code != 0 {
		t.Errorf("after SIGTERM the exit status is %d", result.Code)
	}
	for _, secret := range []string{password, token, hookSecret, harness.S3SecretKey} {
		if all := said + result.Output() + hook.text(); strings.Contains(all, secret) {
			t.Errorf("%s appears in:\n%s", secret, all)
		}
	}
}

func TestAFailedJobTellsTheWebhookBeforeItExits(t *testing.T) {
	hook := newReceiver(t)
	file := harness.WriteFile(t, "job.yaml", fmt.Sprintf(`
webhook: {url: %q}
clusters: {prod: {brokers: [%q]}}
pipelines: {nightly: {source: {type: kafka, cluster: prod, topics: ["absent\ec"]}, sink: {type: backup, url: repo}}}
`, hook.url, harness.Source(t).Addr))
	if said := harness.RunExit(t, 1, "run", "--once", file).Output(); strings.Contains(said, "\x1b") {
		t.Errorf("a control character reached the terminal: %q", said)
	}
	harness.Mentions(t, hook.text(), `"event":"failed"`, "absent")

	source, empty := harness.Source(t).Addr, harness.TempDir(t)
	for _, c := range []struct {
		code int
		want string
		args []string
	}{
		{1, "missing*", []string{"backup", "--config", file, "--from", "prod", "--to", empty, "--topics", "missing*"}},
		{1, "reach the cluster", []string{"backup", "--from", harness.FreeAddr(t), "--to", empty, "--give-up-after", "1s"}},
		{1, `"pipeline":"verify"`, []string{"verify", empty + "/none"}},
		{2, "unknown flag", []string{"prune", empty, "--keep-dialy", "3"}},
		{2, "read the config", []string{"run", "--once", "absent.yaml"}},
		{0, "", []string{"backup", "--from", source, "--to", empty, "--topics", filled(t, harness.Source(t))}},
	} {
		before := hook.text()
		runWith(t, []string{"LIFEBOAT_WEBHOOK=" + hook.url}, c.code, c.args...)
		if news := strings.TrimPrefix(hook.text(), before); !strings.Contains(news, c.want) || strings.Count(news, "\n") != min(c.code, 1) {
			t.Errorf("%v: the webhook heard %q, want %q", c.args, news, c.want)
		}
	}
}

func TestWatchingSteeringAndReloading(t *testing.T) {
	t.Parallel()
	source, hook, repo := harness.Source(t), newReceiver(t), harness.NewFolder(t)
	link, topic := source.Proxy(t), source.CreateTopic(t, harness.Name("orders"), 2)
	source.Fill(t, topic, 2, 10)
	source.Commit(t, topic+"-reader", topic, 0, 5)
	standby := harness.FreeAddr(t)
	config := func(hour int) string {
		return fmt.Sprintf(`
webhook: {url: %q}
clusters: {prod: {brokers: [%q]}, standby: {embedded: {data: standby, listen: %[6]q}}}
pipelines:
  standby: {give_up_after: 100ms, source: {type: kafka, cluster: prod, topics: [%[3]s]}, sink: {type: mirror, cluster: standby}}
  nightly: {schedule: "0 %[4]d 1 1 *", source: {type: kafka, cluster: prod, topics: [%[3]s]}, sink: {type: backup, url: %[5]q}}
  shared: {shards: 1, source: {type: generate, count: 1}, sink: {type: kafka, cluster: standby, topic: made}}
  drill: {after: [nightly], source: {type: backup, url: %[5]q}, sink: {type: drill}}
`, hook.url, link.Addr, topic, hour, repo.URL, standby)
	}
	d := startDaemon(t, config(2))
	d.caughtUp(t, "standby")
	d.shows(t, "/metrics", `lifeboat_pipeline_last_drill_passed{pipeline="nightly"} 1`, `lifeboat_pipeline_records_total{pipeline="standby"} 40`,
		`lifeboat_pipeline_lag_offsets{pipeline="standby"} 0`, fmt.Sprintf(`lifeboat_group_lag_offsets{cluster="prod",group="%s-reader"} 15`, topic))
	d.shows(t, "/readyz")
	harness.Mentions(t, harness.Run(t, "status", "--config", d.file).Stdout, "standby", "running", "nightly", "waiting", "good")
	lintMetrics(t, d)
	queryDashboard(t, d)

	// While the mirror is paused, its recovery point stands and retention overtakes it.
	d.control(t, "pause", "standby")
	d.until(t, "standby", "to stop", func(p pipeline) bool { return p.State == "paused" && len(p.Runs) == 1 })
	source.Fill(t, topic, 1, 10)
	source.DeleteRecords(t, topic, 0, 25)
	d.control(t, "resume", "standby")
	hook.hears(t, "data_missing", "standby")
	d.control(t, "run-now", "nightly")
	hook.hears(t, "data_missing", "nightly")
	d.shows(t, "/api/v1/pipelines/nightly/snapshots", `"total":2`, `"from":20,"to":25`, `"passed":true`)
	d.shows(t, "/metrics", `lifeboat_pipeline_gaps_total{pipeline="standby"} 1`)

	d.write(t, "pipelines: {standby: {sorce: {}}}")
	d.Signal(syscall.SIGHUP)
	d.shows(t, "/metrics", "lifeboat_config_last_reload_successful 0")
	d.caughtUp(t, "standby")
	d.write(t, config(3))
	d.Signal(syscall.SIGHUP)
	d.shows(t, "/api/v1/pipelines/nightly", `-01-01T03:00:00Z"`, `"recovery_point"`)
	d.until(t, "standby", "to be left alone", func(p pipeline) bool { return p.State == "running" && len(p.Runs) == 1 })

	link.SetDown(true)
	hook.hears(t, "failed", "standby")
	link.SetDown(false)
	hook.hears(t, "recovered", "standby")
	harness.Mentions(t, harness.Run(t, "check", "--connect", d.file).Stdout, "cluster standby: no problem")
	d.control(t, "pause", "standby")
	if result := d.Stop(t); result.Code != 0 || len(snapshots(t, repo.URL)) != 2 {
		t.Errorf("the exit status is %d, and the snapshots are %v", result.Code, snapshots(t, repo.URL))
	}

	d.start(t)
	d.until(t, "standby", "to be paused still", func(p pipeline) bool { return p.State == "paused" && !p.RecoveryPoint.IsZero() })
	d.shows(t, "/metrics", `lifeboat_pipeline_last_drill_passed{pipeline="nightly"} 1`)
	d.until(t, "drill", "to be remembered", func(p pipeline) bool { return len(p.Runs) == 2 && p.State == "waiting" })
}
