package cmd

import (
	"context"
	"fmt"
	"io"

	"github.com/spf13/cobra"

	"lifeboat/internal/admin"
	"lifeboat/internal/kafkaclient"
)

func init() { register(groupsCommand) }

func groupsCommand(a *app) *cobra.Command {
	cmd := &cobra.Command{
		Use:     "groups [PATTERN...]",
		Short:   "List consumer groups with their lag, and reset or delete them",
		Example: "  lifeboat groups -b kafka:9092\n  lifeboat groups reset billing --to 2026-05-01T08:00:00Z --dry-run",
		Args:    cobra.ArbitraryArgs,
	}
	c := a.clusterFlags(cmd)
	cmd.RunE = c.showGroups(writeGroups)
	cmd.AddCommand(resetGroupCommand(c), &cobra.Command{
		Use:   "describe PATTERN...",
		Short: "Show groups' position and lag in each partition",
		Args:  cobra.MinimumNArgs(1),
		RunE:  c.showGroups(writeCommits),
	}, &cobra.Command{
		Use:   "delete GROUP",
		Short: "Delete an idle group and its positions",
		Args:  cobra.ExactArgs(1),
		RunE: c.connected(func(ctx context.Context, client *kafkaclient.Client, args []string) error {
			return admin.DeleteGroup(ctx, client, args[0])
		}),
	})
	return cmd
}

func (c *clusterCommand) showGroups(write func(io.Writer, []admin.Group)) func(*cobra.Command, []string) error {
	return c.connected(func(ctx context.Context, client *kafkaclient.Client, patterns []string) error {
		groups, err := admin.Groups(ctx, client, patterns)
		if err != nil {
			return err
		}
		return c.print(groups, func(w io.Writer) { write(w, groups) })
	})
}

func writeGroups(w io.Writer, groups []admin.Group) {
	fmt.Fprintln(w, "GROUP\tSTATE\tPARTITIONS\tLAG")
	for _, g := range groups {
		fmt.Fprintf(w, "%s\t%s\t%d\t%d\n", plain(g.Name), plain(g.State), len(g.Commits), g.Lag)
	}
}

func writeCommits(w io.Writer, groups []admin.Group) {
	fmt.Fprintln(w, "GROUP\tPARTITION\tOFFSET\tEND\tLAG")
	for _, g := range groups {
		for _, c := range g.Commits {
			fmt.Fprintf(w, "%s\t%s\t%d\t%s\t%s\n", plain(g.Name), plain(c.String()), c.Offset, known(c.End), known(c.Lag))
		}
	}
}

func resetGroupCommand(c *clusterCommand) *cobra.Command {
	cmd := &cobra.Command{Use: "reset GROUP --to PLACE", Short: "Move an idle group to the start, the end, an offset or a time", Args: cobra.ExactArgs(1)}
	var to admin.Place
	cmd.Flags().Var(&to, "to", "start, end, an offset, or an RFC 3339 time")
	cmd.Flags().Lookup("to").DefValue = ""
	cmd.MarkFlagsOneRequired("to")
	topics := cmd.Flags().StringSlice("topics", nil, "topic names or `patterns`; by default those in which the group has a position")
	partitions := cmd.Flags().Int32Slice("partitions", nil, "only these partition `numbers`")
	dryRun := cmd.Flags().Bool("dry-run", false, "show the moves without making them")
	cmd.RunE = c.connected(func(ctx context.Context, client *kafkaclient.Client, args []string) error {
		moves, err := admin.PlanReset(ctx, client, args[0], *topics, *partitions, &to)
		if err == nil && !*dryRun {
			err = admin.Reset(ctx, client, args[0], moves)
		}
		if err != nil {
			return err
		}
		return c.print(moves, func(w io.Writer) {
			fmt.Fprintln(w, "PARTITION\tFROM\tTO")
			for _, m := range moves {
				fmt.Fprintf(w, "%s\t%s\t%d\n", plain(m.String()), known(m.From), m.To)
			}
		})
	})
	return cmd
}
