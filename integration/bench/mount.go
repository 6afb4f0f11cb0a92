//go:build bench

package main

import (
	"fmt"
	"os/exec"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"lifeboat/integration/harness"
)

// tenfold is plain at ten times the size. It is made for each call, not kept.
var tenfold = &workload{name: "plain", records: 10 * plain.records, topicCount: 1, partitions: plain.partitions, batchBytes: plain.batchBytes}

func init() {
	register(
		row{name: "mount/first-record", peer: "OSO's restore", target: 20, prepare: firstRecordRow(false)},
		row{name: "mount/seek-by-time", peer: "OSO's restore", target: 20, prepare: firstRecordRow(true)},
		row{name: "mount/seek-at-ten-times", peer: "at one time", target: 0.5, prepare: tenfoldRow},
		row{name: "mount/read-all", peer: "our restore", target: 1, prepare: readAllRow},
	)
}

// A mountable is a backup of a workload in MinIO.
type mountable struct {
	w     *workload
	store *harness.Store
	// middle is a time halfway through every partition.
	middle int64
}

func backUpToMinIO(t harness.T, w *workload, from *harness.Cluster) mountable {
	m := mountable{w: w, store: harness.MinIO(t).NewBucket(t)}
	harness.Run(t, "backup", "--from", from.Addr, "--to", m.store.URL, "--topics", w.pattern())
	first, err := from.Admin.ListOffsetsAfterMilli(harness.Context(t), 0, w.name)
	harness.Check(t, err)
	m.middle = first[w.name][0].Timestamp + int64(w.records/w.partitions/2)
	return m
}

var mountablePlain = harness.Shared(func(t harness.T) mountable { return backUpToMinIO(t, plain, plain.source(t).Cluster) })

// timed starts a mount, and times everything up to the end of read.
func (m mountable) timed(t harness.T, read func(*harness.Cluster)) sample {
	addr := harness.FreeAddr(t)
	cmd, minio := lifeboat(t, "mount", m.store.URL, "--listen", addr), harness.MinIO(t)
	settle()
	began, before := time.Now(), minio.CPU()
	p := harness.Spawn(t, cmd)
	for harness.Listening(addr) != nil && !p.Exited() {
		time.Sleep(time.Millisecond)
	}
	read(harness.Connect(t, addr))
	s := sample{Figure: time.Since(began).Seconds(), ServerCPU: minio.CPU() - before}
	stopped := p.Stop(t)
	s.CPU, s.PeakRSS = stopped.CPU, stopped.PeakRSS
	return s
}

func (m mountable) firstRecord(seek bool) contender {
	return func(t harness.T, _ bool) sample {
		from := kgo.NewOffset().AtStart()
		if seek {
			from = kgo.NewOffset().AfterMilli(m.middle)
		}
		return m.timed(t, func(c *harness.Cluster) {
			client := c.NewClient(t, kgo.ConsumeTopics(m.w.name), kgo.ConsumeResetOffset(from))
			defer client.Close()
			fetches := client.PollRecords(harness.Context(t), 1)
			harness.Check(t, fetches.Err())
			if r := fetches.Records()[0]; seek && r.Timestamp.UnixMilli() != m.middle || !seek && r.Offset != 0 {
				harness.Check(t, fmt.Errorf("the first record is at offset %d and time %d", r.Offset, r.Timestamp.UnixMilli()))
			}
		})
	}
}

var osoRestoreOfPlain = harness.Shared(func(t harness.T) contender {
	store := harness.MinIO(t).NewBucket(t)
	harness.Spawn(t, osoBackup(t, plain, store)).Expect(t, 0)
	peer := restoreJob{w: plain}.contender(targetKafka(t), func(t harness.T) *exec.Cmd { return osoRestore(t, plain, store, targetKafka(t)) })
	peer(t, false) // warms its target
	return peer
})

func firstRecordRow(seek bool) func(harness.T) (ours, peer contender) {
	return func(t harness.T) (ours, peer contender) {
		if !*alone {
			peer = osoRestoreOfPlain(t)
		}
		return mountablePlain(t).firstRecord(seek), peer
	}
}

func tenfoldRow(t harness.T) (ours, peer contender) {
	source := harness.StartBundled(t, "--fsync=false")
	tenfold.create(t, source)
	tenfold.produce(t, source)
	large := backUpToMinIO(t, tenfold, source)
	source.DeleteTopics(t, tenfold.name)
	return large.firstRecord(true), mountablePlain(t).firstRecord(true)
}

func (m mountable) readAll(t harness.T, check bool) sample {
	var got digests
	s := m.timed(t, func(c *harness.Cluster) { got = digestTopics(t, c, m.w.name) })
	if check {
		m.w.compare(t, got)
	}
	return s
}

func readAllRow(t harness.T) (ours, peer contender) {
	m := mountablePlain(t)
	return m.readAll, restoreJob{w: plain}.contender(targetKafka(t), func(t harness.T) *exec.Cmd {
		return lifeboat(t, "restore", "--from", m.store.URL, "--to", targetKafka(t).Addr)
	})
}
