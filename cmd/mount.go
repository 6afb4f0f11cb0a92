package cmd

import (
	"context"
	"errors"
	"time"

	"github.com/spf13/cobra"

	"lifeboat/backup"
	"lifeboat/broker"
	"lifeboat/connectors"
	"lifeboat/internal/recovery"
)

func init() { register(mountCommand) }

type mountOptions struct {
	at        backup.Location
	selection backup.Selection
	serving   broker.Config
	as        string
	memory    connectors.Size
}

func mountCommand(a *app) *cobra.Command {
	o := mountOptions{memory: connectors.DefaultMemory}
	cmd := &cobra.Command{
		Use:   "mount URL [--listen ADDR]",
		Short: "Serve a snapshot to Kafka clients, straight from the repository",
		Long: `Serve a snapshot to Kafka clients, read-only, at the original offsets and with its
groups, until SIGTERM or Ctrl-C. Nothing is downloaded first.`,
		Example: "  lifeboat mount s3://backups/prod --listen 127.0.0.1:9092",
		Args:    cobra.ExactArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			o.at.URL = args[0]
			if err := errors.Join(o.selection.Validate(), o.borrowServing(a.configFile)); err != nil {
				return usage(err)
			}
			fitRuntime(o.memory)
			// The repository's pool serves only the loads under way; the cache has the rest.
			o.at.Memory, o.serving.Logger = connectors.NewMemory(int64(o.memory)/4), a.log
			return withRepository(cmd.Context(), o.at, func(repo *backup.Repository) error { return a.serveMount(cmd.Context(), repo, &o) })
		},
	}
	flags := cmd.Flags()
	flags.StringVar(&o.serving.Listen, "listen", broker.DefaultListen, "the `host:port` to listen on")
	flags.StringVar(&o.serving.Advertise, "advertise", "", "the `host:port` that clients are told to connect to")
	flags.BoolVar(&o.serving.AllowAnonymous, "allow-anonymous", false, "allow listening beyond loopback without authentication")
	flags.StringVar(&o.as, "as", "", "listen with the address, TLS and users of this embedded `cluster` in --config")
	flags.Var(&o.memory, "memory", "the budget for cached records")
	snapshotFlags(cmd, &o.selection)
	flags.StringVar(&o.selection.Pipeline, "name", "", "the `name` of the backup pipeline, where the repository holds several")
	identityFlag(cmd, &o.at.IdentityFile)
	a.configFlag(cmd)
	cmd.MarkFlagsRequiredTogether("as", "config")
	for _, own := range []string{"listen", "advertise", "allow-anonymous"} {
		cmd.MarkFlagsMutuallyExclusive("as", own)
	}
	return cmd
}

// snapshotFlags adds --snapshot and --topics.
func snapshotFlags(cmd *cobra.Command, selection *backup.Selection) {
	cmd.Flags().StringVar(&selection.Snapshot, "snapshot", "", "a snapshot's `id`, or a time for the last one before it; by default the latest")
	cmd.Flags().StringSliceVar((*[]string)(&selection.Topics), "topics", nil, "topic names or `patterns`; by default all")
}

func (o *mountOptions) borrowServing(configFile string) (err error) {
	if o.as == "" {
		return nil
	}
	o.serving, err = embeddedCluster(configFile, o.as)
	return err
}

func (a *app) serveMount(ctx context.Context, repo *backup.Repository, o *mountOptions) error {
	view, err := repo.View(ctx, o.selection)
	if err != nil {
		return err
	}
	for _, f := range view.Findings {
		if f.Severity == connectors.Failed {
			return errors.New(f.Text)
		}
		a.log.Warn(f.Text)
	}
	mounted, err := recovery.Mount(ctx, view, o.serving, int64(o.memory))
	if err != nil {
		return err
	}
	inv := view.Inventory
	a.log.Info("the snapshot is mounted", "address", mounted.Addr(), "id", inv.Snapshot, "time", inv.Time.Format(time.RFC3339), "topics", len(inv.Topics), "groups", len(inv.Groups))
	<-ctx.Done()
	return mounted.Close()
}
