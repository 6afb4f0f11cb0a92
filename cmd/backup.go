package cmd

import (
	"time"

	"github.com/spf13/cobra"

	"lifeboat/backup"
	_ "lifeboat/connectors/kafka" // the source
)

func init() { register(backupCommand) }

func backupCommand(a *app) *cobra.Command {
	var (
		from                    string
		topics, exclude, groups []string
		follow                  bool
		sink                    backup.SinkConfig
	)
	sink.Defaults()
	cmd := &cobra.Command{
		Use:   "backup --from BROKERS --to URL",
		Short: "Back up topics, their settings and their groups' offsets",
		Long: `Back up topics, their settings and their groups' offsets to a folder or bucket.

Each run copies only what is new and ends with a snapshot. A run that is
interrupted goes on from its last commit when it is started again.`,
		Example: `  lifeboat backup --from kafka:9092 --to ./backups
  lifeboat backup --from kafka:9092 --to 's3://backups/prod?region=eu-west-1' --topics 'orders*' --follow`,
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			if err := sink.Validate(); err != nil {
				return usage(err)
			}
			name, err := a.pipelineName(cmd.Context(), from, topics, exclude)
			if err != nil {
				return err
			}
			return a.runJob(cmd.Context(), job{
				name: name, once: !follow,
				source: settings{"type": "kafka", "cluster": from, "topics": topics, "exclude": exclude, "groups": groups},
				sink: settings{
					"type": "backup", "url": sink.URL, "compression": sink.Compression, "recompress": sink.Recompress,
					"exact_times": sink.ExactTimes, "interval": sink.Interval.String(), "recipients": sink.Recipients,
					"keep": keepSettings(sink.Keep),
				},
			})
		},
	}
	flags := cmd.Flags()
	flags.StringVar(&from, "from", "", "the `brokers` to read: host:port[,host:port], or a cluster in --config")
	flags.StringVar(&sink.URL, "to", "", "the repository: a folder, or a file://, s3://, gs:// or azblob:// `URL`")
	flags.StringSliceVar(&topics, "topics", nil, "topic names or `patterns`; by default all but Kafka's own")
	flags.StringSliceVar(&exclude, "exclude", nil, "topic names or `patterns` to leave out")
	flags.StringSliceVar(&groups, "groups", nil, "group names or `patterns` whose offsets are saved, or none; by default all")
	flags.StringVar(&sink.Compression, "compression", sink.Compression, "the `codec`: gzip, zstd or none")
	flags.BoolVar(&sink.Recompress, "recompress", false, "open batches that their producer compressed, for a smaller backup")
	flags.BoolVar(&sink.ExactTimes, "exact-times", false, "index the earliest timestamps of gzip and zstd batches too, so that restore --until reads less")
	flags.BoolVar(&follow, "follow", false, "keep running, with a snapshot every --interval")
	flags.DurationVar(&sink.Interval, "interval", time.Minute, "the time between commits")
	flags.StringSliceVar(&sink.Recipients, "recipient", nil, "an age public `key` to encrypt to")
	keepFlags(cmd, &sink.Keep)
	a.pipelineFlags(cmd)
	requireFlags(cmd, "from", "to")
	return cmd
}
