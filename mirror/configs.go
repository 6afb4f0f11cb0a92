package mirror

import (
	"maps"
	"math"
	"slices"
	"strconv"
	"strings"
	"time"

	"lifeboat/connectors"
	"lifeboat/mirror/state"
)

const (
	cleanupPolicy  = "cleanup.policy"
	retentionMs    = "retention.ms"
	retentionBytes = "retention.bytes"
	maxBatchBytes  = "max.message.bytes"
	segmentBytes   = "segment.bytes"
	minInSync      = "min.insync.replicas"

	unlimited = "9223372036854775807"
)

// configs are a topic's settings by name.
type configs map[string]string

var (
	// asWritten makes Kafka store batches as they come.
	asWritten = configs{
		"compression.type":                    "producer",
		"message.timestamp.type":              "CreateTime",
		"message.timestamp.after.max.ms":      unlimited,
		"message.timestamp.before.max.ms":     unlimited,
		"message.timestamp.difference.max.ms": unlimited,
	}
	// keepAll stops retention and compaction.
	keepAll = configs{cleanupPolicy: "delete", retentionMs: "-1", retentionBytes: "-1"}

	// essential are the settings whose value in effect is copied even when the
	// source has it from a broker default. It covers all that is ever held back.
	essential = slices.Concat(slices.Sorted(maps.Keys(asWritten)), slices.Sorted(maps.Keys(keepAll)),
		[]string{maxBatchBytes, "delete.retention.ms", "min.compaction.lag.ms", "max.compaction.lag.ms"})
)

// describesHardware reports whether a setting is about the source's brokers and not about the topic.
func describesHardware(name string) bool {
	return slices.ContainsFunc([]string{
		"leader.replication.throttled.", "follower.replication.throttled.", "confluent.placement.", "confluent.tier.",
		"remote.", "local.retention.", "redpanda.remote.", "message.format.version",
	}, func(prefix string) bool { return strings.HasPrefix(name, prefix) })
}

// finalConfigs returns the overrides that make a target topic behave like its
// source, and those of the source that the target does not know. defaults has
// every setting that it knows, with "" where its default is unknown.
func finalConfigs(source *connectors.Topic, defaults configs, replicas int) (final configs, unknown []string) {
	final = configs{}
	for name, value := range source.Overrides {
		_, known := defaults[name]
		switch {
		case describesHardware(name), name == minInSync && number(value, 0) > int64(replicas):
		case known:
			final[name] = value
		default:
			unknown = append(unknown, name)
		}
	}
	for _, name := range essential {
		fallback, known := defaults[name]
		if value := source.Config(name); known && value != "" && value != fallback {
			final[name] = value
		}
	}
	slices.Sort(unknown)
	return final, unknown
}

// with returns c overlaid by those of more that the target knows.
func (c configs) with(more, defaults configs) configs {
	sum := configs{}
	maps.Copy(sum, c)
	for name, value := range more {
		if _, known := defaults[name]; known {
			sum[name] = value
		}
	}
	return sum
}

// effective returns a setting's value in effect on a topic with the overrides c.
func (c configs) effective(name string, defaults configs) string {
	if value, ok := c[name]; ok {
		return value
	}
	return defaults[name]
}

// batchLimit returns the largest batch that a topic with the overrides c accepts.
func (c configs) batchLimit(defaults configs) int64 {
	const kafkaDefault = 1<<20 + 12
	return min(number(c.effective(maxBatchBytes, defaults), kafkaDefault), number(c[segmentBytes], math.MaxInt32))
}

// roomFor returns the settings to raise so that a topic with the overrides c accepts a batch of size bytes.
func (c configs) roomFor(size int64, defaults configs) configs {
	raised := configs{}
	for _, name := range []string{maxBatchBytes, segmentBytes} {
		if number(c.effective(name, defaults), math.MaxInt32) < size {
			raised[name] = strconv.FormatInt(size, 10)
		}
	}
	return raised
}

// edits returns what turns the overrides current into wanted: a value to set,
// or nil to remove. Overrides that are neither essential nor were copied before
// are somebody else's and stay.
func edits(current, wanted, before configs) map[string]*string {
	changes := map[string]*string{}
	for name, value := range wanted {
		if have, ok := current[name]; !ok || have != value {
			changes[name] = &value
		}
	}
	for name := range current {
		_, keep := wanted[name]
		if _, ours := before[name]; !keep && (ours || slices.Contains(essential, name)) {
			changes[name] = nil
		}
	}
	return changes
}

// expiring returns the retention settings under which a topic with the
// overrides c would soon delete some of what was copied into its partitions.
func (c configs) expiring(partitions []state.Progress, defaults configs, now time.Time) (names []string) {
	if policy := c.effective(cleanupPolicy, defaults); policy != "" && !strings.Contains(policy, "delete") {
		return nil
	}
	age, size := number(c.effective(retentionMs, defaults), -1), number(c.effective(retentionBytes, defaults), -1)
	margin := min(time.Hour.Milliseconds(), age/2)
	if age >= 0 && slices.ContainsFunc(partitions, func(p state.Progress) bool {
		return p.Oldest > 0 && now.UnixMilli()-p.Oldest > age-margin
	}) {
		names = append(names, retentionMs)
	}
	if size >= 0 && slices.ContainsFunc(partitions, func(p state.Progress) bool { return p.Bytes > size }) {
		names = append(names, retentionBytes)
	}
	return names
}

func number(text string, fallback int64) int64 {
	n, err := strconv.ParseInt(text, 10, 64)
	if err != nil {
		return fallback
	}
	return n
}
