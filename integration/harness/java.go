package harness

import (
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
)

var javaVersion = regexp.MustCompile(`JAVA_VERSION="(\d+)`)

// JDK returns the path of a program, such as "java" or "javac", from the newest JDK at hand.
func JDK(program string) string {
	homes, _ := filepath.Glob("/usr/lib/jvm/*")
	best, path := 0, program
	for _, home := range append(homes, os.Getenv("JAVA_HOME")) {
		release, _ := os.ReadFile(filepath.Join(home, "release"))
		match := javaVersion.FindSubmatch(release)
		if match == nil || !exists(filepath.Join(home, "bin", program)) {
			continue
		}
		if version, _ := strconv.Atoi(string(match[1])); version > best {
			best, path = version, filepath.Join(home, "bin", program)
		}
	}
	return path
}

// QuickJVM are flags that trade a JVM's peak speed for a cheap start. Benchmarks do not use them.
var QuickJVM = []string{"-XX:TieredStopAtLevel=1", "-XX:+UseSerialGC", "-XX:-UsePerfData", "-Xms128m", "-Xmx768m"}

// Jars joins the jars of a folder into a class path. Their order is fixed, as class-data sharing needs.
func Jars(t T, dir string) string {
	t.Helper()
	jars, err := filepath.Glob(filepath.Join(dir, "*.jar"))
	Check(t, err)
	return strings.Join(jars, string(os.PathListSeparator))
}

// KafkaJava prepares a JVM with Apache Kafka on its class path. The arguments are JVM flags, a
// class and its arguments.
func KafkaJava(t T, args ...string) *exec.Cmd {
	t.Helper()
	Install(t, "kafka")
	return exec.Command(JDK("java"), append([]string{"-cp", Jars(t, Cache(kafkaRelease))}, args...)...)
}

// KafkaTool prepares one of Kafka's tools, such as "org.apache.kafka.tools.DumpLogSegments", with
// the flags for a cheap start.
func KafkaTool(t T, class string, args ...string) *exec.Cmd {
	t.Helper()
	return KafkaJava(t, append(append(quickKafkaJVM(t), class), args...)...)
}

func quickKafkaJVM(t T) []string {
	return append([]string{"-Xlog:disable", "-XX:SharedArchiveFile=" + classArchive(t)}, QuickJVM...)
}

// classArchive holds the classes that a working broker loads, parsed and verified. That makes a
// start cheaper. A JVM that cannot use it starts without.
func classArchive(t T) string {
	jdk := filepath.Base(filepath.Dir(filepath.Dir(JDK("java"))))
	return Cached(t, kafkaRelease+"-"+jdk+".jsa", func(path string) {
		c := StartKafka(t, KafkaOptions{JVM: append([]string{"-XX:ArchiveClassesAtExit=" + path}, QuickJVM...)})
		topic := c.CreateTopic(t, "training", 1)
		c.BeginTransaction(t).Produce(t, topic, 0, Numbered(0, 1)...).Commit(t)
		c.Commit(t, "training", topic, 0, 1)
		c.Config(t, topic)
		c.Nodes[0].Stop(t)
	})
}
