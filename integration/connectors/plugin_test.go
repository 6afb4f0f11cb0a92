//go:build interop

package connectors

import (
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"lifeboat/integration/harness"
)

func copyInto(t *testing.T, dir string, names ...string) {
	for _, name := range names {
		text, err := os.ReadFile(filepath.Join(harness.Root(t), name))
		harness.Check(t, err)
		harness.Check(t, os.MkdirAll(filepath.Join(dir, filepath.Dir(name)), 0o700))
		harness.Check(t, os.WriteFile(filepath.Join(dir, name), text, 0o600))
	}
}

// TestTheGoPluginInAModuleOfItsOwn follows docs/plugins.md.
func TestTheGoPluginInAModuleOfItsOwn(t *testing.T) {
	dir := t.TempDir()
	harness.Check(t, os.CopyFS(dir, os.DirFS(filepath.Join(harness.Root(t), "examples", "plugin"))))
	copyInto(t, dir, "go.sum")
	for _, args := range [][]string{
		{"mod", "init", "example.com/mine"},
		{"mod", "edit", "-require=lifeboat@v0.0.0", "-replace=lifeboat=" + harness.Root(t)},
		{"build", "-mod=mod", "-ldflags=-w", "-o", "mine", "."},
		{"list", "-mod=mod", "-test", "-deps", "."}, // its test may import the conformance suite
	} {
		cmd := exec.Command("go", args...)
		cmd.Dir, cmd.Env = dir, append(os.Environ(), "CGO_ENABLED=0")
		harness.Build(t, cmd)
	}
	harness.Mentions(t, output(t, dir, "./mine", "connectors", "sequence"), "count (integer; required)")
	got := output(t, dir, "./mine", "run", "--once", pipeline(t, `source: {type: sequence, count: 2}, sink: {type: file, path: "-"}`))
	if got != "{\"id\":0}\n{\"id\":1}\n" {
		t.Errorf("the plugin wrote %q", got)
	}
}

func TestThePythonExample(t *testing.T) {
	dir := t.TempDir()
	copyInto(t, dir, "configs/exec.yaml", "examples/exec/readings.py", "examples/exec/to_sqlite.py")
	config := filepath.Join(dir, "configs", "exec.yaml")
	harness.Mentions(t, harness.Run(t, "run", "--once", config).Stdout, "4 dead letters", "CHECK constraint failed")
	harness.Mentions(t, harness.Run(t, "run", "--once", config).Stdout, "done, 0 records")
	count := output(t, dir, "python3", "-c", `import sqlite3; print(*sqlite3.connect("configs/data/exec/readings.db").execute("select count(*) from readings").fetchone())`)
	if strings.TrimSpace(count) != "996" {
		t.Errorf("the table has %s rows", count)
	}
}
