package bucket

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	"lifeboat/connectors"
	"lifeboat/internal/store"
)

func testEnv() *connectors.Env {
	return &connectors.Env{Pipeline: "p", Once: true, Log: slog.New(slog.DiscardHandler), Memory: connectors.NewMemory(16 << 20), Report: new(connectors.Report)}
}

var first = connectors.Partition{Topic: "t"}

// A run is an open sink whose records are their own offsets.
type run struct {
	*sink
	t         *testing.T
	positions connectors.Positions
	partition connectors.Partition
	next      int64
}

func openRun(t *testing.T, dir string, change ...func(*SinkConfig)) *run {
	t.Helper()
	return openShard(t, dir, connectors.Shard{}, first, change...)
}

func openShard(t *testing.T, dir string, shard connectors.Shard, partition connectors.Partition, change ...func(*SinkConfig)) *run {
	t.Helper()
	var config SinkConfig
	config.Defaults()
	config.URL, config.Path = dir, "{topic}"
	for _, c := range change {
		c(&config)
	}
	must(t, config.Validate())
	env := testEnv()
	env.Shard = shard
	s, _ := NewSink(config, env)
	positions, err := s.Open(t.Context())
	must(t, err)
	t.Cleanup(func() {
		if must(t, s.Close()); s.(*sink).env.Memory.Used() != 0 {
			t.Error("memory is still held")
		}
	})
	return &run{s.(*sink), t, positions, partition, positions[partition].Offset}
}

func (r *run) write(values ...string) error {
	var batcher connectors.Batcher
	for _, value := range values {
		batcher.Add(&connectors.Message{Offset: r.next, Value: []byte(value)})
		r.next++
	}
	c, err := batcher.Chunk(r.t.Context(), r.env.Memory, r.partition, connectors.Position{Offset: r.next})
	return errors.Join(err, r.Write(r.t.Context(), c), r.Flush(r.t.Context()))
}

func (r *run) writeUpTo(end int64) (err error) {
	for err == nil && r.next < end {
		err = r.write(fmt.Sprint(r.next))
	}
	return err
}

func wantStored(t *testing.T, dir, want string) {
	t.Helper()
	if got := string(bytes.Join(stored(t, dir), []byte(" "))); got != want {
		t.Fatalf("the objects hold %q, want %q", got, want)
	}
}

// An interrupted store calls a hook before each of its requests, and after it.
type interrupted struct {
	store.Store
	mu   sync.Mutex
	hook func() error
}

func (s *interrupted) around(request func() error) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	err := s.hook()
	if err == nil {
		err = request()
	}
	return errors.Join(err, s.hook())
}

func (s *interrupted) Put(ctx context.Context, key string, parts ...[]byte) error {
	return s.around(func() error { return s.Store.Put(ctx, key, parts...) })
}

func (s *interrupted) Create(ctx context.Context, key string, data []byte) error {
	return s.around(func() error { return s.Store.Create(ctx, key, data) })
}

func (s *interrupted) Delete(ctx context.Context, key string) error {
	return s.around(func() error { return s.Store.Delete(ctx, key) })
}

// At each step of a commit in turn, the writer either dies, or sleeps while a successor commits some more.
func TestAWriterInterruptedAtEveryStep(t *testing.T) {
	for _, dies := range []bool{true, false} {
		for step, reached := 0, true; reached; step++ {
			dir, calls := t.TempDir(), 0
			old := openRun(t, dir)
			must(t, old.writeUpTo(1))
			old.log.store = &interrupted{Store: old.log.store, hook: func() error {
				if calls++; dies && calls > step {
					return errors.New("dead")
				} else if calls == step+1 {
					return openRun(t, dir).writeUpTo(4)
				}
				return nil
			}}
			_ = old.writeUpTo(2)
			if reached = calls > step; reached && !dies {
				if err := old.write("99"); err == nil {
					t.Fatalf("step %d: the stale writer committed", step)
				}
				if _, err := old.Open(t.Context()); !connectors.IsSuperseded(err) {
					t.Fatalf("step %d: the stale writer opened again: %v", step, err)
				}
			}
			must(t, openRun(t, dir).writeUpTo(5))
			wantStored(t, dir, "0 1 2 3 4")
			if left, _ := filepath.Glob(filepath.Join(dir, "_lifeboat/*/*/*")); len(left) != 1 {
				t.Fatalf("step %d leaves %v", step, left)
			}
		}
	}
}

func TestStateThatCannotBeTrusted(t *testing.T) {
	for content, want := range map[string]string{`{"version":2}`: "newer Lifeboat", `{"version":1,"posi`: "damaged"} {
		dir := t.TempDir()
		r := openRun(t, dir)
		put(t, dir, r.log.key(r.log.number), content)
		if _, err := r.Open(t.Context()); !strings.Contains(fmt.Sprint(err), want) {
			t.Errorf("%s: got %v", content, err)
		}
	}
}

func TestCSVHasAHeaderInEachObjectAndBadRecordsAreRejected(t *testing.T) {
	dir := t.TempDir()
	r := openRun(t, dir, func(c *SinkConfig) { c.Format, c.Columns, c.Compression = "csv", []string{"a", "b"}, "zstd" })
	var dead []int64
	r.env.DeadLetter = func(_ context.Context, bad []*connectors.RecordError) error {
		dead = append(dead, bad[0].Offset)
		return nil
	}
	must(t, r.write(`{"a":1}`, `oops`, `{"b":2}`))
	must(t, r.write(`oops`))
	must(t, r.write(`{"a":3}`))
	if wantStored(t, dir, "a,b 1, ,2 a,b 3,"); fmt.Sprint(dead) != "[1 3]" {
		t.Errorf("the dead letters are %v", dead)
	}
}

func TestPaths(t *testing.T) {
	r := routeOf(&connectors.Record{Topic: "a.b", Partition: connectors.Partition{Index: 7}, Record: connectors.Message{Timestamp: 1772326799999}})
	for path, want := range map[string]string{
		"{topic}/{date}": "a.b/2026-03-01/", "/y={year}/{month}{day}/h={hour}/{partition}/": "y=2026/0301/h=00/7/", "": "",
		"{topik}": "refused", "../{topic}": "refused", "_x": "refused", "a//b": "refused",
	} {
		var config SinkConfig
		config.Defaults()
		config.URL, config.Path = "dir", path
		got := folderOf(path, r)
		if config.Validate() != nil {
			got = "refused"
		}
		if got != want {
			t.Errorf("%q gives %q, want %q", path, got, want)
		}
	}
}

func TestAStagedObjectThatVanishesIsNamed(t *testing.T) {
	dir := t.TempDir()
	r := openRun(t, dir)
	r.log.store = &interrupted{Store: r.log.store, hook: func() error { return os.RemoveAll(filepath.Join(dir, r.log.prefix, "staged")) }}
	must(t, r.writeUpTo(1))
	if found := r.env.Report.Findings(); len(found) != 1 || found[0].Severity != connectors.Missing {
		t.Fatalf("found %v", found)
	}
}
