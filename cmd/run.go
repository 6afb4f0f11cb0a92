package cmd

import (
	"context"
	"fmt"
	"net"
	"os"
	"os/signal"
	"syscall"

	"github.com/spf13/cobra"

	"lifeboat/internal/config"
	"lifeboat/internal/console"
	"lifeboat/internal/engine"
)

func init() { register(runCommand) }

type loadFunc = func() (*config.Config, []string, error)

func runCommand(a *app) *cobra.Command {
	var once bool
	cmd := &cobra.Command{
		Use:   "run CONFIG [PIPELINE...]",
		Short: "Run the pipelines of a config",
		Long: `Run the pipelines of a config, or only those named, until SIGTERM or Ctrl-C.
The daemon serves a console, an API and metrics, and reloads its config on SIGHUP.

With --once every pipeline runs now, whatever its schedule, and stops at the end
offsets that it sees when it starts.`,
		Example: "  lifeboat run --once configs/quickstart.yaml",
		Args:    cobra.MinimumNArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			return a.run(cmd.Context(), once, func() (*config.Config, []string, error) {
				cfg, err := config.Load(args[0])
				if err != nil {
					return nil, nil, err
				}
				names, err := cfg.Select(args[1:])
				if err == nil && len(names) == 0 && (once || !cfg.HasEmbedded() && cfg.HTTP == nil) {
					err = fmt.Errorf("%s has no pipelines to run", args[0])
				}
				return cfg, names, err
			})
		},
	}
	cmd.Flags().BoolVar(&once, "once", false, "stop at the end offsets seen at the start")
	a.webhookFlag(cmd)
	a.jsonFlag(cmd)
	return cmd
}

func (a *app) run(ctx context.Context, once bool, load loadFunc) error {
	hangups := make(chan os.Signal, 1)
	if a.notifier.restarted = !once; !once { // from the very start, since an unheeded SIGHUP kills
		signal.Notify(hangups, syscall.SIGHUP)
	}
	cfg, names, err := load()
	if err != nil {
		return usage(err)
	}
	if once {
		a.notifier.configured = cfg.Webhook
	}
	process, err := a.newProcess(cfg, names, once)
	if err != nil {
		return err
	}
	process.Daemon = !once
	listener, err := a.listen(cfg, once)
	if err != nil {
		return err
	}
	if err := process.Start(ctx, names); err != nil {
		return err
	}
	if listener != nil {
		defer a.serve(listener, process).Close()
	}
	go a.keepReloading(process, hangups, load)
	results, err := process.Wait()
	if err != nil {
		return err
	}
	if err := a.summarize(results, results); once || ctx.Err() == nil {
		return err
	}
	return nil // a daemon that was told to stop has done so, however its pipelines fared
}

// listen opens the console's address, if there is to be a console. The default
// address may well be another daemon's, which is no reason not to work.
func (a *app) listen(cfg *config.Config, once bool) (net.Listener, error) {
	if once || cfg.Console().Off() {
		return nil, nil
	}
	listener, err := console.Listen(cfg.Console())
	if err != nil && cfg.HTTP == nil {
		a.log.Warn("running without a console or metrics; set http.listen", "error", err)
		return nil, nil
	}
	return listener, err
}

func (a *app) serve(listener net.Listener, daemon console.Daemon) *console.Server {
	server := console.Serve(listener, console.Options{Daemon: daemon, Version: version(), Log: a.log})
	a.log.Info("the console is listening", "url", server.URL())
	return server
}

func (a *app) keepReloading(process *engine.Process, hangups <-chan os.Signal, load loadFunc) {
	for range hangups {
		if changes, err := process.Reload(load); err != nil {
			a.log.Error("the config was not reloaded, and the old one is still running", "error", err)
		} else {
			a.log.Info("reloaded the config", "added", changes.Added, "changed", changes.Changed, "removed", changes.Removed)
		}
	}
}
