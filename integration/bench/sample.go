//go:build bench

package main

import (
	"fmt"
	"os/exec"
	"path/filepath"
	"time"

	"lifeboat/integration/harness"
)

// sample is what one run cost. Fields that do not apply stay zero.
type sample struct {
	Figure    float64 // what the row compares; less is better
	CPU       time.Duration
	PeakRSS   int64
	Stored    int64 // bytes
	ServerCPU time.Duration
	Note      string // anything else worth printing
}

func (s sample) String() string {
	return fmt.Sprintf("%.3f  cpu %.2f s  rss %d MiB  stored %d MB  servers %.2f s  %s",
		s.Figure, s.CPU.Seconds(), s.PeakRSS>>20, s.Stored/1e6, s.ServerCPU.Seconds(), s.Note)
}

// server is a cluster or a process whose CPU time is reported beside the tool's.
type server interface{ CPU() time.Duration }

func serverCPU(servers []server) (sum time.Duration) {
	for _, s := range servers {
		sum += s.CPU()
	}
	return sum
}

// timed runs a command to its end. The figure is its wall time in seconds.
func timed(t harness.T, cmd *exec.Cmd, servers ...server) sample {
	settle()
	before := serverCPU(servers)
	r := harness.Spawn(t, cmd).Expect(t, 0)
	return sample{Figure: r.Wall.Seconds(), CPU: r.CPU, PeakRSS: r.PeakRSS, ServerCPU: serverCPU(servers) - before}
}

// lifeboat prepares the command under test, profiled if -profile is given.
func lifeboat(t harness.T, args ...string) *exec.Cmd {
	cmd := harness.Command(t, args...)
	if *profile != "" {
		path, err := filepath.Abs(*profile)
		harness.Check(t, err)
		cmd.Env = append(cmd.Env, "LIFEBOAT_CPU_PROFILE="+path)
	}
	return cmd
}
