package cluster

import (
	"math"

	"github.com/twmb/franz-go/pkg/kmsg"
)

// Setting describes one of Kafka's settings.
type Setting struct {
	Topic   string // its name on a topic, if topics have it
	Broker  string // its name on the broker, if the broker has it
	Default string
	Type    kmsg.ConfigType
	Static  bool // read once at start

	min, max float64
	choices  []string
	coarser  []coarser
}

// coarser is an older name for a broker setting, in a larger unit.
type coarser struct {
	name  string
	scale int64
}

const (
	never  = "9223372036854775807"
	minute = 60_000
	hour   = 60 * minute
)

func long(topic, broker, value string, least float64, older ...coarser) Setting {
	return Setting{Topic: topic, Broker: broker, Default: value, Type: kmsg.ConfigTypeLong, min: least, max: math.MaxInt64, coarser: older}
}

func integer(topic, broker, value string, least, most float64) Setting {
	return Setting{Topic: topic, Broker: broker, Default: value, Type: kmsg.ConfigTypeInt, min: least, max: most}
}

func oneOf(kind kmsg.ConfigType, topic, broker, value string, choices ...string) Setting {
	return Setting{Topic: topic, Broker: broker, Default: value, Type: kind, choices: choices}
}

func flag(topic, broker, value string) Setting {
	return oneOf(kmsg.ConfigTypeBoolean, topic, broker, value, "true", "false")
}

func static(s Setting) Setting {
	s.Static = true
	return s
}

func count(broker, value string, least float64) Setting {
	return static(integer("", broker, value, least, math.MaxInt32))
}

// Settings lists what topics and the broker accept, with Kafka's defaults.
var Settings = []Setting{
	oneOf(kmsg.ConfigTypeList, "cleanup.policy", "log.cleanup.policy", "delete", "delete", "compact"),
	oneOf(kmsg.ConfigTypeString, "compression.type", "compression.type", "producer",
		"producer", "uncompressed", "gzip", "snappy", "lz4", "zstd"),
	long("delete.retention.ms", "log.cleaner.delete.retention.ms", "86400000", 0),
	long("max.compaction.lag.ms", "log.cleaner.max.compaction.lag.ms", never, 1),
	integer("max.message.bytes", "message.max.bytes", "1048588", 0, math.MaxInt32),
	long("message.timestamp.after.max.ms", "log.message.timestamp.after.max.ms", "3600000", 0),
	long("message.timestamp.before.max.ms", "log.message.timestamp.before.max.ms", never, 0),
	oneOf(kmsg.ConfigTypeString, "message.timestamp.type", "log.message.timestamp.type", "CreateTime", "CreateTime", "LogAppendTime"),
	integer("min.insync.replicas", "min.insync.replicas", "1", 1, math.MaxInt32),
	{Topic: "min.cleanable.dirty.ratio", Broker: "log.cleaner.min.cleanable.ratio", Default: "0.5", Type: kmsg.ConfigTypeDouble, max: 1},
	long("min.compaction.lag.ms", "log.cleaner.min.compaction.lag.ms", "0", 0),
	long("retention.bytes", "log.retention.bytes", "-1", math.MinInt64),
	long("retention.ms", "log.retention.ms", "604800000", -1,
		coarser{"log.retention.minutes", minute}, coarser{"log.retention.hours", hour}),
	integer("segment.bytes", "log.segment.bytes", "1073741824", 1<<20, math.MaxInt32),
	long("segment.ms", "log.roll.ms", "604800000", 1, coarser{"log.roll.hours", hour}),

	// Applications and restores set these, so topics keep and report them. They
	// tune parts of Kafka that this broker does not have.
	integer("compression.gzip.level", "", "-1", -1, 9),
	integer("compression.lz4.level", "", "9", 1, 17),
	integer("compression.zstd.level", "", "3", -131072, 22),
	long("file.delete.delay.ms", "", "60000", 0),
	long("flush.messages", "", never, 1),
	long("flush.ms", "", never, 0),
	oneOf(kmsg.ConfigTypeList, "follower.replication.throttled.replicas", "", ""),
	integer("index.interval.bytes", "", "4096", 0, math.MaxInt32),
	oneOf(kmsg.ConfigTypeList, "leader.replication.throttled.replicas", "", ""),
	long("local.retention.bytes", "", "-2", -2),
	long("local.retention.ms", "", "-2", -2),
	flag("preallocate", "", "false"),
	flag("remote.log.copy.disable", "", "false"),
	flag("remote.log.delete.on.disable", "", "false"),
	oneOf(kmsg.ConfigTypeBoolean, "remote.storage.enable", "", "false", "false"),
	integer("segment.index.bytes", "", "10485760", 4, math.MaxInt32),
	long("segment.jitter.ms", "", "0", 0),
	flag("unclean.leader.election.enable", "", "false"),

	static(flag("", "auto.create.topics.enable", "true")),
	static(flag("", "auto.leader.rebalance.enable", "true")),
	count("broker.session.timeout.ms", "2000", 200),
	static(long("", "connections.max.idle.ms", "600000", 1)),
	static(integer("", "default.replication.factor", "1", 1, math.MaxInt16)),
	static(flag("", "delete.topic.enable", "true")),
	count("fetch.max.bytes", "57671680", 1024),
	count("group.consumer.heartbeat.interval.ms", "5000", 1),
	count("group.consumer.session.timeout.ms", "45000", 1),
	count("group.initial.rebalance.delay.ms", "0", 0),
	count("group.max.session.timeout.ms", "1800000", 1),
	count("group.max.size", "10000", 1),
	count("group.min.session.timeout.ms", "6000", 1),
	count("leader.imbalance.check.interval.seconds", "10", 1),
	static(long("", "log.cleaner.backoff.ms", "15000", 1)),
	static(long("", "log.retention.check.interval.ms", "300000", 1)),
	count("max.connections", "10000", 1),
	count("max.partitions", "200000", 1),
	count("num.partitions", "1", 1),
	count("offset.metadata.max.bytes", "4096", 0),
	count("offsets.retention.minutes", "10080", 1),
	count("producer.id.expiration.ms", "86400000", 1),
	static(long("", "queued.max.request.bytes", "268435456", 1<<20)),
	count("replica.lag.time.max.ms", "10000", 100),
	static(flag("", "replication.factor.ignore", "false")),
	count("socket.request.max.bytes", "104857600", 1024),
	count("transaction.max.timeout.ms", "900000", 1),
	count("transactional.id.expiration.ms", "604800000", 1),
}
