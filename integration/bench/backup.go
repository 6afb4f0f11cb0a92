//go:build bench

package main

import (
	"fmt"
	"os/exec"

	"lifeboat/integration/harness"
)

func init() {
	register(
		backupJob{w: plain}.row("plain", 2),
		backupJob{w: hot}.row("hot", 2),
		backupJob{w: lz4}.row("lz4", 7),
		backupJob{w: zstd}.row("zstd", 12),
		backupJob{w: wide}.row("wide", 3),
		backupJob{w: plain, minio: true}.row("plain-minio", 1.8),
		backupJob{w: lz4, minio: true}.row("lz4-minio", 3),
		backupJob{w: lz4, sink: "recompress: true, compression: zstd"}.row("lz4-recompress", 1.8),
		backupJob{w: plain, peer: []string{"compression_level: 1"}}.row("plain-peer-level-1", 0),
		restoreJob{w: plain}.row("plain", 2),
		restoreJob{w: hot}.row("hot", 3),
		restoreJob{w: lz4}.row("lz4", 3),
		restoreJob{w: zstd}.row("zstd", 6),
		restoreJob{w: wide, created: true}.row("wide", 1.5),
		restoreJob{w: lz4, bundled: true}.row("lz4-bundled", 4),
	)
}

type backupJob struct {
	w     *workload
	minio bool
	sink  string   // settings of our sink, if not the defaults
	peer  []string // settings of the peer, if not the defaults
}

func (j backupJob) ours(harness.T) contender {
	return j.contender(j.command, func(t harness.T, s *harness.Store) { j.w.compare(t, digestBackup(t, s)) })
}

func (j backupJob) theirs(harness.T) contender {
	return j.contender(
		func(t harness.T, s *harness.Store) *exec.Cmd { return osoBackup(t, j.w, s, j.peer...) },
		func(t harness.T, s *harness.Store) { checkOSOBackup(t, j.w, s) })
}

func (j backupJob) row(name string, target float64) row {
	return row{name: "backup/" + name, peer: "OSO", target: target, prepare: both(j.ours, j.theirs)}
}

func (j backupJob) command(t harness.T, store *harness.Store) *exec.Cmd {
	if j.sink == "" {
		return lifeboat(t, backupArgs(t, j.w, store.URL)...)
	}
	return lifeboat(t, "run", "--once", harness.WriteFile(t, "bench.yaml", fmt.Sprintf(`
clusters:
  source: {brokers: [%q]}
pipelines:
  bench:
    source: {type: kafka, cluster: source, topics: [%q]}
    sink: {type: backup, url: %q, %s}
`, j.w.source(t).Addr, j.w.pattern(), store.URL, j.sink)))
}

func (j backupJob) contender(command func(harness.T, *harness.Store) *exec.Cmd, verify func(harness.T, *harness.Store)) contender {
	return func(t harness.T, check bool) sample {
		servers, store := []server{j.w.source(t)}, harness.NewFolder(t)
		if j.minio {
			servers, store = append(servers, harness.MinIO(t)), harness.MinIO(t).NewBucket(t)
		}
		s := timed(t, command(t, store), servers...)
		s.Stored = store.Size(t, "")
		if check {
			verify(t, store)
		}
		return s
	}
}

type restoreJob struct {
	w       *workload
	created bool // the topics exist beforehand
	bundled bool // we restore into the bundled broker; the peer still into Kafka
}

func (j restoreJob) row(name string, target float64) row {
	return row{name: "restore/" + name, peer: "OSO", target: target, prepare: both(j.ours, j.theirs)}
}

func (j restoreJob) ours(t harness.T) contender {
	store, target := j.w.backedUp(t), newTarget(t, j.bundled)
	return j.contender(target, func(t harness.T) *exec.Cmd {
		return lifeboat(t, "restore", "--from", store.URL, "--to", target.Addr)
	})
}

func (j restoreJob) theirs(t harness.T) contender {
	store := harness.NewFolder(t)
	harness.Spawn(t, osoBackup(t, j.w, store)).Expect(t, 0)
	peer := j.contender(targetKafka(t), func(t harness.T) *exec.Cmd { return osoRestore(t, j.w, store, targetKafka(t)) })
	if j.bundled { // our warm-up runs do not reach the peer's target
		peer(t, false)
	}
	return peer
}

// backedUp returns a folder that holds our backup of the workload.
func (w *workload) backedUp(t harness.T) *harness.Store {
	store := harness.NewFolder(t)
	harness.Run(t, backupArgs(t, w, store.URL)...)
	return store
}

func newTarget(t harness.T, bundled bool) *harness.Cluster {
	if bundled {
		return harness.StartBundled(t)
	}
	return targetKafka(t)
}

func (j restoreJob) contender(target *harness.Cluster, command func(harness.T) *exec.Cmd) contender {
	return func(t harness.T, check bool) sample {
		if j.created {
			j.w.create(t, target)
		}
		s := timed(t, command(t), target)
		if check {
			j.w.check(t, target)
		}
		j.w.remove(t, target)
		return s
	}
}
