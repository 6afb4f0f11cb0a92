package cmd

import (
	"context"
	"crypto/sha256"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"lifeboat/internal/config"
	"lifeboat/internal/kafkaclient"
)

// configFlag adds --config, which lets BROKERS be a cluster's name.
func (a *app) configFlag(cmd *cobra.Command) {
	cmd.Flags().StringVar(&a.configFile, "config", "", "a config `file` whose clusters, with their TLS and SASL settings, may be named in place of brokers")
}

// cluster resolves BROKERS: host:port[,host:port], or a name in --config.
func (a *app) cluster(brokers string) (kafkaclient.Config, error) {
	if a.configFile != "" {
		file, err := config.LoadClusters(a.configFile)
		if err != nil {
			return kafkaclient.Config{}, usage(err)
		}
		if cluster, err := file.Cluster(brokers); err == nil || !strings.Contains(brokers, ":") {
			return cluster, usage(err)
		}
	}
	cluster := kafkaclient.Config{Brokers: strings.FieldsFunc(brokers, func(r rune) bool { return r == ',' || r == ' ' })}
	if err := cluster.Validate(); err != nil {
		return cluster, usagef("%w; to name a cluster, add --config FILE", err)
	}
	return cluster, nil
}

// client returns a client for BROKERS, which the caller closes.
func (a *app) client(brokers string) (*kafkaclient.Client, error) {
	cluster, err := a.cluster(brokers)
	if err != nil {
		return nil, err
	}
	client, err := kafkaclient.New(cluster)
	return client, usage(err)
}

// pipelineName returns --name, or else a name that is the same whenever the
// source cluster, the patterns and the renames are, in whatever order.
func (a *app) pipelineName(ctx context.Context, brokers string, patterns, renames []string) (string, error) {
	if a.pipeline.name != "" {
		return a.pipeline.name, nil
	}
	client, err := a.client(brokers)
	if err != nil {
		return "", err
	}
	defer client.Close()
	ctx, cancel := context.WithTimeout(ctx, 30*time.Second)
	defer cancel()
	metadata, err := client.Admin.BrokerMetadata(ctx)
	if err != nil {
		return "", fmt.Errorf("reach the cluster %s: %w", brokers, err)
	}
	return derivedName(metadata.Cluster, patterns, renames), nil
}

func derivedName(clusterID string, patterns, renames []string) string {
	set := func(list []string) []string { return slices.Compact(slices.Sorted(slices.Values(list))) }
	sum := sha256.Sum256(fmt.Appendf(nil, "%q %q %q", clusterID, set(patterns), set(renames)))
	// The id's start is there for people. A leading dash would read as a flag.
	name := fmt.Sprintf("%.8s-%x", strings.TrimLeft(clusterID, "-"), sum[:5])
	if clusterID == "" || config.CheckName(name) != nil {
		return fmt.Sprintf("kafka-%x", sum[:5])
	}
	return name
}
