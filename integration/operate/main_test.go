//go:build interop

// Package operate tests what an operator does with the binary: watching, steering and
// reloading a daemon, checking a config, granting rights, and running several workers.
package operate

import (
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"os"
	"strings"
	"testing"
	"time"

	"lifeboat/integration/harness"
)

func TestMain(m *testing.M) { harness.Main(m) }

const token = "not-a-real-api-token"

// A daemon is `lifeboat run`, serving on an address of its own.
type daemon struct {
	*harness.Process
	addr, file string
}

func startDaemon(t *testing.T, config string) *daemon {
	t.Helper()
	d := &daemon{addr: harness.FreeAddr(t), file: harness.WriteFile(t, "lifeboat.yaml", "")}
	d.write(t, config)
	d.start(t)
	return d
}

func (d *daemon) start(t *testing.T) {
	t.Helper()
	d.Process = harness.Start(t, "run", d.file)
	t.Cleanup(func() {
		if t.Failed() {
			t.Logf("the daemon at %s said:\n%s", d.addr, d.Output())
		}
	})
	d.Await(t, "the daemon to answer", func() error { return d.answers("/healthz", http.StatusOK) })
}

func (d *daemon) write(t *testing.T, config string) {
	harness.Check(t, os.WriteFile(d.file, fmt.Appendf(nil, "http: {listen: %q, token: %s}\n%s", d.addr, token, config), 0o600))
}

func (d *daemon) get(path string) (status int, body string, err error) {
	req, err := http.NewRequest(http.MethodGet, "http://"+d.addr+path, nil)
	if err != nil {
		return 0, "", err
	}
	req.Header.Set("Authorization", "Bearer "+token)
	resp, err := (&http.Client{Timeout: harness.Patience}).Do(req)
	if err != nil {
		return 0, "", err
	}
	defer resp.Body.Close()
	text, err := io.ReadAll(resp.Body)
	return resp.StatusCode, string(text), err
}

func (d *daemon) answers(path string, want int, parts ...string) error {
	status, body, err := d.get(path)
	if err != nil {
		return err
	}
	for _, part := range append(parts, "") {
		if status != want || !strings.Contains(body, part) {
			return fmt.Errorf("%s gave %d, want %d with %q:\n%.4000s", path, status, want, part, body)
		}
	}
	return nil
}

// shows waits until a page holds all the parts.
func (d *daemon) shows(t *testing.T, path string, parts ...string) {
	t.Helper()
	d.Await(t, path, func() error { return d.answers(path, http.StatusOK, parts...) })
}

// A pipeline is what the tests read of the API's.
type pipeline struct {
	State         string
	Error         string
	Verdict       string
	Partitions    int
	RecoveryPoint time.Time `json:"recovery_point"`
	Shards        struct {
		Here          []int
		Workers       int
		RecoveryPoint time.Time `json:"recovery_point"`
	}
	Runs []struct{ Status string }
}

func (d *daemon) pipeline(name string) (p pipeline, err error) {
	_, body, err := d.get("/api/v1/pipelines/" + name)
	if err == nil {
		err = json.Unmarshal([]byte(body), &p)
	}
	return p, err
}

func (d *daemon) until(t *testing.T, name, what string, done func(pipeline) bool) {
	t.Helper()
	d.Await(t, name+" "+what, func() error {
		p, err := d.pipeline(name)
		if err == nil && !done(p) {
			err = fmt.Errorf("it is %+v", p)
		}
		return err
	})
}

// caughtUp waits until all that the source holds now is at the sink.
func (d *daemon) caughtUp(t *testing.T, name string) {
	t.Helper()
	now := time.Now()
	d.until(t, name, "to catch up", func(p pipeline) bool { return p.RecoveryPoint.After(now) })
}

func (d *daemon) control(t *testing.T, action, name string) {
	t.Helper()
	harness.Run(t, action, name, "--config", d.file)
}

type snapshot struct {
	ID         string
	Time       time.Time
	Pipeline   string
	Partitions int
	Records    int64
}

func snapshots(t *testing.T, url string) (all []snapshot) {
	t.Helper()
	harness.Check(t, json.Unmarshal([]byte(harness.Run(t, "snapshots", url, "--json").Stdout), &all))
	return all
}
