package conformance

import (
	"bufio"
	"bytes"
	"crypto/rand"
	"os"
	"os/exec"
	"path/filepath"
	"syscall"
	"testing"
	"time"

	"gopkg.in/yaml.v3"
)

const patience = 90 * time.Second

// A rig runs one pipeline, again and again, with the same state.
type rig struct {
	t        *testing.T
	dir      string
	name     string
	clusters Settings
}

func newRig(t *testing.T, clusters Settings) *rig {
	t.Helper()
	if !isReady {
		t.Fatal("call conformance.Main or conformance.RunChild from TestMain")
	}
	return &rig{t, t.TempDir(), "conformance-" + rand.Text()[:8], clusters}
}

// A child is one run.
type child struct {
	t      *testing.T
	cmd    *exec.Cmd
	stderr bytes.Buffer
	lines  chan string
	ended  chan struct{}
	exit   error
}

func (r *rig) must(err error) {
	r.t.Helper()
	if err != nil {
		r.t.Fatal(err)
	}
}

func (r *rig) start(source, sink Settings) *child {
	r.t.Helper()
	text, err := yaml.Marshal(Settings{"memory": "16MiB", "clusters": r.clusters, "pipelines": Settings{r.name: Settings{"source": source, "sink": sink}}})
	r.must(err)
	path := filepath.Join(r.dir, "config.yaml")
	r.must(os.WriteFile(path, text, 0o600))
	self, err := os.Executable()
	r.must(err)
	progress, theirs, err := os.Pipe()
	r.must(err)
	defer theirs.Close()

	c := &child{t: r.t, cmd: exec.Command(self), lines: make(chan string, 1<<16), ended: make(chan struct{})}
	// The race detector's pause at exit would only slow the suite down.
	c.cmd.Env = append(os.Environ(), configVariable+"="+path, "GORACE=atexit_sleep_ms=0")
	c.cmd.ExtraFiles, c.cmd.Stderr = []*os.File{theirs}, &c.stderr
	r.must(c.cmd.Start())
	go func() {
		defer close(c.ended)
		defer progress.Close()
		for lines := bufio.NewScanner(progress); lines.Scan(); {
			select {
			case c.lines <- lines.Text():
			default:
			}
		}
		c.exit = c.cmd.Wait()
	}()
	r.t.Cleanup(c.kill)
	return c
}

// await returns once the child has reported a line n times, or has ended well, or done holds.
func (c *child) await(line string, n int, done func() bool) {
	c.t.Helper()
	deadline, poll := time.After(patience), time.NewTicker(20*time.Millisecond)
	defer poll.Stop()
	for n > 0 {
		select {
		case got := <-c.lines:
			if got == line {
				n--
			}
		case <-poll.C:
			if done != nil && done() {
				return
			}
		case <-c.ended:
			if c.exit != nil {
				c.t.Fatalf("the pipeline failed: %v\n%s", c.exit, &c.stderr)
			}
			return
		case <-deadline:
			c.kill()
			c.t.Fatalf("the pipeline did not get there within %s\n%s", patience, &c.stderr)
		}
	}
}

// finish waits for the child to end well.
func (c *child) finish() {
	c.t.Helper()
	c.await("no such line", 1, nil)
}

// stop is SIGTERM, after which the child must end well.
func (c *child) stop() {
	c.t.Helper()
	_ = c.cmd.Process.Signal(syscall.SIGTERM) // it may have ended by itself
	c.finish()
}

func (c *child) kill() {
	_ = c.cmd.Process.Kill() // it may have ended by itself
	<-c.ended
}
