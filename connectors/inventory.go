package connectors

import (
	"encoding/base64"
	"fmt"
	"strings"
	"time"

	"lifeboat/internal/kafkaclient"
)

// An Inventory is what a source holds at one moment.
type Inventory struct {
	// ClusterID names the Kafka cluster that the records first came from.
	ClusterID string
	// Time is when taking the inventory began.
	Time time.Time
	// Topics are sorted by name.
	Topics []Topic
	// Groups have their commits read before the topics' ends and not clamped to
	// them. Only a [Copier] is given groups.
	Groups []Group
	// ACLs are all of the cluster's rules. Only a [Copier] is given them, and
	// ACLsErr says why if the cluster has rules that could not be read.
	ACLs    []ACL
	ACLsErr error

	// Cluster is how to reach the source, Include and Exclude are its topic
	// patterns and IncludeGroups its group patterns, if the source is a live cluster.
	Cluster                         *kafkaclient.Config
	Include, Exclude, IncludeGroups Patterns

	// Snapshot is the id of the snapshot described, if the source is a backup.
	Snapshot string
	// Selection spells out the filters that a backup source applies to records.
	// The same Snapshot and Selection always yield the same records.
	Selection string
	// View is the *backup.View that a backup source reads, which this package cannot name.
	View any
}

// A Topic is a topic's shape and settings.
type Topic struct {
	Name string
	// ID is zero before Kafka 2.8 and in sources that are not Kafka.
	ID                TopicID
	ReplicationFactor int16
	// Overrides are the configs set on the topic itself, and Inherited the
	// values in effect for the others. Only a [Copier] is given configs.
	Overrides, Inherited map[string]string
	// Partitions is indexed by partition number.
	Partitions []Span
}

// Config returns the value in effect for a topic config, or "" if unknown.
func (t *Topic) Config(name string) string {
	if v, ok := t.Overrides[name]; ok {
		return v
	}
	return t.Inherited[name]
}

// Compacted reports whether the log cleaner runs on the topic.
func (t *Topic) Compacted() bool { return strings.Contains(t.Config("cleanup.policy"), "compact") }

// A Span is the readable offsets of a partition: from Start up to but not including End.
type Span struct {
	Start, End int64
	// HighWatermark is above End while an open transaction holds readers back.
	HighWatermark int64
	// Unavailable is set when the partition had no leader to give its offsets.
	// That happens only in a run without an end, and the span is then not to be used.
	Unavailable bool
}

// A Group is a consumer group's commits on the inventory's topics.
type Group struct {
	Name    string
	Commits map[Partition]Commit
}

// A Commit is the next offset that a group will read.
type Commit struct {
	Offset   int64
	Metadata string
}

// An ACL is one access rule, spelled as Kafka's tools do: TOPIC, PREFIXED, READ, ALLOW.
type ACL struct {
	ResourceType string `json:"resource_type"`
	ResourceName string `json:"resource_name"`
	PatternType  string `json:"pattern_type"`
	Principal    string `json:"principal"`
	Host         string `json:"host"`
	Operation    string `json:"operation"`
	Permission   string `json:"permission"`
}

// A TopicID is Kafka's identity for one life of a topic.
type TopicID [16]byte

// String spells the id as Kafka's tools do.
func (id TopicID) String() string { return base64.RawURLEncoding.EncodeToString(id[:]) }

// MarshalText spells the id as Kafka's tools do.
func (id TopicID) MarshalText() ([]byte, error) { return []byte(id.String()), nil }

// UnmarshalText reads what MarshalText wrote.
func (id *TopicID) UnmarshalText(text []byte) error {
	raw, err := base64.RawURLEncoding.DecodeString(string(text))
	if err != nil || len(raw) != len(id) {
		return fmt.Errorf("%q is not a topic id", text)
	}
	copy(id[:], raw)
	return nil
}

// StateTopic is where Lifeboat keeps its checkpoints in a target cluster. No source reads it.
const StateTopic = "_lifeboat_state"
