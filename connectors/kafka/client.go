package kafka

import (
	"fmt"

	"lifeboat/connectors"
	"lifeboat/internal/kafkaclient"
)

// newClient returns a client for a cluster named in the config, and the settings that it was made from.
func newClient(env *connectors.Env, name string) (*kafkaclient.Client, kafkaclient.Config, error) {
	cluster, err := env.Cluster(name)
	if err != nil {
		return nil, cluster, err
	}
	client, err := kafkaclient.New(cluster)
	if err != nil {
		return nil, cluster, fmt.Errorf("cluster %s: %w", name, err)
	}
	return client, cluster, nil
}
