//go:build interop

package clients_test

import (
	"regexp"
	"strings"
	"testing"

	h "lifeboat/integration/harness"
)

// tool runs one of Kafka's tools, which must succeed, and returns what it printed with each run of
// blanks as one space.
func tool(t *testing.T, c *h.Cluster, class, input, args string) string {
	t.Helper()
	if !strings.HasPrefix(class, "kafka.") {
		class = "org.apache.kafka.tools." + class
	}
	cmd := h.KafkaTool(t, class, append([]string{"--bootstrap-server", c.Addr}, strings.Fields(args)...)...)
	cmd.Stdin = strings.NewReader(input)
	r := h.Spawn(t, cmd).Expect(t, 0)
	if trouble.MatchString(r.Output()) { // some tools exit 0 whatever happened
		t.Fatalf("%s %s:\n%s", class, args, r.Output())
	}
	return strings.Join(strings.Fields(r.Stdout), " ")
}

var trouble = regexp.MustCompile(`Exception|Error|ERROR`)

func TestTopicAndConfigTools(t *testing.T) {
	c, topic := broker(t), h.Name("tools")
	tool(t, c, "TopicCommand", "", "--create --partitions 2 --config retention.ms=123456789 --topic "+topic)
	tool(t, c, "TopicCommand", "", "--alter --partitions 3 --topic "+topic)
	tool(t, c, "kafka.admin.ConfigCommand", "", "--alter --add-config segment.ms=7654321 --delete-config retention.ms --topic "+topic)
	h.Mentions(t, tool(t, c, "TopicCommand", "", "--describe --topic "+topic), "PartitionCount: 3", "segment.ms=7654321", "Partition: 2 Leader:")

	overrides := tool(t, c, "kafka.admin.ConfigCommand", "", "--describe --topic "+topic)
	h.Mentions(t, overrides, "segment.ms=7654321 sensitive=false synonyms={DYNAMIC_TOPIC_CONFIG:segment.ms=7654321")
	equal(t, "overrides shown", strings.Count(overrides, "sensitive="), 1)
	h.Mentions(t, tool(t, c, "kafka.admin.ConfigCommand", "", "--describe --all --entity-type brokers"), "num.partitions=1")

	c.Fill(t, topic, 1, 5)
	h.Mentions(t, tool(t, c, "GetOffsetShell", "", "--topic "+topic), topic+":2:5")
	h.Mentions(t, tool(t, c, "LogDirsCommand", "", "--describe --topic-list "+topic), `"partition":"`+topic+`-2"`)
	tool(t, c, "TopicCommand", "", "--delete --topic "+topic)
	equal(t, "the deleted topic is listed", strings.Contains(tool(t, c, "TopicCommand", "", "--list"), topic), false)
}

func TestConsoleAndGroupTools(t *testing.T) {
	c := broker(t)
	topic := c.CreateTopic(t, h.Name("console"), 1)
	const groups = "consumer.group.ConsumerGroupCommand"
	consume := "--from-beginning --formatter-property print.key=true --group " + topic + " --topic " + topic
	tool(t, c, "ConsoleProducer", "a\t1\nb\t2\nc\t3\n", "--reader-property parse.key=true --topic "+topic)
	equal(t, "consumed", tool(t, c, "consumer.ConsoleConsumer", "", consume+" --max-messages 2"), "a 1 b 2")
	h.Mentions(t, tool(t, c, groups, "", "--describe --group "+topic), topic+" "+topic+" 0 2 3 1 ")
	h.Mentions(t, tool(t, c, groups, "", "--list --state"), topic+" Empty")
	tool(t, c, groups, "", "--reset-offsets --shift-by -1 --execute --group "+topic+" --topic "+topic)
	equal(t, "consumed after a reset", tool(t, c, "consumer.ConsoleConsumer", "", consume+" --max-messages 2"), "b 2 c 3")
	tool(t, c, groups, "", "--delete --group "+topic)
	equal(t, "commits of a deleted group", len(c.Commits(t, topic, topic)), 0)
}

func TestPerformanceTools(t *testing.T) {
	c := broker(t)
	topic := c.CreateTopic(t, h.Name("perf"), 3)
	h.Mentions(t, tool(t, c, "ProducerPerformance", "", "--num-records 20000 --record-size 200 --throughput -1 --topic "+topic), "20000 records sent")
	equal(t, "records written", c.Total(t, topic), 20000)
	h.Mentions(t, tool(t, c, "ConsumerPerformance", "", "--num-records 20000 --timeout 60000 --topic "+topic), ", 20000, ")
}
