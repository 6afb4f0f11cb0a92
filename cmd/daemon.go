package cmd

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"slices"
	"time"

	"github.com/spf13/cobra"

	"lifeboat/internal/config"
	"lifeboat/internal/console"
	"lifeboat/internal/engine"
	"lifeboat/internal/progress"
)

func init() {
	register(controlCommand("pause", engine.Pause, "Save what a daemon's pipeline has in hand, and stop it until it is resumed"))
	register(controlCommand("resume", engine.Resume, "Start a daemon's paused or halted pipeline again"))
	register(controlCommand("run-now", engine.RunNow, "Have a daemon run a pipeline without waiting for its schedule"))
}

func controlCommand(use string, action engine.Action, short string) func(*app) *cobra.Command {
	return func(a *app) *cobra.Command {
		var address string
		cmd := &cobra.Command{
			Use:   use + " PIPELINE",
			Short: short,
			Args:  cobra.ExactArgs(1),
			RunE: func(cmd *cobra.Command, args []string) error {
				client, err := a.daemon(address)
				if err != nil {
					return err
				}
				p, err := client.Control(cmd.Context(), args[0], action)
				if err != nil {
					return adviseOnDaemon(err)
				}
				return a.print(p, func(w io.Writer) { fmt.Fprintf(w, "%s: asked to %s\n", p.Name, action) })
			},
		}
		daemonFlag(cmd, &address)
		cmd.Flags().StringVar(&a.configFile, "config", "", "the daemon's config `file`, which gives its address and token")
		a.jsonFlag(cmd)
		return cmd
	}
}

func daemonFlag(cmd *cobra.Command, address *string) {
	cmd.Flags().StringVar(address, "daemon", "", "the daemon's `address`, as host:port or a URL; by default "+config.DefaultListen+". Its token is read from $LIFEBOAT_TOKEN")
}

// daemon returns a client for the daemon that --daemon or --config names.
func (a *app) daemon(address string) (console.Client, error) {
	cfg := new(config.Config)
	if a.configFile != "" {
		var err error
		if cfg, err = config.LoadClusters(a.configFile); err != nil {
			return console.Client{}, usage(err)
		}
	}
	settings := cfg.Console()
	client := console.Client{Address: address, Token: cmp.Or(os.Getenv("LIFEBOAT_TOKEN"), settings.Token), CertFile: settings.CertFile}
	if address != "" {
		return client, nil
	} else if settings.Off() {
		return client, usagef("%s turns the daemon's API off", a.configFile)
	}
	host, port, _ := net.SplitHostPort(settings.Listen) // the config is valid
	if host == "" || net.ParseIP(host).IsUnspecified() {
		host = "localhost"
	}
	if client.Address = net.JoinHostPort(host, port); settings.CertFile != "" {
		client.Address = "https://" + client.Address
	}
	return client, nil
}

func adviseOnDaemon(err error) error {
	switch refusal, refused := errors.AsType[*console.Refusal](err); {
	case !refused:
		return fmt.Errorf("%w; name a running daemon with --daemon or --config", err)
	case refusal.Status == http.StatusUnauthorized:
		return errors.New("the daemon wants its token; set LIFEBOAT_TOKEN, or give its config with --config")
	}
	return err
}

// daemonStatus is `status` without --to.
func (a *app) daemonStatus(ctx context.Context, address, name string) error {
	client, err := a.daemon(address)
	if err != nil {
		return err
	}
	status, err := client.Status(ctx)
	if err != nil {
		return fmt.Errorf("%w, or read a mirror's target with --to", adviseOnDaemon(err))
	}
	if status.Pipelines = slices.DeleteFunc(status.Pipelines, func(p console.Pipeline) bool { return name != "" && p.Name != name }); name != "" && len(status.Pipelines) == 0 {
		return fmt.Errorf("the daemon runs no pipeline named %q", name)
	}
	for i := range status.Pipelines {
		status.Pipelines[i].Samples = nil
	}
	err = a.print(status, func(w io.Writer) { writeDaemonStatus(w, &status) })
	if err == nil && slices.ContainsFunc(status.Pipelines, func(p console.Pipeline) bool { return p.Verdict == console.Bad }) {
		return &exitError{status: exitFailed}
	}
	return err
}

func writeDaemonStatus(w io.Writer, s *console.Status) {
	between := func(from, to time.Time, form string) string {
		if from.IsZero() || to.IsZero() {
			return "-"
		}
		return fmt.Sprintf(form, progress.Duration(max(to.Sub(from), 0).Round(time.Second)))
	}
	fmt.Fprintln(w, "PIPELINE\tSTATE\tVERDICT\tWOULD LOSE\tLAG\tLAST SUCCESS\tNEXT RUN")
	for i := range s.Pipelines {
		p := &s.Pipelines[i]
		loss := between(p.RecoveryPoint, s.Now, "%s")
		if p.Protects && p.Loss == nil {
			loss = "unknown"
		}
		fmt.Fprintf(w, "%s\t%s\t%s\t%s\t%s\t%s\t%s\n", plain(p.Name), plain(string(p.State)), plain(string(p.Verdict)), loss,
			known(*cmp.Or(p.Lag, new(int64(-1)))), between(p.LastSuccess, s.Now, "%s ago"), between(s.Now, p.NextRun, "in %s"))
	}
	for i := range s.Pipelines {
		for _, remark := range remarks(&s.Pipelines[i]) {
			fmt.Fprintf(w, "%s: %s\n", plain(s.Pipelines[i].Name), plain(remark))
		}
	}
	if s.ReloadError != "" {
		fmt.Fprintf(w, "the last reload was refused: %s\n", plain(s.ReloadError))
	}
}

func remarks(p *console.Pipeline) []string {
	all := slices.Compact([]string{p.Error, p.Warning})
	if p.HeldBack > 0 {
		all = append(all, progress.Count(int64(p.HeldBack), "partition")+" held back")
	}
	if !p.LastGap.IsZero() {
		all = append(all, "data was last found missing at the source at "+p.LastGap.UTC().Format(time.RFC3339))
	}
	if p.Drill != nil && !p.Drill.Passed {
		all = append(all, "the last drill failed; see "+p.Drill.Pipeline)
	}
	if p.Shards != nil {
		all = append(all, fmt.Sprintf("%d of %s here, %s", len(p.Shards.Here), progress.Count(int64(p.Shards.Count), "shard"), progress.Count(int64(p.Shards.Workers), "worker")))
	}
	return slices.DeleteFunc(all, func(remark string) bool { return remark == "" })
}
