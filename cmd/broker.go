package cmd

import (
	"github.com/spf13/cobra"

	"lifeboat/broker"
)

func init() { register(brokerCommand) }

func brokerCommand(a *app) *cobra.Command {
	config := broker.Config{Fsync: new(true), Settings: map[string]string{}}
	var settings []string
	cmd := &cobra.Command{
		Use:     "broker --data DIR [--listen ADDR]",
		Short:   "Run the bundled Kafka-protocol broker",
		Long:    "Run the bundled Kafka-protocol broker until SIGTERM or Ctrl-C.",
		Example: "  lifeboat broker --data ./data --listen 127.0.0.1:9092 --set num.partitions=3",
		Args:    cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			if err := pairs("set", settings, func(key, value string) { config.Settings[key] = value }); err != nil {
				return err
			}
			if err := config.Validate(); err != nil {
				return usage(err)
			}
			config.Logger = a.log
			b, err := broker.Start(config)
			if err != nil {
				return err
			}
			a.log.Info("the broker is listening", "address", b.Addr(), "data", config.Data)
			<-cmd.Context().Done()
			return b.Close()
		},
	}
	flags := cmd.Flags()
	flags.StringVar(&config.Data, "data", "", "the `folder` for the broker's data; it is made if missing")
	flags.StringVar(&config.Listen, "listen", broker.DefaultListen, "the `host:port` to listen on")
	flags.StringVar(&config.Advertise, "advertise", "", "the `host:port` that clients are told to connect to")
	flags.BoolVar(config.Fsync, "fsync", true, "acknowledge a write only once it is on the disk")
	flags.BoolVar(&config.AllowAnonymous, "allow-anonymous", false, "allow listening beyond loopback without authentication")
	flags.StringArrayVar(&settings, "set", nil, "a broker setting under Kafka's name, as `KEY=VALUE`")
	return cmd
}
