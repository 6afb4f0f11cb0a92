//go:build interop

package operate

import (
	"encoding/json"
	"fmt"
	"net/http"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"lifeboat/integration/harness"
)

func promtool(t *testing.T, input string, args ...string) {
	t.Helper()
	cmd := exec.Command(installedTool(t, "promtool"), args...)
	cmd.Stdin = strings.NewReader(input)
	harness.Spawn(t, cmd).Expect(t, 0)
}

// lintMetrics checks the metrics' form, and that the daemon has each one that the alerts and the dashboard use.
func lintMetrics(t *testing.T, d *daemon) {
	_, text, err := d.get("/metrics")
	harness.Check(t, err)
	promtool(t, text, "check", "metrics")
	for _, file := range []string{"alerts.yaml", "dashboard.json"} {
		for _, name := range regexp.MustCompile(`lifeboat_\w+`).FindAllString(read(t, filepath.Join(harness.Root(t), "configs/monitoring", file)), -1) {
			if !strings.Contains(text, "# TYPE "+name+" ") {
				t.Errorf("%s uses %s, which the daemon does not have", file, name)
			}
		}
	}
}

func installedTool(t *testing.T, name string) string {
	harness.Install(t, name)
	if path, err := exec.LookPath(name); err == nil {
		return path
	}
	return harness.Cache("bin", name)
}

// queryDashboard has Prometheus scrape the daemon, and checks that each of the dashboard's queries draws a named series.
func queryDashboard(t *testing.T, d *daemon) {
	var dashboard struct {
		Panels []struct {
			Title   string
			Targets []struct{ Expr, LegendFormat string }
		}
	}
	harness.Check(t, json.Unmarshal([]byte(read(t, filepath.Join(harness.Root(t), "configs/monitoring/dashboard.json"))), &dashboard))
	prometheus := &daemon{addr: harness.FreeAddr(t), file: harness.WriteFile(t, "prometheus.yaml", fmt.Sprintf(`
global: {scrape_interval: 250ms}
scrape_configs: [{job_name: lifeboat, authorization: {credentials: %s}, static_configs: [{targets: [%q]}]}]
`, token, d.addr))}
	prometheus.Process = harness.Spawn(t, exec.Command(installedTool(t, "prometheus"),
		"--config.file", prometheus.file, "--web.listen-address", prometheus.addr, "--storage.tsdb.path", harness.TempDir(t)))
	defer prometheus.Kill()
	// No group here is active, or stands still for a minute.
	variables := strings.NewReplacer("$__rate_interval", "1m", "$job", "lifeboat", "$pipeline", ".*", "> 60 and", "> 0 and", "} == 1)", "} == 0)")
	for _, panel := range dashboard.Panels {
		for _, target := range panel.Targets {
			labels := []string{`"value":[`}
			for _, label := range regexp.MustCompile(`{{(\w+)}}`).FindAllStringSubmatch(target.LegendFormat, -1) {
				labels = append(labels, fmt.Sprintf("%q:", label[1]))
			}
			prometheus.Await(t, panel.Title, func() error {
				return prometheus.answers("/api/v1/query?query="+url.QueryEscape(variables.Replace(target.Expr)), http.StatusOK, labels...)
			})
		}
	}
}

func TestTheAlertRules(t *testing.T) {
	promtool(t, "", "test", "rules", filepath.Join(harness.Root(t), "configs/monitoring/alerts_test.yaml"))
}

func read(t *testing.T, path string) string {
	text, err := os.ReadFile(path)
	harness.Check(t, err)
	return string(text)
}
