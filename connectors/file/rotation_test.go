package file_test

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"lifeboat/connectors"
	"lifeboat/connectors/file"
	"lifeboat/internal/engine"
	"lifeboat/internal/statefile"
)

// A bench is a folder of logs that a pipeline copies to out.txt.
type bench struct {
	*testing.T
	dir, pattern string
	written      []string
}

func (b *bench) path(name string) string { return filepath.Join(b.dir, name) }

// log appends n lines that are unlike any before.
func (b *bench) log(name string, n int) {
	var text string
	for range n {
		b.written = append(b.written, fmt.Sprintf("line %04d %s", len(b.written), strings.Repeat("x", 40)))
		text += b.written[len(b.written)-1] + "\n"
	}
	b.add(name, text)
}

func (b *bench) add(name, text string) {
	f, err := os.OpenFile(b.path(name), os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o600)
	must(b.T, err)
	defer f.Close()
	_, err = f.WriteString(text)
	must(b.T, err)
}

func (b *bench) rename(from, to string)  { must(b.T, os.Rename(b.path(from), b.path(to))) }
func (b *bench) truncate(name string)    { must(b.T, os.Truncate(b.path(name), 0)) }
func (b *bench) remove(name string)      { must(b.T, os.Remove(b.path(name))) }
func (b *bench) read(name string) string { return string(content(b.T, b.path(name))) }

func (b *bench) pipeline(once bool) *engine.Pipeline {
	env := &connectors.Env{Pipeline: "test", Once: once, Log: slog.New(slog.DiscardHandler), Memory: connectors.NewMemory(16 << 20), Report: new(connectors.Report)}
	source, err := file.NewSource(file.SourceConfig{Paths: []string{b.path(b.pattern)}, Topic: "logs", PollEvery: time.Millisecond}, env)
	must(b.T, err)
	sink, err := file.NewSink(file.SinkConfig{Path: b.path("out.txt")}, env)
	must(b.T, err)
	return &engine.Pipeline{Env: env, Source: source, Sink: sink}
}

func (b *bench) runOnce() []connectors.Finding {
	p := b.pipeline(true)
	must(b.T, p.Run(b.Context()))
	return p.Env.Report.Findings()
}

// follow runs the pipeline until the result is called.
func (b *bench) follow() (stop func()) {
	ctx, cancel := context.WithCancel(b.Context())
	ended := make(chan error)
	p := b.pipeline(false)
	go func() { ended <- p.Run(ctx) }()
	return func() {
		cancel()
		<-ended
	}
}

func (b *bench) await() {
	b.Helper()
	for deadline := time.Now().Add(time.Minute); strings.Count(b.read("out.txt"), "\n") < len(b.written); time.Sleep(time.Millisecond) {
		if time.Now().After(deadline) {
			b.Fatalf("%d of %d lines arrived", strings.Count(b.read("out.txt"), "\n"), len(b.written))
		}
	}
}

func (b *bench) check() {
	b.Helper()
	got := strings.Split(strings.TrimSuffix(b.read("out.txt"), "\n"), "\n")
	if slices.Sort(got); !slices.Equal(got, slices.Sorted(slices.Values(b.written))) {
		b.Fatalf("%d lines arrived for %d written:\n%s", len(got), len(b.written), strings.Join(got, "\n"))
	}
}

// Each of these starts with app.log, which has been read, and calls sync where it needs the pipeline to have caught up.
var rotations = map[string]func(b *bench, sync func()){
	"renamed and recreated": func(b *bench, sync func()) {
		b.log("app.log", 3)
		b.rename("app.log", "app.log.1")
		b.log("app.log", 2)
		sync()
		b.log("app.log.1", 2) // the writer has not reopened its file yet
	},
	"truncated": func(b *bench, _ func()) {
		b.truncate("app.log")
		b.log("app.log", 2)
	},
	"truncated and grown past the old end": func(b *bench, _ func()) {
		b.truncate("app.log")
		b.log("app.log", 60)
	},
	"copied, then truncated": func(b *bench, sync func()) {
		b.add("app.log.1", b.read("app.log"))
		sync()
		b.truncate("app.log")
		b.log("app.log", 2)
	},
	"copied with lines not yet read": func(b *bench, _ func()) {
		b.log("app.log", 3)
		b.add("app.log-20260301", b.read("app.log"))
		b.truncate("app.log")
		b.log("app.log", 2)
	},
	"renamed, then compressed": func(b *bench, sync func()) {
		b.log("app.log", 3)
		b.rename("app.log", "app.log.1")
		b.log("app.log", 2)
		b.add("app.log.2.gz", zipped(b.read("app.log.1")))
		b.remove("app.log.1")
	},
	"deleted and recreated": func(b *bench, _ func()) {
		b.remove("app.log")
		b.log("app.log", 50)
	},
	"saved by an editor": func(b *bench, _ func()) {
		b.add(".draft", b.read("app.log"))
		b.log(".draft", 2)
		b.rename(".draft", "app.log")
	},
}

func TestEachLineArrivesOnceThroughRotation(t *testing.T) {
	for name, rotate := range rotations {
		for _, pattern := range []string{"app.log", "app.log*"} {
			for _, size := range []int{3, 40} {
				for _, live := range []bool{true, false} {
					t.Run(fmt.Sprint(name, "/", pattern, "/", size, "/live=", live), func(t *testing.T) {
						b := &bench{T: t, dir: t.TempDir(), pattern: pattern}
						sync, stop := func() { b.runOnce() }, func() {}
						if b.log("app.log", size); live {
							sync, stop = b.await, b.follow()
						}
						sync()
						rotate(b, sync)
						sync()
						b.log("app.log", 1)
						sync()
						stop()
						if findings := b.runOnce(); len(findings) > 0 {
							t.Error(findings)
						}
						b.check()
					})
				}
			}
		}
	}
}

func TestAFileThatCameAndWentWhileStoppedIsRead(t *testing.T) {
	b := &bench{T: t, dir: t.TempDir(), pattern: "app.log"}
	b.add("app.log.9", "from before the pipeline\n")
	must(t, os.Chtimes(b.path("app.log.9"), time.Time{}, time.Now().Add(-time.Hour)))
	b.log("app.log", 2)
	b.runOnce()
	b.log("app.log", 1)
	b.rename("app.log", "app.log.3")
	b.log("app.log.2", 2)
	b.log(".plain", 2)
	b.add("app.log.1.gz", zipped(b.read(".plain")))
	b.log("app.log", 2)
	for range 2 {
		b.runOnce()
		b.check()
	}
}

func TestPositionsDoNotOutgrowTheFiles(t *testing.T) {
	const rounds, files = 5, 80
	b := &bench{T: t, dir: t.TempDir(), pattern: "in/*"}
	for round := range rounds {
		must(t, os.RemoveAll(b.path("in")))
		must(t, os.Mkdir(b.path("in"), 0o700))
		for i := range files {
			b.log(fmt.Sprintf("in/%d-%d.log", round, i), 1)
		}
		b.runOnce()
	}
	b.rename("in", "away")
	b.runOnce()
	b.rename("away", "in")
	b.runOnce()
	b.check()
	if kept := strings.Count(b.read("out.txt.state"), `"cursor"`); kept != files+100 || strings.Count(b.read("out.txt.state"), `"offset"`) != kept {
		t.Errorf("%d positions are kept for %d files", kept, files)
	}
}

func TestANewerPositionIsRefused(t *testing.T) {
	b := &bench{T: t, dir: t.TempDir(), pattern: "app.log"}
	b.log("app.log", 1)
	b.runOnce()
	state, err := statefile.Open(b.path("out.txt.state"))
	must(t, err)
	newer := connectors.Positions{{Topic: "logs"}: {Started: true, Cursor: `{"file":2}`}}
	must(t, errors.Join(state.Save(map[string]any{"pipeline": "test", "positions": newer}), state.Close()))
	if err := b.pipeline(true).Run(t.Context()); !strings.Contains(fmt.Sprint(err), "newer Lifeboat") {
		t.Errorf("the run ends with %v", err)
	}
}

func TestFilesWithTheSameContentAreAllRead(t *testing.T) {
	b := &bench{T: t, dir: t.TempDir(), pattern: "*.log", written: []string{"ok", "ok"}}
	b.add("a.log", "ok\n")
	b.runOnce()
	b.rename("a.log", "a.done")
	b.add("b.log", "ok\n")
	b.runOnce()
	b.check()
}

func TestDatedFilesThatStartAlikeAreAllRead(t *testing.T) {
	b := &bench{T: t, dir: t.TempDir(), pattern: "orders.log*"}
	for i, text := range []string{"head\n", "head\none\n", "head\none\n", "head\n"} {
		b.add(fmt.Sprint("orders.log.2026030", i), text)
		b.written = append(b.written, strings.Fields(text)...)
		b.runOnce()
	}
	b.add("orders.log", "head\n")
	b.runOnce()
	b.add("orders.log.20260309", "head\ntwo\n")
	b.written = append(b.written, "head", "head", "two")
	b.runOnce()
	b.check()
}

func TestHalfALineWaitsForTheRest(t *testing.T) {
	b := &bench{T: t, dir: t.TempDir(), pattern: "app.log", written: []string{"one"}}
	b.add("app.log", "one\ntw")
	defer b.follow()()
	b.await()
	b.written = append(b.written, "two")
	b.add("app.log", "o\n")
	b.await()
	b.check()
}

func TestTheSinkNeverCutsWhatOthersWrote(t *testing.T) {
	b := &bench{T: t, dir: t.TempDir(), pattern: "app.log", written: []string{"before", "between"}}
	b.add("out.txt", "before")
	b.log("app.log", 2)
	b.runOnce()
	b.add("out.txt", "between\n")
	b.log("app.log", 2)
	b.runOnce()
	b.check()
}

func TestASecondWriterIsKeptOut(t *testing.T) {
	b := &bench{T: t, dir: t.TempDir(), pattern: "app.log"}
	b.log("app.log", 2)
	stop := b.follow()
	b.await()
	if err := b.pipeline(true).Run(t.Context()); err == nil || !strings.Contains(err.Error(), "another pipeline or process is using it") {
		t.Errorf("the second writer ended with %v", err)
	}
	stop()
	b.check()
}
