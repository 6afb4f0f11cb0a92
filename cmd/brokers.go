package cmd

import (
	"context"
	"fmt"
	"strconv"
	"strings"

	"github.com/spf13/cobra"

	"lifeboat/internal/kafkaclient"
)

// A clusterCommand is an everyday command, which works on the cluster given by --brokers.
type clusterCommand struct {
	*app
	brokers string
}

// clusterFlags adds --brokers, --config and --json to a command and those under it.
func (a *app) clusterFlags(cmd *cobra.Command) *clusterCommand {
	c := &clusterCommand{app: a}
	a.configFlag(cmd)
	a.jsonFlag(cmd)
	cmd.PersistentFlags().AddFlagSet(cmd.Flags())
	cmd.PersistentFlags().StringVarP(&c.brokers, "brokers", "b", "127.0.0.1:9092", "the cluster: host:port[,host:port], or a name in --config")
	return c
}

// connected adapts work that needs a client to a command's RunE.
func (c *clusterCommand) connected(work func(ctx context.Context, client *kafkaclient.Client, args []string) error) func(*cobra.Command, []string) error {
	return func(cmd *cobra.Command, args []string) error {
		client, err := c.client(c.brokers)
		if err != nil {
			return err
		}
		defer client.Close()
		return work(cmd.Context(), client, args)
	}
}

// pairs reads the values of a flag that is given in a form such as KEY=VALUE, any number of times.
func pairs(flag, form string, values []string, add func(key, value string)) error {
	for _, pair := range values {
		key, value, ok := strings.Cut(pair, "=")
		if !ok || key == "" {
			return usagef("--%s %q is not in the form %s", flag, pair, form)
		}
		add(key, value)
	}
	return nil
}

// known shows an offset or lag, or a dash if the cluster could not give it.
func known(n int64) string {
	if n < 0 {
		return "-"
	}
	return fmt.Sprint(n)
}

// plain keeps a name that others chose from breaking a table or driving the terminal.
func plain(name string) string {
	if strings.ContainsFunc(name, func(r rune) bool { return !strconv.IsPrint(r) }) {
		return strconv.Quote(name)
	}
	return name
}
