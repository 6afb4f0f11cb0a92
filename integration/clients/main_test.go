//go:build interop

// Package clients_test runs unmodified Kafka clients and tools against the bundled broker.
//
// With LIFEBOAT_CLIENTS=kafka the same tests run against Apache Kafka, which shows that what they
// expect is Kafka's behaviour. With LIFEBOAT_CLIENTS=cluster they run against three bundled nodes.
package clients_test

import (
	"crypto/sha256"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"testing"

	h "lifeboat/integration/harness"
)

func TestMain(m *testing.M) { h.Main(m) }

// broker also makes the test parallel: most of a client's time is spent waiting.
func broker(t *testing.T) *h.Cluster {
	t.Parallel()
	if os.Getenv("LIFEBOAT_CLIENTS") == "kafka" {
		return h.Target(t)
	}
	if os.Getenv("LIFEBOAT_CLIENTS") == "cluster" {
		return h.BundledCluster(t)
	}
	return h.Bundled(t)
}

// compiled returns a folder that compile fills from a file of programs/, once for each version of it.
func compiled(t *testing.T, name, libraries string, compile func(source, out string)) string {
	h.Install(t, libraries)
	source, err := filepath.Abs(filepath.Join("programs", name))
	h.Check(t, err)
	text, err := os.ReadFile(source)
	h.Check(t, err)
	sum := sha256.Sum256(text)
	return h.Cached(t, filepath.Join(libraries, fmt.Sprintf("%s-%x", name, sum[:6])), func(out string) { compile(source, out) })
}

// values lists a partition's values as text.
func values(records []h.Record) []string {
	var all []string
	for _, r := range records {
		all = append(all, string(r.Value))
	}
	return all
}

// shows waits until a read_committed consumer sees exactly these values in a partition.
func shows(t *testing.T, c *h.Cluster, topic string, partition int, want ...string) {
	t.Helper()
	h.Eventually(t, "the records of "+topic, func() error {
		if got := values(c.Read(t, topic)[partition]); !slices.Equal(got, want) {
			return fmt.Errorf("got %q, want %q", got, want)
		}
		return nil
	})
}

func equal[V comparable](t *testing.T, what string, got, want V) {
	t.Helper()
	if got != want {
		t.Fatalf("%s: got %v, want %v", what, got, want)
	}
}
