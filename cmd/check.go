package cmd

import (
	"fmt"
	"io"
	"slices"

	"github.com/spf13/cobra"

	"lifeboat/internal/config"
	"lifeboat/internal/engine"
	"lifeboat/internal/preflight"
	"lifeboat/internal/progress"
)

func init() { register(checkCommand) }

func checkCommand(a *app) *cobra.Command {
	var connect bool
	cmd := &cobra.Command{
		Use:   "check CONFIG",
		Short: "Check a config without running it",
		Long: `Check a config without running it.

With --connect it also tries every cluster and bucket: addresses, credentials,
rights and transactions. That is safe while the pipelines are running.`,
		Args: cobra.ExactArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			cfg, err := config.Load(args[0])
			if err != nil {
				return usage(err)
			}
			names, _ := cfg.Select(nil)
			process := &engine.Process{Config: cfg, Once: true, Log: a.log}
			if err := process.Check(names); err != nil {
				return usagef("%s: %w", args[0], err)
			}
			results := []preflight.Result{}
			if connect {
				results = append(results, preflight.Run(cmd.Context(), process)...)
			}
			err = a.print(results, func(w io.Writer) {
				fmt.Fprintf(w, "%s is valid: %s, %s\n", args[0], progress.Count(int64(len(cfg.Clusters)), "cluster"), progress.Count(int64(len(names)), "pipeline"))
				writePreflight(w, results)
			})
			if err == nil && slices.ContainsFunc(results, func(r preflight.Result) bool { return len(r.Problems) > 0 }) {
				return &exitError{status: exitFailed}
			}
			return err
		},
	}
	cmd.Flags().BoolVar(&connect, "connect", false, "also try every cluster and bucket")
	a.jsonFlag(cmd)
	return cmd
}

func writePreflight(w io.Writer, results []preflight.Result) {
	for _, r := range results {
		outcome := "no problem found"
		if len(r.Problems) > 0 {
			outcome = progress.Count(int64(len(r.Problems)), "problem")
		}
		fmt.Fprintf(w, "%s %s: %s\n", r.Kind, plain(r.Name), outcome)
		for _, text := range r.Problems {
			fmt.Fprintf(w, "  problem: %s\n", escaped(text))
		}
		for _, text := range r.Notes {
			fmt.Fprintf(w, "  note: %s\n", escaped(text))
		}
	}
}
