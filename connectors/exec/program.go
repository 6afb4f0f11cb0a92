// Package exec runs a program as a source or a sink, over JSON lines on its
// standard input and output. docs/plugins.md specifies the protocol.
//
// The program is started without a shell, in a process group of its own, and is
// started again after a failure. It never outlives its connector.
package exec

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"strings"
	"sync"
	"syscall"
	"time"

	"lifeboat/connectors"
	"lifeboat/connectors/format"
)

const (
	protocolVersion = 1
	// exitGrace is how long a program has to end once its input is closed.
	exitGrace = 2 * time.Second
	// exitConfig is sysexits' EX_CONFIG, by which a program says that starting it again is no use.
	exitConfig = 78
)

// Program says what to run.
type Program struct {
	Command []string          `yaml:"command" required:"true" doc:"The program and its arguments, as a list. It runs in the config's folder, without a shell."`
	Env     map[string]string `yaml:"env" secret:"true" doc:"Environment variables, beside Lifeboat's own."`
}

// A process is a running program.
type process struct {
	name   string
	cmd    *exec.Cmd
	stdin  *os.File
	stdout *os.File
	lines  *format.Decoder

	ended    chan struct{}
	exit     error
	lastWord string // on standard error
	stopOnce sync.Once
}

func (p *Program) start(env *connectors.Env) (*process, error) {
	cmd := exec.Command(p.Command[0], p.Command[1:]...)
	cmd.Dir, cmd.Env, cmd.WaitDelay = env.Dir, os.Environ(), exitGrace
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true} // Ctrl-C must not end it before the last flush
	for name, value := range p.Env {
		cmd.Env = append(cmd.Env, name+"="+value)
	}
	theirIn, ourIn, inErr := os.Pipe()
	ourOut, theirOut, outErr := os.Pipe()
	said, stderr := io.Pipe()
	defer theirIn.Close()
	defer theirOut.Close()
	cmd.Stdin, cmd.Stdout, cmd.Stderr = theirIn, theirOut, stderr
	err := errors.Join(inErr, outErr)
	if err == nil {
		err = cmd.Start()
	}
	if err != nil {
		ourIn.Close()
		ourOut.Close()
		if strings.Contains(p.Command[0], " ") {
			err = fmt.Errorf("%w; give command as a list, such as [python3, job.py]", err)
		}
		return nil, err
	}
	running := &process{
		name: p.Command[0], cmd: cmd, stdin: ourIn, stdout: ourOut, ended: make(chan struct{}),
		lines: format.NewDecoder(format.Config{Format: format.Lines}, ourOut, format.Place{}),
	}
	go func() {
		running.exit = cmd.Wait()
		stderr.Close()
	}()
	go running.relay(said, env)
	return running, nil
}

// relay logs the program's standard error until it has ended.
func (p *process) relay(said io.Reader, env *connectors.Env) {
	defer close(p.ended)
	for lines := bufio.NewReader(said); ; {
		line, _, err := lines.ReadLine()
		if err != nil {
			return
		}
		if len(line) > 0 {
			p.lastWord = string(line)
			env.Log.Info(p.lastWord, "program", p.name)
		}
	}
}

// stop closes the program's input, gives it a moment, and ends its process group.
func (p *process) stop() {
	p.stopOnce.Do(func() {
		p.stdin.Close()
		p.stdout.Close()
		for _, signal := range []syscall.Signal{syscall.SIGTERM, syscall.SIGKILL} {
			select {
			case <-p.ended:
				return
			case <-time.After(exitGrace):
				_ = syscall.Kill(-p.cmd.Process.Pid, signal) // it may have just ended
			}
		}
	})
	<-p.ended
}

// stopWith stops the program when ctx is done, until the result is called.
func (p *process) stopWith(ctx context.Context) func() bool { return context.AfterFunc(ctx, p.stop) }

// outcome stops the program and says how it ended: nil if well.
func (p *process) outcome() error {
	if p.stop(); p.exit == nil {
		return nil
	}
	err := fmt.Errorf("the program %s ended with %w", p.name, p.exit)
	if p.lastWord != "" {
		err = fmt.Errorf("%w: %.200s", err, p.lastWord)
	}
	if p.cmd.ProcessState.ExitCode() == exitConfig {
		return err
	}
	return connectors.Retriable(err)
}

// broken is the error for a line that is not in the protocol.
func (p *process) broken(line int64, err error) error {
	return fmt.Errorf("line %d from the program %s does not follow the exec protocol: %w", line, p.name, err)
}
