//go:build interop

package roundtrip_test

import (
	"bytes"
	"fmt"
	"os"
	"os/exec"
	"path"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"testing"

	"lifeboat/integration/cases"
	h "lifeboat/integration/harness"
)

// backUpCases backs up every awkward topic, with settings for the sink.
func backUpCases(t *testing.T, store *h.Store, settings string) {
	t.Helper()
	cases.Records(t)
	h.Run(t, "run", "--once", h.WriteFile(t, "backup.yaml", fmt.Sprintf(`
clusters:
  source: {brokers: [%q]}
pipelines:
  cases:
    source: {type: kafka, cluster: source, topics: [%q]}
    sink: {type: backup, url: %q, %s}
`, h.Source(t).Addr, cases.Pattern, store.URL, settings)))
}

func restoreCases(t *testing.T, store *h.Store, suffix string) {
	eachTarget(t, func(t *testing.T, target *h.Cluster) {
		args := []string{"restore", "--from", store.URL, "--to", target.Addr}
		for _, c := range cases.Records(t) {
			if suffix != "" {
				args = append(args, "--rename", c.Topic+"="+c.Topic+suffix)
			}
		}
		h.Run(t, args...)
		for _, c := range cases.Records(t) {
			t.Run(c.Name, func(t *testing.T) { c.Check(t, target, c.Topic+suffix) })
		}
	})
}

func TestRecords(t *testing.T) {
	t.Parallel()
	t.Run("files", func(t *testing.T) {
		store := h.NewFolder(t)
		cases.Records(t)
		r := h.Run(t, "backup", "--from", h.Source(t).Addr, "--to", store.URL, "--topics", cases.Pattern)
		h.Mentions(t, r.Output(), "open transaction")
		restoreCases(t, store, "")
	})
	t.Run("minio", func(t *testing.T) {
		store := h.MinIO(t).NewBucket(t)
		backUpCases(t, store, "compression: gzip")
		restoreCases(t, store, "-minio")
	})
	t.Run("recompressed with zstd", func(t *testing.T) {
		store := h.NewFolder(t)
		backUpCases(t, store, "compression: zstd, recompress: true")
		restoreCases(t, store, "-zstd")
	})
}

var dumpedBatch = regexp.MustCompile(`(?m)^baseOffset: .* count: (\d+) .* isvalid: (\w+)`)

func TestKafkaReadsGunzippedObjects(t *testing.T) {
	var segments []string
	want := 0
	for _, settings := range []string{"compression: gzip", "compression: none", "recompress: true"} {
		store := h.NewFolder(t)
		backUpCases(t, store, settings)
		for _, object := range store.List(t, "data/") {
			gunzip := exec.Command("gunzip")
			gunzip.Stdin = bytes.NewReader(store.Get(t, object.Key))
			segment := filepath.Join(h.TempDir(t), strings.TrimSuffix(path.Base(object.Key), ".gz"))
			h.Check(t, os.WriteFile(segment, []byte(h.Spawn(t, gunzip).Expect(t, 0).Stdout), 0o600))
			segments = append(segments, segment)
		}
		for _, c := range cases.Records(t) {
			want += c.Want.Count()
		}
	}
	dump := h.Spawn(t, h.KafkaTool(t, "org.apache.kafka.tools.DumpLogSegments",
		"--deep-iteration", "--files", strings.Join(segments, ","))).Expect(t, 0)
	counted := 0
	for _, match := range dumpedBatch.FindAllStringSubmatch(dump.Stdout, -1) {
		if match[2] != "true" {
			t.Errorf("Kafka finds a bad CRC: %s", match[0])
		}
		n, _ := strconv.Atoi(match[1])
		counted += n
	}
	if listed := strings.Count(dump.Stdout, "\n| offset: "); counted != want || listed != want {
		t.Errorf("Kafka counts %d records and lists %d, want %d:\n%s", counted, listed, want, dump.Stderr)
	}
	if strings.Contains(dump.Stdout, "invalid bytes") {
		t.Error("Kafka finds stray bytes at the end of an object")
	}
}

func TestEmptyFetchesBelowTheEnd(t *testing.T) {
	j := newJob(t, h.NewFolder(t), 2)
	j.source.Fill(t, j.topic, 6, 10)
	proxy := j.source.Proxy(t)
	emptied := proxy.EmptyFetches(6)
	h.Run(t, j.backupArgs(proxy.Addr)...)
	if emptied.Load() < 6 {
		t.Fatalf("only %d fetches were emptied", emptied.Load())
	}
	j.restores(t, j.source.Read(t, j.topic))
}
