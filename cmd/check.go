package cmd

import (
	"fmt"

	"github.com/spf13/cobra"

	"lifeboat/internal/config"
	"lifeboat/internal/engine"
	"lifeboat/internal/progress"
)

func init() { register(checkCommand) }

func checkCommand(a *app) *cobra.Command {
	return &cobra.Command{
		Use:   "check CONFIG",
		Short: "Check a config without running it",
		Args:  cobra.ExactArgs(1),
		RunE: func(_ *cobra.Command, args []string) error {
			cfg, err := config.Load(args[0])
			if err != nil {
				return usage(err)
			}
			names, _ := cfg.Select(nil)
			if err := (&engine.Process{Config: cfg, Log: a.log}).Check(names); err != nil {
				return usagef("%s: %w", args[0], err)
			}
			_, err = fmt.Fprintf(a.stdout, "%s is valid: %s, %s\n", args[0],
				progress.Count(int64(len(cfg.Clusters)), "cluster"), progress.Count(int64(len(names)), "pipeline"))
			return err
		},
	}
}
