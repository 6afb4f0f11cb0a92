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

// racy stops polling once any two topics have given records, and __consumer_offsets can be one of
// them ahead of a topic that it then asks for. It runs on its own, and may try again for that reason.
const racy = "Test848RegexBrokerResolves"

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

func run(t *testing.T, c *h.Cluster, chaos int) {
	dir, err := exec.Command("go", "list", "-f", "{{.Dir}}", kgo).Output()
	h.Check(t, err)
	records := "10000"
	if h.Long() {
		records = "100000"
	}
	env := append(os.Environ(), fmt.Sprint("KGO_TEST_CHAOS=", chaos), "KGO_SEEDS="+c.Addr, fmt.Sprint("KGO_TEST_RF=", len(c.Nodes)), "KGO_TEST_RECORDS="+records,
		"KGO_TEST_SCRAM="+h.User+":"+h.Password, "KGO_TEST_SCRAM_SEEDS="+securedBroker(t))
	tests := func(choice string) h.Result {
		cmd := exec.Command(suite(t), "-test.v", "-test.parallel=16", choice)
		cmd.Dir, cmd.Env = strings.TrimSpace(string(dir)), env
		return h.Spawn(t, cmd).WaitFor(t, 10*time.Minute)
	}
	for try := 1; ; try++ {
		alone := tests("-test.run=^" + racy + "$")
		if strings.Contains(alone.Stdout, "--- PASS: "+racy) {
			break
		} else if try == 10 || !strings.Contains(alone.Stdout, "did not consume from") {
			t.Fatalf("try %d:\n%s", try, alone.Stdout)
		}
	}
	result := tests("-test.skip=^" + racy + "$")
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

// TestSuite runs on a single node and on a cluster, at replication factor 3.
// With chaos the ETL tests also break their connections at random.
func TestSuite(t *testing.T) {
	type variant struct{ nodes, chaos int }
	variants := []variant{{1, 1}, {3, 0}}
	if h.Long() {
		variants = append(variants, variant{1, 0}, variant{3, 1})
	}
	quick := []string{"--set", "group.consumer.heartbeat.interval.ms=500"}
	for _, v := range variants {
		t.Run(fmt.Sprintf("nodes=%d,chaos=%d", v.nodes, v.chaos), func(t *testing.T) {
			t.Parallel()
			if v.nodes == 1 {
				run(t, h.StartBundled(t, quick...), v.chaos)
			} else {
				run(t, h.StartBundledNodes(t, v.nodes, quick...), v.chaos)
			}
		})
	}
}
