package mirror

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"lifeboat/connectors"
	"lifeboat/internal/kafkaclient"
	"lifeboat/internal/standby"
	"lifeboat/mirror/state"
)

// Finish checks the copy, sets the groups, and hands the topics over. A rerun may repeat any step.
func (r *restoreSink) Finish(ctx context.Context, inv *connectors.Inventory) error {
	if r.config.DryRun || r.positions == nil {
		return nil
	}
	return r.classify(r.finish(ctx, inv))
}

func (r *restoreSink) finish(ctx context.Context, inv *connectors.Inventory) error {
	written := slices.Collect(maps.Values(r.topics))
	topics := r.withGroups(written)
	if len(topics) == 0 {
		return nil
	}
	copies := map[string]state.Topic{}
	for _, t := range topics {
		copies[t.name] = t.record
	}
	l, err := r.layout(ctx, slices.Collect(maps.Keys(copies)))
	if err != nil {
		return err
	}
	if len(written) > 0 {
		if err := r.checkEnds(ctx, l); err != nil {
			return err
		}
	}
	if err := r.restoreGroups(ctx, l, copies, inv.Groups); err != nil || len(written) == 0 {
		return err
	}
	if err := r.configureAll(ctx, r.finalSpecs(written)...); err != nil {
		return err
	}
	if err := r.createACLs(ctx, renameACLs(inv.ACLs, copies)); err != nil {
		return err
	}
	if r.original() {
		if err := r.standby(ctx, l, standby.Release, "", targetsOf(r.all()), leaderPatience, nil).err(); err != nil {
			return err
		}
	}
	var changes state.Changes
	for _, t := range written {
		t.record.Done = true
		state.Set(&changes, state.TopicKey(t.name), t.record)
	}
	return r.put(ctx, &changes)
}

// checkEnds makes sure that each partition ends where the copy does.
func (r *restoreSink) checkEnds(ctx context.Context, l *layout) error {
	partitions := r.all()
	if r.original() {
		for _, p := range partitions {
			if err := p.advance(ctx, p.topic.source.Partitions[p.index].End); err != nil {
				return err
			}
		}
		return r.checkpoint(ctx, nil)
	}
	ends := r.offsets(ctx, l, targetsOf(partitions), kafkaclient.HighWatermark, leaderPatience)
	if err := ends.err(); err != nil {
		return err
	}
	for _, p := range partitions {
		switch end := ends[p.target()].value; {
		case end < p.saved.End:
			return fmt.Errorf("restore %s: %w: it ends at offset %d instead of %d", p.target(), errShrunk, end, p.saved.End)
		case end > p.saved.End:
			return fmt.Errorf("restore %s: it ends at offset %d instead of %d: %w", p.target(), end, p.saved.End, errNotOurs)
		}
	}
	return nil
}

func (r *restoreSink) restoreGroups(ctx context.Context, l *layout, copies map[string]state.Topic, groups []connectors.Group) error {
	wanted, err := r.translateGroups(ctx, l, copies, renameCommits(groups, copies), leaderPatience)
	if err != nil {
		return err
	}
	active, err := r.commitAll(ctx, copies, wanted)
	if len(active) > 0 {
		r.env.Report.Addf(connectors.Failed, "these groups became active at the target, so their offsets are not set: %s; stop their consumers and restore with --groups-only",
			listed(active))
	}
	return err
}

// finalSpecs returns the topics' configs for after the restore, and tells the user where those differ from the source's.
func (r *restoreSink) finalSpecs(topics []*topic) (specs []topicSpec) {
	slices.SortFunc(topics, func(a, b *topic) int { return strings.Compare(a.name, b.name) })
	for _, t := range topics {
		final, nullKeys := configs(t.record.Configs), int64(0)
		progress := make([]state.Progress, len(t.partitions))
		for i, p := range t.partitions {
			progress[i] = p.saved.Progress
			nullKeys += p.saved.NullKeys
		}
		lifted, back := configs{}, []string{}
		for _, name := range final.expiring(progress, r.defaults, time.Now()) {
			lifted[name], back = "-1", append(back, name+"="+final.effective(name, r.defaults))
		}
		if len(back) > 0 {
			r.env.Report.Addf(connectors.Note,
				"%s: retention stays lifted, because %s would delete restored records; to put it back: kafka-configs.sh --bootstrap-server %s --alter --topic %s --add-config %s",
				t.name, strings.Join(back, " and "), r.seeds[0], t.name, strings.Join(back, ","))
		}
		noteNullKeys(r.env.Report, t.name, nullKeys)
		specs = append(specs, topicSpec{name: t.name, configs: final.with(lifted, r.defaults)})
	}
	return specs
}

func noteNullKeys(report *connectors.Report, topic string, count int64) {
	if count > 0 {
		report.Addf(connectors.Note, "%s is compacted but holds %d records with a null key, which the log cleaner will delete", topic, count)
	}
}
