package cmd

import (
	"context"
	"fmt"

	"github.com/spf13/cobra"

	"lifeboat/connectors"
	"lifeboat/internal/kafkaclient"
	"lifeboat/internal/tap"
)

func init() { register(consumeCommand) }

func consumeCommand(a *app) *cobra.Command {
	cmd := &cobra.Command{
		Use:     "consume TOPIC",
		Short:   "Print a topic's committed records, from the start, an offset or a time",
		Example: "  lifeboat consume orders --from 2026-05-01T08:00:00Z --limit 10 --json\n  lifeboat consume orders --from end --follow",
		Args:    cobra.ExactArgs(1),
	}
	c := a.clusterFlags(cmd)
	consumer := new(tap.Consumer)
	formatFlags(cmd, &consumer.Format)
	cmd.Flags().Var(&consumer.From, "from", "start, end, an offset, or an RFC 3339 time")
	cmd.Flags().Int32SliceVar(&consumer.Partitions, "partitions", nil, "only these partition `numbers`")
	cmd.Flags().Int64VarP(&consumer.Limit, "limit", "n", 0, "stop after this many records")
	follow := cmd.Flags().BoolP("follow", "f", false, "wait for new records instead of stopping at the end")
	cmd.RunE = c.connected(func(ctx context.Context, client *kafkaclient.Client, args []string) error {
		consumer.Topic, consumer.Format.JSON = args[0], a.json
		env := &connectors.Env{Once: !*follow, Log: a.log, Memory: connectors.NewMemory(connectors.DefaultMemory), Cluster: a.cluster}
		env.Report = &connectors.Report{OnAdd: func(f connectors.Finding) { fmt.Fprintf(a.display, "%s: %s\n", f.Severity, f.Text) }}
		if err := consumer.Run(ctx, env, c.brokers, client, a.stdout); err != nil {
			return err
		}
		for _, f := range env.Report.Findings() {
			if f.Severity == connectors.Missing {
				return &exitError{status: exitMissing}
			}
		}
		return nil
	})
	return cmd
}
