package cmd

import (
	"cmp"

	"github.com/spf13/cobra"
)

// targetOptions are the flags that restore and mirror share.
type targetOptions struct {
	to, prefix string
	renames    []string
	replicas   int16
}

func (o *targetOptions) addFlags(cmd *cobra.Command) {
	flags := cmd.Flags()
	flags.StringVar(&o.to, "to", "", "the target cluster's `brokers`")
	flags.StringSliceVar(&o.renames, "rename", nil, "give a topic another name at the target, as `OLD=NEW`")
	flags.StringVar(&o.prefix, "prefix", "", "`text` to put before the name of every topic that is not renamed")
	flags.Int16Var(&o.replicas, "replication-factor", 0, "`replicas` of the topics that are created; by default as at the source, as far as the target has brokers")
}

func (o *targetOptions) sink(kind string) (settings, error) {
	rename := map[string]string{}
	var fault error
	err := pairs("rename", "OLD=NEW", o.renames, func(old, name string) {
		if other, twice := rename[old]; name == "" {
			fault = usagef("--rename %q is not in the form OLD=NEW", old+"=")
		} else if twice && other != name {
			fault = usagef("--rename gives %s two names, %s and %s", old, other, name)
		}
		rename[old] = name
	})
	return settings{"type": kind, "cluster": o.to, "rename": rename, "prefix": o.prefix, "replication_factor": o.replicas}, cmp.Or(err, fault)
}
