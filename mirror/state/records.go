package state

import (
	"fmt"
	"net/url"
	"strconv"
	"time"

	"lifeboat/connectors"
	"lifeboat/mirror/offsetmap"
)

// version starts every key. A store that meets a later one refuses to go on.
const version = "v1/"

const chunkKind = "map"

// A Key names a record whose value is a T in JSON.
type Key[T any] string

func key(kind string, parts ...string) string {
	for _, part := range parts {
		kind += "/" + url.PathEscape(part)
	}
	return version + kind
}

// TopicKey names the record of a target topic.
func TopicKey(topic string) Key[Topic] { return Key[Topic](key("topic", topic)) }

// PartitionKey names the record of a target partition.
func PartitionKey(topic string, index int32) Key[Partition] {
	return Key[Partition](key("partition", topic, strconv.Itoa(int(index))))
}

func chunkKey(topic string, index int32, number int64) string {
	return key(chunkKind, topic, strconv.Itoa(int(index)), strconv.FormatInt(number, 10))
}

// CommitKey names the record of a group's commit on a target partition.
func CommitKey(p connectors.Partition, group string) Key[Commit] {
	return Key[Commit](key("commit", p.Topic, strconv.Itoa(int(p.Index)), group))
}

// RunKey names the record of the process that last started a mirror, or one of its shards.
func RunKey(claim string) Key[Run] { return Key[Run](key("run", claim)) }

// BeatKey names the record of a mirror's last look at its source, or a shard's.
func BeatKey(claim string) Key[Beat] { return Key[Beat](key("beat", claim)) }

// SpareKey names the record that says that a spare transactional id has been used.
func SpareKey(id string) Key[bool] { return Key[bool](key("spare", id)) }

// FailoverKey names the record that fences a mirror.
func FailoverKey(pipeline string) Key[Failover] { return Key[Failover](key("failover", pipeline)) }

// ACLKey names the record of the ACLs that a mirror has copied.
func ACLKey(pipeline string) Key[ACLs] { return Key[ACLs](key("acls", pipeline)) }

// A Topic says whose copy a target topic is. It counts only while ID is the topic's.
type Topic struct {
	Pipeline string             `json:"pipeline"`
	ID       connectors.TopicID `json:"id"`
	// Ready is false while a mirror is still creating the topic.
	Ready bool `json:"ready"`
	// Serial rises each time that a copy into the topic starts afresh. Partition
	// and group records with another serial are void.
	Serial     int64 `json:"serial"`
	Partitions int32 `json:"partitions"`
	// Floor is where each partition ended when the copy began, if not all at 0.
	Floor []int64 `json:"floor,omitempty"`
	// Original is set when the bundled broker keeps the source's offsets, raised by Floor.
	Original bool `json:"original,omitempty"`

	SourceCluster string             `json:"source_cluster"`
	SourceTopic   string             `json:"source_topic"`
	SourceID      connectors.TopicID `json:"source_id"`
	// Via lists the clusters that the records passed through before the source.
	Via []string `json:"via,omitempty"`
	// Configs are the overrides that the topic has once nothing is held back.
	Configs map[string]string `json:"configs,omitempty"`

	// Plan is set for a restore.
	Plan *Plan `json:"plan,omitempty"`
	// Round counts the failbacks that led to this copy.
	Round int `json:"round,omitempty"`
	// Continues is set when a failback goes on from records that both sides share.
	Continues bool `json:"continues,omitempty"`
	// Replaces is set until a resync has deleted the records below Floor.
	Replaces bool `json:"replaces,omitempty"`
	// Done is set when the restore has ended, or the mirror has failed over.
	Done       bool      `json:"done,omitempty"`
	FailedOver time.Time `json:"failed_over,omitzero"`
}

// FloorOf returns where a partition ended when the copy began.
func (t *Topic) FloorOf(index int32) int64 {
	if int(index) < len(t.Floor) {
		return t.Floor[index]
	}
	return 0
}

// A Plan fixes which records a restore writes.
type Plan struct {
	Snapshot  string `json:"snapshot"`
	Selection string `json:"selection,omitempty"`
	Transform string `json:"transform,omitempty"`
	// Spans is a digest of the topic's offsets in the snapshot.
	Spans string `json:"spans,omitempty"`
}

// Progress is how far a partition has been copied. The bundled broker keeps it
// with the data, and its copy then overrules the state topic's.
type Progress struct {
	Serial   int64               `json:"serial"`
	Position connectors.Position `json:"position,omitzero"`
	// End is the target offset that corresponds to Position.
	End int64 `json:"end"`
	// Marked is set when the marker of a transaction of ours follows End.
	Marked bool `json:"marked,omitempty"`
	// Tail is the offsets just below End that hold no record.
	Tail int64 `json:"tail,omitempty"`
	// Oldest and Newest are the least and greatest of the batches' latest timestamps.
	Oldest int64 `json:"oldest,omitempty"`
	Newest int64 `json:"newest,omitempty"`
	Bytes  int64 `json:"bytes,omitempty"`
	// NullKeys counts records without a key in a compacted topic.
	NullKeys int64 `json:"null_keys,omitempty"`
	// Gaps are the latest ranges that the source lost before they were copied.
	Gaps []connectors.Break `json:"gaps,omitempty"`
}

// A Partition is the checkpoint of one target partition.
type Partition struct {
	Progress
	Map offsetmap.Map `json:"map,omitzero"`

	// SourceStart and SourceEnd are the source's offsets when the mirror last looked.
	SourceStart int64 `json:"source_start,omitempty"`
	SourceEnd   int64 `json:"source_end,omitempty"`
	// Complete is an earlier time at which the copy held all that the source did.
	Complete time.Time `json:"complete,omitzero"`
	// Stuck says why the partition is not being copied for now.
	Stuck string `json:"stuck,omitempty"`
	// Stopped says why it will not be copied until it is resynced.
	Stopped string `json:"stopped,omitempty"`
	// Stranded is the target's offsets that the source of a failback never got.
	Stranded *Range `json:"stranded,omitempty"`
}

// A Range is the offsets from From up to but not including To.
type Range struct {
	From int64 `json:"from"`
	To   int64 `json:"to"`
}

func (r Range) String() string { return fmt.Sprintf("%d to %d", r.From, r.To-1) }

// A Commit is recorded before it is sent, so the target holds either Sent or
// Replaced unless somebody else has committed since.
type Commit struct {
	Serial   int64  `json:"serial"`
	Source   int64  `json:"source"`
	Metadata string `json:"metadata,omitempty"`
	Sent     int64  `json:"sent"`
	Replaced int64  `json:"replaced"`
}

// A Run is the process that last started a mirror, and the mirror's settings.
type Run struct {
	// ID is empty once the shard has been retired by a change in their number.
	ID       string `json:"id"`
	Pipeline string `json:"pipeline"`
	// Shards is the pipeline's number of them, or 0 once this one is retired and fenced.
	Shards        int      `json:"shards"`
	SourceCluster string   `json:"source_cluster"`
	Include       []string `json:"include,omitempty"`
	Exclude       []string `json:"exclude,omitempty"`
	Groups        []string `json:"groups,omitempty"`
	Transform     string   `json:"transform,omitempty"`
	// Sink holds the keys of the sink's config that shape the copy.
	Sink map[string]any `json:"sink"`
	// TransactionalID is empty if the mirror uses no transactions.
	TransactionalID string `json:"transactional_id,omitempty"`
	// Leased is set if the target cannot fence the process, which then writes only
	// for a moment after it has seen that this record is still its own.
	Leased bool `json:"leased,omitempty"`
}

// A Beat is a mirror's last look at its source.
type Beat struct {
	// Shards tells which partitions it is about.
	Shards int       `json:"shards"`
	Seen   time.Time `json:"seen"`
	// Halted holds the target topics that are not being followed.
	Halted map[string]Halt `json:"halted,omitempty"`
}

// A Halt says why a topic is not being followed, and when it last was.
type Halt struct {
	Reason string    `json:"reason"`
	Seen   time.Time `json:"seen,omitzero"`
	// Failed is set unless the topic is simply gone from the source.
	Failed bool `json:"failed,omitempty"`
}

// SeenOf returns when the source ends of a topic's partitions were last read.
func (b *Beat) SeenOf(topic string) time.Time {
	if halt, ok := b.Halted[topic]; ok {
		return halt.Seen
	}
	return b.Seen
}

// A Failover fences a mirror for good.
type Failover struct {
	Time time.Time `json:"time"`
	// Round is the highest of its topics' rounds.
	Round int `json:"round,omitempty"`
	// Done is false until groups and configs are in place.
	Done bool `json:"done"`
}

// ACLs are the bindings that a mirror keeps at the target.
type ACLs struct {
	// Created are the ones that it made, and removes when the source does.
	Created []connectors.ACL `json:"created,omitempty"`
	// Held are the grants to write, which wait for the failover.
	Held []connectors.ACL `json:"held,omitempty"`
}
