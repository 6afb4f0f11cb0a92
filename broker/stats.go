package broker

import (
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"lifeboat/broker/cluster"
)

// Stats describes a broker now. The counts of bytes, records, requests and syncs run from its start.
type Stats struct {
	Node             int32
	Nodes, LiveNodes int
	Connections      int
	// These cover the whole cluster, without the broker's own topic.
	Topics, Partitions int
	// These cover the whole cluster, the broker's own topic included.
	UnderReplicated, UnderMinISR, Offline int
	// These are this node's.
	Replicas, Leading                                          int
	StoredBytes, BytesIn, BytesOut, RecordsIn, Requests, Syncs int64
	SyncTime                                                   time.Duration
}

// Placement says where a partition is. Leader is -1 while it is offline.
type Placement struct {
	Topic             string
	Partition, Leader int32
	Replicas, ISR     []int32
}

type counters struct{ connections, bytesIn, bytesOut, recordsIn, requests atomic.Int64 }

// Stats takes time in proportion to the number of partitions.
func (b *Broker) Stats() Stats {
	v, c := b.view.Load(), &b.counters
	s := Stats{
		Node: b.node, Nodes: len(v.Nodes), Connections: int(c.connections.Load()),
		BytesIn: c.bytesIn.Load(), BytesOut: c.bytesOut.Load(), RecordsIn: c.recordsIn.Load(), Requests: c.requests.Load(),
	}
	s.Syncs, s.SyncTime = b.store.Syncs()
	s.LiveNodes = len(slices.DeleteFunc(v.NodeIDs(), func(id int32) bool { return !v.Live(id) }))
	for _, t := range v.byID {
		if !t.internal() {
			s.Topics, s.Partitions = s.Topics+1, s.Partitions+len(t.placements)
		}
		minISR := v.MinISR(t.Topic)
		for i := range t.placements {
			s.count(&t.placements[i], minISR)
		}
	}
	for _, r := range v.replicas() {
		s.Replicas, s.StoredBytes = s.Replicas+1, s.StoredBytes+r.Log.Size()
	}
	return s
}

func (s *Stats) count(p *cluster.Placement, minISR int) {
	if len(p.ISR) < len(p.Replicas) {
		s.UnderReplicated++
	}
	if len(p.ISR) < p.MinISR(minISR) {
		s.UnderMinISR++
	}
	switch p.Leader {
	case cluster.NoLeader:
		s.Offline++
	case s.Node:
		s.Leading++
	}
}

// Placements returns every partition's, by topic and partition.
func (b *Broker) Placements() []Placement {
	var all []Placement
	for name, placements := range b.metadata().Placements {
		for i, p := range placements {
			all = append(all, Placement{name, int32(i), p.Leader, slices.Clone(p.Replicas), slices.Clone(p.ISR)})
		}
	}
	slices.SortStableFunc(all, func(a, b Placement) int { return strings.Compare(a.Topic, b.Topic) })
	return all
}
