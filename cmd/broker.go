package cmd

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"strconv"
	"strings"

	"github.com/spf13/cobra"

	"lifeboat/broker"
	"lifeboat/internal/config"
	"lifeboat/internal/console"
)

func init() { register(brokerCommand) }

type brokerOptions struct {
	broker.Config
	settings, peers []string
	secretFile, as  string
	http            string
	lastSurvivor    bool
}

func brokerCommand(a *app) *cobra.Command {
	o := brokerOptions{Config: broker.Config{Fsync: new(true), Settings: map[string]string{}, Peers: map[int32]string{}}}
	cmd := &cobra.Command{
		Use:   "broker --data DIR [--listen ADDR] [--node ID --peers ID=ADDR,...]",
		Short: "Run the bundled Kafka-protocol broker",
		Long: `Run the bundled Kafka-protocol broker, alone or as one node of a cluster, until
SIGTERM or Ctrl-C. TLS, users and ACLs are set in a config: see --as.`,
		Example: `  lifeboat broker --data ./data --set num.partitions=3
  lifeboat broker --data ./n1 --node 1 --peers 1=127.0.0.1:9191,2=127.0.0.1:9192,3=127.0.0.1:9193`,
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			if err := o.complete(a.configFile); err != nil {
				return usage(err)
			}
			if o.lastSurvivor {
				return a.declareLastSurvivor(o.Config)
			}
			o.Logger = a.log
			b, err := broker.Start(o.Config)
			if err != nil {
				return err
			}
			a.log.Info("the broker is listening", "address", b.Addr(), "data", o.Data)
			if o.http != "" {
				server, err := a.serveBroker(&o, b)
				if err != nil {
					return errors.Join(err, b.Close())
				}
				defer server.Close()
			}
			select {
			case <-cmd.Context().Done():
			case <-b.Done():
			}
			return b.Close()
		},
	}
	flags := cmd.Flags()
	flags.StringVar(&o.Data, "data", "", "the `folder` for the broker's data; it is made if missing")
	flags.StringVar(&o.Listen, "listen", broker.DefaultListen, "the `host:port` to listen on")
	flags.StringVar(&o.Advertise, "advertise", "", "the `host:port` that clients are told to connect to")
	flags.BoolVar(o.Fsync, "fsync", true, "acknowledge a write only once it is on the disk")
	flags.BoolVar(&o.AllowAnonymous, "allow-anonymous", false, "allow listening beyond loopback without authentication")
	flags.StringArrayVar(&o.settings, "set", nil, "a broker setting under Kafka's name, as `KEY=VALUE`")
	flags.Int32Var(&o.Node, "node", 0, "this node's `id` in a cluster")
	flags.StringSliceVar(&o.peers, "peers", nil, "where each node hears from the others, this one included, as `ID=HOST:PORT,...`")
	flags.StringVar(&o.secretFile, "secret-file", "", "a `file` with the secret that the nodes share; needed unless all are on loopback")
	flags.BoolVar(&o.lastSurvivor, "last-survivor", false, "declare the other nodes' data lost for good, so that this one can start without them, and exit")
	flags.StringVar(&o.as, "as", "", "take all settings from this embedded `cluster` in --config")
	flags.StringVar(&o.http, "http", "", "serve the console and metrics on this `host:port`; beyond loopback they need a token in $LIFEBOAT_TOKEN")
	a.configFlag(cmd)
	cmd.MarkFlagsOneRequired("data", "as")
	cmd.MarkFlagsRequiredTogether("as", "config")
	cmd.MarkFlagsRequiredTogether("node", "peers")
	for _, own := range []string{"data", "listen", "advertise", "fsync", "allow-anonymous", "set", "node", "secret-file"} {
		cmd.MarkFlagsMutuallyExclusive("as", own)
	}
	return cmd
}

func (o *brokerOptions) complete(configFile string) (err error) {
	if o.as != "" {
		o.Config, err = embeddedCluster(configFile, o.as)
		return err
	}
	for _, entry := range o.peers {
		text, address, ok := strings.Cut(strings.TrimSpace(entry), "=")
		id, err := strconv.ParseInt(text, 10, 32)
		if !ok || err != nil || o.Peers[int32(id)] != "" {
			return fmt.Errorf("--peers %q: give each node once, as ID=HOST:PORT", entry)
		}
		o.Peers[int32(id)] = address
	}
	if o.secretFile != "" {
		secret, err := os.ReadFile(o.secretFile)
		if err != nil {
			return fmt.Errorf("--secret-file: %w", err)
		}
		o.Secret = strings.TrimSpace(strings.TrimPrefix(string(secret), "\ufeff"))
	}
	if err := pairs("set", "KEY=VALUE", o.settings, func(key, value string) { o.Settings[key] = value }); err != nil {
		return err
	}
	return o.Validate()
}

func (a *app) serveBroker(o *brokerOptions, b *broker.Broker) (*console.Server, error) {
	name, cluster := cmp.Or(o.as, "broker"), &config.Cluster{Embedded: &o.Config}
	if o.as != "" { // it says how a client signs in
		file, err := config.LoadClusters(a.configFile)
		if err != nil {
			return nil, usage(err)
		}
		cluster = file.Clusters[name]
	}
	settings := &config.HTTP{Listen: o.http, Token: os.Getenv("LIFEBOAT_TOKEN")}
	if err := settings.Validate(); err != nil {
		return nil, usagef("--http, with $LIFEBOAT_TOKEN as its token: %w", err)
	}
	listener, err := console.Listen(settings)
	if err != nil {
		return nil, err
	}
	cfg := &config.Config{HTTP: settings, Clusters: map[string]*config.Cluster{name: cluster}}
	return a.serve(listener, console.LoneBroker{Config: cfg, Name: name, Broker: b}), nil
}

func (a *app) declareLastSurvivor(node broker.Config) error {
	doubtful, err := broker.DeclareLastSurvivor(node.Data, node.Node)
	if err != nil {
		return err
	}
	a.log.Info("this node is now a quorum by itself; start it without --last-survivor, and then the others on empty folders", "node", node.Node)
	if len(doubtful) == 0 {
		return nil
	}
	a.log.Warn("this node was not in sync for some partitions, which stay offline until an unclean election", "partitions", doubtful)
	return &exitError{exitMissing, nil}
}

// embeddedCluster returns the settings of a broker that a config file describes.
func embeddedCluster(configFile, name string) (broker.Config, error) {
	file, err := config.LoadClusters(configFile)
	if err != nil {
		return broker.Config{}, err
	}
	cluster := file.Clusters[name]
	if cluster == nil || cluster.Embedded == nil {
		return broker.Config{}, usagef("%s has no embedded cluster named %q", configFile, name)
	}
	return *cluster.Embedded, nil
}
