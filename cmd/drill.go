package cmd

import (
	"github.com/spf13/cobra"

	"lifeboat/backup"
)

func init() { register(drillCommand) }

func drillCommand(a *app) *cobra.Command {
	var selection backup.Selection
	var identity, dir string
	cmd := &cobra.Command{
		Use:   "drill URL",
		Short: "Prove that a backup restores, and time it",
		Long: `Restore a snapshot into a throwaway broker, read it back as a consumer, compare it
with the digests taken at backup time, and check the groups. Any difference is exit 1.`,
		Example: "  lifeboat drill s3://backups/prod --dir /var/tmp",
		Args:    cobra.ExactArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			return a.runJob(cmd.Context(), job{
				name: "drill", once: true,
				source: settings{
					"type": "backup", "url": args[0], "identity_file": identity,
					"pipeline": a.pipeline.name, "snapshot": selection.Snapshot, "topics": []string(selection.Topics),
				},
				sink: settings{"type": "drill", "dir": dir},
			})
		},
	}
	cmd.Flags().StringVar(&dir, "dir", "", "a `folder` with room for the restored records; by default the system's temporary one")
	snapshotFlags(cmd, &selection)
	identityFlag(cmd, &identity)
	a.pipelineFlags(cmd)
	cmd.Flags().Lookup("name").Usage = "the `name` of the backup pipeline, where the repository holds several"
	return cmd
}
