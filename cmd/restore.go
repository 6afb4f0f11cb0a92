package cmd

import (
	"slices"

	"github.com/spf13/cobra"

	"lifeboat/backup"
	_ "lifeboat/mirror" // the restore sink
)

func init() { register(restoreCommand) }

func restoreCommand(a *app) *cobra.Command {
	var (
		from               string
		selection          backup.Selection
		groups             []string
		target             targetOptions
		groupsOnly, dryRun bool
		records            recordOptions
	)
	cmd := &cobra.Command{
		Use:   "restore --from URL --to BROKERS",
		Short: "Restore topics, their configs and their groups' offsets from a backup",
		Long: `Restore topics, their configs and their groups' offsets from a backup.

A topic that holds other records is refused before anything is written. If a
restore is interrupted, the same command finishes it.`,
		Example: `  lifeboat restore --from ./backups --to localhost:9092
  lifeboat restore --from s3://backups/prod --to kafka:9092 --topics orders --rename orders=orders-old`,
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			if groupsOnly && slices.Equal(groups, []string{"none"}) {
				return usagef("--groups-only with --groups none leaves nothing to do")
			}
			sink, err := target.sink("restore")
			if err != nil {
				return err
			}
			sink["groups_only"], sink["dry_run"] = groupsOnly, dryRun
			source := settings{"type": "backup", "url": from, "pipeline": a.pipeline.name, "snapshot": selection.Snapshot, "topics": []string(selection.Topics), "groups": groups}
			records.addTo(source)
			return a.runJob(cmd.Context(), job{name: "restore", once: true, source: source, sink: sink})
		},
	}
	flags := cmd.Flags()
	flags.StringVar(&from, "from", "", "the repository: a folder or a bucket's `URL`")
	snapshotFlags(cmd, &selection)
	flags.StringSliceVar(&groups, "groups", nil, "group names or `patterns`, or none; by default all")
	flags.BoolVar(&groupsOnly, "groups-only", false, "only set the groups' offsets, on topics whose restore has finished")
	flags.BoolVar(&dryRun, "dry-run", false, "make the checks and say what would be done, without writing anything")
	records.addFlags(cmd)
	target.addFlags(cmd)
	a.pipelineFlags(cmd)
	flags.Lookup("name").Usage = "the `name` of the backup pipeline, where the repository holds several"
	requireFlags(cmd, "from", "to")
	return cmd
}
