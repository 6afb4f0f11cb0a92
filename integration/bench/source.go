//go:build bench

package main

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"github.com/twmb/franz-go/pkg/kadm"

	"lifeboat/integration/harness"
)

// stockJVM are the flags of Kafka's own start script.
var stockJVM = []string{
	"-Xms1g", "-Xmx1g", "-XX:+UseG1GC", "-XX:MaxGCPauseMillis=20", "-XX:InitiatingHeapOccupancyPercent=35",
	"-XX:+ExplicitGCInvokesConcurrent", "-XX:MaxInlineLevel=15",
}

// stockKafka is Apache Kafka as shipped, except that it frees deleted topics' files at once.
func stockKafka(properties ...string) harness.KafkaOptions {
	return harness.KafkaOptions{JVM: stockJVM, Stock: true,
		Properties: append([]string{"log.initial.task.delay.ms=100", "log.segment.delete.delay.ms=200"}, properties...)}
}

// targetKafka is an empty cluster for all the rows of a call.
var targetKafka = harness.Shared(func(t harness.T) *harness.Cluster { return harness.StartKafka(t, stockKafka()) })

// filled is a cluster that holds workloads. Rows may add topics to it, but never write to these.
type filled struct {
	*harness.Cluster
	digests map[string]digests // by workload
}

// A shelf is a cluster of workloads, started when a row first needs it.
type shelf struct{ start func(harness.T) filled }

// The wide workload has a cluster to itself, so that its partitions do not slow the other rows.
var narrowShelf, wideShelf, oddShelf = new(shelf), new(shelf), new(shelf)

func init() {
	narrowShelf.cache("narrow-1", plain, hot, lz4, zstd)
	wideShelf.cache("wide-1", wide)
	oddShelf.cache("odd-1", oddWorkloads...)
}

// source returns the cluster that holds the workload.
func (w *workload) source(t harness.T) filled { return cmp.Or(w.home, narrowShelf).start(t) }

// cache makes the shelf Apache Kafka, on a clone of cached data. Change the name when the workloads change.
func (s *shelf) cache(name string, workloads ...*workload) {
	options := stockKafka("log.retention.ms=-1")
	s.start = harness.Shared(func(t harness.T) filled {
		cached := harness.Cached(t, filepath.Join("bench", name), func(dir string) {
			t.Logf("filling %s, once", name)
			options.Dir = dir
			c := harness.StartKafka(t, options)
			writeJSON(t, filepath.Join(dir, "digests.json"), fill(t, c, workloads...).digests)
			c.Nodes[0].Stop(t)
		})
		options.Dir = harness.TempDir(t)
		harness.Check(t, clone(cached, options.Dir))
		f := filled{Cluster: harness.StartKafka(t, options)}
		readJSON(t, filepath.Join(cached, "digests.json"), &f.digests)
		for _, w := range workloads {
			for _, topic := range w.topics() {
				f.Ends(t, topic)
			}
		}
		return f
	})
}

func fill(t harness.T, c *harness.Cluster, workloads ...*workload) filled {
	f := filled{Cluster: c, digests: map[string]digests{}}
	for _, w := range workloads {
		w.create(t, c)
		if w.lay == nil {
			w.produce(t, c)
		} else {
			w.layDown(t, c)
		}
		w.commit(t, c)
		f.digests[w.name] = digestTopics(t, c, w.topics()...)
	}
	return f
}

// layDown puts the workload's logs in Kafka's folder, and has Kafka index them.
func (w *workload) layDown(t harness.T, c *harness.Cluster) {
	node := c.Nodes[0]
	node.Stop(t)
	for p := range w.partitions {
		segment := filepath.Join(node.Dir, fmt.Sprint(w.name, "-", p), strings.Repeat("0", 20))
		harness.Check(t, os.WriteFile(segment+".log", w.lay(w.records/w.partitions), 0o644))
		harness.Check(t, os.Remove(segment+".index"))
	}
	node.Start(t)
	c.Ends(t, w.name)
}

func (w *workload) group(i int) string { return fmt.Sprint(w.name, "-group-", i) }

// commit commits group i at offset i.
func (w *workload) commit(t harness.T, c *harness.Cluster) {
	for i := range w.groups {
		var offsets kadm.Offsets
		for p := range w.partitions {
			offsets.AddOffset(w.name, int32(p), int64(i), -1)
		}
		harness.Check(t, c.Admin.CommitAllOffsets(harness.Context(t), w.group(i), offsets))
	}
}

// clone copies Kafka's folder, but links the workloads' segments, which nothing writes to.
func clone(from, to string) error {
	return fs.WalkDir(os.DirFS(from), ".", func(name string, entry fs.DirEntry, err error) error {
		src, dst := filepath.Join(from, name), filepath.Join(to, name)
		switch {
		case err != nil:
			return err
		case entry.IsDir():
			return os.MkdirAll(dst, 0o755)
		case strings.HasSuffix(name, ".log") && !strings.Contains(name, "__") && os.Link(src, dst) == nil:
			return nil
		}
		data, err := os.ReadFile(src)
		return errors.Join(err, os.WriteFile(dst, data, 0o644))
	})
}

// check fails unless the cluster holds exactly the workload's records, under the same topic names.
func (w *workload) check(t harness.T, c *harness.Cluster) {
	w.compare(t, digestTopics(t, c, w.topics()...))
	for i := 0; i < w.groups; i += 97 {
		if got := c.Commits(t, w.group(i), w.name); len(got) != w.partitions || got[0] != int64(i) {
			t.Fatalf("%s is at %v in the copy", w.group(i), got)
		}
	}
}

func (w *workload) compare(t harness.T, got digests) {
	harness.Check(t, w.source(t).digests[w.name].differ(got))
}

// remove deletes the workload's topics from a target, and waits until Kafka has freed their files.
func (w *workload) remove(t harness.T, c *harness.Cluster) {
	c.DeleteTopics(t, w.topics()...)
	if c.Bundled {
		return
	}
	for _, node := range c.Nodes {
		harness.Eventually(t, "deleted topics' files to go", func() error {
			left, err := filepath.Glob(filepath.Join(node.Dir, w.name+"-*"))
			if len(left) > 0 {
				return errors.New(left[0])
			}
			return err
		})
	}
}
