package cmd

import (
	"fmt"
	"io"

	"github.com/spf13/cobra"

	"lifeboat/backup"
	"lifeboat/internal/progress"
)

func init() { register(pruneCommand) }

func pruneCommand(a *app) *cobra.Command {
	o := backup.PruneOptions{Grace: backup.DefaultGrace}
	cmd := &cobra.Command{
		Use:   "prune URL",
		Short: "Drop old snapshots, and delete the objects that nothing needs",
		Long: `Drop the snapshots that no --keep rule wants, and clear what dead runs left.

Without a rule every snapshot stays. Objects are deleted by the first prune after
their grace period, so it is safe beside a running backup, restore or mount.`,
		Example: `  lifeboat prune ./backups --keep-daily 14 --keep-monthly 12 --dry-run`,
		Args:    cobra.ExactArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			switch err := o.Keep.Validate(); {
			case err != nil:
				return usage(err)
			case o.Grace < 0:
				return usagef("--grace cannot be negative")
			case o.All && (o.Pipeline == "" || !o.Keep.IsZero()):
				return usagef("--all needs --name, and takes no --keep rule")
			}
			return withRepository(cmd.Context(), backup.Location{URL: args[0]}, func(repo *backup.Repository) error {
				result, err := repo.Prune(cmd.Context(), o)
				if err != nil {
					return err
				}
				return a.print(result, func(w io.Writer) { writePrune(w, result, o.DryRun) })
			})
		},
	}
	keepFlags(cmd, &o.Keep)
	cmd.Flags().StringVar(&o.Pipeline, "name", "", "the pipeline whose snapshots are dropped, where there are several")
	cmd.Flags().BoolVar(&o.All, "all", false, "drop every snapshot of the pipeline named, for one that is retired")
	cmd.Flags().Var((*longDuration)(&o.Grace), "grace", "how long dropped objects stay for restores and mounts that are reading them")
	cmd.Flags().BoolVar(&o.DryRun, "dry-run", false, "say what would happen, and change nothing")
	a.webhookFlag(cmd)
	a.jsonFlag(cmd)
	return cmd
}

func writePrune(w io.Writer, r *backup.PruneResult, dryRun bool) {
	dropped, deleted := "dropped", "deleted"
	if dryRun {
		dropped, deleted = "would drop", "would delete"
	}
	for _, id := range r.Dropped {
		fmt.Fprintln(w, dropped, "snapshot", id)
	}
	fmt.Fprintf(w, "%s %s, leaving %d; %s %s (%s)\n", dropped, progress.Count(int64(len(r.Dropped)), "snapshot"), r.Kept,
		deleted, progress.Count(int64(r.Deleted), "object"), progress.Bytes(r.DeletedBytes))
	if r.Waiting > 0 {
		fmt.Fprintf(w, "left for a prune after the grace period: %s (%s)\n", progress.Count(int64(r.Waiting), "object"), progress.Bytes(r.WaitingBytes))
	}
}
