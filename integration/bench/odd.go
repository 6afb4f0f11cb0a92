//go:build bench

package main

import (
	"fmt"
	"path/filepath"

	"lifeboat/integration/harness"
)

func init() {
	for _, w := range oddWorkloads {
		add := func(command, peer string, ours, theirs func(harness.T) contender) {
			register(row{name: "odd-" + command + "/" + w.name, peer: peer, prepare: both(ours, theirs)})
		}
		add("backup", "OSO", backupJob{w: w}.ours, backupJob{w: w}.theirs)
		add("restore", "OSO", restoreJob{w: w}.ours, restoreJob{w: w}.theirs)
		add("mirror", "", mirrorJob{w: w}.ours, nil)
		add("standby", "", mirrorJob{w: w, bundled: true}.ours, nil)
		add("verify", "", w.verifying, nil)
		add("mount", "", w.mounting, nil)
		add("file", "", w.exporting, nil)
	}
}

func (w *workload) verifying(t harness.T) contender {
	store := w.backedUp(t)
	return func(t harness.T, _ bool) sample { return timed(t, lifeboat(t, "verify", store.URL, "--deep")) }
}

func (w *workload) mounting(t harness.T) contender {
	return mountable{w: w, store: w.backedUp(t)}.readAll
}

// exporting writes whole records to a file, one a line, and counts the lines.
func (w *workload) exporting(harness.T) contender {
	return func(t harness.T, check bool) sample {
		path := filepath.Join(harness.TempDir(t), "out")
		s := runPipeline(t, w.source(t).Cluster, fmt.Sprintf("{type: kafka, cluster: kafka, topics: [%s]}", w.name), "",
			fmt.Sprintf("{type: file, path: %q, format: records}", path))
		if check {
			if got := sumFile(t, path).count; got != int64(w.records) {
				t.Fatalf("the file has %d lines, want %d", got, w.records)
			}
		}
		return s
	}
}
