//go:build interop

// Package franz_test runs franz-go's own integration tests, unmodified, against the bundled broker.
package franz_test

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	h "lifeboat/integration/harness"
)

func TestMain(m *testing.M) { h.Main(m) }

const kgo = "github.com/twmb/franz-go/pkg/kgo"

// maySkip is every test that skips, and why.
var maySkip = map[string]string{
	"TestShareGroup":                           "share groups are not advertised",
	"TestShareGroupETL":                        "share groups are not advertised",
	"TestShareGroupAckOnClose":                 "share groups are not advertised",
	"TestShareGroupOffsetsAdmin":               "share groups are not advertised",
	"TestConsumeRegexShareSkipsInternal":       "share groups are not advertised",
	"TestOAuthAuth":                            "OAUTHBEARER is not advertised",
	"TestIssueProduceBrokerTooOldFailsRecords": "Produce 0 is advertised, as by Apache Kafka 4",
}

var suite = h.Shared(func(t h.T) string {
	path := filepath.Join(h.TempDir(t), "kgo.test")
	h.Build(t, exec.Command("go", "test", "-c", "-vet=off", "-o", path, kgo))
	return path
})

// securedBroker serves the tests of SCRAM, which want an address of their own.
func securedBroker(t *testing.T) string {
	addr := h.FreeAddr(t)
	config := h.WriteFile(t, "broker.yaml", fmt.Sprintf("clusters: {b: {embedded: {data: data, listen: %q, users: [{name: %s, password: %s}]}}}", addr, h.User, h.Password))
	h.Start(t, "broker", "--config", config, "--as", "b").Await(t, "the broker to listen", func() error { return h.Listening(addr) })
	return addr
}

func run(t *testing.T, c *h.Cluster, pattern string, env ...string) {
	dir, err := exec.Command("go", "list", "-f", "{{.Dir}}", kgo).Output()
	h.Check(t, err)
	records := "10000"
	if h.Long() {
		records = "100000"
	}
	cmd := exec.Command(suite(t), "-test.v", "-test.parallel=16", "-test.run="+pattern)
	cmd.Dir = strings.TrimSpace(string(dir))
	cmd.Env = append(append(os.Environ(), env...), "KGO_SEEDS="+c.Addr, fmt.Sprint("KGO_TEST_RF=", len(c.Nodes)), "KGO_TEST_RECORDS="+records,
		"KGO_TEST_SCRAM="+h.User+":"+h.Password, "KGO_TEST_SCRAM_SEEDS="+securedBroker(t))
	result := h.Spawn(t, cmd).WaitFor(t, 10*time.Minute)
	var passed []string
	for _, m := range regexp.MustCompile(`(?m)^ *--- (PASS|FAIL|SKIP): (\S+)`).FindAllStringSubmatch(result.Stdout, -1) {
		if m[1] == "PASS" {
			passed = append(passed, m[2])
		} else if m[1] == "FAIL" || maySkip[m[2]] == "" {
			t.Errorf("%s: %s", m[1], m[2])
		}
	}
	if t.Failed() || result.Code != 0 || !slices.Contains(passed, "TestGroupETL") || !slices.Contains(passed, "TestTxnEtl") {
		t.Fatalf("exit %d:\n%s", result.Code, result.Stdout)
	}
	t.Logf("%d tests passed", len(passed))
}

// each runs a test on a single node and on a cluster, at replication factor 3.
func each(t *testing.T, test func(*testing.T, *h.Cluster)) {
	quick := []string{"--set", "group.consumer.heartbeat.interval.ms=500"}
	t.Run("single", func(t *testing.T) {
		t.Parallel()
		test(t, h.StartBundled(t, quick...))
	})
	t.Run("cluster", func(t *testing.T) {
		t.Parallel()
		test(t, h.StartBundledNodes(t, 3, quick...))
	})
}

func TestWholeSuite(t *testing.T) {
	each(t, func(t *testing.T, c *h.Cluster) { run(t, c, ".") })
}

func TestETLWithChaos(t *testing.T) {
	each(t, func(t *testing.T, c *h.Cluster) { run(t, c, "^(TestGroupETL|TestTxnEtl)$", "KGO_TEST_CHAOS=1") })
}
