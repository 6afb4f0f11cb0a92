package state

import (
	"maps"
	"strconv"

	"lifeboat/connectors"
)

// OwnerKey names the record of the process that last started a pipeline's kafka sink.
func OwnerKey(pipeline string) Key[string] { return Key[string](key("owner", pipeline)) }

// Shards is how many shards a pipeline's kafka sink is written by.
type Shards struct {
	Count int `json:"count"`
	// Unfenced is an earlier count whose writers may still be running.
	Unfenced int `json:"unfenced,omitempty"`
}

// ShardsKey names the record of a kafka sink's shards.
func ShardsKey(pipeline string) Key[Shards] { return Key[Shards](key("shards", pipeline)) }

// SetPositions adds where a pipeline's kafka sink has come to in some source partitions.
func (c *Changes) SetPositions(pipeline string, positions connectors.Positions) {
	for p, at := range positions {
		if k := Key[connectors.Positions](key("position", pipeline, p.Topic, strconv.Itoa(int(p.Index)))); at.Started {
			Set(c, k, connectors.Positions{p: at})
		} else {
			Delete(c, k)
		}
	}
}

// Positions returns where a pipeline's kafka sink has come to in every source partition.
func (s *Store) Positions(pipeline string) (connectors.Positions, error) {
	records, err := list[connectors.Positions](s, key("position", pipeline))
	all := connectors.Positions{}
	for _, record := range records {
		maps.Copy(all, record)
	}
	return all, err
}
