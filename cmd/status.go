package cmd

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"lifeboat/internal/progress"
	"lifeboat/mirror"
)

func init() { register(statusCommand) }

func statusCommand(a *app) *cobra.Command {
	var from, to, name, daemon string
	cmd := &cobra.Command{
		Use:   "status [--daemon ADDR | --to BROKERS]",
		Short: "Show how much each pipeline would lose now",
		Long: `Ask a daemon how much each of its pipelines would lose now.

With --to, show instead how far the mirrors into a cluster are behind, in records
and in seconds. That reads the target alone, and so works whether or not a mirror
is running. With --from it measures against the source's ends as they are now.

It exits 1 if a pipeline, topic or partition needs attention.`,
		Example: "  lifeboat status\n  lifeboat status --to standby:9092 --from prod:9092",
		Args:    cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			if to == "" && from != "" {
				return usagef("--from needs --to")
			} else if to == "" {
				return a.daemonStatus(cmd.Context(), daemon, name)
			}
			pair, err := a.connectPair(cmd.Context(), from, to, name)
			if err != nil {
				return err
			}
			defer pair.close()
			statuses := make([]*mirror.Status, len(pair.mirrors))
			for i := range pair.mirrors {
				if statuses[i], err = pair.target.Status(cmd.Context(), &pair.mirrors[i], pair.source); err != nil {
					return err
				}
			}
			err = a.print(statuses, func(w io.Writer) {
				for _, s := range statuses {
					writeStatus(w, s)
				}
			})
			if err == nil && slices.ContainsFunc(statuses, func(s *mirror.Status) bool { return len(s.Problems) > 0 && s.FailedOver.IsZero() }) {
				return &exitError{status: exitFailed}
			}
			return err
		},
	}
	cmd.Flags().StringVar(&to, "to", "", "the target cluster's `brokers`")
	cmd.Flags().StringVar(&from, "from", "", "the source cluster's `brokers`, to measure against its ends as they are now")
	cmd.Flags().StringVar(&name, "name", "", "show only the pipeline of this `name`")
	a.configFlag(cmd)
	a.jsonFlag(cmd)
	daemonFlag(cmd, &daemon)
	cmd.MarkFlagsMutuallyExclusive("daemon", "to")
	return cmd
}

// A clusterPair is a target, its source if one was named, and the mirrors between them.
type clusterPair struct {
	source, target *mirror.Cluster
	mirrors        []mirror.Mirror
}

func (a *app) connect(ctx context.Context, brokers string) (*mirror.Cluster, error) {
	config, err := a.cluster(brokers)
	if err != nil {
		return nil, err
	}
	c, err := mirror.Connect(ctx, config)
	if err != nil {
		return nil, fmt.Errorf("reach the cluster %s: %w", brokers, err)
	}
	return c, nil
}

func (a *app) connectPair(ctx context.Context, from, to, name string) (_ *clusterPair, err error) {
	pair := new(clusterPair)
	if pair.target, err = a.connect(ctx, to); err != nil {
		return nil, err
	}
	defer func() {
		if err != nil {
			pair.close()
		}
	}()
	if pair.mirrors, err = pair.target.Mirrors(name); err != nil {
		return nil, err
	}
	if len(pair.mirrors) == 0 {
		return nil, fmt.Errorf("nothing has been mirrored into %s; --to names the cluster that holds the copy", to)
	}
	if from == "" {
		return pair, nil
	}
	if pair.source, err = a.connect(ctx, from); err != nil {
		return nil, fmt.Errorf("%w; if the source is down, leave out --from to work from the target alone", err)
	}
	pair.mirrors = slices.DeleteFunc(pair.mirrors, func(m mirror.Mirror) bool { return m.SourceCluster != pair.source.ID() })
	if len(pair.mirrors) == 0 {
		return nil, fmt.Errorf("no such mirror into %s has %s (cluster id %s) as its source", to, from, pair.source.ID())
	}
	return pair, nil
}

func (p *clusterPair) close() {
	p.target.Close()
	if p.source != nil {
		p.source.Close()
	}
}

func writeStatus(w io.Writer, s *mirror.Status) {
	if s.FailedOver.IsZero() {
		fmt.Fprintf(w, "%s: %s\n", s.Name, lagText(s))
	} else {
		fmt.Fprintf(w, "%s: failed over at %s\n", s.Name, s.FailedOver.UTC().Format(time.RFC3339))
	}
	writeMirrorPartitions(w, s)
}

func lagText(s *mirror.Status) string {
	if s.Seen.IsZero() {
		return "nothing has been committed yet"
	}
	return fmt.Sprintf("%s behind at %s, and up to %s stale",
		progress.Count(s.LagRecords, "record"), s.Seen.UTC().Format(time.RFC3339), secondsText(s.LagSeconds))
}

func secondsText(seconds float64) string {
	if seconds < 0 {
		return "unknown"
	}
	return progress.Duration(time.Duration(seconds * float64(time.Second)))
}

func writeMirrorPartitions(w io.Writer, s *mirror.Status) {
	fmt.Fprintln(w, "TOPIC\tPARTITION\tPOSITION\tSOURCE END\tTARGET END\tLAG\tSTALE\tNOTES")
	for i := range s.Partitions {
		p := &s.Partitions[i]
		var notes []string
		if p.TargetTopic != p.Topic {
			notes = append(notes, "as "+p.TargetTopic)
		}
		if p.Problem != "" {
			notes = append(notes, "not being copied")
		}
		for _, gap := range p.Gaps {
			notes = append(notes, fmt.Sprintf("gap: offsets %d to %d", gap.From, gap.To-1))
		}
		if p.Stranded != nil {
			notes = append(notes, "stranded: offsets "+p.Stranded.String())
		}
		fmt.Fprintf(w, "%s\t%d\t%d\t%d\t%d\t%d\t%s\t%s\n",
			p.Topic, p.Partition, p.Position, p.SourceEnd, p.TargetEnd, p.LagRecords, secondsText(p.LagSeconds), cmp.Or(strings.Join(notes, "; "), "-"))
	}
	for _, problem := range s.Problems {
		fmt.Fprintf(w, "problem: %s\n", problem)
	}
}
