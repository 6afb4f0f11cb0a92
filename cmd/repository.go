package cmd

import (
	"context"
	"errors"
	"time"

	"github.com/spf13/cobra"

	"lifeboat/backup"
	"lifeboat/internal/config"
	"lifeboat/internal/store"
)

// withRepository runs do on an open repository.
func withRepository(ctx context.Context, at backup.Location, do func(*backup.Repository) error) error {
	if err := store.Validate(at.URL); err != nil {
		return usage(err)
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
