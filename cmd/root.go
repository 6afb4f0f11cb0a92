// Package cmd is Lifeboat's command line. Each command is a file that registers
// itself, parses its flags and calls a package. Results go to standard output;
// logs and progress go to standard error.
//
// To link in connectors of your own, import them beside this package and call [Main].
package cmd

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"os"
	"os/signal"
	"syscall"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"lifeboat/connectors"
	"lifeboat/internal/progress"
)

// An app is what the commands share.
type app struct {
	stdout  io.Writer
	display *progress.Display // standard error
	log     *slog.Logger

	json       bool
	configFile string
	pipeline   pipelineOptions
	notifier   notifier
}

var commands []func(*app) *cobra.Command

// register adds a command. Call it from an init function.
func register(command func(*app) *cobra.Command) { commands = append(commands, command) }

// Main runs the command that the process was started with, and exits.
func Main() {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	context.AfterFunc(ctx, stop) // a second signal ends the process at once
	fitRuntime(connectors.DefaultMemory)
	a := &app{stdout: os.Stdout, display: progress.New(os.Stderr)}
	a.log = slog.New(slog.NewTextHandler(a.display, nil)) // until the flags are read
	os.Exit(a.exitStatus(profiled(func() error { return a.execute(ctx, os.Args[1:]) })))
}

func (a *app) execute(ctx context.Context, args []string) error {
	var level, format string
	accepted := false
	root := &cobra.Command{
		Use:           "lifeboat",
		Short:         "Back up, restore and mirror Kafka, run connectors, or be the broker",
		Version:       version(),
		SilenceErrors: true,
		SilenceUsage:  true,
		PersistentPreRunE: func(cmd *cobra.Command, _ []string) error {
			// Cobra checks these only after this hook.
			err := errors.Join(cmd.ValidateRequiredFlags(), cmd.ValidateFlagGroups(), refuseBlanks(cmd), a.startLog(level, format))
			if accepted = err == nil; accepted && notifies(cmd) {
				return a.findWebhook()
			}
			return err
		},
	}
	root.PersistentFlags().StringVar(&level, "log-level", "info", "the least `level` to log: debug, info, warn or error")
	root.PersistentFlags().StringVar(&format, "log-format", "text", "the `format` of logs: text or json")
	for _, command := range commands {
		root.AddCommand(command(a))
	}
	root.SetArgs(args)
	cmd, err := root.ExecuteContextC(ctx)
	if a.finishNotices(ctx, cmd, err); err != nil && !accepted {
		return usagef("%w\nSee '%s --help'.", err, cmd.CommandPath())
	}
	return err
}

// refuseBlanks catches a script's unset variable. Taken as left out, it would
// turn --recipient into no encryption, and --topics or --until into everything.
func refuseBlanks(cmd *cobra.Command) (err error) {
	cmd.Flags().Visit(func(f *pflag.Flag) {
		if list, ok := f.Value.(pflag.SliceValue); ok && len(list.GetSlice()) == 0 || f.Value.String() == "" {
			err = fmt.Errorf("--%s is empty; give it a value, or leave it out to have the default", f.Name)
		}
	})
	return err
}

func (a *app) startLog(levelName, format string) error {
	var level slog.Level
	if level.UnmarshalText([]byte(levelName)) != nil {
		return fmt.Errorf("--log-level %q: use debug, info, warn or error", levelName)
	}
	options := &slog.HandlerOptions{Level: level}
	switch format {
	case "text":
		a.log = slog.New(slog.NewTextHandler(a.display, options))
	case "json":
		a.log = slog.New(slog.NewJSONHandler(a.display, options))
	default:
		return fmt.Errorf("--log-format %q: use text or json", format)
	}
	return nil
}

func requireFlags(cmd *cobra.Command, names ...string) {
	for _, name := range names {
		cobra.CheckErr(cmd.MarkFlagRequired(name))
	}
}
