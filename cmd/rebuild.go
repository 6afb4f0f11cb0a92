package cmd

import (
	"fmt"
	"io"

	"github.com/spf13/cobra"

	"lifeboat/backup"
	"lifeboat/internal/progress"
	"lifeboat/internal/store"
)

func init() { register(rebuildCommand) }

func rebuildCommand(a *app) *cobra.Command {
	var at backup.Location
	cmd := &cobra.Command{
		Use:   "rebuild URL",
		Short: "Make a lost or damaged catalog anew from the data objects",
		Long: `Make a lost or damaged catalog anew, from what is readable of it and from the
labels in the data objects. Nothing is deleted, and a sound catalog is left alone.`,
		Args: cobra.ExactArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			at.URL = args[0]
			if err := store.Validate(at.URL); err != nil {
				return usage(err)
			}
			result, err := backup.Rebuild(cmd.Context(), at)
			if err != nil {
				return err
			}
			if err := a.print(result, func(w io.Writer) { writeRebuild(w, result) }); err != nil || len(result.Missing) == 0 {
				return err
			}
			return &exitError{status: exitMissing}
		},
	}
	identityFlag(cmd, &at.IdentityFile)
	a.jsonFlag(cmd)
	return cmd
}

func writeRebuild(w io.Writer, r *backup.RebuildResult) {
	if !r.Rebuilt {
		fmt.Fprintln(w, "the catalog is sound, and was left alone")
		return
	}
	fmt.Fprintf(w, "rebuilt: %s kept, %s adopted\n", progress.Count(int64(r.Kept), "snapshot"), progress.Count(int64(r.Adopted), "object"))
	for _, id := range r.Made {
		fmt.Fprintf(w, "  note: snapshot %s was made from the objects; it lacks groups, ACLs and empty topics that only the lost entries held\n", id)
	}
	for _, text := range r.Missing {
		fmt.Fprintln(w, "  missing:", text)
	}
}
