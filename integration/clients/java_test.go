//go:build interop

package clients_test

import (
	"fmt"
	"maps"
	"os"
	"os/exec"
	"slices"
	"strconv"
	"testing"

	h "lifeboat/integration/harness"
)

func java(t *testing.T, libraries, class string, args ...string) *exec.Cmd {
	classes := compiled(t, class+".java", libraries, func(source, out string) {
		h.Build(t, exec.Command(h.JDK("javac"), "-J-XX:TieredStopAtLevel=1", "--release", "17", "-nowarn", "-proc:none",
			"-cp", h.Jars(t, h.Cache(libraries)), "-d", out, source))
	})
	return exec.Command(h.JDK("java"), slices.Concat(h.QuickJVM, []string{
		"-Dorg.slf4j.simpleLogger.defaultLogLevel=warn", "-Djava.io.tmpdir=" + h.TempDir(t),
		"-cp", h.Jars(t, h.Cache(libraries)) + string(os.PathListSeparator) + classes, class,
	}, args)...)
}

func TestJavaClient(t *testing.T) {
	t.Parallel()
	for _, client := range []struct{ version, libraries, protocols string }{
		{"4.3", "java-apps", "classic,consumer"},
		{"2.8", "java-2.8", "classic"},
	} {
		t.Run(client.version, func(t *testing.T) {
			c, name := broker(t), h.Name("java")
			h.Spawn(t, java(t, client.libraries, "JavaClient", c.Addr, name, client.protocols)).Expect(t, 0)
			equal(t, "records that kcat sees", c.Read(t, name+"-acks").Count(), 150)
			shows(t, c, name+"-fenced", 0, "heir")
		})
	}
}

func TestSpringListener(t *testing.T) {
	c := broker(t)
	topic := c.CreateTopic(t, h.Name("spring"), 2)
	for i, value := range []string{"a", "b", "poison", "c", "d", "e"} {
		record := h.Numbered(i, 1)[0]
		record.Value = []byte(value)
		c.Produce(t, topic, int32(i%2), h.None, record)
	}
	h.Spawn(t, java(t, "java-apps", "SpringListener", c.Addr, topic, "5")).Expect(t, 0)
	equal(t, "replies", fmt.Sprint(slices.Sorted(slices.Values(values(c.Read(t, topic+"-replies")[0])))), "[A B C D E]")
	shows(t, c, topic+"-dlt", 0, "poison")
	equal(t, "commits", fmt.Sprint(c.Commits(t, topic, topic)), "map[0:3 1:3]")
}

// The application is killed while it works, and its successor has only the changelogs to go by.
func TestStreamsCountsExactlyOnce(t *testing.T) {
	c := broker(t)
	topic := c.CreateTopic(t, h.Name("streams"), 2)
	c.CreateTopics(t, []string{topic + "-eu", topic + "-rest"}, 1)
	want, next := map[string]int{}, 0
	feed := func() {
		for p := range int32(2) {
			records := h.Numbered(next, 300)
			for i := range records {
				branch, word := []string{"eu", "rest", "rest"}[i%3], fmt.Sprint("word", (i+next)%7)
				records[i].Key, records[i].Value = fmt.Appendf(nil, "%s-%d", branch, i), []byte(word)
				want[branch+" "+word]++
			}
			c.Produce(t, topic, p, h.LZ4, records...)
			next += len(records)
		}
	}
	counted := func() error {
		got := map[string]int{}
		for _, branch := range []string{"eu", "rest"} {
			for _, r := range c.Read(t, topic+"-"+branch)[0] {
				got[branch+" "+string(r.Key)], _ = strconv.Atoi(string(r.Value))
			}
		}
		if !maps.Equal(got, want) {
			return fmt.Errorf("got %v, want %v", got, want)
		}
		return nil
	}
	start := func() (app *h.Process, stop func() error) {
		cmd := java(t, "java-apps", "StreamsCounter", c.Addr, topic, h.TempDir(t))
		input, err := cmd.StdinPipe()
		h.Check(t, err)
		return h.Spawn(t, cmd), input.Close
	}

	feed()
	first, _ := start()
	first.Await(t, "the counts", counted)
	feed()
	feed()
	first.Kill()
	feed()
	second, stop := start()
	second.Await(t, "the counts after a crash", counted)
	h.Check(t, stop())
	second.Expect(t, 0)
	h.Check(t, counted())
}
