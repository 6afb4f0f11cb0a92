package cmd

import (
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"lifeboat/backup"
	"lifeboat/internal/progress"
)

func init() { register(snapshotsCommand) }

func snapshotsCommand(a *app) *cobra.Command {
	var name string
	cmd := &cobra.Command{
		Use:   "snapshots URL",
		Short: "List a repository's snapshots, oldest first",
		Args:  cobra.ExactArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			return withRepository(cmd.Context(), backup.Location{URL: args[0]}, func(repo *backup.Repository) error {
				snapshots, err := repo.Snapshots(cmd.Context())
				if err != nil {
					return err
				}
				snapshots = slices.DeleteFunc(snapshots, func(s backup.SnapshotInfo) bool { return name != "" && s.Pipeline != name })
				if name != "" && len(snapshots) == 0 {
					return fmt.Errorf("no pipeline named %q has a snapshot; leave out --name to see those that do", name)
				}
				return a.print(snapshots, func(w io.Writer) { writeSnapshots(w, snapshots) })
			})
		},
	}
	cmd.Flags().StringVar(&name, "name", "", "list only the pipeline of this `name`")
	a.jsonFlag(cmd)
	return cmd
}

func writeSnapshots(w io.Writer, snapshots []backup.SnapshotInfo) {
	fmt.Fprintln(w, "ID\tTIME\tPIPELINE\tTOPICS\tPARTITIONS\tRECORDS\tSIZE\tNOTES")
	for _, s := range snapshots {
		fmt.Fprintf(w, "%s\t%s\t%s\t%d\t%d\t%d\t%s\t%s\n", s.ID, s.Time.Format("2006-01-02T15:04:05.000Z07:00"),
			s.Pipeline, s.Topics, s.Partitions, s.Records, progress.Bytes(s.Bytes), snapshotNotes(s))
	}
}

func snapshotNotes(s backup.SnapshotInfo) string {
	const shown = 3
	var notes []string
	for _, gap := range s.Gaps[:min(shown, len(s.Gaps))] {
		notes = append(notes, fmt.Sprintf("gap in %s at %d-%d", gap.Partition, gap.From, gap.To-1))
	}
	if len(s.Gaps) > shown {
		notes = append(notes, progress.Count(int64(len(s.Gaps)-shown), "more gap"))
	}
	if s.Behind > 0 {
		notes = append(notes, progress.Count(int64(s.Behind), "partition")+" behind")
	}
	return strings.Join(notes, ", ")
}
