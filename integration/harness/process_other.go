//go:build !linux

package harness

import (
	"os"
	"os/exec"
	"time"
)

// Only Linux ties a child's life to its parent's and tells what a running process costs.

func dieWithParent(*exec.Cmd)          {}
func cpuTime(int) time.Duration        { return 0 }
func memory(int, string) int64         { return 0 }
func finalPeak(*os.ProcessState) int64 { return 0 }
