package conformance

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"os/signal"
	"syscall"
	"testing"
	"time"

	"lifeboat/connectors"
	"lifeboat/connectors/file"
	"lifeboat/connectors/format"
	"lifeboat/internal/config"
	"lifeboat/internal/engine"
)

const (
	configVariable = "LIFEBOAT_CONFORMANCE_CONFIG"
	partitions     = 3
)

// Main runs a package's tests or, in a child that the suite has started, one pipeline.
func Main(m *testing.M) {
	RunChild()
	os.Exit(m.Run())
}

// RunChild is the first half of [Main], for a TestMain that has more to do. It
// returns only if the process is not one of the suite's children.
func RunChild() {
	path := os.Getenv(configVariable)
	if path == "" {
		isReady = true
		return
	}
	os.Unsetenv(configVariable)
	syscall.CloseOnExec(progressFD)
	if err := runPipeline(path); err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
	os.Exit(0)
}

// isReady guards against a child that would run the tests, and so start children of its own.
var isReady bool

// progressFD is where a child writes a line for each chunk that its sink has been given.
const progressFD = 3

func runPipeline(path string) error {
	progress := os.NewFile(progressFD, "progress")
	connectors.RegisterSource(connectors.Info{Name: "conformance"}, func(f feeder, env *connectors.Env) (connectors.Source, error) {
		f.memory, f.progress = env.Memory, progress
		return &f, nil
	})
	connectors.RegisterSink(connectors.Info{Name: "conformance"}, func(r recorder, env *connectors.Env) (_ connectors.Sink, err error) {
		r.memory, r.progress = env.Memory, progress
		r.Sink, err = file.NewSink(file.SinkConfig{Path: r.Path, Config: format.Config{Format: format.Records}}, env)
		return &r, err
	})
	cfg, err := config.Load(path)
	if err != nil {
		return err
	}
	ctx, stop := signal.NotifyContext(context.Background(), syscall.SIGTERM)
	defer stop()
	names, _ := cfg.Select(nil)
	results, err := (&engine.Process{Config: cfg, Log: slog.Default()}).Run(ctx, names)
	for _, r := range results {
		if r.Status != engine.Done && r.Status != engine.Stopped {
			err = errors.Join(err, fmt.Errorf("the pipeline ended as %s: %s %v", r.Status, r.Error, r.Findings))
		}
	}
	return err
}

func withinBudget(m *connectors.Memory) error {
	if used := m.Used(); used > m.Limit() {
		return fmt.Errorf("%d bytes are held, which is over the budget of %d", used, m.Limit())
	}
	return nil
}

// A feeder is the source that sinks are tested with. Record n is in partition n mod 3.
type feeder struct {
	Count int `yaml:"count"`
	// Tombstone adds one for record 0.
	Tombstone bool `yaml:"tombstone"`
	// FlushEvery is in chunks.
	FlushEvery int `yaml:"flush_every"`
	// Linger keeps the source from ending.
	Linger bool `yaml:"linger"`

	memory   *connectors.Memory
	progress *os.File
	batcher  connectors.Batcher
}

const perChunk = 50

func (*feeder) Close() error { return nil }

func (f *feeder) Read(ctx context.Context, out connectors.Output) error {
	next := out.Positions()
	for chunks, more := 0, true; more; {
		more = false
		for index := range int32(partitions) {
			p := connectors.Partition{Topic: "conformance", Index: index}
			if next[p] = f.fill(p, next[p].Offset); f.batcher.Count() == 0 {
				continue
			}
			more, chunks = true, chunks+1
			if err := f.send(ctx, out, p, next[p], f.FlushEvery > 0 && chunks%f.FlushEvery == 0); err != nil {
				return err
			}
		}
	}
	if f.Linger {
		fmt.Fprintln(f.progress, "all")
		<-ctx.Done()
	}
	return ctx.Err()
}

func (f *feeder) fill(p connectors.Partition, offset int64) connectors.Position {
	for ; f.batcher.Count() < perChunk; offset++ {
		id := int(offset)*partitions + int(p.Index)
		m := connectors.Message{Offset: offset, Timestamp: time.Now().UnixMilli(), Key: fmt.Appendf(nil, `{"id":%d}`, id), Value: value(id)}
		if f.Tombstone && id == f.Count {
			m.Key, m.Value = []byte(`{"id":0}`), nil
		} else if id >= f.Count {
			break
		}
		f.batcher.Add(&m)
	}
	return connectors.Position{Offset: offset, LeaderEpoch: -1}
}

func (f *feeder) send(ctx context.Context, out connectors.Output, p connectors.Partition, next connectors.Position, flush bool) error {
	c, err := f.batcher.Chunk(ctx, f.memory, p, next)
	if err != nil {
		return err
	}
	if err := out.Write(ctx, c); err != nil {
		return err
	}
	if fmt.Fprintln(f.progress, "chunk"); flush {
		err = out.Flush(ctx)
	}
	return errors.Join(err, withinBudget(f.memory))
}

// A recorder is the sink that sources are tested with: the file sink, slowed down.
type recorder struct {
	Path string `yaml:"path"`
	// Hoard keeps each chunk's memory until the next flush, and waits to be asked for that.
	Hoard bool `yaml:"hoard"`

	connectors.Sink `yaml:"-"`

	memory   *connectors.Memory
	progress *os.File
	held     []*connectors.Buffer
}

func (r *recorder) Tuning() connectors.Tuning {
	if r.Hoard {
		return connectors.Tuning{}
	}
	return connectors.Tuning{FlushEvery: 5 * time.Millisecond}
}

func (r *recorder) Open(ctx context.Context) (connectors.Positions, error) {
	defer fmt.Fprintln(r.progress, "open")
	return r.Sink.Open(ctx)
}

func (r *recorder) Write(ctx context.Context, c *connectors.Chunk) error {
	if r.Hoard {
		r.held = append(r.held, c.Buffer.Retain())
	}
	hasData := len(c.Data) > 0
	err := r.Sink.Write(ctx, c)
	if hasData {
		fmt.Fprintln(r.progress, "chunk")
		time.Sleep(3 * time.Millisecond)
	}
	return errors.Join(err, withinBudget(r.memory))
}

func (r *recorder) Flush(ctx context.Context) error {
	for _, buffer := range r.held {
		buffer.Release()
	}
	r.held = nil
	return r.Sink.Flush(ctx)
}
