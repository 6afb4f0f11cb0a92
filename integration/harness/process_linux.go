package harness

import (
	"fmt"
	"os"
	"os/exec"
	"strconv"
	"strings"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
)

func dieWithParent(cmd *exec.Cmd) {
	cmd.SysProcAttr = &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL}
}

// cpuTime reads another process's CPU clock, whose id is made as clock_getcpuclockid(3) makes it.
func cpuTime(pid int) time.Duration {
	const scheduledTime = 2
	var ts unix.Timespec
	if unix.ClockGettime(int32(^pid<<3|scheduledTime), &ts) != nil {
		return 0
	}
	return time.Duration(ts.Nano())
}

func memory(pid int, field string) int64 {
	status, _ := os.ReadFile(fmt.Sprintf("/proc/%d/status", pid))
	_, rest, _ := strings.Cut(string(status), field+":")
	number, _, _ := strings.Cut(rest, "kB")
	kib, _ := strconv.ParseInt(strings.TrimSpace(number), 10, 64)
	return kib << 10
}

// finalPeak is a child's exact peak RSS, or 0 if the figure may be this process's own.
func finalPeak(state *os.ProcessState) int64 {
	if usage, ok := state.SysUsage().(*syscall.Rusage); ok && usage.Maxrss<<10 > memory(os.Getpid(), "VmHWM") {
		return usage.Maxrss << 10
	}
	return 0
}
