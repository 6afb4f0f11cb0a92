//go:build interop

// Package connectors tests connectors and processors against Apache Kafka, other languages' libraries and outside modules.
package connectors

import (
	"fmt"
	"os"
	"os/exec"
	"testing"

	"lifeboat/connectors/conformance"
	_ "lifeboat/connectors/kafka"
	"lifeboat/integration/harness"
)

func TestMain(m *testing.M) {
	conformance.RunChild()
	harness.Main(m)
}

// pipeline writes a config of one pipeline, in which the clusters are called c0, c1 and so on.
func pipeline(t *testing.T, settings string, clusters ...*harness.Cluster) string {
	text := fmt.Sprintf("http: {listen: \"off\"}\npipelines:\n  %s: {%s}\nclusters:\n", harness.Name("pipeline"), settings)
	for i, c := range clusters {
		text += fmt.Sprintf("  c%d: {brokers: [%q]}\n", i, c.Addr)
	}
	return harness.WriteFile(t, "lifeboat.yaml", text)
}

func output(t *testing.T, dir string, command ...string) string {
	t.Helper()
	cmd := exec.Command(command[0], command[1:]...)
	cmd.Dir, cmd.Env = dir, append(os.Environ(), "PYTHONPATH="+harness.Cache("serializers-1"))
	return harness.Spawn(t, cmd).Expect(t, 0).Stdout
}
