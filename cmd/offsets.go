package cmd

import (
	"fmt"
	"io"
	"strconv"

	"github.com/spf13/cobra"
)

func init() { register(offsetsCommand) }

func offsetsCommand(a *app) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "offsets",
		Short: "Work with the offsets of mirrored and restored topics",
		Args:  cobra.NoArgs,
		RunE:  func(cmd *cobra.Command, _ []string) error { return cmd.Help() },
	}
	cmd.AddCommand(translateCommand(a))
	return cmd
}

func translateCommand(a *app) *cobra.Command {
	var to, name string
	cmd := &cobra.Command{
		Use:   "translate --to BROKERS TOPIC PARTITION OFFSET",
		Short: "Print the target's offset for an offset of the source",
		Long: `Print the target offset of the first copied record at or after an offset of the
source, for applications that keep their own offsets. The source is not needed.`,
		Example: "  lifeboat offsets translate --to standby:9092 orders 3 120450",
		Args:    cobra.ExactArgs(3),
		RunE: func(cmd *cobra.Command, args []string) error {
			partition, err := strconv.ParseUint(args[1], 10, 31)
			if err != nil {
				return usagef("the partition %q is not a number from 0 up", args[1])
			}
			offset, err := strconv.ParseUint(args[2], 10, 62)
			if err != nil {
				return usagef("the offset %q is not a number from 0 up", args[2])
			}
			target, err := a.connect(cmd.Context(), to)
			if err != nil {
				return err
			}
			defer target.Close()
			t, err := target.Translate(cmd.Context(), name, args[0], int32(partition), int64(offset))
			if err != nil {
				return err
			}
			if t.Ahead {
				a.log.Warn("the copy has not reached that offset, so the answer is the copy's end")
			}
			return a.print(t, func(w io.Writer) { fmt.Fprintln(w, t.Offset) })
		},
	}
	cmd.Flags().StringVar(&to, "to", "", "the target cluster's `brokers`")
	cmd.Flags().StringVar(&name, "name", "", "the mirror's `name`, where several have copied a topic of this name")
	a.configFlag(cmd)
	a.jsonFlag(cmd)
	requireFlags(cmd, "to")
	return cmd
}
