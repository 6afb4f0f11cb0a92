//go:build interop

package mount

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"lifeboat/integration/cases"
	"lifeboat/integration/harness"
)

func TestMain(m *testing.M) { harness.Main(m) }

func mount(t *testing.T, url string, flags ...string) *harness.Cluster {
	addr := harness.FreeAddr(t)
	p := harness.Start(t, append([]string{"mount", url, "--listen", addr}, flags...)...)
	p.Await(t, "the mount to listen", func() error { return harness.Listening(addr) })
	t.Cleanup(func() {
		if r := p.Stop(t); r.Code != 0 {
			t.Errorf("the mount stopped with %d: %s", r.Code, r.Output())
		}
	})
	c := harness.Connect(t, addr)
	c.Bundled = true
	return c
}

func backUp(t *testing.T, store *harness.Store, topics string) {
	harness.Run(t, "backup", "--from", harness.Source(t).Addr, "--to", store.URL, "--topics", topics)
}

func TestAwkwardRecordsAreServedAndDrilled(t *testing.T) {
	all, store := cases.Records(t), harness.MinIO(t).NewBucket(t)
	backUp(t, store, cases.Pattern)
	mounted, records := mount(t, store.URL), 0
	for _, c := range all {
		c.CheckGroups(t, mounted, c.Topic, mounted.Holds(t, c.Topic, c.Want))
		records += c.Want.Count()
	}
	harness.Mentions(t, harness.Run(t, "drill", store.URL, "--dir", t.TempDir(), "--json").Stdout, fmt.Sprintf(`"records": %d,`, records), "match the backup")
}

func TestClientsSeekAndJoinGroupsButCannotWrite(t *testing.T) {
	source, store := harness.Source(t), harness.MinIO(t).NewBucket(t)
	topic := source.CreateTopic(t, harness.Name("seek"), 1, "retention.ms=-1")
	var records []harness.Record
	for i := range 6000 {
		// Times fall back now and then, and the values fill more than the smallest cache.
		records = append(records, harness.Record{Timestamp: 1_700_000_000_000 + int64(i-i%7*40), Value: fmt.Appendf(nil, "%-4000d", i)})
	}
	for some := range slices.Chunk(records, 100) {
		source.Produce(t, topic, 0, harness.None, some...)
	}
	source.Commit(t, "readers", topic, 0, 5995)
	backUp(t, store, topic)
	mounted := mount(t, store.URL, "--memory", "16MiB")
	mounted.Holds(t, topic, source.Read(t, topic))

	for _, after := range []int64{-500, 0, 1234, 5900, 9000} {
		query := fmt.Sprintf("%s:0:%d", topic, 1_700_000_000_000+after)
		want := harness.Spawn(t, source.Kcat(t, "-Q", "-t", query)).Expect(t, 0).Stdout
		if got := harness.Spawn(t, mounted.Kcat(t, "-Q", "-t", query)).Expect(t, 0).Stdout; got != want {
			t.Errorf("%s: got %s, Kafka gives %s", query, got, want)
		}
	}

	read := harness.Spawn(t, harness.KafkaTool(t, "org.apache.kafka.tools.consumer.ConsoleConsumer", "--bootstrap-server", mounted.Addr, "--topic", topic, "--group", "readers", "--max-messages", "5", "--timeout-ms", "30000")).Expect(t, 0)
	if got := strings.Join(strings.Fields(read.Stdout), " "); got != "5995 5996 5997 5998 5999" {
		t.Errorf("the Java client's group read %s", got)
	}
	if got := mounted.Commits(t, "readers", topic)[0]; got != 6000 {
		t.Errorf("the group is then at %d", got)
	}

	produce := mounted.Kcat(t, "-P", "-t", topic, "-X", "message.timeout.ms=5000")
	produce.Stdin = strings.NewReader("intruder\n")
	harness.Spawn(t, produce).Expect(t, 1)
	if end := mounted.Ends(t, topic)[0]; end != 6000 {
		t.Errorf("the topic ends at %d after a write", end)
	}
}

func TestDamageFailsTheDrillAndStopsAReader(t *testing.T) {
	source, store := harness.Source(t), harness.NewFolder(t)
	topic := source.CreateTopic(t, harness.Name("damaged"), 1)
	source.Fill(t, topic, 20, 50)
	backUp(t, store, topic)
	key := store.List(t, "data/")[0].Key
	object := store.Get(t, key)
	object[len(object)/3] ^= 1
	store.Put(t, key, object)

	harness.Mentions(t, harness.RunExit(t, 1, "drill", store.URL, "--dir", t.TempDir()).Stderr, key)
	read := harness.Spawn(t, mount(t, store.URL).Kcat(t, "-C", "-t", topic, "-o", "beginning", "-e", "-q")).Expect(t, 1)
	if read.Stdout != "" {
		t.Errorf("damaged records were served: %.100q", read.Stdout)
	}
}
