package harness

import (
	"cmp"
	"crypto/rand"
	"encoding/hex"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
)

const kafkaRelease = "kafka-4.3.1"

// KafkaOptions describe a cluster of Apache Kafka. The zero value is one node that starts cheaply.
type KafkaOptions struct {
	Release    string // "kafka-3.9", or by default the newest
	Nodes      int
	Properties []string // "name=value", overriding the harness's own
	Features   []string // "name=level", such as "transaction.version=0"
	Secure     bool     // add TLS, mutual TLS and SASL listeners to a single node
	JVM        []string // flags in place of those for a cheap start
	Dir        string   // data that outlives the cluster and is reused; by default a temporary folder
	Stock      bool     // leave out the properties that make tests quick
}

// SourceRetentionMs is the default retention of [Source], 30 days. That of [Target] is Kafka's 7.
const SourceRetentionMs = 30 * 24 * 60 * 60 * 1000

// Source and Target are two single nodes of Apache Kafka for the whole package of tests.
var (
	Source = Shared(func(t T) *Cluster {
		return StartKafka(t, KafkaOptions{Properties: []string{fmt.Sprint("log.retention.ms=", SourceRetentionMs)}})
	})
	Target = Shared(func(t T) *Cluster { return StartKafka(t, KafkaOptions{}) })
)

// quickProperties make retention, compaction and groups act within a second.
var quickProperties = []string{
	"log.initial.task.delay.ms=100",
	"log.retention.check.interval.ms=500",
	"log.cleaner.backoff.ms=200",
	"log.cleaner.dedupe.buffer.size=4194304",
	"log.segment.delete.delay.ms=1000",
	"group.initial.rebalance.delay.ms=0",
	"offsets.topic.num.partitions=3",
	"transaction.state.log.num.partitions=3",
	"num.network.threads=2",
	"num.io.threads=4",
}

// StartKafka starts Apache Kafka, each node both broker and controller.
func StartKafka(t T, o KafkaOptions) *Cluster {
	t.Helper()
	if o.JVM == nil && o.Release != "" {
		o.JVM = oldKafkaJVM
	} else if o.JVM == nil {
		o.JVM = quickKafkaJVM(t)
	}
	if o.Dir == "" {
		o.Dir = TempDir(t)
	}
	o.Nodes = cmp.Or(o.Nodes, 1)
	var secure *Secure
	if o.Secure {
		secure = newSecure(t)
	}
	c := StartCluster(t, false, kafkaNodes(t, o, secure)...)
	if c.Secure = secure; secure != nil {
		secure.addSCRAMUser(t, c)
	}
	return c
}

func kafkaNodes(t T, o KafkaOptions, secure *Secure) []*Node {
	var controllers, voters []string
	for i := range o.Nodes {
		controllers = append(controllers, FreeAddr(t))
		voters = append(voters, fmt.Sprintf("%d@%s", i+1, controllers[i]))
	}
	clusterID := newUUID()
	var nodes []*Node
	for i := range o.Nodes {
		n := &Node{Addr: FreeAddr(t), Dir: filepath.Join(o.Dir, fmt.Sprint("node", i+1))}
		if !exists(n.Dir) {
			format(t, n.Dir, clusterID, i+1, o)
		}
		listeners := "PLAINTEXT://" + n.Addr + secure.listeners()
		properties := append(nodeProperties(i+1, n.Dir, listeners, controllers[i], voters), secure.properties()...)
		if !o.Stock {
			properties = append(properties, quickProperties...)
		}
		file := WriteFile(t, "server.properties", strings.Join(append(properties, o.Properties...), "\n"))
		args := append(append([]string{}, o.JVM...), "kafka.Kafka", file)
		n.Command = func() *exec.Cmd { return o.java(t, args...) }
		nodes = append(nodes, n)
	}
	return nodes
}

func nodeProperties(id int, dir, listeners, controller string, voters []string) []string {
	copies := min(len(voters), 3)
	return []string{
		"process.roles=broker,controller",
		fmt.Sprint("node.id=", id),
		"log.dirs=" + dir,
		"listeners=" + listeners + ",CONTROLLER://" + controller,
		"advertised.listeners=" + listeners,
		"controller.listener.names=CONTROLLER",
		"controller.quorum.voters=" + strings.Join(voters, ","),
		fmt.Sprint("default.replication.factor=", copies),
		fmt.Sprint("offsets.topic.replication.factor=", copies),
		fmt.Sprint("transaction.state.log.replication.factor=", copies),
		fmt.Sprint("transaction.state.log.min.isr=", min(copies, 2)),
	}
}

// format does what Kafka's storage tool does, without a JVM: it copies a folder that the tool once
// made, and gives it an identity of its own.
func format(t T, dir, clusterID string, node int, o KafkaOptions) {
	name := strings.Join(append([]string{cmp.Or(o.Release, kafkaRelease), "formatted"}, o.Features...), "-")
	template := Cached(t, name, func(path string) {
		properties := nodeProperties(1, path, "PLAINTEXT://127.0.0.1:1", "127.0.0.1:2", []string{"1@127.0.0.1:2"})
		args := []string{"kafka.tools.StorageTool", "format", "-t", clusterID,
			"-c", WriteFile(t, "format.properties", strings.Join(properties, "\n"))}
		for _, feature := range o.Features {
			args = append(args, "--feature", feature)
		}
		Build(t, o.java(t, args...))
	})
	Check(t, os.CopyFS(dir, os.DirFS(template)))
	meta := fmt.Sprintf("version=1\ncluster.id=%s\nnode.id=%d\ndirectory.id=%s\n", clusterID, node, newUUID())
	Check(t, os.WriteFile(filepath.Join(dir, "meta.properties"), []byte(meta), 0o600))
}

// newUUID returns 16 bytes in Kafka's base64 form; the last digit holds only two bits.
func newUUID() string {
	random := make([]byte, 11)
	_, _ = rand.Read(random) // never fails
	return hex.EncodeToString(random)[:21] + "A"
}
