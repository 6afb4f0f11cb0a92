//go:build bench

package main

import (
	"fmt"
	"time"

	"lifeboat/integration/harness"
)

const (
	mirrorPeer  = "MirrorMaker 2"
	distantLink = 50 * time.Millisecond
)

func init() {
	register(
		mirrorJob{w: plain}.row("plain", 4),
		mirrorJob{w: hot}.row("hot", 3),
		mirrorJob{w: lz4}.row("lz4", 2.2),
		mirrorJob{w: zstd}.row("zstd", 7),
		mirrorJob{w: wide}.row("wide", 2),
		mirrorJob{w: lz4, bundled: true}.row("lz4-bundled", 4),
		mirrorJob{w: lz4, sourceDelay: distantLink}.row("lz4-source-far", 2),
		mirrorJob{w: lz4, targetDelay: distantLink}.row("lz4-target-far", 1.5),
		row{name: "mirror/delay", peer: mirrorPeer, unit: "ms", target: 1, prepare: prepareDelay},
		row{name: "translation/groups", peer: mirrorPeer, unit: "records", prepare: prepareTranslation},
	)
}

type mirrorJob struct {
	w                        *workload
	bundled                  bool // we mirror into the bundled broker; the peer still into Kafka
	sourceDelay, targetDelay time.Duration
}

func (j mirrorJob) row(name string, target float64) row {
	return row{name: "mirror/" + name, peer: mirrorPeer, target: target, prepare: both(j.ours, j.theirs)}
}

// reach returns a cluster's address, through a proxy if the link is to be slow.
func reach(t harness.T, c *harness.Cluster, delay time.Duration) string {
	if delay == 0 {
		return c.Addr
	}
	proxy := c.Proxy(t)
	proxy.SetDelay(delay)
	return proxy.Addr
}

func (j mirrorJob) ours(t harness.T) contender {
	source := j.w.source(t).Cluster
	from := reach(t, source, j.sourceDelay)
	return j.contender(newTarget(t, j.bundled), func(t harness.T, c *harness.Cluster, to string) sample {
		// The copy of the run before has been deleted, which a mirror takes up again only when told to.
		cmd := lifeboat(t, "mirror", "--once", "--from", from, "--to", to, "--topics", j.w.pattern(), "--resync", "*")
		if j.sourceDelay+j.targetDelay == 0 {
			return timed(t, cmd, source, c)
		}
		// Over a distant link our start takes seconds too, so both tools are timed alike.
		settle()
		p := harness.Spawn(t, cmd)
		s := timedSecondHalf(t, p, j.w, c, source, c)
		s.Note = fmt.Sprintf("%.1f s from start to exit", p.Expect(t, 0).Wall.Seconds())
		return s
	})
}

func (j mirrorJob) theirs(t harness.T) contender {
	source := j.w.source(t).Cluster
	from := reach(t, source, j.sourceDelay)
	return j.contender(targetKafka(t), func(t harness.T, c *harness.Cluster, to string) sample {
		settle()
		p := startMirrorMaker(t, from, to, j.w.pattern(), j.w.codec)
		defer p.Kill()
		return timedSecondHalf(t, p, j.w, c, source, c)
	})
}

func (j mirrorJob) contender(c *harness.Cluster, run func(harness.T, *harness.Cluster, string) sample) contender {
	return func(t harness.T, check bool) sample {
		j.w.create(t, c) // the peer's time leaves that out
		s := run(t, c, reach(t, c, j.targetDelay))
		if check {
			j.w.check(t, c)
		}
		j.w.remove(t, c)
		return s
	}
}
