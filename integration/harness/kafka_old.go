package harness

import (
	"os/exec"
	"slices"
	"strings"
)

// StartOldKafka starts one node of Apache Kafka 2.8 on a ZooKeeper of its own. It can still store
// the message formats that came before record batches.
func StartOldKafka(t T, properties ...string) *Cluster {
	t.Helper()
	Install(t, "kafka-2.8")
	java := func(class string, settings ...string) *exec.Cmd {
		return exec.Command(JDK("java"), slices.Concat(QuickJVM, []string{
			"-Dorg.slf4j.simpleLogger.defaultLogLevel=warn", "-Dzookeeper.sasl.client=false", "-cp", Jars(t, Cache("kafka-2.8")),
			class, WriteFile(t, "server.properties", strings.Join(settings, "\n")),
		})...)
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
