package console

import (
	"context"
	"errors"

	"lifeboat/broker"
	"lifeboat/internal/config"
	"lifeboat/internal/engine"
	"lifeboat/internal/kafkaclient"
)

// A LoneBroker is a [Daemon] that has one embedded cluster and no pipelines.
type LoneBroker struct {
	// Config has the http section, and the cluster under Name.
	Config *config.Config
	Name   string
	Broker *broker.Broker
}

// Overview has no pipelines.
func (l LoneBroker) Overview() engine.Overview { return engine.Overview{Config: l.Config} }

// Canvass has nobody to ask.
func (LoneBroker) Canvass(context.Context) {}

// Current returns the config, which never changes.
func (l LoneBroker) Current() *config.Config { return l.Config }

// Cluster returns how to reach the broker.
func (l LoneBroker) Cluster(string) (kafkaclient.Config, error) {
	return l.Config.Clusters[l.Name].At(l.Broker.Addr()), nil
}

// Brokers returns the broker.
func (l LoneBroker) Brokers() map[string]*broker.Broker {
	return map[string]*broker.Broker{l.Name: l.Broker}
}

// History is empty.
func (LoneBroker) History(string) engine.History { return engine.History{} }

// Control refuses.
func (LoneBroker) Control(string, engine.Action) error {
	return errors.New("a broker has no pipelines")
}

func putBroker(m meter, s broker.Stats) {
	m.put("received_bytes_total", "Bytes of records that the node has taken in.", float64(s.BytesIn))
	m.put("sent_bytes_total", "Bytes of records that the node has served.", float64(s.BytesOut))
	m.put("received_records_total", "Records that the node has taken in.", float64(s.RecordsIn))
	m.put("requests_total", "Requests that the node has handled.", float64(s.Requests))
	m.put("connections", "Open client connections.", float64(s.Connections))
	m.put("syncs_total", "Times that the node has waited for its disk.", float64(s.Syncs))
	m.put("sync_seconds_total", "Time that the node has waited for its disk.", s.SyncTime.Seconds())
	m.put("stored_bytes", "The size of the node's logs.", float64(s.StoredBytes))
	m.put("replicas", "Partitions that the node holds.", float64(s.Replicas))
	m.put("leaders", "Partitions that the node leads.", float64(s.Leading))
	m.put("nodes", "Nodes of the cluster.", float64(s.Nodes))
	m.put("live_nodes", "Nodes of the cluster that are up.", float64(s.LiveNodes))
	m.put("topics", "Topics of the cluster.", float64(s.Topics))
	m.put("partitions", "Partitions of the cluster.", float64(s.Partitions))
	m.put("under_replicated_partitions", "Partitions with a replica that is out of sync.", float64(s.UnderReplicated))
	m.put("under_min_isr_partitions", "Partitions with too few replicas in sync to take acks=all writes.", float64(s.UnderMinISR))
	m.put("offline_partitions", "Partitions without a leader.", float64(s.Offline))
}
