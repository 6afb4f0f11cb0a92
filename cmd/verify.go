package cmd

import (
	"context"
	"fmt"
	"io"
	"sync/atomic"

	"github.com/spf13/cobra"

	"lifeboat/backup"
	"lifeboat/connectors"
	"lifeboat/connectors/kafka"
	"lifeboat/internal/progress"
)

func init() { register(verifyCommand) }

// A verification is the result of `lifeboat verify`.
type verification struct {
	*backup.Verdict
	Against *backup.Comparison `json:"against,omitempty"`
}

func verifyCommand(a *app) *cobra.Command {
	var (
		at      backup.Location
		sel     backup.Selection
		deep    bool
		against string
	)
	cmd := &cobra.Command{
		Use:   "verify URL",
		Short: "Check a repository for damage, or against a cluster",
		Long: `Check that the catalog is whole and that every object is there at its size.

The exit status is 1 if anything is damaged. Damage is noted in the catalog, so
that the next backup takes again what the source still has.`,
		Example: `  lifeboat verify ./backups --deep
  lifeboat verify ./backups --against kafka:9092 --topics orders`,
		Args: cobra.ExactArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			if against == "" && (sel.Pipeline != "" || sel.Snapshot != "" || len(sel.Topics) > 0) {
				return usagef("--name, --snapshot and --topics go with --against; without it the whole repository is checked")
			}
			at.URL = args[0]
			return withRepository(cmd.Context(), at, func(repo *backup.Repository) (err error) {
				var result verification
				if against == "" || deep {
					if result.Verdict, err = a.verify(cmd.Context(), repo, deep); err != nil {
						return err
					}
				}
				if against != "" && len(result.faults()) == 0 {
					if result.Against, err = a.compare(cmd.Context(), repo, sel, against); err != nil {
						return err
					}
				}
				if err := a.print(result, result.write); err != nil || len(result.faults()) == 0 {
					return err
				}
				return fmt.Errorf("verify found %s", progress.Count(int64(len(result.faults())), "fault"))
			})
		},
	}
	cmd.Flags().BoolVar(&deep, "deep", false, "read and check every byte of the catalog and the data")
	cmd.Flags().StringVar(&against, "against", "", "compare a snapshot, record for record at the same offsets, with these `brokers`")
	cmd.Flags().StringVar(&sel.Pipeline, "name", "", "the pipeline whose snapshot is compared, where there are several")
	snapshotFlags(cmd, &sel)
	identityFlag(cmd, &at.IdentityFile)
	a.configFlag(cmd)
	a.webhookFlag(cmd)
	a.jsonFlag(cmd)
	return cmd
}

func (a *app) verify(ctx context.Context, repo *backup.Repository, deep bool) (*backup.Verdict, error) {
	var done, total atomic.Int64
	if deep {
		defer a.display.Track(progress.Job{Name: "verify", Log: a.log, Read: func() progress.Reading {
			return progress.Reading{Bytes: done.Load(), Done: done.Load(), Total: total.Load()}
		}})()
	}
	return repo.Verify(ctx, backup.VerifyOptions{Deep: deep, Done: &done, Total: &total})
}

func (a *app) compare(ctx context.Context, repo *backup.Repository, sel backup.Selection, brokers string) (*backup.Comparison, error) {
	view, err := repo.View(ctx, sel)
	if err != nil {
		return nil, err
	}
	config := kafka.SourceConfig{Cluster: brokers}
	for _, t := range view.Inventory.Topics {
		config.Topics = append(config.Topics, t.Name)
	}
	source, err := kafka.NewSource(config, &connectors.Env{
		Once: true, Log: a.log, Memory: connectors.NewMemory(connectors.DefaultMemory), Report: new(connectors.Report), Cluster: a.cluster,
	})
	if err != nil {
		return nil, err
	}
	defer source.Close()
	return view.Compare(ctx, source)
}

func (v verification) faults() []string {
	if v.Against != nil {
		return v.Against.Faults
	} else if v.Verdict != nil {
		return v.Faults
	}
	return nil
}

func (v verification) write(w io.Writer) {
	list := func(kind string, lines []string) {
		for _, line := range lines {
			fmt.Fprintf(w, "  %s: %s\n", kind, line)
		}
	}
	if v.Verdict != nil {
		state := "sound"
		if len(v.Faults) > 0 {
			state = "damaged"
		}
		fmt.Fprintf(w, "%s: %s, %s (%s)\n", state, progress.Count(int64(v.Snapshots), "snapshot"), progress.Count(int64(v.Objects), "object"), progress.Bytes(v.Bytes))
		list("fault", v.Faults)
		if n := len(v.Affected); n > 0 {
			fmt.Fprintf(w, "  affected: %s, the first %s and the last %s\n", progress.Count(int64(n), "snapshot"), v.Affected[0], v.Affected[n-1])
		}
		list("note", v.Notes)
	}
	if v.Against != nil {
		fmt.Fprintf(w, "the same in the cluster: %s\n", progress.Count(v.Against.Records, "record"))
		list("fault", v.Against.Faults)
		list("note", v.Against.Notes)
	}
}
