//go:build bench

package main

import (
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"strings"

	"lifeboat/integration/harness"
)

// oso prepares OSO kafka-backup on a store, which is in MinIO if its URL says so.
func oso(t harness.T, store *harness.Store, config string) *exec.Cmd {
	harness.Install(t, "oso")
	storage := fmt.Sprintf("{backend: filesystem, path: %q}", store.Name)
	if strings.HasPrefix(store.URL, "s3://") {
		storage = fmt.Sprintf(`{backend: s3, bucket: %s, region: us-east-1, endpoint: "http://%s", access_key: %s, secret_key: %s, path_style: true, allow_http: true}`,
			store.Name, harness.MinIO(t).Addr, harness.S3AccessKey, harness.S3SecretKey)
	}
	config = "backup_id: bench\nmetrics: {enabled: false}\nstorage: " + storage + "\n" + config
	cmd := exec.Command(harness.Cache("oso-0.25.2"), harness.WriteFile(t, "oso.yaml", config))
	cmd.Dir = harness.TempDir(t)
	cmd.Env = append(append(os.Environ(), harness.S3Env...), "TMPDIR="+cmd.Dir)
	return cmd
}

// osoBackup prepares a backup of the workload; options are further "key: value" backup settings.
func osoBackup(t harness.T, w *workload, store *harness.Store, options ...string) *exec.Cmd {
	return oso(t, store, fmt.Sprintf(`mode: backup
source: {bootstrap_servers: [%q], topics: {include: [%q]}}
backup: {%s}
`, w.source(t).Addr, w.pattern(), strings.Join(append(options, "stop_at_current_offsets: true", "include_offset_headers: false"), ", ")))
}

func osoRestore(t harness.T, w *workload, store *harness.Store, target *harness.Cluster) *exec.Cmd {
	return oso(t, store, fmt.Sprintf(`mode: restore
target: {bootstrap_servers: [%q], topics: {include: [%q]}}
restore: {create_topics: true, default_replication_factor: 1}
`, target.Addr, w.pattern()))
}

// checkOSOBackup counts the records in the peer's manifest. The restore rows check their content.
func checkOSOBackup(t harness.T, w *workload, store *harness.Store) {
	var manifest struct {
		Topics []struct {
			Partitions []struct {
				Segments []struct {
					Records int `json:"record_count"`
				}
			}
		}
	}
	harness.Check(t, json.Unmarshal(store.Get(t, "bench/manifest.json"), &manifest))
	records := 0
	for _, topic := range manifest.Topics {
		for _, partition := range topic.Partitions {
			for _, segment := range partition.Segments {
				records += segment.Records
			}
		}
	}
	if records != w.records {
		t.Fatalf("the peer backed up %d records of %s, want %d", records, w.name, w.records)
	}
}
