package harness

import (
	"os/exec"
	"slices"
	"strings"
)

var oldKafkaJVM = slices.Concat(QuickJVM, []string{"-Dorg.slf4j.simpleLogger.defaultLogLevel=warn", "-Dzookeeper.sasl.client=false"})

// java prepares a JVM with the options' release on its class path.
func (o KafkaOptions) java(t T, args ...string) *exec.Cmd {
	t.Helper()
	if o.Release == "" {
		return KafkaJava(t, args...)
	}
	Install(t, o.Release)
	return exec.Command(JDK("java"), append([]string{"-cp", Jars(t, Cache(o.Release))}, args...)...)
}

// StartOldKafka starts one node of Apache Kafka 2.8 on a ZooKeeper of its own. It can still store
// the message formats that came before record batches.
func StartOldKafka(t T, properties ...string) *Cluster {
	t.Helper()
	java := func(class string, settings ...string) *exec.Cmd {
		file := WriteFile(t, "server.properties", strings.Join(settings, "\n"))
		return KafkaOptions{Release: "kafka-2.8"}.java(t, slices.Concat(oldKafkaJVM, []string{class, file})...)
	}
	keeper := FreeAddr(t)
	host, port, _ := strings.Cut(keeper, ":")
	Spawn(t, java("org.apache.zookeeper.server.ZooKeeperServerMain",
		"clientPortAddress="+host, "clientPort="+port, "dataDir="+TempDir(t), "admin.enableServer=false", "forceSync=no",
	)).Await(t, "ZooKeeper to listen", func() error { return Listening(keeper) })

	n := &Node{Addr: FreeAddr(t), Dir: TempDir(t)}
	n.Command = func() *exec.Cmd {
		return java("kafka.Kafka", slices.Concat(quickProperties, []string{
			"broker.id=1", "zookeeper.connect=" + keeper, "listeners=PLAINTEXT://" + n.Addr, "log.dirs=" + n.Dir,
			"offsets.topic.replication.factor=1", "transaction.state.log.replication.factor=1", "transaction.state.log.min.isr=1",
		}, properties)...)
	}
	return StartCluster(t, false, n)
}
