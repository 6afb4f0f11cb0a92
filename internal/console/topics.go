package console

import (
	"context"
	"fmt"
	"net/http"
	"slices"
	"time"

	"lifeboat/internal/admin"
	"lifeboat/internal/kafkaclient"
)

// ask runs one question on a connection of its own, so that it follows a reload.
func ask[T any](s *Server, cluster string, question func(*kafkaclient.Client) (T, error)) (answer T, err error) {
	settings, err := s.Daemon.Cluster(cluster)
	if err != nil {
		return answer, err
	}
	client, err := kafkaclient.New(settings)
	if err == nil {
		defer client.Close()
		answer, err = question(client)
	}
	if err != nil {
		return answer, fmt.Errorf("cluster %s: %w", cluster, err)
	}
	return answer, nil
}

// listOf returns a cache's list for the cluster that a request names.
func listOf[T any](s *Server, r *http.Request, c *cache[[]T]) ([]T, error) {
	name := r.PathValue("name")
	if s.Daemon.Current().Clusters[name] == nil {
		return nil, refuse(http.StatusNotFound, "the config has no cluster named %.130q", name)
	}
	return c.get(r.Context(), name, time.Time{})
}

// itemOf returns the item of that list which the query's name picks. A path could not carry every name.
func itemOf[T any](s *Server, r *http.Request, c *cache[[]T], nameOf func(T) string) (any, error) {
	list, err := listOf(s, r, c)
	if err != nil {
		return nil, err
	}
	name := r.URL.Query().Get("name")
	if i := slices.IndexFunc(list, func(item T) bool { return nameOf(item) == name }); i >= 0 {
		return list[i], nil
	}
	return nil, refuse(http.StatusNotFound, "the cluster has nothing named %.250q", name)
}

func (s *Server) loadTopics(ctx context.Context, cluster string) ([]admin.Topic, error) {
	return ask(s, cluster, func(client *kafkaclient.Client) ([]admin.Topic, error) { return admin.Topics(ctx, client, nil) })
}

type topicRow struct {
	Name            string `json:"name"`
	Partitions      int    `json:"partitions"`
	Replicas        int    `json:"replicas"`
	Offsets         int64  `json:"offsets"`
	UnderReplicated int    `json:"under_replicated"`
	Leaderless      int    `json:"leaderless"`
}

func (s *Server) getTopics(r *http.Request) (any, error) {
	topics, err := listOf(s, r, &s.topics)
	rows := make([]topicRow, len(topics))
	for i, t := range topics {
		rows[i] = topicRow{Name: t.Name, Partitions: len(t.Partitions), Offsets: t.Offsets(), UnderReplicated: t.UnderReplicated()}
		for _, p := range t.Partitions {
			if rows[i].Replicas = max(rows[i].Replicas, len(p.Replicas)); p.Leader < 0 {
				rows[i].Leaderless++
			}
		}
	}
	return rows, err
}

func (s *Server) getTopic(r *http.Request) (any, error) {
	return itemOf(s, r, &s.topics, func(t admin.Topic) string { return t.Name })
}
