//go:build interop

package operate

import (
	"cmp"
	"fmt"
	"net/http"
	"os"
	"os/exec"
	"strings"
	"testing"
	"time"

	"lifeboat/integration/harness"
)

// TestConsole leaves its screenshots in $LIFEBOAT_SCREENSHOTS, if that is set.
func TestConsole(t *testing.T) {
	t.Parallel()
	harness.Install(t, "console")
	lone := &daemon{addr: harness.FreeAddr(t)}
	prod := harness.StartBundled(t, "--fsync=false", "--http", lone.addr)
	var wide []string
	for i := range 50 {
		wide = append(wide, fmt.Sprint("wide-", i))
	}
	prod.CreateTopics(t, wide, 100)
	prod.Fill(t, prod.CreateTopic(t, "orders", 3, "retention.ms=86400000"), 2, 10)
	prod.Commit(t, "billing", "orders", 1, 20)
	prod.Commit(t, "<b>../a?b#c%</b>\x1b[2J\u202e", "orders", 1, 5)

	empty := startDaemon(t, `clusters: {prod: {embedded: {data: data, listen: "127.0.0.1:0"}}}`)
	busy := startDaemon(t, fmt.Sprintf(`
clusters: {prod: {brokers: [%q]}, standby: {embedded: {data: standby, listen: "127.0.0.1:0", fsync: false}}}
pipelines:
  standby: {source: {type: kafka, cluster: prod}, sink: {type: mirror, cluster: standby}}
  nightly: {schedule: "@yearly", source: {type: kafka, cluster: prod, topics: [orders]}, sink: {type: backup, url: repo}}
  drill: {after: [nightly], source: {type: backup, url: repo}, sink: {type: drill}}
  offsite: {source: {type: kafka, cluster: prod}, sink: {type: backup, url: "lifeboat.yaml/<img src=x onerror=alert(1)>\ec"}}
`, prod.Addr))
	busy.until(t, "nightly", "to run", func(p pipeline) bool { return p.State == "waiting" && len(p.Runs) == 1 })
	prod.Fill(t, "orders", 1, 10)
	busy.caughtUp(t, "standby")
	prod.DeleteRecords(t, "orders", 0, 25)
	busy.control(t, "run-now", "nightly")
	busy.until(t, "nightly", "to meet the gap", func(p pipeline) bool { return len(p.Runs) == 2 })
	keepProducing(t, prod, wide[:1], 100)

	harness.Install(t, "chromium")
	chromium, err := exec.LookPath("chromium")
	harness.Check(t, err)
	folder := cmp.Or(os.Getenv("LIFEBOAT_SCREENSHOTS"), harness.TempDir(t))
	browser := harness.Spawn(t, exec.Command("node", "browse.js", chromium, folder, token, "http://"+busy.addr, "http://"+empty.addr))
	if result := browser.WaitFor(t, 5*time.Minute); result.Code != 0 {
		t.Fatal(result.Output())
	}

	harness.Check(t, lone.answers("/metrics", http.StatusOK, `lifeboat_broker_partitions{cluster="broker"} 5003`))
	harness.Check(t, lone.answers("/api/v1/clusters/broker/groups", http.StatusOK, "billing"))
	_, metrics, err := busy.get("/metrics")
	harness.Check(t, err)
	if series := strings.Count(metrics, "\nlifeboat_"); series > 150 {
		t.Errorf("5,000 partitions make %d series", series)
	}
	said := harness.RunExit(t, 1, "status", "--config", busy.file).Output() + harness.Run(t, "groups", "-b", prod.Addr).Output()
	if said += metrics + busy.Stop(t).Output(); strings.ContainsAny(said, "\x1b\u202e") {
		t.Errorf("a control character got through: %q", said)
	}
}
