package connectors

import "context"

// A Prober is a source or sink that `lifeboat check --connect` can try out. It
// is not open, Close follows, and a probe must not disturb a running pipeline.
type Prober interface {
	// Probe reports what would stop a run, and what to change.
	Probe(ctx context.Context) error
}

// A Demander is a source or sink that uses a cluster. The source is asked first.
type Demander interface {
	// Demand adds the rights that a run would need. A source also says what it would read.
	Demand(ctx context.Context, d *Demands) error
}

// Demands is what a pipeline would read, and the rights that it needs for that.
type Demands struct {
	Topics, Groups []string
	Rights         []Right
}

// A Resource is a kind of thing that Kafka's ACLs protect, spelled as the flags of kafka-acls are.
type Resource string

// The resources.
const (
	TopicResource   Resource = "topic"
	GroupResource   Resource = "group"
	ClusterResource Resource = "cluster"
	// TransactionResource also needs the cluster to offer transactions.
	TransactionResource Resource = "transactional-id"
)

// A Right is some operations, such as Read, on some resources of a cluster.
type Right struct {
	Cluster    string
	Resource   Resource
	Names      []string
	Operations []string
	// Without says what a run does that lacks the right. If it is empty, the run fails.
	Without string
	// NotBundled is set if the bundled broker does not call for the right.
	NotBundled bool
}

// Need adds a right that a run cannot do without.
func (d *Demands) Need(cluster string, resource Resource, names []string, operations ...string) {
	d.Rights = append(d.Rights, Right{Cluster: cluster, Resource: resource, Names: names, Operations: operations})
}

// Claims returns the name under which each of a pipeline's shards fences.
func (e *Env) Claims(name func(Shard) string) (claims []string) {
	for i := range max(e.Shard.Count, 1) {
		claims = append(claims, name(Shard{Index: i, Count: e.Shard.Count}))
	}
	return claims
}
