package harness

import (
	"bytes"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"sync"
	"syscall"
	"time"
)

// Process is a child that is killed when its test ends.
type Process struct {
	cmd            *exec.Cmd
	stdout, stderr output
	started        time.Time
	done           chan struct{}
	result         Result
}

// Result is how a process ended and what it cost.
type Result struct {
	Code           int // -1 after a signal
	Stdout, Stderr string
	Wall, CPU      time.Duration
	PeakRSS        int64 // bytes; 0 where the system does not tell
}

// Output is everything that the process printed.
func (r Result) Output() string { return r.Stdout + r.Stderr }

type output struct {
	mu  sync.Mutex
	buf bytes.Buffer
}

func (o *output) Write(p []byte) (int, error) {
	o.mu.Lock()
	defer o.mu.Unlock()
	return o.buf.Write(p)
}

func (o *output) String() string {
	o.mu.Lock()
	defer o.mu.Unlock()
	return o.buf.String()
}

// Spawn starts a command, capturing whichever of its outputs the caller has not directed.
func Spawn(t T, cmd *exec.Cmd) *Process {
	t.Helper()
	p := &Process{cmd: cmd, done: make(chan struct{}), started: time.Now()}
	if cmd.Stdout == nil {
		cmd.Stdout = &p.stdout
	}
	if cmd.Stderr == nil {
		cmd.Stderr = &p.stderr
	}
	cmd.WaitDelay = 5 * time.Second
	dieWithParent(cmd)
	Check(t, cmd.Start())
	go p.reap()
	t.Cleanup(p.Kill)
	return p
}

// reap samples the peak RSS while it waits, because the figure that wait(2) reports also covers
// the parent's memory before exec.
func (p *Process) reap() {
	exited := make(chan time.Duration)
	go func() {
		_ = p.cmd.Wait() // the exit code is in ProcessState
		exited <- time.Since(p.started)
	}()
	var peak int64
	for {
		select {
		case <-time.After(min(max(time.Since(p.started)/100, 10*time.Millisecond), time.Second)):
			peak = max(peak, memory(p.Pid(), "VmHWM"))
		case wall := <-exited:
			state := p.cmd.ProcessState
			p.result = Result{
				Code: state.ExitCode(), Stdout: p.stdout.String(), Stderr: p.stderr.String(),
				Wall: wall, CPU: state.UserTime() + state.SystemTime(), PeakRSS: max(peak, finalPeak(state)),
			}
			close(p.done)
			return
		}
	}
}

// Pid is the process id.
func (p *Process) Pid() int { return p.cmd.Process.Pid }

// Done is closed once the process has ended.
func (p *Process) Done() <-chan struct{} { return p.done }

// Exited reports whether the process has ended.
func (p *Process) Exited() bool {
	select {
	case <-p.done:
		return true
	default:
		return false
	}
}

// Output is what the process has printed so far.
func (p *Process) Output() string { return p.stdout.String() + p.stderr.String() }

// Age is the time since the process was started.
func (p *Process) Age() time.Duration { return time.Since(p.started) }

// CPU is the processor time used so far.
func (p *Process) CPU() time.Duration {
	if p.Exited() {
		return p.result.CPU
	}
	return cpuTime(p.Pid())
}

// RSS is the resident memory now, in bytes.
func (p *Process) RSS() int64 { return memory(p.Pid(), "VmRSS") }

// PeakRSS is the most resident memory so far, in bytes.
func (p *Process) PeakRSS() int64 {
	if p.Exited() {
		return p.result.PeakRSS
	}
	return memory(p.Pid(), "VmHWM")
}

// Signal sends a signal, such as SIGSTOP to freeze the process and SIGCONT to thaw it.
func (p *Process) Signal(sig os.Signal) { _ = p.cmd.Process.Signal(sig) }

// Kill is kill -9. It returns once the process is gone.
func (p *Process) Kill() {
	p.Signal(os.Kill)
	<-p.done
}

// Stop sends SIGTERM and waits for the end.
func (p *Process) Stop(t T) Result {
	t.Helper()
	p.Signal(syscall.SIGTERM)
	return p.Wait(t)
}

// Wait waits up to [Patience] for the end.
func (p *Process) Wait(t T) Result {
	t.Helper()
	return p.WaitFor(t, Patience)
}

// WaitFor waits for the end. A process that overstays is asked for its stacks and fails the test.
func (p *Process) WaitFor(t T, limit time.Duration) Result {
	t.Helper()
	select {
	case <-p.done:
	case <-time.After(limit):
		before := p.Output()
		p.Signal(syscall.SIGQUIT)
		defer time.AfterFunc(2*time.Second, p.Kill).Stop()
		<-p.done
		stacks := filepath.Join(os.TempDir(), fmt.Sprintf("lifeboat-stacks-%d.txt", p.Pid()))
		Check(t, os.WriteFile(stacks, []byte(p.Output()), 0o600))
		t.Fatalf("%s did not end within %s (stacks in %s):\n%s", p, limit, stacks, tail(before))
	}
	return p.result
}

// Expect waits for the end and fails the test on any other exit code.
func (p *Process) Expect(t T, code int) Result {
	t.Helper()
	r := p.Wait(t)
	if r.Code != code {
		t.Fatalf("%s: exit %d, want %d:\n%s", p, r.Code, code, tail(r.Output()))
	}
	return r
}

// Await is [Eventually] for something that this process must bring about: it fails at once, with
// the output, if the process ends first.
func (p *Process) Await(t T, what string, try func() error) {
	t.Helper()
	Eventually(t, what, func() error {
		exited := p.Exited()
		err := try()
		if err == nil {
			return nil
		}
		if exited {
			t.Fatalf("%s ended with %d before %s (%v):\n%s", p, p.result.Code, what, err, tail(p.Output()))
		}
		return fmt.Errorf("%w\n%s", err, tail(p.Output()))
	})
}

// String is the command line, without a class path's bulk.
func (p *Process) String() string {
	line := filepath.Base(p.cmd.Path)
	for _, arg := range p.cmd.Args[1:] {
		line += fmt.Sprintf(" %.120s", arg)
	}
	return line
}
