package harness

import (
	"os"
	"os/exec"
	"path/filepath"
)

// Binary is the path of the program under test: $LIFEBOAT_BIN, or bin/lifeboat, built once.
var Binary = Shared(func(t T) string {
	if path := os.Getenv("LIFEBOAT_BIN"); path != "" {
		return path
	}
	path := filepath.Join(Root(t), "bin", "lifeboat")
	cmd := exec.Command("go", "build", "-buildvcs=false", "-ldflags=-w", "-o", path, "./cmd/lifeboat")
	cmd.Dir = Root(t)
	cmd.Env = append(os.Environ(), "CGO_ENABLED=0")
	Build(t, cmd)
	return path
})

// Command prepares a lifeboat command for [Spawn], with the keys of the harness's MinIO.
func Command(t T, args ...string) *exec.Cmd {
	t.Helper()
	cmd := exec.Command(Binary(t), args...)
	cmd.Env = append(os.Environ(), S3Env...)
	return cmd
}

// Start starts lifeboat.
func Start(t T, args ...string) *Process {
	t.Helper()
	return Spawn(t, Command(t, args...))
}

// Run runs lifeboat, which must exit 0.
func Run(t T, args ...string) Result {
	t.Helper()
	return RunExit(t, 0, args...)
}

// RunExit runs lifeboat, which must exit with the given code.
func RunExit(t T, code int, args ...string) Result {
	t.Helper()
	return Start(t, args...).Expect(t, code)
}

// Bundled is one bundled broker for the whole package of tests. As in [Target], retention,
// compaction and groups act within a second.
var Bundled = Shared(func(t T) *Cluster {
	return StartBundled(t, "--set", "log.retention.check.interval.ms=500", "--set", "log.cleaner.backoff.ms=200",
		"--set", "group.initial.rebalance.delay.ms=0", "--set", "group.consumer.heartbeat.interval.ms=200")
})

// StartBundled starts `lifeboat broker` on an empty folder, with any further flags.
func StartBundled(t T, flags ...string) *Cluster {
	t.Helper()
	return StartCluster(t, true, BundledNode(t, FreeAddr(t), flags...))
}

// BundledNode describes a `lifeboat broker` on an empty folder, for [StartCluster].
func BundledNode(t T, addr string, flags ...string) *Node {
	t.Helper()
	dir := TempDir(t)
	Binary(t)
	args := append([]string{"broker", "--data", dir, "--listen", addr}, flags...)
	return &Node{Addr: addr, Dir: dir, Command: func() *exec.Cmd { return Command(t, args...) }}
}
