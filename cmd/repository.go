package cmd

import (
	"context"
	"errors"
	"maps"
	"os"
	"runtime/debug"
	"time"

	"github.com/spf13/cobra"

	"lifeboat/backup"
	"lifeboat/connectors"
	"lifeboat/internal/config"
	"lifeboat/internal/store"
)

// withRepository runs do on an open repository.
func withRepository(ctx context.Context, at backup.Location, do func(*backup.Repository) error) error {
	if err := store.Validate(at.URL); err != nil {
		return usage(err)
	}
	// A catalog's history and a mount's cache are most of the heap, and Go would let as much garbage gather beside them.
	if os.Getenv("GOGC") == "" {
		debug.SetGCPercent(50)
	}
	repo, err := backup.Open(ctx, at)
	if err != nil {
		return err
	}
	return errors.Join(do(repo), repo.Close())
}

// identityFlag adds --identity.
func identityFlag(cmd *cobra.Command, file *string) {
	cmd.Flags().StringVar(file, "identity", "", "a `file` of age private keys, for an encrypted repository")
}

// recordOptions are the flags that say which of a snapshot's records are read, and how.
type recordOptions struct {
	since, until, offsets, identity string
	partitions                      []int32
	acls, salvage                   bool
	bandwidth                       connectors.Size
}

func (o *recordOptions) addFlags(cmd *cobra.Command) {
	flags := cmd.Flags()
	flags.StringVar(&o.since, "since", "", "only records with this `time` or a later one, such as 2026-05-01T08:00:00Z")
	flags.StringVar(&o.until, "until", "", "only records with this `time` or an earlier one, and groups as they stood then")
	flags.Int32SliceVar(&o.partitions, "partitions", nil, "only these partition `numbers`; the others are left empty")
	flags.StringVar(&o.offsets, "offsets", "", "only these offsets of each partition, as `FIRST-LAST`")
	flags.BoolVar(&o.acls, "acls", false, "create the ACLs that the snapshot holds")
	flags.BoolVar(&o.salvage, "salvage", false, "go on past damaged objects, naming the offsets that are lost")
	flags.Var(&o.bandwidth, "bandwidth", "the most bytes a second to read and to write, such as 50MB")
	identityFlag(cmd, &o.identity)
}

func (o *recordOptions) addTo(source settings) {
	maps.Copy(source, settings{
		"since": o.since, "until": o.until, "partitions": o.partitions, "offsets": o.offsets,
		"acls": o.acls, "salvage": o.salvage, "identity_file": o.identity, "bandwidth": int64(o.bandwidth),
	})
}

// keepFlags adds a flag for each keep rule.
func keepFlags(cmd *cobra.Command, keep *backup.Keep) {
	flags := cmd.Flags()
	flags.IntVar(&keep.Last, "keep-last", 0, "keep the latest `n` snapshots")
	flags.Var((*longDuration)(&keep.Within), "keep-within", "keep every snapshot this close to the latest, such as 36h or 7d")
	for period, count := range map[string]*int{"hourly": &keep.Hourly, "daily": &keep.Daily, "weekly": &keep.Weekly, "monthly": &keep.Monthly, "yearly": &keep.Yearly} {
		flags.IntVar(count, "keep-"+period, 0, "keep `n` "+period+" snapshots")
	}
}

func keepSettings(k backup.Keep) settings {
	return settings{
		"last": k.Last, "within": k.Within.String(),
		"hourly": k.Hourly, "daily": k.Daily, "weekly": k.Weekly, "monthly": k.Monthly, "yearly": k.Yearly,
	}
}

// A longDuration is a flag that takes days too, as a config does.
type longDuration time.Duration

func (d *longDuration) Type() string { return "duration" }

func (d *longDuration) String() string {
	if *d == 0 {
		return "0"
	}
	return time.Duration(*d).String()
}

func (d *longDuration) Set(text string) error {
	parsed, err := config.ParseDuration(text)
	*d = longDuration(parsed)
	return err
}
