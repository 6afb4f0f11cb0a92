package backup

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"slices"
	"strings"
	"sync"

	"lifeboat/connectors"
	"lifeboat/internal/batch"
)

// A job drives a backup sink as the engine does.
type job struct {
	*sink
	t tester
	// flushEvery is a number of chunks, or 0 for no flushes on the way.
	flushEvery int
}

func newEnv(pipeline string) *connectors.Env {
	return &connectors.Env{
		Pipeline: pipeline, Once: true, Log: slog.New(slog.DiscardHandler),
		Memory: connectors.NewMemory(16 << 20), Report: new(connectors.Report),
	}
}

func newJob(t tester, url, pipeline string, options ...func(*sink)) *job {
	s := &sink{env: newEnv(pipeline), owner: rand.Text()}
	s.config.Defaults()
	s.config.URL = url
	for _, option := range options {
		option(s)
	}
	j := &job{sink: s, t: t}
	t.Cleanup(j.close)
	return j
}

func (j *job) close() {
	check(j.t, j.Close())
	if used := j.env.Memory.Used(); used != 0 {
		j.t.Fatalf("the sink kept %d bytes of buffers", used)
	}
}

func (j *job) open() *job {
	j.t.Helper()
	_, err := j.Open(j.t.Context())
	check(j.t, err)
	return j
}

// copy announces the cluster and writes all that is new in it.
func (j *job) copy(c *cluster) (*connectors.Inventory, error) {
	inv := c.inventory()
	starts, err := j.Prepare(j.t.Context(), inv)
	if err != nil {
		return nil, err
	}
	written := 0
	for _, p := range slices.SortedFunc(maps.Keys(starts), func(a, b connectors.Partition) int { return strings.Compare(a.String(), b.String()) }) {
		for _, chunk := range c.chunks(p, starts[p]) {
			err := j.Write(j.t.Context(), chunk)
			if written++; err == nil && j.flushEvery > 0 && written%j.flushEvery == 0 {
				err = j.Flush(j.t.Context())
			}
			if err != nil {
				return nil, err
			}
		}
	}
	return inv, nil
}

// finish ends a run and returns the id of the pipeline's latest snapshot.
func (j *job) finish(inv *connectors.Inventory) (string, error) {
	if err := j.Flush(j.t.Context()); err != nil {
		return "", err
	}
	if err := j.Finish(j.t.Context(), inv); err != nil || !j.run.madeSnapshot {
		return "", err
	}
	return j.run.log.Latest[j.env.Pipeline].ID, nil
}

func (j *job) try(c *cluster) (string, error) {
	defer j.close()
	if _, err := j.Open(j.t.Context()); err != nil {
		return "", err
	}
	inv, err := j.copy(c)
	if err != nil {
		return "", err
	}
	return j.finish(inv)
}

func (j *job) backUp(c *cluster) string {
	j.t.Helper()
	id, err := j.try(c)
	check(j.t, err)
	return id
}

// tick does one interval of a continuous backup.
func (j *job) tick(c *cluster) {
	j.t.Helper()
	_, err := j.copy(c)
	check(j.t, errors.Join(err, j.Flush(j.t.Context())))
}

func continuous(s *sink) { s.env.Once = false }

// A target is the output of a backup source.
type target struct {
	starts connectors.Positions
	want   string // a snapshot that it has begun on

	mu        sync.Mutex
	inventory *connectors.Inventory
	records   contents
	ends      map[connectors.Partition]int64
	codecs    map[batch.Codec]bool
	findings  []connectors.Finding
}

func (o *target) Positions() connectors.Positions { return nil }

func (o *target) Flush(context.Context) error { return nil }

func (o *target) Announce(_ context.Context, inv *connectors.Inventory) (connectors.Positions, error) {
	if o.want != "" && o.want != inv.Snapshot {
		return nil, &connectors.WantSnapshotError{ID: o.want}
	}
	o.inventory, o.records, o.ends, o.codecs = inv, contents{}, map[connectors.Partition]int64{}, map[batch.Codec]bool{}
	starts := connectors.Positions{}
	for _, t := range inv.Topics {
		for i := range t.Partitions {
			p := connectors.Partition{Topic: t.Name, Index: int32(i)}
			starts[p], o.records[p] = o.starts[p], nil
		}
	}
	return starts, nil
}

func (o *target) Write(_ context.Context, c *connectors.Chunk) error {
	defer c.Release()
	o.mu.Lock()
	defer o.mu.Unlock()
	var decoder batch.Decoder
	for b := range batch.All(c.Data) {
		records, err := decoder.Records(b)
		if err := errors.Join(err, b.Verify()); err != nil {
			return err
		}
		for _, r := range records {
			o.records[c.Partition] = append(o.records[c.Partition], record{r.Offset, r.Timestamp, string(r.Key), string(r.Value)})
		}
		o.codecs[b.Codec()] = true
	}
	o.ends[c.Partition] = c.Next.Offset
	return nil
}

func (o *target) try(t tester, config SourceConfig) error {
	t.Helper()
	env := newEnv("restore")
	s := &source{config: config, env: env}
	err := errors.Join(s.Read(t.Context(), o), s.Close())
	if o.findings = env.Report.Findings(); env.Memory.Used() != 0 {
		t.Fatalf("the source kept %d bytes of buffers", env.Memory.Used())
	}
	return err
}

func restore(t tester, url string, sel Selection) *target {
	t.Helper()
	o := new(target)
	check(t, o.try(t, SourceConfig{URL: url, Selection: sel}))
	for _, topic := range o.inventory.Topics {
		for i, span := range topic.Partitions {
			if p := (connectors.Partition{Topic: topic.Name, Index: int32(i)}); o.ends[p] != span.End {
				t.Fatalf("%s ended at %d, not at %d", p, o.ends[p], span.End)
			}
		}
	}
	return o
}

func (o *target) holds(t tester, want contents) *target {
	t.Helper()
	if len(o.records) != len(want) {
		t.Fatalf("got %d partitions, want %d", len(o.records), len(want))
	}
	for p, records := range want {
		if !slices.Equal(o.records[p], records) {
			t.Fatalf("%s: got %d records, want %d\n got %.500v\nwant %.500v", p, len(o.records[p]), len(records), fmt.Sprint(o.records[p]), fmt.Sprint(records))
		}
	}
	return o
}

func open(t tester, url string) *Repository {
	t.Helper()
	repo, err := Open(t.Context(), Location{URL: url})
	check(t, err)
	return repo
}

func snapshots(t tester, url string) []SnapshotInfo {
	t.Helper()
	infos, err := open(t, url).Snapshots(t.Context())
	check(t, err)
	return infos
}

func verify(t tester, url string) *Verdict {
	t.Helper()
	v, err := open(t, url).Verify(t.Context(), VerifyOptions{Deep: true})
	check(t, err)
	return v
}

func prune(t tester, url string, o PruneOptions) *PruneResult {
	t.Helper()
	result, err := open(t, url).Prune(t.Context(), o)
	check(t, err)
	return result
}

var orders0 = connectors.Partition{Topic: "orders"}
