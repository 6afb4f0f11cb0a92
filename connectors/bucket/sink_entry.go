package bucket

import (
	"maps"

	"lifeboat/connectors"
	"lifeboat/connectors/bucket/columnar"
)

// An entry is a pipeline's whole state, that of all its shards, after one commit.
type entry struct {
	Version   int                       `json:"version"`
	Seats     map[int]seat              `json:"seats"` // by shard
	Positions connectors.Positions      `json:"positions"`
	Schemas   map[string]*columnar.Type `json:"schemas,omitempty"`
}

// A seat is the right to commit for one shard.
type seat struct {
	Writer string `json:"writer"`
	Shards int    `json:"shards"`
	// Change numbers the writer's last change, by which it knows that change in a later entry.
	Change uint64 `json:"change"`
	// Objects are committed, but may not be in view yet.
	Objects []stagedObject `json:"objects,omitempty"`
}

// A stagedObject has been uploaded, and belongs at Key once it is committed.
type stagedObject struct {
	Staged string `json:"staged"`
	Key    string `json:"key"`
	Size   int    `json:"size"`
}

// unseat shuts out the writers that could have any of a shard's partitions, and returns their objects.
func (e *entry) unseat(shard connectors.Shard) (objects []stagedObject) {
	maps.DeleteFunc(e.Seats, func(index int, s seat) bool {
		rival := index == shard.Index || s.Shards != shard.Count
		if rival {
			objects = append(objects, s.Objects...)
		}
		return rival
	})
	return objects
}

// learn widens the schemas by what one writer has seen.
func (e *entry) learn(schemas map[string]*columnar.Type) {
	if e.Schemas == nil {
		e.Schemas = map[string]*columnar.Type{}
	}
	for topic, schema := range schemas {
		e.Schemas[topic] = columnar.Union(e.Schemas[topic], schema)
	}
}
