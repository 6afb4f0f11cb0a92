package cmd

import (
	"context"
	"fmt"
	"io"
	"maps"
	"slices"

	"github.com/spf13/cobra"

	"lifeboat/internal/admin"
	"lifeboat/internal/kafkaclient"
)

func init() { register(topicsCommand) }

func topicsCommand(a *app) *cobra.Command {
	cmd := &cobra.Command{
		Use:     "topics [PATTERN...]",
		Short:   "List, describe, create, change and delete topics",
		Example: "  lifeboat topics -b kafka:9092\n  lifeboat topics create orders --partitions 12 --set retention.ms=-1",
		Args:    cobra.ArbitraryArgs,
	}
	c := a.clusterFlags(cmd)
	cmd.RunE = c.showTopics(writeTopics)
	cmd.AddCommand(createTopicCommand(c), alterTopicCommand(c), &cobra.Command{
		Use:   "describe PATTERN...",
		Short: "Show topics' partitions, replicas, offsets and configs",
		Args:  cobra.MinimumNArgs(1),
		RunE:  c.showTopics(writePartitions),
	}, &cobra.Command{
		Use:   "delete TOPIC",
		Short: "Delete one topic, named in full, and its records",
		Args:  cobra.ExactArgs(1),
		RunE: c.connected(func(ctx context.Context, client *kafkaclient.Client, args []string) error {
			return admin.DeleteTopic(ctx, client, args[0])
		}),
	})
	return cmd
}

func (c *clusterCommand) showTopics(write func(io.Writer, []admin.Topic)) func(*cobra.Command, []string) error {
	return c.connected(func(ctx context.Context, client *kafkaclient.Client, patterns []string) error {
		topics, err := admin.Topics(ctx, client, patterns)
		if err != nil {
			return err
		}
		return c.print(topics, func(w io.Writer) { write(w, topics) })
	})
}

func writeTopics(w io.Writer, topics []admin.Topic) {
	fmt.Fprintln(w, "TOPIC\tPARTITIONS\tREPLICAS\tUNDER-REPLICATED\tOFFSETS")
	for _, t := range topics {
		replicas := 0
		for _, p := range t.Partitions {
			replicas = max(replicas, len(p.Replicas))
		}
		fmt.Fprintf(w, "%s\t%d\t%d\t%d\t%d\n", plain(t.Name), len(t.Partitions), replicas, t.UnderReplicated(), t.Offsets())
	}
}

func writePartitions(w io.Writer, topics []admin.Topic) {
	for _, t := range topics {
		fmt.Fprintf(w, "%s (id %s)\n", plain(t.Name), t.ID)
		for _, key := range slices.Sorted(maps.Keys(t.Configs)) {
			fmt.Fprintf(w, "  %s\n", plain(key+"="+t.Configs[key]))
		}
		fmt.Fprintln(w, "  PARTITION\tLEADER\tREPLICAS\tIN-SYNC\tSTART\tEND")
		for _, p := range t.Partitions {
			fmt.Fprintf(w, "  %d\t%s\t%v\t%v\t%s\t%s\n", p.Index, known(int64(p.Leader)), p.Replicas, p.InSync, known(p.Start), known(p.End))
		}
	}
}

func createTopicCommand(c *clusterCommand) *cobra.Command {
	cmd := &cobra.Command{Use: "create TOPIC", Short: "Create a topic", Args: cobra.ExactArgs(1)}
	partitions := cmd.Flags().Int32("partitions", -1, "how many partitions, or -1 for the cluster's default")
	replicas := cmd.Flags().Int16("replication-factor", -1, "how many replicas, or -1 for the cluster's default")
	configs := setFlag(cmd)
	cmd.RunE = c.connected(func(ctx context.Context, client *kafkaclient.Client, args []string) error {
		set, err := configs()
		if err != nil {
			return err
		}
		return admin.CreateTopic(ctx, client, args[0], *partitions, *replicas, set)
	})
	return cmd
}

func alterTopicCommand(c *clusterCommand) *cobra.Command {
	cmd := &cobra.Command{Use: "alter TOPIC", Short: "Add partitions to a topic or change its configs", Args: cobra.ExactArgs(1)}
	partitions := cmd.Flags().Int("partitions", 0, "the new number of partitions")
	unset := cmd.Flags().StringArray("unset", nil, "a config `key` to return to its default; may be repeated")
	configs := setFlag(cmd)
	cmd.MarkFlagsOneRequired("partitions", "set", "unset")
	cmd.RunE = c.connected(func(ctx context.Context, client *kafkaclient.Client, args []string) error {
		set, err := configs()
		if err == nil && len(set)+len(*unset) > 0 {
			err = admin.ConfigureTopic(ctx, client, args[0], set, *unset)
		}
		if err == nil && cmd.Flags().Changed("partitions") {
			err = admin.GrowTopic(ctx, client, args[0], *partitions)
		}
		return err
	})
	return cmd
}

// setFlag adds --set, and returns a function that reads it.
func setFlag(cmd *cobra.Command) func() (map[string]string, error) {
	given := cmd.Flags().StringArray("set", nil, "a topic config as `KEY=VALUE`; may be repeated")
	return func() (map[string]string, error) {
		set := map[string]string{}
		return set, pairs("set", "KEY=VALUE", *given, func(key, value string) { set[key] = value })
	}
}
