//go:build bench

package main

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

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

// The wide workload has a cluster to itself, so that its partitions do not slow the other rows.
var (
	narrowSource = harness.Shared(func(t harness.T) filled { return startFilled(t, "narrow-1", plain, hot, lz4, zstd) })
	wideSource   = harness.Shared(func(t harness.T) filled { return startFilled(t, "wide-1", wide) })
)

// source returns Apache Kafka holding the workload.
func (w *workload) source(t harness.T) filled {
	if w == wide {
		return wideSource(t)
	}
	return narrowSource(t)
}

// startFilled starts Kafka on a clone of cached data. Change the name when the workloads change.
func startFilled(t harness.T, name string, workloads ...*workload) filled {
	cached := harness.Cached(t, filepath.Join("bench", name), func(dir string) {
		t.Logf("filling %s, once", name)
		options := stockKafka("log.retention.ms=-1")
		options.Dir = dir
		c := harness.StartKafka(t, options)
		sums := map[string]digests{}
		for _, w := range workloads {
			w.create(t, c)
			w.produce(t, c)
			sums[w.name] = digestTopics(t, c, w.topics()...)
		}
		writeJSON(t, filepath.Join(dir, "digests.json"), sums)
		c.Nodes[0].Stop(t)
	})
	options := stockKafka("log.retention.ms=-1")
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
