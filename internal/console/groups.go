package console

import (
	"cmp"
	"context"
	"net/http"
	"slices"
	"sync"
	"time"

	"lifeboat/connectors"
	"lifeboat/internal/admin"
	"lifeboat/internal/kafkaclient"
)

// stalledAfter is well above the 5 seconds at which consumers commit by default.
const stalledAfter = time.Minute

// A Group is a consumer group, and whether it is getting anywhere.
type Group struct {
	admin.Group
	Partitions int `json:"partitions"`
	// Still is the longest that one of its commits has been seen not to move with records waiting, in seconds.
	Still   float64 `json:"still_seconds"`
	Stalled bool    `json:"stalled"`
}

// stalls remembers, for each cluster, since when each lagging commit has stood where it is.
type stalls struct {
	mu    sync.Mutex
	since map[string]map[standing]time.Time
}

type standing struct {
	group     string
	partition connectors.Partition
	offset    int64
}

// observe returns the groups, those with the most lag first.
func (s *stalls) observe(cluster string, seen []admin.Group, now time.Time) []Group {
	s.mu.Lock()
	defer s.mu.Unlock()
	groups, since := make([]Group, len(seen)), map[standing]time.Time{}
	for i, g := range seen {
		var still time.Duration
		for _, c := range g.Commits {
			if key := (standing{g.Name, c.Partition, c.Offset}); c.Lag > 0 {
				since[key] = cmp.Or(s.since[cluster][key], now)
				still = max(still, now.Sub(since[key]))
			}
		}
		groups[i] = Group{g, len(g.Commits), still.Seconds(), still >= stalledAfter}
	}
	if s.since == nil {
		s.since = map[string]map[standing]time.Time{}
	}
	s.since[cluster] = since
	slices.SortStableFunc(groups, func(a, b Group) int { return cmp.Compare(b.Lag, a.Lag) })
	return groups
}

func (s *Server) loadGroups(ctx context.Context, cluster string) ([]Group, error) {
	seen, err := ask(s, cluster, func(client *kafkaclient.Client) ([]admin.Group, error) { return admin.Groups(ctx, client, nil) })
	if err != nil {
		return nil, err
	}
	return s.stalls.observe(cluster, seen, time.Now()), nil
}

func (s *Server) getGroups(r *http.Request) (any, error) {
	groups, err := listOf(s, r, &s.groups)
	rows := make([]Group, len(groups))
	for i, g := range groups {
		rows[i], rows[i].Commits = g, []admin.Commit{}
	}
	return rows, err
}

func (s *Server) getGroup(r *http.Request) (any, error) {
	return itemOf(s, r, &s.groups, func(g Group) string { return g.Name })
}
