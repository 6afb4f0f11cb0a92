package engine

import (
	"errors"
	"fmt"
	"maps"

	"lifeboat/connectors"
)

var errLocalPositions = errors.New("the sink stores no positions, and a file on this worker would not pass to the next; set `group` on the kafka source, or remove `shards`")

// observe has a monitor follow the pipeline.
func (p *Pipeline) observe(m *monitor) {
	p.monitor = m
	tell := p.Env.Report.OnAdd
	p.Env.Report.OnAdd = func(f connectors.Finding) {
		if m.found(f); tell != nil {
			tell(f)
		}
	}
}

// checkShards reports why a sink cannot be written by several shards.
func checkShards(shard connectors.Shard, sink connectors.Sink, name string) error {
	if shard.Whole() {
		return nil
	}
	if shardable, ok := sink.(connectors.Shardable); ok {
		return shardable.CheckShards()
	}
	return fmt.Errorf("a %s sink cannot be cut into shards; with `shards: 1` one worker runs it while the others stand by", name)
}

// owned drops the partitions of other shards.
func owned(starts connectors.Positions, shard connectors.Shard) connectors.Positions {
	if !shard.Whole() {
		starts = maps.Clone(starts)
		maps.DeleteFunc(starts, func(p connectors.Partition, _ connectors.Position) bool { return !shard.Owns(p) })
	}
	return starts
}

// heldBack returns the partitions that are not being stored, each with the reason.
func (a *attempt) heldBack() map[connectors.Partition]string {
	held := map[connectors.Partition]string{}
	if holder, ok := a.Sink.(connectors.Holder); ok {
		maps.Copy(held, holder.HeldBack())
	}
	a.halts.mu.Lock()
	defer a.halts.mu.Unlock()
	for p := range a.halts.stopped {
		held[p] = "stopped at a bad record"
	}
	return held
}
