//go:build interop

package operate

import (
	"encoding/json"
	"fmt"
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
	cmd := exec.Command(promtoolPath(t), args...)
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

func promtoolPath(t *testing.T) string {
	harness.Install(t, "promtool")
	if path, err := exec.LookPath("promtool"); err == nil {
		return path
	}
	return harness.Cache("bin", "promtool")
}

func TestTheAlertRules(t *testing.T) {
	promtool(t, "", "test", "rules", filepath.Join(harness.Root(t), "configs/monitoring/alerts_test.yaml"))
}

func TestTheDashboardsQueriesParse(t *testing.T) {
	var dashboard struct {
		Panels []struct{ Targets []struct{ Expr string } }
	}
	harness.Check(t, json.Unmarshal([]byte(read(t, filepath.Join(harness.Root(t), "configs/monitoring/dashboard.json"))), &dashboard))
	rules := "groups:\n- name: dashboard\n  rules:\n"
	for i, panel := range dashboard.Panels {
		for j, target := range panel.Targets {
			rules += fmt.Sprintf("  - {record: panel_%d_%d, expr: %q}\n", i, j, strings.ReplaceAll(target.Expr, "$__rate_interval", "1m"))
		}
	}
	promtool(t, "", "check", "rules", harness.WriteFile(t, "rules.yaml", rules))
}

func read(t *testing.T, path string) string {
	text, err := os.ReadFile(path)
	harness.Check(t, err)
	return string(text)
}
