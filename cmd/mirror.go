package cmd

import (
	"slices"

	"github.com/spf13/cobra"

	"lifeboat/mirror"
)

func init() { register(mirrorCommand) }

func mirrorCommand(a *app) *cobra.Command {
	var (
		from                            string
		topics, exclude, groups, resync []string
		target                          targetOptions
		once                            bool
		config                          mirror.Config
	)
	config.Defaults()
	cmd := &cobra.Command{
		Use:   "mirror --from BROKERS --to BROKERS",
		Short: "Keep an exact copy of topics and groups in another cluster",
		Long: `Keep an exact copy of topics, their configs and their groups' offsets in another
cluster, until SIGTERM or Ctrl-C. All progress is stored at the target, so the
same command goes on from there, on any machine.`,
		Example: `  lifeboat mirror --from prod:9092 --to standby:9092
  lifeboat mirror --from eu:9092 --to us:9092 --topics 'orders*' --prefix eu.
  lifeboat mirror --from standby:9092 --to prod:9092 --failback`,
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			sink, err := target.sink("mirror")
			if err != nil {
				return err
			}
			sink["delivery"], sink["commit_interval"], sink["compression"] = config.Delivery, config.CommitInterval.String(), config.Compression
			sink["bandwidth"], sink["acls"], sink["keep_deleted"] = config.Bandwidth.String(), config.ACLs, config.KeepDeleted
			sink["failback"], sink["resync"] = config.Failback, resync
			renames := slices.Clone(target.renames)
			if target.prefix != "" {
				renames = append(renames, "*="+target.prefix+"*")
			}
			name, err := a.pipelineName(cmd.Context(), from, topics, renames)
			if err != nil {
				return err
			}
			source := settings{"type": "kafka", "cluster": from, "topics": topics, "exclude": exclude, "groups": groups}
			return a.runJob(cmd.Context(), job{name: name, once: once, source: source, sink: sink})
		},
	}
	flags := cmd.Flags()
	flags.StringVar(&from, "from", "", "the source cluster's `brokers`")
	flags.StringSliceVar(&topics, "topics", nil, "topic names or `patterns`; by default all")
	flags.StringSliceVar(&exclude, "exclude", nil, "topic names or `patterns` to leave out")
	flags.StringSliceVar(&groups, "groups", nil, "group names or `patterns`, or none; by default all")
	flags.BoolVar(&once, "once", false, "stop at the end offsets seen at the start")
	flags.BoolVar(&config.Failback, "failback", false, "copy back what the source has gained since it took over from the target")
	flags.StringSliceVar(&resync, "resync", nil, "`topics` to copy afresh if they have stopped; the new copy replaces the old one's records")
	flags.BoolVar(&config.ACLs, "acls", false, "copy the ACLs on the mirrored topics and on groups")
	flags.BoolVar(&config.KeepDeleted, "keep-deleted", false, "do not follow the source's log start")
	flags.StringVar(&config.Delivery, "delivery", config.Delivery, "exactly_once, or at_least_once for a target without transactions")
	flags.DurationVar(&config.CommitInterval, "commit-interval", config.CommitInterval, "the time between commits")
	flags.StringVar(&config.Compression, "compression", config.Compression, "the `codec` for batches that the producer did not compress: none, gzip, snappy, lz4 or zstd")
	flags.Var(&config.Bandwidth, "bandwidth", "the most bytes a second to send, such as 20MiB")
	target.addFlags(cmd)
	a.pipelineFlags(cmd)
	requireFlags(cmd, "from", "to")
	return cmd
}
