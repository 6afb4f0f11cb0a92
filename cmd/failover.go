package cmd

import (
	"context"
	"fmt"
	"io"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"lifeboat/internal/engine"
	"lifeboat/internal/progress"
	"lifeboat/mirror"
)

func init() { register(failoverCommand) }

// A failover is one run of the command.
type failover struct {
	*app
	*clusterPair
	from, to    string
	all, dryRun bool
}

// A failoverResult is what became of one mirror.
type failoverResult struct {
	*mirror.Status
	*mirror.Handover
	DryRun bool `json:"dry_run"`
	// Complete is set when the source was seen to hold nothing that the copy lacks.
	Complete bool `json:"complete"`
}

func failoverCommand(a *app) *cobra.Command {
	f := &failover{app: a}
	cmd := &cobra.Command{
		Use:   "failover --to BROKERS",
		Short: "Fence a mirror for good and hand its copy to applications",
		Long: `Fence a mirror for good, set the groups' offsets, and apply the configs that were
held back, so that applications can move to the target.

With --from it first copies what is left and proves that nothing more is; stop
the source's producers and consumers before. Without --from it works from the
target alone and says how stale the copy is.`,
		Example: `  lifeboat failover --to standby:9092 --dry-run
  lifeboat failover --to standby:9092 --from prod:9092`,
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) (err error) {
			if f.clusterPair, err = a.connectPair(cmd.Context(), f.from, f.to, a.pipeline.name); err != nil {
				return err
			}
			defer f.close()
			return f.run(cmd.Context())
		},
	}
	cmd.Flags().StringVar(&f.to, "to", "", "the `brokers` of the cluster that takes over")
	cmd.Flags().StringVar(&f.from, "from", "", "the source cluster's `brokers`, if it is still up")
	cmd.Flags().BoolVar(&f.all, "all", false, "fail over every mirror into the target, or with --from every one from that source")
	cmd.Flags().BoolVar(&f.dryRun, "dry-run", false, "show the plan, without changing anything")
	a.pipelineFlags(cmd)
	cmd.Flags().Lookup("name").Usage = "the mirror's `name`, where the target has several"
	cmd.MarkFlagsMutuallyExclusive("all", "name")
	requireFlags(cmd, "to")
	return cmd
}

func (f *failover) run(ctx context.Context) error {
	pending := slices.DeleteFunc(slices.Clone(f.mirrors), func(m mirror.Mirror) bool { return m.Failover != nil && m.Failover.Done })
	if len(pending) > 1 && !f.all {
		var names []string
		for i := range pending {
			names = append(names, fmt.Sprintf("%s (from cluster %s)", pending[i].Name, pending[i].SourceCluster))
		}
		return usagef("%s has several mirrors: %s; choose one with --name, or pass --all", f.to, strings.Join(names, ", "))
	}
	for i := range pending {
		if m := &pending[i]; f.source != nil && !f.dryRun && m.Failover == nil {
			if err := f.drain(ctx, m); err != nil {
				return fmt.Errorf("%s was not failed over: %w", m.Name, err)
			}
		}
	}
	if len(pending) == 0 {
		pending = f.mirrors
	}
	results := make([]failoverResult, len(pending))
	for i := range pending {
		if err := f.handOver(ctx, &pending[i], &results[i]); err != nil {
			return err
		}
	}
	return f.report(results)
}

// drain copies what is left, and fails unless that is everything.
func (f *failover) drain(ctx context.Context, m *mirror.Mirror) error {
	// The last run takes the pipeline from a running mirror, so what can be known before comes first.
	if err := f.target.AwaitQuiet(ctx, m, f.source); err != nil {
		return err
	}
	if m.Transform == "" { // only its own config has the processors
		sink := settings{"type": "mirror", "cluster": f.to}
		maps.Copy(sink, m.Sink)
		source := settings{"type": "kafka", "cluster": f.from, "topics": m.Include, "exclude": m.Exclude, "groups": m.Groups}
		results, err := f.doJob(ctx, job{name: m.Name, once: true, source: source, sink: sink})
		if err != nil {
			return err
		}
		if writeSummary(f.display, results[0]); results[0].Status == engine.Failed {
			return fmt.Errorf("the last copy failed, and no mirror is running now; mend the cause, or leave out --from to accept the copy as it is. %s", results[0].Error)
		}
	}
	if err := f.target.Refresh(ctx); err != nil {
		return err
	}
	status, err := f.target.Status(ctx, m, f.source)
	if err != nil || status.Left() == "" {
		return err
	}
	return fmt.Errorf("the source still has what the copy lacks (%s); stop its producers and let open transactions end, then run this again or restart the mirror", status.Left())
}

func (f *failover) handOver(ctx context.Context, m *mirror.Mirror, r *failoverResult) (err error) {
	if m.Failover == nil || !m.Failover.Done {
		if r.Handover, err = f.target.Failover(ctx, m, f.dryRun); err != nil {
			return fmt.Errorf("%w; run the same command again to finish", err)
		}
	}
	if r.Status, err = f.target.Status(ctx, m, f.source); err != nil {
		return err
	}
	r.DryRun, r.Complete = f.dryRun, f.source != nil && r.Left() == ""
	return nil
}

func (f *failover) report(results []failoverResult) error {
	err := f.print(results, func(w io.Writer) {
		for i := range results {
			f.write(w, &results[i])
		}
	})
	for _, r := range results {
		if err == nil && r.Handover != nil && !f.dryRun && (len(r.Lost) > 0 || f.source != nil && !r.Complete) {
			return &exitError{status: exitMissing}
		}
	}
	return err
}

func (f *failover) write(w io.Writer, r *failoverResult) {
	will := ""
	switch at := r.FailedOver.UTC().Format(time.RFC3339); {
	case r.Handover == nil:
		fmt.Fprintf(w, "%s: already failed over at %s\n", r.Name, at)
		return
	case r.DryRun:
		fmt.Fprintf(w, "%s: dry run, nothing was changed; a failover would fence this mirror for good\n", r.Name)
		will = "would be "
	default:
		fmt.Fprintf(w, "%s: failed over at %s; the mirror is fenced for good\n", r.Name, at)
	}
	switch {
	case r.Complete:
		fmt.Fprintln(w, "the copy is complete: nothing is left at the source")
	case f.source != nil && r.DryRun:
		fmt.Fprintf(w, "what is left would be copied first: %s\n", r.Left())
	case f.source != nil:
		fmt.Fprintf(w, "the source has records that the copy lacks: %s\n", r.Left())
	default:
		fmt.Fprintf(w, "the source was not asked; the copy was %s\n", lagText(r.Status))
	}
	writeMirrorPartitions(w, r.Status)
	fmt.Fprintf(w, "the offsets of %s %sset\n", progress.Count(int64(len(r.Groups.Set)), "group"), will)
	writeNames(w, "groups left alone, being active at the target", r.Groups.Active)
	writeNames(w, "groups left alone, having offsets of their own at the target", r.Groups.Moved)
	writeNames(w, "copies that have been deleted at the target", r.Lost)
	for _, topic := range slices.Sorted(maps.Keys(r.Configs)) {
		var pairs []string
		for _, name := range slices.Sorted(maps.Keys(r.Configs[topic])) {
			pairs = append(pairs, name+"="+r.Configs[topic][name])
		}
		writeNames(w, fmt.Sprintf("configs of %s %sapplied", topic, will), pairs)
	}
	if r.ACLs > 0 {
		fmt.Fprintf(w, "%s for producers %screated\n", progress.Count(int64(r.ACLs), "ACL"), will)
	}
}

func writeNames(w io.Writer, what string, names []string) {
	if len(names) > 0 {
		fmt.Fprintf(w, "%s: %s\n", what, strings.Join(names, ", "))
	}
}
