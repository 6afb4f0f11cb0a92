//go:build interop

package clients_test

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kgo"

	h "lifeboat/integration/harness"
)

func TestKafkaPython(t *testing.T) {
	c, topic := broker(t), h.Name("python")
	h.Install(t, "kafka-python")
	cmd := exec.Command("python3", filepath.Join("programs", "python_client.py"), c.Addr, topic)
	cmd.Env = append(os.Environ(), "PYTHONPATH="+h.Cache("kafka-python-3.0.13"))
	h.Spawn(t, cmd).Expect(t, 0)
	equal(t, "records that kcat sees", c.Read(t, topic).Count(), 51)
}

func TestKafkaJS(t *testing.T) {
	c, topic := broker(t), h.Name("node")
	program := compiled(t, "node_client.ts", "kafkajs", func(source, out string) {
		// Both the compiler and Node.js find packages by walking up from the file.
		h.Check(t, os.CopyFS(out, os.DirFS(filepath.Dir(source))))
		tsc := exec.Command(h.Cache("kafkajs", "node_modules", ".bin", "tsc"),
			"--strict", "--skipLibCheck", "--target", "es2022", "--module", "node16", filepath.Base(source))
		tsc.Dir = out
		h.Build(t, tsc)
	})
	h.Spawn(t, exec.Command("node", filepath.Join(program, "node_client.js"), c.Addr, topic)).Expect(t, 0)
	equal(t, "records that kcat sees", c.Read(t, topic).Count(), 21)
}

func TestKcat(t *testing.T) {
	c := broker(t)
	topic := c.CreateTopic(t, h.Name("kcat"), 1)
	kcat := func(input, args string) string {
		cmd := c.Kcat(t, strings.Fields("-X fetch.wait.max.ms=20 "+args)...)
		cmd.Stdin = strings.NewReader(input)
		return h.Spawn(t, cmd).Expect(t, 0).Stdout
	}
	h.Mentions(t, kcat("", "-L -t "+topic), fmt.Sprintf("topic %q with 1 partitions", topic))

	// This librdkafka compresses only if it finds certain old request versions advertised.
	line := strings.Repeat("compressible ", 50)
	codecs := []string{"none", "gzip", "snappy", "lz4", "zstd"}
	for _, codec := range codecs {
		kcat(line+"\n", "-P -X enable.idempotence=true -z "+codec+" -t "+topic)
	}
	equal(t, "the codecs as stored", fmt.Sprint(storedCodecs(t, c, topic, len(codecs))), "[0 1 2 3 4]")
	kcat("in a transaction\n", "-P -X transactional.id="+topic+" -t "+topic)
	shows(t, c, topic, 0, append(slices.Repeat([]string{line}, len(codecs)), "in a transaction")...)

	last := c.Read(t, topic)[0][5]
	h.Mentions(t, kcat("", fmt.Sprintf("-Q -t %s:0:%d", topic, last.Timestamp)), "offset 5")
	equal(t, "the tail", kcat("", "-C -e -q -o -3 -f %o, -t "+topic), "4,5,")
	member := "-G " + topic + " -q -f %o, -X auto.offset.reset=earliest "
	equal(t, "a member's records", kcat("", member+"-e "+topic), "0,1,2,3,4,5,")
	c.Produce(t, topic, 0, h.None, h.Numbered(0, 1)...)
	equal(t, "the next member's records", kcat("", member+"-c 1 "+topic), "7,")
}

// storedCodecs returns the codec of the batch that each of a topic's first n records is in.
func storedCodecs(t *testing.T, c *h.Cluster, topic string, n int) (codecs []int) {
	client, ctx := c.NewClient(t, kgo.ConsumeTopics(topic)), h.Context(t)
	defer client.Close()
	for len(codecs) < n {
		fetches := client.PollFetches(ctx)
		h.Check(t, fetches.Err())
		fetches.EachRecord(func(r *kgo.Record) { codecs = append(codecs, int(r.Attrs.CompressionType())) })
	}
	return codecs
}
