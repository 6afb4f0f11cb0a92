package broker

import (
	"archive/zip"
	"bytes"
	"errors"
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"

	"lifeboat/broker/cluster"
	"lifeboat/internal/standby"
)

// The folders in testdata stand for users' data. A change of format adds new ones, and keeps these.
var remake = flag.Bool("remake", false, "write the data folders in testdata anew")

const singleFolder, clusterFolders = "testdata/single-1.zip", "testdata/cluster-1.zip"

// timeless keeps the folders' content from expiring as they age.
var timeless = []string{"log.retention.ms", "-1", "offsets.retention.minutes", "2147483647"}

func pack(t *testing.T, dir, archive string) {
	var buf bytes.Buffer
	w := zip.NewWriter(&buf)
	check(t, errors.Join(w.AddFS(os.DirFS(dir)), w.Close(), os.WriteFile(archive, buf.Bytes(), 0o600)))
}

func unpack(t *testing.T, archive string) string {
	dir, r := t.TempDir(), must(zip.OpenReader(archive))
	check(t, errors.Join(os.CopyFS(dir, r), r.Close()))
	return dir
}

// makeSingleFolder copies a running broker's folder, so that part of it is only in the journal.
func makeSingleFolder(t *testing.T) {
	dir := t.TempDir()
	f := onDisk(t, dir, timeless...)
	f.create("t", 1, "max.message.bytes", "12345")
	f.create("copy", 1)
	claimed := f.standby(standby.Claim, "mirror", standby.RequestPartition{Topic: "copy"})
	f.put("t", 0, sequenced(batchOf("plain"), 1, 0, 0, 0))
	x := f.transactor("x", time.Minute)
	check(t, errors.Join(x.write("t", 0, batchOf("aborted")), x.end(false), f.store.Checkpoint()))
	check(t, errors.Join(x.write("t", 0, batchOf("committed")), x.commitOffset("g", "t", 4), x.end(true)))
	check(t, f.standby(standby.Append, "", standby.RequestPartition{
		Topic: "copy", Epoch: claimed.Epoch, NewEnd: 10, Checkpoint: []byte("at"), Batches: [][]byte{batchAt(7, "seventh")},
	}).Err())
	check(t, errors.Join(x.write("t", 0, batchOf("open")), x.commitOffset("g", "t", 6)))
	pack(t, dir, singleFolder)
}

func TestASingleNodesFolderOfFormat1Opens(t *testing.T) {
	if *remake {
		makeSingleFolder(t)
	}
	f := onDisk(t, unpack(t, singleFolder), timeless...)
	f.transactor("x", time.Minute) // aborts the open transaction, unless its timeout has
	f.holds("t", 0, "0:plain", "3:committed")
	f.holds("copy", 0, "7:seventh")
	equal(t, "the group's commit", must(f.committed("g", "t")), 4)
	equal(t, "a topic's config", f.metadata().Topics["t"].Configs["max.message.bytes"], "12345")
	equal(t, "offset of a repeated batch", f.put("t", 0, sequenced(batchOf("plain"), 1, 0, 0, 0)), 0)
	equal(t, "offset of a new batch", f.put("t", 0, batchOf("new")), 7)
	state := f.standby(standby.Describe, "", standby.RequestPartition{Topic: "copy"})
	equal(t, "the claim", fmt.Sprint(state.Owner, state.End, string(state.Checkpoint)), "mirror10at")
}

// nodesIn plans three nodes whose folders are 1, 2 and 3 within dir.
func nodesIn(t *testing.T, dir string) *nodes {
	c := planNodes(t, 3)
	for id, config := range c.configs {
		config.Data, config.Settings["log.retention.ms"] = filepath.Join(dir, fmt.Sprint(id)), "-1"
		c.configs[id] = config
	}
	return c
}

// makeClusterFolders goes through a last survivor, which leaves both a snapshot and entries after it.
func makeClusterFolders(t *testing.T) {
	dir := t.TempDir()
	c := nodesIn(t, dir)
	for _, topic := range []string{"snapshot", "log"} {
		c.start(1, 2, 3)
		c.settle()
		c.create(topic, 1)
		c.write(topic, "kept")
		check(t, kadm.NewClient(c.client()).CommitAllOffsets(t.Context(), "g", kadm.Offsets{topic: {0: {Topic: topic, At: 1, LeaderEpoch: -1}}}))
		c.settle()
		c.halt()
		if topic == "snapshot" {
			must(DeclareLastSurvivor(c.configs[1].Data, 1))
			check(t, errors.Join(os.RemoveAll(c.configs[2].Data), os.RemoveAll(c.configs[3].Data)))
		}
	}
	pack(t, dir, clusterFolders)
}

func TestAClustersFoldersOfFormat1Open(t *testing.T) {
	t.Parallel()
	if *remake {
		makeClusterFolders(t)
	}
	c := nodesIn(t, unpack(t, clusterFolders))
	c.start(1, 2, 3)
	c.settle()
	coordinator := c.coordinator()
	for _, topic := range []string{"snapshot", "log"} {
		c.write(topic, "new")
		c.leader(topic, 0).holds(topic, 0, "0:kept", "1:new")
		equal(t, "the group's commit", must(coordinator.committed("g", topic)), 1)
	}
	equal(t, "replicas", len(coordinator.metadata().Placements[cluster.StateTopic][0].ISR), 3)
}

func TestANodeOfANewerFormatIsRefused(t *testing.T) {
	config := nodesIn(t, unpack(t, clusterFolders)).configs[1]
	member := filepath.Join(config.Data, "raft", "member.json")
	check(t, os.WriteFile(member, bytes.Replace(must(os.ReadFile(member)), []byte(`"Format":1`), []byte(`"Format":2`), 1), 0o600))
	if _, err := Start(config); err == nil || !strings.Contains(err.Error(), "has format 2, and this Lifeboat reads up to 1; use a newer Lifeboat") {
		t.Fatalf("got %v", err)
	}
}
