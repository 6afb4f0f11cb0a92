//go:build bench

package main

import (
	"maps"
	"slices"

	"lifeboat/integration/harness"
)

// The scale rows compare Lifeboat with itself at a tenth of the size. The bundled broker is both source
// and target, since Apache Kafka on one machine takes minutes over 20,000 partitions.
func init() {
	dimensions := map[string]func(times int) *workload{
		"bytes": func(n int) *workload { return &workload{records: n * lz4.records, topicCount: 1, partitions: 12} },
		"partitions": func(n int) *workload {
			return &workload{records: n * wide.records, topicCount: 2, partitions: n * 1000}
		},
		"topics": func(n int) *workload {
			return &workload{records: n * wide.records, topicCount: n * 200, partitions: 10}
		},
		"groups": func(n int) *workload {
			return &workload{records: 240_000, topicCount: 1, partitions: 12, groups: n * 1000}
		},
	}
	for _, name := range slices.Sorted(maps.Keys(dimensions)) {
		at := dimensions[name]
		large, usual := scaled(name, at(10)), scaled(name, at(1))
		add := func(command string, job func(*workload) func(harness.T) contender) {
			register(row{name: "scale/" + name + "-" + command, peer: "a tenth", target: 0.1, prepare: both(job(large), job(usual))})
		}
		add("backup", func(w *workload) func(harness.T) contender { return backupJob{w: w}.ours })
		add("restore", func(w *workload) func(harness.T) contender { return restoreJob{w: w, bundled: true}.ours })
		add("mirror", func(w *workload) func(harness.T) contender { return mirrorJob{w: w, bundled: true}.ours })
	}
}

// scaled completes a workload as lz4's batches, in a broker of its own.
func scaled(name string, w *workload) *workload {
	w.name, w.batchBytes, w.codec = name, lz4.batchBytes, lz4.codec
	w.home = &shelf{harness.Shared(func(t harness.T) filled { return fill(t, harness.StartBundled(t, "--fsync=false"), w) })}
	return w
}
