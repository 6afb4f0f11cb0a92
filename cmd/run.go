package cmd

import (
	"github.com/spf13/cobra"

	"lifeboat/internal/config"
)

func init() { register(runCommand) }

func runCommand(a *app) *cobra.Command {
	var once bool
	cmd := &cobra.Command{
		Use:   "run CONFIG [PIPELINE...]",
		Short: "Run the pipelines of a config",
		Long: `Run the pipelines of a config, or only those named, until SIGTERM or Ctrl-C.

With --once every pipeline runs now, whatever its schedule, and stops at the end
offsets that it sees when it starts.`,
		Example: "  lifeboat run --once configs/quickstart.yaml",
		Args:    cobra.MinimumNArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			cfg, err := config.Load(args[0])
			if err != nil {
				return usage(err)
			}
			names, err := cfg.Select(args[1:])
			if err != nil {
				return usage(err)
			}
			if len(names) == 0 && (once || !cfg.HasEmbedded()) {
				return usagef("%s has no pipelines to run", args[0])
			}
			results, err := a.runPipelines(cmd.Context(), cfg, names, once)
			if err != nil {
				return err
			}
			return a.summarize(results, results)
		},
	}
	cmd.Flags().BoolVar(&once, "once", false, "stop at the end offsets seen at the start")
	a.jsonFlag(cmd)
	return cmd
}
