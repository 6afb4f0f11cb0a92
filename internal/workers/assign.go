package workers

import (
	"cmp"
	"maps"
	"slices"
	"time"
)

// version is that of the two messages below.
const version = 1

// An offer is what a worker says as it joins.
type offer struct {
	Version int `json:"version"`
	// Running are the shards that it has not finished with.
	Running []int `json:"running,omitempty"`
	// Requested is the latest request for a run that it knows of.
	Requested time.Time `json:"requested,omitzero"`
	// Asked is when it last wanted a round. Kafka begins none for an offer that is the same as the last.
	Asked  time.Time `json:"asked,omitzero"`
	Report Report    `json:"report"`
}

// A share is what the group's leader gives one worker.
type share struct {
	Version   int       `json:"version"`
	Shards    []int     `json:"shards,omitempty"`
	Workers   int       `json:"workers"`
	Requested time.Time `json:"requested,omitzero"`
	Whole     Report    `json:"whole"`
}

// assign deals the shards out evenly, moving as few as it can. One that must
// move is given to nobody: its worker stops it and joins again, and the next
// round finds it free.
func assign(count int, offers map[string]offer) map[string]share {
	holder, held := map[int]string{}, map[string][]int{}
	var requested time.Time
	names := slices.Sorted(maps.Keys(offers))
	for _, name := range names {
		for _, shard := range offers[name].Running {
			if _, taken := holder[shard]; !taken && shard >= 0 && shard < count {
				holder[shard], held[name] = name, append(held[name], shard)
			}
		}
		if offers[name].Requested.After(requested) {
			requested = offers[name].Requested
		}
	}
	var free []int
	for shard := range count {
		if _, taken := holder[shard]; !taken {
			free = append(free, shard)
		}
	}
	// The odd shards go to those who hold the most already.
	slices.SortStableFunc(names, func(a, b string) int { return cmp.Compare(len(held[b]), len(held[a])) })
	shares, whole := make(map[string]share, len(names)), combine(count, offers)
	for i, name := range names {
		quota := (count + len(names) - 1 - i) / len(names)
		kept := held[name][:min(quota, len(held[name]))]
		gained := free[:min(quota-len(kept), len(free))]
		free = free[len(gained):]
		shares[name] = share{version, slices.Sorted(slices.Values(slices.Concat(kept, gained))), len(names), requested, whole}
	}
	return shares
}
