package cmd

import (
	"slices"
	"strings"

	"github.com/spf13/cobra"

	_ "lifeboat/mirror" // the restore sink
)

func init() { register(restoreCommand) }

func restoreCommand(a *app) *cobra.Command {
	var (
		from, snapshot     string
		topics, groups     []string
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
			source := settings{"type": "backup", "url": from, "pipeline": a.pipeline.name, "snapshot": snapshot, "topics": topics, "groups": groups}
			records.addTo(source)
			return a.runJob(cmd.Context(), job{name: "restore", once: true, source: source, sink: sink})
		},
	}
	flags := cmd.Flags()
	flags.StringVar(&from, "from", "", "the repository: a folder or a bucket's `URL`")
	flags.StringVar(&snapshot, "snapshot", "", "a snapshot's `id`, or a time for the last one before it; by default the latest")
	flags.StringSliceVar(&topics, "topics", nil, "topic names or `patterns`; by default all")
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

// targetOptions are the flags that restore and mirror share.
type targetOptions struct {
	to, prefix string
	renames    []string
	replicas   int16
}

func (o *targetOptions) addFlags(cmd *cobra.Command) {
	flags := cmd.Flags()
	flags.StringVar(&o.to, "to", "", "the target cluster's `brokers`")
	flags.StringSliceVar(&o.renames, "rename", nil, "give a topic another name at the target, as `OLD=NEW`")
	flags.StringVar(&o.prefix, "prefix", "", "`text` to put before the name of every topic that is not renamed")
	flags.Int16Var(&o.replicas, "replication-factor", 0, "`replicas` of the topics that are created; by default as at the source, as far as the target has brokers")
}

func (o *targetOptions) sink(kind string) (settings, error) {
	rename := map[string]string{}
	for _, pair := range o.renames {
		old, name, ok := strings.Cut(pair, "=")
		if !ok || old == "" || name == "" {
			return nil, usagef("--rename %q is not in the form OLD=NEW", pair)
		}
		if other, twice := rename[old]; twice && other != name {
			return nil, usagef("--rename gives %s two names, %s and %s", old, other, name)
		}
		rename[old] = name
	}
	return settings{"type": kind, "cluster": o.to, "rename": rename, "prefix": o.prefix, "replication_factor": o.replicas}, nil
}

func requireFlags(cmd *cobra.Command, names ...string) {
	for _, name := range names {
		cobra.CheckErr(cmd.MarkFlagRequired(name))
	}
}
