//go:build interop

package repository_test

import (
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
	"time"

	h "lifeboat/integration/harness"
)

// A runbook runs the commands of one section of docs/runbooks.md, block by block.
type runbook struct {
	t      *testing.T
	blocks []string
	env    []string
}

func openRunbook(t *testing.T, title string, env ...string) *runbook {
	page, err := os.ReadFile(filepath.Join(h.Root(t), "docs", "runbooks.md"))
	h.Check(t, err)
	_, section, _ := strings.Cut(string(page), "\n## "+title+"\n")
	section, _, _ = strings.Cut(section, "\n## ")
	r := &runbook{t: t, env: append(env, "PATH="+filepath.Dir(h.Binary(t))+":"+os.Getenv("PATH"))}
	for _, match := range regexp.MustCompile("(?s)```sh\n(.*?)```").FindAllStringSubmatch(section, -1) {
		r.blocks = append(r.blocks, match[1])
	}
	t.Cleanup(func() {
		if len(r.blocks) > 0 && !t.Failed() {
			t.Errorf("%q has commands that the test does not run: %q", title, r.blocks)
		}
	})
	return r
}

// start starts the next block. One of a single line takes the shell's place, so that it can be stopped.
func (r *runbook) start() *h.Process {
	r.t.Helper()
	if len(r.blocks) == 0 {
		r.t.Fatal("the runbook has no more commands")
	}
	script := strings.TrimSpace(r.blocks[0])
	if r.blocks = r.blocks[1:]; !strings.Contains(script, "\n") {
		script = "exec " + script
	}
	cmd := exec.Command("sh", "-euc", script)
	cmd.Env = append(h.Command(r.t).Env, r.env...)
	return h.Spawn(r.t, cmd)
}

func (r *runbook) next() h.Result {
	r.t.Helper()
	return r.start().Expect(r.t, 0)
}

// resumes fails the test unless the group has passed so many records of the topic's first partition.
func resumes(t *testing.T, c *h.Cluster, group, topic string, want h.Log, passed int) {
	t.Helper()
	if got := c.Resume(t, group, topic, c.Holds(t, topic, want)); !maps.Equal(got, map[int32]int{0: passed}) {
		t.Errorf("the group resumes at %v, want %d", got, passed)
	}
}

// inUse returns a job whose topic has old records and a group that has read seven.
func inUse(t *testing.T, url string) (j job, group string) {
	j, group = newJob(t, url, 2), h.Name("group")
	for partition := range int32(2) {
		j.Produce(t, j.topic, partition, h.Snappy, at(time.Now().Add(-time.Hour), h.Numbered(0, 20))...)
	}
	j.Commit(t, group, j.topic, 0, 7)
	return j, group
}

func TestRunbookForADeletedTopic(t *testing.T) {
	j, group := inUse(t, h.NewFolder(t).URL)
	want, other := j.Read(t, j.topic), j.CreateTopic(t, j.topic+"-other", 1)
	backup := []string{"backup", "--from", j.Addr, "--to", j.url, "--topics", j.topic + "*"}
	h.Run(t, backup...)
	j.DeleteTopics(t, j.topic)
	h.Run(t, backup...)

	book := openRunbook(t, "A topic was deleted", "BACKUP="+j.url, "KAFKA="+j.Addr, "TOPIC="+j.topic, "SNAPSHOT="+snapshots(t, j.url)[0].ID)
	book.next()
	resumes(t, j.Cluster, group, j.topic, want, 7)
	j.Holds(t, other, h.Log{nil})

	j.DeleteTopics(t, j.topic)
	j.Fill(t, j.CreateTopic(t, j.topic, 1), 1, 1)
	h.Run(t, backup...)
	book.next()
	j.Holds(t, j.topic+"-old", want)
}

func TestRunbookForBadData(t *testing.T) {
	j, group := inUse(t, h.NewFolder(t).URL)
	h.Run(t, j.backup("--name", "nightly")...)
	want, good := j.Read(t, j.topic), time.Now()
	j.Produce(t, j.topic, 0, h.None, at(good.Add(time.Millisecond), h.Numbered(20, 5))...)
	j.Commit(t, group, j.topic, 0, 25)

	book := openRunbook(t, "Bad data was written since a known time", "BACKUP="+j.url, "KAFKA="+j.Addr, "TOPIC="+j.topic, "NAME=nightly", "GOOD="+stamp(good.UnixMilli()))
	book.next()
	book.next()
	resumes(t, j.Cluster, group, j.topic+"-clean", want, 7)
	book.next()
	resumes(t, j.Cluster, group, j.topic, want, 7)
}

func TestRunbookForALostCluster(t *testing.T) {
	j, group := inUse(t, h.MinIO(t).NewBucket(t).URL)
	h.Run(t, j.backup()...)
	want, addr := j.Read(t, j.topic), h.FreeAddr(t)

	book := openRunbook(t, "The cluster is lost", "BACKUP="+j.url, "KAFKA="+h.Target(t).Addr, "LISTEN="+addr)
	book.next()
	book.start().Await(t, "the mount", func() error { return h.Listening(addr) })
	resumes(t, h.Connect(t, addr), group, j.topic, want, 7)
	book.next()
	resumes(t, h.Target(t), group, j.topic, want, 7)
}

func TestRunbookForALostDataCentre(t *testing.T) {
	recipient, key := newKey(t)
	lost, replica := h.NewFolder(t), h.MinIO(t).NewBucket(t)
	j, group := inUse(t, lost.URL)
	h.Run(t, j.backup("--recipient", recipient)...)
	want := j.Read(t, j.topic)
	j.Fill(t, j.topic, 1, 3)
	h.Run(t, j.backup()...)
	objects := lost.List(t, "")
	for _, o := range objects {
		if !strings.Contains(o.Key, "/00000000000000000020.") { // replication had not got to the last night's data
			replica.Put(t, o.Key, lost.Get(t, o.Key))
		}
	}

	list, addr := snapshots(t, j.url), h.FreeAddr(t)
	book := openRunbook(t, "The data centre is lost", "BACKUP="+replica.URL, "KEY="+key, "SNAPSHOT="+list[0].ID, "KAFKA="+addr, "DATA="+h.TempDir(t))
	h.Mentions(t, book.start().Expect(t, 1).Stdout, "affected: 1 snapshot, the first "+list[1].ID)
	book.start().Await(t, "the broker", func() error { return h.Listening(addr) })
	book.next()
	resumes(t, h.Connect(t, addr), group, j.topic, want, 7)
}
